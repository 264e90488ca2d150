"""Runs the calculation in a prepared job folder, in the job's own process.

A guard's job process calls `run`. `python -m forebay.adapters.processes.runner FOLDER` does the same with no guard.
"""

import hashlib
import importlib
import inspect
import mmap
import os
import pkgutil
import re
import shutil
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import attrs

from ...domain.arguments import map_files, parse
from ...domain.errors import Code, Failure
from ...domain.jobs.attempt import End, Outcome
from ...domain.jobs.job import Input, Problem
from ...domain.sweeps.collecting import member_result
from ..system.disk import is_disk_full
from . import job_folder
from .job_context import JobContext
from .job_folder import EntryPoint, Task
from .program import Program

Function = Callable[[Any, Any], object]

_MESSAGE_CHARACTERS_MAX = 2500
_SPARE_BYTES = 2**23  # Given back at a failure, so that a job that has used up its memory can still say so.
_BUILT_IN = re.compile(r"(?P<package>forebay\.adapters\.\w+)[\w.]*:(?P<tool>\w+)")  # A function has its tool's name.


@cache
def load(reference: str) -> tuple[Function, type]:
    """A calculation's function, and the class of its arguments, which is the annotation of its first parameter."""
    function = pkgutil.resolve_name(reference)
    first_parameter = next(iter(inspect.signature(function).parameters), "")
    arguments_class = get_type_hints(function).get(first_parameter)
    if arguments_class is None or not attrs.has(arguments_class):
        raise TypeError(f"the first parameter of {reference} must be annotated with an attrs class")
    return function, arguments_class


def run(folder: Path) -> None:
    """Run the task in a job's folder, and write its outcome there."""
    job_pid = os.getpid()
    spare_memory = mmap.mmap(-1, _SPARE_BYTES)  # It costs nothing, because it is never touched.
    try:
        _calculate(folder)
        outcome = Outcome(End.COMPLETED)
    except BaseException as error:
        del spare_memory
        outcome = Outcome(End.FAILED, _problem(error, folder))
    if os.getpid() == job_pid:  # A process that the calculation has forked may return here too.
        job_folder.write_outcome(folder, outcome)


def _calculate(folder: Path) -> None:
    task = job_folder.read(folder / job_folder.TASK, Task)
    if task is None:
        raise Failure(Code.START_FAILED, f"The job's task in {folder} cannot be read, so the job never ran.")
    os.chdir(folder / job_folder.SCRATCH)
    function, arguments_class = resolve(task.entry_point)
    arguments = parse(arguments_class, task.arguments)
    copies = {Path(path): copy for path, copy in job_folder.input_copies(folder, task.inputs).items()}
    unstored = {copies[Path(file.path)]: file for file in task.inputs if not file.kept}
    for copy, file in unstored.items():
        _copy_from_original(file, copy)
    if copies:
        arguments = map_files(arguments, lambda original: copies[original])
    keeps_all = task.collecting is None or task.collecting.keep_results
    context = JobContext(folder, copies, set(unstored), task.confined, task.cpus, keeps_pictures=keeps_all)
    result = function(arguments, context)
    if task.collecting:
        result = member_result(result, task.collecting, _reduce)
    if not keeps_all:
        context.keep_nothing()
    context.write_result(result)


def _reduce(*arguments: Any) -> Any:
    from ..system.arrays import reduce  # Most jobs of a team's own have no other need of NumPy.

    return reduce(*arguments)


def resolve(entry_point: EntryPoint) -> tuple[Function, type]:
    """The function that a task runs, and the class of its arguments."""
    if isinstance(entry_point, Program):
        return entry_point.run, entry_point.arguments_class()
    try:
        return load(entry_point)
    except (ModuleNotFoundError, AttributeError):
        built_in = _BUILT_IN.fullmatch(entry_point)
        if built_in is None:
            raise
        return load(_moved_function(built_in["package"], built_in["tool"]))


def _moved_function(package: str, tool: str) -> str:
    """Where a built-in tool's function is today. A job can wait on a cluster while an upgrade moves the function."""
    with suppress(ModuleNotFoundError):
        for calculation in importlib.import_module(f"{package}.catalogue").CALCULATIONS:
            if calculation.name == tool:
                return calculation.function
    raise Failure(
        Code.START_FAILED,
        f"This Forebay has no tool {tool}, so the job never ran. If Forebay was upgraded while the job waited, "
        "submit a new one.",
    )


def _copy_from_original(file: Input, copy: Path) -> None:
    """Copy an input that was too big for the store. A job never gets the original, because it might write to it."""
    changed = Failure(
        Code.INPUT_CHANGED,
        f"{file.path} was too big to keep a copy of, and has changed since the job was submitted. "
        "Submit a new job, and leave the file alone until that one runs.",
    )
    original = Path(file.path)
    if not (original.is_file() and os.access(original, os.R_OK) and original.stat().st_size == file.size):
        raise changed
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.unlink(missing_ok=True)  # In a folder that release 0.1.0 prepared, this is a link to the original.
    shutil.copyfile(original, copy)
    with copy.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != file.sha256:
            raise changed


def _problem(error: BaseException, folder: Path) -> Problem:
    """What the job's caller is told of an exception."""
    code = Code.CALCULATION_FAILED
    if isinstance(error, Failure) and error.code in list(Code):
        code = Code(error.code)
        message = str(error.message)
    elif isinstance(error, Failure):  # A calculation has made up a code of its own.
        message = f"{error.code}: {error.message}"
    elif is_disk_full(error):
        traceback.print_exception(error)
        code = Code.DISK_FULL
        message = f"The job ran out of disk space ({error}). Free some space, then submit a new job."
    elif isinstance(error, MemoryError):
        traceback.print_exception(error)
        message = f"The job ran out of memory ({error!r:.500}). Make it smaller, or run it where there is more."
    else:
        traceback.print_exception(error)
        message = f"{type(error).__name__}: {str(error)[:2000]}\nget_calculation_log has the traceback."
    message = _with_callers_paths(message, folder)[:_MESSAGE_CHARACTERS_MAX]
    return Problem(code, message.encode(errors="backslashreplace").decode())


def _with_callers_paths(message: str, folder: Path) -> str:
    """Callers know their files by the paths that they gave, and not by those of the copies."""
    inputs = str(folder / job_folder.INPUTS)
    if inputs in message and (task := job_folder.read(folder / job_folder.TASK, Task)):
        for original, copy in job_folder.input_copies(folder, task.inputs).items():
            message = message.replace(str(copy), str(Path(original)))
    return message.replace(inputs, "")


if __name__ == "__main__":
    run(Path(sys.argv[1]).absolute())
