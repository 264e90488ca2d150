"""Runs a team's own program as a calculation. No shell is involved."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import attrs

from ...domain.errors import Code, Failure
from ..system import pipes
from ..system.children import command_line
from ..system.signals import describe_exit
from .declared.command_line import CommandLine
from .declared.progress_pattern import ProgressPattern, ProgressReader

STDOUT_BYTES_MAX = 16 * 2**20
_EXCERPT_BYTES = 1000


class ProgramContext(Protocol):
    """What a job's context does for a declared program."""

    cpus: int
    inputs: Mapping[Path, Path]  # The copy of each input, by its original path.

    def progress(self, fraction: float | None, message: str = "") -> None: ...

    def expect_program_outputs(self) -> None:
        """Say that a program is about to start, so that its files are kept however the job ends."""

    def keep_program_outputs(self) -> list[str]:
        """Keep the files that the program has written, and return warnings about any that are left out."""
        ...

    def kept_files(self) -> Mapping[str, Path]:
        """The files that have been kept so far, by their names in the result."""
        ...

    def keep_bytes(self, name: str, data: bytes | bytearray) -> str:
        """Keep data as a file, and return the name that it has got."""
        ...


@attrs.frozen(slots=False)
class Program:
    """A program as the settings file declares it. A job's folder stores it: add fields with defaults."""

    command: tuple[Any, ...]  # `CommandLine` says what these two hold.
    arguments: Mapping[str, Any]
    working_folder: str | None = None
    success_statuses: tuple[int, ...] = (0,)
    progress: str | None = None
    progress_total: Any = None  # A number, or an argument's placeholder.
    result: str | None = None
    result_columns: tuple[str, ...] = ()
    result_allows_nan: bool = False

    @cached_property
    def _line(self) -> CommandLine:
        return CommandLine.of(self.command, self.arguments)

    def check(self) -> None:
        """Raise a `ValueError` that says what is wrong with the declaration, if anything is."""
        self._line.check_defaults()
        if self.working_folder is not None:
            named = self._line.named_by(self.working_folder)
            if not named or named[1].type != "folder":
                raise ValueError('working_folder must name an argument that is a folder, as in "{case}"')
        if not self.success_statuses or min(self.success_statuses) < 0:
            raise ValueError("success_statuses must list exit statuses, which are 0 or more")
        if self.progress is not None:
            ProgressPattern.of(self.progress)
        if self.progress_total is not None:
            named = self._line.named_by(str(self.progress_total))
            if not (named[1].is_number if named else type(self.progress_total) in (int, float)):
                raise ValueError('progress_total must be a number, or name an argument that is one, as in "{steps}"')
            if "{done}" not in (self.progress or ""):
                raise ValueError("progress_total needs a progress with {done} in it")
        if self.result is None and (self.result_columns or self.result_allows_nan):
            raise ValueError("result_columns and result_allows_nan need a result")
        if self.result and (self.result.startswith(("/", "./", "../")) or {"{", "\\"} & set(self.result)):
            raise ValueError('result must be a name as /files lists it, such as "out/forces.csv" or "*.json"')

    def arguments_class(self) -> type:
        return self._line.arguments_class()

    def run(self, arguments: object, context: ProgramContext) -> dict[str, Any]:
        """Run the program, and keep the files that it writes."""
        argv = self._line.filled(arguments, context.cpus)
        if folder := self._value(self.working_folder, arguments):
            os.chdir(folder)
        read_result = self._result_reader(context)
        context.expect_program_outputs()
        try:
            process = subprocess.Popen(command_line(argv), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        except OSError as error:
            raise Failure(Code.CALCULATION_FAILED, f"{argv[0]} could not be started: {error.strerror}.") from error
        stdout, output_end = _relay(process, self._progress_reader(arguments, context))
        if process.returncode not in self.success_statuses:
            message = f"{argv[0]} {describe_exit(process.returncode)}."
            if text := output_end.decode(errors="replace").strip():
                message += f" Its output ends:\n{text}"
            raise Failure(Code.CALCULATION_FAILED, message)
        warnings = context.keep_program_outputs()
        if len(stdout) > STDOUT_BYTES_MAX:
            stdout = stdout[-STDOUT_BYTES_MAX:]
            warnings.append(f"Only the last {STDOUT_BYTES_MAX} bytes of stdout are kept.")
        text = stdout.decode(errors="replace")
        parts = read_result(context.kept_files())
        warnings += parts.get("warnings", [])
        if text.encode() != bytes(stdout):
            name = context.keep_bytes("stdout.bin", stdout)
            warnings.append(f"Some of stdout is not UTF-8, and /stdout has \ufffd there. /files/{name} has the bytes.")
        stdout_ends = stdout[-_EXCERPT_BYTES:].decode(errors="replace")
        summary = parts.get("summary", {}) | {"exit_status": process.returncode, "stdout_ends": stdout_ends}
        return parts | {"summary": summary, "warnings": warnings, "stdout": text}

    def _value(self, declared: Any, arguments: object) -> Any:
        """What a setting says, which may be an argument's placeholder."""
        named = self._line.named_by(str(declared))
        return getattr(arguments, named[0]) if named else declared

    def _progress_reader(self, arguments: object, context: ProgramContext) -> Callable[[int, bytes], None]:
        if self.progress is None:
            return lambda stream, data: None
        total = self._value(self.progress_total, arguments)
        return ProgressReader(ProgressPattern.of(self.progress), total, context.progress).read

    def _result_reader(self, context: ProgramContext) -> Callable[[Mapping[str, Path]], dict[str, Any]]:
        if self.result is None:
            return lambda written: {}
        from .declared.result_file import ResultReader  # No other job pays for the import.

        return ResultReader(self.result, self.result_columns, self.result_allows_nan, context.inputs.values()).read


def _relay(process: "subprocess.Popen[bytes]", on_output: Callable[[int, bytes], None]) -> tuple[bytearray, bytes]:
    """Pass both streams to the log until the program exits, even if a child of it still holds them.

    `on_output` is given each read, after a number that tells the two streams apart.
    Returns the end of stdout, with one byte more than is kept if there was more, and the end of both streams together.
    """
    assert process.stdout
    assert process.stderr
    stdout = bytearray()
    output_end = b""
    streams = [process.stdout.fileno(), process.stderr.fileno()]
    exited = False
    while streams and not exited:
        exited = process.poll() is not None
        for stream in pipes.readable(streams, 0 if exited else 0.1):
            data = os.read(stream, 2**20)
            if not data:
                streams.remove(stream)
            os.write(sys.stdout.fileno(), data)
            on_output(stream, data)
            output_end = (output_end + data)[-_EXCERPT_BYTES:]
            if stream == process.stdout.fileno():
                stdout += data
                del stdout[: -STDOUT_BYTES_MAX - 1]
    process.wait()
    return stdout, output_end
