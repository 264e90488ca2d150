"""The tools that show and cancel jobs."""

import attrs

from ...domain.arguments import argument
from ...domain.jobs.job import Status
from ...domain.results import paging
from .context import ToolContext
from .definition import Call, Reply, Tool, Toolset
from .dispatcher import ALWAYS_OFFERED
from .pages import JobArguments, OffsetArguments, WaitArguments
from .results import result_tools

_JOBS_PER_PAGE_MAX = 100


@attrs.frozen(kw_only=True)
class LogArguments(JobArguments):
    """The arguments of get_calculation_log."""

    offset: int = argument("In bytes.", default=0, minimum=0)


@attrs.frozen(kw_only=True)
class JobListArguments(OffsetArguments):
    """The arguments of list_calculation_jobs."""

    run_id: str | None = None
    status: Status | None = None
    limit: int = argument(default=20, minimum=1)


def job_tools(context: ToolContext) -> list[Tool]:
    jobs = context.app.jobs
    offered = Toolset(ALWAYS_OFFERED)

    @offered.tool(
        "A job's status and progress. Repeat while it is queued, running or cancel_requested. An interrupted job "
        "may have had effects, and is never run again.",
        WaitArguments,
        read_only=True,
    )
    async def get_calculation_job(arguments: WaitArguments, call: Call) -> Reply:
        return Reply("task", await context.waiter.wait(call, arguments.job_id, arguments.wait_seconds))

    @offered.tool(
        "Your jobs, newest first. After a lost reply, look here before you submit again.",
        JobListArguments,
        read_only=True,
    )
    def list_calculation_jobs(arguments: JobListArguments, call: Call) -> Reply:
        found, total = jobs.list(
            call.caller, arguments.status, min(arguments.limit, _JOBS_PER_PAGE_MAX), arguments.offset, arguments.run_id
        )
        if any(job.open for job in found):
            context.ensure_worker()
        if any(job.purged for job in found):
            context.free_space(call.caller)
        shown = paging.fitting(context.listed(found))
        return Reply("result", shown, paging.page_of(arguments.offset, arguments.limit, total, len(shown)))

    @offered.tool("Cancel a job. It undoes nothing.", JobArguments, repeatable=True, destructive=True)
    def cancel_calculation_job(arguments: JobArguments, call: Call) -> Reply:
        return Reply("task", context.report_on(jobs.cancel(call.caller, arguments.job_id)))

    @offered.tool("What a job has printed, also while it runs.", LogArguments, read_only=True)
    def get_calculation_log(arguments: LogArguments, call: Call) -> Reply:
        return Reply("result", *jobs.log(call.caller, arguments.job_id, arguments.offset))

    return [*offered.tools, *result_tools(context)]
