"""A job's process before it has a job. It waits for the job's folder on standard input, and then runs the job.

A guard's fork calls `await_job`. Where a guard does not fork, it runs this module with the functions to import.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from ...domain.arguments import prepare
from ..system import family, pipes
from ..system.disk import is_disk_full
from . import runner

# With -P, a job's folder cannot shadow a module. With -u, a job's output reaches its log at once.
PYTHON_OPTIONS = ("-P", "-u", "-X", "utf8", "-X", "faulthandler")
ARGUMENTS = (*PYTHON_OPTIONS, "-m", f"{__package__}.spare")
NO_ROOM_STATUS = 228  # The exit status of a job that had no room even for its outcome.
_STDIN = 0


def preload(reference: str) -> None:
    with suppress(BaseException):  # The job that needs the function will import it, and say what is wrong.
        _, arguments_class = runner.load(reference)
        prepare(arguments_class)


def await_job(functions: list[str] | None = None) -> int:
    """Import the functions until the job comes, and run it. Returns the status with which to exit."""
    folder_reader = os.dup(_STDIN)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, _STDIN)
    os.close(nothing)
    for reference in functions or ():
        if not pipes.readable([folder_reader], 0):
            preload(reference)
    folder = os.read(folder_reader, 4096)
    os.close(folder_reader)
    try:
        if folder:
            runner.run(Path(os.fsdecode(folder)))
    except OSError as error:
        return NO_ROOM_STATUS if is_disk_full(error) else 1
    return 0


if __name__ == "__main__":
    family.join_as_spare()
    os._exit(await_job(sys.argv[1:]))  # As a fork does, it waits for no thread that the job has left.
