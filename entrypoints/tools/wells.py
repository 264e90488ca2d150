"""The tools for well paths and their completions in ResInsight."""

from typing import Any

import attrs

from ...domain.arguments import argument
from ...domain.results import paging
from ...domain.services.sessions.service import Sessions
from ...domain.sessions.camera import Point
from ...domain.sessions.references import Reference
from ...domain.sessions.wells import Perforation
from ..sessions import wells_of
from .cases import CaseArguments
from .definition import Call
from .pages import OffsetArguments, page_reply
from .session_support import MAKES_STALE, SessionTools, project_reply

_ADDED_COST_MAX = 4000  # What `project_reply` leaves room for.


@attrs.frozen(kw_only=True)
class AddWellArguments(CaseArguments):
    """The arguments of add_well_path."""

    name: str | None = argument("Up to 8 characters.", default=None)
    targets: list[Point] | None = argument("[x, y, depth], from the top.", default=None)
    path: str | None = argument("Or a file of X Y TVD MD.", default=None)

    def __attrs_post_init__(self) -> None:
        designs = self.path is None
        if (self.name is not None, self.targets is not None) != (designs, designs):
            raise ValueError("give either name and targets, or path")


@attrs.frozen(kw_only=True, slots=False)
class WellArguments:
    """The argument that names a well path."""

    well: Reference = argument("Its reference.")


@attrs.frozen(kw_only=True)
class TrajectoryArguments(OffsetArguments, WellArguments):
    """The arguments of read_well_trajectory."""

    step: float = 50.0


@attrs.frozen(kw_only=True)
class PerforateArguments(WellArguments):
    """The arguments of perforate_well."""

    start_md: float
    end_md: float
    diameter: float = argument("In m or ft.")
    skin: float = 0.0


@attrs.frozen(kw_only=True)
class CompletionsArguments(CaseArguments):
    """The arguments of export_completions."""

    wells: list[Reference] = argument("Their references.")
    path: str
    group: str | None = None
    overwrite: bool = False


def offer_well_tools(tools: SessionTools) -> None:
    @tools.tool(
        f"Design a well from sea level through targets, or import one, in the case's units. {MAKES_STALE}",
        AddWellArguments,
    )
    def add_well_path(given: AddWellArguments, sessions: Sessions, _: Call) -> Any:
        if given.path is None:
            done = wells_of(sessions).design(given.case, given.name or "", given.targets or [])
        else:
            done = wells_of(sessions).import_paths(given.case, given.path)
        return project_reply(done.state, wells=paging.fitting(map(attrs.asdict, done.value), _ADDED_COST_MAX))

    @tools.tool("A well path's x, y, tvd and md.", TrajectoryArguments, read_only=True)
    def read_well_trajectory(given: TrajectoryArguments, sessions: Sessions, _: Call) -> Any:
        return page_reply(list(map(attrs.asdict, wells_of(sessions).trajectory(given.well, given.step))), given.offset)

    @tools.tool("Open an interval of a well path, by measured depth.", PerforateArguments)
    def perforate_well(given: PerforateArguments, sessions: Sessions, _: Call) -> Any:
        perforation = Perforation(given.start_md, given.end_md, given.diameter, given.skin)
        return {"perforations": wells_of(sessions).perforate(given.well, perforation)}

    @tools.tool(
        "Write perforated wells' WELSPECS and COMPDAT to a file. INCLUDE it in SCHEDULE, add the wells' controls, "
        "and raise WELLDIMS.",
        CompletionsArguments,
        destructive=True,
    )
    def export_completions(given: CompletionsArguments, sessions: Sessions, _: Call) -> Any:
        done = wells_of(sessions).export_completions(
            given.case, given.wells, given.path, group=given.group, overwrite=given.overwrite
        )
        shown = paging.fitting(map(attrs.asdict, done.connections), paging.DATA_COST_MAX // 2)
        return {"path": done.path, "total_connections": len(done.connections), "connections": shown}
