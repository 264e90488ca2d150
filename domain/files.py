"""Rules for the files that callers name: where they may lie, their limits, and what `scenario:` and `job:` mean."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

import attrs

from .errors import Code, Failure
from .jobs.job import Input

INPUT_FILES_MAX = 10_000  # For one job.
FOLDER_BYTES_MAX = 4 * 2**30  # Of a folder that is an argument.
_FOLDER_DEPTH_MAX = 50
_SCENARIO_PREFIX = "scenario:"
_JOB_FILE = re.compile(r"/?job:(?P<job_id>[^/]+)/files(?:/(?P<name>.+))?", re.DOTALL)


@attrs.frozen
class FileScope:
    """The files that a caller can name."""

    folder: Path  # Relative paths start here.
    confined: bool  # True for a team member, who can reach nothing outside the folder, not even through a link.


@attrs.frozen
class JobFile:
    """A file that an earlier job left, which a caller names as `job:ID/files/NAME`."""

    job_id: str
    name: str  # It may be that of a folder among the files. It is empty for all of them.

    @property
    def path(self) -> Path:
        """The made-up path under which a job gets it. It is part of stored fingerprints."""
        return Path(f"/job:{self.job_id}/files/{self.name}")


def job_file(path: Path) -> JobFile | None:
    """The job's file that an argument or a made-up path stands for, or None if it names an ordinary file."""
    match = _JOB_FILE.fullmatch(path.as_posix())
    if match is None:
        return None
    if ".." in path.parts:
        raise Failure(Code.INVALID_ARGUMENT, f"Write {path!s:.300} without `..`, as /files lists it.")
    return JobFile(match["job_id"], match["name"] or "")


def scenario_name(argument: Path) -> str | None:
    """The saved scenario that a file argument stands for, or None if it names an ordinary file."""
    text = str(argument)
    return text.removeprefix(_SCENARIO_PREFIX) if text.startswith(_SCENARIO_PREFIX) else None


def scenario_path(name: str) -> Path:
    """The made-up path under which a job gets a saved scenario. It is part of stored fingerprints."""
    return Path(f"/{_SCENARIO_PREFIX}{name}.inp")


def check_input_count(count: int) -> None:
    if count > INPUT_FILES_MAX:
        raise Failure(Code.TOO_LARGE, f"A job can have at most {INPUT_FILES_MAX} input files.")


def check_input_size(name: str, size: int, bytes_max: int | None) -> None:
    if bytes_max is not None and size > bytes_max:
        raise Failure(Code.TOO_LARGE, f"{name} has {size:,} bytes, and this tool takes at most {bytes_max:,}.")


def check_folder_entry(name: Path, count: int) -> None:
    """`count` is that of the folder's entries so far, so that a huge folder is refused before all of it is listed."""
    if count > INPUT_FILES_MAX or len(name.parts) > _FOLDER_DEPTH_MAX:
        message = f"A folder can hold at most {INPUT_FILES_MAX:,} files, and be {_FOLDER_DEPTH_MAX} folders deep."
        raise Failure(Code.TOO_LARGE, message)


def check_folder_size(name: str, size: int) -> None:
    if size > FOLDER_BYTES_MAX:
        raise Failure(
            Code.TOO_LARGE,
            f"The folder {name:.300} has {size:,} bytes, and the limit is {FOLDER_BYTES_MAX:,}. "
            "Move the output of earlier runs out of it.",
        )


def check_upload_size(size: int, bytes_max: int) -> None:
    if size > bytes_max:
        raise Failure(Code.TOO_LARGE, f"An upload has at most {bytes_max:,} bytes (the setting MAX_UPLOAD_BYTES).")


def hashed(name: str, content: Iterable[bytes]) -> Input:
    """Describe a file by its hash and size."""
    sha256 = hashlib.sha256()
    size = 0
    for data in content:
        sha256.update(data)
        size += len(data)
    return Input(name, sha256.hexdigest(), size, kept=True)
