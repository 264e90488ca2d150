"""analyze_fire_flow: how much each hydrant can give."""

import attrs

from .....domain.arguments import argument
from ...arguments import OnNetwork, like_changes, seconds
from ...declaration import water_tool
from ...network.change import Change


@attrs.frozen(kw_only=True)
class FireFlowArguments(OnNetwork):
    """The arguments of analyze_fire_flow."""

    nodes: tuple[str, ...] | None = argument("Default: every junction.", default=None)
    at_s: int | None = seconds("Default: at peak demand.", None)
    min_pressure_m: float = argument("To keep, at consumers too (14).", default=14.0, minimum=0, maximum=1000)
    needed_flow_lps: float | None = argument("To pass.", default=None, above=0)
    max_flow_lps: float = argument(default=1000.0, above=0, maximum=100_000)
    changes: tuple[Change, ...] = like_changes()
    continue_unbalanced: bool = False

    def __attrs_post_init__(self) -> None:
        if self.nodes is not None and not self.nodes:
            raise ValueError("name at least one junction in nodes, or leave it out to test them all")
        if (self.needed_flow_lps or 0) > self.max_flow_lps:
            raise ValueError("needed_flow_lps cannot be above max_flow_lps")


CALCULATION = water_tool(
    "analyze_fire_flow",
    FireFlowArguments,
    "Available fire flow at each hydrant. For one fire over time, use run_burst_simulation.",
    guide="/hydrants/ID has the largest draw, one hydrant at a time, that keeps the pressure there and at the "
    "consumers. Rank them with query_calculation_result.",
)
