"""Ends a stdio server when its host dies.

The end of the input usually says so, but not if another child of the host has inherited the pipe.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from .process_tree import is_alive

_POLL_S = 1.0


def end_with_host() -> None:
    """Have this process terminated soon after its host has gone."""
    if host := _find_host():
        threading.Thread(target=_watch, args=[host], name="host watcher", daemon=True).start()


def _find_host() -> psutil.Process | None:
    """The nearest ancestor that is not a wrapper. A wrapper, such as a shell or uvx, has passed its own input on."""
    return next((ancestor for ancestor in psutil.Process().parents() if not _is_wrapper(ancestor)), None)


def _is_wrapper(process: psutil.Process) -> bool:
    with suppress(OSError, psutil.Error):
        if sys.platform == "linux":
            return os.path.samestat(Path(f"/proc/{process.pid}/fd/0").stat(), os.fstat(0))
        # No other system tells of another's input. But a wrapper has passed on its last arguments, too.
        arguments = sys.argv[1:]
        return process.cmdline()[-len(arguments) :] == arguments
    return False


def _watch(host: psutil.Process) -> None:
    while is_alive(host):
        time.sleep(_POLL_S)
    os.kill(os.getpid(), signal.SIGTERM)
