"""Stores and reads the rows of a sweep. A member's row is stored in the transaction that ends the member."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import attrs
import orjson

from ..errors import Code, Failure
from ..jobs.job import Input, Job, Status
from ..results import blobs
from ..results.reader import Result
from ..sweeps import progress, rows, state
from ..sweeps.plan import as_line, lines
from ..sweeps.rows import HAS_DETAILS, Row
from ..sweeps.state import Sweep
from . import blob_storage
from .file_storage import FileStorage

if TYPE_CHECKING:
    from ...ports.store import Transaction

_READ_BYTES = 2**18
_LOG_BYTES_MAX = 8 * 1024
_LOG_NOT_KEPT = b"This member succeeded, so its long log was not kept. A sweep with keep_results keeps it.\n"


def without_long_log(tx: Transaction, member: Job) -> Job:
    """Delete the log of a member that has just succeeded, if thousands like it would fill the disk."""
    collecting = member.request.collecting
    is_needless = member.status is Status.SUCCEEDED and collecting is not None and not collecting.keep_results
    if not is_needless or member.log_bytes <= _LOG_BYTES_MAX:
        return member
    while tx.delete_pieces(blobs.log_of(member.id), blobs.PIECES_PER_TRANSACTION):
        pass
    tx.put_piece(blobs.log_of(member.id), blobs.LOG, 0, _LOG_NOT_KEPT)
    return attrs.evolve(member, log_bytes=len(_LOG_NOT_KEPT))


def add_row(tx: Transaction, sweep: Sweep, member: Job) -> Sweep:
    """Store the row of a member that has just ended, and return its sweep's new state."""
    assert member.member
    result = _result(tx, member) if member.status is Status.SUCCEEDED else None
    try:
        row = rows.row_of(member, result)
        details = _details(tx, member) if result else b""
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        # The job could write anything into its folder, and must end all the same.
        raise Failure(
            Code.CALCULATION_FAILED, f"The job ran, but its result cannot be read ({error!r:.200})."
        ) from error
    line = as_line(row | {HAS_DETAILS: bool(details)})
    for piece in blob_storage.cut(blobs.ROWS, sweep.rows_bytes, line):
        tx.put_piece(blobs.rows_of(member.member.sweep_id), *piece)
    return progress.after_member(sweep, member, len(line), len(details), "missing" in row)


def all_rows(storage: FileStorage, parent: Job) -> Iterator[Row]:
    """The rows so far, with those that were carried over, in no order."""
    for path in (state.EARLIER_ROWS, state.ROWS):
        yield from map(orjson.loads, lines(read(storage, parent, path)))


def read(storage: FileStorage, parent: Job, path: str) -> Iterator[bytes]:
    """One of a sweep's own files, in parts. One that it does not have is empty."""
    assert parent.sweep
    if path == state.ROWS:
        size = parent.sweep.rows_bytes
        for offset in range(0, size, _READ_BYTES):
            with storage.store.transaction() as tx:
                data = tx.read(blobs.rows_of(parent.id), blobs.ROWS, offset, min(_READ_BYTES, size - offset))
            if not data:
                raise Failure(Code.RESULT_EXPIRED, f"The rows of sweep {parent.id} expired while they were being read.")
            yield data
    elif path == state.DETAILS:
        for row in map(orjson.loads, lines(read(storage, parent, state.ROWS))):
            if row[HAS_DETAILS]:
                with storage.store.transaction() as tx:
                    member = tx.job(row["job_id"])
                    assert member, "jobs are never deleted"
                    details = _details(tx, member)
                yield details
    elif file := own_file(parent, path):
        yield from storage.read(file)


def read_inputs(storage: FileStorage, job: Job) -> Iterator[tuple[Input, Iterable[bytes]]]:
    """Each input of any job, with its content."""
    if job.member is None or job.member.index is not None:
        return storage.read_each(job.request.inputs)
    with storage.store.transaction() as tx:
        parent = tx.job(job.member.sweep_id)
    assert parent, "jobs are never deleted"
    return ((file, read(storage, parent, file.path)) for file in job.request.inputs)


def own_file(parent: Job, path: str) -> Input | None:
    return next((file for file in reversed(parent.request.inputs) if file.path == path), None)


def _result(tx: Transaction, member: Job) -> Result:
    return Result(partial(tx.read, blobs.result_of(member.id)))


def _details(tx: Transaction, member: Job) -> bytes:
    assert member.member
    assert member.member.index is not None
    assert member.request.collecting
    return rows.details_of(member.member.index, _result(tx, member), member.request.collecting.with_layout)
