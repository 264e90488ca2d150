"""Reads a table of series in blocks of rows, so that no table is ever in memory whole."""

import math
import struct
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import attrs
import orjson

from ..errors import Code, Failure
from ..jobs.series import Axis, Statistics
from .nodes import (
    Column,
    LongMap,
    SparseColumn,
    StoredSeries,
    derived,
    is_list,
    materialise,
    shown_numbers,
    subtract,
    window,
)
from .times import axis_from_json

BLOCK_BYTES = 2**20
BARE = "value"  # The quantity of a table whose ids lead straight to numbers.
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def is_number(value: Any) -> bool:
    """Whether a stored value is a number. One that is not finite is stored as its name."""
    return type(value) in (int, float) or (type(value) is str and value in _NOT_FINITE)


def is_series(value: Any) -> bool:
    """Whether a stored value is a list of numbers, in which None may leave gaps. Only its start is read."""
    if isinstance(value, StoredSeries):
        return True
    first = list(window(value, 0, 64)) if is_list(value) else []
    return bool(first) and all(part is None or is_number(part) for part in first)


@attrs.frozen
class Block:
    """Some rows of one quantity, as little-endian floats. `adapters/system/arrays.py` makes an array of it."""

    data: bytes
    code: str  # "f" or "d", as `struct` and NumPy name the type.
    count: int  # Of rows.
    terms: Sequence[tuple[float, float]] = ()  # If there are any, a row stands for factor * x + shift.
    absolute: bool = False  # With terms, x is the stored number without its sign.
    # If there are any, as many rows again. Then x is the stored number less this one, plus the row's offset.
    subtracted: bytes = b""
    offsets: Sequence[float] = ()

    @classmethod
    def of(cls, numbers: Sequence[float]) -> "Block":
        return cls(struct.pack(f"<{len(numbers)}d", *numbers), "d", 1)

    def rows(self, first: int, stop: int) -> Iterator[Sequence[float]]:
        """Each row from one position up to another, with the digits that reading the result shows."""
        form = struct.Struct(f"<{stop - first}{self.code}")
        row_bytes = len(self.data) // self.count
        for row in range(self.count):
            place = row * row_bytes + first * struct.calcsize(self.code)
            numbers = form.unpack_from(self.data, place)
            if self.subtracted:
                numbers = subtract(numbers, form.unpack_from(self.subtracted, place), self.offsets[row])
            factor, shift = self.terms[row] if self.terms else (1.0, 0.0)
            if self.terms:
                numbers = derived(numbers, factor, shift, self.absolute)
            yield array("d", shown_numbers(numbers, self.code == "d", shift))

    def shown(self, numbers: Sequence[float]) -> Sequence[float]:
        """One number that comes from each row, with the digits that reading the result shows."""
        is_double = self.code == "d"
        if not self.terms:
            return shown_numbers(numbers, is_double)
        with_terms = zip(numbers, self.terms, strict=True)
        return [shown_numbers([number], is_double, shift)[0] for number, (_, shift) in with_terms]


class StoredTable:
    """A `SeriesTable` as it was stored. `Result.at` gives the map that it is made from."""

    def __init__(self, stored: LongMap) -> None:
        self._stored = stored
        self._columns = stored.columns()

    @cached_property
    def ids(self) -> list[str]:
        return self._stored.names()

    @property
    def widths(self) -> dict[str, int]:
        return {name: column.width for name, column in self._columns.items()}

    @cached_property
    def axis(self) -> Axis | None:
        stored = self._about.get("axis")
        return axis_from_json(stored) if stored else None

    @property
    def remarks(self) -> Mapping[str, str]:
        return self._about.get("remarks", {})

    @property
    def note(self) -> str:
        return self._about.get("note", "")

    def statistics(self, quantity: str) -> Statistics:
        return Statistics(**self._about.get("statistics", {}).get(quantity, {}))

    def blocks(self, quantity: str, rows: Sequence[int]) -> Iterator[Block]:
        """The series at these ascending positions of `ids`. Rows that lie near each other are read together."""
        column = self._columns[quantity]
        return self._sparse_blocks(column, rows) if isinstance(column, SparseColumn) else self._blocks(column, rows)

    def _sparse_blocks(self, column: SparseColumn, rows: Sequence[int]) -> Iterator[Block]:
        read = self._stored.read
        exceptions = column.exceptions(read)
        for run in _runs(rows, max(BLOCK_BYTES // max(4 * column.width, 1), 1)):
            positions = [exceptions[row] for row in run if row in exceptions]
            stored = self._rows(Column(column.values_at, column.width), positions)
            terms: dict[int, tuple[int, int, float, float]] = {}
            source: dict[int, bytes] = {}
            if isinstance(column.usual, Sequence):
                terms = dict(enumerate(column.differences(read, run[0], run[-1] - run[0] + 1), run[0]))
                needed = sorted({end for row in run for end in terms[row][:2]})
                source = self._rows(Column(column.usual[0], column.width), needed)
            for are_stored, alike in groupby(run, exceptions.__contains__):
                part = list(alike)
                if are_stored:
                    yield Block(b"".join(stored[exceptions[row]] for row in part), "f", len(part))
                elif not terms:
                    yield Block(struct.pack("<f", column.usual) * column.width * len(part), "f", len(part))
                else:
                    firsts, seconds, shifts, factors = zip(*(terms[row] for row in part), strict=True)
                    data, subtracted = (b"".join(source[end] for end in ends) for ends in (firsts, seconds))
                    yield Block(data, "f", len(part), [(factor, 0) for factor in factors], True, subtracted, shifts)

    def _rows(self, column: Column, rows: Sequence[int]) -> dict[int, bytes]:
        data = b"".join(block.data for block in self._blocks(column, rows))
        size = 4 * column.width
        return {row: data[position * size : (position + 1) * size] for position, row in enumerate(rows)}

    def _blocks(self, column: Column, rows: Sequence[int]) -> Iterator[Block]:
        read = self._stored.read
        row_bytes = column.place(1) - column.place(0)
        for run in _runs(rows, max(BLOCK_BYTES // max(row_bytes, 1), 1)):
            first = run[0]
            count = run[-1] - first + 1
            data = read(column.place(first), count * row_bytes)
            terms = column.terms(read, first, count)
            if len(run) < count:
                data = b"".join(data[(row - first) * row_bytes : (row - first + 1) * row_bytes] for row in run)
                terms = terms and [terms[row - first] for row in run]
            yield Block(data, column.code, len(run), terms, column.absolute)

    @cached_property
    def _about(self) -> dict[str, Any]:
        place = self._stored.node.get("about")
        return orjson.loads(self._stored.read(*place)) if place else {}


class ListedSeries:
    """Series that a calculation returned as plain lists, with the methods of `StoredTable`."""

    axis = None
    note = ""

    def __init__(self, ids: Sequence[str], lists_of: Callable[[str], Mapping[str, Any]]) -> None:
        """`lists_of(id)` gives one id's stored lists, by quantity."""
        self.ids = ids
        self.remarks: Mapping[str, str] = {}
        self._lists_of = lists_of
        self.widths = {name: len(values) for name, values in lists_of(ids[0]).items()}

    def statistics(self, quantity: str) -> Statistics:
        return Statistics()

    def blocks(self, quantity: str, rows: Sequence[int]) -> Iterator[Block]:
        for name in (self.ids[row] for row in rows):
            values = materialise(self._lists_of(name).get(quantity, [None] * self.widths[quantity]))
            if len(values) != self.widths[quantity]:
                message = f"The series of {name:.80} and {self.ids[0]:.80} differ in length. Choose ids that agree."
                raise Failure(Code.INVALID_ARGUMENT, message)
            if not all(value is None or is_number(value) for value in values):
                raise Failure(Code.INVALID_ARGUMENT, f"The list of {name:.80} holds more than numbers.")
            yield Block.of([math.nan if value is None else float(value) for value in values])


Series = StoredTable | ListedSeries


def _runs(rows: Sequence[int], span: int) -> Iterator[list[int]]:
    """Ascending rows in groups, none of which spans more than so many."""
    run: list[int] = []
    for row in rows:
        if run and row - run[0] >= span:
            yield run
            run = []
        run.append(row)
    if run:
        yield run
