"""A job's log, bounded: its start as it is written, and its end once the job is over."""

from contextlib import suppress
from pathlib import Path

HEAD_BYTES = 768 * 1024
TAIL_BYTES = 256 * 1024


class BoundedLog:
    def __init__(self, file: str) -> None:
        self._file = file
        self._total = 0
        self._tail = bytearray()

    def add(self, data: bytes) -> None:
        room = max(HEAD_BYTES - self._total, 0)
        self._total += len(data)
        self._append(data[:room])
        self._tail += data[room:]
        del self._tail[:-TAIL_BYTES]

    def close(self) -> None:
        if (left_out := self._total - HEAD_BYTES - len(self._tail)) > 0:
            self._append(f"\n[{left_out} bytes of the log are left out here]\n".encode())
        self._append(self._tail)

    def _append(self, data: bytes | bytearray) -> None:
        if data:
            with suppress(OSError), Path(self._file).open("ab") as stream:  # A full disk must not end the guard.
                stream.write(data)
