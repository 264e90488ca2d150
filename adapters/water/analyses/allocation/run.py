"""Shares a supply among junctions: meters and large users first, and the rest by a rule."""

import math
from pathlib import Path

import numpy as np

from .....domain.errors import Code, Failure
from .....ports.calculation import Context
from ....system.csv_table import Row, read_table
from ...epanet.demands import MeanDemands
from ...epanet.engine import Engine
from ...epanet.input_warnings import input_warnings
from ...network.model import Floats, Indices, Network
from ...reporting.maps import NetworkMap
from ...reporting.wording import JsonObject, named, number
from . import AllocationArguments

_METHODS = {
    "pipe_length": "by half the length of each adjoining pipe",
    "existing_demand": "in proportion to the present mean demands",
    "equal": "equally",
}


def calculate_demand_allocation(arguments: AllocationArguments, context: Context) -> JsonObject:
    with Engine(arguments.network, context.folder) as engine:
        network = engine.network
        present = engine.demands.means()
        warnings = input_warnings(engine)
    zone = _zone(arguments, network, present)
    ids = network.node_ids
    large = np.zeros(len(ids))
    metered = np.zeros(len(ids))
    for user in arguments.large_users:
        large[_member(network, zone, user.node)] += user.demand_lps
    if arguments.meters:
        metered, meter_warnings = _read_meters(arguments.meters, network, zone)
        warnings += meter_warnings
    known = (large + metered)[zone]
    total = math.fsum(known) if arguments.total_lps is None else arguments.total_lps
    if (rest := total - math.fsum(known)) < -1e-9 * max(total, 1):
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"Meters and large users come to {known.sum():g} L/s, more than total_lps. Check their units.",
        )
    shared = rest * _shares(arguments, network, present, zone) if rest > 0 else 0
    demands = _summing_to(total, known + shared)
    if len(idle := zone[(present.factors[zone] <= 0) & (demands > 0)]):
        raise Failure(
            Code.INVALID_INPUT,
            f"The demand pattern of {named(ids, idle, 'junction')} averages zero or less, so no base demand "
            "gives a mean there. Correct the pattern, or leave those out of nodes.",
        )
    bases = np.divide(demands, present.factors[zone], out=np.zeros(len(zone)), where=demands > 0)

    layers = NetworkMap(network)
    order = np.argsort(demands)
    layer = layers.nodes("Mean demand (L/s)", zone[order], "viridis_r", demands[order])
    context.picture("demand_map.png", layers.map(f"{total:.6g} L/s shared among the junctions", [layer], around=zone))
    assumptions = [
        f"What meters and large users leave of the total, losses included, is shared {_METHODS[arguments.method]}.",
        "The demands replace the zone's present ones. They are means: the base demands in /changes allow for each "
        "junction's patterns and the demand multiplier, which are kept. Emitters and pipe leaks come on top.",
    ]
    if arguments.meters:
        assumptions.append("A meter without a node goes to the zone's nearest junction, in a straight line.")
    return {
        "summary": {
            "total_lps": total,
            "junctions": len(zone),
            "metered_lps": number(metered.sum(), 6),
            "large_users_lps": number(large.sum(), 6),
            "shared_lps": number(max(rest, 0), 6),
            "previous_total_lps": number(present.mean_lps[zone].sum(), 6),
            "assumptions": assumptions,
        },
        "warnings": warnings,
        "demands_lps": {ids[node]: demand for node, demand in zip(zone, demands.tolist(), strict=True)},
        "changes": [
            {"node": ids[node], "base_demand_lps": float(f"{base:.10g}")}
            for node, base in zip(zone, bases, strict=True)
        ],
    }


def _zone(arguments: AllocationArguments, network: Network, present: MeanDemands) -> Indices:
    if arguments.nodes:
        return np.unique([network.junction(name) for name in arguments.nodes])
    zone = network.junctions[present.mean_lps[network.junctions] >= 0]
    if not len(zone):
        raise Failure(Code.INVALID_INPUT, "The network has no junction that could take a demand. Add one.")
    return zone


def _member(network: Network, zone: Indices, name: str) -> int:
    if (node := network.junction(name)) not in zone:
        raise Failure(Code.INVALID_ARGUMENT, f"{name!r} is outside the zone. Add it to nodes, or leave it out.")
    return node


def _shares(arguments: AllocationArguments, network: Network, present: MeanDemands, zone: Indices) -> Floats:
    by_method = {"pipe_length": network.pipe_shares_m, "existing_demand": present.mean_lps.clip(min=0)}
    weights = by_method.get(arguments.method, np.ones(len(network.node_ids)))[zone]
    if not weights.any():
        lacking = arguments.method.replace("_", " ")
        raise Failure(Code.INVALID_ARGUMENT, f"The zone has no {lacking} to share by. Choose another method.")
    return weights / weights.sum()


def _summing_to(total: float, demands: Floats) -> Floats:
    """Whole multiples of the total's last binary digit add up without rounding, in any order."""
    unit = math.ulp(total)
    demands = np.floor(demands / unit) * unit
    largest = demands.argmax()
    demands[largest] = 0
    demands[largest] = total - demands.sum()
    return demands


def _read_meters(path: Path, network: Network, zone: Indices) -> tuple[Floats, list[str]]:
    metered = np.zeros(len(network.node_ids))
    located: list[Row] = []
    rows = read_table(path, ("demand_lps",), ("node", "x", "y"))
    for row in rows:
        if (demand_lps := row.number("demand_lps")) < 0:
            raise Failure(Code.INVALID_INPUT, f"{path.name}, line {row.line}: demand_lps is negative. Correct it.")
        if not row.text("node"):
            located.append(row)
            continue
        try:
            metered[_member(network, zone, row.text("node"))] += demand_lps
        except Failure as failure:
            raise Failure(Code.INVALID_INPUT, f"{path.name}, line {row.line}: {failure.message}") from None
    if not rows:
        raise Failure(Code.INVALID_INPUT, f"{path.name} lists no meters. Add a row for each, or leave it out.")
    if not located:
        return metered, []
    nodes, warnings = _nearest_junctions(path, located, network, zone)
    np.add.at(metered, nodes, [row.number("demand_lps") for row in located])
    return metered, warnings


def _nearest_junctions(path: Path, rows: list[Row], network: Network, zone: Indices) -> tuple[Indices, list[str]]:
    from scipy.spatial import KDTree  # It is slow to import, and few calls need it.

    if unplaced := next((row for row in rows if not (row.text("x") and row.text("y"))), None):
        raise Failure(Code.INVALID_INPUT, f"{path.name}, line {unplaced.line}: give the meter a node, or x and y.")
    placed = zone[np.isfinite(network.coordinates[zone, 0])]
    if not len(placed):
        raise Failure(Code.INVALID_INPUT, "The zone's junctions have no coordinates. Give each meter a node.")
    distances, nearest = KDTree(network.coordinates[placed]).query([(r.number("x"), r.number("y")) for r in rows])
    distances = np.asarray(distances)
    size = (np.nanmax(network.coordinates, 0) - np.nanmin(network.coordinates, 0)).max()
    worst = f"{path.name}, line {rows[distances.argmax()].line}"
    if distances.max() > size:
        raise Failure(
            Code.INVALID_INPUT,
            f"{worst}: the meter lies far outside the network. Give x and y in the network's own coordinates.",
        )
    warnings: list[str] = []
    if far := int((distances > size / 10).sum()):
        warnings.append(f"Meters far from every junction of the zone: {far}. The farthest is {worst}.")
    if len(placed) < len(zone):
        warnings.append(f"Junctions without coordinates, which get no located meter: {len(zone) - len(placed)}.")
    return placed[nearest], warnings
