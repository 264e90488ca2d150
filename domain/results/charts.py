"""Describes the chart of a selection: series of one or several jobs, or the ranked values of records."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime

import attrs

from ..errors import Code, Failure
from ..pictures import Chart, Curve, Mark, Panel
from ..wording import list_first
from . import captions
from .captions import Computed
from .curves import Curves, curves_of
from .query import Reduce, answer, own_warnings, steps_left_out
from .selection import Query
from .series import BARE
from .tables import Records, Table, open_table
from .times import INDEX, Timeline, holding

_CURVES_MAX = 8  # In one panel. More could not be told apart by their colours.
_PANELS_MAX = 6
_BARS_MAX = 40
_EPOCH = datetime(1970, 1, 1)
_VISIBLE_SHARE = 0.01  # Of a curve's range. An extreme between stored times gets a dot if it is further off.


def series_chart(
    sources: Sequence[Computed], query: Query, reduce: Reduce, levels: Sequence[float], other: Computed | None
) -> tuple[Chart, list[str]]:
    """The chart and its warnings. The first job decides which ids are drawn."""
    if len(sources) > _CURVES_MAX:
        raise Failure(Code.TOO_LARGE, f"A chart compares at most {_CURVES_MAX} jobs.")
    first = open_table(sources[0].result, query)
    tables = [first, *(open_table(source.result, query, allow_missing=True) for source in sources[1:])]
    subtracted = other and open_table(other.result, query, allow_missing=True)
    ids, choice = chosen_ids(first, query, reduce, other, _CURVES_MAX if len(sources) == 1 else 3)
    all_curves = [curves_of(table, table.quantity, ids, subtracted) for table in tables]
    timeline = all_curves[0].timeline
    if len({_x_label(curves.timeline) for curves in all_curves}) > 1:
        raise Failure(Code.INVALID_ARGUMENT, "The jobs count their times differently, so they cannot share a chart.")

    label = "" if first.quantity == BARE else captions.quantity_label(first.quantity)
    marks = [Mark(f"Limit, {level:.10g}", level) for level in levels]
    job_labels = captions.job_labels([source.job for source in sources])
    panels: list[Panel] = []
    for names in _panels_of(first, ids, per_panel=_CURVES_MAX if len(sources) == 1 else 1):
        drawn = [
            _curve(name if len(sources) == 1 else job_label, curves, name, first.units.get(name))
            for curves, job_label in zip(all_curves, job_labels, strict=True)
            for name in names
        ]
        if other is None:
            drawn += _between_stored_times(tables, all_curves, names)
        unit = first.units.get(names[0])
        heading = names[0] if len(names) == 1 and (len(sources) > 1 or not label) else ""
        y_label = ": ".join(filter(None, [heading, label])) or query.quantity or ""
        panels.append(Panel(f"{y_label} ({unit})" if unit and y_label else unit or y_label, drawn, marks))
    if len(panels) > _PANELS_MAX:
        raise Failure(
            Code.TOO_LARGE, f"That takes {len(panels)} panels, and a chart has {_PANELS_MAX}. Give fewer ids."
        )

    notes = [captions.caveat([*sources, other]), choice]
    if any(steps_left_out(curves.timeline.axis, curves.span) for curves in all_curves):
        notes.append("Curves join the stored times, and leave out the steps between them.")
    for table in tables:
        remarks = {} if isinstance(table.source, Records) else table.source.remarks
        notes += [f"{name}: {remarks[name]}" for name in ids if name in remarks][:1]
        if absent := [name for name in ids if name not in table.ids]:
            notes.append(f"Not every job has {list_first(absent):.100}.")
    notes = [note for note in dict.fromkeys(notes) if note]
    shown = list_first(ids, 3)
    if label:
        shown = f"{captions.what_is_shown({'quantity': first.quantity}, '')} at {shown}"
    elif sources[0].job.sweep:  # Its series are named only by their statistic.
        shown = f"{first.query.data_path.removeprefix('/statistics/')}, {shown}"
    title = captions.title(sources[0].job, shown, is_difference=other is not None)
    credit = captions.credit(sources[0].job, other and other.job)
    if len(sources) > 1:
        title = f"{len(sources)} jobs: {'difference in ' if other else ''}{shown}"
        credit = f"From jobs {', '.join(source.job.id[:8] for source in sources)}."
        credit += f" Each is less job {other.job.id[:8]}." if other else ""
    chart = Chart(
        title,
        _x_label(timeline),
        panels,
        dates=_has_dates(timeline),
        clock=_has_clock(timeline),
        note=" ".join([*notes, credit]),
    )
    return chart, [*all_curves[0].span.warnings, *notes, *own_warnings(first.result)]


def ranking_chart(
    source: Computed, query: Query, reduce: Reduce, levels: Sequence[float], other: Computed | None
) -> tuple[Chart, list[str]]:
    """The values of a query's rows, in order: a few as named bars, and many as dots."""
    quantity = open_table(source.result, query).quantity
    found = answer(source.result, attrs.evolve(query, quantity=quantity), reduce, other and other.result)
    rows = [row for row in query.page(found.rows) if row["value"] is not None]
    is_few = len(rows) <= _BARS_MAX
    places = [place + (0 if is_few else 1) for place in range(len(rows))]
    curve = Curve("", places, [float(row["value"]) for row in rows], "bars" if is_few else "dots")
    marks = [Mark(f"Limit, {level:.10g}", level) for level in levels]
    notes = [
        captions.caveat([source, other]),
        f"{len(rows)} of {len(found.table.ids)} rows are shown.",
        captions.credit(source.job, other and other.job),
    ]
    chart = Chart(
        captions.title(source.job, captions.what_is_shown(found.about, query.data_path), is_difference=bool(other)),
        query.data_path.lstrip("/") if is_few else "Rank",
        [Panel(captions.quantity_label(quantity), [curve], marks)],
        categories=[row["id"] for row in rows] if is_few else (),
        note=" ".join(filter(None, notes)),
    )
    return chart, found.warnings


def chosen_ids(table: Table, query: Query, reduce: Reduce, other: Computed | None, few: int) -> tuple[list[str], str]:
    """The ids to draw, and a sentence on how they were chosen if some are left out."""
    among = f"{len(table.ids)} series"
    if not query.reduces and (query.ids or len(table.ids) <= few):
        ids, order = query.page(list(table.ids)), "first"
    else:
        ranking = query if query.reduces else attrs.evolve(query, statistic="max" if query.descending else "min")
        main = table.elements.main_group if table.elements and not table.query.ids else None
        found = answer(table.result, attrs.evolve(ranking, group=query.group or main), reduce, other and other.result)
        ids = [row["id"] for row in query.page(found.rows)][: query.limit or (None if query.ids else few)]
        order = f"{'highest' if query.descending else 'lowest'} by {found.about.get('statistic', 'value')}"
        among = f"{len(found.rows)} series{' that pass the limit' if query.filters else ''}"
    if not ids:
        raise Failure(Code.NOT_FOUND, "There is nothing to draw. A query with these arguments says what it looked at.")
    return ids, f"Of {among}, the {len(ids)} {order} are shown." if len(ids) < len(table.ids) else ""


def _panels_of(table: Table, ids: Sequence[str], per_panel: int) -> Iterator[list[str]]:
    """Series share a panel only if they share a unit."""
    by_unit: dict[str | None, list[str]] = {}
    for name in ids:
        by_unit.setdefault(table.units.get(name), []).append(name)
    for names in by_unit.values():
        yield from (names[first : first + per_panel] for first in range(0, len(names), per_panel))


def _curve(label: str, curves: Curves, name: str, unit: str | None) -> Curve:
    if name not in curves.values:
        return Curve(label, [], [])  # It keeps its colour, so that each job has the same one in every panel.
    x, y = [_x(curves.timeline, time) for time in curves.times], list(curves.values[name])
    if len(x) > 1 and holding(curves.timeline.axis.holds, name, unit) == "before":  # A rate is drawn as steps.
        return Curve(label, _twice(x)[:-1], _twice(y)[1:])
    return Curve(label, x, y)


def _twice(numbers: Sequence[float]) -> list[float]:
    return [number for number in numbers for _ in range(2)]


def _between_stored_times(tables: Sequence[Table], all_curves: Sequence[Curves], names: list[str]) -> list[Curve]:
    """Dots for the extremes that the curves miss, where the result has their times."""
    x: list[float] = []
    y: list[float] = []
    for table, curves in zip(tables, all_curves, strict=True):
        series = table.source
        assert not isinstance(series, Records)
        stated = series.statistics(table.quantity)
        for row in table.rows_of(names):
            values = [value for value in curves.values[series.ids[row]] if math.isfinite(value)] or [math.nan]
            margin = _VISIBLE_SHARE * (max(values) - min(values) or abs(values[0]) or 1)
            for extremes, times in ((stated.min, stated.min_at), (stated.max, stated.max_at)):
                is_known = times and extremes[row] is not None and curves.span.holds(times[row])
                if is_known and not min(values) - margin <= extremes[row] <= max(values) + margin:
                    x.append(_x(curves.timeline, times[row]))
                    y.append(extremes[row])
    return [Curve("Extreme between stored times", x, y, "marks")] if x else []


def _has_dates(timeline: Timeline) -> bool:
    return bool(timeline.unit_s and timeline.axis.start)


def _has_clock(timeline: Timeline) -> bool:
    return timeline.label(0) is not None and not _has_dates(timeline)


def _x(timeline: Timeline, time: float) -> float:
    """A time as a `Chart` counts it."""
    axis = timeline.axis
    if timeline.unit_s and axis.start:
        return (axis.start.replace(tzinfo=None) - _EPOCH).total_seconds() + time * timeline.unit_s
    if timeline.unit_s and axis.start_clock_s is not None:
        return (axis.start_clock_s + time * timeline.unit_s) / 3600
    return time


def _x_label(timeline: Timeline) -> str:
    if timeline.label(0) is not None:
        return "Date" if _has_dates(timeline) else "Time of day"
    unit = timeline.axis.unit
    return {INDEX: "Position in the series", "": "Time"}.get(unit, f"Time ({unit})")
