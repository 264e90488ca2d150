"""Runs jobs on this machine, through a pool of guards that each hold a pipe from the worker."""

import os
import secrets
import subprocess
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import attrs
import psutil

from ...domain.errors import Failure
from ...domain.jobs.attempt import End, Outcome
from ...domain.jobs.job import STOP_GRACE_S, Executor
from ...ports.processes import LocalProcess, Workspace
from ..system import children, family, pipes
from . import guard_commands, job_folder
from .guard_commands import IMPORTING, READY, Command, Renew, Run, Stop
from .orphans import Orphans
from .spare import PYTHON_OPTIONS

GUARD_OPTIONS = (*PYTHON_OPTIONS, "-m", f"{__package__}.guard")

_PATIENCE_S = STOP_GRACE_S + 7  # A guard that has not ended its job this long after it should have is killed.
_AWAKE_GAP_MAX_S = 1.0  # A longer gap between two waits was sleep or a frozen machine.


def guard_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables for a new guard, with a token of its own by which its descendants can be found."""
    # NumPy's thread pool would make forking unsafe, so it is off unless the administrator sets it.
    one_thread = {"OPENBLAS_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}  # The second is for Apple's Accelerate.
    return {**one_thread, **environment, job_folder.TOKEN_VARIABLE: secrets.token_hex(16)}


class LocalProcesses:
    """The executor for this machine. It starts a guard when no suitable one is idle, and keeps it for later jobs."""

    def __init__(
        self,
        environment: Mapping[str, str],
        preloads: Callable[[str], Sequence[str]] = lambda tool: (),
        python: str = sys.executable,
        forks: bool = family.FORK_IS_SAFE,
    ) -> None:
        """`preloads(tool)` names the functions that a guard imports before it runs that tool.

        Unless a guard `forks`, it keeps a spare process ready, and that imports them.
        """
        self._environment = environment
        self._preloads = preloads
        self._python = python
        self._mode = "serve" if forks else "serve-spares"
        self._idle: defaultdict[tuple[str, ...], deque[_Guard]] = defaultdict(deque)  # By what they have imported.
        self._unfit: set[str] = set()  # The functions whose import has ended a guard. Each job imports them itself.
        self._lock = threading.Lock()

    def start(self, workspace: Workspace, tool: str, limit_s: float, lease_s: float) -> LocalProcess:
        run = Run(workspace.path, limit_s, lease_s)

        def hand_over(failed_import: str | None) -> _Guard:
            if failed_import:
                self._unfit.add(failed_import)
            try:
                guard = self._take_guard(tool)
            except OSError as error:
                raise job_folder.not_started("The system would not start another process", error) from error
            guard.send(run)
            return guard

        return _LocalJob(workspace.path, _Start(hand_over, self._keep_guard, limit_s))

    def expect(self, tool: str) -> None:
        """Start a guard for a tool now, so that its first run does not wait for the imports."""
        with suppress(OSError):  # That run will try again, and report it.
            self._keep_guard(self._take_guard(tool))

    def recover(self, workspace: Workspace) -> LocalProcess:
        return _LocalJob(workspace.path, None)

    def close(self) -> None:
        with self._lock:
            for guards in self._idle.values():
                while guards:
                    guards.pop().close()

    def _take_guard(self, tool: str) -> "_Guard":
        preloads = tuple(function for function in self._preloads(tool) if function not in self._unfit)
        with self._lock:
            idle = self._idle[preloads]
            while idle:
                guard = idle.popleft()  # The longest idle has had the most time to fork its next job's process.
                if guard.is_alive():
                    return guard
                guard.close()
        return _Guard(self._python, self._mode, self._environment, preloads)

    def _keep_guard(self, guard: "_Guard") -> None:
        with self._lock:
            self._idle[guard.preloads].append(guard)


class _Guard:
    """The worker's side of one guard process."""

    def __init__(self, python: str, mode: str, environment: Mapping[str, str], preloads: tuple[str, ...]) -> None:
        self.preloads = preloads
        self.importing: str | None = None  # The function that it last said it was importing, until it is ready.
        self._to_import = iter(preloads)
        self._unread = b""
        self._process = children.start_python(
            [*GUARD_OPTIONS, mode, *preloads],
            guard_environment(environment),
            python=python,
            own_session=True,  # It must outlive whatever ends the worker's process group.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
        )
        assert self._process.stdin
        assert self._process.stdout
        self._commands = self._process.stdin
        self._answers = self._process.stdout
        pipes.never_block(self._commands.fileno())
        self._wake_reader, self._wake_writer = os.pipe()
        pipes.never_block(self._wake_writer)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, command: Command) -> None:
        pipes.offer(self._commands.fileno(), guard_commands.encode(command))  # If it has died, `answer` will tell.

    def wake(self) -> None:
        pipes.offer(self._wake_writer, b".")

    def resume(self) -> None:
        children.resume(self._process)

    def kill(self) -> None:
        self._process.kill()

    def answer(self, timeout_s: float) -> bytes | None:
        """The job's outcome as a line, which is empty if the guard has died. None if there is none yet."""
        readable = pipes.readable([self._answers.fileno(), self._wake_reader], timeout_s)
        if self._wake_reader in readable:
            os.read(self._wake_reader, 4096)
        if self._answers.fileno() not in readable:
            return None
        data = os.read(self._answers.fileno(), 2**16)
        if not data:
            return b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in (line + b"\n" for line in lines):
            if line not in (IMPORTING, READY):
                return line
            self.importing = next(self._to_import, None)
        return None

    def close(self) -> None:
        self._commands.close()
        self.resume()
        self._process.wait()
        self._answers.close()
        os.close(self._wake_reader)
        os.close(self._wake_writer)


@attrs.frozen
class _Start:
    """How a new job gets its guard, and gives it back."""

    hand_over: Callable[[str | None], _Guard]  # Takes the function whose import ended the guard before, if one did.
    keep_guard: Callable[[_Guard], None]
    limit_s: float


class _LocalJob:
    """A job under its guard. If it has no guard, or that dies or hangs, all that is left of the job is stopped."""

    executor: Literal[Executor.LOCAL] = Executor.LOCAL

    def __init__(self, folder: Path, start: _Start | None) -> None:
        self._folder = folder
        self._start = start
        self._guard = start.hand_over(None) if start else None
        self._lock = threading.Lock()  # Keeps a command for this job from reaching the guard's next one.
        self._outcome: Outcome | None = None
        self._orphans: Orphans | None = None
        self._stopping = False
        self._looked_at = time.monotonic()
        self._running_s = 0.0  # This and the next count awake time.
        self._stopping_s = 0.0
        self._unguarded_end = End.LOST  # How the job ends if its guard gives no answer.
        if start is None:
            self._go_on_without_guard(guard_just_died=False)

    def wait(self, timeout_s: float) -> Outcome | None:
        if self._guard and self._start:
            self._await_answer(self._guard, self._start, timeout_s)
        if self._orphans and not self._orphans.stop(timeout_s):
            return None
        return self._outcome

    def wake(self) -> None:
        with self._lock:
            if self._guard:
                self._guard.wake()

    def renew(self, lease_s: float) -> None:
        self._send(Renew(lease_s))

    def stop(self) -> None:
        self._stopping = True
        self._send(Stop())

    def _send(self, command: Command) -> None:
        with self._lock:
            if self._guard:
                self._guard.send(command)

    def _await_answer(self, guard: _Guard, start: _Start, timeout_s: float) -> None:
        line = guard.answer(timeout_s)
        if line is None:
            self._look_after(guard, start.limit_s)
            return
        with self._lock:
            self._guard = None
        if line:
            self._outcome = job_folder.decode(line, Outcome) or Outcome(End.LOST)
            start.keep_guard(guard)
            return
        guard.close()
        if guard.importing:
            self._try_another_guard(start, guard.importing)
        else:
            self._go_on_without_guard(guard_just_died=True)

    def _look_after(self, guard: _Guard, limit_s: float) -> None:
        """Resume a guard that is suspended, and kill one that heeds neither a stop nor the limit."""
        guard.resume()
        now = time.monotonic()
        awake_s = min(now - self._looked_at, _AWAKE_GAP_MAX_S)
        self._looked_at = now
        if guard.importing:
            return  # The job has not begun, and the guard has a time limit of its own for this.
        self._running_s += awake_s
        self._stopping_s += awake_s if self._stopping else 0
        if max(self._stopping_s, self._running_s - limit_s) > _PATIENCE_S:
            self._unguarded_end = End.STOPPED if self._stopping else End.LIMIT_REACHED
            guard.kill()

    def _try_another_guard(self, start: _Start, failed_import: str) -> None:
        """A guard that dies of an import has not read its command, so the job has not been started."""
        with self._lock:
            if self._stopping:
                self._outcome = Outcome(End.STOPPED)
                return
            try:
                self._guard = start.hand_over(failed_import)
            except Failure as failure:
                self._outcome = Outcome.failed(failure)

    def _go_on_without_guard(self, guard_just_died: bool) -> None:
        # The outcome is read before any signal is sent, because the job may report being stopped as a fault.
        self._outcome = _outcome_since_boot(self._folder) or Outcome(self._unguarded_end)
        self._orphans = Orphans(self._folder, guard_just_died)


def _outcome_since_boot(folder: Path) -> Outcome | None:
    """A job's output is not synced, so if it was written before the machine restarted, it may have holes."""
    file = folder / job_folder.OUTCOME
    if file.exists() and file.stat().st_mtime > psutil.boot_time():
        return job_folder.read_outcome(folder)
    return None
