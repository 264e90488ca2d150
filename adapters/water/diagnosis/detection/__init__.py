"""run_burst_detection: whether and when a pipe burst."""

import attrs

from .....domain.arguments import argument
from ...declaration import water_tool
from ..arguments import TABLE_BYTES_MAX, Measured


@attrs.frozen(kw_only=True)
class DetectionArguments(Measured):
    """The arguments of run_burst_detection."""

    threshold: float = argument("Standard deviations, 3 to 50 (5.5).", default=5.5, minimum=3, maximum=50)


CALCULATION = water_tool(
    "run_burst_detection",
    DetectionArguments,
    "Use first when SCADA readings look odd: whether and when a pipe burst. Include a day or more before it.",
    guide="/events lists each burst. Pass an event's start to run_burst_location. What is normal is learnt from the "
    "readings, best from a week of them. For slow leaks use run_leakage_identification.",
    input_bytes_max=TABLE_BYTES_MAX,
)
