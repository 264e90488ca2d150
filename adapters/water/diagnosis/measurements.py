"""Measurement tables, as one array of SI readings on the model's time."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import attrs
import numpy as np
import pandas as pd

from ....domain.errors import Code, Failure
from ..network import Floats, Indices, Network
from ..tables import Table, read_cells
from ..units import FLOW_LPS, FOOT_M
from . import timestamps
from .arguments import FlowUnit, Measured
from .timestamps import DAY_S, Clock, Stamps

STEP_S = 300  # Faster readings are merged.
DAYS_MAX = 800
SENSORS_MAX = 300

PRESSURE_M = {"m": 1.0, "kPa": 0.101972, "MPa": 101.972, "bar": 10.1972, "psi": 0.70307, "ft": FOOT_M}
_EPANET_NAMES = {"L/s": "LPS", "L/min": "LPM", "m3/h": "CMH", "m3/s": "CMS", "m3/d": "CMD", "ML/d": "MLD"}
_FLOW_LPS = FLOW_LPS | {unit: FLOW_LPS[_EPANET_NAMES.get(unit) or unit.upper()] for unit in get_args(FlowUnit)}
_WITH_UNIT = re.compile(r"(.+?)\s*[(\[]\s*(.+?)\s*[)\]]")
_NO_READING = (-999, -999.9, -999.99, -9999, -99999, 9999, 99999, -32768, 32767, 65535)  # Loggers' codes.


@attrs.frozen(eq=False)
class Readings:
    times_s: Indices
    values: Floats  # [time, sensor]: metres for `nodes`, then L/s for `links`. NaN in gaps.
    nodes: Indices
    links: Indices
    names: list[str]
    clock: Clock
    warnings: list[str]

    def during(self, chosen: Any) -> "Readings":
        return attrs.evolve(self, times_s=self.times_s[chosen], values=self.values[chosen])

    def label(self, sensor: int) -> str:
        return f"{self.names[sensor]} ({'m' if sensor < len(self.nodes) else 'L/s'})"

    def extent(self) -> dict[str, Any]:
        """For a summary."""
        return {
            "first_reading": self.clock.text(self.times_s[0]),
            "last_reading": self.clock.text(self.times_s[-1]),
            "model_start": self.clock.text(0),
            "sensors": len(self.names),
        }


@attrs.frozen
class _Kind:
    noun: str
    ids: Mapping[str, int]
    units: Mapping[str, float]
    unit: str | None


@attrs.frozen(eq=False)
class _Sheet:
    name: str
    stamps: Stamps
    frame: Any  # A column for each sensor, labelled (noun, number in the network).


def read_measurements(arguments: Measured, network: Network) -> Readings:
    tanks = {network.node_ids[tank]: int(tank) for tank in network.tanks}
    files = [
        (arguments.pressures, _Kind("node", network.node_index, PRESSURE_M, arguments.pressure_unit)),
        (arguments.levels, _Kind("node", tanks, PRESSURE_M, None)),
        (arguments.flows, _Kind("link", network.link_index, _FLOW_LPS, arguments.flow_unit)),
    ]
    notes: list[str] = []
    sheets = [_read_sheet(path, kind, arguments, notes) for path, kind in files if path]
    clock = _clock(sheets, arguments, network.times.start_clock_s)
    frame = pd.concat([_by_time(sheet, clock, notes) for sheet in sheets], axis=1).sort_index()
    if frame.columns.has_duplicates:
        raise Failure(Code.INVALID_INPUT, "A tank is in both pressures and levels. Keep it in one of them.")
    if frame.shape[1] > SENSORS_MAX or frame.index[-1] > DAYS_MAX * DAY_S:
        raise Failure(
            Code.TOO_LARGE,
            f"There are {frame.shape[1]} sensors, read from {clock.text(0)} to {clock.text(frame.index[-1])}. "
            f"The limits are {SENSORS_MAX} sensors and {DAYS_MAX} days: export less, or mend a stray date.",
        )
    frame = frame[sorted(frame.columns, key=lambda label: (label[0] == "link", label[1]))].dropna(how="all")
    minutes = np.round(frame.index.to_numpy() / 60) * 60  # Loggers' clocks are seconds apart.
    slots = (minutes + STEP_S // 2) // STEP_S
    nodes, links = ([at for kind, at in frame.columns if kind == noun] for noun in ("node", "link"))
    return Readings(
        times_s=pd.Series(minutes).groupby(slots).median().to_numpy(np.intp),
        values=frame.groupby(slots).median().to_numpy(float),
        nodes=np.array(nodes, dtype=np.intp),
        links=np.array(links, dtype=np.intp),
        names=[network.node_ids[node] for node in nodes] + [network.link_ids[link] for link in links],
        clock=clock,
        warnings=notes,
    )


def _read_sheet(path: Path, kind: _Kind, arguments: Measured, notes: list[str]) -> _Sheet:
    folded = {name.casefold(): at for name, at in kind.ids.items()}

    def find(name: str) -> int | None:
        bare = match[1] if (match := _WITH_UNIT.fullmatch(name)) else name
        return kind.ids.get(name, kind.ids.get(bare, folded.get(bare.casefold())))

    def recognised(names: list[str]) -> int:
        return 0 if not names or re.search(r"\d:\d\d", names[0]) else sum(find(n) is not None for n in names)

    table = read_cells(path, recognised, f"{kind.noun}s of the network (such as {', '.join([*kind.ids][:3])})")
    table = attrs.evolve(table, decimal_mark=arguments.decimal_mark)
    others = [place for place, name in enumerate(table.header) if find(name) is None]
    texts, used = _time_column(table, others, arguments.ignore_columns)
    try:
        stamps = timestamps.parse(texts, arguments.date_order)
    except ValueError as doubt:
        raise Failure(Code.INVALID_INPUT, f"In {table.name}, {doubt}.") from None
    dated = np.isfinite(stamps.wall_s)
    if 2 * dated.sum() <= len(dated):
        raise table.fault(
            texts.index[~dated][0], f"{texts[~dated].iloc[0]!r} is no date and time. Write 2024-03-11 02:15."
        )
    if not dated.all():
        notes.append(
            f"{table.name}: {(~dated).sum()} rows have no timestamp and are left out, the first at line "
            f"{texts.index[~dated][0]}."
        )
    columns: dict[tuple[str, int], Floats] = {}
    for place, name in enumerate(table.header):
        cells = table.cells[place][dated]
        if place in used or name in arguments.ignore_columns or not (name or cells.str.strip().any()):
            continue
        at = find(name)
        if at is None:
            near = ", ".join(difflib.get_close_matches(name, kind.ids, 4)) or "none"
            raise Failure(
                Code.INVALID_INPUT,
                f"{table.name} has columns that match no {kind.noun} that it may hold: "
                f"{[table.header[p] for p in others if p not in used][:20]} (near matches for {name!r}: "
                f"{near}). Head them by their ids, or list them in ignore_columns.",
            )
        if (kind.noun, at) in columns:
            raise Failure(Code.INVALID_INPUT, f"{table.name} has two columns for {name}. Remove one.")
        above = table.cells[place][: int(dated.argmax())].tolist()
        columns[kind.noun, at] = _numbers(table, name, cells, notes) * _factor(table, name, above, kind)
    columns = {label: values for label, values in columns.items() if np.isfinite(values).any()}
    if not columns:
        raise Failure(Code.INVALID_INPUT, f"{table.name} holds no readings. Export it again.")
    stamps = Stamps(stamps.wall_s[dated], stamps.offsets_s[dated])
    if arguments.timezone:
        stamps = timestamps.localised(stamps, timestamps.zone(arguments.timezone))
        if (never := np.isnan(stamps.wall_s)).any():
            raise table.fault(
                texts.index[dated][never][0],
                f"clocks in {arguments.timezone} skipped this time. Check timezone.",
            )
    return _Sheet(table.name, stamps, pd.DataFrame(columns))


def _time_column(table: Table, others: list[int], ignored: tuple[str, ...]) -> tuple[Any, list[int]]:
    """The first column that is no sensor, joined to the next if that holds the time of day."""
    others = [p for p in others if table.header[p] not in ignored and (table.cells[p] != "").any()]
    if not others:
        raise Failure(Code.INVALID_INPUT, f"{table.name} needs a timestamp column and rows of readings.")
    texts = table.cells[others[0]]
    for place in others[1:2]:
        if table.cells[place].str.match(r"\d\d?:\d\d").mean() > 0.5:
            return texts + " " + table.cells[place], others[:2]
    return texts, others[:1]


def _numbers(table: Table, name: str, cells: Any, notes: list[str]) -> Floats:
    codes, texts = pd.factorize(cells)
    try:
        numbers = np.array([table.number(text) for text in texts], dtype=float)
    except ValueError as doubt:
        raise Failure(Code.INVALID_INPUT, f"In {table.name}, {doubt}. Set decimal_mark.") from None
    numbers[np.isin(numbers, _NO_READING)] = np.nan
    unread = np.isnan(numbers) & np.array([bool(text.strip()) for text in texts])
    if np.isnan(numbers).all():
        notes.append(f"{table.name}: {name} holds no numbers and is left out.")
    elif unread.any():
        notes.append(
            f"{table.name}: {unread[codes].sum()} cells of {name}, such as {texts[unread][0][:20]!r}, "
            "are taken as gaps."
        )
    return numbers[codes]


def _factor(table: Table, name: str, above: list[str], kind: _Kind) -> float:
    """From the argument, the header, or a row of units under the header."""
    known = {unit.casefold(): factor for unit, factor in kind.units.items()}
    match = None if name in kind.ids else _WITH_UNIT.fullmatch(name)
    for text in [match[2]] if match else above:
        if factor := known.get(text.strip(" []()").casefold().replace("³", "3").removesuffix("h2o")):
            return factor
    if match and not kind.unit:
        raise Failure(
            Code.INVALID_INPUT,
            f"{table.name}: the unit of {name!r} is unknown. Set pressure_unit or flow_unit, or convert it.",
        )
    return kind.units[kind.unit] if kind.unit else 1.0


def _clock(sheets: list[_Sheet], arguments: Measured, start_clock_s: int) -> Clock:
    offsets = np.concatenate([sheet.stamps.offsets_s for sheet in sheets])
    zoned = bool(np.isfinite(offsets).any())
    if zoned and np.isnan(offsets).any():
        raise Failure(Code.INVALID_INPUT, "Some timestamps have an offset from UTC and some have none. Set timezone.")
    own = sheets[0].stamps  # The pressures' clock is the one that results are given on.
    instants, first = np.unique(own.wall_s - np.nan_to_num(own.offsets_s), return_index=True)
    clock = Clock(instants, np.nan_to_num(own.offsets_s)[first], zoned, arguments.date_order)
    earliest = (np.concatenate([sheet.stamps.wall_s for sheet in sheets]) - np.nan_to_num(offsets)).min()
    if arguments.model_start is None:
        return attrs.evolve(clock, zero_s=earliest - (clock.wall_s(earliest) - start_clock_s) % DAY_S)
    zero_s = clock.time_s(arguments.model_start, "model_start")
    if zero_s > earliest:
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"model_start is after the first reading, {clock.text(earliest)}. Move it back by whole weeks.",
        )
    return attrs.evolve(clock, zero_s=zero_s)


def _by_time(sheet: _Sheet, clock: Clock, notes: list[str]) -> Any:
    """One row for each time. Repeats that disagree become gaps."""
    groups = sheet.frame.groupby(sheet.stamps.wall_s - np.nan_to_num(sheet.stamps.offsets_s) - clock.zero_s)
    low, high = groups.min(), groups.max()
    torn = (high > low).any(axis=1)
    if torn.any():
        message = f"{sheet.name} has different readings for {torn.sum()} times, first {clock.text(torn.idxmax())}"
        if torn.mean() > 0.5:
            raise Failure(Code.INVALID_INPUT, f"{message}. Export full timestamps, with a 24-hour clock.")
        notes.append(f"{message}; they are left out. If the clocks went back then, set timezone.")
    return low.mask(high > low)
