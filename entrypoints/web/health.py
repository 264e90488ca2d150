"""How the worker and the disk are, for the list of jobs."""

import time
from functools import lru_cache
from pathlib import Path
from typing import Literal

import attrs

from ...adapters.system.disk import free_bytes, used_bytes
from ...domain.access import PERSONAL
from ...domain.jobs.worker_status import why_not_starting
from ...domain.services.deadlines import silent_worker
from ..bootstrap.app import App

_DISK_INTERVAL_S = 60  # Measuring walks through every file.


@attrs.frozen
class WorkerHealth:
    """The worker's state in a few words, with what to do about it."""

    level: Literal["good", "idle", "bad"]
    words: str
    advice: str = ""


@attrs.frozen
class Disk:
    """What Forebay's folders take, and what is left on the disk of its home."""

    used_bytes: int
    free_bytes: int


def worker(app: App, project: str, has_open_jobs: bool) -> WorkerHealth:
    if not app.stores.main.supervised():
        starts_on_demand = project == PERSONAL.name and app.settings.autostart_worker
        if starts_on_demand and not has_open_jobs:
            return WorkerHealth("idle", "No worker is needed now")
        advice = "Jobs wait until somebody runs “forebay worker”"
        advice += ", or an agent asks for one of them." if starts_on_demand else "."
        return WorkerHealth("bad", "No worker is running", f"{advice} They are shown as they were last recorded.")
    if silence := silent_worker(app.stores.main):
        return WorkerHealth("bad", "The worker is silent", silence)
    report = app.jobs.queries.worker()
    if report and (reason := why_not_starting(report, project, report.setup)):
        return WorkerHealth("bad", "The worker starts no jobs", reason)
    if app.accounts.paused():
        return WorkerHealth("bad", "New jobs are paused", "An administrator has paused admission. Open jobs go on.")
    return WorkerHealth("good", "The worker is running")


def disk(app: App) -> Disk:
    home = app.settings.home
    return Disk(_used(home, app.stores.folder.root, time.monotonic() // _DISK_INTERVAL_S), free_bytes(home))


@lru_cache(maxsize=1)
def _used(home: Path, files: Path, interval: float) -> int:
    """`interval` only makes the cached figure lapse."""
    return used_bytes(home) + (0 if files.is_relative_to(home) else used_bytes(files))
