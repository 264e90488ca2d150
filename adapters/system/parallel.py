"""Spreads a calculation's independent tasks over the cores that its job may use.

The job's own process works through the tasks, and helper processes join in if that takes long. A helper is a new
interpreter, so nothing depends on fork. It is a child of the job, so the job's guard ends it whatever happens.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import psutil

from ...ports.calculation import Context
from .children import start_python

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_REVIEW_S = 0.25  # How often it is decided whether more helpers start.
_WORK_PER_HELPER_S = 1.0  # With less than this left for each, a helper would not repay its start.
_IDLE_ENOUGH = 0.7  # A core counts as free if it is idle for this share of the time.
_LOWEST_PRIORITY = getattr(psutil, "IDLE_PRIORITY_CLASS", 19)
_CPU_QUOTAS = (Path("/sys/fs/cgroup/cpu.max"), Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"))  # For cgroups 2 and 1.


def spread(
    context: Context,
    work: Callable[[Task], Answer],
    tasks: Sequence[Task],
    progress: Callable[[int], None] = lambda done: None,
    answers: dict[int, Answer] | None = None,
) -> list[Answer]:
    """The answer of `work` to each task, in order. `progress` is told how many are done.

    An empty `answers` is filled meanwhile, by the tasks' numbers and from other threads, so read a copy of it.

    `work`, the tasks and the answers must be picklable. `work` is pickled once, before its first task. It must have
    no effect but its answer, because a task is done again here if its helper is slow or fails. So an error is always
    raised in this process.
    """
    team = _Team(context, work, tasks, {} if answers is None else answers)
    try:
        team.start()
        while (index := team.take()) is not None:
            team.answers[index] = work(tasks[index])
            progress(len(team.answers))
        for index in reversed(range(len(tasks))):  # The task that was taken last is the furthest from done.
            if index not in team.answers:
                team.answers[index] = work(tasks[index])
    finally:
        team.stop()
    return [team.answers[index] for index in range(len(tasks))]


class _Team(Generic[Task, Answer]):
    """The tasks of one `spread`, and the helpers that share them. A thread feeds each helper."""

    def __init__(
        self, context: Context, work: Callable[[Task], Answer], tasks: Sequence[Task], answers: dict[int, Answer]
    ) -> None:
        self.answers = answers
        self._context = context
        self._tasks = tasks
        self._waiting = deque(range(len(tasks)))
        self._may_grow = len(tasks) > 1 and (context.cpus > 1 or context.may_use_idle_cpus)
        self._pickled_work = pickle.dumps(work) if self._may_grow else b""
        self._helpers: list[tuple[subprocess.Popen[bytes], threading.Thread]] = []
        self._stopped = threading.Event()
        self._recruiter = threading.Thread(target=self._recruit, daemon=True)

    def start(self) -> None:
        if self._may_grow:
            self._recruiter.start()

    def take(self) -> int | None:
        """The number of a task that nobody has begun. Safe from any thread."""
        with suppress(IndexError):
            return self._waiting.popleft()
        return None

    def stop(self) -> None:
        """Return once no helper is left."""
        self._stopped.set()
        if self._recruiter.is_alive():
            self._recruiter.join()
        for helper, feeder in self._helpers:
            helper.kill()
            feeder.join()

    def _recruit(self) -> None:
        began = time.monotonic()
        psutil.cpu_percent(percpu=True)  # Each later call measures from the one before.
        while not self._stopped.wait(_REVIEW_S):
            left_s = (time.monotonic() - began) / max(len(self.answers), 1) * len(self._waiting)
            useful = min(int(left_s / _WORK_PER_HELPER_S), len(self._waiting))
            allowed = self._context.cpus - 1
            if self._context.may_use_idle_cpus:
                allowed = _affordable_helpers(len(self._helpers))
            with suppress(OSError):  # If the system starts no more processes, the job goes on with those it has.
                while len(self._helpers) < min(useful, allowed):
                    self._add_helper()

    def _add_helper(self) -> None:
        helper = start_python(["-P", "-X", "utf8", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        feeder = threading.Thread(target=self._feed, args=[helper], daemon=True)
        self._helpers.append((helper, feeder))
        feeder.start()

    def _feed(self, helper: "subprocess.Popen[bytes]") -> None:
        assert helper.stdin
        assert helper.stdout
        with suppress(OSError, EOFError, pickle.UnpicklingError, psutil.Error), helper:  # It has ended.
            if self._context.may_use_idle_cpus:
                psutil.Process(helper.pid).nice(_LOWEST_PRIORITY)
            helper.stdin.write(pickle.dumps(sys.path) + self._pickled_work)
            helper.stdin.flush()
            pickle.load(helper.stdout)  # It is given no task until it is ready.
            while (index := self.take()) is not None:
                pickle.dump(self._tasks[index], helper.stdin)
                helper.stdin.flush()
                self.answers[index] = pickle.load(helper.stdout)


def idle_cores() -> float:
    """How many of this process's cores were idle, on average, since this thread last asked. None are under a quota."""
    # A container's quota is shared without regard to priority, so using more would take from its other jobs.
    if any(file.exists() and file.read_text()[:1].isdigit() for file in _CPU_QUOTAS):
        return 0
    cores = _usable_cores()
    return sum(1 - percent / 100 for core, percent in enumerate(psutil.cpu_percent(percpu=True)) if core in cores)


def _usable_cores() -> Sequence[int]:
    process = psutil.Process()
    return process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(psutil.cpu_count() or 1)


def _affordable_helpers(present: int) -> int:
    """How many helpers there can be, with the cores that have lately been idle and half of the free memory."""
    fitting = psutil.virtual_memory().available // (2 * psutil.Process().memory_info().rss)
    return min(present + min(int(idle_cores() + 1 - _IDLE_ENOUGH), fitting), len(_usable_cores()) - 1)


def _help() -> None:
    """A helper's side: read the work, then answer tasks until the pipe closes."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What the work prints goes to the job's log.
    requests = sys.stdin.buffer
    sys.path[:] = pickle.load(requests)
    work = pickle.load(requests)
    answer = None
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        if not requests.peek():  # pyright: ignore[reportAttributeAccessIssue]
            return
        answer = work(pickle.load(requests))


if __name__ == "__main__":
    _help()
