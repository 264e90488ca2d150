"""Project files on the local disk."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from xml.parsers import expat

from ...domain.errors import Code, Effect, Failure
from ...domain.results.reader import Result
from ...domain.sessions.records import ProcessId
from ..system import atomic, paths
from . import case_files, job_output, referenced_files

# ResInsight answers a blank version with a dialog, which blocks every call until somebody closes it.
_BLANK_VERSION = re.compile(rb"<ProjectFileVersionString\s*(/>|>\s*<)")
# An entry in a project's table of files whose value is a placeholder too.
_LOST_PATH = re.compile(rb"\$PathId_\d+\$[ \t]+\$PathId_\d+\$")


class LocalProjectFiles:
    """The `ProjectFiles` port on the local disk."""

    def __init__(self) -> None:
        self._saved: set[str] = set()  # The hashes of the files that the application was seen to write.

    def real(self, path: Path) -> Path:
        return paths.real(path)

    def expand_home(self, path: Path) -> Path:
        return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's method raises on an unknown user)

    def is_file(self, path: Path) -> bool:
        return os.access(path, os.R_OK) and path.is_file()

    def is_folder(self, path: Path) -> bool:
        return os.access(path, os.F_OK) and path.is_dir()

    def is_writable(self, path: Path) -> bool:
        # Only trying shows what a read-only mount, an access list or too long a name allows.
        try:
            if path.exists():
                os.close(os.open(path, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0)))
                return bool(path.stat().st_mode & 0o222)
            path.touch(exist_ok=False)
            path.unlink()
        except OSError:
            return False
        return True

    def is_project(self, path: Path) -> bool:
        # What the application itself wrote is a project, in whatever form its version writes.
        if _root_element(path) != "ResInsightProject":
            return self.sha256(path) in self._saved
        return not _BLANK_VERSION.search(_content(path))

    def stamp(self, path: Path) -> object:
        stamp = _stamp(path)
        if stamp is not None:
            # A write within the same tick of the file system's clock would leave the same time.
            modified_ns, _, _ = stamp
            modified_s = modified_ns / 1e9
            tick_s = 2 if modified_ns % 10**9 == 0 else 0.02  # Whole seconds suggest a coarse clock, such as FAT's.
            time.sleep(min(tick_s, max(0, modified_s + tick_s - time.time())))
        return stamp

    def was_saved(self, path: Path, stamp: object) -> bool:
        if not self.is_file(path) or _stamp(path) == stamp:
            return False
        with path.open("rb") as file:
            start = file.read(1)
        if not start or (start == b"<" and _root_element(path) is None):
            return False
        self._saved.add(self.sha256(path))
        return True

    def has_lost_paths(self, path: Path) -> bool:
        return bool(_LOST_PATH.search(_content(path)))

    def remember(self, path: Path) -> Callable[[], None]:
        before = _content(path) if path.exists() else None

        def put_back() -> None:
            try:
                if before is None:
                    path.unlink(missing_ok=True)
                else:
                    path.write_bytes(before)  # In place, since the disk may have no room for a second copy.
            except OSError as error:
                message = f"The save went wrong, and {path} could not be put back: {error.strerror}. Do not rely on it."
                raise Failure(Code.UNAVAILABLE, message, Effect.UNKNOWN) from None

        return put_back

    def copy(self, source: Path, target: Path) -> None:
        with _using(target):
            atomic.write_bytes(target, _content(source))

    def sha256(self, path: Path) -> str:
        with _using(path), path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def make_folder(self, path: Path) -> None:
        with _using(path):
            path.mkdir(parents=True, exist_ok=True)

    def protect(self, path: Path) -> None:
        with _using(path):
            path.chmod(path.stat().st_mode & 0o444)

    def referenced_by_project(self, path: Path) -> Iterable[Path]:
        return referenced_files.referenced_by_project(path)

    def referenced_by_case(self, path: Path) -> Iterable[Path]:
        return referenced_files.referenced_by_case(path)

    def grids_of_project(self, path: Path) -> Iterable[Path]:
        return referenced_files.grids_of_project(path)

    def check_case(self, grid: Path) -> None:
        case_files.check(grid)

    def case_stamp(self, grid: Path) -> object:
        return case_files.stamp(grid)

    def case_predates(self, grid: Path, process: ProcessId) -> bool:
        return case_files.predates(grid, process)

    def loadable(self, grid: Path, links: Path | None) -> Path:
        return case_files.loadable(grid, links)

    def export_case(self, result: Callable[[], Result], folder: Path) -> Path:
        return job_output.export_case(result, folder)


def _content(path: Path) -> bytes:
    with _using(path):
        return path.read_bytes()


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _root_element(path: Path) -> str | None:
    """The name of the file's root element, or None unless the whole file is well-formed XML."""
    parser = expat.ParserCreate()
    roots: list[str] = []

    def first(name: str, _: object) -> None:
        roots.append(name)
        parser.StartElementHandler = None

    parser.StartElementHandler = first
    try:
        with _using(path), path.open("rb") as file:
            parser.ParseFile(file)
    except (expat.ExpatError, ValueError, LookupError):  # The last two mean an encoding that expat lacks.
        return None
    return roots[0]


@contextlib.contextmanager
def _using(path: Path) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(Code.UNAVAILABLE, f"Cannot use {path}: {error.strerror}. Check it and try again.") from None
