"""A job's page, with its log and its cancel button."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import attrs
from starlette.responses import Response

from ...domain.errors import Code, Failure
from ...domain.jobs.job import Job, Status
from ...domain.labels import label
from ...domain.results import provenance
from ...domain.results.nodes import is_list, is_map, window
from ...domain.results.reader import Result, image_type, steps_of
from ...domain.services.job_queries import FoundJob
from ..http.downloads import attachment
from . import health, job_words
from .figures import Figure
from .viewer import contents
from .visit import Visit, json_response

_ARGUMENTS_COST_MAX = 100_000
_LISTED_MAX = 200  # Of warnings, files, pictures and the entries of a summary.
_CELLS_MAX = 1000  # A larger sweep shows its counts and its table, but no cell for each member.
_LOG_END_BYTES = 32 * 1024
_TEXT_CHARACTERS_MAX = 20_000


@attrs.frozen
class _Member:
    index: int
    status: Status | None = None  # None until it has started.
    job_id: str | None = None


def page(visit: Visit) -> Response:
    queries = visit.app.jobs.queries
    found = _found(visit)
    job = found.job
    # The result of a job that has ended never changes, so a page that has it already does not get it again.
    is_unchanged = visit.is_refresh and not job.open
    result = None if job.purged or is_unchanged else visit.viewer.result_of(found)
    worker = health.worker(visit.app, job.project, has_open_jobs=True) if job.open else None
    return visit.page(
        "job.html",
        job=job,
        now=found.read_at,
        position=queries.queue_positions([job]).get(job.id),
        worker=worker,
        chosen=job_words.chosen_arguments(job.request, visit.folder, _ARGUMENTS_COST_MAX),
        stored=_as_stored(job, visit.folder),
        result=result and _overview(result, is_sweep=job.sweep is not None),
        counts=_member_counts(job),
        members=_members(visit, found, result),
    )


def _found(visit: Visit) -> FoundJob:
    try:
        return visit.app.jobs.queries.find(visit.caller, visit.part("job_id"))
    except Failure as failure:
        if failure.code is Code.NOT_FOUND:  # Its own message is meant for a model.
            raise Failure(Code.NOT_FOUND, "There is no such job, or it is not yours to see.") from None
        raise


def _as_stored(job: Job, folder: str | None) -> str:
    stored = {
        "tool": job.request.tool,
        "request_id": job.operation_id,
        "arguments": provenance.arguments_of(job.request, folder, _ARGUMENTS_COST_MAX),
        "files": provenance.files_of(job.request, folder, _ARGUMENTS_COST_MAX),
    }
    return json.dumps(stored, indent=2, ensure_ascii=False)


def _overview(result: Result, *, is_sweep: bool) -> dict[str, Any]:
    warnings = result.get("warnings", [])
    warnings = warnings if is_list(warnings) else [warnings]
    summary = _first(result.get("summary", {}))
    summary = summary if isinstance(summary, dict) else {"summary": summary}
    statistics = summary.pop("statistics", {}) if is_sweep else {}
    parts = list(contents.parts(result))
    names = result.names()
    files = set(result.files())
    more = [f"There are {len(warnings) - _LISTED_MAX:,} more warnings."] if len(warnings) > _LISTED_MAX else []
    return {
        "warnings": [*map(_first, window(warnings, 0, _LISTED_MAX)), *more],
        "summary": summary,
        "statistics": {name: row for name, row in statistics.items() if isinstance(row, dict)},
        "has_tables": any(contents.is_table(value) for _, value in parts),
        "has_map": result.layout() is not None,
        "others": [_other(path, value) for path, value in parts if not contents.is_table(value)],
        "pictures": [name for name in names if name not in files or image_type(name)][:_LISTED_MAX],
        "files": [(name, result.file_size(name) if name in files else None) for name in names[:_LISTED_MAX]],
        "files_left_out": max(len(names) - _LISTED_MAX, 0),
    }


def _other(path: str, value: Any) -> Figure:
    *parents, name = map(label, steps_of(path))
    words = str(name) if is_map(value) else name.words  # The entries of a map do not repeat its unit.
    return Figure(path, ": ".join([*map(str, parents), words]), _first(value), name.unit)


def _first(value: Any) -> Any:
    """A stored value, with only the start of each long list, map and text in it."""
    if is_map(value):
        shown = {name: _first(part) for name, part in window(value, 0, _LISTED_MAX)}
        return shown | ({"…": f"{len(value) - _LISTED_MAX:,} more"} if len(value) > _LISTED_MAX else {})
    if is_list(value):
        more = [f"… {len(value) - _LISTED_MAX:,} more"] if len(value) > _LISTED_MAX else []
        return [*map(_first, window(value, 0, _LISTED_MAX)), *more]
    if value is None or isinstance(value, int | float):
        return value
    more = f"… ({len(value):,} characters in all)" if len(value) > _TEXT_CHARACTERS_MAX else ""
    return value[:_TEXT_CHARACTERS_MAX] + more


def _member_counts(job: Job) -> dict[Status, int]:
    sweep = job.sweep
    if sweep is None:
        return {}
    counts = Counter({Status(status): count for status, count in sweep.ended.items()})
    counts[Status.SUCCEEDED] += sweep.carried
    counts[Status.RUNNING] = sweep.count - sweep.rows - sweep.members_left
    return {status: counts[status] for status in Status if counts[status]}


def _members(visit: Visit, found: FoundJob, result: Result | None) -> list[_Member]:
    sweep = found.job.sweep
    if sweep is None or sweep.count > _CELLS_MAX or (result is None and not found.job.open):
        return []
    members = [_Member(index) for index in range(sweep.count)]
    for part in visit.app.jobs.queries.open_parts(found):
        if part.member and part.member.index is not None:
            members[part.member.index] = _Member(part.member.index, part.status, part.id)
    for row in window(result.get("members", []), 0, _CELLS_MAX) if result else ():
        members[row["index"]] = _Member(row["index"], Status(row["status"]), row["job_id"])
    return members


def log(visit: Visit) -> Response:
    """What a job has printed from an offset on. If that is much, only its end is sent, with `is_cut`."""
    queries = visit.app.jobs.queries
    found = _found(visit)
    asked = visit.request.query_params.get("offset", "0")
    if not asked.isdecimal() or len(asked) > 15:
        raise Failure(Code.INVALID_ARGUMENT, "offset must be a number of bytes.")
    total = queries.log(found, int(asked))[1].total or 0
    start = max(int(asked), total - _LOG_END_BYTES)
    pages = list(_log_pages(visit, found, start))
    text = "".join(text for text, _ in pages)
    is_cut = start > int(asked)
    if is_cut:  # It begins within a line, and perhaps within a character.
        text = text.partition("\n")[2] or text
    return json_response({"text": text, "offset": pages[-1][1], "is_cut": is_cut, "is_open": found.job.open})


def whole_log(visit: Visit) -> Response:
    found = _found(visit)
    data = "".join(text for text, _ in _log_pages(visit, found, 0)).encode()
    return Response(data, headers=attachment(f"{found.job.id}.log", len(data)), media_type="application/octet-stream")


def _log_pages(visit: Visit, found: FoundJob, offset: int) -> Iterator[tuple[str, int]]:
    """Each page's text, and the offset at which the next begins."""
    while True:
        text, page = visit.app.jobs.queries.log(found, offset)
        yield text, page.next_offset or page.total or 0
        if page.next_offset is None or page.next_offset == offset:
            return
        offset = page.next_offset


def cancel(visit: Visit) -> Response:
    return json_response({"status": visit.app.jobs.cancel(visit.caller, visit.part("job_id")).status})
