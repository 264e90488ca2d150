"""describe_network: ids, sizes and units, so that nobody has to read the file."""

import attrs

from .....domain.arguments import argument
from ...arguments import OnNetwork
from ...declaration import water_tool


@attrs.frozen(kw_only=True)
class DescribeArguments(OnNetwork):
    """The arguments of describe_network."""

    search: str = argument("Part of an id.", default="")


CALCULATION = water_tool(
    "describe_network",
    DescribeArguments,
    "Start here with an EPANET network: its size, times, ids and a map, in SI, without simulating.",
    guide="All is in SI but /controls and /rules, which are in SI at /si_controls if that differs.",
    queued=False,
)
