"""Locks on files. A lock lasts until its file is closed, so the system frees it when its holder dies."""

import io
import os
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

if sys.platform == "win32":
    from . import windows

    class LockFile(io.FileIO):
        """Windows may take its time to free the lock of a file that is merely closed."""

        def close(self) -> None:
            if not self.closed:
                windows.unlock(self.fileno())
            super().close()

    def _lock(file: IO[bytes], *, shared: bool, wait: bool) -> bool:
        return windows.lock(file.fileno(), shared=shared, wait=wait)

else:
    import fcntl

    LockFile = io.FileIO

    def _lock(file: IO[bytes], *, shared: bool, wait: bool) -> bool:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True


def try_lock(file: LockFile) -> bool:
    """Lock an open file without waiting. Returns False if another holds it."""
    return _lock(file, shared=False, wait=False)


def take(path: Path) -> IO[bytes] | None:
    """Open and lock a file, creating it if need be. Returns None if another holds it."""
    # `is_held` shares the lock for an instant, which must not be mistaken for another holder.
    while not is_held(path):
        file = LockFile(path, "a")
        if try_lock(file):
            return file
        file.close()
    return None


def is_held(path: Path) -> bool:
    try:
        with LockFile(path, "r") as file:
            return not _lock(file, shared=True, wait=False)
    except FileNotFoundError:
        return False


@contextmanager
def holding(path: Path) -> Generator[None]:
    """Wait for the lock on a file, and hold it for the length of the block."""
    with LockFile(path, "a") as file:
        _lock(file, shared=False, wait=True)
        yield


@contextmanager
def sharing(path: Path) -> Generator[None]:
    """As `holding`, but any number may share the lock."""
    with LockFile(path, "a+") as file:
        _lock(file, shared=True, wait=True)
        yield


def take_on_machine(name: str) -> Callable[[], None] | None:
    """Take a lock that is the same for every home of Forebay. Returns what frees it, or None if another holds it."""
    with ExitStack() as held:
        if sys.platform == "win32":
            path = Path(tempfile.gettempdir(), name)
            held.callback(_unlink, path)  # It fails for as long as anybody has the file open.
            file = held.enter_context(LockFile(path, "a"))
            return held.pop_all().close if try_lock(file) else None
        path = Path("/tmp", name)  # Not TMPDIR, which may differ from process to process.
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)
        file = held.enter_context(LockFile(descriptor))
        with suppress(FileNotFoundError):
            # The second test fails if its last holder has just unlinked the file that we locked.
            if try_lock(file) and os.path.samestat(os.fstat(descriptor), path.stat()):
                held.callback(_unlink, path)
                return held.pop_all().close
    return None


def _unlink(path: Path) -> None:
    with suppress(OSError):  # It may be another user's.
        path.unlink()
