"""Finding, starting and reserving ResInsight processes. No RPC reveals which process answers it."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

from ...domain.errors import Code, Failure
from ...domain.sessions.records import ProcessId
from ..system import locks
from ..system.detach import start_detached
from ..system.process_tree import launched_with, start_marker

# The addresses on which a listener receives a call to 127.0.0.1.
_LOOPBACK = ("127.0.0.1", "::ffff:127.0.0.1", "0.0.0.0", "::")
# A desktop application needs much of the user's environment, so unlike a job it gets all but Forebay's own secrets.
_SECRET = re.compile(r"FOREBAY_\w*(DATABASE_URL|KEY|TOKEN)|PGPASSWORD")


def identify(pid: int) -> ProcessId | None:
    marker = start_marker(pid)
    return None if marker is None else ProcessId(pid, marker)


def is_alive(process: ProcessId) -> bool:
    return identify(process.pid) == process


def listener(port: int) -> ProcessId | None:
    """The one process that listens on a local port."""
    pids = {
        pid
        for pid, status, address in _sockets()
        if status == psutil.CONN_LISTEN and address[1] == port and address[0] in _LOOPBACK
    }
    if len(pids) > 1 or None in pids:
        raise Failure(
            Code.LOST_CONNECTION,
            f"Cannot tell which process listens on port {port}: it is another user's, or several share the port. "
            "Run ResInsight as the same user as Forebay, on a port of its own.",
        )
    return next((identify(pid) for pid in pids if pid is not None), None)


def _sockets() -> list[tuple[int | None, str, Any]]:
    try:
        return [(socket.pid, socket.status, socket.laddr) for socket in psutil.net_connections("tcp")]
    except psutil.AccessDenied:  # Without root, macOS answers only process by process.
        found: list[tuple[int | None, str, Any]] = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                found += [(process.pid, s.status, s.laddr) for s in process.net_connections("tcp")]
        return found


def start(command: Sequence[str], log: Path) -> int | None:
    """Start a session leader that is no descendant of ours, and return its pid. If it is None, the log says why."""
    environment = {name: value for name, value in os.environ.items() if not _SECRET.fullmatch(name)}
    return start_detached(command, log=log, folder=log.parent, environment=environment).pid


def family(leader: int) -> set[int]:
    """The live processes that came of a launch: the executable may be a script that starts the real one."""
    return {process.pid for process in launched_with(leader)}


def reserve(process: ProcessId) -> Callable[[], None]:
    """Hold an application until the returned function is called. The system frees a dead holder's lock."""
    try:
        release = locks.take_on_machine(f"forebay-resinsight-{process.pid}-{process.started}.lock")
    except OSError as error:
        raise Failure(Code.UNAVAILABLE, f"Cannot reserve the application: {error}.") from None
    if release is None:
        raise Failure(
            Code.BUSY,
            f"ResInsight process {process.pid} is in use by another session, in this Forebay or another. "
            "Detach there first, or launch another application.",
        )
    return release
