"""run_burst_location: where a burst is, and how sure that is."""

from pathlib import Path

import attrs

from .....domain.arguments import argument
from ...declaration import water_tool
from ..arguments import TABLE_BYTES_MAX, Measured


@attrs.frozen(kw_only=True)
class LocationArguments(Measured):
    """The arguments of run_burst_location."""

    burst_start: str = argument("Such as 2024-03-11T02:15.")
    burst_end: str | None = argument("If it was shut off, or another began.", default=None)
    valves: Path | None = argument("CSV of link, node.", default=None)


CALCULATION = water_tool(
    "run_burst_location",
    LocationArguments,
    "Where one new burst is, given its start from run_burst_detection. Earlier readings, tank levels and pump flows "
    "help.",
    guide="Read /summary/answer first. Sensors seldom single out one pipe: /search_area has the pipes to search, "
    "and /segments what to shut, likeliest first. To stop the burst, give valves, and pass each segment's "
    "pipe to analyze_valve_isolation until cumulative_probability is enough. /summary/pipe only marks the "
    "area.",
    input_bytes_max=TABLE_BYTES_MAX,
)
