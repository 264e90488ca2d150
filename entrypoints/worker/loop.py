"""The worker's threads.

The main thread holds the supervisor's lock, reports, and decides when to stop. The dispatcher claims jobs. Each job
has a thread of its own, and so has the maintenance of each project, so that a silent database holds up only its own.
"""

import logging
import math
import os
import queue
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto

import attrs

from ...adapters.system import signals
from ...domain.access import Project
from ...domain.errors import Code, Failure, StoreGone, Unavailable, WrongSchema
from ...domain.jobs.job import STOP_GRACE_S, Executor, Job, Status
from ...domain.services.worker.execution import Execution
from ...domain.services.worker.slots import Slots
from ..bootstrap.app import App
from ..bootstrap.stores import Listeners
from .collector import Collector
from .threads import DaemonPool, spawn

_TICK_S = 0.25  # How often a job's progress and log are looked at.
_SETUP_REMOVAL_INTERVAL_S = 600.0  # Each removal costs a server's next submission a synced write.
_log = logging.getLogger(__name__)


class _Event(Enum):
    """What can end a pause of the main thread."""

    SIGNAL = auto()
    JOB_RELEASED = auto()


@attrs.frozen
class Demand:
    """What the latest submission asks of a worker."""

    wanted: bool  # If not, the worker makes way for a successor as soon as it runs no job on this machine.
    slots: int  # How many jobs it may run until then. It is 0 if only the successor can run them.


class Worker:
    """The service that runs a store's queued jobs. Call `take_over`, and if that succeeds, `run`."""

    def __init__(self, app: App, demand: Callable[[], Demand] | None = None) -> None:
        """An on-demand worker is given a `demand`. It ends once it is not wanted, or has been idle for long."""
        self.signalled = False
        self._app = app
        self._settings = app.settings
        self._on_demand = demand is not None
        self._demand = demand or (lambda: Demand(wanted=True, slots=app.settings.slots()))
        self._supervision = app.stores.main.supervision()
        self._may_claim = threading.Event()  # Set when a job is announced, a slot is freed or a project is ready.
        self._slots = Slots(app.settings.slots(), self._may_claim.set)
        self._supervisor = app.supervisor(self._supervision, self._slots, self._on_demand)
        self._claiming = threading.Lock()
        self._listeners = Listeners(self._hear)
        # Unlike an Event, a SimpleQueue may be used in a signal handler.
        self._events: queue.SimpleQueue[_Event] = queue.SimpleQueue()
        self._maintenance: dict[str, threading.Thread] = {}  # By project.
        self._job_threads = DaemonPool()
        self._collector = Collector(app.stores)
        self._logged_errors: set[str] = set()
        self._leaving = False
        self._last_busy_at = time.monotonic()
        self._setups_removed_at = time.monotonic()

    def take_over(self) -> bool:
        """Become the store's one supervisor, if it has none. Waits out an outage of the database."""
        while True:
            try:
                self._app.stores.main.check_schema()
                return self._supervision.hold()
            except (WrongSchema, StoreGone):
                raise
            except Unavailable as failure:
                self._log_new_errors({failure.message})
                time.sleep(self._settings.poll_seconds)

    def run(self) -> None:
        """Run jobs until a signal comes, or until an on-demand worker is no longer needed."""
        self._catch_signals()
        dispatcher = spawn(self._dispatch)
        _log.info("worker started")
        try:
            while not (self.signalled or self._decide_to_leave()):
                self._supervise()
                self.signalled = self._pause(self._settings.renewal_seconds())
        except StoreGone:
            self.signalled = True  # It can store nothing more, so it makes way for a worker that opens the store anew.
            self._shut_down(dispatcher)
            raise
        self._shut_down(dispatcher)

    # The main thread

    def _shut_down(self, dispatcher: threading.Thread) -> None:
        self._leaving = True
        self._may_claim.set()
        dispatcher.join()  # A job that it was just claiming is now among the executions.
        self._drain()
        self._app.slurm_processes.close()
        self._listeners.close()
        self._collector.close()
        self._remove_unused_setups()
        self._supervision.release()
        _log.info("worker stopped")

    def _catch_signals(self) -> None:
        numbers = [signal.SIGTERM, signal.SIGINT]
        if signal.getsignal(signals.HANG_UP) != signal.SIG_IGN:  # Under nohup it stays ignored.
            numbers.append(signals.HANG_UP)
        for number in numbers:
            signal.signal(number, lambda *_: self._events.put(_Event.SIGNAL))

    def _pause(self, seconds: float) -> bool:
        """Wait for an event, or for this long. Returns whether a signal ended the wait."""
        try:
            return self._events.get(timeout=seconds) is _Event.SIGNAL
        except queue.Empty:
            return False

    def _decide_to_leave(self) -> bool:
        if self._is_needless():
            with self._claiming:  # A job that was claimed just now would keep the successor and all other slots idle.
                self._leaving = self._is_needless()
        return self._leaving

    def _is_needless(self) -> bool:
        if not self._on_demand:
            return False
        if not self._demand().wanted:
            return not self._local_executions()  # Its successor picks up the jobs on a cluster.
        idle_s = time.monotonic() - self._last_busy_at
        return not self._supervisor.executions and idle_s > self._settings.worker_idle_seconds

    def _remove_unused_setups(self) -> None:
        self._setups_removed_at = time.monotonic()
        with suppress(Unavailable, OSError):  # The next try will do.
            self._app.remove_unused_setups()

    def _supervise(self) -> None:
        """Confirm the lock, have each project maintained, and store the worker's report."""
        try:
            if not self._supervision.hold():
                raise Unavailable("Another worker has taken over. This one starts nothing until that one stops.")
            for project in self._supervisor.survey():
                previous = self._maintenance.get(project.name)
                if previous is None or not previous.is_alive():
                    self._maintenance[project.name] = spawn(self._maintain, project)
            self._report(draining=self._demand().slots == 0)
            if time.monotonic() - self._setups_removed_at > _SETUP_REMOVAL_INTERVAL_S:
                self._remove_unused_setups()
            self._log_new_errors({*self._supervisor.blocked.values(), *self._supervisor.unreachable.values()})
        except StoreGone:
            raise
        except (Unavailable, OSError) as error:
            self._log_new_errors({str(error)})

    def _report(self, draining: bool) -> None:
        self._supervisor.report(socket.gethostname(), os.getpid(), self._settings.setup(), draining)

    def _log_new_errors(self, errors: set[str]) -> None:
        """Log each error once for as long as it lasts."""
        for error in errors - self._logged_errors:
            _log.error(error)
        self._logged_errors = errors

    def _drain(self) -> None:
        """Let the running jobs finish. After a signal they get DRAIN_SECONDS, and then they are stopped."""
        self._report_draining()
        while not self.signalled and self._supervisor.executions:
            self.signalled = self._pause_draining(math.inf)
        self._await_executions(self._settings.drain_seconds)
        for execution in self._local_executions():
            execution.abandon()
        self._await_executions(3 * STOP_GRACE_S)

    def _await_executions(self, seconds: float) -> None:
        """Wait until no job is left, the time is up, or a further signal comes."""
        deadline = time.monotonic() + seconds
        while self._supervisor.executions:
            left_s = deadline - time.monotonic()
            if left_s <= 0 or self._pause_draining(left_s):
                return

    def _pause_draining(self, seconds: float) -> bool:
        """As `_pause`, but a worker that is leaving goes on reporting, so that it is not taken for a stopped one."""
        if self._pause(min(seconds, self._settings.renewal_seconds())):
            return True
        self._report_draining()
        return False

    def _report_draining(self) -> None:
        with suppress(Unavailable):
            if self._supervision.hold():
                self._report(draining=True)

    def _local_executions(self) -> list[Execution]:
        executions = list(self._supervisor.executions.values())
        return [execution for execution in executions if execution.job.executor is Executor.LOCAL]

    # A project's maintenance, and its listener

    def _maintain(self, project: Project) -> None:
        try:
            maintained = self._supervisor.maintain(project, self._start_thread)
        except Exception as error:  # Callers must hear of it, or their jobs would wait with no explanation.
            if project.name not in self._supervisor.blocked:
                _log.exception("maintenance failed", extra={"fields": {"project": project.name}})
            reason = f"Its maintenance failed with {type(error).__name__}: see the worker's log."
            self._supervisor.set_blocked(project.name, reason)
            return
        if maintained:
            self._listeners.follow(self._app.stores.of(project))
            self._may_claim.set()
            self._collector.start(project)

    def _hear(self, job_id: str, status: Status) -> None:
        if status is Status.QUEUED:
            self._may_claim.set()
        elif status is Status.CANCEL_REQUESTED and (execution := self._supervisor.executions.get(job_id)):
            execution.wake()

    # The dispatcher

    def _dispatch(self) -> None:
        while not self._leaving:
            if execution := self._claim():
                self._start_thread(execution)
            else:
                # An announcement may be lost, so the wait ends after a poll interval in any case.
                self._may_claim.wait(self._settings.poll_seconds)
                self._may_claim.clear()

    def _claim(self) -> Execution | None:
        try:
            with self._claiming:
                demand = self._demand()
                if self._leaving or not (demand.wanted or self._local_executions()):
                    return None
                self._slots.count = demand.slots
                return self._supervisor.claim()
        except Unavailable:
            return None  # The main thread reports it.
        except Exception:
            _log.exception("claim failed")
            return None

    def _start_thread(self, execution: Execution) -> None:
        try:
            self._job_threads.run(lambda: self._see_through(execution))
        except RuntimeError:  # The system has no thread to spare. That must end neither the job nor the dispatcher.
            self._see_through(execution)

    # A job's thread

    def _see_through(self, execution: Execution) -> None:
        _log_job("job taken", execution.job)
        local = execution.job.executor is Executor.LOCAL
        try:
            while not self._step(execution):
                if self._leaving and not local:
                    break  # It runs on in the cluster, and the next worker picks it up.
            _log_job("job left" if execution.job.open else "job ended", execution.job)
        except Exception:  # Its lease now lapses, and it is recovered like any other leftover.
            _log.exception("job abandoned", extra={"fields": {"job_id": execution.job.id}})
            if local:  # One on a cluster runs on, and is adopted again.
                execution.abandon()
        finally:
            self._last_busy_at = time.monotonic()
            self._supervisor.release(execution)
            if self._leaving or not self._demand().wanted:
                self._events.put(_Event.JOB_RELEASED)

    def _step(self, execution: Execution) -> bool:
        try:
            # A short lease needs more frequent steps, or its heartbeats would come too late.
            return execution.step(min(_TICK_S, self._settings.lease_seconds / 6))
        except Unavailable:
            time.sleep(_TICK_S)
            return False


def run_in_foreground(app: App) -> None:
    """Run `forebay worker`."""
    worker = Worker(app)
    if app.workers.is_tied_to_host():
        _log.info("waiting for the worker that is tied to a host to finish its running jobs")
    while app.workers.is_tied_to_host() and not worker.take_over():
        app.workers.want("foreground")  # No on-demand worker has this name, so that one makes way.
        time.sleep(0.1)
    for _ in range(5):  # A worker that was killed a moment ago may not have lost its lock yet.
        if worker.take_over():
            worker.run()
            return
        time.sleep(0.1)
    raise Failure(
        Code.BUSY,
        "Another worker already supervises this store, and only one may. Stop it first; "
        "`forebay doctor` tells where it runs.",
    )


def _log_job(message: str, job: Job) -> None:
    fields = {
        "job_id": job.id,
        "project": job.project,
        "user": job.caller.user,
        "tool": job.request.tool,
        "status": job.status,
        "code": job.error.code if job.error else None,
    }
    _log.info(message, extra={"fields": fields})
