"""Follows one job on the cluster, from its submission until nothing of it is left."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import attrs

from ....domain.jobs.attempt import End, Outcome
from ....domain.jobs.job import GUARD_SLACK_S, STOP_GRACE_S, Executor, Progress
from ....ports.processes import Workspace
from ..orphans import Orphans
from . import endings
from .batch_folder import BatchFolder
from .commands import ListedJob, Slurm, SlurmError

_FOLDER_POLL_S = 0.25
_QUICK_POLLS_S = 10.0  # Slurm is polled quickly for this long while a job ends. A dead node takes longer.
# Slurm gives these reasons at first for anything amiss with the partition, so a better one may follow.
_PROVISIONAL_REASONS = ("PartitionConfig", "PartitionNodeLimit")
_QUEUED_STATES = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT")


@attrs.frozen(kw_only=True)
class Timeouts:
    """How long to wait for what may yet make a job's end clearer."""

    arrival_s: float = 15.0  # For a submission that got no answer to show up.
    guard_s: float = STOP_GRACE_S + 2 * GUARD_SLACK_S  # For a guard that Slurm has lost sight of to stop its job.
    cache_s: float = 90.0  # For a file that is known to be written. NFS caches a folder for up to 60 s by default.
    # For the scheduler, which runs at least once a minute, to correct a job's first reason for waiting.
    first_reason_s: float = 150.0


def name_of(workspace: Workspace) -> str:
    return f"forebay-{workspace.attempt.job_id}"


class SlurmJob:
    """A job that runs as a Slurm batch job.

    The methods of the port touch only the job's folder. The executor's polling thread calls `advance` or
    `on_controller_down`, which alone run Slurm's commands and decide the outcome.
    """

    executor: Literal[Executor.SLURM] = Executor.SLURM

    def __init__(self, workspace: Workspace, timeouts: Timeouts, poll_soon: Callable[[], None]) -> None:
        self.name = name_of(workspace)
        self._folder = BatchFolder(workspace.path)
        self._timeouts = timeouts
        self._poll_soon = poll_soon
        self._orphans: Orphans | None = None
        self._woken = threading.Event()
        self._waiting_message = "Being submitted to Slurm."
        self._title = "The Slurm job"  # How messages refer to it.
        self._stopping = self._folder.asked_to_stop()
        self._arrived = False  # Whether the controller is known to have received it.
        self._had_begun = False  # As of the previous poll, and so surely before Slurm was last asked.
        self._requeued = False
        self.is_new = self._folder.unsent()  # It is still to be sent, and this worker has not tried to.
        self._refusal: str | None = None  # Why Slurm would never start it.
        self._queued_since: float | None = None  # When Slurm was first seen to keep it waiting.
        self._ending_since: float | None = None
        self._gone_since: float | None = None  # When Slurm was first seen to run it no longer.
        self.outcome = self._folder.conclusion()
        if self.outcome is None and not (self._folder.unsent() or self._folder.sent()):
            # Its worker died before it had written the batch script.
            with suppress(OSError):
                if self._folder.withdraw():
                    self.outcome = endings.not_received()

    def wait(self, timeout_s: float) -> Outcome | None:
        deadline = time.monotonic() + timeout_s
        while self.outcome is None:
            if self._stopping or self._folder.ended():
                self._ending_since = self._ending_since or time.monotonic()
                if time.monotonic() - self._ending_since < _QUICK_POLLS_S:
                    self._poll_soon()
            left_s = deadline - time.monotonic()
            if left_s <= 0 or self._woken.wait(min(left_s, _FOLDER_POLL_S)):
                self._woken.clear()
                break
        if self.outcome is None or self._folder.ended():
            return self.outcome
        # Its guard was killed. Only Slurm can clear another node, but what is left on this one can be found.
        if self._orphans is None:
            self._orphans = Orphans(self._folder.path)
        all_gone = self._orphans.stop(max(deadline - time.monotonic(), 0))
        return self.outcome if all_gone else None

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        if not self._stopping and self.outcome is None:
            self._folder.ask_to_stop()  # The guard obeys this even while the controller is down.
            self._stopping = True
            self._poll_soon()

    def waiting(self) -> Progress | None:
        if self.outcome or self.ran_s() is not None:
            return None
        return Progress(None, self._waiting_message)

    def ran_s(self) -> float | None:
        return self._folder.ran_s()

    def advance(self, slurm: Slurm, listed: list[ListedJob]) -> None:
        """Act on what the controller has just said. Of a job that `is_new` it need not have been asked."""
        was_new, self.is_new = self.is_new, False
        # A revoked record says only that another cluster has the job. Failing that cluster's word, the guard's counts.
        telling = [job for job in listed if job.state != endings.REVOKED]
        if telling or self._folder.ended():
            listed = telling
        live = [job for job in listed if job.state not in endings.ENDED_STATES]
        job = next(iter(live or listed), None)
        if job:
            self._arrived = True
            self._title = f"Slurm job {job.id}"
        if live:
            self._gone_since = None
            self._follow(slurm, live[0])
        elif not self._folder.path.exists():  # Another worker has seen it through.
            self._conclude(Outcome(End.LOST))
        elif self._folder.unsent() and not job:
            self._send(slurm)
        elif not was_new:  # If another worker has sent it meanwhile, only the next poll can tell.
            self._conclude(self._ending(job.state if job else None))
        self._had_begun = self.ran_s() is not None

    def on_controller_down(self, error: SlurmError) -> None:
        """Do what can be done without the controller. Its silence says nothing about the job."""
        self.is_new = False
        self._waiting_message = f"Waiting for Slurm, which cannot be reached: {error}"
        if self._stopping and self._folder.unsent() and self._folder.withdraw():
            self._conclude(Outcome(End.STOPPED))
        elif self._folder.ended() and not self._folder.may_have_steps():
            outcome = self._folder.outcome()
            if outcome and outcome.end is not End.LOST:
                self._conclude(self._ending(None))

    def _send(self, slurm: Slurm) -> None:
        if self._stopping and self._folder.withdraw():
            self._conclude(Outcome(End.STOPPED))
            return
        if (options := self._folder.take_options()) is None:
            return
        try:
            slurm.submit(self.name, options, self._folder.script, self._folder.output)
            self._arrived = True
            self._waiting_message = "Waiting in Slurm."
        except SlurmError as error:
            if error.not_sent:
                self._folder.return_options()
            if error.not_sent or error.unanswered:
                raise
            if self._folder.withdraw():  # This makes "never ran" true, whatever sbatch meant.
                self._conclude(endings.refused(str(error)))

    def _follow(self, slurm: Slurm, job: ListedJob) -> None:
        """Look after a job that Slurm still has waiting or running, and cancel it there if it must not go on."""
        reason = f": {job.reason}" if job.state in _QUEUED_STATES and job.reason != "None" else ""
        self._waiting_message = f"Waiting in Slurm as job {job.id}{reason}."
        if job.state in _QUEUED_STATES:
            if self._had_begun:
                self._requeued = True
            self._queued_since = self._queued_since or time.monotonic()
            queued_s = time.monotonic() - self._queued_since
            too_early = job.reason in _PROVISIONAL_REASONS and queued_s < self._timeouts.first_reason_s
            if not too_early and (refusal := endings.why_never_starts(job.reason)) and self._folder.withdraw():
                self._refusal = refusal
        if (self._stopping or self._requeued or self._refusal) and job.state != "COMPLETING":
            with suppress(OSError):  # A full disk must not prevent the cancel.
                self._folder.withdraw()
            slurm.cancel(self.name)

    def _ending(self, state: str | None) -> Outcome | None:
        """How a job ended that Slurm no longer runs. Returns None while that may yet become clearer."""
        self._gone_since = self._gone_since or time.monotonic()
        gone_s = time.monotonic() - self._gone_since
        if not self._arrived and self.ran_s() is None and gone_s < self._timeouts.arrival_s:
            return None
        ran = not self._folder.withdraw()
        outcome = self._folder.outcome() if self._folder.ended() else None
        if ran and outcome is None:
            if state == "COMPLETED" and gone_s < self._timeouts.cache_s:  # The guard exits with 0 only after writing.
                return None
            self._folder.recall()
            if gone_s < self._timeouts.guard_s:
                return None
        return self._explain(state, ran, outcome)

    def _explain(self, state: str | None, ran: bool, outcome: Outcome | None) -> Outcome:
        """Weigh what Slurm says against the `outcome` that the job's guard reported."""
        if self._refusal:
            return endings.refused(self._refusal)
        output = self._folder.output_end()
        cause = endings.REQUEUED if self._requeued else endings.cause(state, output)
        if self._stopping and (cause == "CANCELLED" or not ran):
            return Outcome(End.STOPPED)
        # Slurm signals all of a job's processes at once, so one may report that as a fault, or even as success.
        if cause:
            return endings.ended_by(cause, self._title, ran)
        if not ran:
            return endings.not_launched(self._title, output) if state else endings.not_received()
        if outcome and outcome.end is not End.LOST:
            return outcome
        if outcome and self._stopping:
            return Outcome(End.STOPPED)
        return endings.cut_short(self._title, output)

    def _conclude(self, outcome: Outcome | None) -> None:
        if outcome:
            self._folder.conclude(outcome)
            self.outcome = outcome
            self._woken.set()
