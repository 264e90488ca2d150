"""Applies an event to a stored job. Callers and the worker both change jobs only in this way.

Locks are taken in the order project, member, sweep.
"""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from ..jobs.attempt import End, Outcome
from ..jobs.job import Job, Status
from ..jobs.lifecycle import CancelRequested, Ended, Event, SweepAdvanced, advance, allows
from ..results import blobs
from ..stored_files import inputs_of
from ..sweeps import progress
from ..sweeps.state import Sweep
from . import sweep_rows

if TYPE_CHECKING:
    from ...ports.store import Transaction


def apply(tx: Transaction, job: Job, event: Event, now: datetime) -> Job:
    """Advance a job that `tx` has locked."""
    changed = advance(job, event, now)
    ends_member = job.member is not None and job.open and not changed.open
    if ends_member:
        changed = sweep_rows.without_long_log(tx, changed)
    tx.save(changed)
    if job.has_interim and not changed.has_interim:
        tx.delete_pieces(blobs.log_of(job.id), blobs.PIECES_PER_TRANSACTION, blobs.INTERIM)
    if job.request.inputs and not (job.member or changed.open or changed.due_at):  # A member's are its sweep's.
        tx.release(inputs_of(job.id))
    if changed.status not in (job.status, Status.RUNNING):  # Nobody waits for a job to start.
        tx.announce(changed)
    if ends_member:
        _tell_sweep(tx, changed, now)
    return changed


def cancel(tx: Transaction, seen: Job) -> Job:
    """Ask for a job to be cancelled, and with a sweep its open jobs. One that has moved past that stays as it is."""
    if seen.sweep:
        tx.lock_project(seen.project)  # No member is started without this lock.
        current = tx.job(seen.id)
        for job_id in current.sweep.open_jobs if current and current.sweep else ():
            _cancel_one(tx, job_id)
    job = _cancel_one(tx, seen.id)
    return _end_sweep_if_over(tx, job, tx.now()) if job.sweep and job.open else job


def _cancel_one(tx: Transaction, job_id: str) -> Job:
    job = locked(tx, job_id)
    return apply(tx, job, CancelRequested(), tx.now()) if allows(job, CancelRequested) else job


def advance_sweep(tx: Transaction, parent: Job, sweep: Sweep, now: datetime) -> Job:
    """Store the new state of a sweep that `tx` has locked."""
    return _end_sweep_if_over(tx, apply(tx, parent, SweepAdvanced(sweep, progress.progress_of(sweep)), now), now)


def end_sweep(tx: Transaction, parent: Job, outcome: Outcome, now: datetime) -> Job:
    assert parent.sweep
    started = bool(parent.sweep.started or parent.sweep.summaries_started)
    has_partial = parent.has_partial and outcome.end is not End.COMPLETED
    return apply(tx, parent, Ended(parent.generation, outcome, started=started, has_partial=has_partial), now)


def _end_sweep_if_over(tx: Transaction, parent: Job, now: datetime) -> Job:
    outcome = progress.outcome_of(parent)
    return end_sweep(tx, parent, outcome, now) if outcome else parent


def _tell_sweep(tx: Transaction, ended: Job, now: datetime) -> None:
    assert ended.member
    parent = locked(tx, ended.member.sweep_id)
    assert parent.sweep
    if ended.member.index is None:
        advance_sweep(tx, parent, progress.after_summary(parent.sweep, ended), now)
    else:
        advance_sweep(tx, parent, sweep_rows.add_row(tx, parent.sweep, ended), now)


def locked(tx: Transaction, job_id: str) -> Job:
    """Lock a job that is known to exist."""
    job = tx.lock(job_id)
    assert job is not None, "jobs are never deleted"
    return job
