"""Starts a process that outlives this one.

Agent hosts end a server by killing its process group or its tree. A go-between starts the command in a session of its
own and exits at once, which leaves the command in neither. On Windows a host may also hold the server in a Job Object.
If the go-between cannot break away from that, Task Scheduler starts one outside it.
"""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from . import children

if sys.platform == "win32":
    from . import task_scheduler, windows

_GO_BETWEEN = ("-I", "-S", str(Path(__file__).with_name("go_between.py")))


class Detached(NamedTuple):
    """A process that `start_detached` was asked for."""

    pid: int | None  # None if it could not be started, in which case the log says why.
    tied_to_host: bool = False  # It is still in a Job Object, so it may end when this process's host does.


def start_detached(command: Sequence[str], *, log: Path, folder: Path, environment: Mapping[str, str]) -> Detached:
    """Start a command in `folder` as the leader of a new session, with its output added to `log`."""
    command, environment = children.without_launcher(command, environment)
    line = children.command_line(command)
    order = {"args": line, "env": environment, "cwd": str(folder.absolute()), "log": str(log.absolute())}
    with log.open("ab") as errors:
        go_between = _start_go_between(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
    with go_between:
        is_tied = False
        if sys.platform == "win32" and (is_tied := windows.is_in_a_job(go_between.pid)):
            with suppress(task_scheduler.NotRun):
                answer = task_scheduler.run_once(_GO_BETWEEN, json.dumps(order), log.parent)
                return Detached(int(answer) if answer else None)
        answer, _ = go_between.communicate(json.dumps(order).encode())
    return Detached(int(answer) if answer else None, is_tied)


def _start_go_between(**streams: Any) -> "subprocess.Popen[Any]":
    if sys.platform == "win32":
        command, _ = children.without_launcher([sys.executable, *_GO_BETWEEN], {})
        hidden = subprocess.CREATE_NO_WINDOW
        free = hidden | subprocess.CREATE_BREAKAWAY_FROM_JOB
        try:
            return subprocess.Popen(command, creationflags=free, **streams)
        except PermissionError:  # The host's Job Object lets nothing go.
            return subprocess.Popen(command, creationflags=hidden, **streams)
    return subprocess.Popen([sys.executable, *_GO_BETWEEN], start_new_session=True, **streams)
