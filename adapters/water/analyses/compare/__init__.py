"""compare_scenarios: what differs between two models that are run alike."""

from pathlib import Path

import attrs

from .....domain.arguments import argument
from ...arguments import PressureDriven
from ...declaration import water_tool


@attrs.frozen(kw_only=True)
class CompareArguments(PressureDriven):
    """The arguments of compare_scenarios."""

    other: Path = argument("A file, scenario:NAME or job:ID/files/network.inp.")


CALCULATION = water_tool(
    "compare_scenarios",
    CompareArguments,
    "Simulate two networks, and compare pressures, flows, tanks and energy, as other minus network.",
    guide="Both runs are pressure-driven, and each change is other minus network. /largest_pressure_changes is of "
    "consumers' lowest pressures, and /largest_flow_changes of mean flows. /nodes/ID/pressure_change_m and "
    "/links/ID/flow_change_lps are series over /times_s.",
    toolset="scenarios",
)
