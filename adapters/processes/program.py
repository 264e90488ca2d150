"""A team's own program as a calculation. No shell is involved."""

import keyword
import os
import re
import selectors
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from ...domain.arguments import argument
from ...domain.errors import Code, Failure
from ...ports.calculation import Context

STDOUT_BYTES_MAX = 16 * 2**20
_TYPES = {"file": Path, "string": str, "number": float, "integer": int, "boolean": bool}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@attrs.frozen
class Program:
    command: tuple[str, ...]
    arguments: Mapping[str, Literal["file", "string", "number", "integer", "boolean"]]

    def __attrs_post_init__(self) -> None:
        if not self.command or set(_PLACEHOLDER.findall(self.command[0])) & set(self.arguments):
            raise ValueError("command must start with the program itself, not with an argument")
        for name in self.arguments:
            if not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII) or keyword.iskeyword(name):
                raise ValueError(f"{name!r} cannot name an argument: use letters, digits and underscores")
        for item in self.command:
            if (lone := _PLACEHOLDER.fullmatch(item)) and lone[1] not in self.arguments:
                raise ValueError(f"command uses {item}, which is not among its arguments")

    def arguments_class(self) -> type:
        described = {
            name: "A file's path." if kind == "file" else f"The {name}." for name, kind in self.arguments.items()
        }
        body = {name: argument(description) for name, description in described.items()}
        body["__annotations__"] = {name: _TYPES[kind] for name, kind in self.arguments.items()}
        body["__attrs_post_init__"] = lambda values: self._check(values)  # A function, so that it is bound.
        return attrs.frozen(type("Arguments", (), body))

    def run(self, arguments: object, context: Context) -> dict[str, Any]:
        argv = [self._filled(item, arguments) for item in self.command]
        try:
            process = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        except OSError as error:
            raise Failure(Code.CALCULATION_FAILED, f"{argv[0]} could not be started: {error.strerror}.") from error
        stdout, last_words = _relay(process)
        if process.returncode:
            said = last_words.decode(errors="replace").strip()
            raise Failure(
                Code.CALCULATION_FAILED,
                f"{argv[0]} {describe_exit(process.returncode)}." + (f" Its output ends:\n{said}" if said else ""),
            )
        # Many solvers write beside their input rather than into the working directory.
        copies = set(context.inputs.values())
        beside = {file for copy in copies for file in copy.parent.rglob("*")} - copies
        for file in [*sorted(context.folder.rglob("*")), *sorted(beside)]:
            if file.is_file() and not file.is_symlink():
                context.keep(file)
        cut = len(stdout) > STDOUT_BYTES_MAX
        return {
            "summary": {"exit_status": 0, "stdout_ends": stdout[-1000:].decode(errors="replace")},
            "warnings": [f"Only the last {STDOUT_BYTES_MAX} bytes of stdout are kept."] if cut else [],
            "stdout": stdout[-STDOUT_BYTES_MAX:].decode(errors="replace"),
        }

    def _filled(self, item: str, values: object) -> str:
        def text(match: re.Match[str]) -> str:
            if match[1] not in self.arguments:
                return match[0]
            value = getattr(values, match[1])
            if isinstance(value, Path):
                return str(value.absolute())
            return value if isinstance(value, str) else str(value).lower().removesuffix(".0")

        return _PLACEHOLDER.sub(text, item)

    def _check(self, values: object) -> None:
        for item in self.command:
            if item == "--":  # By convention, no option follows.
                return
            first = _PLACEHOLDER.match(item)
            if first and self.arguments.get(first[1]) == "string" and self._filled(item, values).startswith("-"):
                raise ValueError(f"{first[1]} cannot start with '-', which the program would take for an option")


def describe_exit(status: int) -> str:
    return (
        f"exited with status {status}"
        if status >= 0
        else f"was ended by signal {-status} ({signal.strsignal(-status)})"
    )


def _relay(process: "subprocess.Popen[bytes]") -> tuple[bytearray, bytes]:
    """Pass both streams to the log until the program exits, even if a child of it still holds them."""
    assert process.stdout and process.stderr  # noqa: PT018
    stdout, last_words = bytearray(), b""
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stderr, selectors.EVENT_READ)
        exited = False
        while selector.get_map() and not exited:
            exited = process.poll() is not None
            for key, _ in selector.select(0 if exited else 0.1):
                data = os.read(key.fd, 2**20)
                if not data:
                    selector.unregister(key.fileobj)
                os.write(sys.stdout.fileno(), data)
                last_words = (last_words + data)[-1000:]
                if key.fileobj is process.stdout:
                    stdout += data
                    del stdout[: -STDOUT_BYTES_MAX - 1]
    process.wait()
    return stdout, last_words
