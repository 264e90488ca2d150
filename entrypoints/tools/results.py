"""The tools that read a job's result, ask it questions, draw it and export it."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs

from ...domain.access import LOCAL
from ...domain.arguments import argument
from ...domain.errors import Code, Failure
from ...domain.results import paging
from ...domain.results.captions import Computed
from ...domain.results.charts import ranking_chart, series_chart
from ...domain.results.maps import banded_map
from ...domain.results.query import Reduce, answer, for_reply
from ...domain.results.reader import Image, exported_name
from ...domain.results.selection import Query
from ...domain.results.shapes import find_shapes
from ...domain.results.tables import Records, open_table
from ...domain.results.writer import picture_bytes
from ...domain.sweeps.design import GUIDE, TOOL
from .. import job_files, table_files
from ..bootstrap import catalogue, cells
from ..table_files import TableExport
from .context import ToolContext
from .definition import Call, Reply, Tool, Toolset
from .dispatcher import ALWAYS_OFFERED
from .pages import JobArguments, PartArguments, WaitArguments
from .views import computed_from

_WARNINGS_COST_MAX = paging.DATA_COST_MAX // 3
_OF_A_FILE = ("job_id", "data_path", "path", "partial")  # The other arguments of an export select from a table.


@attrs.frozen(kw_only=True, slots=False)
class ReadArguments(WaitArguments):
    """The arguments that say which result to read, and how long to wait for it."""

    partial: bool = argument("What an unsuccessful or running job has.", default=False)


@attrs.frozen(kw_only=True, slots=False)
class ResultArguments(PartArguments, ReadArguments):
    """The arguments of get_calculation_result."""


@attrs.frozen(kw_only=True, slots=False)
class QueryArguments(Query, ReadArguments):
    """The arguments of query_calculation_result."""


@attrs.frozen(kw_only=True, slots=False)
class PlotArguments(Query, JobArguments):
    """The arguments of plot_calculation_result."""

    partial: bool = False
    kind: Literal["series", "map"] | None = None
    other_job_ids: tuple[str, ...] = argument("Draw their series too.", default=())
    limit_line: float | None = None
    bands: tuple[float, ...] | None = argument("Limits between a map's colours.", default=None)


@attrs.frozen(kw_only=True, slots=False)
class ExportArguments(TableExport, JobArguments):
    """The arguments of export_calculation_result."""

    data_path: str = argument("A table, /files/NAME or /files.", default="/files")
    path: str = argument("A table's ends in .csv, .xlsx or .geojson.")


@attrs.frozen
class _Read:
    """A result that a tool has opened."""

    computed: Computed
    semantics: Literal["result", "partial"]
    is_evidence: bool

    @property
    def evidence(self) -> dict[str, str]:
        return {"evidence_id": self.computed.job.id} if self.is_evidence else {}

    def beside(self, others: Sequence[Computed | None]) -> "_Read":
        """A reply that draws on any partial result is partial."""
        is_whole = all(other is None or other.job.result_available for other in others)
        return self if is_whole else attrs.evolve(self, semantics="partial", is_evidence=False)


def result_tools(context: ToolContext) -> list[Tool]:
    jobs = context.app.jobs
    guides = {calculation.name: calculation.guide for calculation in catalogue.built_in()} | {TOOL: GUIDE}
    offered = Toolset(ALWAYS_OFFERED)

    def opened(call: Call, job_id: str, partial: bool = False) -> _Read | Reply:
        """A job's result, or else the job as a reply. In an investigation, this makes a whole result evidence."""
        job, result, is_evidence = jobs.result(call.caller, job_id)
        if result is not None:
            return _Read(Computed(job, result), "result", is_evidence)
        if partial and (result := jobs.partial_result(call.caller, job.id)):
            return _Read(Computed(job, result), "partial", is_evidence=False)
        return Reply("task", context.report_on(job))

    def compared(call: Call, job_id: str, partial: bool) -> Computed:
        job, result, _ = jobs.result(call.caller, job_id)
        if result is None and partial:
            result = jobs.partial_result(call.caller, job.id)
        if result is None:
            raise Failure(Code.INVALID_ARGUMENT, f"Job {job.id} is {job.status}, so it has no result to compare with.")
        return Computed(job, result)

    async def wait_for(arguments: WaitArguments, call: Call) -> None:
        if arguments.wait_seconds:
            await context.waiter.wait(call, arguments.job_id, arguments.wait_seconds)

    @offered.tool(
        "A queued tool gives only a receipt: call this with wait_seconds=50 until the job has ended. Gives the "
        "summary, warnings (tell the user) and paths; then a data_path gives values, paged, or for /files/NAME.png "
        "a picture. No tool's timeout_seconds limits a job, only the call: leave it out.",
        ResultArguments,
        read_only=True,
    )
    async def get_calculation_result(arguments: ResultArguments, call: Call) -> Reply:
        await wait_for(arguments, call)
        return await call.blocking(read, arguments, call)

    def read(arguments: ResultArguments, call: Call) -> Reply:
        found = opened(call, arguments.job_id, arguments.partial)
        if isinstance(found, Reply):
            return found
        job, result = found.computed.job, found.computed.result
        if not arguments.is_overview:
            return attrs.evolve(Reply.of(arguments.of(result)), semantics=found.semantics)
        overview: dict[str, Any] = {"job_id": job.id} | ({"status": job.status} if found.semantics == "partial" else {})
        overview |= result.overview() | found.evidence | {"computed_from": computed_from(job, context.folder_of(job))}
        if guide := guides.get(job.request.tool):
            overview["guide"] = guide
        if job.receipt:
            overview["receipt"] = job.receipt
        return Reply(found.semantics, overview)

    @offered.tool(
        "Filter and rank a result's table (data_path, such as /nodes) by a quantity (pressure_m), at a time or as a "
        "statistic from start to end. Gives id and value, lowest first. group is a kind, such as junction.",
        QueryArguments,
        read_only=True,
    )
    async def query_calculation_result(arguments: QueryArguments, call: Call) -> Reply:
        await wait_for(arguments, call)
        return await call.blocking(ask, arguments, call)

    def ask(arguments: QueryArguments, call: Call) -> Reply:
        found = opened(call, arguments.job_id, arguments.partial)
        if isinstance(found, Reply):
            return found
        other = compared(call, arguments.minus_job_id, arguments.partial) if arguments.minus_job_id else None
        found = found.beside([other])
        (source, *subtracted), query = cells.readable([found.computed, *([other] if other else [])], arguments)
        answered = answer(source.result, query, _reduce(), subtracted[0].result if subtracted else None)
        beside = {"query": answered.about, "warnings": _fitting(answered.warnings)} | found.evidence
        limit = arguments.limit or paging.ITEMS_DEFAULT
        page = (for_reply(answered, row) for row in answered.rows[arguments.offset :][:limit])
        rows = paging.fitting(page, paging.DATA_COST_MAX - paging.cost(beside))
        total = len(answered.rows)
        return Reply(found.semantics, rows, paging.page_of(arguments.offset, limit, total, len(rows)), beside=beside)

    @offered.tool("Draw what query_calculation_result selects, as series or a map.", PlotArguments, read_only=True)
    def plot_calculation_result(arguments: PlotArguments, call: Call) -> Reply:
        found = opened(call, arguments.job_id, arguments.partial)
        if isinstance(found, Reply):
            return found
        sources = [found.computed, *(compared(call, job_id, arguments.partial) for job_id in arguments.other_job_ids)]
        other = compared(call, arguments.minus_job_id, arguments.partial) if arguments.minus_job_id else None
        found = found.beside([*sources, other])
        picture, warnings = _picture(sources, arguments, other)
        image = Image("image/png", picture_bytes(picture), drawn=False)
        data = {"title": picture.title[:300], "mime_type": image.mime_type, "warnings": _fitting(warnings)}
        return Reply(found.semantics, data | found.evidence, images=(image,))

    @offered.tool(
        "Write a job's files, or a table as query_calculation_result selects it, to a new path. A calculation needs "
        "no export: it takes job:JOB_ID/files/NAME.",
        ExportArguments,
        slow=True,
    )
    def export_calculation_result(arguments: ExportArguments, call: Call) -> Reply:
        name = exported_name(arguments.data_path)
        target = context.files.export_target(call.caller, arguments.path)
        # A member knows nothing of the server's folders.
        data: dict[str, Any] = {"path": target if call.caller == LOCAL else arguments.path}
        if name is None:
            file_format = table_files.format_of(arguments.path)
            job_files.check_free([target])
            file = table_files.export(context.app, call.caller, arguments.job_id, arguments, file_format)
            job_files.write_new({"": target}, lambda _: file.content())
            data |= {"files": 1, "bytes": file.size, "rows": file.rows, "warnings": _fitting(file.warnings)}
        elif arguments == ExportArguments(**{field: getattr(arguments, field) for field in _OF_A_FILE}):
            data["files"], data["bytes"] = job_files.export(jobs.left_by(call.caller, arguments.job_id), name, target)
        else:
            raise Failure(Code.INVALID_ARGUMENT, "Files are copied whole. To select, give a table as data_path.")
        return Reply("result" if jobs.get(call.caller, arguments.job_id).result_available else "partial", data)

    return offered.tools


def _reduce() -> Reduce:
    from ...adapters.system.arrays import reduce  # Importing NumPy would slow every server's start.

    return reduce


def _fitting(warnings: Sequence[str]) -> list[str]:
    shown = paging.fitting(warnings, _WARNINGS_COST_MAX)
    return shown if len(shown) == len(warnings) else [*shown, f"There are {len(warnings) - len(shown)} more warnings."]


def _picture(sources: list[Computed], arguments: PlotArguments, other: Computed | None) -> tuple[Any, list[str]]:
    bands = arguments.bands or (None if arguments.limit_line is None else [arguments.limit_line])
    query: Query = arguments
    if cells.asks_for_cells(sources[0], query):
        if len(sources) == 1 and (arguments.kind or ("series" if query.ids else "map")) == "map":
            return cells.cell_map(sources[0], query, bands, other)
        readable, query = cells.readable([*sources, *([other] if other else [])], query)
        sources, other = list(readable[: len(sources)]), readable[-1] if other else None
    table = open_table(sources[0].result, query)
    has_records = isinstance(table.source, Records)
    kind = arguments.kind
    if kind is None:
        wants_map = has_records or arguments.at is not None or arguments.statistic or arguments.bands
        kind = "map" if wants_map and len(sources) == 1 and find_shapes(table) else "series"
    if len(sources) > 1 and (kind == "map" or has_records):
        raise Failure(Code.INVALID_ARGUMENT, "Only series of several jobs share a picture. Use minus_job_id instead.")
    if kind == "map":
        return banded_map(sources[0], query, _reduce(), bands, other)
    given = (arguments.limit_line, arguments.below, arguments.above)
    levels = sorted({level for level in given if level is not None})
    if has_records:
        return ranking_chart(sources[0], query, _reduce(), levels, other)
    return series_chart(sources, query, _reduce(), levels, other)
