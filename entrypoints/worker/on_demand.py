"""The worker that starts when a job needs it, is shared by all servers on a store, and exits when idle.

Each job brings its own declarations and variables, so hosts that differ in those share one worker. A worker is named
after the rest: its installation and its own settings. If the latest submission wants another, the worker makes way at
the first moment at which it runs no job. Until then it fills every free slot, unless it cannot stand in for the other.
"""

import os
import sys
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager

import attrs

from ...adapters.system.children import as_typed
from ...domain.access import LOCAL
from ...domain.jobs.idempotency import digest
from ...domain.jobs.job import Status
from .. import logs, settings
from ..bootstrap import setups
from ..bootstrap.app import App
from ..own_command import own_command
from ..settings import Settings
from .loop import Demand, Worker

_MODULE = f"{__package__}.on_demand"


@attrs.frozen
class OnDemand:
    """A server's means of having its jobs run as it has submitted them."""

    app: App
    environment: Mapping[str, str] = os.environ  # The worker's, with any settings in it.

    @contextmanager
    def admitting(self, current: Settings) -> Generator[str]:
        """Submit within this block, which gives the job's `Request.setup`. No worker unfit for the job will take it."""
        with self.app.setups.offering(setups.describe(current)) as setup:
            name = _worker_name(current)
            if self.app.workers.wanted() != name:
                self.app.workers.want(name)
                self.ensure(current)  # Even if this submission is refused, the jobs before it now need the new worker.
            yield setup

    def ensure(self, current: Settings) -> None:
        """Launch a worker if none will run the jobs. Call this after submitting, and on seeing an open job.

        It does not wait for the worker to start.
        """
        workers = self.app.workers
        name = _worker_name(current)
        wanted = workers.wanted()
        if wanted is not None and wanted != name and workers.is_alive(wanted):
            return
        reservation = workers.reserve(name)
        if reservation is None:
            return
        with reservation:
            if not workers.is_another_alive(name) and self.app.stores.main.supervised():
                return  # Somebody runs `forebay worker`.
            workers.want(name)
            workers.launch(name, [sys.executable, "-P", "-m", _MODULE, name], self._environment(current))

    def _environment(self, current: Settings) -> dict[str, str]:
        # The worker has another working directory, so it gets absolute paths.
        paths = {"FOREBAY_HOME": str(self.app.settings.home)}
        if self.environment.get("FOREBAY_CONFIG"):
            paths["FOREBAY_CONFIG"] = str(settings.config_file(self.environment))
        return {**self.environment, **current.environment_of_jobs(), **paths}


def warning_if_tied(app: App) -> str | None:
    """What to tell the user if the worker could not be set free from the host that started it."""
    if not app.workers.is_tied_to_host():
        return None
    command = as_typed([*own_command(), "worker"])
    hint = " In PowerShell, put `& ` before the command." if command.startswith('"') else ""
    home = f", with FOREBAY_HOME set to {app.settings.home}," if os.environ.get("FOREBAY_HOME") else ""
    return (
        "Windows would not let the worker leave the program that started it, so closing that program may interrupt "
        f"running jobs. For a worker that lasts, run `{command}`{home} in a terminal, and leave that open.{hint}"
    )


def _worker_name(current: Settings) -> str:
    """KIND-SLOTS-DETAILS. Workers of one kind can run each other's jobs."""
    kind = (settings.version(), current.executor, str(current.files_folder), current.worker_projects)
    timing = (current.lease_seconds, current.heartbeat_seconds, current.poll_seconds, current.drain_seconds)
    details = (sys.prefix, setups.installed_ns(), timing)
    return f"{digest([kind, current.database_url])[:16]}-{current.slots()}-{digest(details)[:8]}"


def _demand(app: App, name: str) -> Demand:
    wanted = app.workers.wanted() or ""
    kind, _, rest = wanted.partition("-")
    if wanted == name:
        return Demand(wanted=True, slots=app.settings.slots())
    return Demand(wanted=False, slots=int(rest.partition("-")[0]) if name.startswith(f"{kind}-") else 0)


def _take_over(app: App, worker: Worker, name: str) -> bool:
    """Wait for an on-demand worker of another name to make way. Returns whether this one now supervises."""
    while not worker.take_over():
        if app.workers.wanted() != name:
            return False
        if not app.workers.is_another_alive(name):
            # Either that worker has left just now, or the supervisor is a `forebay worker`, which will not leave.
            return worker.take_over()
        time.sleep(0.1)
    return True


def _serve(name: str) -> None:
    logs.start()
    current = settings.load()
    app = App.open(current)
    worker = Worker(app, lambda: _demand(app, name))
    with app.workers.living(name):
        if not _take_over(app, worker, name):
            return
        worker.run()
    # A job may have come, or this worker be wanted again, just as it made up its mind to go.
    if not worker.signalled and app.workers.wanted() == name and app.jobs.list(LOCAL, Status.QUEUED, 1, 0)[0]:
        OnDemand(app).ensure(current)
    app.close()


if __name__ == "__main__":
    _serve(sys.argv[1])
