"""The layout of a job's folder: all that the worker, the guard and the job say to each other on disk."""

import errno
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import attrs
from cattrs import BaseValidationError
from cattrs.preconf.json import make_converter

from ...domain.jobs.attempt import Outcome
from ...domain.jobs.job import Input, Progress
from .program import Program

T = TypeVar("T")

TASK = "task.json"  # From the worker: what to run.
INPUTS = "inputs"  # Copies of the input files, each under its absolute path.
SCRATCH = "scratch"  # The working directory.
GUARD = "guard.json"  # There for as long as the job may have processes.
PROGRESS = "progress.json"
LOG = "log"
LEDGER = "ledger"
WISH = "wish.json"  # From the job: the number of the temporary database that it wants.
GRANT = "grant.json"  # The worker's answer.
OUTPUT = "output"  # The result's blobs.
OUTCOME = "outcome.json"  # Written last.


@attrs.frozen
class Task:
    recipe: str | Program  # A function's "module:name", or a program.
    arguments: Mapping[str, Any]
    inputs: tuple[Input, ...]


@attrs.frozen
class Marks:
    """How to find a job's processes without its guard."""

    token: str  # In the environment of the guard and of its descendants.
    session: int


@attrs.frozen
class Grant:
    url: str | None
    refusal: str | None = None


codec = make_converter()
for _kind in (Task, Marks, Outcome, Progress):  # Compiled here once, not in every forked job.
    codec.get_structure_hook(_kind)
    codec.get_unstructure_hook(_kind)


# These run in every job, where each page of code touched costs a fault: hence the bare system calls.


def write_bytes(file: Path, data: bytes) -> None:
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def write(file: Path, value: object) -> None:
    """Until all of it is there, `read` finds nothing."""
    write_bytes(file, codec.dumps(value).encode())


def replace(file: Path, value: object) -> None:
    """Until all of it is there, `read` finds what was there before."""
    write(draft := file.with_suffix(".draft"), value)
    draft.replace(file)


def read(file: Path, kind: type[T]) -> T | None:
    try:
        return codec.loads(read_bytes(file), kind)
    except (OSError, ValueError, BaseValidationError):
        return None


def read_bytes(file: Path, offset: int = 0, length: int | None = None) -> bytes:
    """Empty if there is no such file."""
    try:
        descriptor = os.open(file, os.O_RDONLY)
    except FileNotFoundError:
        return b""
    try:
        return os.pread(descriptor, max(os.fstat(descriptor).st_size - offset, 0) if length is None else length, offset)
    finally:
        os.close(descriptor)


def write_outcome(folder: Path, outcome: Outcome) -> None:
    try:
        write(folder / OUTCOME, outcome)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        remove(folder / SCRATCH)
        remove(folder / INPUTS)
        write(folder / OUTCOME, outcome)


def copy_of(folder: Path, original: str | Path) -> Path:
    return folder / INPUTS / Path(original).relative_to("/")


def remove(path: Path) -> None:
    """A file, a link or a tree, if it is there. Links are not followed."""
    try:
        return path.rmdir()
    except FileNotFoundError:
        return None
    except OSError:
        if path.is_symlink() or not path.is_dir():
            with suppress(NotADirectoryError):
                path.unlink(missing_ok=True)
            return None
    try:
        shutil.rmtree(path)
    except PermissionError:  # Solvers do leave read-only folders.
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(0o700)
        shutil.rmtree(path)
