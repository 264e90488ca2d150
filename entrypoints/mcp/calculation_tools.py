"""A tool for each calculation: one that queues a job, or one that answers within the call."""

import logging
from functools import partial
from typing import Any

import attrs

from ...adapters.files.snapshot import Snapshot
from ...domain.access import Role
from ...domain.arguments import argument
from ...domain.errors import Code, Failure
from ...domain.jobs.job import Request
from ...domain.services.jobs import Receipt, Submission
from ...ports.calculation import Calculation
from .front import Front
from .job_tools import Part
from .tool import Call, Reply, Tool, in_thread

_log = logging.getLogger(__name__)


@attrs.frozen(kw_only=True)
class Queueing:
    request_id: str | None = argument(
        "Any unique text of up to 200 characters. A repeat with the same one returns the same job.",
        default=None,
    )


def calculation_tool(front: Front, calculation: Calculation) -> Tool:
    common = partial(
        Tool, name=calculation.name, toolset=calculation.toolset, arguments=calculation.arguments
    )
    if not calculation.queued:

        async def answer(arguments: Any, call: Call) -> Reply:
            return await call.blocking(_answer, front, calculation, arguments, call, call.left_s)

        return common(
            description=calculation.description, options=Part, answer=answer, read_only=True, slow=True
        )
    return common(
        description=f"{calculation.description} Queued: returns a receipt, not a result. Wait with "
        "get_calculation_job, then read with get_calculation_result.",
        options=Queueing,
        answer=in_thread(partial(_submit, front, calculation)),
        queued=True,
    )


def _submit(front: Front, calculation: Calculation, arguments: Any, call: Call) -> Reply:
    with Snapshot(front.reach(call.caller, Role.ANALYST)) as snapshot:
        return submit(front, calculation, arguments, call, snapshot, snapshot.request(calculation, arguments))


def submit(
    front: Front, calculation: Calculation, arguments: Any, call: Call, snapshot: Snapshot, request: Request
) -> Reply:
    operation_id = call.options.request_id or call.origin.call_id
    if operation_id and (len(operation_id) > 200 or not operation_id.isprintable()):
        raise Failure(
            Code.INVALID_ARGUMENT, "A request_id or call id has at most 200 characters, all printable."
        )
    try:
        inputs = snapshot.take(calculation, arguments)
    except Failure:
        if receipt := front.app.jobs.repeat_of(call.caller, operation_id, request):
            return _receipt(front, receipt)
        raise
    submission = Submission(
        request=attrs.evolve(request, inputs=inputs),
        limits=front.settings().limits(calculation),
        operation_id=operation_id,
    )
    front.want_worker()
    return _receipt(front, front.app.jobs.submit(call.caller, submission, snapshot.content))


def _receipt(front: Front, receipt: Receipt) -> Reply:
    job = receipt.job
    _log.info(
        "job submitted",
        extra={"fields": {"job_id": job.id, "user": job.caller.user, "repeated": receipt.repeated}},
    )
    data = front.attend(job) | {"poll_after_ms": 500, "repeated": receipt.repeated}
    data["next"] = (
        "This is a receipt, not a result. Call get_calculation_job with wait_seconds=50, then get_calculation_result."
    )
    if receipt.twin:
        data["same_as_open_job"] = receipt.twin.id
        data["next"] += (
            " Another open job has the same arguments: cancel one if you did not mean to run both."
        )
    return Reply("task", data)


def _answer(front: Front, calculation: Calculation, arguments: Any, call: Call, limit_s: float) -> Reply:
    part: Part = call.options
    with Snapshot(front.reach(call.caller, Role.VIEWER)) as snapshot:
        request = attrs.evolve(
            snapshot.request(calculation, arguments), inputs=snapshot.take(calculation, arguments)
        )
        with front.app.direct.run(request, snapshot.content, limit_s) as result:
            path = "" if part.data_path == "/" else part.data_path
            excerpt = result.excerpt(path, part.offset, part.limit)
            images = excerpt.images if path or part.offset else tuple(result.images().values())
            return Reply("result", excerpt.data, excerpt.page, images)
