"""Checks every member of a sweep, and submits them as one job."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import orjson

from ..access import Caller, RoleTo
from ..arguments import map_files, parse
from ..errors import Code, Failure, Unavailable
from ..investigations.investigation import investigation_of
from ..jobs.admission import Terms
from ..jobs.idempotency import Operation, digest
from ..jobs.job import Input, Job, Request, Status
from ..sweeps import plan, state
from ..sweeps.collecting import checked
from ..sweeps.design import TOOL, SweepArguments, Variant, expand
from ..sweeps.plan import PlannedMember
from ..sweeps.state import Collecting, Sweep
from . import sweep_rows
from .calculations import Calculations
from .file_storage import FileStorage
from .files import StagedInputs
from .jobs import Receipt, Submission

if TYPE_CHECKING:
    from ...ports.calculation import Calculation


@attrs.frozen
class SweepCall:
    """Who asks for which sweep."""

    caller: Caller
    arguments: SweepArguments
    operation_id: Operation = None
    run_id: str | None = None


@attrs.frozen
class Sweeps:
    """Submits sweeps of the calculations on offer."""

    calculations: Calculations
    offered: Mapping[str, Calculation]  # By name.
    terms: Callable[[Calculation], Terms]

    def submit(self, call: SweepCall) -> Receipt:
        """Queue a sweep, or find the one that the operation id already has."""
        with self.calculations.staging(call.caller, RoleTo.SUBMIT) as staged:
            if call.arguments.retry_of:
                return self._submit_retry(call, call.arguments.retry_of, staged)
            return self._submit_new(call, staged)

    def _submit_new(self, call: SweepCall, staged: StagedInputs) -> Receipt:
        arguments = call.arguments
        collecting = Collecting(collect=checked(arguments.collect or {}), keep_results=arguments.keep_results)
        planner = _Planner(self._calculation(arguments.tool), staged)
        whole_plan = staged.add(state.PLAN, planner.lines(arguments))
        sweep = Sweep(tool=planner.calculation.name, collecting=collecting, count=arguments.count)
        # A grid's members are in the order of its keys, but the order of keys never makes a call a different one.
        members = sorted(planner.digests) if arguments.grid else planner.digests
        submission = self._submission(call, sweep, digest([sweep.tool, members, attrs.asdict(collecting)]))
        if planner.unreadable:
            return self.calculations.jobs.repeat_or_raise(call.caller, submission, planner.unreadable)
        inputs = (*planner.positions, whole_plan, staged.add(state.TO_RUN, staged.content(whole_plan)))
        return self.calculations.admit(call.caller, submission, inputs, staged)

    def _submit_retry(self, call: SweepCall, earlier_id: str, staged: StagedInputs) -> Receipt:
        """The new sweep has the plan and the files of the earlier one, and starts with the rows that succeeded."""
        jobs = self.calculations.jobs
        earlier = jobs.get(call.caller, earlier_id)
        before = _retriable(earlier)
        succeeded = before.carried + before.ended.get(Status.SUCCEEDED, 0)
        sweep = Sweep(tool=before.tool, collecting=before.collecting, count=before.count, carried=succeeded)
        submission = self._submission(call, sweep, digest(["retry", earlier_id]))
        if earlier.purged:
            message = f"The rows of sweep {earlier.id} have expired. Submit it anew."
            return jobs.repeat_or_raise(call.caller, submission, Failure(Code.RESULT_EXPIRED, message))
        storage = jobs.accounts.storage(jobs.accounts.store_for(call.caller, RoleTo.SUBMIT), earlier.project)
        own = _carry_over(storage, earlier, staged)
        inherited = [file for file in earlier.request.inputs if file.path not in staged.copies]
        return self.calculations.admit(call.caller, submission, (*inherited, *own), staged)

    def _submission(self, call: SweepCall, sweep: Sweep, identity: str) -> Submission:
        """The sweep has its tool's limits and declaration, and passes them on to its members."""
        terms = self.terms(self._calculation(sweep.tool))
        given = attrs.asdict(call.arguments, filter=lambda _, value: value is not None)
        request = Request(
            tool=TOOL,
            arguments=plan.shortened(given),
            investigation_id=None if call.run_id is None else investigation_of(call.run_id),
            declaration=terms.declaration,
            sweep_digest=identity,
        )
        return Submission(
            request=request, limits=terms.limits, operation_id=call.operation_id, run_id=call.run_id, sweep=sweep
        )

    def _calculation(self, tool: str | None) -> Calculation:
        fit = {name: one for name, one in self.offered.items() if one.queued and not one.writes}
        if tool not in fit:
            raise Failure(
                Code.INVALID_ARGUMENT,
                f"A sweep runs a queued tool that does not write, and {tool!r:.80} is none. "
                f"It takes {', '.join(fit) or 'no tool that is on offer'}.",
            )
        return fit[tool]


@attrs.define
class _Planner:
    """Checks the members, and takes each file once however many of them read it."""

    calculation: Calculation
    _staged: StagedInputs
    digests: list[str] = attrs.Factory(list[str])  # Of each member's arguments.
    positions: dict[Input, int] = attrs.Factory(dict[Input, int])
    unreadable: Failure | None = None  # The first file that could not be taken. None is tried after it.
    _taken: dict[tuple[str, ...], list[int]] = attrs.Factory(dict[tuple[str, ...], list[int]])

    def lines(self, sweep: SweepArguments) -> Iterator[bytes]:
        size = 0
        for index, variant in enumerate(expand(sweep)):
            try:
                line = self._line(index, variant)
            except Failure as failure:
                raise _of_member(index, variant, failure) from None
            size += len(line)
            plan.check_size(size, index + 1, sweep.count)
            yield line

    def _line(self, index: int, variant: Variant) -> bytes:
        parsed = parse(self.calculation.arguments, variant.arguments)
        arguments = self._staged.absolute_arguments(parsed)
        self.digests.append(digest(arguments))
        try:
            inputs = [] if self.unreadable else self._inputs(parsed)
        except Failure as failure:
            self.unreadable = _of_member(index, variant, failure)
            inputs = []
        given = plan.as_given(arguments, variant.arguments)
        return PlannedMember(index=index, parameters=variant.parameters, arguments=given, inputs=inputs).line()

    def _inputs(self, parsed: Any) -> list[int]:
        named: list[Path] = []

        def note(path: Path) -> Path:
            named.append(path)
            return path

        map_files(parsed, note)
        key = tuple(map(repr, named))  # This tells a folder from a file of the same path.
        if key not in self._taken or self.calculation.follow:  # Any argument may decide what is followed.
            files = self._staged.take(self.calculation, parsed)
            self._taken[key] = [self.positions.setdefault(file, len(self.positions)) for file in files]
        return self._taken[key]


def _of_member(index: int, variant: Variant, failure: Failure) -> Failure:
    if isinstance(failure, Unavailable):
        return failure
    message = f"Member {index} is refused, so nothing was queued. {failure.message}"
    return Failure(failure.code, f"{message} Its parameters are {variant.parameters!r:.300}.")


def _retriable(earlier: Job) -> Sweep:
    sweep = earlier.sweep
    if sweep is None:
        raise Failure(Code.INVALID_ARGUMENT, f"Job {earlier.id} is no sweep. Call {earlier.request.tool} again.")
    if earlier.open:
        raise Failure(Code.INVALID_ARGUMENT, f"Sweep {earlier.id} is {earlier.status}. Wait for it to end.")
    if earlier.status is Status.SUCCEEDED and sweep.ended.keys() <= {Status.SUCCEEDED}:
        raise Failure(Code.INVALID_ARGUMENT, f"Every member of sweep {earlier.id} has succeeded. Read its result.")
    return sweep


def _carry_over(storage: FileStorage, earlier: Job, staged: StagedInputs) -> list[Input]:
    """Stage what a retry takes from the members that succeeded, and the plan of the rest."""
    succeeded: set[int] = set()

    def good_rows() -> Iterator[bytes]:
        for row in sweep_rows.all_rows(storage, earlier):
            if row["status"] == Status.SUCCEEDED:
                succeeded.add(row["index"])
                yield plan.as_line(row)

    def details() -> Iterator[bytes]:
        for path in (state.EARLIER_DETAILS, state.DETAILS):
            yield from sweep_rows.read(storage, earlier, path)

    carried = [staged.add(state.EARLIER_ROWS, good_rows()), staged.add(state.EARLIER_DETAILS, details())]
    planned = plan.lines(sweep_rows.read(storage, earlier, state.PLAN))
    to_run = (line for line in planned if orjson.loads(line)["index"] not in succeeded)
    return [*carried, staged.add(state.TO_RUN, to_run)]
