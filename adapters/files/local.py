"""Callers' files on the local disk."""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...domain.results.blobs import PIECE_BYTES
from ..system import paths
from .spool import FolderSpool


class LocalInputFiles:
    """The `InputFiles` port on the local disk.

    This uses `os.path` where the methods of `Path` would raise: on a loop of links, an unknown user or a long name.
    """

    def __init__(self, spools: Path) -> None:
        """`spools` is the folder in which copies are made."""
        self._spools = spools

    def real(self, path: Path) -> Path:
        return paths.real(path)

    def expand_home(self, path: Path) -> Path:
        return Path(os.path.expanduser(path))  # noqa: PTH111

    def normalise(self, path: Path) -> Path:
        return Path(os.path.normpath(path))

    def size(self, path: Path) -> int | None:
        path = paths.unlimited(path)
        if os.path.isfile(path) and os.access(path, os.R_OK):  # noqa: PTH113
            return path.stat().st_size
        return None

    def is_folder(self, path: Path) -> bool:
        return os.path.isdir(paths.unlimited(path))  # noqa: PTH112

    def names_in(self, folder: Path) -> list[str] | None:
        try:
            return sorted(path.name for path in paths.unlimited(folder).iterdir())
        except OSError:
            return None

    def read(self, path: Path) -> Iterator[bytes]:
        with paths.unlimited(path).open("rb") as stream:
            while piece := stream.read(PIECE_BYTES):
                yield piece

    @contextmanager
    def spool(self) -> Generator[FolderSpool]:
        with ExitStack() as cleanup:
            yield FolderSpool(self._spools, cleanup)
