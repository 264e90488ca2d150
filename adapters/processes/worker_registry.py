"""The files through which servers and on-demand workers agree on which worker should run.

A worker is named after its own settings. The file `wanted` holds the name for the latest submission, and NAME.lock
is locked for as long as a worker of that name lives. Until a new worker has taken that lock, NAME.starting names its
process. The file `tied` holds the name of a worker that could not be set free from its host.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import attrs

from ..system import atomic, locks
from ..system.detach import start_detached
from ..system.paths import patiently
from ..system.process_tree import start_marker
from ..system.removal import remove

_LOG_BYTES_MAX = 5 * 2**20


@attrs.frozen
class WorkerRegistry:
    """The record, in one folder, of which on-demand workers live and which one is wanted."""

    folder: Path
    log: Path  # Shared by all on-demand workers.

    def wanted(self) -> str | None:
        return self._read("wanted")

    def want(self, name: str) -> None:
        self.folder.mkdir(0o700, exist_ok=True)
        atomic.write_bytes(self.folder / "wanted", name.encode())

    def is_alive(self, name: str) -> bool:
        lock = self.folder / f"{name}.lock"
        # The lock is looked at again, because the worker may have taken it between the first two looks.
        return locks.is_held(lock) or self._is_starting(name) or locks.is_held(lock)

    def is_any_alive(self) -> bool:
        return any(self.is_alive(lock.stem) for lock in self.folder.glob("*.lock"))

    def is_another_alive(self, name: str) -> bool:
        return any(self.is_alive(lock.stem) for lock in self.folder.glob("*.lock") if lock.stem != name)

    def is_tied_to_host(self) -> bool:
        """Whether a worker lives that may end when the host that started it does."""
        name = self._read("tied")
        return name is not None and self.is_alive(name)

    def reserve(self, name: str) -> IO[bytes] | None:
        """Take the right to launch a worker of this name. Returns None if one lives, or is being launched."""
        self.folder.mkdir(0o700, exist_ok=True)
        reservation = locks.take(self.folder / f"{name}.lock")
        if reservation and self._is_starting(name):
            reservation.close()
            return None
        return reservation

    def launch(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        """Start a worker that outlives this process. Call this while its name is reserved."""
        with suppress(FileNotFoundError, PermissionError):  # Windows does not rename a log that is still open.
            if self.log.stat().st_size > _LOG_BYTES_MAX:
                self.log.replace(self.log.with_suffix(".log.1"))
        root = Path(self.folder.anchor)  # On Windows, the current drive may be a share that goes away.
        pid, tied_to_host = start_detached(command, log=self.log, folder=root, environment=environment)
        if pid is not None:
            (self.folder / f"{name}.starting").write_text(f"{pid} {start_marker(pid)}")
        if tied_to_host:
            (self.folder / "tied").write_text(name)
        elif self._read("tied") == name:
            remove(self.folder / "tied")

    @contextmanager
    def living(self, name: str) -> Generator[None]:
        """A worker that has been launched runs within this block."""
        with locks.holding(self.folder / f"{name}.lock"):
            remove(self.folder / f"{name}.starting")
            yield

    def _is_starting(self, name: str) -> bool:
        pid, _, marker = (self._read(f"{name}.starting") or "").partition(" ")
        return pid.isdecimal() and start_marker(int(pid)) == marker

    def _read(self, name: str) -> str | None:
        try:
            return patiently((self.folder / name).read_text)
        except FileNotFoundError:
            return None
