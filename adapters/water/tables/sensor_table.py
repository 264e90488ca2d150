"""What the readers of both shapes of table share: turning cells into numbers in SI, and telling what is left out."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from ....domain.errors import Code, Failure
from ....domain.wording import list_first
from ...system import cells
from ...system.csv_table import CsvTable
from ..diagnosis.arguments import Measured
from ..network.model import Floats, Mask
from . import quality, timestamps
from .clock import localised, time_zone
from .column_units import default_unit, unit_factor
from .headers import SensorNames, ambiguity, suggestions
from .sensors import FACTORS, Kind, Sensor
from .timestamps import Timestamps

SENSORS_MAX = 300

_LOGGER_CODES = (-999, -999.9, -999.99, -9999, -99999, 9999, 99999, -32768, 32767, 65535)  # For "no reading".
_READING_MAX = 2e9  # Other loggers write the largest number that they can hold.
_COUNT_MAX = 1e15


@attrs.frozen(eq=False)
class Series:
    """One sensor's readings, for each row of its table."""

    values: Floats  # Metres above the gauge, L/s, or a totaliser's litres. NaN in gaps.
    entered: Mask  # The rows that hold anything for the sensor, be it a bad reading.
    factor: float  # What its own unit is in those of `values`.


@attrs.frozen(eq=False)
class SensorTable:
    """The readings of the sensors of one table that share their timestamps."""

    name: str
    timestamps: Timestamps
    series: dict[Sensor, Series]


@attrs.define
class Findings:
    """What the tables of one call turn out to hold, and what the user must be told."""

    notes: list[str]
    names: list[str] = attrs.Factory(list[str])  # Every header and tag.
    used_ignores: set[str] = attrs.Factory(set[str])
    tags_seen: set[str] = attrs.Factory(set[str])


class TableReader:
    """Reads one table, and gathers what it leaves out into a few notes."""

    def __init__(self, table: CsvTable, names: SensorNames, arguments: Measured, findings: Findings) -> None:
        self._table = attrs.evolve(table, decimal_mark=arguments.decimal_mark)
        self._names = names
        self._arguments = arguments
        self._findings = findings
        self._undated_lines: set[int] = set()
        self._statuses: list[str] = []
        self._empty_columns: list[str] = []
        self._unread_cells: list[str] = []
        self._bad_readings: list[str] = []

    def _note(self, text: str) -> None:
        self._findings.notes.append(f"{self._table.name}: {text}")

    def _is_ignored(self, name: str) -> bool:
        """Whether ignore_columns names a header or tag."""
        given = {each for each in self._arguments.ignore_columns if self._names.refers_to(each, name)}
        self._findings.names.append(name)
        self._findings.used_ignores |= given
        if sensor := self._names.sensor(name):
            self._findings.tags_seen.add(sensor.name)
        return bool(given)

    def _is_measurement(self, sensor: Sensor) -> bool:
        if sensor.kind is Kind.STATUS:
            self._statuses.append(sensor.name)
        return sensor.kind in FACTORS

    def _check_sensors(self, sensors: Sequence[Sensor], noun: str) -> None:
        if len(sensors) > SENSORS_MAX:
            raise Failure(
                Code.TOO_LARGE, f"{self._table.name} has {len(sensors)} sensors. The limit is {SENSORS_MAX} sensors."
            )
        seen: dict[tuple[str, int], Sensor] = {}
        for sensor in sensors:
            if sensor.element in seen:
                raise Failure(
                    Code.INVALID_INPUT,
                    f"{self._table.name} has two {noun} for {sensor.id}: {seen[sensor.element].name!r} and "
                    f"{sensor.name!r}. Remove one, or list it in ignore_columns.",
                )
            seen[sensor.element] = sensor
        self._names.refuse_doubtful(self._table.name, sensors)

    def _leave_out_unknown(self, unknown: dict[str, list[Sensor]], noun: str, advice: str = "") -> None:
        """`unknown` has each name's candidates. Only a table of tags shows that the other series are not wanted."""
        for name, candidates in unknown.items():
            if candidates:
                raise ambiguity(self._table.name, name, candidates)
        names = [name[:80] for name in unknown]
        if names and self._names.tags:
            self._note(f"these {noun} match no id and no listed tag, and are left out: {list_first(names, 10)}.")
        elif names:
            raise Failure(
                Code.INVALID_INPUT,
                f"{self._table.name} has {noun} that match no {self._names.noun} that it may hold: {names[:40]} "
                f"(near matches for {names[0]!r}: {suggestions(names[0], self._names.ids)}). Give tags, a table with "
                f"the columns tag, id, kind and unit, or list them in ignore_columns.{advice}",
            )

    def _parse_times(self, texts: Any) -> Timestamps:
        """`texts` are indexed by their lines."""
        try:
            parsed = timestamps.parse_column(texts, self._arguments.date_order, self._arguments.date_format)
        except ValueError as doubt:
            raise Failure(Code.INVALID_INPUT, f"In {self._table.name}, {doubt}.") from None
        dated = np.isfinite(parsed.wall_s)
        if dated.sum() <= (~dated).sum() > 0:
            raise self._table.fault(
                texts.index[~dated][0],
                f"{texts[~dated].iloc[0]!r} is no date and time. Write 2024-03-11 02:15, or set date_format. The table "
                "needs a column for each sensor, or the columns tag, time and value. List any other column that "
                "comes before the time in ignore_columns.",
            )
        return parsed

    def _in_stated_zone(self, written: Timestamps, places: list[int]) -> Timestamps:
        """Times under a header such as "Time (UTC)" are in UTC. This matters only where the local zone is known."""
        in_utc = any(re.search(r"(?i)(?<![a-z])utc\W*$", self._table.header[place]) for place in places)
        if in_utc and self._arguments.timezone:
            return Timestamps(written.wall_s, np.nan_to_num(written.offsets_s))
        return written

    def _on_local_clock(self, written: Timestamps, lines: Any) -> Timestamps:
        if not (zone := self._arguments.timezone):
            return written
        local = localised(written, time_zone(zone))
        if (skipped := np.isnan(local.wall_s)).any():
            raise self._table.fault(lines[skipped][0], f"clocks in {zone} skipped this time. Check timezone.")
        return local

    def _bad_marks(self, header: str, words: str, marks: Collection[str], in_table: Collection[str]) -> set[str]:
        try:
            return quality.bad_marks(words, marks, in_table)
        except quality.UnknownMarks as unknown:
            raise Failure(
                Code.INVALID_INPUT,
                f"In {self._table.name}, {header!r} seems to mark readings as good or bad, but {unknown}. Replace "
                "its marks with Good and Bad. If it means something else, list it in ignore_columns.",
            ) from None

    def _numbers(self, name: str, sensor: Sensor, column: Any) -> tuple[Floats, Mask]:
        """The numbers in a sensor's cells, and which of the cells are not blank."""
        codes, texts = pd.factorize(column)
        try:
            numbers = np.array([self._table.number(text) for text in texts], dtype=float)
        except cells.AmbiguousNumber as doubt:
            raise Failure(Code.INVALID_INPUT, f"In {self._table.name}, {doubt}. Set decimal_mark.") from None
        largest = _COUNT_MAX if sensor.kind is Kind.TOTALISER else _READING_MAX
        numbers[np.isin(numbers, _LOGGER_CODES) | (np.abs(numbers) > largest)] = np.nan
        entered = np.array([bool(text.strip()) for text in texts])
        unread = np.isnan(numbers) & entered
        if np.isnan(numbers).all():
            self._empty_columns.append(name)
        elif unread.any():
            self._unread_cells.append(f"{unread[codes].sum()} cells of {name} (such as {texts[unread][0][:20]!r})")
        return numbers[codes], entered[codes]

    def _series(self, name: str, sensor: Sensor, column: Any, units: list[str], bad: Mask) -> Series | None:
        """A sensor's cells in SI, unless none is a good reading. `units` are those that the table states for it."""
        table = self._table
        numbers, entered = self._numbers(name, sensor, column)
        if np.isnan(numbers).all():
            return None
        units = [unit for unit in (sensor.unit, *units) if unit]
        factor = unit_factor(
            table, name, sensor, units or [default_unit(table, name, sensor, self._names, self._arguments)]
        )
        if count := (bad & np.isfinite(numbers)).sum():
            self._bad_readings.append(f"{count} of {name}")
        numbers = np.where(bad, np.nan, numbers)
        known = numbers[np.isfinite(numbers)]
        if sensor.guessed and not units and known.any() and np.isin(known, (0, 1)).all():
            raise ambiguity(table.name, name, [sensor, attrs.evolve(sensor, kind=Kind.STATUS)])
        values = self._above_gauge(name, sensor, numbers * factor) if sensor.kind is Kind.HEAD else numbers * factor
        return Series(values, entered | bad, factor) if len(known) else None

    def _above_gauge(self, name: str, sensor: Sensor, heads_m: Floats) -> Floats:
        known = heads_m[np.isfinite(heads_m) & (heads_m != 0)]
        network = self._names.network
        gauge_m = network.elevations_m[sensor.index] + sensor.height_m(network)
        if len(known) and np.median(known) < gauge_m - 1 and sensor.index in network.junctions:
            raise Failure(
                Code.INVALID_INPUT,
                f"In {self._table.name}, {name!r} is taken for a head, but is mostly below its elevation of "
                f"{gauge_m:.5g} m. Check its unit and datum or, if it is a pressure, say so in tags.",
            )
        return np.where(heads_m == 0, 0, heads_m - gauge_m)  # The 0 of a logger that is down stays 0.

    def _finish(self, found: list[SensorTable], first_cell: str) -> list[SensorTable]:
        name = self._table.name
        found = [each for each in found if each.series]
        if not found and self._bad_readings:
            raise Failure(Code.INVALID_INPUT, f"{name} marks every reading as bad. Export another period.")
        if not found:
            raise Failure(
                Code.INVALID_INPUT, f"{name} holds no readings; the first is {first_cell[:40]!r}. Export plain numbers."
            )
        if lines := self._undated_lines:
            self._note(f"{len(lines)} rows have no timestamp and are left out, the first at line {min(lines)}.")
        if self._statuses:
            self._note(f"statuses are left out, as flows and pressures tell what runs: {list_first(self._statuses)}.")
        if empty := self._empty_columns:
            self._note(f"{list_first(empty)} {'hold' if len(empty) > 1 else 'holds'} no numbers: left out.")
        if self._unread_cells:
            self._note(f"these are taken as gaps, by column: {list_first(self._unread_cells)}.")
        if self._bad_readings:
            self._note(f"readings marked as bad or uncertain are taken as gaps: {list_first(self._bad_readings)}.")
        return found
