"""Access to the files that callers name. The rules for them are in `domain.files` and `domain.services.files`."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


class Paths(Protocol):
    """Works out which file a path leads to."""

    def real(self, path: Path) -> Path:
        """The absolute path with every link followed. The file need not exist."""
        ...

    def expand_home(self, path: Path) -> Path:
        """Replace a leading `~` or `~user` with that home folder. An unknown user is left as it is."""
        ...


class Spool(Protocol):
    """A private place for temporary copies."""

    def write(self, content: Iterable[bytes]) -> Path:
        """Write a new file, which no later call overwrites. Raises `Unavailable` if there is no room."""
        ...


class InputFiles(Paths, Protocol):
    """Reads callers' files, and makes private copies of them."""

    def normalise(self, path: Path) -> Path:
        """The path without `.` and `..` steps. No link is followed."""
        ...

    def size(self, path: Path) -> int | None:
        """The size in bytes, or None unless this is a regular file that can be read."""

    def is_folder(self, path: Path) -> bool: ...

    def names_in(self, folder: Path) -> list[str] | None:
        """The names of all that a folder holds, in order, or None if it cannot be read."""

    def read(self, path: Path) -> Iterator[bytes]:
        """The content, in parts of which all but the last have `PIECE_BYTES` bytes."""
        ...

    def spool(self) -> AbstractContextManager[Spool]:
        """An empty spool, whose files are removed on exit."""
        ...
