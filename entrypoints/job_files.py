"""Gets the files that a job has left out of Forebay: for a tool, for a command and for HTTP."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

import attrs

from ..adapters.system import atomic, paths
from ..adapters.system.disk import is_disk_full
from ..domain.errors import Code, Failure
from ..domain.results.reader import Result
from .bootstrap import images

Content = Callable[[str], Iterable[bytes]]  # Reads a job's file, given its name.


@attrs.frozen
class OpenFile:
    """One file of a result, which can be read in ranges."""

    size: int
    read: Callable[[int, int], Iterator[bytes]]  # From a start up to a stop.

    def whole(self) -> Iterator[bytes]:
        return self.read(0, self.size)


def open_file(result: Result, name: str) -> OpenFile:
    """A file that the job left, or one of its pictures, which is drawn now."""
    if picture := result.picture(name):
        data = images.drawn(picture).data
        return OpenFile(len(data), lambda start, stop: iter([data[start:stop]]))
    return OpenFile(result.file_size(name), lambda start, stop: result.file(name, start, stop))


def export(result: Result, name: str, target: Path) -> tuple[int, int]:
    """Write a file, or a folder of files, that appears whole or not at all. Returns how many files and bytes."""
    names = chosen(result.names(), name)

    def content(file: str) -> Iterator[bytes]:
        return open_file(result, file).whole()

    if names == [name]:
        return 1, write_new({name: target}, content)
    check_free([target])
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic.draft_of(target) as draft:
            prefix = f"{name}/" if name else ""
            size = write_new({file: place_in(draft, file.removeprefix(prefix)) for file in names}, content)
            check_free([target])
    except OSError as error:
        raise _not_written(target, error) from error
    return len(names), size


def chosen(names: list[str], name: str) -> list[str]:
    """The file of this name, or else the files in the folder of this name. No name stands for all."""
    if name in names:
        return [name]
    if found := [file for file in names if not name or file.startswith(f"{name}/")]:
        return found
    if not names:
        raise Failure(Code.NOT_FOUND, "The job left no files.")
    raise Failure(Code.NOT_FOUND, f"The job left no file {name!r:.200}. It left {', '.join(names[:20]):.1000}.")


def place_in(folder: Path, name: str) -> Path:
    """Where a job's file goes in a folder. The name may come from a server, so it is not trusted."""
    relative = PurePosixPath(name)
    if relative.anchor or ".." in relative.parts or not relative.parts:
        raise Failure(Code.INVALID_ARGUMENT, f"{name!r:.200} cannot name a file in {folder}.")
    return folder / paths.allowed(str(relative))


def write_new(targets: Mapping[str, Path], content: Content) -> int:
    """Write each named file to its target, whole and synced, and return the bytes. Nothing is ever replaced."""
    check_free(targets.values())
    size = 0
    for name, target in targets.items():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with atomic.new_file(target, overwrite=False) as stream:
                atomic.write_through(stream, content(name))
                atomic.sync(atomic.path_of(stream))
                size += stream.tell()
        except OSError as error:
            raise _not_written(target, error) from error
    return size


def check_free(targets: Iterable[Path]) -> None:
    seen: dict[str, Path] = {}
    for target in targets:
        if (twin := seen.setdefault(paths.folded(str(target)), target)) is not target:
            message = f"{twin.name!r:.200} and {target.name!r:.200} would be one file here. Write them one by one."
            raise Failure(Code.INVALID_ARGUMENT, message)
        if os.path.lexists(target):
            raise Failure(Code.INVALID_ARGUMENT, f"{target} exists, and is never replaced. Choose another place.")


def _not_written(target: Path, error: OSError) -> Failure:
    code = Code.DISK_FULL if is_disk_full(error) else Code.INVALID_ARGUMENT
    return Failure(code, f"{target!s:.300} cannot be written: {error.strerror}.")
