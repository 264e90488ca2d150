"""The layout of a job's folder, which holds all that the worker, the guard and the job say to each other on disk.

A folder outlives an upgrade of Forebay if its job is on a cluster, so the names of files and fields stay as they are.
"""

import os
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import attrs
import orjson
from cattrs import BaseValidationError, override
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn
from cattrs.preconf.json import make_converter

from ...domain.errors import Code, Failure
from ...domain.jobs.attempt import Attempt, End, Outcome
from ...domain.jobs.job import Input, Progress
from ...domain.sweeps.state import Collecting
from ..system import paths
from ..system.disk import is_disk_full
from ..system.removal import remove
from .program import Program

T = TypeVar("T")

TASK = "task.json"  # From the worker: what to run.
INPUTS = "inputs"  # Copies of the input files, each under its absolute path, or on Windows under the end of that.
SCRATCH = "scratch"  # The job's working directory.
MARKERS = "guard.json"  # From the guard. It is there for as long as the job may have processes.
PROGRESS = "progress"
LOG = "log"
LOG_TAIL = "log-tail"
LEDGER = "ledger"
DATABASE_REQUEST = "wish.json"  # From the job: the number of the temporary database that it wants.
DATABASE_REPLY = "grant.json"  # From the worker.
KEEP = "keep"  # From the job: notes of what to keep if it does not succeed.
INTERIM = "interim"  # From the job: what it last published.
OUTPUT = "output"  # A folder of the result's blobs.
OUTCOME = "outcome.json"  # From the job or, if that wrote none, from its guard.

# On a cluster no pipe joins the worker and the guard, so they leave each other these files as well.
BEGUN = "begun"  # A file if the guard came first. If the worker did, it is a folder, and no guard runs the job.
STOP = "stop"  # Stop the job. A server leaves this for any job, if the store has no room for its cancel.
RECALL = "recall"  # From the worker: Slurm counts the job as ended, so a guard that still runs it must stop.
STEPS = "steps"  # From the guard: it has had to stop an srun. Only Slurm knows whether that one's tasks are gone.
ENDED = "ended"  # From the guard: the outcome is final, and no process of the job is left.

TOKEN_VARIABLE = "FOREBAY_GUARD"

EntryPoint = str | Program  # What runs a calculation: a function's "module:name", or a declared program.


@attrs.frozen
class Task:
    """What a job's process is to run."""

    entry_point: EntryPoint
    arguments: Mapping[str, Any]
    inputs: tuple[Input, ...]
    confined: bool = True  # Its caller may reach no file outside the project, so no link may lead out of its folder.
    cpus: int | None = 1  # With None it has one core, and may also use those that are idle.
    collecting: Collecting | None = None


@attrs.frozen
class ProcessMarkers:
    """What identifies a job's processes when its guard is not there to ask."""

    token: str  # The value of TOKEN_VARIABLE in the environment of the guard and of its descendants.
    session: int
    guard: int | None = None  # Its pid. Release 0.1.0 wrote neither this nor the host.
    host: str | None = None


@attrs.frozen
class DatabaseReply:
    """The address of the temporary database that a job asked for, or why it gets none."""

    url: str | None
    refusal: str | None = None


_codec = make_converter()
_STORED_NAME = override(rename="recipe")
_codec.register_structure_hook(Task, make_dict_structure_fn(Task, _codec, entry_point=_STORED_NAME))
_codec.register_unstructure_hook(Task, make_dict_unstructure_fn(Task, _codec, entry_point=_STORED_NAME))


def name_of(attempt: Attempt) -> str:
    return f"{attempt.project}.{attempt.job_id}.{attempt.generation}"


def compile_converters() -> None:
    """cattrs compiles a converter at its first use. A guard has that done once, or each job would do it anew."""
    inputs = (Input("/file", "", 0, kept=True),)
    collecting = Collecting(collect={"name": {}}, keep_results=False)
    decode(encode(Task("module:name", {"argument": 1}, inputs, collecting=collecting)), Task)
    encode(Progress(0.0, ""))
    encode(Outcome(End.COMPLETED))


def encode(value: object) -> bytes:
    return _codec.dumps(value).encode()


def decode(data: bytes, cls: type[T]) -> T | None:
    """Returns None for data that is empty or incomplete."""
    try:
        return _codec.loads(data, cls) if data else None
    except (ValueError, BaseValidationError):
        return None


def write(file: Path, value: object) -> None:
    """Write a value as a line of JSON. Until all of it is there, `read` finds nothing."""
    file.write_bytes(encode(value) + b"\n")


def read(file: Path, cls: type[T]) -> T | None:
    try:
        return decode(file.read_bytes(), cls)
    except OSError:
        return None


def read_bytes(file: Path, offset: int = 0, length: int = -1) -> bytes:
    """Part of a file, by default up to its end. A file that does not exist reads as empty."""
    with suppress(FileNotFoundError, NotADirectoryError), file.open("rb") as stream:
        stream.seek(offset)
        return stream.read(length)
    return b""


def read_outcome(folder: Path) -> Outcome | None:
    return read(folder / OUTCOME, Outcome)


def write_outcome(folder: Path, outcome: Outcome) -> None:
    """If the disk is full, the job's scratch files and inputs make room for its outcome."""
    try:
        write(folder / OUTCOME, outcome)
    except OSError as error:
        if not is_disk_full(error):
            raise
        with suppress(PermissionError):  # Windows lets a working directory be emptied, but not removed.
            remove(folder / SCRATCH)
        remove(folder / INPUTS)
        write(folder / OUTCOME, outcome)


def write_markers(folder: Path, token: str, session: int) -> None:
    """A guard calls this to write the file that is read as `ProcessMarkers`."""
    markers = {"token": token, "session": session, "guard": os.getpid(), "host": socket.gethostname()}
    (folder / MARKERS).write_bytes(orjson.dumps(markers))


def read_markers(folder: Path) -> ProcessMarkers | None:
    return read(folder / MARKERS, ProcessMarkers)


def remove_markers(folder: Path) -> None:
    with suppress(OSError):
        paths.patiently((folder / MARKERS).unlink)


def input_copies(folder: Path, inputs: Iterable[Input]) -> dict[str, Path]:
    """Where a job finds its copy of each input, by the input's path."""
    return paths.places_of_copies([file.path for file in inputs], folder / INPUTS)


def blob_file(folder: Path, blob: str = "") -> Path:
    """The file of one of a job's blobs, or by default the folder of them all."""
    return paths.unlimited(folder / OUTPUT) / paths.on_disk(blob)


def blobs_in(folder: Path) -> Iterator[tuple[str, Path]]:
    """The name and the file of each blob in a job's output."""
    output = blob_file(folder)
    for parent, _, names in os.walk(output):
        for name in names:
            file = Path(parent, name)
            yield paths.from_disk(file.relative_to(output).as_posix()), file


def not_started(what_failed: str, error: OSError) -> Failure:
    """The failure of a job that the system would not let start."""
    code = Code.DISK_FULL if is_disk_full(error) else Code.START_FAILED
    return Failure(code, f"{what_failed} ({error.strerror}), so the job never ran. Put that right, then submit again.")
