"""Makes records or series of the table that a program has written."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

from ....domain.results.tables import is_times
from ....domain.sweeps.collecting import times_key
from ...system import cells
from .table_text import FORTRAN_NUMBER, NO_VALUE, NOT_FINITE, TableText, split_table

NOT_FINITE_ADVICE = "The run may have diverged. If such values are expected, declare result_allows_nan = true."

_TIME = re.compile(r"(?:(?i:times?)|t)(?:[\s_/(\[]+(?P<unit>[a-zA-Z]*)[)\]]?)?")  # A capital T is a temperature.
_TIME_UNITS = {
    **{unit: unit for unit in ("", "ns", "us", "ms")},
    **dict.fromkeys(("s", "sec", "second", "seconds"), "s"),
    **dict.fromkeys(("min", "minute", "minutes"), "min"),
    **dict.fromkeys(("h", "hr", "hour", "hours"), "h"),
    **dict.fromkeys(("d", "day", "days"), "days"),
    **dict.fromkeys(("y", "yr", "year", "years"), "years"),
}
_WHOLE = re.compile(r"[-+]?\d+")
_CODE = re.compile(r"0\d+|\d+(_\d+)+")  # Such as 007 or 1_2, which Python would take for numbers.


def read_table(text: str, names: Sequence[str], allow_nan: bool) -> dict[str, Any]:
    """The parts of a result: `result`, `warnings` and, for series, their times. Raises `ValueError`."""
    table = split_table(text, names)
    reader = _ColumnReader(table, allow_nan)
    columns = {name: reader.column(place, name) for place, name in enumerate(_distinct(table.names))}
    warnings = table.warnings + reader.warnings
    if (found := _time_column(columns, table.units)) and len(columns) > 1 and len(table.rows) > 1:
        name, unit = found
        if _are_times(columns[name]):
            times = columns.pop(name)
            # A query would take a list with a name such as time_step for the times.
            names = _distinct([name.capitalize() if is_times(name) else name for name in columns])
            series = dict(zip(names, columns.values(), strict=True))
            return {times_key(unit): times, "result": series, "warnings": warnings}
        warnings.append(f"The result is kept as records and not as series, because its {name} does not count upwards.")
    first = next(iter(columns.values()))
    is_numbered = all(type(value) is int for value in first) and len(set(first)) == len(first) > 1
    if is_numbered and "id" not in columns:  # Otherwise a query would know node 7 by its row's place.
        columns = {"id": list(map(str, first))} | columns
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"result": records, "warnings": warnings}


def _distinct(names: Sequence[str]) -> list[str]:
    """A column with no name is called by its place, and one whose name is taken gets its place added."""
    distinct: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        name = name or f"column_{place}"
        while name in distinct:
            name = f"{name}_{place}"
        distinct[name] = None
    return list(distinct)


def _time_column(columns: Mapping[str, list[Any]], units: Sequence[str]) -> tuple[str, str] | None:
    """The name of the column of times, and their unit, which may be empty. After an id, a time is a duration."""
    for (name, values), unit_below in zip(columns.items(), chain(units, repeat("")), strict=False):
        if match := _TIME.fullmatch(name):
            unit = _TIME_UNITS.get((match["unit"] or unit_below.strip("()[]-")).lower())
            if unit is not None:
                return name, unit
        if str in map(type, values):
            break
    return None


def _are_times(values: list[Any]) -> bool:
    """A solver may print a time twice. If most are repeated, though, each row is for one of several things."""
    are_numbers = all(type(value) in (int, float) and math.isfinite(value) for value in values)
    return are_numbers and values == sorted(values) and 3 * len(set(values)) > 2 * len(values)


class _ColumnReader:
    """Turns each column into numbers, or leaves it as text."""

    def __init__(self, table: TableText, allow_nan: bool) -> None:
        self.warnings: list[str] = []
        self._rows = table.rows
        self._allow_nan = allow_nan
        with_commas = {cell for row in table.rows for cell in row.cells if "," in cell}
        self._marks = "."
        if with_commas:
            self._marks = cells.proven_decimal_marks({cell for row in table.rows for cell in row.cells})
            # Semicolons are used where the comma is a decimal mark.
            self._marks = self._marks or (".," if table.separator == ";" else "")

    def column(self, place: int, name: str) -> list[Any]:
        texts = [row.cells[place] for row in self._rows]
        if place == 0 and any(map(_CODE.fullmatch, texts)):
            return texts
        values = self._plain_numbers(texts) or [self._value(text, row.line) for text, row in self._beside(texts)]
        words = [(value, row) for value, row in self._beside(values) if isinstance(value, str)]
        is_text = 2 * len(words) > sum(value is not None for value in values)
        if not (is_text or self._allow_nan):
            for index, value in enumerate(values):
                if isinstance(value, float) and not math.isfinite(value):
                    line = self._rows[index].line
                    raise ValueError(f"line {line} has {texts[index]!r:.40} for {name:.80}. {NOT_FINITE_ADVICE}")
        if not words:
            return values
        if place and not is_text:
            word, row = words[0]
            self.warnings.append(f"The result's {name:.80} is kept as text, because line {row.line} has {word!r:.40}.")
        return [text or None for text in texts]

    def _beside(self, values: list[Any]) -> "zip[tuple[Any, Any]]":
        return zip(values, self._rows, strict=True)

    def _plain_numbers(self, texts: list[str]) -> list[Any] | None:
        """A column as most solvers write it, read at once."""
        if self._marks == "." and "_" not in "".join(texts):
            with suppress(ValueError):
                return list(map(int if all(map(_WHOLE.fullmatch, texts)) else float, texts))
        return None

    def _value(self, text: str, line: int) -> float | str | None:
        if text.lower() in NO_VALUE:
            return None
        if " " in text:  # Two numbers must not be joined into one.
            return text
        if _WHOLE.fullmatch(text):
            return int(text)
        if NOT_FINITE.fullmatch(text):
            return float(text) if text.lower().endswith(("inf", "infinity")) and "#" not in text else math.nan
        if fortran := FORTRAN_NUMBER.fullmatch(text):
            with suppress(ValueError):
                return float(f"{fortran[1]}e{fortran[2] or fortran[3]}")
        try:
            number = cells.number(text, self._marks)
        except cells.AmbiguousNumber as ambiguity:
            raise ValueError(f"in line {line}, {ambiguity}. Have it written one of those ways.") from None
        return text if number is None else number
