"""Opens a packed result as values that read their parts only when asked."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import attrs
import orjson

from .writer import DIFFERENCE_DECIMALS, LARGE, TEXT_RUN, Node, bucket, json_number, true_digits

Read = Callable[[int, int], bytes]  # Reads from the blob DATA, given an offset and a length.

_ROW_NUMBERS_MAX = 2_400  # More would not fit a reply.


@attrs.frozen
class LongList:
    """A stored list that was too large for one node."""

    read: Read
    node: Node

    def __len__(self) -> int:
        return self.node["count"]

    def window(self, start: int, stop: int) -> Iterator[Any]:
        if "items" in self.node:
            yield from (unpack(item, self.read) for item in self.node["items"][start:stop])
            return
        span = self.node["span"]
        for first in range(start - start % span, min(stop, len(self)), span):
            part = unpack(self.node["parts"][first // span], self.read)
            yield from window(part, max(start - first, 0), stop - first)


@attrs.frozen
class Column:
    """Where one column of a stored `SeriesTable` lies, row after row."""

    offset: int
    width: int  # The number of values in a row.
    terms_at: int | None = None  # For a derived column, where each row's factor and shift lie.
    absolute: bool = False
    is_double: bool = False

    @property
    def code(self) -> str:
        """The type of its numbers, as `struct` and NumPy name it."""
        return "d" if self.is_double else "f"

    def place(self, row: int, index: int = 0) -> int:
        return self.offset + (8 if self.is_double else 4) * (self.width * row + index)

    def terms(self, read: Read, first: int, count: int) -> list[tuple[float, float]]:
        """The factor and shift of some rows, or nothing unless the column is derived."""
        if self.terms_at is None:
            return []
        return list(struct.iter_unpack("<2d", read(self.terms_at + 16 * first, 16 * count)))


@attrs.frozen
class SparseColumn:
    """Where the parts of a stored `Sparse` lie."""

    width: int
    count: int  # Of exceptions.
    rows_at: int
    values_at: int
    usual: float | Sequence[int]  # A constant, or the offsets of the arrays of a `Difference`.

    def exceptions(self, read: Read) -> dict[int, int]:
        """For each row that is stored, its position among them."""
        rows = struct.unpack(f"<{self.count}I", read(self.rows_at, 4 * self.count)) if self.count else ()
        return {row: position for position, row in enumerate(rows)}

    def differences(self, read: Read, first: int, count: int) -> list[tuple[int, int, float, float]]:
        """For some rows of a `Difference`: the two rows of its source, the shift and the factor."""
        assert isinstance(self.usual, Sequence)
        _, pairs_at, *others = self.usual
        pairs = struct.iter_unpack("<2I", read(pairs_at + 8 * first, 8 * count))
        shifts, factors = (struct.unpack(f"<{count}f", read(at + 4 * first, 4 * count)) for at in others)
        return [(*pair, shift, factor) for pair, shift, factor in zip(pairs, shifts, factors, strict=True)]

    def numbers(self, read: Read, row: int, start: int, count: int) -> Sequence[float]:
        def stored(offset: int, position: int) -> Sequence[float]:
            return struct.unpack(f"<{count}f", read(Column(offset, self.width).place(position, start), 4 * count))

        if (position := self.exceptions(read).get(row)) is not None:
            return stored(self.values_at, position)
        if not isinstance(self.usual, Sequence):
            return [float(self.usual)] * count
        ((first, second, shift, factor),) = self.differences(read, row, 1)
        return derived(subtract(stored(self.usual[0], first), stored(self.usual[0], second), shift), factor, 0, True)


def subtract(first: Sequence[float], second: Sequence[float], shift: float) -> list[float]:
    return [round(one - other + shift, DIFFERENCE_DECIMALS) for one, other in zip(first, second, strict=True)]


def shown_numbers(numbers: Sequence[float], is_double: bool, shift: float = 0.0) -> Sequence[float]:
    """Values of a column with the digits that callers see. A derived value's large shift takes none of its seven."""
    if is_double:
        return numbers
    if abs(shift) >= 10 * LARGE:
        return [float(f"{own + shift:.15g}") for own in true_digits([number - shift for number in numbers])]
    return true_digits(numbers)


def derived(numbers: Sequence[float], factor: float, shift: float, absolute: bool) -> list[float]:
    return [factor * (abs(number) if absolute else number) + shift for number in numbers]


@attrs.frozen
class StoredSeries:
    """One row of one column of a stored `SeriesTable`."""

    read: Read
    column: Column | SparseColumn
    row: int

    def __len__(self) -> int:
        return self.column.width

    def window(self, start: int, stop: int) -> Iterator[Any]:
        column = self.column
        count = max(min(stop, column.width) - start, 0)
        if isinstance(column, SparseColumn):
            numbers = true_digits(column.numbers(self.read, self.row, start, count))
            return (None if math.isnan(number) else json_number(number) for number in numbers)
        form = struct.Struct(f"<{count}{column.code}")
        numbers = form.unpack(self.read(column.place(self.row, start), form.size))
        shift = 0.0
        for factor, shift in column.terms(self.read, self.row, 1):
            numbers = derived(numbers, factor, shift, column.absolute)
        return map(json_number, shown_numbers(numbers, column.is_double, shift))


@attrs.frozen
class LongText:
    """Stored text that was too large for one node. It is read by slices."""

    read: Read
    node: Node

    def __len__(self) -> int:
        return self.node["count"]

    def __getitem__(self, part: slice) -> str:
        first = part.start // TEXT_RUN
        runs = window(unpack(self.node["text"], self.read), first, part.stop // TEXT_RUN + 1)
        text = "".join(orjson.loads(self.read(*run)) for run in runs)
        return text[part.start - first * TEXT_RUN : part.stop - first * TEXT_RUN]


@attrs.frozen
class LongMap:
    """A stored map that was too large for one node, or a stored `SeriesTable`."""

    read: Read
    node: Node

    def __len__(self) -> int:
        return len(self._part("keys"))

    def __getitem__(self, key: str) -> Any:
        buckets = self._part("buckets")
        offset, length = item(buckets, bucket(key, len(buckets)))
        place = orjson.loads(self.read(offset, length))[key]
        return next(self._values(place, place + 1))

    def window(self, start: int, stop: int) -> Iterator[Any]:
        return zip(window(self._part("keys"), start, stop), self._values(start, stop), strict=False)

    def names(self) -> list[str]:
        """Its keys."""
        return materialise(self._part("keys"))

    def columns(self) -> dict[str, Column | SparseColumn]:
        """The columns of a `SeriesTable`. Any other map has none."""
        doubles = self.node.get("doubles", ())
        placed = self.node.get("columns", {})
        sparse = {name: SparseColumn(*parts) for name, parts in self.node.get("sparse", {}).items()}
        return {name: Column(*place, is_double=name in doubles) for name, place in placed.items()} | sparse

    def _part(self, name: str) -> Any:
        return unpack(self.node[name], self.read)

    def _values(self, start: int, stop: int) -> Iterator[Any]:
        if "values" in self.node:
            return window(self._part("values"), start, stop)
        columns = self.columns().items()
        return (
            TableRow({name: StoredSeries(self.read, column, row) for name, column in columns})
            for row in range(start, stop)
        )


class TableRow(dict[str, StoredSeries]):
    """The series of one id of a stored `SeriesTable`, by column."""


def unpack(node: Node, read: Read) -> Any:
    """A node's value: plain JSON values if it is small, or else one of the classes above."""
    if "at" in node:
        node = orjson.loads(read(*node["at"]))
    if "value" in node:
        return node["value"]
    if "keys" in node:
        return LongMap(read, node)
    if "text" in node:
        return LongText(read, node)
    return LongList(read, node)


def is_map(value: Any) -> bool:
    return isinstance(value, dict | LongMap)


def is_list(value: Any) -> bool:
    return isinstance(value, list | LongList | StoredSeries)


def window(value: Any, start: int, stop: int) -> Iterator[Any]:
    """Some items of a list, or (key, value) pairs of a map."""
    if isinstance(value, dict):
        return islice(value.items(), start, stop)
    return iter(value[start:stop]) if isinstance(value, list) else value.window(start, stop)


def item(value: Any, index: int) -> Any:
    return next(window(value, index, index + 1))


def may_fit(value: Any) -> bool:
    """Whether the whole value might fit in a reply. This reads nothing."""
    if isinstance(value, TableRow):
        return sum(map(len, value.values())) <= _ROW_NUMBERS_MAX
    if isinstance(value, StoredSeries):
        return len(value) <= _ROW_NUMBERS_MAX
    return not isinstance(value, LongList | LongMap | LongText)


def materialise(value: Any) -> Any:
    """Read the whole value as plain JSON values, however large it is."""
    if type(value) is str:  # Such as each of a table's ids, for which the checks below would take most of the time.
        return value
    if isinstance(value, LongMap | TableRow):
        return {key: materialise(part) for key, part in window(value, 0, len(value))}
    if isinstance(value, LongList):
        return [materialise(part) for part in value.window(0, len(value))]
    if isinstance(value, StoredSeries):
        return list(value.window(0, len(value)))
    return value[0 : len(value)] if isinstance(value, LongText) else value
