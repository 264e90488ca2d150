"""Reads tables as SCADA systems and spreadsheets export them. Cells stay text until a caller asks for a number.

Tools that answer within the call use this module, so it does not import pandas.
"""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import attrs

from ...domain.errors import Code, Failure
from . import cells
from .sheets import Sheet, open_sheets, split_lines

TABLE_BYTES_MAX = 100_000_000  # A year at five minutes of about 130 sensors.
CELLS_MAX = 50_000_000
HEADER_LINE_MAX = 50

_SAMPLED_ROWS = 2000  # So many rows are searched for a number that proves the decimal mark.


@attrs.frozen
class Header:
    """The line that names a table's columns, and the rows above it."""

    separator: str
    line: int  # Counted from 1.
    names: list[str]
    titles: list[list[str]]


@attrs.frozen(slots=False)
class CsvTable:
    """The text of a CSV file, split into its title rows, its header and the rows under that."""

    name: str
    separator: str
    titles: list[list[str]]
    header: list[str]
    rows: dict[int, list[str]]  # By line number, without the empty ones. A row may have fewer cells than the header.
    unended_line: int | None  # The last line, if it has no line end. It may be whole, or cut off.
    proven_marks: str | None = None  # The decimal marks that its cells show, unless `rows` are to tell.
    decimal_mark: str | None = None  # As the user states it.

    @property
    def width(self) -> int:
        """The number of columns up to the last one that has a name."""
        return max(place for place, name in enumerate(self.header) if name) + 1

    def column(self, place: int) -> list[str]:
        return [row[place] if place < len(row) else "" for row in self.rows.values()]

    def fault(self, line: int, message: str) -> Failure:
        return Failure(Code.INVALID_INPUT, f"{self.name}, line {line}: {message}")

    def number(self, text: str) -> float | None:
        """A cell's finite value, or None if it holds none. Raises `AmbiguousNumber` if it could hold either of two."""
        return cells.number(text, self._decimal_marks)

    @cached_property
    def _decimal_marks(self) -> str:
        if self.decimal_mark:
            return self.decimal_mark
        proven = self.proven_marks
        if proven is None:
            sample = list(self.rows.values())[:: len(self.rows) // _SAMPLED_ROWS + 1]
            proven = cells.proven_decimal_marks(set(chain.from_iterable(sample)))
        if not proven and self.separator == ";":
            return ".,"  # Semicolons are used where the comma is a decimal mark, so 1,234 is a little over one.
        return proven


@attrs.frozen
class Row:
    """One row of a table whose columns are known by name, such as a valve or a meter."""

    line: int
    _table: CsvTable
    _cells: dict[str, str]
    other_columns: list[str]  # The headers of the table that were not asked for.

    def fault(self, message: str) -> Failure:
        return self._table.fault(self.line, message)

    def text(self, column: str) -> str:
        """The cell without surrounding space; empty if it is blank or its optional column is absent."""
        return self._cells[column]

    def number(self, column: str) -> float:
        text = self.text(column)
        try:
            value = self._table.number(text)
        except cells.AmbiguousNumber as ambiguity:
            raise self.fault(f"{column} {ambiguity}. Write it one of those ways.") from None
        if value is None:
            raise self.fault(f"{column} must be a number, but is {text[:40]!r}.")
        return value


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    other_names: Mapping[str, Sequence[str]] | None = None,
) -> list[Row]:
    """The rows under the header that names the `required` columns, in any order and letter case."""
    wanted = {column_key(column): column for column in (*required, *optional)}
    usual_names = {name: column for column, names in (other_names or {}).items() for name in names}

    def keys_of(names: list[str]) -> list[str]:
        keys = [column_key(name) for name in names]
        return [key if usual_names.get(key) in keys else usual_names.get(key, key) for key in keys]

    sheet = _only_sheet(path, lambda names: set(required) <= set(keys_of(names)), ", ".join(required))
    table = read_csv(sheet, lambda names: len(wanted.keys() & keys_of(names)), ", ".join(required))
    keys = keys_of(table.header)
    for key, column in wanted.items():
        if keys.count(key) > 1 or (column in required and key not in keys):
            problem = "more than one column" if key in keys else "no column"
            raise Failure(
                Code.INVALID_INPUT,
                f"{table.name} has {problem} named {column}. Its header reads {table.header[:20]}; "
                f"it needs one each of {', '.join(required)}.",
            )
    # Joined exports repeat their header.
    entries = {line: row for line, row in table.rows.items() if keys_of(row) != keys[: len(row)]}
    table = attrs.evolve(table, rows=entries)
    places = {column: keys.index(key) for key, column in wanted.items() if key in keys}
    _refuse_cut_line(table, set(places.values()))
    _refuse_shifted_rows(table, [places[column] for column in required])

    absent = dict.fromkeys(wanted.values(), "")
    others = [name for name, key in zip(table.header, keys, strict=True) if key not in wanted]
    return [
        Row(line, table, absent | {column: row[at].strip() for column, at in places.items() if at < len(row)}, others)
        for line, row in table.rows.items()
    ]


def _only_sheet(path: Path, is_header: Callable[[list[str]], bool], columns: str) -> Sheet:
    sheets = open_sheets(path)
    if len(sheets) == 1:
        return sheets[0]
    fitting = [sheet for sheet in sheets if find_header(sheet.first_lines(), sheet.separators, is_header)]
    if len(fitting) != 1:
        raise Failure(
            Code.INVALID_INPUT,
            f"{path.name} needs one sheet with the columns {columns}, but {len(fitting)} of "
            f"{[sheet.title for sheet in sheets][:20]} have them. Save the right one as a file of its own.",
        )
    return fitting[0]


def _refuse_cut_line(table: CsvTable, used: set[int]) -> None:
    if table.unended_line not in table.rows:
        return
    line = max(table.rows)
    *rows_above, row = table.rows.values()
    place = len(row) - 1
    *cells_above, last = table.column(place)
    lacks_cells = len(row) < table.width and len(rows_above) >= 3 and len(row) < min(map(len, rows_above))
    if place in used and cells.is_shorter_than_its_column(last, cells_above):
        problem = f"{last.strip()[:40]!r} is shorter than the cells above it"
    elif lacks_cells and len(row) <= max(used):
        problem = "it has fewer cells than the rows above it"
    else:
        return
    raise table.fault(
        line,
        f"the file seems to be cut off here: the line has no line end, and {problem}. "
        "Export the table again or, if the line is whole, end it with a line break.",
    )


def _refuse_shifted_rows(table: CsvTable, required: list[int]) -> None:
    """A row may leave out its last cells, such as a note. One that lacks an earlier cell has shifted the others."""
    short = {line: row for line, row in table.rows.items() if len(row) < table.width}
    if not short:
        return
    # For each way of filling the first cells of a whole row: the columns that hold text, and those that hold numbers.
    lengths = {len(row) for row in short.values()}
    kinds_by_filling: dict[tuple[bool, ...], set[tuple[int, bool]]] = {}
    for row in table.rows.values():
        if len(row) >= table.width:
            kinds = {(place, cells.is_number(cell)) for place, cell in enumerate(row) if cell.strip()}
            for length in lengths:
                kinds_by_filling.setdefault(_filling(row[:length]), set()).update(kinds)

    for line, row in short.items():
        kinds = kinds_by_filling.get(_filling(row), set())
        last = len(row) - 1
        if cells.is_number(row[last]):
            shifted = any(place > last and numeric for place, numeric in kinds)
        else:
            shifted = (last, True) in kinds and (last, False) not in kinds
        if shifted or last < max(required):
            raise table.fault(
                line,
                f"it has only {len(row)} of the header's {table.width} cells, so its values may stand in the wrong "
                f"columns. Give it all {table.width}, with nothing between two {table.separator!r} for a blank one.",
            )


def _filling(row: list[str]) -> tuple[bool, ...]:
    return tuple(bool(cell.strip()) for cell in row)


def find_header(lines: list[str], separators: str, count_known: Callable[[list[str]], int]) -> Header | None:
    """Of the early lines, split by each separator, the one in which `count_known` finds most names."""
    splits = [
        (separator, line, [name.strip() for name in next(_split([text], separator), [])])
        for line, text in enumerate(lines[:HEADER_LINE_MAX], 1)
        for separator in separators
    ]
    separator, header_line, header = max(splits, key=lambda split: count_known(split[2]))
    titles = [names for split_by, line, names in splits if split_by == separator and line < header_line]
    return Header(separator, header_line, header, titles) if count_known(header) else None


def read_csv(sheet: Sheet, count_known: Callable[[list[str]], int], expected: str) -> CsvTable:
    """Read a table whose header and separator are unknown."""
    lines = split_lines(sheet.text(TABLE_BYTES_MAX))
    try:
        found = find_header(lines, sheet.separators, count_known)
        if found is None:
            first = max(lines[:3], key=len)
            raise Failure(
                Code.INVALID_INPUT,
                f"{sheet.name} has no header that names {expected} in its first {HEADER_LINE_MAX} lines. "
                f"Add or correct it; an early line reads {first[:120]!r}.",
            )
        separator, header = found.separator, found.names
        widest = max(line.count(separator) for line in lines[found.line - 1 :]) + 1
        if widest * (len(lines) - found.line + 1) > CELLS_MAX:
            raise Failure(Code.TOO_LARGE, f"{sheet.name} spans over {CELLS_MAX // 10**6} million cells. Split it.")
        rows = _rows(lines, found.line, separator)
    except csv.Error as error:
        raise Failure(
            Code.INVALID_INPUT,
            f"{sheet.name} is not valid CSV ({error}). Look for an unclosed quote, or a last line that is cut off.",
        ) from None
    unended_line = len(lines) if lines[-1] else None
    table = CsvTable(sheet.name, separator, found.titles, header, rows, unended_line, sheet.proven_marks)
    for line, row in rows.items():
        if any(map(str.strip, row[len(header) :])):
            raise table.fault(
                line,
                f"it has more cells than the header's {len(header)}. Name every column, and quote a cell "
                f"that holds {separator!r}, such as a number with a decimal comma.",
            )
    return table


def _rows(lines: list[str], start: int, separator: str) -> dict[int, list[str]]:
    """The rows from `lines[start]` on that hold anything, by the number of the line on which each begins."""
    # The empty line that is added comes out as a row without cells, unless a quote is still open.
    reader = _split((line + "\n" for line in [*lines[start:], ""]), separator)
    rows: dict[int, list[str]] = {}
    line = start + 1
    row: list[str] = []
    for row in reader:
        if any(row):
            rows[line] = list(map(sys.intern, row))  # Readings repeat, so this saves most of the memory.
        line = start + reader.line_num + 1
    if row:
        raise csv.Error(f"the quote in line {max(rows, default=line)} never ends")
    return rows


def _split(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def column_key(name: str) -> str:
    """A column's name without regard to letter case and punctuation: "Demand (LPS)" is demand_lps."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")
