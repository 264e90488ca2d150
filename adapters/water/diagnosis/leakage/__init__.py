"""run_leakage_identification: several leaks at once, from weeks to a year of readings."""

import attrs

from .....domain.arguments import argument
from ...declaration import water_tool
from ..arguments import TABLE_BYTES_MAX, Measured


@attrs.frozen(kw_only=True)
class LeakageArguments(Measured):
    """The arguments of run_leakage_identification."""

    min_flow_lps: float | None = argument("The smallest leak to report.", default=None, above=0)


CALCULATION = water_tool(
    "run_leakage_identification",
    LeakageArguments,
    "Find several leaks, abrupt or slowly growing, in weeks to a year of SCADA readings.",
    guide="/leaks gives each one's pipe, start, end, growth and flow_lps. /suspected holds those that cannot be "
    "placed.",
    input_bytes_max=TABLE_BYTES_MAX,
)
