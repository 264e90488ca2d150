"""Measurement tables, as one array of SI readings on the model's time."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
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
SILENCE_S = 2 * 3600  # A silence is long from this on, if it is also four of the sensor's usual steps.

PRESSURE_M = {"m": 1.0, "kPa": 0.101972, "MPa": 101.972, "bar": 10.1972, "psi": 0.70307, "ft": FOOT_M}
_EPANET_NAMES = {"L/s": "LPS", "L/min": "LPM", "m3/h": "CMH", "m3/s": "CMS", "m3/d": "CMD", "ML/d": "MLD"}
_LITRES = {"l": 1.0, "m3": 1000.0, "kl": 1000.0, "gal": 60 * FLOW_LPS["GPM"], "ft3": FLOW_LPS["CFS"]}
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": DAY_S}

# Both by `_spelling`. Gallons are US gallons, as in EPANET.
_METRES = {unit.casefold(): factor for unit, factor in PRESSURE_M.items()} | {
    "cm": 0.01,
    "mm": 0.001,
    "in": FOOT_M / 12,
    "pa": PRESSURE_M["kPa"] / 1000,
    "hpa": PRESSURE_M["kPa"] / 10,
    "mbar": PRESSURE_M["bar"] / 1000,
    "kg/cm2": 10.0,
}
_LPS = (
    {f"{volume}/{time}": litres / seconds for volume, litres in _LITRES.items() for time, seconds in _SECONDS.items()}
    | {unit.casefold(): factor for unit, factor in FLOW_LPS.items()}
    | {unit.casefold(): FLOW_LPS[_EPANET_NAMES.get(unit) or unit.upper()] for unit in get_args(FlowUnit)}
    | {"l/m": FLOW_LPS["LPM"], "mgal/d": FLOW_LPS["MGD"], "gph": FLOW_LPS["GPM"] / 60, "gpd": FLOW_LPS["MGD"] / 1e6}
)
_RESPELLINGS = {
    r"[\s()\[\]^*._·]": "",
    r"met(er|re)s?": "m",
    r"lit(er|re)s?|ltrs?": "l",
    r"feet|foot": "ft",
    r"inch(es)?": "in",
    r"(us)?gal(lon)?s?(?=/|per)": "gal",
    r"^cu(?:bic)?(m|ft)": r"\g<1>3",
    r"^mega": "m",
    r"^kilo": "k",
    r"^centi": "c",
    r"^milli(?=m|bar)": "m",
    r"pascals?": "pa",
    r"per": "/",
    r"(s|min|h|d)[-\u2212]1$": r"/\1",
    r"^(l|m3)p?(h|d)$": r"\1/\2",
    r"/sec(ond)?s?$": "/s",
    r"/min(ute)?s?$": "/min",
    r"/h(ou)?rs?$": "/h",
    r"/days?$": "/d",
    r"(?<=.)(of)?(h2o|water|head|w[cgs]|c[ae])$": "",  # Of water column, in several languages.
    r"(?<=bar|psi|kpa|mpa)(s|g|gauge)$": "",
    r"^kgf": "kg",
}
_ROW_NUMBERS = re.compile(r"(?i)|unnamed: \d+|index|level_0|row|no\.?|#")
_TIME_OF_DAY = re.compile(r"(?i)time|zeit|tijd|\b(tid|aika|klo|h?ora|heure)\b")
_WITH_UNIT = re.compile(r"(.+?)\s*[(\[]\s*(.+?)\s*[)\]]")
_NO_READING = (-999, -999.9, -999.99, -9999, -99999, 9999, 99999, -32768, 32767, 65535)  # Loggers' codes.
_READING_MAX = 2e9  # Others write the largest number that they can hold.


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
    unit: str  # Of a column that states none.

    @cached_property
    def _folded(self) -> dict[str, int]:
        return {name.casefold(): at for name, at in self.ids.items()}

    def split(self, header: str) -> tuple[str, str]:
        """The name, and the unit if there is one."""
        match = None if header in self.ids else _WITH_UNIT.fullmatch(header)
        return (match[1], match[2]) if match else (header, "")

    def find(self, header: str) -> int | None:
        name = self.split(header)[0]
        return self.ids.get(name, self._folded.get(name.casefold()))

    def means(self, given: str, header: str) -> bool:
        """Whether a user's name is for this column. With a unit, it is only for the column that has that unit."""
        (name, unit), (own_name, own_unit) = self.split(given.strip()), self.split(header)
        return (
            name.casefold() == own_name.casefold()
            and self.find(name) == self.find(own_name)  # Ids may differ by case alone.
            and (not unit or _spelling(unit) == _spelling(own_unit))
        )


@attrs.frozen(eq=False)
class _Sheet:
    name: str
    stamps: Stamps
    frame: Any  # A column for each sensor, labelled (noun, number in the network).


def read_measurements(arguments: Measured, network: Network) -> Readings:
    tanks = {network.node_ids[tank]: int(tank) for tank in network.tanks}
    files = [
        (arguments.pressures, _Kind("node", network.node_index, _METRES, arguments.pressure_unit or "m")),
        (arguments.levels, _Kind("node", tanks, _METRES, "m")),
        (arguments.flows, _Kind("link", network.link_index, _LPS, arguments.flow_unit or "L/s")),
    ]
    notes: list[str] = []
    sheets = _read_sheets([(path, kind) for path, kind in files if path], arguments, notes)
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
    extent_s = np.round(frame.index.to_numpy()[[0, -1]] / 60) * 60
    frame = frame[sorted(frame.columns, key=lambda label: (label[0] == "link", label[1]))]
    frame = _without_outages(frame, network, clock, notes).dropna(how="all")
    minutes = np.round(frame.index.to_numpy() / 60) * 60  # Loggers' clocks are seconds apart.
    slots = (minutes + STEP_S // 2) // STEP_S
    nodes, links = ([at for kind, at in frame.columns if kind == noun] for noun in ("node", "link"))
    readings = Readings(
        times_s=pd.Series(minutes).groupby(slots).median().to_numpy(np.intp),
        values=frame.groupby(slots).median().to_numpy(float),
        nodes=np.array(nodes, dtype=np.intp),
        links=np.array(links, dtype=np.intp),
        names=[network.node_ids[node] for node in nodes] + [network.link_ids[link] for link in links],
        clock=clock,
        warnings=notes,
    )
    notes.extend(_silences(readings, extent_s))
    return readings


def _read_sheets(files: list[tuple[Path, _Kind]], arguments: Measured, notes: list[str]) -> list[_Sheet]:
    sheets: list[_Sheet] = []
    headers: list[str] = []
    unmatched = list(arguments.ignore_columns)
    for path, kind in files:
        table = attrs.evolve(_read_table(path, kind), decimal_mark=arguments.decimal_mark)
        headers += table.header
        ignored = [[given for given in arguments.ignore_columns if kind.means(given, name)] for name in table.header]
        unmatched = [given for given in unmatched if not any(given in names for names in ignored)]
        places = [place for place, names in enumerate(ignored) if not names]
        if any(kind.find(table.header[place]) is not None for place in places):
            sheets.append(_read_sheet(table, places, kind, arguments, notes))
        elif not sheets:
            raise Failure(Code.INVALID_ARGUMENT, f"ignore_columns leaves no sensor in {table.name}. Keep at least one.")
    if unmatched:
        names = {_WITH_UNIT.sub(r"\1", header).casefold(): header for header in headers}
        misses = [f"{given!r} (near matches: {_near(given, names)})" for given in unmatched]
        notes.append(f"In ignore_columns, these match no column and leave nothing out: {_some(misses, 10)}.")
    return sheets


def _near(name: str, by_folded: Mapping[str, str]) -> str:
    keys = difflib.get_close_matches(_WITH_UNIT.sub(r"\1", name).casefold(), by_folded, 4)
    return ", ".join(by_folded[key] for key in keys) or "none"


def _some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _read_table(path: Path, kind: _Kind) -> Table:
    def recognised(names: list[str]) -> int:
        timed = any(re.search(r"\d:\d\d", name) and kind.find(name) is None for name in names[:2])
        return 0 if timed else sum(kind.find(name) is not None for name in names)

    return read_cells(path, recognised, f"{kind.noun}s of the network (such as {', '.join([*kind.ids][:3])})")


def _read_sheet(table: Table, places: list[int], kind: _Kind, arguments: Measured, notes: list[str]) -> _Sheet:
    sensors = {place: at for place in places if (at := kind.find(table.header[place])) is not None}
    others = [place for place in places if place not in sensors]
    texts, used = _time_column(table, others)
    try:
        stamps = timestamps.parse(texts, arguments.date_order)
    except ValueError as doubt:
        raise Failure(Code.INVALID_INPUT, f"In {table.name}, {doubt}.") from None
    dated = np.isfinite(stamps.wall_s)
    if 2 * dated.sum() <= len(dated):
        raise table.fault(
            texts.index[~dated][0], f"{texts[~dated].iloc[0]!r} is no date and time. Write 2024-03-11 02:15."
        )
    unused = [(table.header[place], table.cells[place]) for place in others if place not in used]
    if strange := [name for name, cells in unused if name or cells[dated].str.strip().any()]:
        near = _near(strange[0], {name.casefold(): name for name in kind.ids})
        raise Failure(
            Code.INVALID_INPUT,
            f"{table.name} has columns that match no {kind.noun} that it may hold: {strange[:20]} (near matches for "
            f"{strange[0]!r}: {near}). Head them by their ids, or list them in ignore_columns.",
        )
    units = _unit_rows(table, dated, texts)
    if len(lines := texts.index[~dated].difference(units.index)):
        notes.append(
            f"{table.name}: {len(lines)} rows have no timestamp and are left out, the first at line {lines[0]}."
        )
    columns = _columns(table, sensors, kind, dated, units, notes)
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


def _time_column(table: Table, others: list[int]) -> tuple[Any, list[int]]:
    """The first column that is no sensor or row number, joined to the next if they are a date and a time of day."""
    others = [p for p in others if (table.cells[p] != "").any()]
    if not others:
        raise Failure(Code.INVALID_INPUT, f"{table.name} needs a timestamp column and rows of readings.")

    def mostly(place: int, pattern: str) -> bool:
        return table.cells[place].str.match(pattern).mean() > 0.5

    def dotted(place: int) -> bool:  # Only its header tells 10.15 from a reading.
        return bool(_TIME_OF_DAY.search(table.header[place])) and mostly(place, r"\d\d?\.\d\d(\.\d\d)?\s*$")

    at = 0
    while at + 1 < len(others) and _ROW_NUMBERS.fullmatch(table.header[others[at]]) and mostly(others[at], r"\d{1,7}$"):
        at += 1
    first = others[at]
    for second in others[at + 1 : at + 2]:
        if mostly(second, r"\d\d?:\d\d") or dotted(second):
            date, time = first, second
        elif mostly(first, r"\d\d?:\d\d(?!.*\d[-/.]\w+[-/.]\d)") or dotted(first):
            date, time = second, first
        else:
            break
        days = table.cells[date].str.replace(r"[ T]00:00(:00)?\s*$", "", regex=True)  # As spreadsheets save a date.
        return days + " " + table.cells[time], others[: at + 2]
    return table.cells[first], others[: at + 1]


def _columns(
    table: Table, sensors: Mapping[int, int], kind: _Kind, dated: Any, units: Any, notes: list[str]
) -> dict[tuple[str, int], Floats]:
    """In SI, for the sensors that have readings."""
    columns: dict[tuple[str, int], Floats] = {}
    empty: list[str] = []
    unread: list[str] = []
    for place, at in sensors.items():
        name = table.header[place]
        if (kind.noun, at) in columns:
            raise Failure(Code.INVALID_INPUT, f"{table.name} has two columns for {name}. Remove one.")
        numbers, words = _numbers(table, table.cells[place][dated])
        if np.isnan(numbers).all():
            empty.append(name)
        else:
            numbers = numbers * _factor(table, name, _stated(table, place, kind, dated, units), kind)
            if len(words):
                unread.append(f"{len(words)} cells of {name} (such as {words[0][:20]!r})")
        columns[kind.noun, at] = numbers
    if empty:
        notes.append(f"{table.name}: {_some(empty)} {'hold' if empty[1:] else 'holds'} no numbers: left out.")
    if unread:
        notes.append(f"{table.name}: these are taken as gaps, by column: {_some(unread)}.")
    return {label: values for label, values in columns.items() if np.isfinite(values).any()}


def _numbers(table: Table, cells: Any) -> tuple[Floats, Any]:
    """With the cells that are neither readings nor blank."""
    codes, texts = pd.factorize(cells)
    try:
        numbers = np.array([table.number(text) for text in texts], dtype=float)
    except ValueError as doubt:
        raise Failure(Code.INVALID_INPUT, f"In {table.name}, {doubt}. Set decimal_mark.") from None
    numbers[np.isin(numbers, _NO_READING) | (np.abs(numbers) > _READING_MAX)] = np.nan
    unread = np.isnan(numbers) & np.array([bool(text.strip()) for text in texts])
    return numbers[codes], cells.to_numpy()[unread[codes]]


def _spelling(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit).casefold()
    for pattern, replacement in _RESPELLINGS.items():
        unit = re.sub(pattern, replacement, unit)
    return unit


def _unit_rows(table: Table, dated: Any, stamps: Any) -> Any:
    """The rows without a timestamp that hold a known unit or are labelled as units. Joined exports have several."""
    loose = table.cells[~dated]
    words = [text for text in set(loose.to_numpy().ravel()) if re.search(r"[^\W\d]", text) and text not in table.header]
    known = [word for word in words if (unit := _spelling(word)) in _METRES or unit in _LPS]
    return loose[loose.isin(known).any(axis=1) | stamps[~dated].str.contains(r"(?i)\bunits?\b")]


def _stated(table: Table, place: int, kind: _Kind, dated: Any, units: Any) -> list[str]:
    """A column's units, by its header and the rows of units. Failing both, any words under the header may be one."""
    name = table.header[place]
    own = kind.split(name)[1]
    cells = units[place] if own or len(units) else table.cells[place].iloc[: int(dated.argmax())]
    words = [cell.strip() for cell in cells if re.search(r"[^\d\s.,+-]", cell)]
    return [unit for unit in (own, *words) if unit not in ("", name)]


def _factor(table: Table, name: str, units: list[str], kind: _Kind) -> float:
    """From the units that the table states. Only if there are none, from the argument."""
    for unit in units:
        if _spelling(unit) not in kind.units:
            usual = get_args(FlowUnit) if kind.noun == "link" else list(PRESSURE_M)
            raise Failure(
                Code.INVALID_INPUT,
                f"{table.name}: the unit of {name!r} is unknown: {unit[:40]!r}. Convert the column to one of "
                f"{', '.join(usual)} and state that, or list it in ignore_columns. If this is no unit, remove it.",
            )
    factors = [kind.units[_spelling(unit)] for unit in units or [kind.unit]]
    if not np.allclose(factors, factors[0], atol=0):
        raise Failure(
            Code.INVALID_INPUT,
            f"{table.name} states different units for {name!r}: {_some(list(dict.fromkeys(units)))}. "
            "Give the whole column in one, and state only that.",
        )
    return factors[0]


def _without_outages(frame: Any, network: Network, clock: Clock, notes: list[str]) -> Any:
    """A logger that is down writes zeros. But a pump's flow, or one gauge among several, may truly be 0."""
    values, times_s = frame.to_numpy(float), frame.index.to_numpy()
    zero = values == 0
    gauges, tanks = (
        np.array([noun == "node" and at in chosen for noun, at in frame.columns])
        for chosen in (set(network.junctions), set(network.tanks))
    )
    if not zero[:, gauges | tanks].any():
        return frame
    present = np.isfinite(values[:, gauges])
    read, dead = present.any(axis=1), (zero[:, gauges] == present).all(axis=1)
    if read.any() and dead[read].all():
        raise Failure(
            Code.INVALID_INPUT, "Every pressure is exactly 0, as from a logger that is down. Export them again."
        )
    # Levels and flows have their own timestamps: inside an outage, or within a step of its ends.
    state = pd.Series(dead[read], index=times_s[read], dtype=float)
    inside = state.reindex(times_s, method="ffill") + state.reindex(times_s, method="bfill") == 2
    beside = state.reindex(times_s, method="nearest", tolerance=STEP_S / 2) == 1
    false = zero & (inside | beside).to_numpy()[:, None]
    for tank in np.flatnonzero(tanks & zero.any(axis=0)):  # A tank that truly empties is low before or after.
        level = pd.Series(values[:, tank]).mask(zero[:, tank])
        false[:, tank] |= zero[:, tank] & (np.fmin(level.ffill(), level.bfill()) > level.median() / 2)
    if not (rows := false.any(axis=1)).any():
        return frame
    notes.append(
        f"{rows.sum()} rows, the first at {clock.text(times_s[rows][0])} and the last at "
        f"{clock.text(times_s[rows][-1])}, read exactly 0 at every gauge, or at a tank that was far from empty. "
        "Their zeros are taken for a logger outage, as gaps. If the water was truly gone, that is not analysed."
    )
    return frame.mask(false).dropna(axis=1, how="all")


def _silences(readings: Readings, extent_s: Floats) -> list[str]:
    """One warning at most. Silences that last to the end come first, since they hide what is happening now."""
    silent: dict[tuple[float, float], list[str]] = defaultdict(list)
    for name, present in zip(readings.names, np.isfinite(readings.values).T, strict=True):
        edges = np.concatenate([extent_s[:1], readings.times_s[present], extent_s[1:]])
        gaps = np.diff(edges)
        usual = np.quantile(gaps[1:-1], 0.5, method="lower") if len(gaps) > 2 else 0
        for at in np.flatnonzero(gaps >= max(SILENCE_S, 4 * usual)):
            silent[edges[at], edges[at + 1]].append(name)
    spans = sorted(silent, key=lambda span: (span[1] < extent_s[1], (span[0] - span[1]) * len(silent[span])))
    told = [
        f"{_some(silent[start, end])} from {readings.clock.text(start)} to {readings.clock.text(end)}"
        for start, end in spans[:3]
    ]
    if spans[3:]:
        told.append(f"and {len(spans) - 3} more silences")
    return [f"Sensors were silent, so what happened then may be missed: {'; '.join(told)}."] if told else []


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
