"""Callers' files in memory."""

import itertools
import posixpath
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...domain.results.blobs import PIECE_BYTES

_SPOOL = Path("/spool")


class MemoryInputFiles:
    """The `InputFiles` port in memory. Put contents into `files`, and links to whole files into `links`."""

    def __init__(self) -> None:
        self.files: dict[Path, bytes] = {}
        self.links: dict[Path, Path] = {}
        self._numbers = itertools.count()

    def real(self, path: Path) -> Path:
        """Follows one link at most, so a chain of them stays unresolved, as a loop does on a disk."""
        path = self.normalise(path)
        return self.links.get(path, path)

    def expand_home(self, path: Path) -> Path:
        return Path("/home", *path.parts[1:]) if path.parts[:1] == ("~",) else path

    def normalise(self, path: Path) -> Path:
        return Path(posixpath.normpath(path.as_posix()))

    def size(self, path: Path) -> int | None:
        return len(self.files[path]) if path in self.files else None

    def is_folder(self, path: Path) -> bool:
        return bool(self.names_in(path))

    def names_in(self, folder: Path) -> list[str]:
        below = (path for path in (*self.files, *self.links) if folder in path.parents)
        return sorted({path.relative_to(folder).parts[0] for path in below})

    def read(self, path: Path) -> Iterator[bytes]:
        data = self.files[path]
        return (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))

    @contextmanager
    def spool(self) -> Generator["MemoryInputFiles"]:
        before = set(self.files)
        try:
            yield self
        finally:
            for path in set(self.files) - before:
                if path.parent == _SPOOL:
                    del self.files[path]

    def write(self, content: Iterable[bytes]) -> Path:
        copy = _SPOOL / str(next(self._numbers))
        self.files[copy] = b"".join(content)
        return copy
