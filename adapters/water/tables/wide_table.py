"""Reads a table that has a column for each sensor and a row for each time."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ....domain.errors import Code, Failure
from ...system.csv_table import read_csv
from ...system.sheets import Sheet
from ..diagnosis.arguments import Measured
from . import quality
from .column_units import ColumnUnits
from .damage import without_damage
from .headers import SensorNames
from .layout import Layout, SensorGroup, find_layout, find_sensors
from .sensor_table import Findings, SensorTable, TableReader
from .timestamps import Timestamps

_SAMPLED_ROWS = 100


def count_sensors(names: SensorNames) -> Callable[[list[str]], int]:
    """How much a row looks like the header. An exact name counts double, since a title may mention a sensor too."""

    def count(row: list[str]) -> int:
        # A row of readings may hold numbers that are also ids. Its time of day, or Unix time, gives it away.
        for cell in row[:4]:
            if re.search(r"\d:\d\d|^1\d{9}(\d{3})?$", cell) and names.sensor(cell) is None:
                return 0
        return sum(1 + names.is_exact(names.split(cell)[0]) for cell in row if names.candidates(cell))

    return count


class WideReader(TableReader):
    """Its frame holds the text of the cells, by line number and by the column's place."""

    def __init__(self, sheet: Sheet, names: SensorNames, arguments: Measured, findings: Findings) -> None:
        expected = (
            f"{names.noun}s of the network ({', '.join(names.ids[:3])}, ...) or those in tags, with a column for each "
            "sensor, nor one with the columns tag, time and value,"
        )
        table = read_csv(sheet, count_sensors(names), expected)
        super().__init__(table, names, arguments, findings)
        self._sensors = find_sensors(table.header, names)[0]
        self._ignored = {
            place
            for place, name in enumerate(table.header)
            if self._is_ignored(name) or (place in self._sensors and not self._is_measurement(self._sensors[place]))
        }
        width = len(table.header)
        padded = [row if len(row) == width else (row + [""] * width)[:width] for row in table.rows.values()]
        self._frame: Any = pd.DataFrame(padded, index=list(table.rows), columns=range(width), dtype=object)

    def read(self) -> list[SensorTable]:
        table = self._table
        wanted = [sensor for place, sensor in self._sensors.items() if place not in self._ignored]
        if not wanted:
            others = [name for place, name in enumerate(table.header) if place not in self._ignored]
            doubtful = {name: found for name in others if len(found := self._names.candidates(name)) > 1}
            self._leave_out_unknown(doubtful, "columns")
            return []
        layout = find_layout(table.name, table.header, self._frame, self._names, self._ignored)
        self._check_sensors(wanted, "columns")
        self._frame = without_damage(table, self._frame, layout, self._note)
        dated_groups = [(group, self._timestamps(group)) for group in layout.groups]
        dated = pd.concat([times for _, times in dated_groups]).index.unique().sort_values()
        self._leave_out_unknown_columns(layout, dated)
        bad_lines = self._bad_lines(layout, dated)
        found = [self._sensor_table(group, times, bad_lines) for group, times in dated_groups]
        return self._finish(found, "".join(self._frame.loc[dated[:1], layout.groups[0].sensors[0]]))

    def _leave_out_unknown_columns(self, layout: Layout, dated: Any) -> None:
        header = self._table.header
        places = [place for place in layout.unknown if header[place] or self._frame.loc[dated, place].str.strip().any()]
        read = {self._sensors[place].element for group in layout.groups for place in group.sensors}
        for place in places if self._names.tags else ():  # Without tags, every unknown column is refused.
            owner = self._names.owner(header[place])[0]
            holds_times = self._frame.loc[dated[:_SAMPLED_ROWS], place].str.contains(r"\d:\d\d").any()
            if holds_times or (owner is not None and owner.element in read):
                raise Failure(
                    Code.INVALID_INPUT,
                    f"In {self._table.name}, {header[place]!r} is unknown, but may hold a sensor's times or quality. "
                    "List every sensor in tags, with a blank id if it is not wanted, or this one in ignore_columns.",
                )
        unknown = {header[place]: self._names.candidates(header[place]) for place in places}
        self._leave_out_unknown(unknown, "columns", " Head one that marks a sensor's bad readings 'ID Quality'.")

    def _rows_of(self, group: SensorGroup) -> Any:
        """The rows that hold anything of a group. Where each sensor has its own times, some have fewer rows."""
        return self._frame[(self._frame[[*group.time_places, *group.sensors]] != "").any(axis=1)]

    def _timestamps(self, group: SensorGroup) -> Any:
        """A frame of `wall_s` and `offset_s`, by line, for the rows that have a timestamp."""
        texts = group.timestamps[self._rows_of(group).index]
        parsed = self._in_stated_zone(self._parse_times(texts), group.time_places)
        dated = np.isfinite(parsed.wall_s)
        return pd.DataFrame({"wall_s": parsed.wall_s, "offset_s": parsed.offsets_s}, index=texts.index)[dated]

    def _bad_lines(self, layout: Layout, dated: Any) -> dict[int, Any]:
        """For each sensor's column, the lines on which a quality column does not vouch for its reading."""
        read = {place for group in layout.groups for place in group.sensors}
        columns = [column for column in layout.quality if read.intersection(column.sensors)]
        marks = {column.place: self._frame.loc[dated, column.place] for column in columns}
        in_table = {mark for place, column in marks.items() if place not in self._ignored for mark in column.unique()}
        bad_lines: dict[int, Any] = {}
        for column in columns:
            name = self._table.header[column.place]
            own = set(marks[column.place].unique())
            if column.place in self._ignored:
                with suppress(quality.UnknownMarks):
                    if count := marks[column.place].isin(quality.bad_marks(column.words, own, in_table | own)).sum():
                        self._note(f"{name!r} marks {count} rows as bad. It is in ignore_columns, so they are used.")
                continue
            is_bad = marks[column.place].isin(self._bad_marks(name, column.words, own, in_table))
            for sensor in column.sensors:
                bad_lines[sensor] = dated[is_bad].union(bad_lines.get(sensor, dated[:0]))
        return bad_lines

    def _sensor_table(self, group: SensorGroup, times: Any, bad_lines: dict[int, Any]) -> SensorTable:
        table = self._table
        if times.empty:
            self._empty_columns += [table.header[place] for place in group.sensors]
            return SensorTable(table.name, Timestamps(np.empty(0), np.empty(0)), {})
        rows = self._rows_of(group)
        dated = rows.index.isin(times.index)
        units = ColumnUnits.find(table, self._names, group.sensors, rows, group.timestamps[rows.index], dated)
        self._refuse_other_headers(group, rows, dated, units)
        self._undated_lines.update(rows.index[~dated].difference(units.rows_below.index))

        written = Timestamps(times["wall_s"].to_numpy(), times["offset_s"].to_numpy())
        found = SensorTable(table.name, self._on_local_clock(written, times.index), {})
        for place in group.sensors:
            name, sensor = table.header[place], self._sensors[place]
            bad = times.index.isin(bad_lines.get(place, ()))
            if series := self._series(name, sensor, rows[place].to_numpy()[dated], units.stated(place, sensor), bad):
                found.series[sensor] = series
        return found

    def _refuse_other_headers(self, group: SensorGroup, rows: Any, dated: Any, units: ColumnUnits) -> None:
        """Where exports are joined, the readings under a different header would go to the wrong sensor or unit."""
        header = self._table.header
        time = group.time_places[-1]
        after_first = np.maximum.accumulate(dated)
        before_last = np.maximum.accumulate(dated[::-1])[::-1]
        between = rows[~dated & after_first & before_last].drop(units.rows_below.index, errors="ignore")
        for line, *row in between.itertuples():
            names = {place: name for place in group.sensors if (name := row[place].strip())}
            heads_the_time = header[time] != "" and row[time].strip() == header[time]
            all_ids = all(self._names.sensor(name) is not None for name in names.values())
            differs = any(name.casefold() != header[place].casefold() for place, name in names.items())
            if (heads_the_time or all_ids) and differs:
                message = "a second header differs from the first. Give all the rows the same columns."
                raise self._table.fault(line, message)
