"""What a worker last said of itself, so that callers can be told why a job is not starting."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import ClassVar

import attrs

from ..access import EVERYWHERE


@attrs.frozen
class WorkerReport:
    """The stored record in which the supervising worker says where it runs and what holds it up."""

    KIND: ClassVar[str] = "worker"
    scope = EVERYWHERE
    key = "supervisor"

    seen_at: datetime
    host: str
    pid: int
    setup: str  # A digest of its version and of the settings that bear on jobs.
    draining: bool  # It finishes its running jobs, and claims no more.
    projects: tuple[str, ...] | None  # The projects that it serves. None stands for all.
    blocked: Mapping[str, str]  # Why a project gets no claims; under EVERYWHERE, why none does.
    unreachable: Mapping[str, str]  # Why a project's database cannot be used.
    started_at: datetime | None = None  # When it first reported.
    lease_s: float = 30.0  # It reports several times within this.

    def silence(self, now: datetime) -> str | None:
        """What to tell callers if the worker has not reported for a whole lease, though it may hold its lock."""
        if now - self.seen_at <= timedelta(seconds=self.lease_s):
            return None
        return (
            f"The worker (process {self.pid} on {self.host}) has not reported for "
            f"{(now - self.seen_at).total_seconds():.0f} s, and until it does no job starts and no result is stored. "
            "If that process is suspended, resume it. If the store's disk is full, free some space. Otherwise end "
            "the process, so that another worker can start."
        )


def why_not_starting(report: WorkerReport | None, project: str, setup: str) -> str | None:
    """Why the running worker may not start a project's queued job, or None if it has only to wait its turn."""
    if report is None:
        return None
    if reason := report.blocked.get(EVERYWHERE) or report.blocked.get(project) or report.unreachable.get(project):
        return f"The worker is starting no jobs of this project. {reason}"
    if report.draining:
        return "The worker is finishing its running jobs before it stops. This job starts under the next one."
    if report.projects is not None and project not in report.projects:
        return "The worker does not serve this project. The administrator must add it to WORKER_PROJECTS."
    if report.setup != setup:
        return "The worker runs with another version or other settings than this server. Restart the older one."
    return None
