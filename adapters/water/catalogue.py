"""The water tools that simulate, and those that answer at once from the network's layout."""

from typing import Any

from ...ports.calculation import Calculation
from . import arguments

NETWORK_BYTES_MAX = 50_000_000  # Some 250,000 nodes.


def water_tool(name: str, kind: type, module: str, description: str, **traits: Any) -> Calculation:
    """The function has the tool's name, and lies in `module` under this package."""
    traits = {"toolset": "water", "input_bytes_max": NETWORK_BYTES_MAX} | traits
    return Calculation(
        name=name, description=description, arguments=kind, function=f"{__package__}.{module}:{name}", **traits
    )


CALCULATIONS: tuple[Calculation, ...] = (
    water_tool(
        "describe_network",
        arguments.Description,
        "description",
        "Start here with an EPANET network: its size, units, times, demand and a map, without simulating. "
        "Use it to find ids instead of reading the file. Results, in SI: /summary, /nodes/ID, /links/ID, "
        "/tanks, /reservoirs, /pumps, /valves, /patterns, /controls and /rules.",
        queued=False,
    ),
    water_tool(
        "run_simulation",
        arguments.Simulation,
        "simulation",
        "Simulate a water network's pressures and flows with EPANET, as it is or with what-if changes. "
        "Read /summary and /warnings first. Results are SI, each a list over /times_s: /nodes/ID/pressure_m, "
        "head_m and demand_lps; /links/ID/flow_lps and velocity_mps. Also /lowest_pressures and /tanks. "
        "Pictures: pressure_map.png and time_series.png.",
        preload=True,  # Which brings in NumPy and the engine for the others too.
    ),
    water_tool(
        "run_burst_simulation",
        arguments.Burst,
        "burst",
        "What would a burst at a known place do? Simulates it, pressure-driven, against a run without it. "
        "Results: /summary/lost_volume_m3 and unserved_volume_m3, /burst/flow_lps, /pressure_drops (worst "
        "first), and /nodes and /links as in run_simulation. Pictures: pressure_drop_map.png and "
        "time_series.png. To find a real burst from readings, use run_burst_location.",
    ),
    water_tool(
        "run_contaminant_simulation",
        arguments.Contaminant,
        "contaminant",
        "Follow a contaminant injected at one node: where it goes, when it arrives and how much is consumed. "
        "Results: /summary, /exposure (each node reached, earliest first, with arrival and peak) and "
        "/nodes/ID/concentration_mg_per_l over /times_s. Pictures: arrival_map.png and time_series.png.",
    ),
    water_tool(
        "analyze_valve_isolation",
        arguments.Isolation,
        "isolation",
        "Which valves must be shut to take a pipe out of service, and who loses water? Results: "
        "/valves_to_close, /isolated_nodes (downstream ones too), /links_to_close and a map. It uses the "
        "layout only: pass /links_to_close to analyze_valve_closure for the effect on pressures.",
        queued=False,
    ),
    water_tool(
        "analyze_valve_closure",
        arguments.Closure,
        "closure",
        "What happens while links are shut, or a pump is off? Simulates it, pressure-driven, against a run "
        "with nothing shut; controls cannot reopen the links. Results: /summary/unserved_volume_m3, "
        "/nodes_without_supply, /nodes_below_required_pressure, /pressure_drops, /reversed_links, "
        "/velocity_increases, /tanks, and /nodes and /links as in run_simulation. Pictures: "
        "pressure_drop_map.png and time_series.png.",
    ),
    water_tool(
        "analyze_flushing",
        arguments.Flushing,
        "flushing",
        "Plan flushing from a hydrant, with links shut to direct the flow if you wish: which pipes reach a "
        "scouring velocity, how long it takes, the water used and the lowest pressure. Results: /summary, "
        "/pipes (fastest first), /pressure_drops, and /nodes and /links as in run_simulation. Pictures: "
        "velocity_map.png and time_series.png.",
    ),
    water_tool(
        "analyze_pressure_regulation",
        arguments.Regulation,
        "regulation",
        "Cut leakage by pressure management: evaluate PRV settings, or find the lowest that keep a service "
        "pressure, checked by a full run. Results: /settings, /summary (critical node, mean pressure, leakage "
        "saved), /nodes_below_service_pressure, and /nodes and /links as in run_simulation. Pictures: "
        "pressure_change_map.png and time_series.png.",
    ),
    water_tool(
        "calculate_demand_allocation",
        arguments.Allocation,
        "allocation",
        "Share a zone's supply, customer meters and large users among junctions, summing exactly to the "
        "total. Results: /demands_lps (the mean for each junction), /changes (the same as base demands, for "
        "run_simulation or a saved scenario) and a map. The network file is left alone.",
        queued=False,
    ),
)
