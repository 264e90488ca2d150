"""The guard: a single-threaded process that starts one job at a time, and outlives all of that job's descendants.

    guard serve [FUNCTION ...]         imports the functions, then takes commands on standard input, forks each job,
                                       and answers with outcomes
    guard serve-spares [FUNCTION ...]  does the same with no fork: a new process imports the functions for each job
    guard once FOLDER LIMIT_S          runs one job with no worker and no lease, as a cluster's batch process

The guard holds no database connection, lock or secret, so neither does a job. The scripts of jobs that wait in Slurm
name this module, so it must keep its name and its `once` command.
"""

import gc
import importlib
import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from ...domain.errors import Code
from ...domain.jobs.attempt import End, Outcome
from ...domain.jobs.job import Problem
from ..system import family, linux, pipes, signals
from . import job_folder, ledger, spare
from .guard_commands import IMPORTING, READY, Commands, FolderCommands, PipeCommands, Renew, Run, Stop
from .job_folder import TOKEN_VARIABLE
from .log import BoundedLog

_TICK_S = 0.2
_WAIT_S = _TICK_S if signals.CHILD_ENDED else 0.02  # Where no signal tells of a job's exit, the guard must look.
_IMPORT_TIMEOUT_S = 20  # Until its imports are done, a guard hears no command.
_STDOUT, _STDERR = 1, 2
_TOKEN = os.environ.get(TOKEN_VARIABLE, "")


class _JobProcess:
    """The process for one job. It is started before there is a job for it, and waits to be told the job's folder."""

    def __init__(self, commands: Commands, spare_imports: list[str] | None = None) -> None:
        """It is a fork, unless it is given the functions that it must import as a spare."""
        self._commands = commands
        folder_reader, self._folder_writer = os.pipe()
        self._output_reader, output_writer = os.pipe()
        token = (TOKEN_VARIABLE, _TOKEN)
        if spare_imports is None:
            self._family = family.fork(self._become_job, folder_reader, output_writer, token)
        else:
            self._family = family.spawn([*spare.ARGUMENTS, *spare_imports], folder_reader, output_writer, token)
        os.close(folder_reader)
        os.close(output_writer)
        self._open_streams = [self._output_reader]  # Empty once the output has ended.

    def run(self, job: Run, before_end: Callable[[], None] | None = None) -> bytes:
        """Run the job. Once no descendant is left, return its outcome as a line of JSON."""
        log = BoundedLog(job.folder)
        try:
            job_folder.write_markers(job.folder, _TOKEN, self._family.pid)
            os.write(self._folder_writer, os.fsencode(job.folder))
        except OSError as error:
            stop_reason = Outcome.failed(job_folder.not_started("The job's process could not be set going", error))
        else:
            stop_reason = self._watch(log, job.limit_s, job.lease_s)
        # Only what the job wrote before it was told to stop counts, because later it may report the stop as a fault.
        reported = b""
        with suppress(OSError):
            reported = (job.folder / job_folder.OUTCOME).read_bytes()
        if before_end:
            before_end()
        self.end(log)
        log.write_tail()
        line, newline, _ = reported.partition(b"\n")
        if not newline:  # The job wrote nothing, or was cut off as it wrote.
            outcome = stop_reason or self._crash()
            line = job_folder.encode(outcome)
            with suppress(OSError):
                job_folder.write_outcome(job.folder, outcome)
        job_folder.remove_markers(job.folder)
        return line + b"\n"

    def is_alive(self) -> bool:
        return self._family.exit_status() is None

    def end(self, log: BoundedLog | None = None) -> None:
        """Stop the process and all of its descendants, and return once none is left."""
        pause_s = 0.002
        while self._family.signal_survivors():
            self._commands.wait(pause_s, *self._open_streams)
            self._relay_output(log)
            pause_s = min(pause_s * 2, 0.05)
        self._relay_output(log, 2**20)  # The job may have widened the pipe to this size.
        os.close(self._output_reader)
        os.close(self._folder_writer)
        self._family.close()

    def _become_job(self) -> int:
        """The child's side of the fork."""
        self._commands.leave_to_parent()
        os.close(self._output_reader)
        os.close(self._folder_writer)
        if "numpy.random" in sys.modules:  # Without a new seed, every job would draw the same numbers.
            sys.modules["numpy.random"].seed()
        return spare.await_job()

    def _watch(self, log: BoundedLog, limit_s: float, lease_s: float) -> Outcome | None:
        """Wait until the job's process exits and return None, or until it must be stopped and return why."""
        last_tick = time.monotonic()
        while self.is_alive():
            command = self._commands.wait(_WAIT_S, *self._open_streams)
            self._relay_output(log)
            log.write_tail_if_due()
            # A longer gap than this was sleep or a frozen machine, which not every monotonic clock leaves out.
            now = time.monotonic()
            awake_s = min(now - last_tick, 2 * _TICK_S)
            last_tick = now
            limit_s -= awake_s
            lease_s -= awake_s
            if isinstance(command, Stop):
                return Outcome(End.STOPPED)
            if isinstance(command, Renew):
                lease_s = max(lease_s, command.lease_s)
            if self._commands.closed or lease_s <= 0:
                return Outcome(End.LOST)
            if limit_s <= 0:
                return Outcome(End.LIMIT_REACHED)
        return None

    def _relay_output(self, log: BoundedLog | None, size: int = 2**16) -> None:
        if not self._open_streams or not pipes.readable(self._open_streams, 0):
            return
        data = os.read(self._output_reader, size)
        if not data:
            self._open_streams.clear()
        elif log:
            log.add(data)

    def _crash(self) -> Outcome:
        status = self._family.exit_status() or 0
        if status == spare.NO_ROOM_STATUS:
            message = "The job ran out of disk space as it ended. Free some space, then submit a new job."
            return Outcome(End.FAILED, Problem(Code.DISK_FULL, message))
        message = (
            f"The calculation's process {signals.describe_exit(status)} before it gave a result. "
            "get_calculation_log has its output."
        )
        return Outcome(End.FAILED, Problem(Code.CALCULATION_FAILED, message))


def _preload(functions: list[str], forks: bool) -> None:
    """Import calculations here, once, so that the jobs that are forked later need not.

    An import that crashes, hangs or starts a thread ends the guard. The worker then starts one that leaves it out.
    A guard that does not fork has no use for the functions, and imports a team's own only to try them for its spares.
    """
    answers = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)  # What a module prints must not be taken for an answer to the worker.
    for reference in functions:
        pipes.offer(answers, IMPORTING)
        if forks or not reference.startswith("forebay."):
            with signals.dying_after(_IMPORT_TIMEOUT_S):
                spare.preload(reference)
        if forks and psutil.Process().num_threads() > 1:  # A fork could now deadlock.
            os._exit(1)
    if "numpy" in sys.modules:  # NumPy imports this at the first `unique`, which would cost each job 20 ms.
        importlib.import_module("numpy.ma")
    os.dup2(answers, _STDOUT)
    os.close(answers)
    pipes.offer(_STDOUT, READY)
    job_folder.compile_converters()
    gc.freeze()  # A job's garbage collector then leaves alone the memory that it shares with the guard.


def _serve(functions: list[str], forks: bool) -> None:
    linux.resume_at_parents_death()  # A guard that is suspended must still see its worker go.
    _preload(functions, forks)
    spare_imports = None if forks else functions
    commands = PipeCommands()
    while not commands.closed:
        process = _JobProcess(commands, spare_imports)
        job = _next_job(commands)
        if job is None:
            process.end()
            return
        if not process.is_alive():  # It was killed while it waited.
            process.end()
            process = _JobProcess(commands, spare_imports)
        outcome = process.run(job)
        # An answer also says that this guard takes another job. Without one, the worker reads the job's folder.
        if not commands.closed:
            pipes.offer(_STDOUT, outcome)  # If the worker is gone, the next wait for a command will show it.


def _next_job(commands: Commands) -> Run | None:
    """Wait for a job, and pass over late commands for the one before. Returns None if the guard must end."""
    while not commands.closed:
        command = commands.wait(None)
        if isinstance(command, Run) and not commands.closed:
            return command
    return None


def _run_once(folder: Path, limit_s: float) -> None:
    commands = FolderCommands(folder)
    try:
        with (folder / job_folder.BEGUN).open("xb") as begun:
            os.fsync(begun.fileno())
    except FileExistsError:
        sys.exit("This job has been started before, or has been withdrawn. Forebay does not run it.")
    _JobProcess(commands).run(Run(folder, limit_s, lease_s=math.inf), lambda: _note_steps(folder))
    commands.wait(0)
    if commands.closed:  # Slurm signals the job's processes too, so what they reported cannot be trusted.
        job_folder.write_outcome(folder, Outcome(End.LOST))
    with suppress(OSError, ValueError, TypeError):  # The worker meets a broken ledger too, and reports it.
        ledger.release_local_paths(folder)
    (folder / job_folder.ENDED).touch()


def _note_steps(folder: Path) -> None:
    """The tasks that srun starts are Slurm's children, and not the job's, so the guard cannot stop them."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError):
            if process.name() == "srun":
                (folder / job_folder.STEPS).touch()


def main(mode: str, *arguments: str) -> None:
    linux.adopt_orphans()
    if mode == "once":
        folder, limit_s = arguments
        _run_once(Path(folder), float(limit_s))
    else:
        _serve(list(arguments), forks=mode == "serve")


if __name__ == "__main__":
    main(*sys.argv[1:])
