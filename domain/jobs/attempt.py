"""The one attempt that a job gets, as its folder and its processes tell of it."""

from enum import StrEnum

import attrs

from .job import Job, Problem, Status, WriteReceipt
from .lifecycle import Completed, Ending, Failed, LimitReached, Stopped, WorkerLost


@attrs.frozen
class Attempt:
    project: str
    job_id: str
    generation: int  # At the claim. An adoption raises the job's, and leaves this.

    @classmethod
    def of(cls, job: Job) -> "Attempt":
        return cls(job.project, job.id, job.generation)

    def belongs_to(self, job: Job) -> bool:
        """Whether a leftover folder can be this job's."""
        known = (job.project, job.id) == (self.project, self.job_id)
        return known and job.status is not Status.QUEUED and 0 < self.generation <= job.generation


class End(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    LIMIT_REACHED = "limit_reached"
    STOPPED = "stopped"
    LOST = "lost"


_ENDINGS: dict[End, type[Ending]] = {
    End.COMPLETED: Completed,
    End.FAILED: Failed,
    End.LIMIT_REACHED: LimitReached,
    End.STOPPED: Stopped,
    End.LOST: WorkerLost,
}


@attrs.frozen
class Outcome:
    end: End
    problem: Problem | None = None

    def event(self, generation: int, cleanup_fault: str | None, receipt: WriteReceipt | None, started: bool) -> Ending:
        return _ENDINGS[self.end](generation, self.problem, cleanup_fault, receipt, started)
