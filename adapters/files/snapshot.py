"""Input files as they are at the moment of submission."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...domain.arguments import map_files, plain
from ...domain.errors import Code, Failure, Unavailable
from ...domain.jobs.admission import KEPT_INPUT_BYTES_MAX
from ...domain.jobs.blobs import PIECE_BYTES
from ...domain.jobs.job import Input, Request
from ...ports.calculation import Calculation
from .reach import Reach

_FILES_MAX = 10_000


class Snapshot(ExitStack):
    """Hashes and stores private copies, so that no edit can come between the two. They go on exit."""

    def __init__(self, reach: Reach, kept_bytes_max: int = KEPT_INPUT_BYTES_MAX) -> None:
        super().__init__()
        self.confined = reach.confined
        self._reach = reach
        self._room = kept_bytes_max
        self._inputs: dict[str, Input] = {}
        self._copies: dict[str, Path] = {}
        self._spool: Path | None = None

    def request(self, calculation: Calculation, arguments: Any) -> Request:
        """The request for parsed arguments, with absolute paths but no file read yet."""
        return Request(tool=calculation.name, arguments=plain(map_files(arguments, self._reach.resolve)))

    def take(self, calculation: Calculation, arguments: Any) -> tuple[Input, ...]:
        """Keep the files among the arguments, and those that they refer to."""

        def keep(given: Path) -> Path:
            path = self._reach.resolve(given)
            self.keep(path, calculation.input_bytes_max)
            if calculation.follow:
                calculation.follow(path, self)
            return given

        map_files(arguments, keep)
        return tuple(self._inputs.values())

    def keep(self, path: Path, bytes_max: int | None = None) -> Path:
        name = os.path.normpath(path)
        if name not in self._inputs:
            if len(self._inputs) >= _FILES_MAX:
                raise Failure(Code.TOO_LARGE, f"A job can have at most {_FILES_MAX} input files.")
            self._add(name, self._reach.resolve(path), bytes_max)
        return self._copies[name]

    def content(self, file: Input) -> Iterator[bytes]:
        with self._copies[file.path].open("rb") as stream:
            yield from iter(lambda: stream.read(PIECE_BYTES), b"")

    def _add(self, name: str, real: Path, bytes_max: int | None) -> None:
        if not (os.path.isfile(real) and os.access(real, os.R_OK)):  # noqa: PTH113  (Path's raises on a long name)
            start = "the project folder" if self.confined else self._reach.folder
            raise Failure(
                Code.NOT_FOUND, f"There is no readable file {name:.300}. Relative paths start at {start}."
            )
        size = real.stat().st_size
        if bytes_max is not None and size > bytes_max:
            raise Failure(
                Code.TOO_LARGE, f"{name} has {size:,} bytes, and this tool takes at most {bytes_max:,}."
            )
        kept = size <= self._room
        copy = self._copy(real) if kept else real
        with copy.open("rb") as stream:
            self._inputs[name] = Input(
                name, hashlib.file_digest(stream, "sha256").hexdigest(), stream.tell(), kept
            )
        self._copies[name] = copy
        self._room -= size if kept else 0

    def _copy(self, file: Path) -> Path:
        try:
            self._spool = self._spool or Path(
                self.enter_context(tempfile.TemporaryDirectory(prefix="forebay-"))
            )
            return shutil.copyfile(file, self._spool / str(len(self._copies)))
        except OSError as error:
            raise Unavailable(f"{file} could not be copied ({error.strerror}). Try again.") from error
