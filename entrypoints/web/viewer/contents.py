"""Finds the tables of any result, and says what the viewer can do with each."""

from collections.abc import Iterator
from typing import Any

import attrs

from ....domain.access import Caller
from ....domain.errors import Failure, Unavailable
from ....domain.jobs.job import Job
from ....domain.labels import label
from ....domain.results.captions import Computed
from ....domain.results.nodes import LongMap, is_list, is_map, item
from ....domain.results.query import own_warnings
from ....domain.results.reader import Result, steps_of
from ....domain.results.selection import Query
from ....domain.results.series import BARE, is_series
from ....domain.results.shapes import find_shapes
from ....domain.results.tables import Records, Table, entries, is_times, open_table
from ....domain.results.writer import escape
from ....domain.services.job_queries import JobFilter, JobQueries
from .. import job_words
from . import cell_map
from .network_map import name_of_set
from .question import Question

_SHOWN_ELSEWHERE = ("summary", "warnings", "units")
_TELLING_WORDS = ("chance", "probability", "rmse")
_PARTS_MAX = 64  # A larger map is one table, and not a collection of them.
_FIGURES_MAX = 8
_GRID = {"path": cell_map.PATH, "words": "Cells", "is_grid": True, "set": None}
_DEPTH_MAX = 3
_COMPARABLE_AMONG = 200  # So many of the latest jobs are looked at for ones to compare with.


def parts(result: Result) -> Iterator[tuple[str, Any]]:
    """The path and the value of each table, and of each value that lies in none."""
    for name, value in result.entries(_PARTS_MAX):
        if name not in _SHOWN_ELSEWHERE:
            yield from _parts(name, value, "", 1)


def is_table(value: Any) -> bool:
    """A small map of plain values, such as a run's ranks and threads, reads better as figures."""
    if is_map(value) and len(value) <= _FIGURES_MAX:
        return any(is_map(inner) or is_series(inner) for inner in entries(value).values())
    return (is_map(value) or is_list(value)) and len(value) > 0


def words_of(path: str) -> str:
    return ": ".join(str(label(step)) for step in steps_of(path))


def _parts(name: str, value: Any, parent: str, depth: int) -> Iterator[tuple[str, Any]]:
    if name == "axis" or (is_times(name) and is_series(value)):
        return
    path = parent + escape(name)
    if depth < _DEPTH_MAX and _holds_tables(value):
        for inner_name, inner in entries(value).items():
            yield from _parts(inner_name, inner, path, depth + 1)
    else:
        yield path, value


def _holds_tables(value: Any) -> bool:
    """Whether a map is a collection of tables, as a sweep's statistics are, rather than of rows."""
    if not is_map(value) or len(value) > _PARTS_MAX or (isinstance(value, LongMap) and value.columns()):
        return False
    for inner in entries(value).values():
        if not ((is_map(inner) or is_list(inner)) and len(inner)):
            continue
        first = item(inner, 0)
        if is_map(first if is_list(inner) else first[1]):
            return True
        if is_map(inner) and is_times(first[0]) and is_series(first[1]):
            return True
    return False


def describe(queries: JobQueries, caller: Caller, source: Computed, question: Question) -> dict[str, Any]:
    job, result = source.job, source.result
    folder = queries.accounts.project(job.project).folder
    latest = queries.browse(caller, JobFilter(), _COMPARABLE_AMONG).jobs
    comparable = [other for other in latest if _is_comparable(other, job)]
    named = [*question.other_job_ids, *filter(None, [question.minus_job_id])]
    comparable += [queries.find(caller, name).job for name in named if name not in {other.id for other in comparable}]
    return {
        "title": " · ".join(filter(None, [job_words.title(job), job_words.case(job, folder)])),
        "warnings": own_warnings(result),
        "tables": [_described(table) for table in _tables(result)] + ([_GRID] if cell_map.has_cells(source) else []),
        "comparable": [{"id": other.id, "words": job_words.among_others(other, folder)} for other in comparable],
        "opening": _opening(source, question) if question.data_path else None,
    }


def _is_comparable(other: Job, job: Job) -> bool:
    """Two jobs can be compared if they ran one tool, or read one model."""
    models = [[file.sha256 for file in one.request.inputs[:1]] for one in (other, job)]
    is_alike = other.request.tool == job.request.tool or (bool(models[0]) and models[0] == models[1])
    has_result = other.result_available or other.partial_available
    return other.id != job.id and has_result and is_alike and (other.sweep is None) == (job.sweep is None)


def _is_plain_list(value: Any) -> bool:
    return is_list(value) and len(value) > 0 and not is_map(item(value, 0))


def _tables(result: Result) -> Iterator[Table]:
    """Plain lists, such as a run's dates, come last."""
    for path, value in sorted(parts(result), key=lambda part: _is_plain_list(part[1])):
        if is_table(value):
            try:
                yield open_table(result, Query(data_path=path))
            except Unavailable:
                raise
            except Failure:
                continue  # A calculation can return anything, and the other tables are still worth showing.


def _described(table: Table) -> dict[str, Any]:
    shapes = find_shapes(table)
    if shapes and not any(shapes.positions.values()):  # Its name is like a set's, but its ids are not.
        shapes, table = None, attrs.evolve(table, elements=None)
    source = table.source
    has_series = not isinstance(source, Records)
    return {
        "path": table.query.data_path,
        "words": words_of(table.query.data_path),
        "is_series": has_series,
        "is_named": table.quantities == [BARE],  # Its ids name its series, as those of a reservoir's vectors do.
        "set": name_of_set(shapes) if shapes and table.quantities else None,
        "rows_are_elements": table.elements is not None,  # Otherwise a row may list several.
        "has_coordinates": bool(shapes and not shapes.layout.schematic),
        # A table of series that leaves out some of its set says which it has.
        "ids": list(table.ids) if has_series and table.elements and len(table.ids) < len(table.elements.ids) else None,
        "groups": [name for name, rows in table.elements.groups.items() if rows] if table.elements else [],
        "quantities": [
            {
                "name": name,
                "words": str(label(name)),
                "steps": 0 if isinstance(source, Records) else source.widths[name],
                "statistic": _telling_statistic(table, name),
            }
            for name in table.quantities
        ],
        "map_rank": _map_rank(table),
        "main_quantity": _main_quantity(table),
    }


def _map_rank(table: Table) -> int:
    """The table with the lowest rank is mapped first: series, then a ranking, then a single row."""
    if not isinstance(table.source, Records):
        return 0
    return 1 if len(table.ids) > 1 else 2


def _telling_statistic(table: Table, quantity: str) -> str:
    """The one that shows the worst, where the result's bands say which end is bad."""
    bands = table.layout.bands.get(quantity) if table.layout else None
    if not bands:
        return "mean"
    return "min" if bands[0] <= bands[-1] else "max"


def _main_quantity(table: Table) -> str | None:
    """The quantity that is shown first: a chance or an error, one with a caption or bands, or one with a unit."""
    layout, path = table.layout, table.query.data_path
    captioned = [name for name in table.quantities if layout and f"{path}/{name}" in layout.captions]
    banded = [name for name in table.quantities if layout and name in layout.bands]
    telling = [name for name in table.quantities if any(word in name for word in _TELLING_WORDS)]
    measured = [name for name in table.quantities if label(name).unit]
    return next(iter([*telling, *captioned, *banded, *measured, *table.quantities]), None)


def _opening(source: Computed, question: Question) -> dict[str, Any] | None:
    """The view and the selection that show what plot_calculation_result has drawn, if the viewer has them."""
    if question.data_path == cell_map.PATH and cell_map.has_cells(source):
        is_map_of_layer = not (question.ids or question.other_job_ids or question.kind == "series")
        return {"view": "cells", "selection": _selection(question)} if is_map_of_layer else None
    table = open_table(source.result, question)
    has_records = isinstance(table.source, Records)
    wants_map = has_records or question.at is not None or question.statistic or question.bands
    can_map = not question.other_job_ids and find_shapes(table) is not None
    kind = question.kind or ("map" if wants_map and can_map else "series")
    if kind not in ("map", "series") or (kind == "series" and has_records):
        return None
    asked = attrs.evolve(question, data_path=table.query.data_path)
    if table.quantities != [BARE]:
        asked = attrs.evolve(asked, quantity=table.quantity, ids=table.query.ids)
    return {"view": "map" if kind == "map" else "chart", "selection": _selection(asked)}


def _selection(question: Question) -> dict[str, Any]:
    left_out = ("job_id", "show", "kind")
    return attrs.asdict(question, filter=lambda field, value: value != field.default and field.name not in left_out)
