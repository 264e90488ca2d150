"""Process control, and the folder through which a worker and a job talk."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, Protocol

from ..domain.jobs.attempt import Attempt, Outcome
from ..domain.jobs.job import Executor, Input, Job, Progress, Request


class Workspace(Protocol):
    """The folder of one attempt at a job. It outlives its worker, so the next one can finish what was begun."""

    @property
    def attempt(self) -> Attempt: ...

    @property
    def path(self) -> Path: ...

    def prepare(self, request: Request, inputs: Iterable[tuple[Input, Iterable[bytes]]]) -> None:
        """Create the folder with all that the job needs. May be repeated. Raises `Failure` if it cannot."""

    def answer_requests(self) -> None:
        """Create the resources that the job has asked for, each only after it is in the ledger."""

    def stop_requested(self) -> bool:
        """Whether `Leftovers.ask_to_stop` has been called for the job."""
        ...

    def free_bytes(self) -> int:
        """The room on the folder's disk. The folder need not exist yet."""
        ...

    def used_bytes(self) -> int:
        """The room that the folder takes. This is slow if it holds many files."""
        ...

    def progress(self) -> Progress | None:
        """The job's latest report, if it has made one."""

    def log(self, offset: int) -> bytes:
        """The head of the log from `offset` on. It is bounded, and only ever appended to."""
        ...

    def log_tail(self) -> bytes:
        """The latest `LogTail`, packed. It is empty until the head is full."""
        ...

    def interim(self, length: int) -> bytes:
        """The start of what the job last published. It is empty if there is nothing, or nothing can be read now."""
        ...

    def gather_partial(self, pulse: Callable[[], None]) -> bool:
        """Make the output a partial result of what the job has kept and published, once its processes are gone.

        Returns False if there is nothing, or if that cannot be done. It may be repeated, also after a `clean` that kept
        the output. `pulse` is called often meanwhile.
        """
        ...

    def output(self) -> Iterator[tuple[str, int, bytes]]:
        """The result without its large files, in pieces: a blob's name, an offset and at most `PIECE_BYTES` bytes."""
        ...

    def large_files(self) -> dict[str, Path]:
        """Where the result's large files lie, by the names of their blobs."""
        ...

    def read_output(self, blob: str, offset: int, length: int) -> bytes:
        """Part of one of the result's blobs. It is shorter where the blob ends, and empty if there is no such blob."""
        ...

    def clean(self, keep_output: bool) -> str | None:
        """Remove what the ledger lists, the inputs and the scratch files. Returns what went wrong, if anything."""

    def remove(self) -> str | None:
        """Remove the folder itself, once the job's end is stored. Returns what went wrong, if anything."""


class Workspaces(Protocol):
    """The place where a worker keeps the folders of its jobs."""

    def of(self, attempt: Attempt) -> Workspace:
        """An attempt's workspace. Nothing is created until it is prepared."""
        ...

    def existing(self) -> list[Workspace]: ...

    def unrecognised(self) -> list[Path]:
        """The folders in this place whose names are those of no attempt."""
        ...


class Leftovers(Protocol):
    """A server's reach into the folders and processes of running jobs, for when no worker answers for them."""

    def is_lost(self, job: Job) -> bool:
        """Whether a local job is seen to have been stopped for a lapsed lease, or to have lost its guard.

        A job that has ended by itself is not lost, and neither is one that sleeps together with its guard.
        """
        ...

    def stop(self, job: Job) -> bool:
        """Stop what is left of a local job whose lease has lapsed. Returns False if any of it may still be running."""
        ...

    def ask_to_stop(self, job: Job) -> bool:
        """Tell the worker to stop a job, by a way that needs no room on any disk, and wait a little for room to come.

        Returns False if the job's folder is out of reach.
        """
        ...


class _ProcessTree(Protocol):
    """A job's process with all its descendants, wherever they run."""

    def wait(self, timeout_s: float) -> Outcome | None:
        """The outcome, once all of the processes are gone. Returns None at the timeout or when woken, if not sooner."""

    def wake(self) -> None:
        """End a `wait` early. Safe from any thread, at any time."""

    def stop(self) -> None:
        """Begin to stop the processes. May be repeated, from any thread."""


class LocalProcess(_ProcessTree, Protocol):
    """A job on the worker's machine. It is stopped when its worker dies or its lease runs out."""

    @property
    def executor(self) -> Literal[Executor.LOCAL]: ...

    def renew(self, lease_s: float) -> None:
        """Let the job run for this long from now without another word from the worker."""


class ClusterProcess(_ProcessTree, Protocol):
    """A job on a cluster. It begins when the cluster lets it, and it outlives its worker."""

    @property
    def executor(self) -> Literal[Executor.SLURM]: ...

    def waiting(self) -> Progress | None:
        """What the job is waiting for, if it has not begun to run."""

    def ran_s(self) -> float | None:
        """How long ago the job began to run, if it has."""


Process = LocalProcess | ClusterProcess


class Launcher(Protocol):
    """Starts jobs, with one Python and one set of variables."""

    def start(self, workspace: Workspace, tool: str, limit_s: float, lease_s: float) -> Process:
        """Run a prepared job, once. It is stopped after `limit_s` of running. Raises `Failure` if nothing ran."""
        ...


class Processes(Launcher, Protocol):
    """An executor, which runs jobs either on this machine or on a cluster."""

    def recover(self, workspace: Workspace) -> Process:
        """Take charge of whatever an earlier worker left of the attempt. This never starts the job again."""
        ...
