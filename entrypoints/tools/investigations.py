"""The tools that start, keep and finish investigations."""

from functools import partial

import attrs

from ...domain.arguments import argument
from ...domain.investigations.investigation import LEASE_S, Conclusion
from ...domain.jobs.idempotency import operation_id
from ...domain.results.reader import Result
from ...domain.services.investigations import Dated
from .context import ToolContext
from .definition import Call, Reply, Tool, Toolset
from .pages import PartArguments
from .saved import exported
from .views import investigation_view


@attrs.frozen(kw_only=True, slots=False)
class LeaseArguments:
    """The argument that sets the length of a run's lease."""

    lease_seconds: float = argument("Idle limit; at most 24 h.", default=LEASE_S, minimum=1, maximum=LEASE_S)


@attrs.frozen(kw_only=True, slots=False)
class StartArguments(LeaseArguments):
    """The arguments of start_investigation."""

    question: str
    request_id: str | None = argument("New; reuse only to retry.", default=None)


@attrs.frozen(kw_only=True, slots=False)
class InvestigationArguments:
    """The argument that names an investigation."""

    investigation_id: str


@attrs.frozen(kw_only=True, slots=False)
class ResumeArguments(InvestigationArguments, LeaseArguments):
    """The arguments of resume_investigation."""


@attrs.frozen(kw_only=True, slots=False)
class RunArguments:
    """The argument that names an investigation's run."""

    run_id: str


@attrs.frozen(kw_only=True, slots=False)
class NoteArguments(RunArguments):
    """The arguments of save_investigation_progress."""

    notes: str | None = None


@attrs.frozen(kw_only=True)
class LookupArguments:
    """The arguments of get_investigation."""

    investigation_id: str | None = None


def investigation_tools(context: ToolContext) -> list[Tool]:
    investigations = context.app.investigations
    offered = Toolset("investigations")
    tool = partial(offered.tool, repeatable=True)

    @tool(
        "Begin an inquiry that ends in a report. Pass its run_id to each calculation: the results that you read "
        "become evidence.",
        StartArguments,
        repeatable=False,
    )
    def start_investigation(arguments: StartArguments, call: Call) -> Reply:
        operation = operation_id(arguments.request_id, call.origin.call_id)
        return _reply(investigations.start(call.caller, arguments.question, arguments.lease_seconds, operation))

    @tool("After LEASE_EXPIRED, go on with a new run_id.", ResumeArguments)
    def resume_investigation(arguments: ResumeArguments, call: Call) -> Reply:
        return _reply(investigations.resume(call.caller, arguments.investigation_id, arguments.lease_seconds))

    @tool("Add a note, and renew the lease.", NoteArguments)
    def save_investigation_progress(arguments: NoteArguments, call: Call) -> Reply:
        return _reply(investigations.note(call.caller, arguments.run_id, arguments.notes))

    @tool(
        "End an investigation for good, once its jobs have ended. Each finding cites the evidence_id of results "
        "that you have read.",
        Conclusion,
        options=RunArguments,
    )
    def finish_investigation(conclusion: Conclusion, call: Call) -> Reply:
        return _reply(investigations.conclude(call.caller, call.options.run_id, conclusion))

    @tool(
        "An investigation's status, notes and evidence; without an id, a list.",
        LookupArguments,
        options=PartArguments,
        read_only=True,
    )
    def get_investigation(arguments: LookupArguments, call: Call) -> Reply:
        if arguments.investigation_id is None:
            answer = {"investigations": [investigation_view(*dated) for dated in investigations.all(call.caller)]}
            path = "/investigations"
        else:
            (investigation, now), evidence = investigations.get(call.caller, arguments.investigation_id)
            path = ""
            answer = investigation_view(investigation, now) | {
                "evidence_ids": {one.id: one.request.tool for one in evidence},
                "conclusion": investigation.conclusion,
                "notes": investigation.notes,
                "runs": investigation.runs,
                "evidence": {one.id: one for one in evidence},
            }
        part: PartArguments = call.options
        return Reply.of(Result.of(answer).excerpt(part.data_path or path, part.offset, part.limit))

    @tool("Export a finished investigation as an HTML page.", InvestigationArguments, slow=True)
    def export_investigation_report(arguments: InvestigationArguments, call: Call) -> Reply:
        return exported(context, call, "report", arguments.investigation_id, None)

    return offered.tools


def _reply(dated: Dated) -> Reply:
    investigation, now = dated
    return Reply("result", investigation_view(investigation, now))
