"""optimize_sensor_placement: where sensors do most good, and what each one adds."""

from typing import Literal

import attrs

from .....domain.arguments import argument
from ...arguments import OnNetwork
from ...declaration import water_tool
from ..arguments import TABLE_BYTES_MAX


@attrs.frozen(kw_only=True)
class SensorPlacementArguments(OnNetwork):
    """The arguments of optimize_sensor_placement."""

    count: int = argument("With existing ones; at most 200.", minimum=1, maximum=200)
    objective: Literal["burst_location", "contamination"]
    existing: tuple[str, ...] = argument("Node ids.", default=())
    candidates: tuple[str, ...] = argument("Default: any junction.", default=())
    burst_flow_lps: float | None = argument("To design for.", default=None, above=0)
    noise_m: float = argument("Standard deviation (0.05).", default=0.05, above=0)
    goal: Literal["volume", "detection"] = argument(
        "For contamination: least volume consumed (default), or most events detected.", default="volume"
    )
    duration: int | None = argument("Seconds.", default=None, minimum=3600, maximum=30 * 86400)
    mass_rate_mg_per_min: float = argument(default=479167.0, above=0)
    injection_s: int = argument(default=7200, minimum=300)
    harmful_mg_per_l: float = argument("Default 0.3.", default=0.3, above=0)
    detection_mg_per_l: float = argument(default=0.0, minimum=0)


CALCULATION = water_tool(
    "optimize_sensor_placement",
    SensorPlacementArguments,
    "Choose nodes for pressure sensors that locate bursts, or quality sensors that catch contamination.",
    guide="/sensors lists node ids. /placements gives each one's coordinates and gain, which shows where more "
    "sensors stop paying. For contamination, /alternative is the design for the other goal.",
    input_bytes_max=TABLE_BYTES_MAX,
)
