"""A selection as the rows and columns, or the features, of a file."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from ..errors import Code, Failure
from ..wording import list_first
from .arrangement import AS_RANKED, Arrangement
from .curves import check_size, curves_of
from .nodes import is_list, is_map, materialise
from .query import Answer, Reduce, answer, own_warnings, steps_left_out
from .reader import Result, steps_of
from .selection import Query
from .series import BARE, ListedSeries, is_series
from .shapes import shapes_of
from .tables import Records, Table, flat, is_times, open_table, tabulate
from .times import INDEX
from .writer import escape, json_number

_TOP_MAX = 60  # So many of a result's top-level values are looked at for series.


@attrs.frozen
class Sheet:
    """A header, and rows whose cells are numbers, text, flags or None."""

    header: Sequence[str]
    rows: Iterable[Sequence[Any]]
    count: int  # Of the rows.
    about: dict[str, Any] = attrs.Factory(dict[str, Any])
    warnings: Sequence[str] = ()
    series: int = 0  # So many of the last columns are series, and so hold none of a user's text.


def sheet(
    result: Result, query: Query, reduce: Reduce, other: Result | None = None, arrangement: Arrangement = AS_RANKED
) -> Sheet:
    """The rows of the query's answer. If it does not reduce a table's series, they go side by side."""
    table = open_table(result, query)
    if not (isinstance(table.source, Records) or query.reduces):
        return _of_series([table], other and open_table(other, query, allow_missing=True), labelled=True)
    found = _answer(table, query, reduce, other)
    rows = query.page(arrangement.of(found.rows))
    header, cells = tabulate([_cells(row) for row in rows])
    return Sheet(header or ["id", "value"], cells, len(rows), found.about, found.warnings)


def stored_sheet(result: Result, path: str) -> Sheet:
    """What lies at a path, with no column added. With no path: all series, else the first list, else the summary."""
    if not path.strip("/"):
        if tables := list(_timed_tables(result)):
            return _of_series(tables, None, labelled=False)
        lists = [name for name, value in result.entries(_TOP_MAX) if name != "warnings" and is_list(value)]
        path = escape(lists[0]) if lists else "/summary" if result.get("summary") is not None else ""
    value = result.at(path)
    if is_map(value) or is_list(value):
        table = open_table(result, Query(data_path=path))
        if _is_timed(table):
            return _of_series([table], None, labelled=False)
    value = materialise(value)
    if isinstance(value, dict):
        records = [{"name": name, **_record(part)} for name, part in value.items()]
    else:
        records = [_record(part) for part in (value if isinstance(value, list) else [value])]
    header, cells = tabulate([{name: _cell(part) for name, part in record.items()} for record in records])
    return Sheet(header, cells, len(cells))


def features(
    result: Result, query: Query, reduce: Reduce, other: Result | None = None, arrangement: Arrangement = AS_RANKED
) -> tuple[list[dict[str, Any]], dict[str, Any], list[str]]:
    """A GeoJSON feature for each row of the answer, what the values are, and the warnings."""
    table = open_table(result, query)
    shapes = shapes_of(table)
    if shapes.layout.schematic:
        raise Failure(Code.INVALID_ARGUMENT, "The model has no coordinates. Export a .csv or an .xlsx instead.")
    found = _answer(table, query, reduce, other)
    rows = query.page(arrangement.of(found.rows))
    kind = "LineString" if shapes.are_lines else "Point"

    def geometry(name: str) -> dict[str, Any] | None:
        places = [shapes.places[position] for position in shapes.positions[name]]
        if len(places) > 1:
            return {"type": f"Multi{kind}", "coordinates": places}
        return {"type": kind, "coordinates": places[0]} if places else None

    made = [
        {"type": "Feature", "id": row["id"], "geometry": geometry(row["id"]), "properties": _cells(row)} for row in rows
    ]
    warnings = list(found.warnings)
    if unplaced := [row["id"] for row in rows if not shapes.positions[row["id"]]]:
        warnings.append(f"These have no coordinates, and so no geometry: {list_first(unplaced):.300}.")
    return made, found.about, warnings


def _answer(table: Table, query: Query, reduce: Reduce, other: Result | None) -> Answer:
    """Where a query of series leaves open the quantity, or the time and the statistic, each choice gets a column."""
    if isinstance(table.source, Records):
        found = answer(table.result, query, reduce, other)
        if found.about["quantity"] or any(row["value"] is not None for row in found.rows):
            return found
        rows = [{key: cell for key, cell in row.items() if key != "value"} for row in found.rows]
        return attrs.evolve(found, rows=rows)
    ranks = query.filters or query.descending or (query.reduces and query.limit)
    is_open = table.query.quantity is None and len(table.quantities) > 1 and not ranks
    if (query.reduces or ranks) and not is_open:
        return answer(table.result, query, reduce, other)
    by_id: dict[str, dict[str, Any]] = {name: {"id": name} for name in table.ids}
    answers: list[Answer] = []
    for quantity in table.quantities if is_open else [query.quantity]:
        for statistic in [query.statistic] if query.reduces else ("min", "mean", "max"):
            found = answer(table.result, attrs.evolve(query, quantity=quantity, statistic=statistic), reduce, other)
            column = "_".join(filter(None, [found.about.get("statistic"), found.about["quantity"]]))
            for row in found.rows:
                by_id[row["id"]] |= {key: row[key] for key in ("kind", "unit", "note") if key in row}
                by_id[row["id"]][column] = row["value"]
            answers.append(found)
    about = {key: value for key, value in answers[0].about.items() if key in ("at", "start", "end")}
    warnings = dict.fromkeys(warning for found in answers for warning in found.warnings)
    return Answer(table, list(by_id.values()), about, list(warnings))


def _of_series(tables: Sequence[Table], other: Table | None, *, labelled: bool) -> Sheet:
    """A row for each time, and a column for each series, which is named by its path."""
    chosen = [
        (table, table.query.page(list(table.ids)), [table.quantity] if table.query.quantity else table.quantities)
        for table in tables
    ]
    first = tables[0]
    timeline = first.timeline(chosen[0][2][0])
    span = timeline.window(first.query.start, first.query.end)
    check_size(sum(len(ids) * len(quantities) for _, ids, quantities in chosen) * (span.last - span.first + 1))
    times: Sequence[float] = ()
    columns: dict[str, Sequence[float]] = {}
    for table, ids, quantities in chosen:
        if any(table.timeline(quantity) != timeline for quantity in quantities):
            raise Failure(Code.INVALID_ARGUMENT, "These series do not share their times. Choose one quantity.")
        by_quantity = {quantity: curves_of(table, quantity, ids, other) for quantity in quantities}
        times = by_quantity[quantities[0]].times
        folder = steps_of(table.query.data_path)
        if is_series(table.result.at(table.query.data_path)):
            folder.pop()  # A lone series has the last step of its path as its id.
        for name in ids:
            for quantity, curves in by_quantity.items():
                tail = [] if quantity == BARE and isinstance(table.source, ListedSeries) else [quantity]
                columns["/".join([*folder, name, *tail])] = curves.values[name]

    labels = [[timeline.label(time) for time in times]] if labelled and timeline.label(0) else []
    times_name = timeline.name.replace("time_", "times_")
    columns.pop(times_name, None)  # The times themselves were asked for.
    header = [times_name, *["time" for _ in labels], *columns]
    warnings = [*span.warnings, *own_warnings(first.result)]
    if left_out := steps_left_out(timeline.axis, span):
        warnings.insert(0, f"The series leave out {left_out} calculated steps, which the summary's extremes cover.")
    if other:
        warnings.insert(0, "These are differences from the other job, at the times that both have.")

    def rows() -> Iterator[Sequence[Any]]:
        leading = zip(times, *labels, strict=True)
        for lead, *numbers in zip(leading, *columns.values(), strict=True):
            yield [*lead, *(numbers if math.isfinite(sum(numbers)) else map(_series_cell, numbers))]

    return Sheet(header, rows(), len(times), warnings=warnings, series=len(columns))


def _series_cell(number: float) -> float | str | None:
    """A gap in a series is an empty cell."""
    return None if math.isnan(number) else json_number(number)


def _timed_tables(result: Result) -> Iterator[Table]:
    """The top-level tables of series that have the same times as the first."""
    first = None
    for name, value in result.entries(_TOP_MAX):
        if name not in ("summary", "axis") and not is_times(name) and (is_map(value) or is_series(value)):
            table = open_table(result, Query(data_path=escape(name)))
            if _is_timed(table):
                timeline = table.timeline(table.quantities[0])
                first = first or timeline
                if timeline == first:
                    yield table


def _is_timed(table: Table) -> bool:
    if isinstance(table.source, Records) or not all(table.source.widths.values()):
        return False
    return all(table.timeline(quantity).axis.unit != INDEX for quantity in table.quantities)


def _record(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {BARE: value}


def _cells(row: dict[str, Any]) -> dict[str, Any]:
    return {name: _cell(value) for name, value in flat({key: materialise(part) for key, part in row.items()}).items()}


def _cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
