"""The queue as callers use it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import attrs

from ..access import Caller, Project, Role, RoleTo
from ..errors import Code, Effect, Failure, StoreFull, Unavailable
from ..investigations.investigation import check_latest, investigation_of, require_active_run
from ..jobs import admission, idempotency
from ..jobs.job import NO_LIMIT, OPEN, Input, Job, Limits, Request, Selection, Status
from ..results.paging import Page
from ..results.reader import Result
from ..stored_files import inputs_of, is_large
from ..sweeps.state import Sweep
from . import deadlines, investigations, transitions, writes
from .accounts import Accounts
from .file_storage import FileStorage
from .job_queries import FoundJob, JobQueries, QueueStatistics

if TYPE_CHECKING:
    from ...ports.store import Transaction

Content = Callable[[Input], Iterable[bytes]]  # Reads an input.


@attrs.frozen(kw_only=True)
class Submission:
    """A request that is offered to the queue, with what its admission depends on."""

    request: Request
    limits: Limits
    operation_id: idempotency.Operation = None
    run_id: str | None = None  # A run of the request's investigation.
    arguments_class: type | None = None  # It fills in the defaults that an earlier request of the tool lacks.
    copies: Mapping[str, Path] = attrs.Factory(dict[str, Path])  # Private copies of the inputs, to be taken over.
    sweep: Sweep | None = None


@attrs.frozen
class Receipt:
    """The answer to a submission: the job, which is either new or the one that a retry repeats."""

    job: Job
    repeated: bool = False
    twin: Job | None = None  # Another open job of the caller's that computes the same.


class JobResult(NamedTuple):
    """A job together with its result."""

    job: Job
    result: Result | None = None  # None unless the job has succeeded.
    is_evidence: bool = False


@attrs.frozen
class _TryAgain:
    """An admission must wait for slow work that is not done under the project's lock.

    The project's overdue jobs are to be settled, and the missing files stored.
    """

    missing_files: Sequence[Input] = ()


@attrs.frozen
class Jobs:
    """Admits, cancels and reads jobs.

    A read here first applies the deadlines that have passed, and keeps the job's investigation alive. For reads
    that change nothing, use `queries`.
    """

    accounts: Accounts
    new_id: Callable[[], str]
    open_jobs_max: int

    @property
    def queries(self) -> JobQueries:
        return JobQueries(self.accounts)

    def submit(self, caller: Caller, submission: Submission, content: Content) -> Receipt:
        """Admit a request whose files have been hashed. `Calculations.submit` builds one from a call."""
        request = submission.request
        grant = self.accounts.authorise(caller, request.role)
        store = self.accounts.stores.of(grant.project)
        paused = self.accounts.paused()
        if request.investigation_id is not None:
            investigations.renew(store, caller, request.investigation_id)
        storage = self.accounts.storage(store, caller.project)
        holder = storage.new_holder()  # It holds the files that are stored here, until the job does.
        to_store: Sequence[Input] = storage.lost(request.inputs)
        has_stored = False
        settled = False
        try:
            while True:
                has_stored = has_stored or bool(to_store)
                _store_inputs(storage, holder, to_store, submission, content)
                with store.transaction() as tx:
                    outcome = self._try_to_admit(
                        tx, storage, caller, grant.role, submission, paused=paused, settled=settled
                    )
                    if isinstance(outcome, Receipt):
                        if has_stored:
                            tx.release(holder)
                        return outcome
                deadlines.settle_project(self.accounts.stores, store, caller.project)
                settled = True
                to_store = outcome.missing_files
        except Failure:
            if has_stored:
                with suppress(Unavailable), store.transaction() as tx:  # Failing that, the references expire.
                    tx.lock_project(caller.project)
                    tx.release(holder)
            raise

    def repeat_or_raise(self, caller: Caller, submission: Submission, unreadable: Failure) -> Receipt:
        """The first job of a retry whose files can no longer be read, if it matches in all else."""
        request = submission.request
        with self.accounts.store_for(caller, request.role).transaction() as tx:
            first = self._first_try(tx, caller, submission, tx.now())
        if not isinstance(first, Job) or not idempotency.same_but_for_files(
            first.request, request, submission.arguments_class
        ):
            raise unreadable
        if idempotency.may_be_reused(submission.operation_id):  # It may as well be a new call, with a faulty file.
            message = f"{unreadable.message} If this call is a retry, it has job {first.id} already."
            raise Failure(unreadable.code, message, unreadable.effect)
        return Receipt(self.get(caller, first.id), repeated=True)

    def cancel(self, caller: Caller, job_id: str) -> Job:
        """Ask for a job to be cancelled. One that has ended, or is already being cancelled, stays as it is."""
        found = self._current(caller, job_id)
        try:
            return _cancel(found)
        except StoreFull:  # This very job may be what keeps the disk full.
            with_processes = self.queries.open_parts(found) if found.job.sweep else [found.job]
            asked = [self.accounts.stores.leftovers.ask_to_stop(job) for job in with_processes]
            if not any(asked):
                raise
        try:
            return _cancel(found)
        except StoreFull as error:
            message = "The job is being stopped, but the store's disk is too full to record that. Free some space."
            raise Unavailable(message, Effect.UNKNOWN) from error

    def get(self, caller: Caller, job_id: str) -> Job:
        return self._current(caller, job_id).job

    def list(
        self, caller: Caller, status: Status | None, limit: int, offset: int, run_id: str | None = None
    ) -> tuple[list[Job], int | None]:
        """A page of the caller's jobs, newest first, and their number unless there are very many more."""
        store = self.accounts.store_for(caller, RoleTo.READ)
        deadlines.settle_project(self.accounts.stores, store, caller.project)
        investigation_id = None
        if run_id is not None:
            investigation_id = investigation_of(run_id)
            investigation, _ = investigations.renew(store, caller, investigation_id)
            check_latest(investigation, run_id)
        return self.queries.list(caller, status, limit, offset, investigation_id)

    def result(self, caller: Caller, job_id: str) -> JobResult:
        """Read a job's result. In an investigation, its owner's reading is what makes it evidence."""
        found = self._current(caller, job_id)
        job = found.job
        result = self.queries.result(found)
        if result is None or job.request.investigation_id is None or job.caller != caller:
            return JobResult(job, result)
        is_evidence = investigations.archive(
            self.accounts.storage(found.store, job.project), caller, job.id, job.request, result
        )
        return JobResult(job, result, is_evidence)

    def partial_result(self, caller: Caller, job_id: str) -> Result | None:
        """What a job has that has not succeeded, or None if it has nothing. It is never evidence."""
        return self.queries.partial_result(self._current(caller, job_id))

    def left_by(self, caller: Caller, job_id: str, *, while_running: bool = False) -> Result:
        """A job's whole or partial result, to take files from. That makes no evidence. Raises `Failure` if none."""
        found = self._current(caller, job_id)
        job = found.job
        result = self.queries.result(found)
        if result is None and (while_running or job.sweep or not job.open):
            result = self.queries.partial_result(found)
        if result is None:
            advice = "Wait for it to end." if job.open else "It left none."
            if job.open and job.has_interim:
                advice += " With partial=true you can read or export its values so far."
            raise Failure(Code.INVALID_ARGUMENT, f"Job {job.id} has no files, since it is {job.status}. {advice}")
        return result

    def log(self, caller: Caller, job_id: str, offset: int) -> tuple[str, Page]:
        return self.queries.log(self._current(caller, job_id), offset)

    def statistics(self, project: Project) -> QueueStatistics:
        stores = self.accounts.stores
        deadlines.settle_project(stores, stores.of(project), project.name)
        return self.queries.statistics(project)

    def _current(self, caller: Caller, job_id: str) -> FoundJob:
        found = self.queries.find(caller, job_id)
        if (investigation_id := found.job.request.investigation_id) and found.job.caller == caller:
            investigations.keep_alive(found.store, caller, investigation_id)
        if overdue := _overdue_parts(found):
            for part in overdue:
                deadlines.settle(self.accounts.stores, found.store, part)
            found = self.queries.find(caller, job_id)
        if not found.job.due(found.read_at):
            return found
        return attrs.evolve(found, job=deadlines.settle(self.accounts.stores, found.store, found.job))

    def _try_to_admit(
        self,
        tx: Transaction,
        storage: FileStorage,
        caller: Caller,
        role: Role,
        submission: Submission,
        *,
        paused: bool,
        settled: bool,
    ) -> Receipt | _TryAgain:
        """Make every check under the project's lock, and insert the job if nothing is left to prepare."""
        request = submission.request
        tx.lock_project(caller.project)
        now = tx.now()

        first = self._first_try(tx, caller, submission, now)
        if isinstance(first, Job):
            idempotency.check_repeat(first, submission.operation_id, request, submission.arguments_class)
            if first.due(now) and not settled:
                return _TryAgain()
            return Receipt(first, repeated=True)

        open_jobs = tx.count(Selection(caller.project, statuses=OPEN), self.open_jobs_max)
        if open_jobs and not settled and tx.due(caller.project, now, 1):
            return _TryAgain()  # Jobs that have timed out must not count against the cap.
        admission.check_room(open_jobs, self.open_jobs_max, paused)
        job = self._new_job(tx, caller, role, submission, first, now)

        # Files are looked at last, so that a refused job leaves none in the store.
        if missing := storage.missing(tx, request.inputs):
            return _TryAgain(missing)
        storage.refer(tx, inputs_of(job.id), request.inputs)

        twin = _open_twin(tx, caller, request) if open_jobs else None
        tx.insert(job)
        tx.announce(job)
        return Receipt(job, twin=twin)

    def _first_try(self, tx: Transaction, caller: Caller, submission: Submission, now: datetime) -> Job | str | None:
        def job_with(operation_id: str) -> Job | None:
            return _newest(tx, Selection(caller.project, caller.user, operation_id=operation_id))

        uptime = self.accounts.stores.uptime()
        return idempotency.first_try(
            submission.operation_id, submission.request, submission.arguments_class, job_with, now, uptime
        )

    def _new_job(
        self,
        tx: Transaction,
        caller: Caller,
        role: Role,
        submission: Submission,
        operation_id: str | None,
        now: datetime,
    ) -> Job:
        """Raises `Failure` if the request's run is no longer active, or its write is not approved."""
        if submission.run_id is not None:
            investigation = investigations.find(tx, caller, investigation_of(submission.run_id))
            require_active_run(investigation, submission.run_id, now)
        return Job(
            id=self.new_id(),
            caller=caller,
            role=role,
            request=submission.request,
            operation_id=operation_id,
            limits=submission.limits,
            created_at=now,
            updated_at=now,
            created_uptime=self.accounts.stores.uptime(),
            approved_by=writes.approver(tx, caller.project, submission.request, now),
            sweep=submission.sweep,
            has_partial=submission.sweep is not None and submission.sweep.rows > 0,
        )


def _cancel(found: FoundJob) -> Job:
    with found.store.transaction() as tx:
        return transitions.cancel(tx, found.job)


def _overdue_parts(found: FoundJob) -> list[Job]:
    """The open jobs of a sweep whose leases have lapsed."""
    sweep = found.job.sweep
    if sweep is None or not sweep.open_jobs:
        return []
    with found.store.transaction() as tx:
        return [job for job in tx.due(found.job.project, found.read_at, NO_LIMIT) if job.id in sweep.open_jobs]


def _store_inputs(
    storage: FileStorage, holder: str, files: Sequence[Input], submission: Submission, content: Content
) -> None:
    storage.put_small((file for file in files if not is_large(file.size)), content, storage.pending(holder))
    for file in (file for file in files if is_large(file.size)):
        if source := submission.copies.get(file.path):
            # Syncing takes longest. If the process is killed during it, the store has not heard of the file yet.
            with storage.folder.syncing(source, lambda: None):
                pass
        storage.put(file, content(file), storage.pending(holder), source)


def _open_twin(tx: Transaction, caller: Caller, request: Request) -> Job | None:
    return _newest(tx, Selection(caller.project, caller.user, OPEN, fingerprint=idempotency.fingerprint(request)))


def _newest(tx: Transaction, selection: Selection) -> Job | None:
    jobs = tx.jobs(selection, 1)
    return jobs[0] if jobs else None
