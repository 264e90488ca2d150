"""Folders and processes in memory. Like real ones they outlive a worker, so give the same ones to the next."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal

import attrs

from ...domain.errors import Code
from ...domain.jobs.attempt import Attempt, End, Outcome
from ...domain.jobs.job import STOP_GRACE_S, Executor, Input, Job, Problem, Progress, Request
from ...domain.results import blobs
from ...domain.results.interim import UNSUCCESSFUL, partial_blobs
from ...domain.results.writer import pack
from ...ports.processes import Workspace


@attrs.define
class Folder:
    """What a job's folder would hold on disk."""

    request: Request
    inputs: dict[str, bytes]  # By path.
    cleaned: bool = False
    stop_requested: bool = False
    scratch_bytes: int = 0
    progress: Progress | None = None
    log: bytes = b""
    log_tail: bytes = b""
    interim: bytes = b""
    kept: dict[str, bytes] = attrs.Factory(dict[str, bytes])  # The scratch files that the job wants kept, by name.
    output: dict[str, bytes] = attrs.Factory(dict[str, bytes])


class MemoryWorkspaces:
    """The workspaces port, with a dictionary for a disk."""

    def __init__(self) -> None:
        self.folders: dict[Attempt, Folder] = {}
        self.cleanup_faults: dict[str, str] = {}  # By job id. Its clean-up fails for as long as it is listed.
        self.disk_bytes = 2**40

    def of(self, attempt: Attempt) -> Workspace:
        return _Workspace(attempt, self)

    def existing(self) -> list[Workspace]:
        return [self.of(attempt) for attempt in self.folders]

    def unrecognised(self) -> list[Path]:
        return []


@attrs.frozen
class _Workspace:
    attempt: Attempt
    _workspaces: MemoryWorkspaces

    @property
    def path(self) -> Path:
        return Path("/memory", self.attempt.job_id)

    @property
    def _folder(self) -> Folder:
        """The attempt's folder. One that does not exist reads as empty."""
        return self._workspaces.folders.get(self.attempt) or Folder(Request(tool="", arguments={}), {})

    def prepare(self, request: Request, inputs: Iterable[tuple[Input, Iterable[bytes]]]) -> None:
        folder = self._workspaces.folders[self.attempt] = Folder(request, {})
        for file, content in inputs:
            folder.inputs[file.path] = b"".join(content)

    def answer_requests(self) -> None:
        """A job in memory runs no code, so it asks for nothing."""

    def stop_requested(self) -> bool:
        return self._folder.stop_requested

    def free_bytes(self) -> int:
        return self._workspaces.disk_bytes - sum(folder.scratch_bytes for folder in self._workspaces.folders.values())

    def used_bytes(self) -> int:
        return self._folder.scratch_bytes

    def progress(self) -> Progress | None:
        return self._folder.progress

    def log(self, offset: int) -> bytes:
        return self._folder.log[offset:]

    def log_tail(self) -> bytes:
        return self._folder.log_tail

    def interim(self, length: int) -> bytes:
        return self._folder.interim[:length]

    def gather_partial(self, pulse: Callable[[], None]) -> bool:
        output = self._folder.output
        output |= {blobs.FILES + name: content for name, content in self._folder.kept.items()}
        files = {blob: content for blob, content in output.items() if blob.startswith(blobs.FILES)}
        if not (files or self._folder.interim):
            return False
        listing = {blob.removeprefix(blobs.FILES): {"bytes": len(content)} for blob, content in files.items()}
        packed = partial_blobs(self._folder.interim, [UNSUCCESSFUL], listing)
        output |= {blobs.in_partial(blob): data for blob, data in packed.items()}
        return True

    def output(self) -> Iterator[tuple[str, int, bytes]]:
        for name, data in self._folder.output.items():
            if not blobs.is_large_file(name, len(data)):
                for offset in range(0, len(data), blobs.PIECE_BYTES):
                    yield name, offset, data[offset : offset + blobs.PIECE_BYTES]

    def large_files(self) -> dict[str, Path]:
        output = self._folder.output
        return {name: self.path / name for name, data in output.items() if blobs.is_large_file(name, len(data))}

    def read_output(self, blob: str, offset: int, length: int) -> bytes:
        return self._folder.output.get(blob, b"")[offset : offset + length]

    def clean(self, keep_output: bool) -> str | None:
        fault = self._workspaces.cleanup_faults.get(self.attempt.job_id)
        self._folder.cleaned = fault is None
        self._folder.kept.clear()
        self._folder.scratch_bytes = 0
        if not keep_output:
            self._folder.output.clear()
        return fault

    def remove(self) -> str | None:
        self._workspaces.folders.pop(self.attempt, None)
        return None


class MemoryProcess:
    """A pretended process, which runs until `complete` or `fail` is called, it is stopped, or its time is up.

    It has no thread: whenever it is looked at, it works out what the clock has done to it.
    """

    def __init__(self, folder: Folder, awake_s: Callable[[], float], limit_s: float, lease_s: float) -> None:
        self.folder = folder
        self.stubborn = False  # If true, it outlasts a stop by the whole grace period.
        self._awake_s = awake_s
        self._limit_at = awake_s() + limit_s
        self._lease_at = awake_s() + lease_s
        self._outcome: Outcome | None = None  # Set once it exits or is signalled.
        self._gone_at = math.inf

    @property
    def alive(self) -> bool:
        return self.wait(0) is None

    def complete(self, result: object, files: dict[str, bytes] | None = None) -> None:
        """Exit with a result. Like `fail`, this does nothing once the process has been told to stop."""
        if self.alive and self._outcome is None:
            data = bytearray()
            files = files or {}
            root = pack(result, {name: {"bytes": len(content)} for name, content in files.items()}, data.extend)
            self.folder.output = {blobs.DATA: bytes(data), blobs.ROOT: root}
            self.folder.output |= {blobs.FILES + name: content for name, content in files.items()}
            self._end(Outcome(End.COMPLETED), self._awake_s())

    def fail(self, message: str = "It failed.") -> None:
        if self.alive:
            self._end(Outcome(End.FAILED, Problem(Code.CALCULATION_FAILED, message)), self._awake_s())

    def lose(self) -> None:
        """End as a process does whose worker or node has died."""
        if self.alive:
            self._signal(End.LOST, self._awake_s())

    def stop(self) -> None:
        if self.alive:
            self._signal(End.STOPPED, self._awake_s())

    def wait(self, timeout_s: float) -> Outcome | None:
        """Never blocks, because only the clock's owner lets time pass."""
        due_at, end = min((self._lease_at, End.LOST), (self._limit_at, End.LIMIT_REACHED))
        if due_at <= self._awake_s():
            self._signal(end, due_at)
        return self._outcome if self._gone_at <= self._awake_s() else None

    def wake(self) -> None:
        """No `wait` blocks, so there is none to end."""

    def _signal(self, end: End, at: float) -> None:
        self._end(Outcome(end), at + STOP_GRACE_S if self.stubborn else at)

    def _end(self, outcome: Outcome, gone_at: float) -> None:
        if self._outcome is None:
            self._outcome = outcome
            self._gone_at = gone_at


class MemoryLocalProcess(MemoryProcess):
    """A pretended process on the worker's machine, which ends with its lease."""

    executor: Literal[Executor.LOCAL] = Executor.LOCAL

    def renew(self, lease_s: float) -> None:
        if self.alive:
            self._lease_at = max(self._lease_at, self._awake_s() + lease_s)


class MemoryClusterProcess(MemoryProcess):
    """A pretended process on a cluster. It begins at once, unless `began_at` is changed."""

    executor: Literal[Executor.SLURM] = Executor.SLURM

    def __init__(self, folder: Folder, awake_s: Callable[[], float], limit_s: float) -> None:
        super().__init__(folder, awake_s, limit_s, lease_s=math.inf)
        self.began_at: float | None = awake_s()  # None while it waits for a node.

    def waiting(self) -> Progress | None:
        return Progress(None, "Waiting for a node.") if self.began_at is None else None

    def ran_s(self) -> float | None:
        return None if self.began_at is None else self._awake_s() - self.began_at


_Process = MemoryLocalProcess | MemoryClusterProcess


class MemoryProcesses:
    """The processes port with pretended processes, which a test completes, fails or loses by hand."""

    def __init__(self, workspaces: MemoryWorkspaces, awake_s: Callable[[], float], local: bool = True) -> None:
        """A `local` process ends with its worker or its lease. Any other outlives both, as on a cluster."""
        self.starts: Counter[str] = Counter()  # By job id.
        self.processes: dict[str, _Process] = {}  # By job id, including those that have ended.
        self._workspaces = workspaces
        self._awake_s = awake_s
        self._local = local

    def start(self, workspace: Workspace, tool: str, limit_s: float, lease_s: float) -> _Process:
        job_id = workspace.attempt.job_id
        self.starts[job_id] += 1
        self.processes[job_id] = self._new_process(workspace, limit_s, lease_s)
        return self.processes[job_id]

    def recover(self, workspace: Workspace) -> _Process:
        process = self.processes.get(workspace.attempt.job_id)
        if process is None:  # Its worker died before it could start it.
            process = self._new_process(workspace, math.inf, math.inf)
            process.lose()
        elif self._local:
            process.lose()
        return process

    def _new_process(self, workspace: Workspace, limit_s: float, lease_s: float) -> _Process:
        folder = self._workspaces.folders[workspace.attempt]
        if self._local:
            return MemoryLocalProcess(folder, self._awake_s, limit_s, lease_s)
        return MemoryClusterProcess(folder, self._awake_s, limit_s)


@attrs.frozen
class MemoryLeftovers:
    """The leftovers port, on the pretended processes of this machine."""

    _local: MemoryProcesses

    def is_lost(self, job: Job) -> bool:
        process = self._local.processes.get(job.id)
        return process is not None and process.wait(0) == Outcome(End.LOST)

    def stop(self, job: Job) -> bool:
        process = self._local.processes.get(job.id)
        if process:
            process.lose()
        return not (process and process.alive)

    def ask_to_stop(self, job: Job) -> bool:
        process = self._local.processes.get(job.id)
        if process:
            process.folder.stop_requested = True
        return process is not None
