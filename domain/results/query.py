"""Filters, ranks and reduces a table of a result. It changes nothing, and knows nothing of what the table is about."""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

import attrs

from ..errors import Code, Failure
from ..jobs.series import Axis
from ..wording import list_first
from . import paging
from .nodes import is_list, materialise, window
from .reader import Result
from .selection import Query, Statistic
from .series import Block, Series, StoredTable, is_number
from .tables import Records, Table, flat, open_table
from .times import Timeline, Window
from .writer import escape, json_number

# Takes a block, the positions from and up to which to look, a statistic, and for a mean each position's weight.
# Gives each row's figure, its position, and whether the row has a NaN there. NaNs are left out of the figure.
Reduce = Callable[[Block, int, int, str, Sequence[float]], list[tuple[float, int, bool]]]

_FIELD_COST_MAX = 1500
_OWN_WARNINGS_MAX = 4
_WARNING_CHARACTERS_MAX = 400
_SUMMARY_ROUNDING = 0.0005  # Summaries commonly give, and count by, three decimals.
_SAME = 1e-6  # Two figures that agree within this share are one value, kept in two precisions.


@attrs.frozen
class Figure:
    """One id's value."""

    value: float  # NaN if it has none.
    time: float | None = None  # When a series has it, if that is known.
    bound: float | None = None  # How far steps that were not stored could take it, if that is known.


@attrs.frozen
class Measurement:
    """A figure for each chosen id of one table, and what they stand for."""

    figures: dict[str, Figure]
    about: dict[str, Any]
    warnings: list[str] = attrs.Factory(list[str])
    timeline: Timeline | None = None


@attrs.frozen
class Answer:
    """All rows that match a query, in order."""

    table: Table
    rows: list[dict[str, Any]]  # A record's long values have not been read.
    about: dict[str, Any]  # What the values are: the quantity, the statistic and the times.
    warnings: list[str]


def answer(result: Result, query: Query, reduce: Reduce, other: Result | None = None) -> Answer:
    """With `other`, each value is the result's own, less the same figure of the other."""
    table = open_table(result, query)
    own = _measure(table, reduce)
    values = {name: figure.value for name, figure in own.figures.items()}
    warnings = list(own.warnings)
    subtracted = other_table = None
    if other is not None:
        other_table = open_table(other, query, allow_missing=True)
        subtracted = _measure(other_table, reduce)
        warnings += [*_compared(own, subtracted), *matched_by_place(table)]
        values = {name: difference(value, _value_of(subtracted, name)) for name, value in values.items()}

    known = [name for name, value in values.items() if not math.isnan(value) and query.passes(value)]
    known.sort(key=values.__getitem__, reverse=query.descending)
    unknown = [name for name, value in values.items() if math.isnan(value)]
    if unknown and own.about["quantity"]:
        fate = "could not be tested" if query.filters else "come last"
        warnings.append(f"Rows with no value, which {fate}: {_counted(unknown)}.")
    if other is None:
        warnings += _near_the_limit(query, own)
    if query.filters and not query.ids:
        warnings += _beyond_the_records(table, known)
    warnings += _beside_the_summary(table, known) + _remarked(table, "") + own_warnings(result)
    if other_table:
        warnings += _remarked(other_table, " in the other job") + own_warnings(other_table.result, "The other result")
    rows = [_row(table, name, values[name], own, subtracted) for name in known + ([] if query.filters else unknown)]
    return Answer(table, rows, own.about, warnings)


def for_reply(found: Answer, row: dict[str, Any]) -> dict[str, Any]:
    """A row in which each long value of a record has made way for its path."""
    records = found.table.source
    if not isinstance(records, Records):
        return row
    path = found.table.query.data_path + escape(row["id"] if records.is_keyed else records.positions[row["id"]])
    fields = ((name, paging.shown(value, path + escape(name), _FIELD_COST_MAX)) for name, value in row.items())
    return dict(paging.fitting(fields, paging.DATA_COST_MAX // 2))


def difference(first: float, second: float) -> float:
    """In decimal, so that 20.3 less 20.1 is 0.2."""
    if math.isfinite(first) and math.isfinite(second):
        return float(Decimal(repr(first)) - Decimal(repr(second)))
    return first - second


def own_warnings(result: Result, subject: str = "The result") -> list[str]:
    """The start of a result's warnings. A caller may ask a result without ever reading its overview."""
    given = result.get("warnings", [])
    given = given if is_list(given) else [given]
    shown = [str(materialise(warning)) for warning in window(given, 0, _OWN_WARNINGS_MAX)]
    found = [f"{subject} warns: {warning:.{_WARNING_CHARACTERS_MAX}}" for warning in shown]
    if len(given) > len(shown):
        found.append(f"{subject} has {len(given) - len(shown)} more at /warnings.")
    return found


def matched_by_place(table: Table) -> list[str]:
    """A warning for records that are combined with another result's, though nothing says that they correspond."""
    if isinstance(table.source, Records) and not table.source.have_ids:
        return ["The records have no ids, so they are matched by their place. In a ranking, that mixes unlike things."]
    return []


def steps_left_out(axis: Axis, span: Window) -> int:
    """How many of the steps that were calculated within a window are missing from the series."""
    return sum(map(span.holds, set(axis.steps).difference(axis.values)))


def _measure(table: Table, reduce: Reduce) -> Measurement:
    source = table.source
    return _of_records(table, source) if isinstance(source, Records) else _of_series(table, source, reduce)


def _of_records(table: Table, records: Records) -> Measurement:
    query = table.query
    if not (query.at is None and query.start is None and query.end is None and query.statistic is None):
        message = f"{query.data_path:.200} has records, not series, so at, start, end and statistic do not apply."
        raise Failure(Code.INVALID_ARGUMENT, message)
    only = table.quantities[0] if len(table.quantities) == 1 else None
    has_only = only and all(is_number(flat(record).get(only)) for record in records.by_id.values())
    ranks = query.quantity or query.filters or query.minus_job_id or query.descending or has_only
    quantity = table.quantity if ranks and (records.by_id or query.quantity) else None
    figures: dict[str, Figure] = {}
    for name in table.ids:
        value: Any = flat(records.by_id[name]).get(quantity) if quantity else None
        figures[name] = Figure(value if type(value) is int else _as_float(value))
    return Measurement(figures, {"quantity": quantity})


def _as_float(value: Any) -> float:
    return float(value) if is_number(value) or isinstance(value, bool) else math.nan


def _of_series(table: Table, series: Series, reduce: Reduce) -> Measurement:
    query = table.query
    quantity = table.quantity
    timeline = table.timeline(quantity)
    axis = timeline.axis
    if query.at is not None:
        span = timeline.moment(query.at)
        figures, _ = _scan(table, series, reduce, span, "min", axis)
        about = {"quantity": quantity, "at": timeline.fields(axis.values[span.first])}
        return Measurement(figures, about, list(span.warnings))

    span = timeline.window(query.start, query.end)
    statistic = _statistic(query, span)
    stated = series.statistics(quantity)
    overall = getattr(stated, statistic)  # Over every step of the whole run.
    times = getattr(stated, f"{statistic}_at", ())
    ends = [axis.values[0], axis.values[-1], *axis.steps[:1], *axis.steps[-1:]]
    is_stated = bool(overall) and all(map(span.holds, ends))
    left_out = steps_left_out(axis, span)
    warnings = [*span.warnings, *([series.note] if series.note else [])]
    figures, with_gaps = _scan(table, series, reduce, span, statistic, axis)
    if overall and (is_stated or (left_out and statistic != "mean")):
        for row in table.rows_of(figures):
            name = series.ids[row]
            stated_figure = Figure(_stated_number(overall[row]), times[row] if times else None)
            figures[name] = _with_all_steps(figures[name], stated_figure, statistic, span, is_stated)
    if with_gaps:
        warnings.append(f"Series with gaps, which the {statistic} leaves out: {_counted(with_gaps)}.")
    if left_out and not is_stated:
        warnings.append(
            f"The calculation has {left_out} steps in this window that its series do not hold, so the true "
            f"{statistic}, and the summary's, can differ. To see them, run it again and store the series more often."
        )
    is_unsure = isinstance(series, StoredTable) and series.axis is None
    if is_unsure:
        warnings.append(
            "This covers the stored times, and every row. The summary can differ, if it covers steps between those "
            "times or only some of the rows: this result does not say."
        )
    first, last = (min(ends), max(ends)) if is_stated else (axis.values[span.first], axis.values[span.last])
    about = {
        "quantity": quantity,
        "statistic": statistic,
        "start": timeline.fields(first),
        "end": timeline.fields(last),
        "covers": "the stored times" if is_unsure or (left_out and not is_stated) else "every step",
    }
    return Measurement(figures, about, warnings, None if statistic == "mean" else timeline)


def _statistic(query: Query, span: Window) -> Statistic:
    """Without a statistic, a limit asks whether a series ever passes it."""
    if query.statistic:
        return query.statistic
    if query.minus_job_id and span.first < span.last:
        # The difference of two extremes does not tell whether the difference ever passes a limit.
        raise Failure(
            Code.INVALID_ARGUMENT,
            "With minus_job_id, give at for the difference at one time, or a statistic for the change in the min, max "
            "or mean. With neither, and no limit, a plot or an export has the difference at each time.",
        )
    if query.above is None and (query.below is not None or span.first == span.last):
        return "min"
    if query.below is None and query.above is not None:
        return "max"
    raise Failure(Code.INVALID_ARGUMENT, "Give at for one time, or a statistic (min, max or mean) over a window.")


def _scan(
    table: Table, series: Series, reduce: Reduce, span: Window, statistic: Statistic, axis: Axis
) -> tuple[dict[str, Figure], list[str]]:
    """Each chosen series' figure over its stored times in a window, and the ids of those with gaps."""
    rows = table.rows_of(table.ids)
    names = (series.ids[row] for row in rows)
    weights = _weights(axis, span) if statistic == "mean" else ()
    figures: dict[str, Figure] = {}
    with_gaps: list[str] = []
    for block in series.blocks(table.quantity, rows):
        reduced = reduce(block, span.first, span.last + 1, statistic, weights)
        shown = block.shown([value for value, _, _ in reduced])
        for value, (_, place, has_gaps) in zip(shown, reduced, strict=True):
            name = next(names)
            figures[name] = Figure(value, axis.values[place])
            if has_gaps:
                with_gaps.append(name)
    return figures, with_gaps


def _weights(axis: Axis, span: Window) -> list[float]:
    """For how long each stored value of a window counts in a mean."""
    times = axis.values[span.first : span.last + 1]
    steps = [later - earlier for earlier, later in pairwise(times)]
    if isinstance(times, range) or not any(steps):
        return [1.0] * len(times)
    after, before = [*steps, 0.0], [0.0, *steps]
    if axis.holds:
        return after if axis.holds == "after" else before
    return [(one + other) / 2 for one, other in zip(after, before, strict=True)]


def _stated_number(number: float | None) -> float:
    """It has seven digits as the series have, and keeps its decimals if it is large."""
    if number is None:
        return math.nan
    return float(f"{number:.7g}") if abs(number) < 1000 else round(number, 4)


def _with_all_steps(stored: Figure, overall: Figure, statistic: Statistic, span: Window, is_whole: bool) -> Figure:
    """A figure of the stored times, corrected by the same figure over every step of the whole run."""
    if math.isclose(stored.value, overall.value, rel_tol=_SAME):
        return stored
    if is_whole:
        return overall
    is_beyond = overall.value < stored.value if statistic == "min" else overall.value > stored.value
    if not is_beyond:
        return stored
    if overall.time is not None and span.holds(overall.time):
        return overall
    return attrs.evolve(stored, bound=overall.value)


def _value_of(measurement: Measurement, name: str) -> float:
    return measurement.figures[name].value if name in measurement.figures else math.nan


def _compared(own: Measurement, other: Measurement) -> Iterator[str]:
    yield from (f"In the other job: {warning}" for warning in other.warnings if warning not in own.warnings)
    for key in ("at", "start", "end"):
        here, there = (one.about.get(key, {}) for one in (own, other))
        # Runs that start at different times reach one clock time or date at different numbers.
        if here != there and not (here.get("time") and here["time"] == there.get("time")):
            yield f"The jobs differ in their times: {key} is {here} here, {there} there."
    if absent := [name for name in other.figures if name not in own.figures]:
        yield f"Rows that only the other job has, which are left out: {_counted(absent)}."


def _near_the_limit(query: Query, measurement: Measurement) -> Iterator[str]:
    """The rows that might lie on the other side of a limit."""
    figures = measurement.figures
    limits = [limit for limit in (query.below, query.above) if limit is not None]
    doubtful = [
        name
        for name, one in figures.items()
        if one.bound is not None
        and any(min(one.value, one.bound) <= limit <= max(one.value, one.bound) for limit in limits)
    ]
    if doubtful:
        yield (
            f"Undecided, since they cross the limit in the run and may do so between this window's stored times: "
            f"{_counted(doubtful)}."
        )
    if "statistic" in measurement.about:
        margins = [(limit, min(_SUMMARY_ROUNDING, abs(limit) * _SUMMARY_ROUNDING)) for limit in limits]
        close = [name for name, one in figures.items() if any(0 < abs(one.value - at) <= by for at, by in margins)]
        if close:
            yield f"So close to the limit that a summary, which rounds, may count them otherwise: {_counted(close)}."


def _beyond_the_records(table: Table, matches: list[str]) -> list[str]:
    """Records may be only the start of a ranking, and a limit says nothing of what they leave out."""
    records, elements = table.source, table.elements
    if not isinstance(records, Records):
        return []
    if elements:
        groups = [range(len(elements.ids)), *elements.groups.values()]
        if not any(rows and all(elements.ids[int(row)] in records.by_id for row in rows) for rows in groups):
            return [f"This table has only {len(records.by_id)} of {len(elements.ids)} ids. No other was tested."]
    elif records.id_field and len(matches) == len(records.by_id) > 1:
        return ["Every row matches. If this list is only the start of a ranking, more may."]
    return []


def _beside_the_summary(table: Table, matches: list[str]) -> list[str]:
    elements = table.elements
    if elements is None or elements.main_group is None or table.query.ids or table.query.group:
        return []
    main = elements.main_group
    matching = set(matches)
    of_other_kinds = [name for name in table.ids if table.kinds.get(name, main) != main]
    others = [name for name in of_other_kinds if name in matching]
    if others and len(of_other_kinds) < len(table.ids):  # In a table of pumps alone, nobody expects pipes.
        return [
            f"Rows of other kinds than {main}, which the summary's extremes leave out: {_counted(others)}. "
            f"To choose, give a group: {', '.join(elements.groups)}."
        ]
    return []


def _remarked(table: Table, where: str) -> list[str]:
    """Remarks matter even for the rows that a filter drops."""
    remarks = {} if isinstance(table.source, Records) else table.source.remarks
    if names := [name for name in table.ids if name in remarks]:
        return [f"Rows with a note{where}: {_counted(names)}. {names[0]}: {remarks[names[0]]:.400}"]
    return []


def _counted(names: Sequence[str]) -> str:
    return f"{len(names)} ({list_first(names):.300})"


def _row(table: Table, name: str, value: float, own: Measurement, other: Measurement | None) -> dict[str, Any]:
    row: dict[str, Any] = {"id": name, "value": _shown(value)}
    if other:
        row |= {"own_value": _shown(own.figures[name].value), "other_value": _shown(_value_of(other, name))}
    elif own.timeline:
        row |= own.timeline.fields(None if math.isnan(value) else own.figures[name].time)
    extras = {"kind": table.kinds.get(name), "unit": table.units.get(name)}
    if isinstance(table.source, Records):
        for field, part in table.source.by_id[name].items():
            if field not in row or (field == "value" and own.about["quantity"] is None):
                row[field] = part
            elif field != own.about["quantity"] and str(part) != name:
                row[f"record_{field}"] = part
    else:
        extras["note"] = table.source.remarks.get(name)
    return row | {key: extra for key, extra in extras.items() if extra and key not in row}


def _shown(value: float) -> float | str | None:
    return None if math.isnan(value) else json_number(value)
