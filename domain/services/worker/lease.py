"""Keeps a running job's lease alive, and with it the job's progress, log and interim result in the store."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from ...errors import StoreFull, Unavailable
from ...jobs.job import Executor, Job, Progress
from ...jobs.lifecycle import Heartbeat, Refused
from ...jobs.log import PACKED_TAIL_BYTES_MAX
from ...results import blobs
from ...results.interim import BYTES_MAX, VERSION_BYTES, is_whole, version_of
from .. import blob_storage, transitions
from .context import WorkerContext

if TYPE_CHECKING:
    from ....ports.processes import Process, Workspace
    from ....ports.store import Store, Transaction

_TAIL_PIECES_MAX = PACKED_TAIL_BYTES_MAX // blobs.PIECE_BYTES + 1
_INTERIM_BYTES_PER_S = 100_000  # The most that one job's interim results make the store write.


class Lease:
    """A worker's hold on one job, which it renews by storing heartbeats."""

    def __init__(
        self, context: WorkerContext, store: Store, job: Job, workspace: Workspace, process: Process | None = None
    ) -> None:
        """`process` is given for a job that is adopted from an earlier worker."""
        self.job = job  # As this worker last stored it.
        self.generation = job.generation
        self.store = store
        self.workspace = workspace
        self.process = process  # None until the job is started.
        self.lost = False  # The store has refused a heartbeat: the job has ended, or is another worker's.
        self._context = context
        self._renewed_at = context.awake_s()
        self._renewal_requested = False
        self._stored_tail = b""
        self._tail_due_at = self._renewed_at
        self._interim_version = b""
        self._interim_due_at = self._renewed_at

    def left_s(self) -> float:
        return self._context.lease_s - self._age_s()

    def request_renewal(self) -> None:
        """Make a renewal due now, so that a change to the stored job is seen. Safe from any thread."""
        self._renewal_requested = True

    def renewal_due(self) -> bool:
        return self._renewal_requested or self._age_s() >= self._context.heartbeat_s

    def has_news(self) -> bool:
        """Whether the job has progress or log that the store lacks."""
        return self._progress() != self.job.progress or bool(self.unstored_log())

    def renew_if_due(self) -> None:
        if self.renewal_due():
            self.renew()

    def pulse(self) -> None:
        """Renew the lease during long work, if that is due. Raises `Refused` once the lease is lost."""
        self.renew_if_due()
        if self.lost:
            raise Refused

    def fence(self, tx: Transaction) -> None:
        """Lock the job, and raise `Refused` unless it is still open and this worker's."""
        job = transitions.locked(tx, self.job.id)
        if not job.open or job.generation != self.generation:
            raise Refused

    def renew(self) -> None:
        """Store a heartbeat, and then pass the new lease on to a local process."""
        if self.lost:
            return
        if not self._context.supervision.hold():
            raise Unavailable("Another worker has taken over, so this one renews no lease.")
        # The lease counts from before the transaction, so that the process can never outlive the stored lease.
        began = self._context.awake_s()
        self._renewal_requested = False
        # The tail is large and is replaced whole, so it is stored no more often than a plain heartbeat.
        tail = self.unstored_log_tail() if began >= self._tail_due_at else b""
        log = self.unstored_log()
        interim = self._unstored_interim()
        heartbeat = attrs.evolve(self.heartbeat(log), has_interim=bool(interim))
        if interim:  # This is set first, so that the next heartbeat goes without it if the store refuses this one.
            self._interim_due_at = began + max(self._context.heartbeat_s, len(interim) / _INTERIM_BYTES_PER_S)
        try:
            with self.store.transaction() as tx:
                job = transitions.apply(tx, self.lock_and_store_log(tx, log, tail), heartbeat, tx.now())
                if interim:
                    self._replace(tx, blobs.INTERIM, interim, blobs.PIECES_PER_TRANSACTION)
        except Refused:
            self.lost = True
            return
        except StoreFull:
            # This worker still holds the lock, so no other takes the job, and a reader would first stop it.
            self._let_run(self._context.lease_s)
            raise
        self.job = job
        self._renewed_at = began
        if interim:
            self._interim_version = version_of(interim)
        if tail:
            self._stored_tail = tail
            self._tail_due_at = began + self._context.heartbeat_s
        self._let_run(self.left_s())

    def unstored_log(self) -> bytes:
        return self.workspace.log(self.job.log_bytes)

    def unstored_log_tail(self) -> bytes:
        tail = self.workspace.log_tail()
        return b"" if tail == self._stored_tail else tail

    def heartbeat(self, log: bytes) -> Heartbeat:
        """The event that renews the lease, for a transaction that also stores `log`."""
        progress = self._progress()
        ran_s = None
        if self.job.started_at is None and self.process and self.process.executor is Executor.SLURM:
            ran_s = self.process.ran_s()
        return Heartbeat(self.generation, self._context.lease_s, progress, self.job.log_bytes + len(log), ran_s)

    def lock_and_store_log(self, tx: Transaction, log: bytes, tail: bytes) -> Job:
        """Lock the job, and store what `unstored_log` and `unstored_log_tail` returned."""
        job = transitions.locked(tx, self.job.id)
        # A commit whose answer was lost may have stored the start of it already.
        stored_already = job.log_bytes - self.job.log_bytes
        for piece in blob_storage.cut(blobs.LOG, job.log_bytes, log[stored_already:]):
            tx.put_piece(blobs.log_of(job.id), *piece)
        if tail:
            self._replace(tx, blobs.LOG_TAIL, tail, _TAIL_PIECES_MAX)
        return job

    def _replace(self, tx: Transaction, blob: str, data: bytes, pieces_max: int) -> None:
        tx.delete_pieces(blobs.log_of(self.job.id), pieces_max, blob)
        for piece in blob_storage.cut(blob, 0, data):
            tx.put_piece(blobs.log_of(self.job.id), *piece)

    def _unstored_interim(self) -> bytes:
        if (
            self._context.awake_s() < self._interim_due_at
            or self.workspace.interim(VERSION_BYTES) == self._interim_version
        ):
            return b""
        interim = self.workspace.interim(BYTES_MAX)
        return interim if is_whole(interim) else b""

    def _let_run(self, seconds: float) -> None:
        if self.process and self.process.executor is Executor.LOCAL:
            self.process.renew(seconds)

    def _age_s(self) -> float:
        return self._context.awake_s() - self._renewed_at

    def _progress(self) -> Progress | None:
        if self.process and self.process.executor is Executor.SLURM and (waiting := self.process.waiting()):
            return waiting
        return self.workspace.progress()
