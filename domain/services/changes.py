"""Steps that callers and the worker both take on a store."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

from ..jobs import blobs
from ..jobs.job import Executor, Input, Job, Status
from ..jobs.lifecycle import Event, Purged, QueueDeadlinePassed, WorkerLost, advance

if TYPE_CHECKING:
    from ...ports.store import Store, Stores, Transaction

Piece = tuple[str, int, bytes]  # Blob name, offset, data.

_DUE_BATCH = 200


def apply(tx: Transaction, job: Job, event: Event, now: datetime) -> Job:
    """Advance a job that `tx` has locked."""
    changed = advance(job, event, now)
    tx.save(changed)
    if changed.status not in (job.status, Status.RUNNING):  # Nobody waits for a job to start.
        tx.announce(changed)
    return changed


def locked(tx: Transaction, job_id: str) -> Job:
    job = tx.lock(job_id)
    assert job is not None, "jobs are never deleted"
    return job


def settle(stores: Stores, store: Store, job: Job) -> Job:
    """Do what time alone has made due for a job."""
    if not job.open:
        discard(store, blobs.result_of(job.id), blobs.log_of(job.id))
    elif job.status is not Status.QUEUED and (job.executor is not Executor.LOCAL or stores.main.supervised()):
        return job  # Only a worker can tell whether its processes are gone.
    with store.transaction() as tx:
        current, now = locked(tx, job.id), tx.now()
        if current.status is not job.status or not current.due(now):
            return current
        if current.status is Status.QUEUED:
            return apply(tx, current, QueueDeadlinePassed(), now)
        return apply(tx, current, WorkerLost(current.generation) if current.open else Purged(), now)


def settle_project(stores: Stores, store: Store, project: str) -> list[Job]:
    """Settle every job that is due, and return those that only a worker can settle."""
    while True:
        with store.transaction() as tx:
            due = tx.due(project, tx.now(), _DUE_BATCH)
        left = [job for job in due if settle(stores, store, job) == job]
        if len(due) < _DUE_BATCH or len(left) == len(due):
            return left


def batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    source = iter(pieces)
    while batch := list(islice(source, blobs.PIECES_PER_TRANSACTION)):
        yield batch


def cut(name: str, offset: int, data: bytes) -> list[Piece]:
    starts = range(0, len(data), blobs.PIECE_BYTES)
    return [(name, offset + start, data[start : start + blobs.PIECE_BYTES]) for start in starts]


def has_file(tx: Transaction, project: str, file: Input) -> bool:
    """Pieces go in in order, so a file whose last byte is there is whole."""
    return not (file.kept and file.size) or bool(tx.read(blobs.files_of(project), file.sha256, file.size - 1, 1))


def store_file(store: Store, project: str, file: Input, content: Iterable[bytes]) -> None:
    """Whoever stores a file cuts it at the same places: each part but the last is a whole number of pieces."""
    for batch in batches(_pieces(file.sha256, content)):
        with store.transaction() as tx:
            for piece in batch:
                tx.put_piece(blobs.files_of(project), *piece)


def _pieces(name: str, content: Iterable[bytes]) -> Iterator[Piece]:
    offset = 0
    for data in content:
        yield from cut(name, offset, data)
        offset += len(data)


def read_file(store: Store, project: str, file: Input) -> Iterator[bytes]:
    step = blobs.PIECE_BYTES * blobs.PIECES_PER_TRANSACTION
    for offset in range(0, file.size if file.kept else 0, step):
        with store.transaction() as tx:
            data = tx.read(blobs.files_of(project), file.sha256, offset, step)
        yield data


def discard(store: Store, *owners: str) -> None:
    deleted = 0
    for owner in owners:
        count = blobs.PIECES_PER_TRANSACTION
        while count == blobs.PIECES_PER_TRANSACTION:
            with store.transaction() as tx:
                count = tx.delete_pieces(owner, blobs.PIECES_PER_TRANSACTION)
            deleted += count
    if deleted > 2:  # A small result's space is simply used again.
        store.reclaim()
