"""Finds the processes that came of one start, and stops them."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

from ...domain.jobs.job import STOP_GRACE_S

if sys.platform == "win32":
    from . import windows


def find_tree(session: int | None = None, variable: tuple[str, str] | None = None) -> set[psutil.Process]:
    """The live processes that are in a session or carry a variable, with their descendants.

    `variable` is a name and its value. The calling process is never among those found. Windows has no sessions: there,
    a process that carries the variable brings in the Job Object that it leads.
    """
    found: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process not in found and (is_in_session(pid, session) or _carries(process, variable)):
                found |= {process, *process.children(recursive=True)}
    if sys.platform == "win32":
        for pid in [pid for process in found for pid in windows.pids_led_by(process.pid)]:
            with suppress(psutil.Error):
                found.add(psutil.Process(pid))
    found.discard(psutil.Process())
    return {process for process in found if is_alive(process)}


def is_in_session(pid: int, session: int | None) -> bool:
    if sys.platform != "win32":
        with suppress(OSError):
            return os.getsid(pid) == session
    return False


def launched_with(leader: int) -> set[psutil.Process]:
    """The live processes that came of a `start_detached`. On Windows they are found only while the first one lives."""
    if sys.platform == "win32":
        with suppress(psutil.Error):
            return {psutil.Process(leader), *psutil.Process(leader).children(recursive=True)}
    return find_tree(session=leader)


def start_marker(pid: int) -> str | None:
    """What tells a live process from any other that has had its pid. It stays the same when the clock is set."""
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else f"{process.create_time() - _origin_s():.2f}"
    except psutil.Error:
        return None


def _origin_s() -> float:
    # Windows notes the date of a start once, and works out that of the boot anew each time.
    return 0 if sys.platform == "win32" else psutil.boot_time()


class TreeKiller:
    """Stops a set of processes that may grow meanwhile: first with SIGTERM, and after a grace period with SIGKILL.

    psutil signals a pid only while its start time matches, so a pid that is given out again is safe. On Windows
    both signals kill at once.
    """

    def __init__(self, find: Callable[[], Iterable[psutil.Process]]) -> None:
        self._find = find
        self._kill_at = time.monotonic() + STOP_GRACE_S
        self._signalled: set[psutil.Process] = set()

    def signal_survivors(self) -> bool:
        """Signal the processes that are left, and return whether there were any. Call it until there are none."""
        overdue = time.monotonic() >= self._kill_at
        # Those seen before stay in the set, because a process whose parent has died may no longer be found.
        survivors = {process for process in {*self._find(), *self._signalled} if is_alive(process)}
        for process in survivors:
            with suppress(psutil.Error):
                if overdue:
                    process.kill()
                elif process not in self._signalled:
                    process.terminate()
                    process.resume()  # A suspended process cannot act on SIGTERM.
        self._signalled = survivors
        return bool(survivors)


def _carries(process: psutil.Process, variable: tuple[str, str] | None) -> bool:
    if variable is None:
        return False
    name, value = variable
    return process.environ().get(name) == value


def is_alive(process: psutil.Process) -> bool:
    try:
        if not process.is_running():
            return False
        if sys.platform == "win32":
            return True
        # A zombie whose other threads still run is not dead yet.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False
