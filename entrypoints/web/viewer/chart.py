"""Series against time. The viewer draws the same description of a chart as the picture is drawn from."""

import re
from collections.abc import Sequence
from typing import Any

import attrs

from ....adapters.system.arrays import reduce
from ....domain.labels import label, vector_words
from ....domain.pictures import Panel
from ....domain.results.captions import Computed
from ....domain.results.charts import chosen_ids, series_chart
from ....domain.results.query import own_warnings
from ....domain.results.reader import Result
from ....domain.results.selection import Query
from ....domain.results.series import BARE
from ....domain.results.tables import Table, is_times, open_table
from .question import Question, query_of

JOBS_MAX = 8  # With the question's own job, a chart refuses so many.
_NAMES_MAX = 200
_CURVES_MAX = 8
_AT_FIRST = 3
_SPREAD = ("quantile_10", "quantile_50", "quantile_90")


def curves(sources: Sequence[Computed], question: Question, other: Computed | None) -> dict[str, Any]:
    result = sources[0].result
    query = query_of(question, result)
    table = open_table(result, query)
    is_named = table.quantities == [BARE]
    if is_named and not (query.ids or query.quantity or query.reduces):
        ids, choice = _first_names(table), ""
    else:
        ids, choice = chosen_ids(table, query, reduce, other, _CURVES_MAX if len(sources) == 1 else _AT_FIRST)
    levels = sorted({level for level in (question.limit_line, query.below, query.above) if level is not None})
    plain = Query(data_path=table.query.data_path, quantity=table.query.quantity, start=query.start, end=query.end)

    # Series that state no units, such as flow_lps and pressure_m, have them in their names.
    by_unit: dict[str, list[str]] = {}
    for name in ids:
        by_unit.setdefault(_unit_in(name) if is_named else "", []).append(name)
    drawn = [
        series_chart(sources, attrs.evolve(plain, ids=tuple(some)), reduce, levels, other) for some in by_unit.values()
    ]
    chart = drawn[0][0]
    with_units = [(panel, unit) for (one, _), unit in zip(drawn, by_unit, strict=True) for panel in one.panels]
    panels = [_in_words(panel, unit, ids) if is_named else panel for panel, unit in with_units]
    own = own_warnings(result)
    warnings = [choice, *(warning for _, some in drawn for warning in some if warning not in own)]
    return {
        "ids": ids,
        "x_label": chart.x_label,
        "dates": chart.dates,
        "clock": chart.clock,
        "panels": list(map(_with_others_dashed, panels)) if len(sources) > 1 else panels,
        "title": f"Differences from job {other.job.id[:8]}" if other else "",
        # A reader who has chosen the series need not be told which they are.
        "warnings": [text for text in dict.fromkeys(warnings) if text and not (question.ids and text == choice)],
    }


def names(result: Result, question: Question) -> dict[str, Any]:
    """The ids of a table's series that contain a text, in themselves or in their words."""
    table = open_table(result, Query(data_path=question.data_path))
    is_named = table.quantities == [BARE]
    listed = [(name, _words(name) if is_named else "") for name in table.ids if not (is_named and is_times(name))]
    wanted = question.find.casefold()
    found = [(name, words) for name, words in listed if wanted in f"{name} {words}".casefold()]
    return {"names": [{"id": name, "words": words} for name, words in found[:_NAMES_MAX]], "total": len(found)}


def _first_names(table: Table) -> list[str]:
    """Of a sweep's statistics those that show the spread, and of any other series the first few."""
    spread = [name for name in _SPREAD if name in table.ids]
    return spread or [name for name in table.ids if not is_times(name)][:_AT_FIRST] or list(table.ids)


def _unit_in(name: str) -> str:
    """The unit of level_m, or of a column that is headed "level (m)"."""
    stated = re.search(r" [(\[](.+)[)\]]$", name)
    return stated[1] if stated else label(name).unit


def _words(name: str) -> str:
    words = vector_words(name) or str(label(name))
    return "" if words == name else words


def _with_others_dashed(panel: Panel) -> Panel:
    """Where two jobs agree, a solid curve would hide the first one's."""
    first, *others = panel.curves
    dashed = [attrs.evolve(curve, style="dashed") if curve.style == "solid" else curve for curve in others]
    return attrs.evolve(panel, curves=[first, *dashed])


def _in_words(panel: Panel, unit: str, ids: Sequence[str]) -> Panel:
    """A panel of series that are known by their names alone, with those names spelled out."""

    def spelled(name: str) -> str:
        if name not in ids:
            return name
        return f"{meaning}, {name}" if (meaning := vector_words(name)) else str(label(name))

    name, *rest = panel.y_label.partition(" (")
    y_label = "".join([spelled(name), *rest]) or unit
    relabelled = [
        attrs.evolve(curve, label=spelled(curve.label)) if name not in ids else curve for curve in panel.curves
    ]
    return attrs.evolve(panel, y_label=y_label, curves=relabelled)
