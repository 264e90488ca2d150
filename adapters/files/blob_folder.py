"""Large files on a disk, in one folder for each project."""

import errno
import os
import secrets
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import attrs

from ...domain.errors import Code, Failure, StoreFull
from ...domain.stored_files import StoredCopy
from ...ports.blobs import Pulse
from ..system import atomic
from ..system.disk import is_disk_full
from ..system.removal import remove
from .spool import remove_abandoned_spools

_PULSE_S = 0.25


@attrs.frozen
class LocalBlobFolder:
    """The `BlobFolder` port on a disk, which may be a shared one."""

    root: Path

    @property
    def spools(self) -> Path:
        """Where inputs are copied to. On the same disk, a copy can be taken over without being written again."""
        return self.root / ".spools"

    def unique_name(self) -> str:
        return secrets.token_hex(8)

    @contextmanager
    def syncing(self, file: Path, pulse: Pulse) -> Generator[None]:
        with ThreadPoolExecutor(1) as thread:
            synced = thread.submit(atomic.sync, file)
            yield
            while wait([synced], _PULSE_S).not_done:
                pulse()
        with self._writing():
            synced.result()

    def put(self, copy: StoredCopy, content: Iterable[bytes], source: Path | None, pulse: Pulse) -> None:
        target = self._path(copy)
        with self._writing():
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            target.parent.mkdir(0o700, exist_ok=True)
            if not (source and _take_over(source, target)):
                with atomic.new_file(target, overwrite=True) as stream:
                    atomic.write_through(stream, content)
                    with self.syncing(atomic.path_of(stream), pulse):
                        pass
            with self.syncing(target, pulse):
                atomic.sync(target.parent)
                atomic.sync(self.root)

    def has(self, copy: StoredCopy) -> bool:
        try:
            return self._path(copy).stat().st_size == copy.size
        except OSError:
            return False

    def read(self, copy: StoredCopy, offset: int, length: int) -> bytes:
        try:
            with self._path(copy).open("rb") as stream:
                if os.fstat(stream.fileno()).st_size != copy.size:
                    raise OSError(errno.EIO, "Its size has changed")
                stream.seek(offset)
                return stream.read(length)
        except OSError as error:
            raise Failure(
                Code.NOT_FOUND,
                f"The stored file {self._path(copy)} cannot be read ({error.strerror}). Unless it has just expired, "
                "check that every server and the worker have the same FILES_FOLDER, and that it was restored "
                "together with the database.",
            ) from error

    def remove(self, copy: StoredCopy) -> None:
        remove(self._path(copy))

    def remove_abandoned(self) -> None:
        remove_abandoned_spools(self.spools)

    def _path(self, copy: StoredCopy) -> Path:
        return self.root / copy.project / copy.name

    @contextmanager
    def _writing(self) -> Generator[None]:
        try:
            yield
        except OSError as error:
            if is_disk_full(error):
                raise StoreFull(f"The disk of {self.root} is full. Free some space, then try again.") from error
            message = f"A file cannot be stored in {self.root} ({error.strerror}). Check the setting FILES_FOLDER."
            raise Failure(Code.UNAVAILABLE, message) from error


def _take_over(source: Path, target: Path) -> bool:
    """Give a file a second name, if it is on the same disk and has no other name by which it could be changed."""
    try:
        if source.is_symlink() or source.stat().st_nlink != 1:
            return False
        target.hardlink_to(source)
    except OSError:
        return False
    return True
