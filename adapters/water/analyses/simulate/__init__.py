"""run_simulation: a network's hydraulics, as it is or with what-if changes."""

from typing import Literal

import attrs

from .....domain.arguments import argument
from ...arguments import PressureDriven
from ...declaration import water_tool
from ...network.change import Change


@attrs.frozen(kw_only=True)
class SimulationArguments(PressureDriven):
    """The arguments of run_simulation."""

    demand_model: Literal["demand_driven", "pressure_driven"] | None = argument(
        "pressure_driven if pressures are too low to meet demand.", default=None
    )
    changes: tuple[Change, ...] = ()
    quality: Literal["age", "chemical", "trace"] | None = None
    trace_node: str | None = None
    min_concentration_mg_per_l: float | None = argument("Needed residual (0.2).", default=None, minimum=0)

    def __attrs_post_init__(self) -> None:
        if (self.quality == "trace") != (self.trace_node is not None):
            raise ValueError('quality "trace" and trace_node go together')
        if self.min_concentration_mg_per_l is not None and self.quality != "chemical":
            raise ValueError('min_concentration_mg_per_l is for quality "chemical"')


CALCULATION = water_tool(
    "run_simulation",
    SimulationArguments,
    "Simulate pressures, flows, pump energy and water quality with EPANET, in SI. A change sets values on a node, a "
    'link, all of a kind, or else the network: {"demand_factor":1.2}, {"link":"P1","status":"closed"}, '
    '{"all":"pipes","where":{"max_diameter_mm":100},"roughness_factor":0.8}. add makes it first: '
    '{"add":"pipe","link":"L","from_node":"J1","to_node":"N","length_m":400,"diameter_mm":100,"roughness":130}. A '
    "new junction with split lies on that pipe. factors define a pattern; points a curve ([L/s,m], or [m,m3] for a "
    'tank). controls replace a link\'s, in SI: ["LINK P1 OPEN IF NODE T1 BELOW 3"], or rules. start and end '
    '("07:00", "day 2 07:00" or seconds) limit a change, once or daily: '
    '{"node":"J1","extra_demand_lps":25,"start":"07:00","end":"09:00"}.',
    guide="Series are lists over /times_s: /nodes/ID/pressure_m, head_m, demand_lps, and with quality age_h, "
    "concentration_mg_per_l or trace_percent; /links/ID/flow_lps, velocity_mps, headloss_m, headloss_m_per_km "
    "and open. /quality is at the run's end. With changes, the edited model is job:JOB_ID/files/network.inp, "
    "which any tool takes as its network.",
)
