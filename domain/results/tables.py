"""Finds the table at a path of a result, whatever its form, and narrows it to the ids that a query chooses."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import Any

import attrs

from ..errors import Code, Failure
from ..jobs.series import Axis
from ..wording import list_first
from .layout import Elements, Layout
from .nodes import LongMap, StoredSeries, TableRow, is_list, is_map, item, materialise, window
from .reader import Result, steps_of
from .selection import Query
from .series import BARE, ListedSeries, Series, StoredTable, is_number, is_series
from .times import INDEX, Timeline, axis_from_json
from .writer import escape

_TIMES = re.compile(r"times?(_[a-z]+)?")
_MIXED_MAX = 64  # In a larger map, all entries are taken to be like the first.
_LISTED_MAX = 40


def tabulate(records: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    """A header with every key in order of first use, and a row for each record, with None where it lacks a key."""
    header = list(dict.fromkeys(key for record in records for key in record))
    return header, [[record.get(key) for key in header] for record in records]


@attrs.frozen(slots=False)
class Records:
    """A map or a list of records, by id."""

    by_id: Mapping[str, Mapping[str, Any]]  # Their long values have not been read.
    is_keyed: bool  # They were stored as a map. Otherwise the ids come from `id_field`, or else only count.
    id_field: str | None = None

    @property
    def have_ids(self) -> bool:
        """Whether an id names the same thing in another result."""
        return self.is_keyed or self.id_field is not None

    def listing(self, layout: Layout) -> tuple[str, Elements] | None:
        """A field in which records list elements, such as a segment's links, and their set. Lines come first."""
        fields = {name: None for record in self.by_id.values() for name, value in record.items() if is_list(value)}
        found = [(name, elements) for name in fields if (elements := layout.named(name))]
        return max(found, key=lambda pair: bool(pair[1].lines), default=None)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.by_id)}


@attrs.frozen(slots=False)
class Table:
    """A table of a result, narrowed to the ids that a query chooses."""

    result: Result
    query: Query  # With what its path says of the id and the quantity.
    source: Series | Records
    ids: Sequence[str]  # The chosen ones, in their stored order.
    elements: Elements | None
    layout: Layout | None

    @cached_property
    def quantities(self) -> list[str]:
        if isinstance(self.source, Records):
            fields = (flat(record).items() for record in self.source.by_id.values())
            return list(dict.fromkeys(name for name, value in chain.from_iterable(fields) if _is_measure(value)))
        return list(self.source.widths)

    @cached_property
    def quantity(self) -> str:
        """The one that was asked for, or the only one. Raises `Failure` if that leaves a choice."""
        known = self.quantities
        asked = self.query.quantity
        if asked in known or (asked is None and len(known) == 1):
            return asked or known[0]
        if asked and isinstance(self.source, Records):
            records = [flat(record) for record in self.source.by_id.values()]
            if not records or any(record.get(asked, "") is None for record in records):
                return asked  # No row has a value for it, which the answer says.
        problem = f"has no quantity {asked!r:.80}" if asked else "needs a quantity"
        listed = list_first(known, _LISTED_MAX) or "no numbers"
        raise Failure(Code.INVALID_ARGUMENT, f"{self.query.data_path:.200} {problem}. It has {listed:.2000}.")

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The first group of each id that has one."""
        if self.elements is None:
            return {}
        groups = reversed(list(self.elements.groups.items()))
        return {self.elements.ids[int(row)]: name for name, rows in groups for row in rows}

    @cached_property
    def units(self) -> Mapping[str, str]:
        """By id, where a result lists them under /units, or has one there for the table's path."""
        units = self.result.get("units")
        if isinstance(units, dict) and (unit := units.get(self.query.data_path)):
            return dict.fromkeys(self.ids, str(unit))
        return materialise(units) if isinstance(self.source, ListedSeries) and is_map(units) else {}

    def rows_of(self, ids: Collection[str]) -> list[int]:
        """The positions of some ids in a table of series, ascending."""
        assert not isinstance(self.source, Records)
        wanted = set(ids)
        return [row for row, name in enumerate(self.source.ids) if name in wanted]

    def timeline(self, quantity: str) -> Timeline:
        assert not isinstance(self.source, Records)
        width = self.source.widths[quantity]
        if not width:
            raise Failure(Code.INVALID_ARGUMENT, f"The series of {self.query.data_path:.200} are empty.")
        return Timeline(self.source.axis or _axis_near(self.result, self.query.data_path, width))


def open_table(result: Result, query: Query, *, allow_missing: bool = False) -> Table:
    """The table at a query's path. Unless `allow_missing`, an id that it lacks is refused."""
    query, value = _widened(result, query)
    steps = steps_of(query.data_path)
    source = _series(value, query, steps) or _records(value, query.data_path)
    if isinstance(source, ListedSeries) and list(source.widths) == [BARE]:
        # The ids are the names of the series, so they and the quantity have had their say.
        if query.ids and not allow_missing:
            _check_known(query, [*source.ids, *(name.partition(":")[2] for name in source.ids)])
        query = attrs.evolve(query, quantity=None, ids=None)
    ids = list(source.by_id) if isinstance(source, Records) else source.ids
    layout = result.layout()
    elements = layout and _elements(layout, source, ids, steps)
    if query.ids is not None:
        if not allow_missing:
            _check_known(query, ids)
        wanted = set(query.ids)
        ids = [name for name in ids if name in wanted]
    if query.group is not None:
        members = _members(elements, query.group)
        ids = [name for name in ids if name in members]
    return Table(result, query, source, ids, elements, layout)


def flat(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record whose inner records have been spread out, under names such as parameters/rate."""
    fields: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            fields |= {f"{name}/{inner.lstrip('/')}": part for inner, part in flat(value).items()}
        else:
            fields[name] = value
    return fields


def entries(value: Any) -> dict[str, Any]:
    """A stored map as a dict, whose long values have not been read."""
    return dict(window(value, 0, len(value)))


def is_times(name: str) -> bool:
    return _TIMES.fullmatch(name) is not None


def _is_measure(value: Any) -> bool:
    return is_number(value) or isinstance(value, bool)


def _widened(result: Result, query: Query) -> tuple[Query, Any]:
    """A path into a `SeriesTable`, such as /nodes/J1/pressure_m, stands for the table with that id and quantity."""
    path = query.data_path.removesuffix("/")
    value = result.at(path)
    depth = {TableRow: 1, StoredSeries: 2}.get(type(value))
    if depth is None:
        return attrs.evolve(query, data_path=path), value
    steps = steps_of(path)
    name, quantity, *_ = *steps[-depth:], query.quantity
    path = "".join(map(escape, steps[:-depth]))
    return attrs.evolve(query, data_path=path, ids=(name,), quantity=quantity), result.at(path)


def _series(value: Any, query: Query, steps: list[str]) -> Series | None:
    if isinstance(value, LongMap) and value.columns():
        return StoredTable(value)
    if is_series(value):
        return ListedSeries(steps[-1:], lambda _: {BARE: value})
    if not is_map(value) or not len(value):
        return None
    _, first = item(value, 0)
    if is_map(first) and (lists := _lists_in(first)):
        # An entry that has single numbers too is a record, unless the query names one of its lists.
        fields = entries(first)
        if query.quantity in lists or (query.quantity not in fields and not any(map(is_number, fields.values()))):
            return ListedSeries(_names(value), lambda name: _lists_in(value[name]))
    if len(value) > _MIXED_MAX and not is_series(first):
        return None
    names = _names(value) if len(value) > _MIXED_MAX else list(_lists_in(value))
    is_meant = query.quantity in names or query.at is not None or query.statistic or 2 * len(names) >= len(value)
    if not (names and is_meant):
        return None
    return ListedSeries(_named_series(names, query), lambda name: {BARE: value[name]})


def _lists_in(value: Any) -> dict[str, Any]:
    fields = entries(value) if is_map(value) else {}
    return {name: part for name, part in fields.items() if is_series(part) and not is_times(name)}


def _names(value: Any) -> list[str]:
    return value.names() if isinstance(value, LongMap) else list(value)


def _named_series(names: list[str], query: Query) -> list[str]:
    """Of series with names such as WOPR:P1, the quantity chooses by the first part, and an id by the rest or by all."""
    chosen = names
    if query.quantity not in (None, BARE):
        chosen = [name for name in names if query.quantity in (name, name.partition(":")[0])]
    if query.ids is not None:
        wanted = set(query.ids)
        chosen = [name for name in chosen if name in wanted or name.partition(":")[2] in wanted]
    if not chosen:
        asked = ":".join(part for part in (query.quantity, *(query.ids or ())[:1]) if part)
        raise _unknown(query, [asked], names)
    return chosen


def _records(value: Any, path: str) -> Records:
    def record(part: Any) -> dict[str, Any]:
        return entries(part) if is_map(part) else {BARE: part}

    if is_map(value):
        return Records({name: record(part) for name, part in window(value, 0, len(value))}, is_keyed=True)
    if not is_list(value):
        raise Failure(Code.INVALID_ARGUMENT, f"{path:.200} is a single value, and no table. Read it instead.")
    records = [record(part) for part in window(value, 0, len(value))]
    for field in ("id", *(list(records[0])[:1] if records else ())):
        ids = [record.get(field) for record in records]
        if all(type(name) is str or (field == "id" and type(name) is int) for name in ids):
            by_id = dict(zip(map(str, ids), records, strict=True))
            if len(by_id) == len(records):
                return Records(by_id, is_keyed=False, id_field=field)
    # A list that numbers its records may have gaps, as a sweep's rows so far have.
    numbers: list[Any] = [record.get("index") for record in records]
    if not all(type(number) is int for number in numbers) or len(set(numbers)) < len(records):
        numbers = list(range(len(records)))
    return Records(dict(zip(map(str, numbers), records, strict=True)), is_keyed=False)


def _elements(layout: Layout, source: Series | Records, ids: Sequence[str], steps: list[str]) -> Elements | None:
    if not isinstance(source, Records) or source.is_keyed:
        return layout.elements_of(ids, steps)
    if source.id_field is None or source.listing(layout):
        return None  # Its rows only count, or each has a list of elements.
    return layout.elements_of(ids, [source.id_field, *steps])


def _members(elements: Elements | None, group: str) -> set[str]:
    groups = elements.groups if elements else {}
    rows = groups.get(group, groups.get(group.removesuffix("s")))
    if elements is None or rows is None:
        advice = f"It has {', '.join(groups)}." if groups else "This result names no groups: choose ids instead."
        raise Failure(Code.INVALID_ARGUMENT, f"The table has no group {group!r:.80}. {advice}")
    return {elements.ids[int(row)] for row in rows}


def _check_known(query: Query, ids: Sequence[str]) -> None:
    known = set(ids)
    if missing := [name for name in query.ids or () if name not in known]:
        raise _unknown(query, missing, ids)


def _unknown(query: Query, missing: list[str], ids: Sequence[str]) -> Failure:
    near = difflib.get_close_matches(missing[0], ids[:2000], 5) or ids[:5]
    message = f"{query.data_path:.200} has no {list_first(missing):.300}. It has, for example, {list_first(near):.300}."
    return Failure(Code.NOT_FOUND, message)


def _axis_near(result: Result, path: str, width: int) -> Axis:
    """For series that state no axis: one of their length beside or above them, or a list such as "times_s"."""
    steps = steps_of(path)
    for depth in reversed(range(len(steps) + 1)):
        parent = result.at("".join(map(escape, steps[:depth])))
        if not is_map(parent) or len(parent) > _MIXED_MAX:
            continue
        fields = entries(parent)
        stated = entries(fields["axis"]) if is_map(fields.get("axis")) else {}
        if stated.keys() == attrs.fields_dict(Axis).keys() and len(stated["values"]) == width:
            return axis_from_json(materialise(fields["axis"]))
        for value in fields.values():
            axis = StoredTable(value).axis if isinstance(value, LongMap) and value.columns() else None
            if axis and len(axis.values) == width:
                return axis
        for name, value in fields.items():
            if is_times(name) and is_series(value) and len(value) == width:
                times = materialise(value)
                if all(type(time) in (int, float) for time in times) and times == sorted(times):
                    return Axis(times, name.partition("_")[2], start=_start_of(result))
    return Axis(range(width), INDEX)


def _start_of(result: Result) -> datetime | None:
    with suppress(Failure, ValueError, TypeError):
        return datetime.fromisoformat(result.at("/summary/start"))
    return None
