"""A tool for each calculation: one that queues a job, one that answers within the call, or one that writes."""

import logging
from itertools import islice
from typing import Any

import attrs

from ...domain.arguments import argument
from ...domain.jobs.admission import Terms
from ...domain.jobs.idempotency import operation_id
from ...domain.results import paging
from ...domain.results.reader import Excerpt, Result
from ...domain.services.calculations import CalculationCall
from ...domain.services.jobs import Receipt
from ...domain.writes import Preview
from ...ports.calculation import Calculation
from .context import ToolContext
from .definition import Call, Reply, Tool, in_thread
from .pages import PartArguments
from .views import POLL_AFTER_MS

_PREVIEW_COST_MAX = paging.DATA_COST_MAX * 3 // 4  # Leaves room for the lists of files.
_PICTURES_MAX = 3
_log = logging.getLogger(__name__)


@attrs.frozen(kw_only=True, slots=False)
class RunOption:
    """The option that makes a calculation part of an investigation."""

    run_id: str | None = argument("If in an investigation.", default=None)


@attrs.frozen(kw_only=True, slots=False)
class DirectOptions(RunOption, PartArguments):
    """The options of a calculation that is answered within the call."""


@attrs.frozen(kw_only=True, slots=False)
class QueueOptions(RunOption):
    """The options of a queued calculation."""

    request_id: str | None = argument("New; reuse only to retry.", default=None)


@attrs.frozen(kw_only=True, slots=False)
class WriteOptions(QueueOptions):
    """The options of a calculation that writes project data."""

    dry_run: bool = True
    preview_digest: str | None = None


@attrs.frozen
class CalculationTool:
    """Offers one calculation as a tool, and puts the service's answers into the form of replies."""

    context: ToolContext
    calculation: Calculation

    def tool(self) -> Tool:
        calculation = self.calculation
        if calculation.writes:
            options = WriteOptions
            answer = self._write
            usage = " Previews first: show the user. Only a person can approve the write."
        elif calculation.queued:
            options = QueueOptions
            answer = self._submit
            usage = " Queued: then get_calculation_result."
        else:
            options = DirectOptions
            answer = self._answer
            usage = ""
        return Tool(
            name=calculation.name,
            description=calculation.description + usage,
            toolset=calculation.toolset,
            arguments=calculation.arguments,
            options=options,
            answer=in_thread(answer),
            read_only=not calculation.queued,
            destructive=calculation.is_declared,
            open_world=calculation.is_declared,
            queued=calculation.queued,
            slow=calculation.writes or not calculation.queued,
        )

    def _submit(self, arguments: Any, call: Call) -> Reply:
        operation = operation_id(call.options.request_id, call.origin.call_id)
        receipt = self.context.calculations.submit(self._call(arguments, call), self._terms(), operation)
        return receipt_reply(self.context, receipt)

    def _answer(self, arguments: Any, call: Call) -> Reply:
        options: DirectOptions = call.options

        def read(result: Result) -> Excerpt:
            excerpt = options.of(result)
            if not options.is_overview or options.offset:
                return excerpt
            return attrs.evolve(excerpt, images=tuple(image for _, image in islice(result.images(), _PICTURES_MAX)))

        excerpt, evidence_id = self.context.calculations.answer(self._call(arguments, call), lambda: call.left_s, read)
        if self.calculation.guide and options.is_overview:
            excerpt.data["guide"] = self.calculation.guide
        if evidence_id and options.is_overview:
            excerpt.data["evidence_id"] = evidence_id
        return attrs.evolve(Reply.of(excerpt), illustrated=options.is_overview)

    def _write(self, arguments: Any, call: Call) -> Reply:
        options: WriteOptions = call.options
        calculations = self.context.calculations
        if options.dry_run:
            return _preview_reply(*calculations.preview(self._call(arguments, call), lambda: call.left_s))
        request_id = operation_id(options.request_id)
        receipt = calculations.submit_write(
            self._call(arguments, call), self._terms(), request_id, options.preview_digest
        )
        return receipt_reply(self.context, receipt)

    def _call(self, arguments: Any, call: Call) -> CalculationCall:
        return CalculationCall(call.caller, self.calculation, arguments, call.options.run_id)

    def _terms(self) -> Terms:
        return self.context.current_settings().terms(self.calculation)


def receipt_reply(context: ToolContext, receipt: Receipt) -> Reply:
    job = receipt.job
    fields = {"job_id": job.id, "project": job.project, "user": job.caller.user, "repeated": receipt.repeated}
    _log.info("job submitted", extra={"fields": fields})
    data = context.report_on(job) | {"poll_after_ms": POLL_AFTER_MS, "repeated": receipt.repeated}
    data["next"] = "Not a result yet. Call get_calculation_result with wait_seconds=50."
    if receipt.repeated:
        data["next"] += " This is the job of an earlier, equal call. To run it anew, give a new request_id."
    if receipt.twin:
        data["same_as_open_job"] = receipt.twin.id
        data["next"] += " Another open job has the same arguments: cancel one if you did not mean to run both."
    return Reply("task", data)


def _preview_reply(preview: Preview, warnings: Any) -> Reply:
    draft = preview.draft
    content: Any = draft.content
    if paging.cost(content) + paging.cost(warnings) >= _PREVIEW_COST_MAX:
        content = f"Too long for a reply: `forebay approve {preview.key}` shows it."
    data = {
        "preview_digest": preview.key,
        "kind": draft.kind,
        "name": draft.name,
        "content": content,
        "files": draft.files,
        "inputs": preview.request.inputs,
        "warnings": warnings,
        "approved": preview.approved_by is not None,
        "next": "Nothing is written yet. Show this to the user. To write, repeat with dry_run=false, preview_digest "
        "and a request_id: once a person has approved, that queues the write.",
    }
    return Reply("preview", data)
