"""Reports where an injected substance goes, and who consumes it."""

import attrs
import numpy as np

from .....domain.jobs.series import SeriesTable, Statistics
from .....domain.pictures import Chart, Map, Mark, Panel
from .....ports.calculation import Context
from ...epanet.engine import Engine
from ...network.clock import DAY_S, HOUR_S, length_of_time
from ...reporting import palette
from ...reporting.charts import RunChart
from ...reporting.maps import NetworkMap
from ...reporting.summary import common_assumptions
from ...reporting.tables import layout, time_axis
from ...reporting.warnings import all_warnings
from ...reporting.wording import JsonObject, number, ranked
from ...simulation.duration import covering_duration_s, cut_short, until_recovered
from ...simulation.extremes import TimeWindow
from ...simulation.record import RunRecord
from ...simulation.study import pressure_driven_study
from . import ContaminantArguments
from .transport import HYDRAULICS_SHARE, Spread

_SAME_PEAK = 1 - 1e-5
_CURVES = 5


def run_contaminant_simulation(arguments: ContaminantArguments, context: Context) -> JsonObject:
    run, spread = _simulate(arguments, context)
    ids = run.network.node_ids
    clock = run.network.clock
    reached = ranked(spread.arrivals_s, np.flatnonzero(np.isfinite(spread.arrivals_s)), None)
    consumers = [node for node in reached if spread.consumed_l[node] > 0]
    # A plug keeps its strength downstream, so of the nodes that share the peak, name the first to have it.
    tied = np.flatnonzero(spread.peaks >= spread.peaks.max() * _SAME_PEAK)
    worst = min(tied.tolist(), key=lambda node: (spread.peaks_at_s[node], node != spread.source))
    context.picture("arrival_map.png", _map(run, spread, arguments, reached))
    context.picture("time_series.png", _chart(run, spread, arguments, consumers or reached))
    decay = f"decays at {arguments.decay_per_day:g} a day" if arguments.decay_per_day else "does not decay"
    window = TimeWindow(arguments.start_s, arguments.injection_s)
    bands = [float(f"{arguments.threshold_mg_per_l * factor:.6g}") for factor in (1000, 100, 10, 1)]
    return {
        "summary": {
            "nodes_reached": len(reached),
            "consumers_reached": len(consumers),
            "first_consumer_node": ids[consumers[0]] if consumers else None,
            "first_consumer_arrival": clock.label(spread.arrivals_s[consumers[0]]) if consumers else None,
            "first_consumer_arrival_s": int(spread.arrivals_s[consumers[0]]) if consumers else None,
            "peak_concentration_mg_per_l": _significant(spread.peaks.max()),
            "peak_concentration_node": ids[worst] if spread.peaks.any() else None,
            "contaminated_volume_consumed_m3": number(spread.consumed_l.sum() / 1000),
            "injected_mass_g": _significant(spread.injected_mg / 1000),
            "consumed_mass_g": _significant(spread.consumed_mg.sum() / 1000),
            "threshold_mg_per_l": arguments.threshold_mg_per_l,
            "sound": run.sound,
            "start_time": clock.label(0),
            "duration_s": run.duration_s,
            "assumptions": [
                f"The network starts clean, and the contaminant {decay}. The file's own quality sources and "
                "reactions are set aside.",
                "It moves as a plug, without dispersion, and mixes completely at junctions.",
                f"Arrivals and peaks are taken every {spread.step_s} s. The series are samples at the report times "
                "and can miss a short pulse: lower report_step_s to see it.",
                *common_assumptions(run),
            ],
        },
        "warnings": [*cut_short(run, window, "injection"), *all_warnings(run, _warnings(spread, arguments))],
        "engine": run.engine,
        "times_s": run.times_s,
        "nodes": SeriesTable(
            ids,
            {"concentration_mg_per_l": spread.concentrations.T},
            axis=time_axis(run, steps_s=np.arange(0, run.duration_s, spread.step_s)),
            statistics={"concentration_mg_per_l": Statistics(max=spread.peaks, max_at=spread.peaks_at_s)},
        ),
        # The usual bands are those of a disinfectant, of which too little is bad.
        "layout": attrs.evolve(layout(run.network, run.served), bands={"concentration_mg_per_l": bands}),
        "exposure": [
            {
                "node": ids[node],
                "arrival_s": int(spread.arrivals_s[node]),
                "peak_mg_per_l": _significant(spread.peaks[node]),
                "peak_time_s": int(spread.peaks_at_s[node]),
                "contaminated_volume_consumed_m3": number(spread.consumed_l[node] / 1000),
            }
            for node in reached
        ],
    }


def _simulate(arguments: ContaminantArguments, context: Context) -> tuple[RunRecord, Spread]:
    """Unless the caller gives a duration, the run goes on until the contaminant has passed."""
    window = TimeWindow(arguments.start_s, arguments.injection_s)

    def default_duration_s(engine: Engine) -> int:
        return covering_duration_s(engine, window, engine.times.duration_s or DAY_S)

    study = pressure_driven_study(
        arguments, context, default_duration_s=default_duration_s, window=window, for_quality=True
    )
    return until_recovered(
        study,
        window,
        attempt=lambda study: study.run(lambda: Spread(arguments, context), (0, HYDRAULICS_SHARE)),
        recovered=lambda _, spread: window.length_s is None or not (spread.nodes_left_above or spread.still_in_pipes),
    )


def _warnings(spread: Spread, arguments: ContaminantArguments) -> list[str]:
    found: list[str] = []
    if spread.stagnant_s:
        found.append(
            f"No water leaves {arguments.node} for {length_of_time(spread.stagnant_s)} of the injection, so none "
            "enters then."
        )
    if spread.nodes_left_above:
        found.append(
            f"The run ends with {spread.nodes_left_above} of the nodes still above the threshold, so exposure would "
            "go on."
        )
    elif spread.still_in_pipes:
        found.append(
            f"The run ends with {spread.in_pipes_mg / spread.injected_mg:.0%} of the contaminant still in the pipes, "
            "so exposure may go on."
        )
    return found


def _significant(value: float) -> float:
    return float(f"{value:.6g}")


def _title(run: RunRecord, arguments: ContaminantArguments) -> str:
    dose = f"{arguments.mass_rate_mg_per_min:g} mg/min" if arguments.mass_rate_mg_per_min else ""
    dose = dose or f"{arguments.concentration_mg_per_l:g} mg/L"
    length = f"for {length_of_time(arguments.injection_s)}" if arguments.injection_s else "on"
    return f"Contaminant of {dose} at {arguments.node}, from {run.network.clock.label(arguments.start_s)} {length}"


def _map(run: RunRecord, spread: Spread, arguments: ContaminantArguments, reached: list[int]) -> Map:
    layers = NetworkMap(run.network)
    latest_first = reached[::-1]
    hours = ((spread.arrivals_s[latest_first] - arguments.start_s) / HOUR_S).round(3)
    return layers.map(
        f"{_title(run, arguments)}: when it first exceeds {arguments.threshold_mg_per_l:g} mg/L",
        [layers.nodes("Hours after injection begins", latest_first, "plasma", hours)],
        [layers.spots("Injection", [spread.source], palette.CHOSEN, "*", 1.9)],
        [spread.source, *reached],
        f"Nodes that stay below that until the run ends, at {run.network.clock.label(run.duration_s)}, are left out.",
    )


def _chart(run: RunRecord, spread: Spread, arguments: ContaminantArguments, nodes: list[int]) -> Chart:
    """The source, and the worst hit node in each fifth of those reached, from first to last."""
    curves = RunChart(run)
    ids = run.network.node_ids
    concentrations = spread.concentrations
    others = np.array([node for node in nodes if node != spread.source], dtype=np.intp)
    shown = [ranked(-spread.peaks, part, 1)[0] for part in np.array_split(others, _CURVES) if len(part)]
    if len(shown) < len(others):
        curves.notes.append(f"Of {len(others)} nodes downstream, {len(shown)} are shown, from early to late.")
    threshold = Mark(f"Threshold, {arguments.threshold_mg_per_l:g} mg/L", arguments.threshold_mg_per_l)
    panels = [
        Panel("At the source (mg/L)", [curves.curve(arguments.node, concentrations[:, spread.source])]),
        Panel("Downstream (mg/L)", [curves.curve(ids[node], concentrations[:, node]) for node in shown], [threshold]),
        Panel("Nodes", [curves.curve("Above the threshold", (concentrations > threshold.at).sum(axis=1))]),
        Panel("Volume (m³)", [curves.curve("Contaminated and consumed", spread.totals_l / 1000)]),
    ]
    return curves.chart(_title(run, arguments), panels, {"Injection begins": arguments.start_s})
