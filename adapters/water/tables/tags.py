"""Reads the table that says what a historian's tags measure."""

import re
from pathlib import Path

from ...system.csv_table import Row, column_key, find_header, read_table
from ...system.sheets import Sheet
from ..network.ids import near_matches
from ..network.model import Network
from ..network.units import FOOT_M
from .sensors import AT_NODES, FACTORS, Elements, Kind, Sensor, kind_in, kinds_of_unit
from .units import spelling

_OTHER_NAMES = {
    "tag": ("tag_name", "tagname"),
    "id": ("element_id", "element", "model_id"),
    "kind": ("type", "quantity"),
    "unit": ("units",),
    "gauge_elevation": ("elevation",),
    "gauge_elevation_m": ("elevation_m",),
    "gauge_elevation_ft": ("elevation_ft",),
}
_ELEVATIONS_M = {"gauge_elevation_m": 1.0, "gauge_elevation_ft": FOOT_M, "gauge_elevation": 1.0}
_OPTIONAL = ("kind", "unit", *_ELEVATIONS_M, "sign", "stored")
# Columns such as a description are passed over. One of these would be meant to change the readings.
_CORRECTION = re.compile(r"scal|factor|multipl|gain|offset|elev|height|datum|direction|revers|invert|unit|uom|change")
_KINDS = {kind.value: kind for kind in Kind} | {"totalizer": Kind.TOTALISER, "ignore": Kind.UNUSED}
_SIGNS = {"": 1, "+": 1, "-": -1}
_STORED_ON_CHANGE = {"": False, "sampled": False, "on_change": True}
_GAUGE_HEIGHT_MAX_M = 30


def is_table_of_tags(sheet: Sheet) -> bool:
    """A workbook may hold its tags beside its readings."""

    def count_known(names: list[str]) -> int:
        keys = set(map(column_key, names))
        has_times = any("time" in key or "date" in key for key in keys)
        return not has_times and all(keys & {column, *_OTHER_NAMES[column]} for column in ("tag", "id"))

    return find_header(sheet.first_lines(), sheet.separators, count_known) is not None


def read_tags(path: Path, network: Network) -> dict[str, Sensor]:
    rows = read_table(path, ("tag", "id"), _OPTIONAL, _OTHER_NAMES)
    elements = Elements(network)
    tags: dict[str, Sensor] = {}
    for row in rows:
        if unread := [name for name in row.other_columns if _CORRECTION.search(name.casefold())]:
            raise row.fault(
                f"the column {unread[0]!r} would not be applied. The known ones are {', '.join(_OPTIONAL)}."
            )
        sensor = _sensor(row, elements, network)
        if tags.setdefault(sensor.name, sensor) != sensor:
            raise row.fault(f"{sensor.name!r} is listed before with another meaning. Keep one of its rows.")
    return tags


def _sensor(row: Row, elements: Elements, network: Network) -> Sensor:
    tag, unit = row.text("tag"), row.text("unit")
    if not tag:
        raise row.fault("the tag is blank.")
    stated = _KINDS.get(row.text("kind").casefold())
    if not row.text("id") or stated is Kind.UNUSED:
        return Sensor(tag, Kind.UNUSED, "", -1)
    if row.text("kind") and stated is None:
        raise row.fault(
            f"the kind {row.text('kind')[:40]!r} is unknown. Write pressure, head, level, flow, totaliser or status. "
            "To leave the tag out, leave its id blank."
        )
    kinds = [kind_in(unit, stated)] if stated else kinds_of_unit(unit)
    found = [(kind, element) for kind in kinds if (element := elements.find(row.text("id"), kind))]
    if len(found) > 1:
        raise row.fault(f"{row.text('id')!r} is both a node and a link. Give the tag's kind.")
    if not found:
        raise row.fault(_no_element(row.text("id"), kinds, network))
    kind, (name, index) = found[0]
    if unit and kind in FACTORS and spelling(unit) not in FACTORS[kind]:
        raise row.fault(f"{unit[:40]!r} is no known unit of a {kind}.")
    stored = _STORED_ON_CHANGE.get(column_key(row.text("stored")))
    if stored is None:
        raise row.fault(f"stored must be 'on change', 'sampled' or blank, but is {row.text('stored')[:40]!r}.")
    elevation_m = _gauge_elevation_m(row, float(network.elevations_m[index])) if kind in AT_NODES else None
    return Sensor(
        tag, kind, name, index, unit, gauge_elevation_m=elevation_m, sign=_sign(row, kind), stored_on_change=stored
    )


def _no_element(name: str, kinds: list[Kind], network: Network) -> str:
    if kinds == [Kind.LEVEL]:
        noun, ids = "tank", [network.node_ids[tank] for tank in network.tanks]
    elif len(kinds) > 1:
        noun, ids = "node or link", network.node_ids + network.link_ids
    else:
        noun, ids = ("node", network.node_ids) if kinds[0] in AT_NODES else ("link", network.link_ids)
    near = ", ".join(near_matches(name, ids)) or "none"
    return f"a {' or '.join(kinds)} needs a {noun}, and the network has no {noun} {name[:80]!r} (near matches: {near})."


def _sign(row: Row, kind: Kind) -> int:
    sign = _SIGNS.get(row.text("sign")) or row.number("sign")
    if sign not in (1, -1) or (sign == -1 and kind in AT_NODES):
        raise row.fault("sign must be 1 or, for a meter that counts against its link's direction, -1.")
    return int(sign)


def _gauge_elevation_m(row: Row, node_m: float) -> float | None:
    given = [column for column in _ELEVATIONS_M if row.text(column)]
    if not given:
        return None
    if len(given) > 1:
        raise row.fault("it has two elevations. Keep one.")
    if given == ["gauge_elevation"] and spelling(row.text("unit")).startswith(("psi", "f")):
        raise row.fault("the elevation could be in feet or metres. Head it gauge_elevation_ft or gauge_elevation_m.")
    elevation_m = row.number(given[0]) * _ELEVATIONS_M[given[0]]
    if abs(elevation_m - node_m) > _GAUGE_HEIGHT_MAX_M:
        raise row.fault(
            f"the gauge is at {elevation_m:.5g} m and its node at {node_m:.5g} m, over {_GAUGE_HEIGHT_MAX_M} m apart. "
            "Give the gauge's elevation above the model's datum, not its height above the ground."
        )
    return elevation_m
