"""Reads a table that has a row for each tag and time, as historians export it.

Such a table may have millions of rows, so pandas splits it, and each distinct text is interpreted only once.
"""

import io
import re
from typing import Any

import attrs
import numpy as np
import pandas as pd

from ....domain.errors import Code, Failure
from ...system import cells
from ...system.csv_table import CELLS_MAX, CsvTable, Header, column_key, find_header
from ...system.sheets import Sheet
from ..diagnosis.arguments import TABLE_BYTES_MAX, Measured
from ..network.model import Indices, Mask
from .damage import is_cut_reading
from .headers import SensorNames
from .layout import ROW_NUMBER_HEADER, joined_timestamps
from .quality import is_quality_header
from .sensor_table import Findings, SensorTable, TableReader
from .sensors import Sensor
from .timestamps import Timestamps

ROWS_MAX = 8_000_000
TAGS_MAX = 5000  # With those that are left out.

# Headers, by their `column_key`. Of several columns that could be the tag, the earliest pattern wins.
_TAG_HEADERS = (
    r"tag_?(name|path)?|var_?name",
    r"(tag|sensor|point|signal|channel|item|node|logger)_?(id|name)?|messstelle",
    r"name|variable|site|location",
    r"id",
)
_VALUE_HEADER = r"(var_?|v)?value|val|reading|measurement|pv|avg|average|mean|(mess)?wert|valeur|valor|waarde"
_KIND_AS_VALUE_HEADER = r"pressure|head|level|flow"
_TIME_HEADER = r"(?!time_ms).*(time|date|zeit|datum|fecha|hora|heure|tijd).*|ts?|t_stamp|utc|am_pm"
_UNIT_HEADER = r"(eng(ineering)?_?)?units?|uom|eu|einheit|unité|unidad"
_KIND_HEADER = r"kind|type|quantity|parameter|measurand"
_HARMLESS_HEADER = r"description|desc|comments?|notes?|annotated|time_ms"
_UNIT_IN_HEADER = re.compile(r"(.*?)\s*(?:[(\[](.+)[)\]])?")  # Value (bar)
_SECONDS = re.compile(r"(?<=\d:\d\d):([0-5]\d(?:\.\d+)?)")
_MANY_TIMES = 200_000
_SAMPLED_VALUES = 4000


def _places(header: list[str], pattern: str) -> list[int]:
    return [place for place, name in enumerate(header) if re.fullmatch(pattern, column_key(_split_unit(name)[0]))]


def _split_unit(name: str) -> tuple[str, str]:
    found = _UNIT_IN_HEADER.fullmatch(name)
    return (found[1], found[2] or "") if found else (name, "")


def _factorized(texts: Any) -> tuple[Indices, list[str]]:
    """For each text its number among the distinct ones, and those."""
    codes, distinct = pd.factorize(texts)
    return codes, distinct.tolist()


def find_long_header(sheet: Sheet) -> Header | None:
    """The header, if the sheet has columns for a tag, a time and a value."""

    def count_known(names: list[str]) -> int:
        needed = ("|".join(_TAG_HEADERS), _TIME_HEADER, f"{_VALUE_HEADER}|{_KIND_AS_VALUE_HEADER}")
        return len(names) >= len(needed) and all(_places(names, pattern) for pattern in needed)

    return find_header(sheet.first_lines(), sheet.separators, count_known)


class LongReader(TableReader):
    """Its frame holds the text of the cells, by line number and by the column's place."""

    def __init__(self, sheet: Sheet, header: Header, names: SensorNames, arguments: Measured, findings: Findings):
        table = CsvTable(sheet.name, header.separator, header.titles, header.names, {}, None, sheet.proven_marks)
        super().__init__(table, names, arguments, findings)
        self._frame, self._unended_line = _split(sheet, header)
        # Each column is taken for at most one role, and an ignored one for none.
        self._free = {place for place, name in enumerate(header.names) if not self._is_ignored(name)}
        self._tag = next((places[0] for pattern in _TAG_HEADERS if (places := self._take(pattern, 1))), -1)
        values = self._take(_VALUE_HEADER) or self._take(_KIND_AS_VALUE_HEADER)
        self._times = self._take(_TIME_HEADER)
        if self._tag < 0 or len(values) != 1 or not self._times:
            raise Failure(
                Code.INVALID_INPUT,
                f"{sheet.name} needs a tag, a time and one value in each row, but its header reads "
                f"{header.names[:20]}. Keep one column of values, and list the others in ignore_columns.",
            )
        self._value = values[0]
        self._units = self._take(_UNIT_HEADER, 1)
        self._kinds = self._take(_KIND_HEADER, 1)
        self._quality = [place for place in sorted(self._free) if is_quality_header(header.names[place])]
        self._free -= {*self._quality, *self._take(_HARMLESS_HEADER)}

    def _take(self, pattern: str, most: int | None = None) -> list[int]:
        places = [place for place in _places(self._table.header, pattern) if place in self._free][:most]
        self._free -= set(places)
        return places

    def read(self) -> list[SensorTable]:
        self._drop_repeated_headers()
        self._drop_cut_line()
        times = self._timestamps()
        series = self._rows_by_sensor(np.isfinite(times.wall_s))
        if not series:
            return []
        self._check_sensors([sensor for sensor, _ in series], "tags")
        self._refuse_varying_columns(series)
        bad = self._bad_rows(series)
        texts = self._frame[self._value].to_numpy()
        if self._table.proven_marks is None:
            marks = cells.proven_decimal_marks(set(texts[:: len(texts) // _SAMPLED_VALUES + 1]))
            self._table = attrs.evolve(self._table, proven_marks=marks)

        found: list[SensorTable] = []
        for sensor, rows in series:
            if read := self._series(sensor.name, sensor, texts[rows], self._stated_units(rows), bad[rows]):
                written = Timestamps(times.wall_s[rows], times.offsets_s[rows])
                local = self._on_local_clock(written, self._frame.index[rows])
                found.append(SensorTable(self._table.name, local, {sensor: read}))
        return self._finish(found, texts[series[0][1][0]])

    def _drop_repeated_headers(self) -> None:
        """Joined exports repeat their header. Under a different one, the cells would have other meanings."""
        header = self._table.header
        repeats = self._frame[self._frame[self._tag].isin([name for name in header if name]).to_numpy()]
        for line, *row in repeats.drop_duplicates().itertuples():
            if [cell.strip() for cell in row] != header:
                message = "a second header differs from the first. Give all the rows the same columns."
                raise self._table.fault(line, message)
        if len(repeats):
            self._frame = self._frame.drop(repeats.index)

    def _drop_cut_line(self) -> None:
        if not self._unended_line or len(self._frame) < 2:
            return
        place = self._table.width - 1
        *above, last = self._frame[place].tolist()
        if self._unended_line.count(self._table.separator) < place or (place == self._value and not last):
            is_cut = True
        elif place == self._value:
            tags = self._frame[self._tag].to_numpy()
            *above, last = self._frame[place].to_numpy()[tags == tags[-1]]
            is_cut = is_cut_reading(last, above)
        elif place in self._times:
            is_cut = cells.is_shorter_than_its_column(last, above[-_SAMPLED_VALUES:])
        else:
            is_cut = any(text != last and text.startswith(last) for text in set(above))
        if is_cut:
            line = self._frame.index[-1]
            self._note(f"the file may be cut off in line {line}. That row is left out, and later ones may be missing.")
            self._frame = self._frame.iloc[:-1]

    def _distinct(self, places: list[int]) -> tuple[Indices, Any]:
        """The distinct rows of some columns, by the line on which each first stands, and which of them each row is."""
        codes: Any = pd.factorize(self._frame[places[0]].to_numpy())[0]
        for place in places[1:]:
            codes = pd.factorize(codes * len(codes) + pd.factorize(self._frame[place].to_numpy())[0])[0]
        is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
        return codes, self._frame.loc[is_first, places]

    def _timestamps(self) -> Timestamps:
        """Of every row."""
        header = self._table.header
        codes, distinct = self._distinct(self._times)
        filled = (distinct != "").any(axis=1).to_numpy()
        if not filled.any():
            raise Failure(Code.INVALID_INPUT, f"{self._table.name} needs a timestamp column and rows of readings.")
        texts, used = joined_timestamps(header, distinct[filled], self._times)
        if len(used) < len(self._times):
            raise Failure(
                Code.INVALID_INPUT,
                f"{self._table.name} has several columns of times: {[header[place] for place in self._times]}. "
                "Keep the one at which the readings were taken, and list the others in ignore_columns.",
            )
        parsed = self._in_stated_zone(self._parse_by_minute(texts), used)
        wall_s, offsets_s = np.full((2, len(distinct)), np.nan)
        wall_s[filled], offsets_s[filled] = parsed.wall_s, parsed.offsets_s
        return Timestamps(wall_s[codes], offsets_s[codes])

    def _parse_by_minute(self, texts: Any) -> Timestamps:
        """Where each tag is read at its own second, there are millions of distinct times, but far fewer minutes."""
        if len(texts) < _MANY_TIMES or "%f" in (self._arguments.date_format or ""):
            return self._parse_times(texts)
        minutes: list[str] = []
        seconds: list[float] = []
        for text in texts.to_numpy():
            found = _SECONDS.search(text)
            minutes.append(f"{text[: found.start()]}:00{text[found.end() :]}" if found else text)
            seconds.append(float(found[1]) if found else 0)
        whole: Any = pd.Series(minutes, texts.index, dtype=object)
        codes = pd.factorize(whole)[0]
        parsed = self._parse_times(whole.drop_duplicates())
        return Timestamps(parsed.wall_s[codes] + np.round(seconds), parsed.offsets_s[codes])

    def _rows_by_sensor(self, dated: Mask) -> list[tuple[Sensor, Indices]]:
        """Each sensor that is wanted, and the positions of its rows in the order of the file."""
        undated = self._frame[~dated]
        self._undated_lines.update(undated.index[(undated != "").any(axis=1)])
        codes, distinct = self._distinct([self._tag, *self._kinds])
        labels = [" ".join(cell.strip() for cell in row) for row in distinct.to_numpy()]
        same_label, labels = _factorized(np.array(labels, dtype=object))
        tags = dict(zip(same_label.tolist(), distinct[self._tag].str.strip(), strict=True))
        positions = np.flatnonzero(dated)
        value_name = _split_unit(self._table.header[self._value])[0]
        kind_word = f" {value_name}" if re.fullmatch(_KIND_AS_VALUE_HEADER, column_key(value_name)) else ""

        series: list[tuple[Sensor, Indices]] = []
        unknown: dict[str, list[Sensor]] = {}
        groups: Any = pd.Series(positions).groupby(same_label[codes[positions]]).indices
        if len(groups) > TAGS_MAX:
            raise Failure(Code.TOO_LARGE, f"{self._table.name} has over {TAGS_MAX} tags. Export fewer.")
        for code, members in groups.items():
            rows, tag = positions[members], tags[code]
            if not tag:
                raise self._table.fault(self._frame.index[rows[0]], "the tag is blank. Write it in every row.")
            if self._is_ignored(tag) or (labels[code] != tag and self._is_ignored(labels[code])):
                continue
            name, unit = self._names.split(tag)
            if not self._names.is_listed(name):
                name += labels[code].removeprefix(tag).rstrip() + kind_word
            candidates = self._names.match(name, unit or next(iter(self._stated_units(rows)), ""))
            if len(candidates) != 1:
                unknown[labels[code].strip()] = candidates
            elif self._is_measurement(candidates[0]):
                series.append((candidates[0], rows))
        self._leave_out_unknown(unknown, "tags")
        return series

    def _texts(self, place: int, rows: Indices) -> list[str]:
        """The distinct cells of some rows of a column."""
        return pd.unique(self._frame[place].to_numpy()[rows]).tolist()

    def _stated_units(self, rows: Indices) -> list[str]:
        in_tag = self._names.split(self._frame[self._tag].iloc[rows[0]].strip())[1]
        in_rows = [text.strip() for place in self._units for text in self._texts(place, rows)]
        return [unit for unit in (in_tag, _split_unit(self._table.header[self._value])[1], *in_rows) if unit]

    def _refuse_varying_columns(self, series: list[tuple[Sensor, Indices]]) -> None:
        """A column that only describes the tag is harmless. One that varies may qualify the readings."""
        passed_over: list[str] = []
        for place in sorted(self._free):
            name = self._table.header[place]
            if place == 0 and (ROW_NUMBER_HEADER.fullmatch(name) or column_key(name) == "id"):
                continue
            texts = [self._texts(place, rows) for _, rows in series]
            if any(len(each) > 1 for each in texts):
                raise Failure(
                    Code.INVALID_INPUT,
                    f"In {self._table.name}, the column {name!r} is unknown, and varies from one reading of a tag to "
                    "the next. If it marks bad readings, head it Quality. If not, list it in ignore_columns.",
                )
            if any(each != [""] for each in texts):
                passed_over.append(name)
        if passed_over:
            self._note(f"these columns are not used: {', '.join(passed_over)}.")

    def _bad_rows(self, series: list[tuple[Sensor, Indices]]) -> Mask:
        bad = np.zeros(len(self._frame), dtype=bool)
        for place in self._quality:
            name = self._table.header[place]
            codes, marks = _factorized(self._frame[place].to_numpy())
            used = {marks[code] for _, rows in series for code in pd.unique(codes[rows])}
            bad_marks = self._bad_marks(name, name, used, used)
            bad |= np.array([mark in bad_marks for mark in marks])[codes]
            # A row that lacks its value has the mark in the value's place, and none in its own.
            unmarked = np.array([not mark for mark in marks])[codes]
            for _, rows in series:
                if place > self._value and used - bad_marks - {""} and unmarked[rows].mean() < 0.5:
                    bad[rows] |= unmarked[rows]
        return bad


def _split(sheet: Sheet, header: Header) -> tuple[Any, str]:
    """The cells under the header, and the last line if it has no line end."""
    data = sheet.text(TABLE_BYTES_MAX).encode()
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    width = len(header.names)
    lines = data.count(b"\n")
    if lines > ROWS_MAX + header.line or lines * width > CELLS_MAX:
        raise Failure(
            Code.TOO_LARGE,
            f"{sheet.name} has over {ROWS_MAX // 10**6} million rows or {CELLS_MAX // 10**6} million cells. "
            "Export fewer tags or a shorter period.",
        )
    stream = io.BytesIO(data)
    for _ in range(header.line):
        stream.readline()
    advice = f"Name every column, and quote a cell that holds {header.separator!r}, such as a decimal comma."
    try:
        frame: Any = pd.read_csv(
            stream,
            sep=header.separator,
            names=range(width + 1),  # The spare column takes a separator at the end of the rows.
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise Failure(
            Code.INVALID_INPUT,
            f"{sheet.name} is not valid CSV (counting from the row under its header: {str(error).strip()}). "
            f"Look for an unclosed quote. {advice}",
        ) from None
    # pandas makes an index of the first cells if even the spare column is not enough.
    too_long = np.flatnonzero(frame.pop(width).to_numpy() != "") if isinstance(frame.index, pd.RangeIndex) else [0]
    if len(too_long):
        line = too_long[0] + header.line + 1
        raise Failure(Code.INVALID_INPUT, f"{sheet.name}, line {line}: it has more cells than the header. {advice}")
    frame.index += header.line + 1
    return frame, data[data.rfind(b"\n") + 1 :].decode()
