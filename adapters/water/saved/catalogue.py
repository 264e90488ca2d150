"""These tools and their arguments. Servers import this at start, so it imports nothing heavy."""

from functools import partial
from pathlib import Path

import attrs

from ....domain.arguments import argument
from ....domain.writes import check_name
from ..arguments import Change, OnNetwork, PressureDriven
from ..catalogue import water_tool


@attrs.frozen(kw_only=True)
class _Saving(OnNetwork):
    name: str = argument("New in the project: up to 60 letters, digits, spaces, dots and dashes.")
    description: str = argument("What it is for, in up to 1000 characters.", default="")

    def __attrs_post_init__(self) -> None:
        check_name(self.name)
        if len(self.description) > 1000:
            raise ValueError("a description has at most 1000 characters")


@attrs.frozen(kw_only=True)
class Scenario(_Saving):
    changes: tuple[Change, ...] = argument("As for run_simulation.", default=())


@attrs.frozen(kw_only=True)
class Placement(_Saving):
    sensors: tuple[str, ...] = argument("Node ids, such as /sensors of optimize_sensor_placement.")


@attrs.frozen(kw_only=True)
class Comparison(PressureDriven):
    other: Path = argument("What to compare with network: another file, or scenario:NAME.")


_tool = partial(water_tool, toolset="scenarios")

CALCULATIONS = (
    _tool(
        "save_simulation_scenario",
        Scenario,
        "saved.drafts",
        "Save a network with what-if changes in the project, for good. Any water tool then takes "
        'network="scenario:NAME".',
        writes=True,
    ),
    _tool(
        "create_sensor_placement",
        Placement,
        "saved.drafts",
        "Save a set of sensor sites in the project, for good. It exports as CSV or GeoJSON.",
        writes=True,
    ),
    _tool(
        "compare_scenarios",
        Comparison,
        "saved.comparison",
        "Simulate two networks or saved scenarios (scenario:NAME), pressure-driven, and report what differs, as other "
        "minus network: /summary, /largest_pressure_changes, /largest_flow_changes, and over /times_s "
        "/nodes/ID/pressure_change_m and /links/ID/flow_change_lps. Pictures: change_map.png and time_series.png.",
    ),
)
