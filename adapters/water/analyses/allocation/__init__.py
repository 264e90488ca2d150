"""calculate_demand_allocation: shares a supply among junctions."""

from pathlib import Path
from typing import Literal

import attrs

from .....domain.arguments import argument
from ...arguments import OnNetwork
from ...declaration import water_tool


@attrs.frozen(kw_only=True)
class LargeUser:
    """A consumer whose demand is known."""

    node: str
    demand_lps: float = argument(minimum=0, maximum=1e6)


@attrs.frozen(kw_only=True)
class AllocationArguments(OnNetwork):
    """The arguments of calculate_demand_allocation."""

    total_lps: float | None = argument("Mean supply, with losses.", default=None, minimum=0, maximum=1e6)
    nodes: tuple[str, ...] = argument("Default: all.", default=())
    method: Literal["pipe_length", "existing_demand", "equal"] = argument(
        "For the unmetered rest. Default pipe_length.", default="pipe_length"
    )
    meters: Path | None = argument("CSV or workbook of demand_lps and node, or x and y.", default=None)
    large_users: tuple[LargeUser, ...] = argument("Part of the total.", default=())

    def __attrs_post_init__(self) -> None:
        if self.total_lps is None and self.meters is None and not self.large_users:
            raise ValueError("give total_lps, meters or large_users")


CALCULATION = water_tool(
    "calculate_demand_allocation",
    AllocationArguments,
    "Share a zone's supply, meters and large users among junctions, as /changes for run_simulation.",
    guide="/demands_lps is the mean for each junction, and sums to the total. /changes has the same as base "
    "demands, for run_simulation or a saved scenario. The network file is left alone.",
    queued=False,
)
