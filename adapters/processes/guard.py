"""The guard: a warm, single-threaded process that forks one job at a time, and outlives all its descendants.

    guard serve [FUNCTION ...]  takes orders from the worker on standard input, and answers with outcomes
    guard once FOLDER LIMIT_S   runs one job with no worker and no lease, as a cluster's batch process

An order is a JSON line: ["run", folder, limit_s, lease_s], ["renew", lease_s] or ["stop"].
The guard holds no database connection, lock or secret, so neither does a job.
"""

import ctypes
import gc
import json
import math
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from ...domain.errors import Code
from ...domain.jobs.attempt import End, Outcome
from ...domain.jobs.job import Problem
from . import folder, runner, sweep
from .log import BoundedLog
from .program import describe_exit

# With no pipe, `once` and the worker leave each other these files in the job's folder.
_BEGUN = "begun"  # Whoever creates it first decides whether the job runs.
_STOP = "stop"
_RECALL = "recall"  # The cluster has given the job up for lost.
_ENDED = "ended"  # The outcome is final, and no descendant is left.

_TICK_S = 0.2
_IDLE_S = 0.01
_LINUX = sys.platform == "linux"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_prctl = ctypes.CDLL(None).prctl if _LINUX else None


class _Orders:
    """What the guard hears: lines from the worker, and signals."""

    def __init__(self, from_worker: bool) -> None:
        self.over = False  # The worker is gone, or the guard is told to end.
        self._buffer = b""
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_ENDING_SIGNALS):
            signal.signal(number, lambda *_: None)
        self._sources = [self._signals, 0] if from_worker else [self._signals]
        self.descriptors = (self._signals, wake)

    def wait(self, timeout_s: float | None, *others: int) -> list[Any] | None:
        """The next order, or None when anything else has happened."""
        if b"\n" not in self._buffer:
            ready = select.select([*self._sources, *others], [], [], timeout_s)[0]
            if self._signals in ready and set(os.read(self._signals, 4096)) & set(_ENDING_SIGNALS):
                self.over = True
            if 0 in ready:
                self._buffer += (data := os.read(0, 65536))
                if not data:
                    self.over = True
                    self._sources.remove(0)
        line, ended, rest = self._buffer.partition(b"\n")
        if not ended:
            return None
        self._buffer = rest
        return json.loads(line)


class _FolderOrders(_Orders):
    """What a guard on a cluster hears: files in the job's folder, and signals."""

    def __init__(self, place: Path) -> None:
        super().__init__(from_worker=False)
        self._place = place

    def wait(self, timeout_s: float | None, *others: int) -> list[Any] | None:
        super().wait(timeout_s, *others)
        try:
            (self._place / _BEGUN).stat()
            self.over |= (self._place / _RECALL).exists()
            return ["stop"] if (self._place / _STOP).exists() else None
        except OSError as error:  # With its folder gone the job is over. A file server's hiccup is no order.
            self.over |= isinstance(error, FileNotFoundError)
            return None


class _Job:
    """A job's process. It is forked before there is a job for it, and waits to be told its folder."""

    def __init__(self, orders: _Orders) -> None:
        self._orders = orders
        self._status: int | None = None
        told, self._tell = os.pipe()
        self._output, output = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            _become_job(told, output, (self._tell, self._output, *orders.descriptors))
        os.close(told)
        os.close(output)
        os.set_blocking(self._output, False)
        self._streams = [self._output]

    def run(self, place: Path, limit_s: float, lease_s: float) -> Outcome:
        log = BoundedLog(place / folder.LOG)
        try:
            folder.write(place / folder.GUARD, folder.Marks(os.environ[sweep.TOKEN_VARIABLE], self.pid))
            os.write(self._tell, bytes(place) + b"\0")
        except OSError as error:
            verdict = _crashed(f"The job could not be started ({error.strerror}), and never ran.")
        else:
            verdict = self._watch(log, limit_s, lease_s)
        # Only what the job wrote before it was told to stop counts: later it may report the stop as a fault.
        outcome = folder.read(place / folder.OUTCOME, Outcome)
        self.end(log)
        log.close()
        with suppress(OSError):
            (place / folder.GUARD).unlink(missing_ok=True)
        if outcome is None:
            outcome = verdict or _crashed(
                f"The calculation's process {describe_exit(self._status or 0)} before it gave a result. "
                "get_calculation_log has its output."
            )
            with suppress(OSError):
                folder.write_outcome(place, outcome)
        return outcome

    def end(self, log: BoundedLog | None = None) -> None:
        """Returns once no descendant is left."""
        stopping, pause_s = sweep.Sweep(self._descendants), 0.002
        while self._reap() or not _LINUX:
            if stopping.advance() and not _LINUX and not self._reap():
                break
            self._orders.wait(pause_s, *self._streams)
            self._relay(log)
            pause_s = min(pause_s * 2, 0.05)
        self._relay(log)
        os.close(self._output)
        os.close(self._tell)

    def _watch(self, log: BoundedLog, limit_s: float, lease_s: float) -> Outcome | None:
        """Until the job's process exits, or else with the reason to stop it."""
        last = time.monotonic()
        while self._reap() and self._status is None:
            order = self._orders.wait(_TICK_S, *self._streams)
            self._relay(log)
            # A longer gap was sleep or a frozen machine, which not every monotonic clock leaves out.
            now = time.monotonic()
            awake_s, last = min(now - last, 2 * _TICK_S), now
            limit_s, lease_s = limit_s - awake_s, lease_s - awake_s
            if order == ["stop"]:
                return Outcome(End.STOPPED)
            if order:
                lease_s = max(lease_s, order[1])
            if self._orders.over or lease_s <= 0:
                return Outcome(End.LOST)
            if limit_s <= 0:
                return Outcome(End.LIMIT_REACHED)
        return None

    def _relay(self, log: BoundedLog | None) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._output, 2**20)
            if not data:
                self._streams = []
            elif log:
                log.add(data)

    def _reap(self) -> bool:
        """Whether any child is left. On Linux every orphan becomes a child, so no child means no descendant."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    self._status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _descendants(self) -> set[psutil.Process]:
        children = set(psutil.Process().children(recursive=True))
        return children if _LINUX else children | sweep.marked(os.environ[sweep.TOKEN_VARIABLE], self.pid)


def _crashed(message: str) -> Outcome:
    return Outcome(End.FAILED, Problem(Code.CALCULATION_FAILED, message))


def _become_job(told: int, output: int, guards: tuple[int, ...]) -> NoReturn:
    status = 1
    try:
        os.setsid()
        if _prctl:
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, *_ENDING_SIGNALS):
            signal.signal(number, signal.SIG_DFL)
        nothing = os.open(os.devnull, os.O_RDONLY)
        for source, target in ((nothing, 0), (output, 1), (output, 2)):
            os.dup2(source, target)
        for descriptor in (nothing, output, *guards):
            os.close(descriptor)
        if "numpy.random" in sys.modules:  # Else every job would draw the same numbers.
            sys.modules["numpy.random"].seed()
        if not select.select([told], [], [], _IDLE_S)[0]:
            runner.rehearse()
        if place := os.read(told, 65536).rstrip(b"\0"):
            os.close(told)
            runner.run(Path(os.fsdecode(place)))
        status = 0
    finally:
        os._exit(status)


def _preload(functions: list[str]) -> None:
    answers = os.dup(1)
    os.dup2(2, 1)  # What a module prints is no answer to the worker.
    for reference in functions:
        runner.preload(reference)
    os.dup2(answers, 1)
    os.close(answers)
    if functions and psutil.Process().num_threads() > 1:  # A fork could now deadlock, so start again with one fewer.
        os.execv(sys.executable, sys.orig_argv[:-1])
    runner.rehearse()
    gc.freeze()


def _serve(functions: list[str]) -> None:
    _preload(functions)
    orders = _Orders(from_worker=True)
    while not orders.over:
        job, order = _Job(orders), None
        while not orders.over and not (order and order[0] == "run"):
            order = orders.wait(None)
        if orders.over or order is None:
            job.end()
            return
        outcome = job.run(Path(order[1]), order[2], order[3])
        with suppress(BrokenPipeError):
            os.write(1, folder.codec.dumps(outcome).encode() + b"\n")


def _once(place: Path, limit_s: float) -> None:
    orders = _FolderOrders(place)
    try:
        with (place / _BEGUN).open("xb") as mark:
            os.fsync(mark.fileno())
    except FileExistsError:
        sys.exit("This job has been started before, or has been withdrawn. Forebay does not run it.")
    _Job(orders).run(place, limit_s, math.inf)
    orders.wait(0)
    if orders.over:  # The signal went to the job's processes too, so what they reported cannot be trusted.
        folder.write_outcome(place, Outcome(End.LOST))
    (place / _ENDED).touch()


def main(mode: str, *rest: str) -> None:
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if mode == "serve":
        _serve(list(rest))
    else:
        _once(Path(rest[0]), float(rest[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
