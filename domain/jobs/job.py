"""What is known of a job. These values are stored: give a new field a default, and rename none."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import attrs

from ..access import Caller, Role
from ..errors import Code, Effect

STOP_GRACE_S = 3.0  # From SIGTERM to SIGKILL.
GUARD_SLACK_S = 1.0  # For the guard to notice a lapsed lease, and for SIGKILL to land.


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    CANCEL_REQUESTED = "cancel_requested"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"


OPEN = (Status.QUEUED, Status.RUNNING, Status.CANCEL_REQUESTED)


class Executor(StrEnum):
    LOCAL = "local"  # The job's processes end with its worker, or with its lease.
    SLURM = "slurm"  # They outlive both, and the next worker picks them up.


@attrs.frozen
class Limits:
    queue_s: float
    execution_s: float
    retention_s: float


@attrs.frozen
class Input:
    path: str  # Absolute, as at submission.
    sha256: str
    size: int
    kept: bool  # False: too big to keep, so the job reads it in place and fails if it has changed.


@attrs.frozen
class Problem:
    code: Code
    message: str


@attrs.frozen
class Progress:
    fraction: float | None
    message: str


@attrs.frozen
class WriteReceipt:
    kind: str
    name: str
    digest: str
    job_id: str  # The job that wrote. A repeat of the write carries the first job's receipt.
    user: str
    approved_by: str
    written_at: datetime


@attrs.frozen(kw_only=True)
class Request:
    """What was asked for. Two requests with one operation id must agree on all of this."""

    tool: str
    arguments: Mapping[str, Any]
    inputs: tuple[Input, ...] = ()
    investigation_id: str | None = None
    declaration: str | None = None  # A digest of how a team's own calculation was declared. A retry may differ in it.
    write_digest: str | None = None  # The approved preview, where the job is to write project data.

    @property
    def role(self) -> Role:
        """The role that it takes, both to submit this and to have it run."""
        return Role.EDITOR if self.write_digest else Role.ANALYST


@attrs.frozen(kw_only=True)
class Job:
    id: str
    caller: Caller
    role: Role  # The caller's at submission: a note for audits, never the ground for a decision.
    request: Request
    operation_id: str | None
    limits: Limits
    created_at: datetime
    updated_at: datetime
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
    purged: bool = False  # Its result and log have been deleted.

    @property
    def project(self) -> str:
        return self.caller.project

    @property
    def open(self) -> bool:
        return self.status in OPEN

    @property
    def queue_expires_at(self) -> datetime:
        return self.created_at + timedelta(seconds=self.limits.queue_s)

    @property
    def retained_until(self) -> datetime | None:
        return self.finished_at and self.finished_at + timedelta(seconds=self.limits.retention_s)

    @property
    def due_at(self) -> datetime | None:
        """When time alone next calls for a change. Stores index this."""
        if self.status is Status.QUEUED:
            return self.queue_expires_at
        if self.lease_expires_at:
            return self.lease_expires_at + timedelta(seconds=STOP_GRACE_S + GUARD_SLACK_S)
        return self.retained_until if self.generation and not self.purged else None

    def due(self, now: datetime) -> bool:
        return self.due_at is not None and self.due_at <= now

    @property
    def result_available(self) -> bool:
        return self.status is Status.SUCCEEDED and not self.purged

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
    """The jobs of a project that match every field that is given."""

    project: str
    user: str | None = None
    statuses: tuple[Status, ...] | None = None
    operation_id: str | None = None
    fingerprint: str | None = None
    investigation_id: str | None = None
