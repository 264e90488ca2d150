"""analyze_criticality: which closures cost the most."""

from pathlib import Path

import attrs

from .....domain.arguments import argument
from ...arguments import OnNetwork, like_changes, seconds
from ...declaration import water_tool
from ...network.change import Change


@attrs.frozen(kw_only=True)
class CriticalityArguments(OnNetwork):
    """The arguments of analyze_criticality."""

    valves: Path | None = argument("CSV of link, node. Default: each pipe is a segment.", default=None)
    pipes: tuple[str, ...] | None = argument("Default: all.", default=None)
    start_s: int = seconds(default=0)
    closure_s: int = seconds("Its length (86400).", 86400, 1)
    duration: int | None = seconds("Seconds.", None, 1)
    required_pressure_m: float | None = argument(default=None, minimum=1, maximum=1000)
    continue_unbalanced: bool = False
    changes: tuple[Change, ...] = like_changes()

    def __attrs_post_init__(self) -> None:
        if self.pipes is not None and not self.pipes:
            raise ValueError("name at least one pipe in pipes, or leave it out to rank every segment")


CALCULATION = water_tool(
    "analyze_criticality",
    CriticalityArguments,
    "Rank every segment or pipe by the cost of its closure.",
    guide="/segments is worst first, each as analyze_valve_closure finds it. /valves is ranked by what a failure to "
    "close adds.",
)
