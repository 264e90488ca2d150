"""Every change to a job is an event, and goes through `advance`."""

from datetime import datetime, timedelta
from typing import Any

import attrs

from ..errors import Code
from ..sweeps.state import Sweep
from .attempt import End, Outcome
from .job import OPEN, Executor, Job, Problem, Progress, Status, WriteReceipt


@attrs.frozen
class Claimed:
    """A worker takes a queued job."""

    executor: Executor
    lease_s: float


@attrs.frozen
class Adopted:
    """A new worker takes over a job from one that is gone."""

    lease_s: float


@attrs.frozen
class CancelRequested:
    """The job's owner asks for it to be cancelled."""


@attrs.frozen
class QueueDeadlinePassed:
    """The job has waited for as long as it may."""

    deadline: datetime
    reason: str | None = None  # What kept the worker from starting it. None if no worker was at work.


@attrs.frozen
class Purged:
    """The job's result and log have reached the end of their retention."""


@attrs.frozen
class CleanupRetried:
    """The worker has tried again to clean up after a job that has ended."""

    fault: str | None


@attrs.frozen
class PartialStored:
    """The worker has stored the files of a job that was marked interrupted without it."""


@attrs.frozen
class SweepAdvanced:
    """One of a sweep's jobs has started or ended."""

    sweep: Sweep
    progress: Progress


@attrs.frozen
class Heartbeat:
    """The worker renews its lease, and passes on the job's progress."""

    generation: int
    lease_s: float
    progress: Progress | None
    log_bytes: int
    ran_s: float | None = 0.0  # How long ago it began to run. None while it waits on a cluster.
    has_interim: bool = False  # What the job has published is stored with this heartbeat.


@attrs.frozen
class Ended:
    """The job's attempt is over. This is reported only once its processes are gone."""

    generation: int
    outcome: Outcome
    cleanup_fault: str | None = None
    receipt: WriteReceipt | None = None
    started: bool = True  # False if it is certain that no process was started.
    has_partial: bool = False


Event = (
    Claimed
    | Adopted
    | CancelRequested
    | QueueDeadlinePassed
    | Purged
    | CleanupRetried
    | PartialStored
    | SweepAdvanced
    | Heartbeat
    | Ended
)

# An event stands here by its class, except for `Ended`, which stands by its kind of end. A missing pair is refused.
TRANSITIONS: dict[tuple[Status, type[Event] | End], Status] = {
    (Status.QUEUED, Claimed): Status.RUNNING,
    (Status.QUEUED, CancelRequested): Status.CANCELLED,
    (Status.QUEUED, QueueDeadlinePassed): Status.TIMED_OUT,
    (Status.QUEUED, SweepAdvanced): Status.RUNNING,
    (Status.RUNNING, SweepAdvanced): Status.RUNNING,
    (Status.RUNNING, Heartbeat): Status.RUNNING,
    (Status.RUNNING, Adopted): Status.RUNNING,
    (Status.RUNNING, CancelRequested): Status.CANCEL_REQUESTED,
    (Status.RUNNING, End.COMPLETED): Status.SUCCEEDED,
    (Status.RUNNING, End.FAILED): Status.FAILED,
    (Status.RUNNING, End.LIMIT_REACHED): Status.TIMED_OUT,
    (Status.RUNNING, End.STOPPED): Status.CANCELLED,
    (Status.RUNNING, End.LOST): Status.INTERRUPTED,  # Never QUEUED: it may have had effects.
    (Status.CANCEL_REQUESTED, SweepAdvanced): Status.CANCEL_REQUESTED,
    (Status.CANCEL_REQUESTED, Heartbeat): Status.CANCEL_REQUESTED,
    (Status.CANCEL_REQUESTED, Adopted): Status.CANCEL_REQUESTED,
    # Whoever was told "cancel_requested" never finds that a result was published or a write made after all.
    (Status.CANCEL_REQUESTED, End.COMPLETED): Status.CANCELLED,
    (Status.CANCEL_REQUESTED, End.FAILED): Status.CANCELLED,
    (Status.CANCEL_REQUESTED, End.LIMIT_REACHED): Status.CANCELLED,
    (Status.CANCEL_REQUESTED, End.STOPPED): Status.CANCELLED,
    (Status.CANCEL_REQUESTED, End.LOST): Status.INTERRUPTED,
    (Status.INTERRUPTED, PartialStored): Status.INTERRUPTED,
    **{(ended, event): ended for ended in Status if ended not in OPEN for event in (Purged, CleanupRetried)},
}

LOST = Problem(
    Code.WORKER_LOST,
    "The worker was lost while this job ran, and the job will not be run again. Its effects may have "
    "happened: check them before you submit a new job.",
)


class Refused(Exception):
    """Raised when an event does not apply, because its sender has lost the job or the job has moved on."""


def allows(job: Job, event: type[Event]) -> bool:
    return (job.status, event) in TRANSITIONS


def advance(job: Job, event: Event, now: datetime) -> Job:
    """The job after an event. Raises `Refused` if the event does not apply."""
    if isinstance(event, Heartbeat | Ended) and event.generation != job.generation:
        raise Refused(f"Job {job.id} is at generation {job.generation}, not {event.generation}.")
    kind = event.outcome.end if isinstance(event, Ended) else type(event)
    status = TRANSITIONS.get((job.status, kind))
    if status is None:
        raise Refused(f"Job {job.id} is {job.status}, so {type(event).__name__} does not apply.")
    fields = _fields_set_by(job, event, now)
    if isinstance(event, Claimed | Adopted | Heartbeat):
        fields["lease_expires_at"] = now + timedelta(seconds=event.lease_s)
    if job.open and status not in OPEN:
        # Retention counts from this time, so a clock that is set back just now must not shorten it.
        finished_at = event.deadline if isinstance(event, QueueDeadlinePassed) else max(now, job.created_at)
        fields |= {"finished_at": finished_at, "lease_expires_at": None}
    return attrs.evolve(job, status=status, updated_at=now, **fields)


def _fields_set_by(job: Job, event: Event, now: datetime) -> dict[str, Any]:
    """The fields that the event sets."""
    started_at = job.started_at
    match event:
        case Claimed():
            started_at = now if event.executor is Executor.LOCAL else None  # A cluster starts it in its own time.
            return {"generation": job.generation + 1, "executor": event.executor, "started_at": started_at}
        case Adopted():
            return {"generation": job.generation + 1}
        case SweepAdvanced():
            return {
                "started_at": started_at or now,
                "sweep": event.sweep,
                "progress": event.progress,
                "has_partial": event.sweep.rows > 0,
            }
        case Heartbeat():
            if started_at is None and event.ran_s is not None:
                started_at = max(job.created_at, now - timedelta(seconds=event.ran_s))
            return {
                "started_at": started_at,
                "progress": event.progress,
                "log_bytes": event.log_bytes,
                "has_interim": job.has_interim or event.has_interim,
            }
        case Ended():
            if started_at is None and event.outcome == Outcome(End.LOST):
                started_at = job.updated_at  # Nobody saw it start, but it may have run at any time since then.
            succeeds = TRANSITIONS[job.status, event.outcome.end] is Status.SUCCEEDED
            return {
                "started_at": started_at if event.started else None,
                "problem": _problem(job, event.outcome),
                "cleanup_fault": event.cleanup_fault,
                "receipt": event.receipt,
                "has_partial": event.has_partial,
                "has_interim": job.has_interim and not (event.has_partial or succeeds),
            }
        case QueueDeadlinePassed():
            reason = event.reason or "No worker was running. Check with `forebay doctor`, then submit a new job."
            message = f"This job was not started within {job.limits.queue_s:g} s, and it never ran. {reason}"
            return {"problem": Problem(Code.QUEUE_TIMEOUT, message)}
        case Purged():
            return {"purged": True}
        case CleanupRetried():
            return {"cleanup_fault": event.fault}
        case PartialStored():
            return {"has_partial": True, "has_interim": False}
        case CancelRequested():
            return {}


def _problem(job: Job, outcome: Outcome) -> Problem | None:
    if outcome.end is End.LOST:
        return outcome.problem or LOST
    if job.status is Status.CANCEL_REQUESTED:
        return None
    if outcome.end is End.LIMIT_REACHED:
        return outcome.problem or Problem(
            Code.EXECUTION_TIMEOUT,
            f"The job was stopped at its execution limit of {job.limits.execution_s:g} s. "
            "Make it smaller, or ask the administrator for a higher limit.",
        )
    return outcome.problem
