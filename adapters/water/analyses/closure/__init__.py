"""analyze_valve_closure: what happens while links are shut."""

import attrs

from ...arguments import WithEvent, seconds
from ...declaration import water_tool


@attrs.frozen(kw_only=True)
class ClosureArguments(WithEvent):
    """The arguments of analyze_valve_closure."""

    links: tuple[str, ...]
    closure_s: int | None = seconds("Its length. Default: to the end.", None, 1)

    def __attrs_post_init__(self) -> None:
        if not self.links:
            raise ValueError("name at least one link to close")


CALCULATION = water_tool(
    "analyze_valve_closure",
    ClosureArguments,
    "What happens while pipes, valves or pumps are shut.",
    guide="The run is pressure-driven, and is compared with one with nothing shut. Controls cannot reopen the "
    "links. /nodes/ID and /links/ID have series over /times_s.",
)
