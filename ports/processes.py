"""Process control, and the folder through which a worker and a job talk."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

from ..domain.jobs.attempt import Attempt, Outcome
from ..domain.jobs.job import Input, Progress, Request

# On a cluster, the worker and a job's guard leave each other these files in the job's folder.
BEGUN = "begun"  # A file if a guard came first, and a folder if the worker did. Then no guard runs the job.
STOP = "stop"
RECALL = "recall"  # The cluster has given the job up for lost.
ENDED = "ended"  # The outcome is final, and the guard has no descendant left.


class Workspace(Protocol):
    """An attempt's folder. It outlives its worker, so the next one can finish what was begun."""

    @property
    def attempt(self) -> Attempt: ...

    @property
    def path(self) -> Path: ...

    def prepare(self, request: Request, inputs: Iterable[tuple[Input, Iterable[bytes]]]) -> None:
        """Create the folder with all that the job needs. May be repeated. Raises `Failure` if it cannot."""

    def serve(self) -> None:
        """Create what the job has asked for, each resource only after it is in the ledger."""

    def progress(self) -> Progress | None: ...

    def log(self, offset: int) -> bytes:
        """The rest of the log, which is bounded and only ever appended to."""
        ...

    def outcome(self) -> Outcome | None:
        """What the job or its guard wrote down at the end."""

    def output(self) -> Iterator[tuple[str, int, bytes]]:
        """The result's pieces: blob name, offset and at most `PIECE_BYTES` bytes."""
        ...

    def read_output(self, blob: str, offset: int, length: int) -> bytes: ...

    def clean(self, keep_output: bool) -> str | None:
        """Remove what the ledger lists, the inputs and the scratch files. Returns what went wrong, if anything."""

    def remove(self) -> str | None:
        """Remove the folder itself, once it is clean and the outcome is stored. Returns as `clean` does."""


class Workspaces(Protocol):
    def of(self, attempt: Attempt) -> Workspace:
        """Creates nothing yet."""
        ...

    def existing(self) -> list[Workspace]: ...

    def strangers(self) -> list[Path]:
        """Folders among them that name no attempt."""
        ...


class Process(Protocol):
    """A job's process with all its descendants."""

    def wait(self, timeout_s: float) -> Outcome | None:
        """The outcome, once every one of the processes is gone; else None, at the timeout or when woken."""

    def wake(self) -> None:
        """End a `wait` early. Safe from any thread, at any time."""

    def renew(self, lease_s: float) -> None:
        """Let it run for this long from now without another word from the worker."""

    def stop(self) -> None:
        """Begin to stop it. May be repeated."""

    def waiting(self) -> Progress | None:
        """What it is waiting for, if it has not begun to run."""

    def ran_s(self) -> float | None:
        """How long ago a cluster let it begin, if one has. A local job's start is its claim."""


class Processes(Protocol):
    def start(self, workspace: Workspace, tool: str, limit_s: float, lease_s: float) -> Process:
        """Run a prepared job, once. It is stopped after `limit_s` of running. Raises `Failure` if nothing ran."""
        ...

    def recover(self, workspace: Workspace) -> Process:
        """Whatever an earlier worker left of the attempt. Never starts it again."""
        ...


class Databases(Protocol):
    """Temporary databases, each with a role of the same name that reaches nothing else."""

    def create(self, name: str) -> str:
        """Returns its address."""
        ...

    def drop(self, name: str) -> None:
        """Also one that was never created, or only in part."""
