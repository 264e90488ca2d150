"""Sees one claimed job through to its terminal state."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto

from ...errors import Code, Failure, StoreFull, Unavailable
from ...jobs import disk
from ...jobs.attempt import End, Outcome, check_declaration
from ...jobs.job import Executor, Job, Problem, Status
from .. import sweep_rows
from .context import Runtime, WorkerContext
from .lease import Lease
from .publication import Publication
from .slots import Slot

_MEASURE_INTERVAL_S = 1.0  # How often a job's folder is measured while the disk is full.

_NEVER_STARTED = Problem(
    Code.WORKER_LOST,
    "The worker lost the database just as it took this job. The job never ran, so it is safe to submit a new one.",
)
_SHUT_DOWN = Problem(
    Code.WORKER_LOST,
    "The worker was shut down while this job ran, and the job will not be run again. Its effects "
    "may have happened: check them before you submit a new job.",
)


class _Phase(Enum):
    """Where an execution stands. It only moves down this list, and skips RUN if the job cannot be started."""

    PREPARE = auto()  # Check that the job may still run, fill its folder and start its process.
    RUN = auto()  # Store heartbeats until all of its processes are gone.
    PUBLISH = auto()  # Clean its folder, then store its result and its terminal state.
    TIDY_UP = auto()  # Remove its folder. Another job has its slot by now.
    DONE = auto()


class Execution:
    """One job in the hands of a worker, from its claim until its end is stored.

    One thread calls `step` until that returns True. After `Unavailable` it calls again, and the phase is repeated.
    The order of the phases keeps the promise that a terminal state never describes a job with a live process.
    """

    def __init__(self, context: WorkerContext, lease: Lease, slot: Slot | None) -> None:
        self._context = context
        self._lease = lease
        self._store = lease.store
        self._workspace = lease.workspace
        self._slot = slot
        self._adopted = lease.process is not None
        self._phase = _Phase.RUN if self._adopted else _Phase.PREPARE  # An adopted job is never started again.
        self._authorised_at = context.awake_s()
        self._stop_reason: Outcome | None = None  # How the job ends if this worker stops it before it completes.
        self._publication: Publication | None = None
        self._end_overdue = False  # The store was out of reach when the job's end was to be stored.
        self._free_at_start_bytes = 0
        self._disk_measured_at = -math.inf

    @property
    def job(self) -> Job:
        """The job as this worker last stored it."""
        return self._lease.job

    @property
    def cleanup_fault(self) -> str | None:
        return self._publication.cleanup_fault if self._publication else None

    @property
    def holds_up_project(self) -> bool:
        """Whether the job's project must start no other job for now."""
        end_overdue = self._phase is _Phase.PUBLISH and self._end_overdue
        return end_overdue or self.cleanup_fault is not None

    def step(self, timeout_s: float) -> bool:
        """Go on as far as possible, waiting at most `timeout_s` for the process. Returns whether all is done."""
        if self._phase is _Phase.PREPARE:
            self._prepare()
        if self._phase is _Phase.RUN:
            self._run(timeout_s)
        if self._phase is _Phase.PUBLISH:
            self._publish()
        if self._phase is _Phase.TIDY_UP:
            self._tidy_up()
        return self._phase is _Phase.DONE

    def wake(self) -> None:
        """Have the stored job read now, as it may have been cancelled. Safe from any thread."""
        self._lease.request_renewal()
        if process := self._lease.process:
            process.wake()

    def abandon(self) -> None:
        """Stop the job, because its worker must go. Safe from any thread."""
        self._stop(Outcome(End.LOST, _SHUT_DOWN))

    def free_slot(self) -> None:
        if self._slot:
            self._slot.free()

    def _prepare(self) -> None:
        try:
            self._authorise()
            self._context.check_investigation(self._store, self.job)
            request = self.job.request
            runtime = self._context.runtime(request)
            check_declaration(request, runtime.declaration(request.tool))
            workspace = runtime.workspaces.of(self._workspace.attempt)
            self._free_at_start_bytes = workspace.free_bytes()
            inputs = sweep_rows.read_inputs(self._context.accounts.storage(self._store, self.job.project), self.job)
            workspace.prepare(request, ((file, self._renewing(content)) for file, content in inputs))
            self._lease.renew_if_due()
            self._stop_if_cancelled()
            if self._stop_reason or self._lease.lost:
                self._end_with(self._stop_reason or Outcome(End.LOST))
            else:
                self._start(runtime)
        except Unavailable:
            with suppress(Unavailable):
                self._lease.renew_if_due()  # The project's database may be up while the main one is not.
            if self._lease.left_s() > 0:
                raise
            self._end_with(Outcome(End.LOST, _NEVER_STARTED))  # Other projects' jobs are waiting for its slot.
        except Failure as failure:
            self._end_with(Outcome.failed(failure))

    def _renewing(self, content: Iterable[bytes]) -> Iterator[bytes]:
        for data in content:
            self._lease.renew_if_due()
            yield data

    def _start(self, runtime: Runtime) -> None:
        job = self.job
        assert job.executor, "a claim sets the executor"
        launcher = runtime.launchers[job.executor]
        self._lease.process = launcher.start(
            self._workspace, job.request.tool, job.limits.execution_s, self._lease.left_s()
        )
        self._phase = _Phase.RUN

    def _run(self, timeout_s: float) -> None:
        process = self._lease.process
        assert process, "this phase begins with a start or an adoption"
        if self._lease.lost and process.executor is not Executor.LOCAL:
            self._phase = _Phase.DONE  # Another worker has adopted the job, so it is not this one's to stop.
            return
        if self._stop_reason or self._lease.lost:
            process.stop()
        outcome = process.wait(timeout_s)
        if outcome is None:
            self._look_after_running_job()
        elif self._stop_reason and outcome.end is not End.COMPLETED:
            self._end_with(self._stop_reason)
        elif self._adopted and outcome == Outcome(End.STOPPED) and self.job.status is Status.RUNNING:
            self._end_with(Outcome(End.LOST))  # Nobody cancelled it. Why it was stopped went with the last worker.
        elif outcome.end is End.FAILED and self._has_filled_disk():  # A program has its own words for a full disk.
            self._end_with(Outcome(End.FAILED, disk.FILLED_DISK))
        else:
            self._end_with(outcome)

    def _look_after_running_job(self) -> None:
        self._stop_if_filling_disk()
        self._workspace.answer_requests()
        if self._lease.has_news() or self._lease.renewal_due():
            try:
                self._lease.renew()
            except StoreFull:
                if self._workspace.stop_requested():  # Its cancel could not be stored either.
                    self._stop(Outcome(End.STOPPED))
                raise
            self._stop_if_cancelled()
        if self._context.awake_s() - self._authorised_at >= self._context.heartbeat_s:
            try:
                self._authorise()
            except Unavailable:
                pass  # No job fails because its user's role could not be checked.
            except Failure as failure:
                self._stop(Outcome.failed(failure))

    def _stop_if_filling_disk(self) -> None:
        now = self._context.awake_s()
        if now - self._disk_measured_at >= _MEASURE_INTERVAL_S and disk.is_full(self._workspace.free_bytes()):
            self._disk_measured_at = now
            if self._has_filled_disk():
                self._stop(Outcome(End.FAILED, disk.FILLED_DISK))

    def _has_filled_disk(self) -> bool:
        full = disk.is_full(self._workspace.free_bytes())
        return full and disk.is_to_blame(self._workspace.used_bytes(), self._free_at_start_bytes)

    def _end_with(self, outcome: Outcome) -> None:
        self._publication = Publication(self._context, self._lease, outcome)
        self._phase = _Phase.PUBLISH

    def _publish(self) -> None:
        assert self._publication
        try:
            self._publication.store_end()
        except Unavailable:
            # Other projects need not wait for this one's database, so they may have the slot. This project may not.
            self._end_overdue = True
            self.free_slot()
            raise
        self._phase = _Phase.TIDY_UP
        self.free_slot()  # Any sooner, and more jobs than slots would show as running.

    def _tidy_up(self) -> None:
        assert self._publication
        self._publication.tidy_up()
        self._phase = _Phase.DONE

    def _authorise(self) -> None:
        self._authorised_at = self._context.awake_s()
        self._context.authorise(self.job)

    def _stop_if_cancelled(self) -> None:
        if self.job.status is Status.CANCEL_REQUESTED:
            self._stop(Outcome(End.STOPPED))

    def _stop(self, reason: Outcome) -> None:
        """Begin to stop the job. Of several reasons, the first counts."""
        if self._stop_reason is None:
            self._stop_reason = reason
        if process := self._lease.process:
            process.stop()
