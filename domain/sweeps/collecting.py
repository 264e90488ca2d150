"""What a sweep collects from each member's result. A member's own process does this, with the query of any result."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import attrs
import orjson

from ..arguments import parse, plain
from ..errors import Code, Failure
from ..jobs.series import SeriesTable
from ..results.captions import quantity_label, what_is_shown
from ..results.curves import curves_of
from ..results.nodes import is_list, is_map, materialise, may_fit, window
from ..results.query import Reduce, answer, matched_by_place, own_warnings
from ..results.reader import Result, steps_of
from ..results.selection import Query
from ..results.series import is_number, is_series
from ..results.tables import Records, Table, open_table
from ..results.times import INDEX, holding
from ..results.writer import json_number
from .state import Collecting

COLLECTED = "collected"  # The key of a member's result that has the values, by name.
COLLECTED_AS = "collected_as"  # For each name that is no single value: its "kind", or why it is "missing".
SERIES = "series"
TABLE = "table"
STDOUT = "/stdout"  # Where a declared program's result has what it printed.
ROW_KEYS = ("index", "job_id", "status", "parameters", "error_code", "error_message", "missing", "warnings")

NAMES_MAX = 50
VALUES_MAX = 200_000  # That one member collects, under all names together.
_NAME_LENGTH_MAX = 60
_SELECTION_BYTES_MAX = 16_000  # Every member's job has a copy.
_IN_A_ROW_BYTES_MAX = 300
_NOT_FOR_SWEEPS = ("minus_job_id", "descending", "limit", "offset")


@attrs.frozen(kw_only=True)
class Wanted:
    """One name to collect. Unlike a query's, its limits drop no rows: they give the chance of passing them."""

    name: str
    query: Query
    below: float | None = None
    above: float | None = None

    @property
    def limits(self) -> dict[str, float]:
        return {side: limit for side, limit in (("below", self.below), ("above", self.above)) if limit is not None}

    @property
    def label(self) -> str:
        """What an axis calls it."""
        query = self.query
        *within, last = steps_of(query.data_path)
        if last == "value" and len(within) > 1:  # A number that stands beside its unit, such as a final FOPT.
            *within, last = within
        subject = quantity_label(query.quantity or last)
        place = query.ids or [step for step in within[1:] if not step.isdecimal()]
        return ", ".join(filter(None, [subject, *place[:1], query.statistic]))


def checked(collect: Mapping[str, Any]) -> dict[str, Any]:
    """A caller's `collect` in its stored form, which has a selection for each name. Raises `Failure`."""
    if len(collect) > NAMES_MAX:
        raise Failure(Code.TOO_LARGE, f"collect can have at most {NAMES_MAX} names.")
    stored: dict[str, Any] = {}
    for name, given in collect.items():
        try:
            stored[name] = _checked(name, given)
        except Failure as failure:
            raise Failure(failure.code, f"collect cannot have {name!r:.80}. {failure.message}") from None
    if len(orjson.dumps(stored)) > _SELECTION_BYTES_MAX:
        raise Failure(Code.TOO_LARGE, "collect is too long. Choose a group, or a whole table, in place of many ids.")
    return stored


def _checked(name: str, given: Any) -> dict[str, Any]:
    if name in (*ROW_KEYS, "has_details"):
        raise Failure(Code.INVALID_ARGUMENT, "Every row has a field of that name, so choose another.")
    if not (0 < len(name) <= _NAME_LENGTH_MAX and name.isprintable()) or {"/", "\\"} & set(name):
        raise Failure(Code.INVALID_ARGUMENT, f"A name has up to {_NAME_LENGTH_MAX} characters, and no slash.")
    fields = {"data_path": given} if isinstance(given, str) else given
    if not isinstance(fields, dict) or not fields.get("data_path"):
        raise Failure(Code.INVALID_ARGUMENT, "Give a JSON Pointer, or a selection with a data_path.")
    if unfit := [key for key in _NOT_FOR_SWEEPS if key in fields]:
        raise Failure(Code.INVALID_ARGUMENT, f"{unfit[0]} does not apply to a sweep. Use it to query the statistics.")
    # The limits are parsed apart, since a sweep can ask for the chance under a low one and over a high one.
    selection = parse(Query, {key: value for key, value in fields.items() if key != "above"})
    above = parse(Query, {"above": fields.get("above")}).above
    if steps_of(selection.data_path)[0] == "files":
        raise Failure(Code.INVALID_ARGUMENT, "Files are not collected. With keep_results, each member has its own.")
    whole = plain(selection) | {"above": above}
    return {key: whole[key] for key in fields if whole[key] is not None}


def wanted_in(stored: Mapping[str, Any]) -> list[Wanted]:
    found: list[Wanted] = []
    for name, fields in stored.items():
        selection = {key: value for key, value in fields.items() if key not in ("below", "above")}
        found.append(Wanted(name=name, query=Query(**selection), below=fields.get("below"), above=fields.get("above")))
    return found


def numbers_of_summary(names: list[str]) -> list[Wanted]:
    """What is collected if nothing is asked for."""
    return [Wanted(name=name, query=Query(data_path=f"/summary/{name.replace('~', '~0')}")) for name in names]


def member_result(returned: Any, collecting: Collecting, reduce: Reduce) -> dict[str, Any]:
    """What a member stores, given what its calculation has returned."""
    wanted = wanted_in(collecting.collect)
    result = Result.of(_without_other_tables(returned, wanted))
    warnings = materialise(result.get("warnings", []))
    warnings = warnings if isinstance(warnings, list) else [warnings]
    values: dict[str, Any] = {}
    kinds: dict[str, Any] = {}
    room = VALUES_MAX
    printed = cache(lambda: _printed_json(returned["stdout"]))
    for one in wanted or numbers_of_summary(_numbered(result.get("summary"))):
        try:
            is_printed = one.query.data_path.startswith(f"{STDOUT}/") and isinstance(returned.get("stdout"), str)
            found = _collect(printed() if is_printed else result, one, reduce)
            if found.size > room:
                raise Failure(Code.TOO_LARGE, f"A member can collect at most {VALUES_MAX:,} values. Choose fewer.")
        except Failure as failure:
            found = _Found(None, {"missing": failure.message})
        room -= found.size
        values[one.name] = found.value
        if found.about:
            kinds[one.name] = found.about
        warnings += [f"{one.name}: {warning}" for warning in found.warnings]
    if collecting.keep_results:
        kept = dict(returned)
    else:
        kept = {key: returned[key] for key in ("summary", "engine") if key in returned}
        if collecting.with_layout and any(about.get("kind") == TABLE for about in kinds.values()):
            kept |= {"layout": layout} if (layout := result.layout()) else {}
    return kept | {"warnings": warnings, COLLECTED: values, COLLECTED_AS: kinds}


def _without_other_tables(returned: Any, wanted: list[Wanted]) -> Any:
    """Packing a large table takes time, which is wasted if nothing is collected from it."""
    if not isinstance(returned, Mapping):
        return returned
    needed = {steps_of(one.query.data_path)[0] for one in wanted}
    tables = {key: value for key, value in returned.items() if key not in needed and isinstance(value, SeriesTable)}
    # Plain lists may take their times from a table beside them.
    axis = next((table.axis for table in tables.values() if table.axis), None)
    return ({"axis": axis} if axis else {}) | {key: value for key, value in returned.items() if key not in tables}


def _printed_json(stdout: str) -> Result:
    """The JSON that a program has printed, as all of its output or else as the last line."""
    for text in (stdout, stdout.rstrip().rpartition("\n")[2]):
        with suppress(ValueError, RecursionError):
            return Result.of({"stdout": json.loads(text)})  # Unlike orjson, this takes the NaN that Python prints.
    raise Failure(Code.INVALID_ARGUMENT, f"Neither {STDOUT} nor its last line is JSON, so no path leads into it.")


def _numbered(summary: Any) -> list[str]:
    entries = window(summary, 0, len(summary)) if is_map(summary) else ()
    names = [name for name, value in entries if is_number(value) or isinstance(value, bool)]
    fit = [name for name in names if name not in ROW_KEYS and "/" not in name and 0 < len(name) <= _NAME_LENGTH_MAX]
    return fit[:NAMES_MAX]


@attrs.frozen
class _Found:
    value: Any
    about: dict[str, Any] | None = None
    size: int = 1
    warnings: list[str] = attrs.Factory(list[str])


def _collect(result: Result, wanted: Wanted, reduce: Reduce) -> _Found:
    query = wanted.query
    value = result.at(query.data_path)
    if query == Query(data_path=query.data_path) and not is_series(value) and not _has_numbers(value):
        return _as_it_is(value, wanted)
    table = open_table(result, query)
    if isinstance(table.source, Records):
        return _figures(table, attrs.evolve(query, quantity=table.quantity), reduce)
    if query.reduces:
        return _figures(table, query, reduce)
    if len(table.ids) == 1:
        return _series(table)
    if len(wanted.limits) == 1:  # As in a query, a limit asks whether a series ever passes it.
        return _figures(table, attrs.evolve(query, statistic="min" if "below" in wanted.limits else "max"), reduce)
    raise Failure(
        Code.INVALID_ARGUMENT,
        f"{query.data_path:.200} has {len(table.ids)} series. Choose one of its ids, or give at or a statistic.",
    )


def _has_numbers(value: Any) -> bool:
    """Whether it is a map from ids to numbers."""
    if not (is_map(value) and len(value)):
        return False
    return all(part is None or is_number(part) or isinstance(part, bool) for _, part in window(value, 0, len(value)))


def _as_it_is(value: Any, wanted: Wanted) -> _Found:
    if may_fit(value) and len(orjson.dumps(whole := materialise(value))) <= _IN_A_ROW_BYTES_MAX:
        return _Found(whole)
    if is_map(value) or is_list(value):
        advice = "Give a selection with a quantity, or a path that leads to a number or a series."
    else:
        advice = "With keep_results, each member's own result has it."
    raise Failure(Code.INVALID_ARGUMENT, f"{wanted.query.data_path:.200} is too long for a row. {advice}")


def _figures(table: Table, query: Query, reduce: Reduce) -> _Found:
    found = answer(table.result, query, reduce)
    repeated = own_warnings(table.result)
    warnings = [warning for warning in found.warnings if warning not in repeated] + matched_by_place(table)
    by_id = {row["id"]: row["value"] for row in found.rows}
    names_one = len(table.query.ids or ()) == 1 or is_series(table.result.at(query.data_path))
    if len(by_id) == 1 and (names_one or query.quantity in by_id):
        return _Found(*by_id.values(), warnings=warnings)
    sets = table.layout.elements.items() if table.layout else ()
    about = {
        "kind": TABLE,
        "shown": what_is_shown(found.about, query.data_path),
        "set": next((name for name, elements in sets if elements is table.elements), None),
    }
    return _Found({name: by_id[name] for name in table.ids}, about, len(by_id), warnings)


def _series(table: Table) -> _Found:
    curves = curves_of(table, table.quantity, table.ids)
    axis = curves.timeline.axis
    if axis.unit == INDEX:
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"{table.query.data_path:.200} has no times, and series are never combined by index. Collect a statistic "
            "of it, or have the calculation return a list such as times_s beside it.",
        )
    (name,) = table.ids
    unit = table.units.get(name)
    about = {
        "unit": axis.unit,
        "start": axis.start and axis.start.isoformat(),
        "start_clock_s": axis.start_clock_s,
        "holds": holding(axis.holds, name, unit),
        "values_unit": unit,
    }
    series = {times_key(axis.unit): list(curves.times), "values": list(map(json_number, curves.values[name]))}
    between = sorted(filter(curves.span.holds, set(axis.steps).difference(axis.values)))
    described = {"kind": SERIES, "axis": about, "steps_between": between}
    return _Found(series, described, len(curves.times), list(curves.span.warnings))


def times_key(unit: str) -> str:
    return f"times_{unit}" if unit else "times"
