"""Job folders, as the worker sees them. A folder's name says whose it is, so it never exists without an owner."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

import attrs

from ...domain.access import PERSONAL
from ...domain.errors import Code, Failure, Unavailable
from ...domain.jobs.attempt import Attempt
from ...domain.jobs.job import Input, Progress, Request
from ...domain.jobs.log import PACKED_TAIL_BYTES_MAX
from ...domain.results.blobs import PARTIAL_ROOT, PIECE_BYTES, ROOT, is_large_file
from ...domain.results.interim import BYTES_MAX
from ...ports.processes import Workspace
from ..system import disk
from ..system.paths import PATH_CHARACTERS_MAX
from ..system.removal import remove
from . import job_folder, kept_files, ledger
from .job_folder import DatabaseReply, EntryPoint, Task
from .progress import read_progress

_log = logging.getLogger(__name__)

_FOLDER_NAME = re.compile(r"(?P<project>.+)\.(?P<job>\w+)\.(?P<generation>\d+)")
# No permission is stored, and none would survive an upload or come from Windows. So a program is known as the system
# knows it, by its first bytes: those of a script, of ELF, and of Mach-O for one processor or several.
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


class Databases(Protocol):
    """A maker of temporary databases, each with a role of the same name that reaches nothing else."""

    def create(self, name: str) -> str:
        """Create a database, and return its address."""
        ...

    def drop(self, name: str) -> None:
        """Drop a database and its role, even if they were never created, or only in part."""


@attrs.frozen
class FolderWorkspaces:
    """The workspaces port on a disk, with one folder in `root` for each attempt."""

    root: Path
    entry_points: Mapping[str, EntryPoint]  # By tool.
    databases: Databases | None = None
    cpus: Callable[[str], int | None] = lambda tool: 1  # By tool, as a `Task` has them.

    def of(self, attempt: Attempt) -> "FolderWorkspace":
        path = self.root / job_folder.name_of(attempt)
        return FolderWorkspace(attempt, path, self.entry_points, self.databases, self.cpus)

    def existing(self) -> list[Workspace]:
        names = (_FOLDER_NAME.fullmatch(path.name) for path in sorted(self.root.iterdir()))
        return [self.of(Attempt(name["project"], name["job"], int(name["generation"]))) for name in names if name]

    def unrecognised(self) -> list[Path]:
        folders = (path for path in self.root.iterdir() if path.is_dir() and path.name != "lost+found")
        return sorted(path for path in folders if not _FOLDER_NAME.fullmatch(path.name))


@attrs.frozen
class FolderWorkspace:
    """One attempt's folder on a disk. The module `job_folder` lists what is in it."""

    attempt: Attempt
    path: Path
    _entry_points: Mapping[str, EntryPoint]
    _databases: Databases | None
    _cpus: Callable[[str], int | None]

    def prepare(self, request: Request, inputs: Iterable[tuple[Input, Iterable[bytes]]]) -> None:
        entry_point = self._entry_points.get(request.tool)
        if entry_point is None:
            raise Failure(
                Code.START_FAILED,
                f"The worker has no tool {request.tool}, so the job never ran. Give server and worker the same "
                "installation and settings, then submit again.",
            )
        try:
            self.path.mkdir(0o700, exist_ok=True)
            (self.path / job_folder.SCRATCH).mkdir(exist_ok=True)
            copies = job_folder.input_copies(self.path, request.inputs)
            for file, content in inputs:
                if file.kept:  # The job's own process copies the others from their originals.
                    _write_input(file, content, copies[file.path])
            confined = self.attempt.project != PERSONAL.name
            cpus = self._cpus(request.tool)
            task = Task(entry_point, request.arguments, request.inputs, confined, cpus, request.collecting)
            job_folder.write(self.path / job_folder.TASK, task)
        except OSError as error:
            raise job_folder.not_started("The job's folder could not be set up", error) from error

    def answer_requests(self) -> None:
        request_file = self.path / job_folder.DATABASE_REQUEST
        number = job_folder.read(request_file, int)
        if number is not None:
            reply = self._create_database(f"{self._database_prefix}{number}")
            remove(request_file)
            job_folder.write(self.path / job_folder.DATABASE_REPLY, reply)

    def stop_requested(self) -> bool:
        return (self.path / job_folder.STOP).exists()

    def free_bytes(self) -> int:
        return disk.free_bytes(self.path.parent)

    def used_bytes(self) -> int:
        return disk.used_bytes(self.path)

    def progress(self) -> Progress | None:
        return read_progress(self.path)

    def log(self, offset: int) -> bytes:
        return job_folder.read_bytes(self.path / job_folder.LOG, offset)

    def log_tail(self) -> bytes:
        return job_folder.read_bytes(self.path / job_folder.LOG_TAIL, 0, PACKED_TAIL_BYTES_MAX)

    def interim(self, length: int) -> bytes:
        try:
            return job_folder.read_bytes(self.path / job_folder.INTERIM, 0, length)
        except OSError:  # On a network file system, a file that has just been replaced is stale.
            return b""

    def gather_partial(self, pulse: Callable[[], None]) -> bool:
        try:
            return kept_files.gather_partial(self.path, self.interim(BYTES_MAX), pulse)
        except (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
            # The job could write anything into its folder, the notes too, and must end all the same.
            _log.warning("The files of job %s cannot be kept: %s", self.attempt.job_id, error)
            return False

    def output(self) -> Iterator[tuple[str, int, bytes]]:
        output = self.path / job_folder.OUTPUT
        if self._output_is_root():
            yield from _pieces(ROOT, output)
        large = self.large_files()
        for blob, file in job_folder.blobs_in(self.path):
            if blob not in large:
                yield from _pieces(blob, file)

    def large_files(self) -> dict[str, Path]:
        readable = ((blob, file) for blob, file in job_folder.blobs_in(self.path) if os.access(file, os.R_OK))
        return {blob: file for blob, file in readable if is_large_file(blob, file.stat().st_size)}

    def read_output(self, blob: str, offset: int, length: int) -> bytes:
        output = self.path / job_folder.OUTPUT
        file = output if blob == ROOT and self._output_is_root() else job_folder.blob_file(self.path, blob)
        return job_folder.read_bytes(file, offset, length)

    def clean(self, keep_output: bool) -> str | None:
        try:
            entries = ledger.entries(self.path)
        except (OSError, ValueError, TypeError):
            return f"the ledger in {self.path} cannot be read. Remove what it lists, then the ledger itself."
        faults = [self._release(entry) for entry in entries]
        names = [job_folder.KEEP, job_folder.SCRATCH, job_folder.INPUTS]
        if not keep_output:  # The root goes first, so that a part of the output never passes for the whole.
            names += [f"{job_folder.OUTPUT}/{root}" for root in (ROOT, PARTIAL_ROOT)]
            names += [job_folder.OUTPUT, job_folder.INTERIM]
        if entries and not any(faults):  # Somebody else may use the listed paths from now on.
            names.append(job_folder.LEDGER)
        faults += [_try_to_remove(self.path / name) for name in names]
        return next(filter(None, faults), None)

    def remove(self) -> str | None:
        return _try_to_remove(self.path)

    def _output_is_root(self) -> bool:
        """Whether the job ran under release 0.1.0, which wrote a small result's one blob as the file `output`."""
        return (self.path / job_folder.OUTPUT).is_file()

    @property
    def _database_prefix(self) -> str:
        return f"forebay_tmp_{self.attempt.job_id}_"

    def _create_database(self, name: str) -> DatabaseReply:
        if self._databases is None:
            return DatabaseReply(None, "Temporary databases need Forebay itself to run on PostgreSQL.")
        ledger.add(self.path, ledger.DATABASE, name)
        try:
            return DatabaseReply(self._databases.create(name))
        except Failure as failure:
            return DatabaseReply(None, failure.message)

    def _release(self, entry: ledger.LedgerEntry) -> str | None:
        """Remove one resource that the ledger lists. Returns what went wrong, if anything."""
        kind, name = entry
        if entry.is_local_path:
            return _try_to_remove(Path(name))
        remedy = f"See to it yourself, then delete its line from {self.path / job_folder.LEDGER}."
        if kind.startswith(ledger.PATH_ON_NODE):
            node = kind.removeprefix(ledger.PATH_ON_NODE)
            return f"{name} may be left on {node}, out of this worker's reach. {remedy}"
        # The job can write its own ledger, but must not be able to have any other database dropped.
        if kind != ledger.DATABASE or self._databases is None or not name.startswith(self._database_prefix):
            return f"the {kind} {name} is not this worker's to remove. {remedy}"
        try:
            self._databases.drop(name)
        except Unavailable:
            raise
        except Failure as failure:
            return failure.message
        return None


def _write_input(file: Input, content: Iterable[bytes], copy: Path) -> None:
    try:
        (copy if file.is_folder else copy.parent).mkdir(parents=True, exist_ok=True)
        if file.is_folder:
            return
        with copy.open("w+b") as stream:
            stream.writelines(content)
            if stream.tell() != file.size:
                raise Failure(Code.INPUT_CHANGED, f"The store no longer has all of {file.path}. Submit again.")
            stream.seek(0)
            if stream.read(4).startswith(_PROGRAM_STARTS):
                copy.chmod(0o700)
    except OSError as error:
        if len(str(copy)) <= PATH_CHARACTERS_MAX or disk.is_disk_full(error):
            raise
        raise Failure(
            Code.START_FAILED,
            f"The job's copy of {file.path:.300} would have too long a path ({len(str(copy))} characters), so the job "
            "never ran. Shorten the file's path or FOREBAY_HOME, then submit again.",
        ) from error


def _pieces(blob: str, file: Path) -> Iterator[tuple[str, int, bytes]]:
    offset = 0
    try:
        with file.open("rb", buffering=0) as stream:
            while data := stream.read(PIECE_BYTES):
                yield blob, offset, data
                offset += len(data)
    except OSError as error:
        message = f"The job ran, but its output {blob} cannot be read ({error.strerror})."
        raise Failure(Code.CALCULATION_FAILED, message) from error


def _try_to_remove(path: Path) -> str | None:
    try:
        remove(path)
    except OSError as error:
        return f"{path} could not be removed ({error.strerror}). Make it removable, or remove it yourself."
    return None
