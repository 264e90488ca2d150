"""Starts the process for one job, and keeps hold of all that descends from it.

On Linux the process is a fork of its warm parent. Windows cannot fork, and on macOS the system's libraries may crash
in a fork, so there it is a new Python: a spare. Either way it reads from one pipe, and writes to another.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

import psutil

from . import linux
from .children import start_python
from .process_tree import TreeKiller, find_tree, is_alive
from .streams import use_plain_utf8

FORK_IS_SAFE = sys.platform == "linux"

Variable = tuple[str, str]  # A name and its value, which this process and its descendants have in their environment.

_STDIN, _STDOUT, _STDERR, _LIFELINE = 0, 1, 2, 3


class Family(Protocol):
    """A child of this process, and its descendants. This process must have no other child."""

    pid: int

    def exit_status(self) -> int | None:
        """That of the child itself, as `subprocess` gives it, or None while it runs."""

    def signal_survivors(self) -> bool:
        """Go on stopping them all, and return whether there may be any. Call it until there are none."""
        ...

    def close(self) -> None: ...


if sys.platform == "win32":
    from . import windows

    class _Contained:
        """A family in a Job Object. Windows has no signal that asks a program to end, so there is no time of grace."""

        def __init__(self, arguments: Sequence[str], input_pipe: int, output_pipe: int) -> None:
            self._child = start_python(arguments, stdin=input_pipe, stdout=output_pipe, stderr=output_pipe)
            self.pid = self._child.pid
            self._dying: set[psutil.Process] = set()
            try:
                self._job = windows.JobObject(self.pid)
            except OSError:
                self._child.kill()
                raise

        def exit_status(self) -> int | None:
            return self._child.poll()

        def signal_survivors(self) -> bool:
            pids = self._job.pids()
            for pid in pids:
                with suppress(psutil.Error):
                    self._dying.add(psutil.Process(pid))
            self._job.kill()
            return bool(pids) or self._child.poll() is None or any(map(is_alive, self._dying))

        def close(self) -> None:
            self._job.close()

    def spawn(arguments: Sequence[str], input_pipe: int, output_pipe: int, variable: Variable) -> Family:
        return _Contained(arguments, input_pipe, output_pipe)

    def fork(work: Callable[[], int], input_pipe: int, output_pipe: int, variable: Variable) -> Family:
        raise NotImplementedError("Windows cannot fork")

    def join_as_spare() -> None:
        use_plain_utf8()

else:

    class _Session:
        """A family whose first process leads a session."""

        def __init__(self, pid: int, lifeline: int, variable: Variable) -> None:
            self.pid = pid
            self._lifeline = lifeline  # Nothing is written to it. It closes if this process dies.
            self._variable = variable
            self._exit_status: int | None = None
            self._has_children = True
            self._killer: TreeKiller | None = None

        def exit_status(self) -> int | None:
            self._reap()
            return self._exit_status

        def signal_survivors(self) -> bool:
            self._reap()
            if linux.ADOPTS_ORPHANS and not self._has_children:
                return False  # Every orphan becomes this process's child, so no child means no descendant.
            self._killer = self._killer or TreeKiller(self._descendants)
            return self._killer.signal_survivors() or self._has_children

        def close(self) -> None:
            os.close(self._lifeline)

        def _reap(self) -> None:
            """Collect the children that have exited."""
            try:
                while True:
                    pid, status = os.waitpid(-1, os.WNOHANG)
                    if pid == 0:
                        return
                    if pid == self.pid:
                        self._exit_status = os.waitstatus_to_exitcode(status)
            except ChildProcessError:
                self._has_children = False

        def _descendants(self) -> set[psutil.Process]:
            children = set(psutil.Process().children(recursive=True))
            return children if linux.ADOPTS_ORPHANS else children | find_tree(self.pid, self._variable)

    def spawn(arguments: Sequence[str], input_pipe: int, output_pipe: int, variable: Variable) -> Family:
        """Start a new Python with these arguments. It must call `join_as_spare` first."""
        lifeline_reader, lifeline = os.pipe()
        streams = {_STDIN: input_pipe, _STDOUT: output_pipe, _STDERR: output_pipe, _LIFELINE: lifeline_reader}
        actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in streams.items()]
        try:
            pid = os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ, file_actions=actions)
        finally:
            os.close(lifeline_reader)
        return _Session(pid, lifeline, variable)

    def fork(work: Callable[[], int], input_pipe: int, output_pipe: int, variable: Variable) -> Family:
        """Call `work` in a fork, which exits with the status that it returns."""
        lifeline_reader, lifeline = os.pipe()
        pid = os.fork()
        if pid == 0:
            status = 1
            try:
                _lead_session(lifeline_reader)
                for target, source in ((_STDIN, input_pipe), (_STDOUT, output_pipe), (_STDERR, output_pipe)):
                    os.dup2(source, target)
                for descriptor in (input_pipe, output_pipe, lifeline):
                    os.close(descriptor)
                status = work()
            finally:
                os._exit(status)
        os.close(lifeline_reader)
        return _Session(pid, lifeline, variable)

    def join_as_spare() -> None:
        os.set_inheritable(_LIFELINE, False)
        _lead_session(_LIFELINE)
        if not linux.ADOPTS_ORPHANS:  # No other kernel can be asked to watch the lifeline.
            threading.Thread(target=_kill_group_when_closed, args=[_LIFELINE], daemon=True).start()

    def _lead_session(lifeline_reader: int) -> None:
        os.setsid()
        linux.signal_at_parents_death(signal.SIGKILL)
        linux.kill_group_when_closed(lifeline_reader)
        linux.volunteer_for_oom_kill()

    def _kill_group_when_closed(pipe_reader: int) -> None:
        os.read(pipe_reader, 1)
        os.killpg(0, signal.SIGKILL)
