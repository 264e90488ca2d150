"""Runs each job as a Slurm batch job."""

import logging
import sys
import threading
from collections.abc import Callable, Mapping

import attrs

from ....ports.processes import Launcher, Workspace
from .. import job_folder
from ..local import GUARD_OPTIONS, guard_environment
from .batch_folder import BatchFolder
from .commands import ListedJob, Resources, Slurm, SlurmError
from .job import SlurmJob, Timeouts, name_of
from .polling import PollSchedule

_log = logging.getLogger(__name__)


@attrs.frozen
class BatchSettings:
    """What goes into the batch scripts of jobs."""

    environment: Mapping[str, str]
    resources: Callable[[str], Resources]  # By tool.
    python: str = sys.executable


@attrs.frozen
class _BatchLauncher:
    _settings: BatchSettings
    _follow: Callable[[Workspace], SlurmJob]

    def start(self, workspace: Workspace, tool: str, limit_s: float, lease_s: float) -> SlurmJob:
        settings = self._settings
        folder = BatchFolder(workspace.path)
        command = [settings.python, *GUARD_OPTIONS, "once", str(folder.path), str(limit_s)]
        environment = {name: value for name, value in settings.environment.items() if name != "TMPDIR"}  # Nodes set it.
        resources = settings.resources(tool)
        try:
            folder.prepare(command, guard_environment(environment) | resources.variables(), resources.options(limit_s))
        except OSError as error:
            raise job_folder.not_started("The job's batch script could not be written", error) from error
        return self._follow(workspace)


class SlurmProcesses:
    """The executor for a cluster. One thread runs all of Slurm's commands, so that none can hold up a heartbeat."""

    def __init__(
        self, slurm: Slurm, *, environment: Mapping[str, str], resources: Callable[[str], Resources], poll_s: float
    ) -> None:
        """`environment` holds the variables that jobs get, and `resources(tool)` is what a tool's jobs ask for."""
        self._slurm = slurm
        self._settings = BatchSettings(environment, resources)
        self._schedule = PollSchedule(poll_s)
        self._jobs: dict[str, SlurmJob] = {}  # The open ones, by name.
        self._poller: threading.Thread | None = None  # There is one for as long as there are jobs.
        self._lock = threading.Lock()
        self._closed = False
        self._reachable = True

    def start(self, workspace: Workspace, tool: str, limit_s: float, lease_s: float) -> SlurmJob:
        return _BatchLauncher(self._settings, self.recover).start(workspace, tool, limit_s, lease_s)

    def starting_with(self, settings: BatchSettings) -> Launcher:
        """Starts jobs with other settings than this executor's own. It looks after them like any others."""
        return _BatchLauncher(settings, self.recover)

    def recover(self, workspace: Workspace) -> SlurmJob:
        with self._lock:
            job = self._jobs.get(name_of(workspace))
            if job is None:
                job = SlurmJob(workspace, Timeouts(), self._schedule.hurry)
            if job.outcome is None:
                self._jobs[job.name] = job
                self._schedule.hurry()
                if self._poller is None:
                    self._poller = threading.Thread(target=self._poll, daemon=True)
                    self._poller.start()
        return job

    def close(self) -> None:
        """Leave the jobs to the next worker. A command that is under way gets a moment to finish."""
        self._closed = True
        self._schedule.hurry()
        if poller := self._poller:
            poller.join(2)

    def _poll(self) -> None:
        while jobs := self._open_jobs():
            if self._schedule.take_turn():
                self._poll_once(jobs)
                self._schedule.polled()
            elif self._reachable and self._schedule.is_rationed():
                # A poll first would keep a new job from a controller that has just fallen silent. That is not worth
                # leaving a sweep's slots empty for.
                self._look_after([job for job in jobs if job.is_new], {}, None)
            if not all(job.outcome for job in jobs):
                self._schedule.wait()

    def _open_jobs(self) -> list[SlurmJob]:
        with self._lock:
            self._jobs = {name: job for name, job in self._jobs.items() if job.outcome is None and not self._closed}
            if not self._jobs:
                self._poller = None
            return list(self._jobs.values())

    def _poll_once(self, jobs: list[SlurmJob]) -> None:
        listed: dict[str, list[ListedJob]] = {}
        outage: SlurmError | None = None
        try:
            listed = self._slurm.jobs([job.name for job in jobs])
        except SlurmError as error:
            outage = error
        if self._reachable and outage:
            _log.error("Slurm cannot be reached, and its jobs stay as they are until it can: %s", outage)
        self._reachable = outage is None
        self._look_after(jobs, listed, outage)

    def _look_after(
        self, jobs: list[SlurmJob], listed: Mapping[str, list[ListedJob]], outage: SlurmError | None
    ) -> None:
        for job in jobs:
            if self._closed:
                return
            try:
                if outage:
                    job.on_controller_down(outage)
                else:
                    job.advance(self._slurm, listed.get(job.name, []))
            except SlurmError as error:
                _log.error("A Slurm command for %s failed: %s", job.name, error)
                if error.unanswered:  # Each of the other jobs would wait as long for its answer.
                    outage = error
            except Exception:  # A file server may have a passing fault, for example. The next poll tries again.
                _log.exception("The Slurm job %s could not be looked after.", job.name)
