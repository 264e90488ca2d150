"""run_burst_simulation: what a burst at a known place does."""

import attrs

from .....domain.arguments import argument
from ...arguments import WithEvent, exactly_one, seconds
from ...declaration import water_tool


@attrs.frozen(kw_only=True)
class BurstArguments(WithEvent):
    """The arguments of run_burst_simulation."""

    node: str | None = None
    pipe: str | None = None
    flow_lps: float | None = argument("Constant outflow.", default=None, above=0, maximum=1e5)
    diameter_mm: float | None = argument("Of the hole.", default=None, above=0, maximum=1e4)
    discharge_coefficient: float = argument(default=0.75, above=0, maximum=1)
    burst_s: int | None = seconds("Its length. Default: to the end.", None, 1)

    def __attrs_post_init__(self) -> None:
        exactly_one(self, "node", "pipe")
        exactly_one(self, "flow_lps", "diameter_mm")


CALCULATION = water_tool(
    "run_burst_simulation",
    BurstArguments,
    "Effects of a burst or a fire at a known place: give node or pipe, and flow_lps or diameter_mm.",
    guide="The run is pressure-driven, and is compared with one without the burst. /burst/flow_lps is the outflow, "
    "/pressure_drops is worst first, and /nodes/ID and /links/ID have series over /times_s.",
)
