"""save_simulation_scenario and create_sensor_placement: what is saved in the project."""

import attrs

from .....domain.arguments import argument
from .....domain.writes import check_name
from ...arguments import OnNetwork
from ...declaration import water_tool
from ...network.change import Change


@attrs.frozen(kw_only=True)
class _Saving(OnNetwork):
    """The arguments that name and describe what is saved."""

    name: str
    description: str = ""

    def __attrs_post_init__(self) -> None:
        check_name(self.name)
        if len(self.description) > 1000:
            raise ValueError("a description has at most 1000 characters")


@attrs.frozen(kw_only=True)
class ScenarioArguments(_Saving):
    """The arguments of save_simulation_scenario."""

    changes: tuple[Change, ...] = argument("As for run_simulation.", default=())


@attrs.frozen(kw_only=True)
class PlacementArguments(_Saving):
    """The arguments of create_sensor_placement."""

    sensors: tuple[str, ...] = argument("Node ids.")


SCENARIO = water_tool(
    "save_simulation_scenario",
    ScenarioArguments,
    "Save a network with changes for good. Any water tool then takes scenario:NAME as its network.",
    writes=True,
    toolset="scenarios",
)

PLACEMENT = water_tool(
    "create_sensor_placement",
    PlacementArguments,
    "Save sensor sites for good.",
    writes=True,
    toolset="scenarios",
)
