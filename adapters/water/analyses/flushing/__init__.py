"""analyze_flushing: which pipes a hydrant scours, and at what cost in water and pressure."""

import attrs

from .....domain.arguments import argument
from ...arguments import WithEvent, exactly_one, seconds
from ...declaration import water_tool


@attrs.frozen(kw_only=True)
class FlushingArguments(WithEvent):
    """The arguments of analyze_flushing."""

    node: str = argument("The hydrant.")
    flow_lps: float | None = argument(default=None, above=0, maximum=1e5)
    diameter_mm: float | None = argument("Of the outlet (65), if no flow is given.", default=None, above=0, maximum=1e4)
    discharge_coefficient: float = argument(default=0.6, above=0, maximum=1)
    closed_links: tuple[str, ...] = ()
    flush_s: int = seconds("Its length (1800).", 1800, 1)
    target_velocity_mps: float = argument("Default 1.5.", default=1.5, above=0)
    min_pressure_m: float = argument("Default 14.", default=14.0, minimum=0)

    def __attrs_post_init__(self) -> None:
        if self.flow_lps is not None:
            exactly_one(self, "flow_lps", "diameter_mm")


CALCULATION = water_tool(
    "analyze_flushing",
    FlushingArguments,
    "Plan flushing from a hydrant: pipes scoured, time, water used and lowest pressure.",
    guide="/pipes is fastest first. /nodes/ID and /links/ID have series over /times_s.",
)
