"""calibrate_network: how well a model fits its readings, and the roughness and demand that fit better."""

from typing import Literal

import attrs

from .....domain.arguments import argument
from ...arguments import like_changes
from ...declaration import water_tool
from ...network.change import Change, Where
from ..arguments import TABLE_BYTES_MAX, Measured

GROUPS_MAX = 40


@attrs.frozen(kw_only=True)
class CalibrationArguments(Measured):
    """The arguments of calibrate_network."""

    fit: bool = argument("False only compares.", default=True)
    changes: tuple[Change, ...] = like_changes("node", "link", "status", "setting_m", "level_m", "demand_factor")
    group_by: Literal["diameter", "roughness", "tag"] | None = argument("Default: the best.", default=None)
    pipe_groups: tuple[Where, ...] = argument("Instead of group_by.", default=())
    demand_groups: tuple[Where, ...] = argument("Junctions that share a factor.", default=())
    roughness_range: tuple[float, float] | None = argument("Lowest and highest C, mm or n.", default=None)
    demand_range: tuple[float, float] = argument("Factors ([0.5,2]).", default=(0.5, 2))

    def __attrs_post_init__(self) -> None:
        if self.group_by and self.pipe_groups:
            raise ValueError("give either group_by or pipe_groups")
        if max(len(self.pipe_groups), len(self.demand_groups)) > GROUPS_MAX:
            raise ValueError(f"give at most {GROUPS_MAX} groups of each kind")
        if self.roughness_range and not 0 < self.roughness_range[0] <= self.roughness_range[1]:
            raise ValueError("roughness_range is [lowest, highest], both above 0")
        if not 0 < self.demand_range[0] <= 1 <= self.demand_range[1]:
            raise ValueError("demand_range is [lowest, highest]: above 0, and with 1 between them")


CALCULATION = water_tool(
    "calibrate_network",
    CalibrationArguments,
    "Compare a model with logger readings, and fit its roughness and demand.",
    guide="Read /summary/answer first. The fit is judged on readings held back. /sensors has each one's error "
    "before and after, /groups what the readings do and do not determine, and /changes the edits. The "
    "calibrated model is job:JOB_ID/files/network.inp.",
    input_bytes_max=TABLE_BYTES_MAX,
)
