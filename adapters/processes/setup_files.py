"""The files in which servers tell the worker on their machine how their jobs are to run.

They hold commands and the values of variables, so they lie in a private folder, and a job's row has only a file's name.
"""

import re
import secrets
from collections.abc import Callable, Collection, Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...domain.errors import StoreFull, Unavailable
from ..system import atomic, locks
from ..system.disk import is_disk_full

_NAME = re.compile(r"[0-9a-f]{32}")


class SetupFiles:
    """A folder of files that never change. Their names are random, since a hash would let a secret be guessed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock_file = folder / "lock"
        self._names: dict[bytes, str] = {}  # By content.

    @contextmanager
    def offering(self, content: bytes) -> Generator[str]:
        """The name of a file with this content. It stays until the block ends, and then while an open job names it."""
        name = self._names.setdefault(content, secrets.token_hex(16))
        with ExitStack() as stack:
            try:
                self._folder.mkdir(0o700, exist_ok=True)
                stack.enter_context(locks.sharing(self._lock_file))
                if not (self._folder / name).exists():
                    self._write(self._folder / name, content)
            except OSError as error:
                kind = StoreFull if is_disk_full(error) else Unavailable
                raise kind(f"{self._folder} cannot be written to ({error.strerror}). Put that right first.") from error
            yield name

    def read(self, name: str) -> bytes | None:
        """Returns None if there is no such file. The name comes from the store, so it is never taken for a path."""
        file = self._folder / name
        return file.read_bytes() if _NAME.fullmatch(name) and file.exists() else None

    def remove_all_but(self, needed: Callable[[], Collection[str | None]]) -> None:
        """Remove the files that are not needed. While a job is being submitted, this does nothing."""
        if not self._folder.exists():
            return
        with locks.LockFile(self._lock_file, "a") as lock:
            if locks.try_lock(lock):
                kept = {self._lock_file.name, *needed()}
                for file in self._folder.iterdir():
                    if file.name not in kept:
                        file.unlink()

    def _write(self, file: Path, content: bytes) -> None:
        """The job will outlast a power cut, so its file must too."""
        with atomic.draft_of(file) as draft:
            draft.touch(0o600)
            draft.write_bytes(content)
            atomic.sync(draft)
        atomic.sync(self._folder)
