"""Finds the tables of readings in the files of one call, and has each read according to its shape."""

import filecmp
from pathlib import Path

from ....domain.errors import Code, Failure
from ....domain.wording import list_first
from ...system.csv_table import column_key, find_header
from ...system.sheets import Sheet, open_sheets
from ..diagnosis.arguments import Measured
from ..network.model import Network
from .headers import SensorNames, suggestions
from .long_table import LongReader, find_long_header
from .sensor_table import Findings, SensorTable
from .sensors import FACTORS, Kind, Sensor
from .tags import is_table_of_tags, read_tags
from .wide_table import WideReader, count_sensors

_KIND_BY_TITLE = {
    title: kind for kind in (Kind.PRESSURE, Kind.LEVEL, Kind.FLOW) for title in (kind.value, f"{kind.value}s")
}


def read_exports(arguments: Measured, network: Network, notes: list[str]) -> list[SensorTable]:
    """Whatever is left out is told in `notes`."""
    tags = read_tags(arguments.tags, network) if arguments.tags else {}
    findings = Findings(notes)
    tables: list[SensorTable] = []
    for sheet, names in _sheets_to_read(arguments, network, tags, notes):
        if header := find_long_header(sheet):
            tables += LongReader(sheet, header, names, arguments, findings).read()
        else:
            tables += WideReader(sheet, names, arguments, findings).read()
    if not any(sensor.at_node for table in tables for sensor in table.series):
        name = arguments.pressures.name
        if findings.used_ignores:
            raise Failure(Code.INVALID_ARGUMENT, f"ignore_columns leaves no sensor in {name}. Keep at least one.")
        examples = ", ".join(network.node_ids[:3])
        message = (
            f"{name} has no readings of nodes of the network ({examples}, ...). Name them so, or map them in tags."
        )
        raise Failure(Code.INVALID_INPUT, " ".join([message, *notes]))
    if unused := [given for given in arguments.ignore_columns if given not in findings.used_ignores]:
        misses = [f"{given!r} (near matches: {suggestions(given, findings.names)})" for given in unused]
        notes.append(f"In ignore_columns, these match no column and leave nothing out: {list_first(misses, 10)}.")
    if absent := [tag for tag, sensor in tags.items() if sensor.kind in FACTORS and tag not in findings.tags_seen]:
        notes.append(f"These tags are in no table of readings: {list_first(absent, 10)}.")
    return tables


def _sheets_to_read(
    arguments: Measured, network: Network, tags: dict[str, Sensor], notes: list[str]
) -> list[tuple[Sheet, SensorNames]]:
    """A file that is given as the pressures and again as the levels or flows is read once."""

    def is_also_pressures(path: Path | None) -> bool:
        return path is not None and filecmp.cmp(path, arguments.pressures, shallow=False)

    others = {Kind.LEVEL: arguments.levels, Kind.FLOW: arguments.flows}
    files = {Kind.PRESSURE: arguments.pressures} | {
        kind: path for kind, path in others.items() if path and not is_also_pressures(path)
    }
    opened = {kind: open_sheets(path) for kind, path in files.items()}
    titles = [sheet.title for sheets in opened.values() for sheet in sheets if sheet.title]
    if missing := [title for title in arguments.sheets if title not in titles]:
        raise Failure(Code.INVALID_ARGUMENT, f"No workbook has a sheet {missing[0]!r}. The sheets are {titles[:20]}.")

    found: list[tuple[Sheet, SensorNames]] = []
    for kind, sheets in opened.items():
        names = SensorNames(network, tags, kind)
        chosen = [sheet for sheet in sheets if sheet.title in arguments.sheets]
        chosen = chosen or _sheets_with_readings(files[kind], sheets, names, notes)
        for sheet in chosen:
            titled = _KIND_BY_TITLE.get(column_key(sheet.title)) if len(chosen) > 1 else None
            mixed = kind is Kind.PRESSURE and not titled and (len(chosen) > 1 or is_also_pressures(arguments.flows))
            found.append((sheet, SensorNames(network, tags, titled or kind, holds_flows=mixed)))
    return found


def _sheets_with_readings(path: Path, sheets: list[Sheet], names: SensorNames, notes: list[str]) -> list[Sheet]:
    """Several are read together only if their names say what they hold. Others may be drafts, or other quantities."""
    sheets = [sheet for sheet in sheets if not sheet.title or not is_table_of_tags(sheet)] or sheets
    if len(sheets) == 1:
        return sheets
    chosen = [
        sheet
        for sheet in sheets
        if find_long_header(sheet) or find_header(sheet.first_lines(), sheet.separators, count_sensors(names))
    ]
    if not chosen or (len(chosen) > 1 and not all(column_key(sheet.title) in _KIND_BY_TITLE for sheet in chosen)):
        raise Failure(
            Code.INVALID_INPUT,
            f"{path.name} has several sheets that may hold readings: {[each.title for each in chosen or sheets][:20]}. "
            "Name those to read in sheets.",
        )
    if left_out := [sheet.title for sheet in sheets if sheet not in chosen]:
        notes.append(f"{path.name}: these sheets name no sensor, and are left out: {list_first(left_out)}.")
    return chosen
