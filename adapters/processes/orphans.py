"""Stops the processes of a job whose guard cannot."""

import time
from pathlib import Path

import psutil

from ..system.process_tree import TreeKiller, find_tree, is_in_session
from . import job_folder
from .job_folder import TOKEN_VARIABLE


class Orphans:
    """What is left on this machine of a job whose guard is dead, or belongs to another worker."""

    def __init__(self, folder: Path, guard_just_died: bool = False) -> None:
        self._folder = folder
        self._markers = job_folder.read_markers(folder)
        self._trust_session = guard_just_died  # In time, a session's number is given out again.
        self._killer = TreeKiller(self._find)

    def stop(self, timeout_s: float) -> bool:
        """Go on stopping the processes for at most this long. Returns whether all are gone."""
        deadline = time.monotonic() + timeout_s
        while self._killer.signal_survivors():
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        job_folder.remove_markers(self._folder)
        return True

    def _find(self) -> set[psutil.Process]:
        if self._markers is None:
            return set()
        variable = (TOKEN_VARIABLE, self._markers.token)
        if not self._trust_session:
            found = find_tree(variable=variable)
            if not any(is_in_session(process.pid, self._markers.session) for process in found):
                return found
        # The session shows what the variable cannot: macOS hides the environment of its own programs.
        return find_tree(self._markers.session, variable)
