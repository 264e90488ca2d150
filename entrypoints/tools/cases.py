"""The tools for cases, views and results in ResInsight."""

import struct
from typing import Any

import attrs

from ...domain.arguments import argument
from ...domain.errors import Code, Failure
from ...domain.results import paging
from ...domain.results.reader import IMAGE_BYTES_MAX, Image, Result
from ...domain.results.writer import stored_number
from ...domain.services.sessions.service import Mutated, Sessions
from ...domain.sessions.camera import Preset
from ...domain.sessions.references import Reference
from ..sessions import cases_of
from .definition import Call, Reply
from .pages import PageArguments, page_reply
from .session_support import MAKES_STALE, ContextArguments, SessionTools, project_reply

_STEP = "From 0, the initial state; -1 is the last."


@attrs.frozen(kw_only=True)
class LoadArguments(ContextArguments):
    """The arguments of load_case."""

    path: str | None = argument(".EGRID, .GRID, .GRDECL or .ROFF.", default=None)
    job_id: str | None = None

    def __attrs_post_init__(self) -> None:
        if (self.path is None) == (self.job_id is None):
            raise ValueError("give either path or job_id")


@attrs.frozen(kw_only=True, slots=False)
class CaseArguments:
    """The argument that names a case."""

    case: Reference = argument("Its reference.")


@attrs.frozen(kw_only=True, slots=False)
class ViewArguments:
    """The argument that names a view."""

    view: Reference = argument("Its reference.")


@attrs.frozen(kw_only=True)
class SetViewArguments(ViewArguments):
    """The arguments of set_view."""

    property: str | None = argument("Such as SOIL.", default=None)
    time_step: int | None = argument(_STEP, default=None)
    camera: Preset | None = None
    z_scale: float | None = None


@attrs.frozen(kw_only=True)
class ExportViewArguments(ViewArguments):
    """The arguments of export_view."""

    width: int = argument(default=1024, minimum=64, maximum=2048)
    height: int = argument(default=768, minimum=64, maximum=2048)


@attrs.frozen(kw_only=True)
class VectorArguments(PageArguments, CaseArguments):
    """The arguments of read_summary_vector."""

    vector: str = argument("Such as FOPR or WBHP:INJ.")


@attrs.frozen(kw_only=True)
class PlotArguments(CaseArguments):
    """The arguments of plot_summary."""

    vectors: list[str] = argument("Such as FOPR or WBHP:*.")


@attrs.frozen(kw_only=True)
class StatisticsArguments(CaseArguments):
    """The arguments of read_property_statistics."""

    property: str = argument("Such as SOIL.")
    time_step: int = argument(f"{_STEP} Default -1. A static property ignores it.", default=-1)


def offer_case_tools(tools: SessionTools) -> None:
    def load_output(given: LoadArguments, sessions: Sessions, call: Call) -> Mutated[Reference]:
        jobs = tools.context.app.jobs
        job = jobs.get(call.caller, given.job_id or "")

        def result() -> Result:
            if found := jobs.result(call.caller, job.id).result:
                return found
            raise Failure(Code.INVALID_ARGUMENT, f"The job is {job.status}. Only a succeeded job has output.")

        return cases_of(sessions).load_output(given.context, job.id, result)

    @tools.tool(f"Load a case into ResInsight, from a grid file or a succeeded Flow job. {MAKES_STALE}", LoadArguments)
    def load_case(given: LoadArguments, sessions: Sessions, call: Call) -> Any:
        if given.path is None:
            done = load_output(given, sessions, call)
        else:
            done = cases_of(sessions).load(given.context, given.path)
        return project_reply(done.state, case=done.value)

    @tools.tool(f"Create a 3D view of a case. {MAKES_STALE}", CaseArguments)
    def create_view(given: CaseArguments, sessions: Sessions, _: Call) -> Any:
        done = cases_of(sessions).create_view(given.case)
        return project_reply(done.state, view=done.value)

    @tools.tool("A case's time steps, properties, vectors and extent.", CaseArguments, read_only=True)
    def describe_case(given: CaseArguments, sessions: Sessions, _: Call) -> Any:
        found = cases_of(sessions).contents(given.case)
        steps = [step.isoformat() for step in found.time_steps]
        lists = {"time_steps": steps, "properties": found.properties, "vectors": found.vectors}
        shown = {name: paging.fitting(values, paging.DATA_COST_MAX // 3) for name, values in lists.items()}
        return shown | {"totals": {name: len(values) for name, values in lists.items()}, "extent": found.extent}

    @tools.tool("Set what a view shows.", SetViewArguments)
    def set_view(given: SetViewArguments, sessions: Sessions, _: Call) -> Any:
        return cases_of(sessions).set_view(given.view, given.property, given.time_step, given.camera, given.z_scale)

    @tools.tool("A picture of a view.", ExportViewArguments, read_only=True)
    def export_view(given: ExportViewArguments, sessions: Sessions, _: Call) -> Any:
        return _picture_reply(cases_of(sessions).picture(given.view, given.width, given.height))

    @tools.tool("A picture of a case's summary vectors.", PlotArguments)
    def plot_summary(given: PlotArguments, sessions: Sessions, _: Call) -> Any:
        names, png = cases_of(sessions).plot(given.case, given.vectors)
        return _picture_reply(png, vectors=names)

    @tools.tool("A case's summary vector by date, in the deck's units.", VectorArguments, read_only=True)
    def read_summary_vector(given: VectorArguments, sessions: Sessions, _: Call) -> Any:
        found = cases_of(sessions).vector(given.case, given.vector)
        rows = [
            {"date": date.isoformat(), "value": stored_number(value)}
            for date, value in zip(found.dates, found.values, strict=True)
        ]
        return page_reply(rows, given.offset, given.limit)

    @tools.tool(
        "Statistics of a property over active cells, not weighted by volume.", StatisticsArguments, read_only=True
    )
    def read_property_statistics(given: StatisticsArguments, sessions: Sessions, _: Call) -> Any:
        chosen, statistics = cases_of(sessions).statistics(given.case, given.property, given.time_step)
        return attrs.asdict(chosen) | attrs.asdict(statistics)


def _picture_reply(png: bytes, **more: Any) -> Reply:
    if len(png) > IMAGE_BYTES_MAX:
        raise Failure(Code.TOO_LARGE, f"The picture has {len(png):,} bytes. Ask for a smaller one.")
    # ResInsight need not have used the size that was asked for, so it is read from the PNG's header.
    width, height = struct.unpack(">II", png[16:24])
    return Reply("result", {"width": width, "height": height, **more}, images=(Image("image/png", png),))
