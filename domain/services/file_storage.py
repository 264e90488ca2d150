"""Stores and reads a project's files by content hash: small ones in the database, and large ones in the folder.

A reference is added, and a copy changes its state, only under the project's lock. The collector takes that lock too,
so a file that is found whole there and referred to in the same transaction cannot be lost.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from ..errors import Unavailable
from ..jobs.job import Input
from ..results import blobs
from ..stored_files import PENDING_LIFETIME, CopyState, Reference, StoredCopy, is_large
from . import blob_storage

if TYPE_CHECKING:
    from ...ports.blobs import BlobFolder
    from ...ports.store import Store, Transaction

Hold = Callable[["Transaction", Input], None]  # Refers to a file that is being stored, under the project's lock.

_BYTES_PER_TRANSACTION = blobs.PIECE_BYTES * blobs.PIECES_PER_TRANSACTION


def _no_pulse() -> None:
    """Only a worker has a lease to renew."""


@attrs.frozen
class FileStorage:
    """One project's files."""

    store: Store
    folder: BlobFolder
    project: str

    def put(
        self,
        file: Input,
        content: Iterable[bytes],
        hold: Hold,
        source: Path | None = None,
        pulse: Callable[[], None] = _no_pulse,
    ) -> None:
        """Store a file, unless it is there already, and have `hold` refer to it. See `BlobFolder.put` for the rest."""
        if is_large(file.size):
            self._put_in_folder(file, content, hold, source, pulse)
        elif file.size:
            self._put_in_database({file: b"".join(content)}, hold)

    def put_small(self, files: Iterable[Input], content: Callable[[Input], Iterable[bytes]], hold: Hold) -> None:
        """As `put`, for files that are not large. Many share a transaction, since each commit waits for the disk."""
        for batch in _batches(_with_bytes(files)):
            self._put_in_database({file: b"".join(content(file)) for file in batch}, hold)

    def new_holder(self) -> str:
        """A holder of its own for one attempt to store files."""
        return f"pending/{self.folder.unique_name()}"

    def pending(self, holder: str) -> Hold:
        """Holds a file for the short time until the job or the record that needs it is stored, if that ever is."""

        def hold(tx: Transaction, file: Input) -> None:
            tx.refer(attrs.evolve(self._reference(holder, file), expires_at=tx.now() + PENDING_LIFETIME))

        return hold

    def missing(self, tx: Transaction, files: Iterable[Input]) -> list[Input]:
        """Those of the files that are still to be stored. The answer lasts only as long as the project's lock."""
        return [file for file in _with_bytes(files) if self._whole(tx, file) is None]

    def lost(self, files: Iterable[Input]) -> list[Input]:
        """Those of the files that the store lists and the folder lacks, as after a restore of the database alone."""
        large = [file for file in _with_bytes(files) if is_large(file.size)]
        if not large:
            return []
        with self.store.transaction() as tx:
            copies = [(file, self._whole(tx, file)) for file in large]
        return [file for file, copy in copies if copy and copy.in_folder and not self.folder.has(copy)]

    def refer(self, tx: Transaction, holder: str, files: Iterable[Input]) -> None:
        """Keep files until the holder is released. Call this under the project's lock, once none is `missing`."""
        for file in _with_bytes(files):
            tx.refer(self._reference(holder, file))

    def refer_to_pending(self, tx: Transaction, holder: str, files: Iterable[Input]) -> None:
        """As `refer`, for files that were put a moment ago. Raises `Unavailable` if they have waited too long."""
        files = list(files)
        if self.missing(tx, files):
            raise _took_too_long()
        self.refer(tx, holder, files)

    def read(self, file: Input) -> Iterator[bytes]:
        """The content of a file that something refers to."""
        if not _with_bytes([file]):
            return
        with self.store.transaction() as tx:
            copy = self._copy_to_read(tx, file)
        for offset in range(0, file.size, _BYTES_PER_TRANSACTION):
            yield self.read_copy(copy, offset, _BYTES_PER_TRANSACTION)

    def read_each(self, files: Iterable[Input]) -> Iterator[tuple[Input, Iterable[bytes]]]:
        """As `read`, for each of the files in turn. Many small ones share a transaction."""
        for batch in _batches(files):
            small: dict[Input, bytes] = {}
            if len(batch) > 1:
                with self.store.transaction() as tx:
                    for file in _with_bytes(batch):
                        if not (copy := self._copy_to_read(tx, file)).in_folder:
                            small[file] = tx.read(blobs.files_of(self.project), copy.name, 0, file.size)
            for file in batch:
                yield file, [small[file]] if file in small else self.read(file)

    def held(self, holder: str, name: str) -> StoredCopy | None:
        """The copy of the file that a holder knows by this name."""
        with self.store.transaction() as tx:
            reference = tx.reference(self.project, holder, name)
            copies = tx.copies(self.project, reference.sha256) if reference else []
        return next((copy for copy in copies if copy.state is CopyState.WHOLE), None)

    def read_copy(self, copy: StoredCopy, offset: int, length: int) -> bytes:
        if copy.in_folder:
            return self.folder.read(copy, offset, length)
        with self.store.transaction() as tx:
            return tx.read(blobs.files_of(self.project), copy.name, offset, length)

    def _put_in_database(self, contents: Mapping[Input, bytes], hold: Hold) -> None:
        with self.store.transaction() as tx:
            tx.lock_project(self.project)
            for file, data in contents.items():
                hold(tx, file)
                if self._whole(tx, file) is None:
                    copy = self._new_copy(file)
                    for piece in blob_storage.cut(copy.name, 0, data):
                        tx.put_piece(blobs.files_of(self.project), *piece)
                    self._make_whole(tx, copy)

    def _put_in_folder(
        self, file: Input, content: Iterable[bytes], hold: Hold, source: Path | None, pulse: Callable[[], None]
    ) -> None:
        # The copy is listed before it is written, so that the collector knows of it if this process is killed.
        with self.store.transaction() as tx:
            tx.lock_project(self.project)
            hold(tx, file)
            copy = self._whole(tx, file) or self._new_copy(file)
            tx.put_copy(copy)
        if copy.state is CopyState.WHOLE:
            if copy.in_folder and not self.folder.has(copy):
                self.folder.put(copy, content, source, pulse)
            return
        self.folder.put(copy, content, source, pulse)
        with self.store.transaction() as tx:
            tx.lock_project(self.project)
            hold(tx, file)
            if copy in tx.copies(self.project, file.sha256):
                self._make_whole(tx, copy)
                return
            stored_by_another = self._whole(tx, file) is not None
        self.folder.remove(copy)  # It was discarded meanwhile, and the collector may have come before it was there.
        if not stored_by_another:
            raise _took_too_long()

    def _make_whole(self, tx: Transaction, copy: StoredCopy) -> None:
        """Any other copy of the file is incomplete, and now needless."""
        for other in tx.copies(self.project, copy.sha256):
            if other.name != copy.name:
                tx.put_copy(attrs.evolve(other, state=CopyState.DISCARDED))
        tx.put_copy(attrs.evolve(copy, state=CopyState.WHOLE))

    def _whole(self, tx: Transaction, file: Input) -> StoredCopy | None:
        # Format 1 could be left with only the start of a file, which the size tells from all of it.
        copies = tx.copies(self.project, file.sha256)
        return next((copy for copy in copies if copy.state is CopyState.WHOLE and copy.size == file.size), None)

    def _copy_to_read(self, tx: Transaction, file: Input) -> StoredCopy:
        # A process of release 0.1.0 that outlives the migration stores a file under its hash, and lists no copy.
        return self._whole(tx, file) or attrs.evolve(self._new_copy(file), name=file.sha256, in_folder=False)

    def _new_copy(self, file: Input) -> StoredCopy:
        return StoredCopy(
            project=self.project,
            name=f"{file.sha256}.{self.folder.unique_name()}",
            sha256=file.sha256,
            size=file.size,
            in_folder=is_large(file.size),
            state=CopyState.WRITING,
        )

    def _reference(self, holder: str, file: Input) -> Reference:
        return Reference(project=self.project, holder=holder, name=file.sha256, sha256=file.sha256)


def _with_bytes(files: Iterable[Input]) -> list[Input]:
    """The files that have anything to store."""
    return [file for file in files if file.kept and file.size]


def _batches(files: Iterable[Input]) -> Iterator[list[Input]]:
    """The files in order, as many at a time as one transaction takes. One that is larger than that comes alone."""
    batch: list[Input] = []
    size = 0
    for file in files:
        if batch and (len(batch) == blobs.PIECES_PER_TRANSACTION or size + file.size > _BYTES_PER_TRANSACTION):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file.size
    if batch:
        yield batch


def _took_too_long() -> Unavailable:
    return Unavailable("Storing a file took so long that it was given up. Try again.")
