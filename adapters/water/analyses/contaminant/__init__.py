"""run_contaminant_simulation: where an injected substance goes, and who consumes it."""

import attrs

from .....domain.arguments import argument
from ...arguments import WithEvent, exactly_one, seconds
from ...declaration import water_tool


@attrs.frozen(kw_only=True)
class ContaminantArguments(WithEvent):
    """The arguments of run_contaminant_simulation."""

    node: str
    mass_rate_mg_per_min: float | None = argument(default=None, above=0, maximum=1e15)
    concentration_mg_per_l: float | None = argument("Added to the node's outflow.", default=None, above=0, maximum=1e7)
    injection_s: int | None = seconds("Its length. Default: to the end.", None, 1)
    decay_per_day: float = argument(default=0.0, minimum=0, maximum=100)
    threshold_mg_per_l: float = argument("Counts as contaminated (0.01).", default=0.01, minimum=1e-9)

    def __attrs_post_init__(self) -> None:
        exactly_one(self, "mass_rate_mg_per_min", "concentration_mg_per_l")


CALCULATION = water_tool(
    "run_contaminant_simulation",
    ContaminantArguments,
    "Follow a contaminant injected at a node. Give mass_rate_mg_per_min or concentration_mg_per_l.",
    guide="/exposure has each node reached, earliest first, with its arrival and peak. "
    "/nodes/ID/concentration_mg_per_l is a series over /times_s.",
)
