"""Has Windows' Task Scheduler run the go-between once, as the same user but outside every host's Job Object."""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from xml.sax.saxutils import escape

from .paths import patiently
from .removal import remove

_START_S = 5.0
_COMMAND_S = 10.0
_ABANDONED_S = 300.0  # No start takes this long.
_PREFIX = "forebay-start-"

# By default a task waits for mains power, is ended after three days, and runs at a low priority.
_TASK = """<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>Forebay runs this once, and deletes it.</Description></RegistrationInfo>
  <Principals><Principal id="Author"><LogonType>InteractiveToken</LogonType></Principal></Principals>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>4</Priority>
  </Settings>
  <Actions Context="Author"><Exec><Command>{program}</Command><Arguments>{arguments}</Arguments></Exec></Actions>
</Task>
"""


class NotRun(Exception):
    """Task Scheduler has not carried out the order, and now never will."""


def run_once(go_between: Sequence[str], order: str, parent: Path) -> str:
    """The go-between's answer to an order. A task takes no variables, so the order lies in a folder in `parent`."""
    _remove_abandoned(parent)
    name = _PREFIX + secrets.token_hex(8)
    folder = parent.absolute() / name
    folder.mkdir(0o700)
    try:
        # The variables may hold secrets. Windows deletes this file when it is closed, even if this process is killed.
        flags = os.O_CREAT | os.O_WRONLY | getattr(os, "O_TEMPORARY", 0)
        with os.fdopen(os.open(folder / "order", flags), "w") as file:
            file.write(order)
            file.flush()
            return _run_task(go_between, folder)
    finally:
        _remove_task(folder)


def _run_task(go_between: Sequence[str], folder: Path) -> str:
    arguments = subprocess.list2cmdline([*go_between, str(folder)])
    task = _TASK.format(program=escape(f'"{_windowless_python()}"'), arguments=escape(arguments))
    (folder / "task.xml").write_text(task, "utf-16")
    (folder / "ticket").touch()
    is_created = _schtasks("/Create", "/TN", folder.name, "/XML", str(folder / "task.xml"))
    if is_created and _schtasks("/Run", "/TN", folder.name):
        _await(folder / "answer", _START_S)
    try:
        patiently((folder / "ticket").unlink)
    except FileNotFoundError:  # The go-between has taken it.
        _await(folder / "answer", _COMMAND_S)
        return patiently((folder / "answer").read_text)
    raise NotRun


def _remove_task(folder: Path) -> None:
    _schtasks("/Delete", "/TN", folder.name, "/F")
    with suppress(OSError):
        remove(folder)


def _remove_abandoned(parent: Path) -> None:
    """A host may have killed its server in the middle of a start."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_S:
                _remove_task(folder)


def _windowless_python() -> Path:
    python = Path(getattr(sys, "_base_executable", sys.executable))
    windowless = python.with_name("pythonw.exe")
    return windowless if windowless.exists() else python


def _schtasks(*arguments: str) -> bool:
    program = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "schtasks.exe")
    with suppress(OSError, subprocess.SubprocessError):
        subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_COMMAND_S,
            check=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        return True
    return False


def _await(file: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not file.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
