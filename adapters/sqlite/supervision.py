"""The supervision of a SQLite store is a lock on a file, which the system frees when its holder dies."""

import fcntl
import threading
from pathlib import Path
from typing import IO


class FileSupervision:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: IO[bytes] | None = None
        self._turn = threading.Lock()

    def hold(self) -> bool:
        with self._turn:
            # `supervised` holds the lock shared for an instant, which must not pass for another worker.
            while self._file is None and not supervised(self._path):
                file = self._path.open("ab")
                if _lock(file, fcntl.LOCK_EX):
                    self._file = file
                else:
                    file.close()
            return self._file is not None

    def release(self) -> None:
        with self._turn:
            if self._file:
                self._file.close()
            self._file = None


def supervised(path: Path) -> bool:
    with path.open("ab") as file:
        return not _lock(file, fcntl.LOCK_SH)


def _lock(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
