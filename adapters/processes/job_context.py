"""What a calculation is given to work with when it runs as a job."""

import math
import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from ...domain.errors import Code, Failure
from ...domain.jobs.job import Progress
from ...domain.pictures import Picture
from ...domain.results import blobs, interim
from ...domain.results.writer import pack, picture_bytes
from ..system import atomic
from ..system.removal import remove
from . import job_folder, kept_files, ledger
from .job_folder import DatabaseReply
from .kept_files import InputMarks, KeptFiles
from .progress import ProgressWriter

_PROGRESS_CHARACTERS_MAX = 300


class JobContext:
    """The `Context` of the calculation port, kept in a job's folder. That port says what each method promises."""

    def __init__(
        self,
        folder: Path,
        inputs: Mapping[Path, Path],
        unstored_inputs: Collection[Path],
        confined: bool,
        cpus: int | None,
        keeps_pictures: bool,
    ) -> None:
        self.folder = folder / job_folder.SCRATCH
        self.inputs = inputs
        self.unstored_inputs = unstored_inputs
        self.cpus = cpus or 1
        self.may_use_idle_cpus = cpus is None
        self.keeps_pictures = keeps_pictures
        self._job_folder = folder
        self._confined = confined
        self._progress = ProgressWriter(folder)
        self._files_to_keep: list[Path] = []
        self._kept = KeptFiles(folder.resolve())
        self._input_marks: InputMarks = {}
        self._data: BinaryIO | None = None
        self._databases = 0

    def progress(self, fraction: float | None, message: str = "") -> None:
        if fraction is not None:
            fraction = None if math.isnan(fraction) else min(max(float(fraction), 0.0), 1.0)
        text = str(message)[:_PROGRESS_CHARACTERS_MAX].encode(errors="replace").decode()
        self._progress.write(Progress(fraction, text))

    def log(self, line: str) -> None:
        print(line, flush=True)

    def keep(self, file: Path) -> None:
        self._files_to_keep.append(self.folder / file)
        kept_files.note(self._job_folder, kept_files.FILE, str(Path(job_folder.SCRATCH, file)))

    def keep_partial(self, pattern: str) -> None:
        if not Path(pattern).parts or Path(pattern).is_absolute():
            raise ValueError(f"the pattern {pattern!r} must start in the scratch folder")
        kept_files.note(self._job_folder, kept_files.PATTERN, str(pattern))

    def publish(self, result: Mapping[str, Any], pictures: Mapping[str, Picture] | None = None) -> bool:
        named = {PurePosixPath(name).name: one for name, one in (pictures or {}).items()}
        packed = interim.pack_interim(result, named)
        if len(packed) > interim.BYTES_MAX:
            return False
        # No job fails for want of a report.
        with suppress(OSError), atomic.draft_of(self._job_folder / job_folder.INTERIM) as draft:
            draft.write_bytes(packed)
        return True

    def expect_program_outputs(self) -> None:
        self._input_marks = kept_files.mark_inputs(self._job_folder, self.inputs.values())
        kept_files.note(self._job_folder, kept_files.PROGRAM, self._input_marks)

    def keep_program_outputs(self) -> list[str]:
        for name, real_path in self._kept.program_outputs(self._input_marks, follow_links_out=not self._confined):
            self._kept.add(name, real_path)
        return self._kept.warnings()

    def kept_files(self) -> dict[str, Path]:
        return {name: job_folder.blob_file(self._kept.folder, blobs.FILES + name) for name in self._kept.listing}

    def keep_bytes(self, name: str, data: bytes | bytearray) -> str:
        file = self._job_folder / name
        file.write_bytes(data)
        return self._kept.add(name, file)

    def picture(self, name: str, picture: Picture) -> None:
        if self.keeps_pictures:
            self._kept.add_picture(PurePosixPath(name).name, picture_bytes(picture))

    def temporary_path(self, path: Path) -> Path:
        path = self.folder / path
        if os.path.lexists(path):
            raise Failure(Code.CALCULATION_FAILED, f"{path} exists already, so it is not this job's to remove.")
        ledger.add_path(self._job_folder, path)
        return path

    def temporary_database(self) -> str:
        # A job has no credentials, so it asks the worker.
        self._databases += 1
        job_folder.write(self._job_folder / job_folder.DATABASE_REQUEST, self._databases)
        reply_file = self._job_folder / job_folder.DATABASE_REPLY
        while (reply := job_folder.read(reply_file, DatabaseReply)) is None:
            time.sleep(0.02)
        reply_file.unlink()
        if reply.url is None:
            raise Failure(Code.CALCULATION_FAILED, f"No temporary database could be made. {reply.refusal}")
        return reply.url

    def keep_nothing(self) -> None:
        """Leave all files and pictures out of the result."""
        self._files_to_keep.clear()
        self._kept.listing.clear()
        remove(self._job_folder / job_folder.OUTPUT)

    def write_result(self, result: object) -> None:
        """Put what the calculation returned, and the files that it wants kept, into the job's output."""
        for file in dict.fromkeys(self._files_to_keep):
            self._kept.add(*self._kept.named(file))
        root = pack(result, self._kept.listing, self._write_data)
        if self._data:
            self._data.close()
        self._kept.blob_file(blobs.ROOT).write_bytes(root)

    def _write_data(self, part: bytes | memoryview) -> None:
        if self._data is None:  # A small result is all in its root.
            self._data = self._kept.blob_file(blobs.DATA).open("wb")
        self._data.write(part)
