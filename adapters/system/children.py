"""Starts other programs, with no shell to reinterpret their arguments."""

import errno
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

if sys.platform == "win32":
    from . import windows

    _PLAIN_WORD = re.compile(r"[\w.+\-:\\/]+")

    def _find(program: str) -> str | None:
        """Windows would look in the working directory first, where a caller's file could take a program's place."""
        endings = [ending for ending in os.environ.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";") if ending]
        names = [program + ending for ending in endings]
        if Path(program).suffix:
            names.insert(0, program)
        if Path(program).name == program:
            folders = (Path(folder.strip('"')) for folder in os.get_exec_path())
            names = [str(folder / name) for folder in folders if folder.is_absolute() for name in names]
        return next(filter(os.path.isfile, names), None)

    def _batch_line(file: str, arguments: Sequence[str]) -> str:
        """Only cmd.exe can run a batch file. Between quotes it still acts on `%`, a quote and the end of a line."""
        if unsafe := next((word for word in (file, *arguments) if re.search(r'["%\r\n\0\x1a]', word)), None):
            raise OSError(errno.EINVAL, f'a batch file cannot be given ", % or a line break, as in {unsafe!r:.200}')
        words = " ".join([f'"{file}"', *map(_quoted, arguments)])
        return rf'"{windows.system_folder()}\cmd.exe" /d /v:off /s /c "{words}"'

    def _quoted(word: str) -> str:
        if _PLAIN_WORD.fullmatch(word):
            return word
        # If the batch file passes the word on to a program, a single backslash would escape the closing quote.
        return '"{}"'.format(re.sub(r"(\\+)$", r"\1\1", word))


def start_python(
    arguments: Sequence[str],
    environment: Mapping[str, str] = os.environ,
    *,
    python: str = sys.executable,
    own_session: bool = False,
    **options: Any,
) -> "subprocess.Popen[Any]":
    """Start Python. In its `own_session`, what is typed at this process's terminal does not reach it."""
    command, environment = without_launcher([python, *arguments], environment)
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NO_WINDOW if own_session else 0
    else:
        options["start_new_session"] = own_session
    return subprocess.Popen(command, env=environment, **options)


def without_launcher(command: Sequence[str], environment: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """On Windows, a virtual environment's python.exe only starts the real one, which then has another pid."""
    real_python: str = getattr(sys, "_base_executable", sys.executable)
    if sys.platform == "win32" and command[0] == sys.executable != real_python:
        return [real_python, *command[1:]], {**environment, "__PYVENV_LAUNCHER__": sys.executable}
    return list(command), dict(environment)


def find_program(program: str) -> str | None:
    """The file that a program's name or path stands for, if there is one."""
    return _find(program) if sys.platform == "win32" else shutil.which(program)


def command_line(command: Sequence[str]) -> Sequence[str] | str:
    """What to give `Popen`, so that the program gets each argument as it is. Raises `OSError` if it cannot."""
    if sys.platform == "win32":
        program = _find(command[0])
        if program is None:
            raise FileNotFoundError(errno.ENOENT, "there is no such file, and it is not on PATH")
        file = os.path.abspath(program)  # noqa: PTH100  (It drops trailing dots, as Windows will.)
        return _batch_line(file, command[1:]) if file.lower().endswith((".bat", ".cmd")) else [program, *command[1:]]
    return command


def as_typed(command: Sequence[str]) -> str:
    """A command as a person would type it into this system's shell."""
    return subprocess.list2cmdline(command) if sys.platform == "win32" else shlex.join(command)


def resume(child: "subprocess.Popen[bytes]") -> None:
    """Let a child go on, if it has been suspended."""
    if sys.platform == "win32":
        with suppress(psutil.Error, OSError):
            psutil.Process(child.pid).resume()
    else:
        child.send_signal(signal.SIGCONT)
