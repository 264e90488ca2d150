"""A job and its parts. These values are stored: give a new field a default, and rename none."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import attrs

from ..access import Caller, Role, role_to_submit
from ..clock import Uptime
from ..errors import Code, Effect
from ..sweeps.state import Collecting, Member, Sweep

STOP_GRACE_S = 3.0  # The time from SIGTERM to SIGKILL.
GUARD_SLACK_S = 1.0  # The time for the guard to notice a lapsed lease, and for SIGKILL to land.


class Status(StrEnum):
    """Where a job is in its life cycle. `lifecycle.TRANSITIONS` lists the ways from one to another."""

    QUEUED = "queued"
    RUNNING = "running"
    CANCEL_REQUESTED = "cancel_requested"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"


OPEN = (Status.QUEUED, Status.RUNNING, Status.CANCEL_REQUESTED)
NO_LIMIT = 2**62  # For a store to list or count all the jobs of a `Selection`.


class Executor(StrEnum):
    """Where a job's processes run."""

    LOCAL = "local"  # The job's processes end with its worker, or with its lease.
    SLURM = "slurm"  # They outlive both, and the next worker picks them up.


@attrs.frozen
class Limits:
    """How long a job may wait and run, and how long its result is kept."""

    queue_s: float
    execution_s: float
    retention_s: float


@attrs.frozen
class Input:
    """A file that is known by its content: a job's input, a saved file or a picture of evidence."""

    path: str  # Absolute, as at submission.
    sha256: str
    size: int
    kept: bool  # False if release 0.1.0 found it too big to store. The job then copies the original, if unchanged.

    @property
    def is_folder(self) -> bool:
        """A folder that is an argument, or an empty one in it, is an input of no bytes whose path ends in a slash."""
        return self.path.endswith("/")


@attrs.frozen
class Problem:
    """Why a job did not succeed, as an error code and a message."""

    code: Code
    message: str


@attrs.frozen
class Progress:
    """A running job's latest report of how far it is."""

    fraction: float | None
    message: str


@attrs.frozen
class WriteReceipt:
    """The record that project data was written: what, by which job, and on whose approval."""

    kind: str
    name: str
    digest: str
    job_id: str  # The job that wrote. A repeat of the write carries the first job's receipt.
    user: str
    approved_by: str
    written_at: datetime


@attrs.frozen(kw_only=True)
class Request:
    """What a job is to compute. Two requests with one operation id must agree on it."""

    tool: str
    arguments: Mapping[str, Any]
    inputs: tuple[Input, ...] = ()
    investigation_id: str | None = None
    declaration: str | None = None  # A digest of how a team's own calculation was declared. A retry may differ in it.
    write_digest: str | None = None  # The approved preview, where the job is to write project data.
    setup: str | None = None  # Names the submitter's declarations and variables, which the store never holds.
    sweep_digest: str | None = None  # Stands for a sweep's arguments, which may be too long to be kept whole.
    collecting: Collecting | None = None  # For the member of a sweep.

    @property
    def role(self) -> Role:
        """The role that it takes, both to submit this and to have it run."""
        return role_to_submit(writes=bool(self.write_digest))


@attrs.frozen(kw_only=True)
class Job:
    """One queued calculation, from its submission until long after its end. It is run at most once."""

    id: str
    caller: Caller
    role: Role  # The caller's role at submission. It is kept for audits, and no decision rests on it.
    request: Request
    operation_id: str | None
    limits: Limits
    created_at: datetime
    updated_at: datetime
    created_uptime: Uptime | None = None  # By this the machine's sleep is left out of the time in the queue.
    approved_by: str | None = None
    status: Status = Status.QUEUED
    started_at: datetime | None = None
    finished_at: datetime | None = None
    executor: Executor | None = None
    generation: int = 0  # Raised whenever a worker takes the job, which fences out the one before.
    lease_expires_at: datetime | None = None
    progress: Progress | None = None
    log_bytes: int = 0
    problem: Problem | None = None
    cleanup_fault: str | None = None
    receipt: WriteReceipt | None = None
    has_partial: bool = False  # It has not succeeded, and its files, or a sweep's rows, were stored.
    has_interim: bool = False  # What it published as it ran is stored, and nothing has taken the place of that yet.
    purged: bool = False  # Its result and log have expired. The worker removes what is left of them.
    sweep: Sweep | None = None  # It is a sweep, and so has no process, lease or generation of its own.
    member: Member | None = None  # It is a part of a sweep.

    @property
    def project(self) -> str:
        return self.caller.project

    @property
    def open(self) -> bool:
        return self.status in OPEN

    @property
    def queue_expires_at(self) -> datetime:
        """The earliest time at which it can time out in the queue. `expiry` adds the machine's sleep."""
        return self.created_at + timedelta(seconds=self.limits.queue_s)

    @property
    def retained_until(self) -> datetime | None:
        """A part of a sweep has no such time, because it is kept as long as the sweep."""
        if self.finished_at is None or self.member:
            return None
        return self.finished_at + timedelta(seconds=self.limits.retention_s)

    @property
    def due_at(self) -> datetime | None:
        """When the job next needs attention for a deadline: its queue limit, lease or retention. Stores index this."""
        if self.status is Status.QUEUED:
            return self.queue_expires_at
        if self.lease_expires_at:
            return self.lease_expires_at + timedelta(seconds=STOP_GRACE_S + GUARD_SLACK_S)
        if self.awaits_slot:
            return self.updated_at + timedelta(seconds=self.limits.queue_s)
        may_have_output = self.generation > 0 or self.sweep is not None
        return self.retained_until if may_have_output and not self.purged else None

    @property
    def awaits_slot(self) -> bool:
        """Whether it is queued, or is a sweep that has begun and has no job running."""
        is_between_jobs = self.status is Status.RUNNING and self.sweep is not None and not self.sweep.open_jobs
        return self.status is Status.QUEUED or is_between_jobs

    def due(self, now: datetime) -> bool:
        return self.due_at is not None and self.due_at <= now

    @property
    def result_available(self) -> bool:
        return self.status is Status.SUCCEEDED and not self.purged

    @property
    def partial_available(self) -> bool:
        return (self.has_partial or self.has_interim) and not self.purged

    @property
    def awaits_partial(self) -> bool:
        """Whether its files may still be stored. A reader can mark a job interrupted before any worker sees them."""
        return self.status is Status.INTERRUPTED and not self.has_partial and not self.purged

    @property
    def effect(self) -> Effect:
        """Whether the job has done its work. A write commits with the job's success, so there it is always known."""
        if self.status is Status.SUCCEEDED:
            return Effect.APPLIED
        harmless = self.started_at is None or self.request.write_digest is not None
        return Effect.NOT_APPLIED if harmless and not self.open else Effect.UNKNOWN

    @property
    def error(self) -> Problem | None:
        """What callers are told is wrong. A failed clean-up comes first, because it holds up the project."""
        if self.cleanup_fault is None:
            return self.problem
        earlier = f" The job itself ended with {self.problem.code}: {self.problem.message}" if self.problem else ""
        return Problem(
            Code.CLEANUP_FAILED,
            f"Clean-up failed: {self.cleanup_fault} No other job of this project starts until that is put "
            f"right; the worker keeps trying.{earlier}",
        )


@attrs.frozen
class Selection:
    """A filter for the jobs of a project. A job must match every field that is given."""

    project: str
    user: str | None = None
    statuses: tuple[Status, ...] | None = None
    operation_id: str | None = None
    fingerprint: str | None = None
    sweep_id: str | None = None  # Without it, no part of any sweep matches.
    investigation_id: str | None = None
    submitted_before: str | None = None  # A job's id.
