"""What the tools of one server share."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...domain.access import Caller, RoleTo
from ...domain.errors import Failure, Unavailable
from ...domain.jobs.job import Job, Status
from ...domain.jobs.worker_status import why_not_starting
from ...domain.services.deadlines import silent_worker
from .. import settings
from ..bootstrap.app import App
from ..settings import Settings
from ..worker.collector import Collector
from ..worker.on_demand import OnDemand, warning_if_tied
from .views import job_view
from .waiting import JobWaiter


class ToolContext:
    """The services as one server's tools use them, with the current settings and the worker that starts on demand."""

    def __init__(self, app: App, folder: Path | None) -> None:
        """`folder` is where the local user's relative paths start. Over HTTP there is none, and no worker starts."""
        self.app = app
        self.files = app.files(folder)
        self.calculations = app.calculations(self.files, self._admitting)
        self.waiter = JobWaiter(app, self.report_on)
        self._on_demand = OnDemand(app) if folder and app.settings.autostart_worker else None
        self._collector = Collector(app.stores)
        self._settings = app.settings
        self._settings_modified_ns = _settings_modified_ns()

    def close(self) -> None:
        self.waiter.close()
        self._collector.close()
        self.app.close()

    def current_settings(self) -> Settings:
        """The settings, loaded again if their file has been edited since this server last read it."""
        modified_ns = _settings_modified_ns()
        if modified_ns != self._settings_modified_ns:
            self._settings = settings.load()
            self._settings_modified_ns = modified_ns
        return self._settings

    def ensure_worker(self) -> None:
        """Start a worker, if this server may and none is running."""
        if self._on_demand:
            with suppress(Unavailable, OSError):  # The job is stored all the same, and its caller must hear of it.
                self._on_demand.ensure(self._settings)

    def free_space(self, caller: Caller) -> None:
        """Call this on seeing a job that has expired. If no worker will remove its files, this server does."""
        with suppress(Failure):
            if not self.app.stores.main.supervised():
                self._collector.start(self.app.accounts.authorise(caller, RoleTo.READ).project)

    def report_on(self, job: Job) -> dict[str, Any]:
        """A job as a reply shows it. An open job also gets a worker, and a note on what holds it up."""
        folder = position = None
        with suppress(Unavailable):  # The job may have just been stored, and its caller must hear of it.
            folder = self.folder_of(job)
            position = self.app.jobs.queries.queue_positions([job]).get(job.id)
        view = job_view(job, folder, position)
        if job.open:
            self.ensure_worker()
            with suppress(OSError):
                if self._on_demand and (warning := warning_if_tied(self.app)):
                    view["warning"] = warning
        if job.purged:
            self.free_space(job.caller)
        has_lapsed = job.lease_expires_at and job.lease_expires_at < datetime.now(UTC)
        if job.status is Status.QUEUED or has_lapsed or (job.sweep and job.open):
            with suppress(Unavailable, OSError):
                if note := self._why_waiting(job):
                    view["note"] = note
        return view

    def listed(self, jobs: Sequence[Job]) -> Iterator[dict[str, Any]]:
        """Jobs of one project as a list shows them."""
        folder = self.app.accounts.project(jobs[0].project).folder if jobs else None
        positions = self.app.jobs.queries.queue_positions(jobs)
        return (job_view(job, folder, positions.get(job.id), in_list=True) for job in jobs)

    def folder_of(self, job: Job) -> str | None:
        """The folder from which the paths of a job's files are counted. Only a job with files needs it."""
        return self.app.accounts.project(job.project).folder if job.request.inputs else None

    def _admitting(self) -> AbstractContextManager[str | None]:
        return self._on_demand.admitting(self.current_settings()) if self._on_demand else nullcontext()

    def _why_waiting(self, job: Job) -> str | None:
        if self.app.stores.main.supervised():
            silence = silent_worker(self.app.stores.main)
            if silence or job.status is not Status.QUEUED:
                return silence
            report = self.app.jobs.queries.worker()
            setup = self._settings.setup()
            if report and report.setup != setup and self._on_demand and self.app.workers.is_any_alive():
                setup = report.setup  # Nobody need restart a worker that starts on demand.
            return why_not_starting(report, job.project, setup)
        if self._on_demand:
            return f"A worker is starting. If this lasts, see {self.app.settings.home / 'worker.log'}."
        what = "starts" if job.status is Status.QUEUED else "is seen to"
        return f"No worker is running. The job {what} once somebody runs `forebay worker`."


def _settings_modified_ns() -> int | None:
    try:
        return settings.config_file().stat().st_mtime_ns
    except OSError:
        return None
