"""A job's log, which is bounded in size."""

import time
from contextlib import suppress
from pathlib import Path

from ...domain.jobs.log import HEAD_BYTES, TAIL_BYTES, LogTail
from ..system import atomic
from . import job_folder

_TAIL_INTERVAL_S = 1.0


class BoundedLog:
    """A job's log files. One gets the start of its output as it comes, and the other always has the latest."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / job_folder.LOG
        self._tail_file = folder / job_folder.LOG_TAIL
        self._tail_due_at = 0.0
        self._written_up_to = 0
        self._total_bytes = 0
        self._tail = bytearray()

    def add(self, data: bytes) -> None:
        room = max(HEAD_BYTES - self._total_bytes, 0)
        self._total_bytes += len(data)
        self._append(data[:room])
        self._tail += data[room:]
        del self._tail[:-TAIL_BYTES]

    def write_tail_if_due(self) -> None:
        if time.monotonic() >= self._tail_due_at:
            self.write_tail()

    def write_tail(self) -> None:
        if not self._tail or self._written_up_to == self._total_bytes:
            return
        self._tail_due_at = time.monotonic() + _TAIL_INTERVAL_S
        tail = LogTail(self._total_bytes - len(self._tail), bytes(self._tail))
        draft = self._tail_file.with_suffix(".draft")
        with suppress(OSError):
            draft.write_bytes(tail.packed())
            atomic.replace(draft, self._tail_file)
            self._written_up_to = self._total_bytes

    def _append(self, data: bytes | bytearray) -> None:
        if data:
            with suppress(OSError), self._file.open("ab") as stream:  # A full disk must not end the guard.
                stream.write(data)
