"""Reads jobs as they are stored, and changes nothing.

`Jobs` adds the effects that a tool call has: it applies deadlines, renews leases and archives evidence.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from typing import TYPE_CHECKING

import attrs

from ..access import EVERYWHERE, Caller, Project, RoleTo
from ..errors import Code, Failure
from ..jobs.job import NO_LIMIT, Job, Selection, Status
from ..jobs.log import PACKED_TAIL_BYTES_MAX, LogTail, page_of_log
from ..jobs.worker_status import WorkerReport
from ..results import blobs, interim, paging
from ..results.paging import Page
from ..results.reader import Result
from ..sweeps import rows
from . import sweep_rows
from .accounts import Accounts

if TYPE_CHECKING:
    from ...ports.store import Store, Transaction

RECENT_JOBS = 500  # Waiting and running times are taken from this many of a project's latest jobs.
SEARCHED_MAX = 1000  # One page of a search looks through so many jobs, which keeps a live list quick.
_COUNTED_AHEAD = 1000  # A list's total is exact up to this far past the page, which keeps lists quick.


@attrs.frozen
class FoundJob:
    """A job that its caller may read, with the store that holds it."""

    job: Job
    store: Store
    read_at: datetime  # On the store's clock.


@attrs.frozen(kw_only=True)
class JobFilter:
    """Which jobs a person wants to see."""

    statuses: tuple[Status, ...] | None = None
    user: str | None = None  # Only a lead can choose.
    text: str = ""  # Each of its words must be in the job's id, tool, user, operation id or arguments.
    before: str | None = None  # Only jobs that were submitted before the one with this id.


@attrs.frozen
class JobPage:
    """Some jobs, and where to look for more."""

    jobs: list[Job]
    next_before: str | None  # None if there are no older ones.


@attrs.frozen(kw_only=True)
class QueueStatistics:
    """How many jobs a project has, and how long they wait and run."""

    counts: Mapping[Status, int]
    oldest_queued_s: float  # Zero when no job is queued.
    waits_s: Sequence[float]  # From submission to start.
    runs_s: Sequence[float]  # From start to end.


@attrs.frozen
class JobQueries:
    """Reads of jobs, results and logs that have no side effects."""

    accounts: Accounts

    def find(self, caller: Caller, job_id: str) -> FoundJob:
        """A job that the caller may read. Any other is refused as if it did not exist."""
        grant = self.accounts.authorise(caller, RoleTo.READ)
        store = self.accounts.stores.of(grant.project)
        with store.transaction() as tx:
            job = tx.job(job_id)
            now = tx.now()
        if job is None or not grant.reaches(caller, job.caller):
            raise Failure(
                Code.NOT_FOUND,
                f"You have no job {job_id!r:.80}. list_calculation_jobs shows the ones you have.",
            )
        return FoundJob(job, store, now)

    def list(
        self, caller: Caller, status: Status | None, limit: int, offset: int, investigation_id: str | None = None
    ) -> tuple[list[Job], int | None]:
        """A page of the jobs that the caller may read, newest first, and their number unless very many follow."""
        grant = self.accounts.authorise(caller, RoleTo.READ)
        user = None if grant.oversees and investigation_id is None else caller.user
        statuses = None if status is None else (status,)
        selection = Selection(caller.project, user, statuses, investigation_id=investigation_id)
        counted_max = offset + limit + _COUNTED_AHEAD
        with self.accounts.stores.of(grant.project).transaction() as tx:
            total = tx.count(selection, counted_max + 1)
            jobs = tx.jobs(selection, limit, offset)
        return jobs, (total if total <= counted_max else None)

    def browse(self, caller: Caller, wanted: JobFilter, limit: int) -> JobPage:
        """A page of the jobs that the caller may read, newest first. It stays in place as new jobs arrive."""
        store, selection = self._visible(caller, wanted)
        selection = attrs.evolve(selection, submitted_before=wanted.before)
        words = wanted.text.casefold().split()
        batch = SEARCHED_MAX if words else limit + 1
        with store.transaction() as tx:
            read = tx.jobs(selection, batch)
        matches = [job for job in read if _mentions(job, words)]
        if len(matches) > limit:
            return JobPage(matches[:limit], matches[limit - 1].id)
        return JobPage(matches, read[-1].id if len(read) == batch else None)

    def count(self, caller: Caller, wanted: JobFilter, limit: int) -> int:
        """How many of the caller's jobs have the filter's statuses and user, counting no further than `limit`."""
        store, selection = self._visible(caller, wanted)
        with store.transaction() as tx:
            return tx.count(selection, limit)

    def _visible(self, caller: Caller, wanted: JobFilter) -> tuple[Store, Selection]:
        grant = self.accounts.authorise(caller, RoleTo.READ)
        user = wanted.user if grant.oversees else caller.user
        return self.accounts.stores.of(grant.project), Selection(caller.project, user, wanted.statuses)

    def queue_positions(self, jobs: Sequence[Job]) -> dict[str, int]:
        """By id, each queued job's place among those of its project, from 1, if their users take turns.

        The jobs are of one project, newest first.
        """
        queued = [job for job in reversed(jobs) if job.status is Status.QUEUED]
        if not queued:
            return {}
        project = queued[0].project
        with self.accounts.stores.of(self.accounts.project(project)).transaction() as tx:
            rounds: dict[str, int] = {}
            for user in {job.caller.user for job in queued}:
                rounds |= _own_jobs_ahead(tx, [job for job in queued if job.caller.user == user])
            waiting = {
                user: tx.count(Selection(project, user, (Status.QUEUED,)), max(rounds.values()) + 1)
                for user in tx.waiting_users(project)
            }
        return {job.id: _position(job.caller.user, rounds[job.id], waiting) for job in queued}

    def open_parts(self, found: FoundJob) -> list[Job]:
        """The jobs that a sweep has open."""
        with found.store.transaction() as tx:
            return [job for job in map(tx.job, found.job.sweep.open_jobs if found.job.sweep else ()) if job]

    def result(self, found: FoundJob) -> Result | None:
        """The job's result, or None unless the job has succeeded."""
        if found.job.status is not Status.SUCCEEDED:
            return None
        _check_retained(found.job, "result")
        return Result(self._reader(found))

    def partial_result(self, found: FoundJob) -> Result | None:
        """What a job has published, with its files once it has ended, or a sweep's rows so far. None if nothing."""
        if not (found.job.has_partial or found.job.has_interim):
            return None
        _check_retained(found.job, "partial result")
        if found.job.has_interim:
            return self._interim(found)
        if found.job.sweep:
            storage = self.accounts.storage(found.store, found.job.project)
            return Result.of(rows.so_far(found.job, sweep_rows.all_rows(storage, found.job)))
        read = self._reader(found)
        return Result(lambda blob, offset, length: read(blobs.in_partial(blob), offset, length))

    def _interim(self, found: FoundJob) -> Result | None:
        """It is read whole and at once, because the worker may replace it at any moment."""
        with found.store.transaction() as tx:
            published = tx.read(blobs.log_of(found.job.id), blobs.INTERIM, 0, interim.BYTES_MAX)
            job = tx.job(found.job.id)
        if job and not job.has_interim:  # It has ended since it was found.
            return self.partial_result(attrs.evolve(found, job=job))
        if not interim.is_whole(published):
            return None
        warning = interim.STILL_RUNNING if found.job.open else interim.UNSUCCESSFUL
        return Result.of_blobs(interim.partial_blobs(published, [warning], {}))

    def _reader(self, found: FoundJob) -> Callable[[str, int, int], bytes]:
        sweep = found.job.sweep
        owner = blobs.result_of(sweep.result_job_id if sweep and sweep.result_job_id else found.job.id)
        storage = self.accounts.storage(found.store, found.job.project)
        large_file = cache(partial(storage.held, owner))

        def read(blob: str, offset: int, length: int) -> bytes:
            if blob.startswith(blobs.FILES) and (copy := large_file(blob)):
                return storage.read_copy(copy, offset, length)
            with found.store.transaction() as tx:
                return tx.read(owner, blob, offset, length)

        return read

    def log(self, found: FoundJob, offset: int) -> tuple[str, Page]:
        job = found.job
        _check_retained(job, "log")
        length = max(min(paging.TEXT_CHARACTERS_MAX, job.log_bytes - offset), 0)
        with found.store.transaction() as tx:
            data = tx.read(blobs.log_of(job.id), blobs.LOG, offset, length)
            tail = LogTail.unpack(tx.read(blobs.log_of(job.id), blobs.LOG_TAIL, 0, PACKED_TAIL_BYTES_MAX))
        return page_of_log(data, offset, job.log_bytes, tail)

    def statistics(self, project: Project) -> QueueStatistics:
        """Covers every user's jobs, and checks no role."""
        with self.accounts.stores.of(project).transaction() as tx:
            counts = {status: tx.count(Selection(project.name, statuses=(status,)), NO_LIMIT) for status in Status}
            queued = tx.jobs(Selection(project.name, statuses=(Status.QUEUED,)), NO_LIMIT)
            recent = tx.jobs(Selection(project.name), RECENT_JOBS)
            now = tx.now()
        return QueueStatistics(
            counts=counts,
            oldest_queued_s=(now - queued[-1].created_at).total_seconds() if queued else 0,
            waits_s=[(job.started_at - job.created_at).total_seconds() for job in recent if job.started_at],
            runs_s=[
                (job.finished_at - job.started_at).total_seconds()
                for job in recent
                if job.started_at and job.finished_at
            ],
        )

    def worker(self) -> WorkerReport | None:
        """What the last worker said of itself. It may have died since."""
        with self.accounts.stores.main.transaction() as tx:
            return tx.record(WorkerReport, EVERYWHERE, WorkerReport.key)


def _mentions(job: Job, words: Sequence[str]) -> bool:
    if not words:
        return True
    request = job.request
    given = [value for value in request.arguments.values() if value]
    text = f"{job.id} {request.tool} {job.caller.user} {job.operation_id or ''} {given}".casefold()
    return all(word in text for word in words)


def _own_jobs_ahead(tx: Transaction, jobs: Sequence[Job]) -> dict[str, int]:
    """For some queued jobs of one user, oldest first: how many of that user's jobs are queued before each."""

    @cache
    def ahead(index: int) -> int:
        job = jobs[index]
        queued = Selection(job.project, job.caller.user, (Status.QUEUED,), submitted_before=job.id)
        return tx.count(queued, NO_LIMIT)

    last = len(jobs) - 1
    are_consecutive = ahead(last) - ahead(0) == last  # They are, unless a list is filtered.
    return {job.id: ahead(0) + index if are_consecutive else ahead(index) for index, job in enumerate(jobs)}


def _position(owner: str, own_ahead: int, waiting: Mapping[str, int]) -> int:
    """`waiting` has each user's number of queued jobs, in the order of their turns."""
    position = own_ahead + 1
    turns = own_ahead + 1  # That each user has before this job. Those who come after its owner have one less.
    for user, count in waiting.items():
        if user == owner:
            turns -= 1
        else:
            position += min(count, turns)
    return position


def _check_retained(job: Job, what: str) -> None:
    if job.purged:
        raise Failure(
            Code.RESULT_EXPIRED,
            f"The {what} of job {job.id} was removed {job.limits.retention_s:g} s after the job ended. "
            "Nothing is recomputed: submit a new job, with a new request_id, if you need it.",
        )
