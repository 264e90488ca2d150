"""The three ways to call a calculation: queue it as a job, answer it within the call, or preview its write."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from ..access import Caller, Role, RoleTo, role_to_submit
from ..errors import Code, Failure
from ..investigations.investigation import investigation_of
from ..jobs.admission import Terms
from ..jobs.idempotency import Operation
from ..jobs.job import Input, Request
from ..results.reader import Result
from ..writes import Preview, draft_of
from .files import Files, StagedInputs
from .investigations import Investigations
from .jobs import Jobs, Receipt, Submission
from .writes import Writes

if TYPE_CHECKING:
    from ...ports.calculation import Calculation
    from ...ports.direct_runs import DirectRuns

T = TypeVar("T")
TimeLeft = Callable[[], float]  # The seconds until the caller stops waiting. Copying the inputs uses some of them.
Admitting = Callable[[], AbstractContextManager[str | None]]  # Surrounds an admission, and gives its `Request.setup`.


@attrs.frozen
class CalculationCall:
    """Who calls which calculation, with which parsed arguments."""

    caller: Caller
    calculation: Calculation
    arguments: Any
    run_id: str | None = None  # The investigation run that this is for.


@attrs.frozen(kw_only=True)
class Calculations:
    """Turns a call into a job or an answer: it authorises the caller, takes the input files and builds the request."""

    files: Files
    jobs: Jobs
    writes: Writes
    investigations: Investigations
    direct_runs: Callable[[], DirectRuns]  # Called only when needed, because most servers' calls are queued.
    admitting: Admitting = nullcontext

    def submit(self, call: CalculationCall, terms: Terms, operation_id: Operation) -> Receipt:
        """Queue a job, or find the one that the operation id already has."""
        return self._submit(call, terms, operation_id, write_digest=None)

    def submit_write(
        self, call: CalculationCall, terms: Terms, request_id: Operation, preview_digest: str | None
    ) -> Receipt:
        """Queue a previewed write. A host's call id will not do: the call is repeated after the approval."""
        if not (preview_digest and request_id):
            raise Failure(Code.INVALID_ARGUMENT, "dry_run=false needs the preview's preview_digest and a request_id.")
        return self._submit(call, terms, request_id, preview_digest)

    def answer(self, call: CalculationCall, time_left: TimeLeft, read: Callable[[Result], T]) -> tuple[T, str | None]:
        """Calculate now. Returns what `read` makes of the result and, in an investigation, the evidence's id."""
        with self._calculated(call, RoleTo.CALCULATE_DIRECTLY, time_left) as (request, result):
            answer = read(result)
            if call.run_id is None:
                return answer, None
            return answer, self.investigations.record_direct_result(call.caller, call.run_id, request, result)

    def preview(self, call: CalculationCall, time_left: TimeLeft) -> tuple[Preview, Any]:
        """Calculate what a write would save, and remember it for approval. Also returns the result's warnings."""
        with self._calculated(call, RoleTo.PREVIEW, time_left) as (request, result):
            return self.writes.preview(call.caller, request, draft_of(result)), result.overview()["warnings"]

    def _submit(
        self, call: CalculationCall, terms: Terms, operation_id: Operation, write_digest: str | None
    ) -> Receipt:
        with self.staging(call.caller, role_to_submit(writes=bool(write_digest))) as staged:
            request = Request(
                tool=call.calculation.name,
                arguments=staged.absolute_arguments(call.arguments),
                investigation_id=None if call.run_id is None else investigation_of(call.run_id),
                declaration=terms.declaration,
                write_digest=write_digest,
            )
            submission = Submission(
                request=request,
                limits=terms.limits,
                operation_id=operation_id,
                run_id=call.run_id,
                arguments_class=call.calculation.arguments,
            )
            try:
                inputs = staged.take(call.calculation, call.arguments)
            except Failure as failure:
                return self.jobs.repeat_or_raise(call.caller, submission, failure)
            return self.admit(call.caller, submission, inputs, staged)

    def admit(self, caller: Caller, submission: Submission, inputs: tuple[Input, ...], staged: StagedInputs) -> Receipt:
        """Queue a request with its input files."""
        with self.admitting() as setup:
            request = attrs.evolve(submission.request, inputs=inputs, setup=setup)
            submission = attrs.evolve(submission, request=request, copies=staged.copies)
            return self.jobs.submit(caller, submission, staged.content)

    @contextmanager
    def _calculated(
        self, call: CalculationCall, needed: Role, time_left: TimeLeft
    ) -> Generator[tuple[Request, Result]]:
        with self.staging(call.caller, needed) as staged:
            inputs = staged.take(call.calculation, call.arguments)
            arguments = staged.absolute_arguments(call.arguments)
            request = Request(tool=call.calculation.name, arguments=arguments, inputs=inputs)
            with self.direct_runs().run(request, staged.content, time_left()) as result:
                yield request, result

    @contextmanager
    def staging(self, caller: Caller, needed: Role) -> Generator[StagedInputs]:
        def read_scenario(name: str) -> Iterable[bytes]:
            scenario = self.writes.saved(caller, "scenario", name)
            return self.writes.content(caller, scenario.draft.files[0])

        scope = self.files.scope(caller, needed)
        with self.files.disk.spool() as spool:
            yield StagedInputs(self.files.disk, spool, scope, read_scenario, cache(partial(self.jobs.left_by, caller)))
