"""What Linux alone offers to keep a job's processes in check. On any other system these functions do nothing."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

if sys.platform == "linux":
    import fcntl

ADOPTS_ORPHANS = sys.platform == "linux"

_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Make every orphan among this process's descendants a child of it."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_at_parents_death(number: int) -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, number, 0, 0, 0)


def resume_at_parents_death() -> None:
    if sys.platform == "linux":
        signal_at_parents_death(signal.SIGCONT)


def kill_group_when_closed(pipe_reader: int) -> None:
    """Have the kernel kill this process's whole group when the pipe's other end closes, as it does at a death."""
    if sys.platform == "linux":
        fcntl.fcntl(pipe_reader, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(pipe_reader, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe_reader, fcntl.F_SETFL, os.O_ASYNC)


def volunteer_for_oom_kill() -> None:
    """When memory runs out, have the kernel choose this process and its descendants before any that has not asked."""
    with suppress(OSError):
        descriptor = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
        try:
            os.write(descriptor, b"1000")
        finally:
            os.close(descriptor)
