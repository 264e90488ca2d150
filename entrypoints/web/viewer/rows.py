"""A page of a table's rows, as the query filters and ranks them."""

from typing import Any

import attrs

from ....adapters.system.arrays import reduce
from ....domain.labels import label
from ....domain.results.captions import Computed, caveat, what_is_shown
from ....domain.results.query import Answer, answer, own_warnings
from ....domain.results.reader import Result
from ....domain.results.selection import Query
from ....domain.results.series import BARE, is_number
from ....domain.results.tables import Records, flat, open_table
from ..figures import text
from .network_map import heading, moment
from .question import Question, query_of

_ROWS_MAX = 200
_LAST_COLUMNS = ("error_code", "error_message")  # In a sweep, they would push the figures out of sight.
_COMPARED = {"own_value": "This job", "other_value": "Other job"}


def selection(result: Result, question: Question) -> Query | None:
    """The query for all of a question's rows, or None if the table has none of its ids. Exports use it too."""
    query = attrs.evolve(query_of(question, result), limit=None, offset=0)
    table = open_table(result, query, allow_missing=True)
    if isinstance(table.source, Records) and not (query.filters or query.minus_job_id):
        query = attrs.evolve(query, quantity=None, descending=False)  # Records keep their order until they are sorted.
    if not question.ids:
        return query
    return attrs.evolve(query, ids=tuple(table.ids)) if table.ids else None


def page(source: Computed, question: Question, other: Computed | None) -> dict[str, Any]:
    query = selection(source.result, question)
    if query is None:
        return {"title": "", "columns": [], "rows": [], "total": 0}
    found = answer(source.result, query, reduce, other and other.result)
    rows = question.arrangement.of(found.rows)
    shown = [flat(row) for row in rows[question.offset :][: min(question.limit or _ROWS_MAX, _ROWS_MAX)]]
    columns = _columns(found, shown, is_difference=other is not None)
    is_plain = found.about["quantity"] is None or (isinstance(found.table.source, Records) and other is None)
    own = own_warnings(source.result)
    return {
        "title": "" if is_plain else heading(what_is_shown(found.about, query.data_path), other),
        "columns": [
            {"name": name, "words": words, "is_number": any(is_number(row.get(name)) for row in shown)}
            for name, words in columns.items()
        ],
        "ids": [row["id"] for row in shown],
        "rows": [[_cell(name, row.get(name)) for name in columns] for row in shown],
        "total": len(rows),
        "warnings": [
            warning for warning in (caveat([source, other]), *found.warnings) if warning and warning not in own
        ],
        **moment(found),
    }


def _cell(column: str, value: Any) -> str:
    if value is None or value == "":
        return ""
    return value if column == "id" else text(value)


def _columns(found: Answer, rows: list[dict[str, Any]], *, is_difference: bool) -> dict[str, str]:
    """The words for each column, by its name. What a row says twice is left out."""
    source, quantity = found.table.source, found.about["quantity"]
    found_names = dict.fromkeys(name for row in rows for name in row)
    names = sorted(found_names, key=lambda name: name in _LAST_COLUMNS)
    columns = {name: _COMPARED.get(name) or str(label(name)) for name in names}
    if not rows:
        return columns
    if "time" in columns:
        columns = {name: words for name, words in columns.items() if name not in ("time_s", "time_days")}
    if is_difference:
        columns["value"] = "Difference"
    elif not isinstance(source, Records):
        columns["value"] = str(label(quantity))
    elif source.id_field == BARE or not any(BARE in record for record in source.by_id.values()):
        del columns["value"]
    if isinstance(source, Records):
        if source.id_field not in (None, "id", BARE):
            columns["id"] = columns.pop(source.id_field or "", "Id")
        elif not source.have_ids:
            columns["id"] = columns.pop("index", "Row")
    return columns
