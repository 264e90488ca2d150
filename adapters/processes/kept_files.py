"""Finds the files that a job keeps, and puts them into its output.

A job that succeeds does this itself. Any other may be killed at any moment, so it notes what it wants kept as it goes,
and the worker makes a partial result from those notes once the job's processes are gone.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import attrs

from ...domain.results import blobs, interim
from ..system.paths import folded, patiently, unlimited
from ..system.removal import is_real_folder, remove
from . import job_folder

# Each line of the notes is a JSON pair of one of these kinds and its value.
FILE = "file"  # A path. Unless it is absolute, it starts at the job's folder.
PATTERN = "pattern"  # A glob pattern for the scratch folder.
PROGRAM = "program"  # All that a program writes. The value is what `mark_inputs` returned before it started.

# The size and modification time of each input, by its path in the job's folder. For a folder the list is empty.
InputMarks = Mapping[str, list[int]]

_DEPTH_MAX = 100  # Of the folders in which a program's outputs are looked for.
_BACKDATING_NS = 2 * 10**9  # The coarsest step of any file system's times.
_NAMES_IN_A_WARNING = 5


@attrs.define
class KeptFiles:
    """The files in a job's output."""

    folder: Path  # The job's folder, with no link in its path.
    listing: dict[str, dict[str, Any]] = attrs.Factory(dict[str, dict[str, Any]])  # The result's `/files`.
    left_out: list[str] = attrs.Factory(list[str])
    _folder_names: set[str] = attrs.Factory(set[str])
    _spellings: dict[str, str] = attrs.Factory(dict[str, str])  # Of the files and folders, by their folded names.

    def add(self, name: str, real_path: Path) -> str:
        """Keep a file, and return its name, which has underscores put before it if it was taken."""
        name = name.encode(errors="backslashreplace").decode()
        if name.count("/") > _DEPTH_MAX:
            raise ValueError(f"{name:.200} cannot be kept, because it lies over {_DEPTH_MAX} folders deep")
        while self._is_taken(name) or not self._reserve_spelling(name):
            name = f"_{name}"
        target = self.blob_file(blobs.FILES + name)
        if self.is_inside(real_path):
            target.hardlink_to(unlimited(real_path))
        else:
            shutil.copyfile(unlimited(real_path), target)
        target.chmod(0o600)  # A solver may have left it unreadable.
        self.listing[name] = {"bytes": target.stat().st_size}
        self._folder_names |= _folders_of(name)
        return name

    def add_picture(self, name: str, content: bytes) -> None:
        """Keep a picture's description. It replaces one of the very same name."""
        while not self._reserve_spelling(name):
            name = f"_{name}"
        self.listing[name] = {"bytes": len(content), "picture": True}
        self.blob_file(blobs.PICTURES + name).write_bytes(content)

    def _is_taken(self, name: str) -> bool:
        return name in self.listing or name in self._folder_names or bool(self.listing.keys() & _folders_of(name))

    def _reserve_spelling(self, name: str) -> bool:
        """Returns False if the disk would not tell the name, or a folder in it, from one that differs by case."""
        spellings = {folded(one): one for one in (name, *_folders_of(name))}
        if any(self._spellings.get(key, one) != one for key, one in spellings.items()):
            return False
        self._spellings |= spellings
        return True

    def blob_file(self, blob: str) -> Path:
        file = job_folder.blob_file(self.folder, blob)
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def is_inside(self, real_path: Path) -> bool:
        """Whether a path lies among the job's scratch files or the copies of its inputs."""
        return any(real_path.is_relative_to(self.folder / name) for name in (job_folder.SCRATCH, job_folder.INPUTS))

    def named(self, file: Path) -> tuple[str, Path]:
        """The name and the real path of a file that a function keeps."""
        real_path = Path(os.path.realpath(file))
        scratch = self.folder / job_folder.SCRATCH
        name = real_path.relative_to(scratch).as_posix() if real_path.is_relative_to(scratch) else file.name
        return name, real_path

    def program_outputs(self, marks: InputMarks, follow_links_out: bool) -> Iterator[tuple[str, Path]]:
        """The name and the real path of each file that a program has written. No link to a folder is followed."""
        for name, file in self._written(marks):
            real_path = Path(os.path.realpath(file))
            inside = self.is_inside(real_path)
            if (inside or (follow_links_out and os.access(real_path, os.R_OK))) and unlimited(real_path).is_file():
                yield name, real_path
            elif real_path != file and not inside:
                self.left_out.append(name)

    def warnings(self) -> list[str]:
        if not self.left_out:
            return []
        names = ", ".join(f"{name:.200}" for name in self.left_out[:_NAMES_IN_A_WARNING])
        return [
            f"Some outputs are not kept ({len(self.left_out)} in all), because they lead out of the job's folder, "
            f"lie over {_DEPTH_MAX} folders deep or cannot be read: {names}"
        ]

    def _written(self, marks: InputMarks) -> Iterator[tuple[str, Path]]:
        """Many solvers write beside an input, or over it. Such a file is named from the nearest folder of an input.

        In a folder that is an argument, though, a file has its path in that folder.
        """
        scratch = self.folder / job_folder.SCRATCH
        for file in self._files_under(scratch):
            yield file.relative_to(scratch).as_posix(), file
        if not marks:
            return
        inputs = {self.folder / path: mark for path, mark in marks.items()}
        input_folders = {folder for copy in inputs for folder in copy.parents}
        found = self._files_under(self.folder / job_folder.INPUTS)
        new = [file for file in found if file not in inputs]
        updated = [file for file in found if file in inputs and _mark(file) != inputs[file]]
        for file in new + updated:
            arguments = (folder for folder in reversed(file.parents) if inputs.get(folder) == [])
            start = next(arguments, None) or next(folder for folder in file.parents if folder in input_folders)
            yield file.relative_to(start).as_posix(), file

    def _files_under(self, top: Path) -> list[Path]:
        """All but the folders themselves, in order."""
        files: list[Path] = []
        folders = [top] if top.is_dir() else []
        while folders:
            folder = folders.pop()
            relative = folder.relative_to(top)
            if len(relative.parts) > _DEPTH_MAX or not os.access(folder, os.R_OK | os.X_OK):
                self.left_out.append(relative.as_posix())
                continue
            for path in folder.iterdir():
                if is_real_folder(unlimited(path).lstat()):
                    folders.append(path)
                else:
                    files.append(path)
        return sorted(files)


def note(folder: Path, kind: str, value: object) -> None:
    """Note what is to be kept if the job does not succeed. A note that cannot be written must not fail the job."""
    with suppress(OSError), (folder / job_folder.KEEP).open("a", encoding="ascii") as notes:
        notes.write(json.dumps([kind, value]) + "\n")


def mark_inputs(folder: Path, copies: Iterable[Path]) -> InputMarks:
    """Set the times of the inputs' copies back a little, so that even a write that comes at once shows."""
    marks: dict[str, list[int]] = {}
    for copy in copies:
        status = copy.stat()
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns - _BACKDATING_NS))
        marks[copy.relative_to(folder).as_posix()] = [] if copy.is_dir() else _mark(copy)
    return marks


def gather_partial(folder: Path, published: bytes, pulse: Callable[[], None]) -> bool:
    """Make a partial result in the output of a job whose processes are gone, and return whether it holds anything.

    The result's root is written last and whole, so a call that is cut short can be repeated.
    """
    output = folder / job_folder.OUTPUT
    if (output / blobs.PARTIAL_ROOT).exists():
        return True
    kept = KeptFiles(folder.resolve())
    if (output / blobs.ROOT).exists():  # The job got as far as its result, so its files are in the output already.
        _list_output(kept)
    elif (folder / job_folder.KEEP).exists():
        pulse()
        remove(output)
        _add_noted(kept, pulse)
    if not interim.is_whole(published):
        published = b""
    if not (kept.listing or published):
        return False
    packed = interim.partial_blobs(published, [interim.UNSUCCESSFUL, *kept.warnings()], kept.listing)
    root = packed.pop(blobs.ROOT)
    for blob, data in packed.items():
        kept.blob_file(blobs.in_partial(blob)).write_bytes(data)
    draft = folder / blobs.PARTIAL_ROOT
    draft.write_bytes(root)
    patiently(lambda: draft.replace(output / blobs.PARTIAL_ROOT))
    return True


def _list_output(kept: KeptFiles) -> None:
    for blob, file in sorted(job_folder.blobs_in(kept.folder), key=lambda found: found[1]):
        if blob.startswith(blobs.FILES) and file.is_file():
            kept.listing[blob.removeprefix(blobs.FILES)] = {"bytes": file.stat().st_size}


def _add_noted(kept: KeptFiles, pulse: Callable[[], None]) -> None:
    """The worker reads nothing outside the job's folder: the job may have run on another machine."""
    for name, real_path in dict.fromkeys(_noted(kept)):
        pulse()
        if not kept.is_inside(real_path) or name.count("/") > _DEPTH_MAX:
            kept.left_out.append(name)
        elif unlimited(real_path).is_file():
            try:
                kept.add(name, real_path)
            except OSError:
                kept.left_out.append(name)


def _noted(kept: KeptFiles) -> Iterator[tuple[str, Path]]:
    *lines, _ = job_folder.read_bytes(kept.folder / job_folder.KEEP).split(b"\n")  # The last may be cut off.
    for kind, value in map(json.loads, dict.fromkeys(lines)):
        if kind == PROGRAM:
            yield from kept.program_outputs(value, follow_links_out=False)
        elif kind == PATTERN:
            yield from map(kept.named, sorted((kept.folder / job_folder.SCRATCH).glob(value)))
        else:
            yield kept.named(kept.folder / value)


def _mark(file: Path) -> list[int]:
    status = file.lstat()
    return [status.st_size, status.st_mtime_ns]


def _folders_of(name: str) -> set[str]:
    return {str(folder) for folder in PurePosixPath(name).parents}
