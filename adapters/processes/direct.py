"""Runs a quick calculation within a call."""

import os
import secrets
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager, suppress

import psutil

from ...domain.errors import Code, Failure, Unavailable
from ...domain.jobs.attempt import Attempt, End
from ...domain.jobs.job import Input, Request
from ...domain.results.reader import Result
from .local import LocalProcesses
from .workspace import FolderWorkspaces

_ABANDONED_S = 24 * 3600
_TICK_S = 0.25  # How often the guard is looked after.


class DirectRunner:
    """Runs a calculation in a guarded process, as a job would run, but at once and without storing a job."""

    def __init__(self, workspaces: FolderWorkspaces, processes: LocalProcesses) -> None:
        self._workspaces = workspaces
        self._processes = processes
        for workspace in workspaces.existing():  # A server that is killed in mid-call leaves its folder.
            with suppress(OSError):
                server, _, _ = workspace.attempt.job_id.rpartition("_")
                in_use = server.isdecimal() and psutil.pid_exists(int(server))  # Its age may be a leap of the clock.
                if not in_use and time.time() - workspace.path.stat().st_mtime > _ABANDONED_S:
                    workspace.remove()

    @contextmanager
    def run(self, request: Request, content: Callable[[Input], Iterable[bytes]], limit_s: float) -> Generator[Result]:
        """Run the request, whose result can be read until the block ends. Raises `Failure` if there is none."""
        workspace = self._workspaces.of(Attempt("call", f"{os.getpid()}_{secrets.token_hex(8)}", 1))
        try:
            workspace.prepare(request, ((file, content(file)) for file in request.inputs))
            # Nothing renews the lease, so it is made to outlast the limit.
            process = self._processes.start(workspace, request.tool, limit_s, lease_s=2 * limit_s + 1)
            outcome = None
            while outcome is None:
                outcome = process.wait(_TICK_S)
            if outcome.problem:
                raise Failure(outcome.problem.code, outcome.problem.message)
            if outcome.end is End.LIMIT_REACHED:
                raise Failure(
                    Code.EXECUTION_TIMEOUT,
                    "No answer came in time. Call again with a higher timeout_seconds.",
                )
            if outcome.end is not End.COMPLETED:
                raise Unavailable("The calculation's process was stopped from outside. Try again.")
            yield Result(workspace.read_output)
        finally:
            workspace.clean(keep_output=False)
            workspace.remove()
