"""The signals that each system has, and what a process's exit status means."""

import faulthandler
import signal
import sys
from collections.abc import Generator
from contextlib import contextmanager

_FIRST_CRASH_STATUS = 0xC0000000  # From here on, a status on Windows is the code of an exception.

if sys.platform == "win32":
    HANG_UP = signal.SIGBREAK
    CHILD_ENDED: tuple[int, ...] = ()
else:
    HANG_UP = signal.SIGHUP
    CHILD_ENDED = (signal.SIGCHLD,)

ENDING = (signal.SIGTERM, signal.SIGINT, HANG_UP)


@contextmanager
def dying_after(seconds: int) -> Generator[None]:
    """End this process if the block takes longer, even if it is stuck in compiled code."""
    if sys.platform == "win32":
        faulthandler.dump_traceback_later(seconds, exit=True)
        yield
        faulthandler.cancel_dump_traceback_later()
    else:  # Here that timer's thread would make it unsafe to fork.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds)
        yield
        signal.alarm(0)


def describe_exit(status: int) -> str:
    """How a process ended, from a status that is negative for a signal, as `subprocess` gives it."""
    if status >= _FIRST_CRASH_STATUS:
        return f"crashed with the Windows error 0x{status:08X}"
    if status >= 0:
        return f"exited with status {status}"
    hint = ", which the system sends when memory runs out" if -status == getattr(signal, "SIGKILL", None) else ""
    return f"was ended by signal {-status} ({signal.strsignal(-status)}{hint})"
