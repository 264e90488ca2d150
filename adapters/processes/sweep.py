"""Stops a set of processes that may grow meanwhile. psutil signals a pid only while its start time matches."""

import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

from ...domain.jobs.job import STOP_GRACE_S

TOKEN_VARIABLE = "FOREBAY_GUARD"


class Sweep:
    def __init__(self, find: Callable[[], Iterable[psutil.Process]]) -> None:
        self._find = find
        self._kill_at = time.monotonic() + STOP_GRACE_S
        self._seen: set[psutil.Process] = set()

    def advance(self) -> bool:
        """Signal what is left, and say whether nothing was."""
        overdue = time.monotonic() >= self._kill_at
        # Those seen before stay in, since a process whose parent has died may no longer be found.
        left = [process for process in {*self._find(), *self._seen} if _alive(process)]
        for process in left:
            with suppress(psutil.Error):
                if overdue:
                    process.kill()
                elif process not in self._seen:
                    process.terminate()
                    process.send_signal(signal.SIGCONT)
        self._seen = set(left)
        return not left


def marked(token: str, session: int | None = None) -> set[psutil.Process]:
    """The processes that carry a guard's token or are in a job's session, with their descendants."""
    found: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process not in found and (os.getsid(pid) == session or process.environ().get(TOKEN_VARIABLE) == token):
                found |= {process, *process.children(recursive=True)}
    return found - {psutil.Process()}


def _alive(process: psutil.Process) -> bool:
    try:  # A zombie whose other threads still run is not dead yet.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.Error:
        return False
