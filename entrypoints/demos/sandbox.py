"""A throwaway store with a worker, so that a demo touches nothing of the user's and leaves nothing running."""

import sys
import tempfile
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from mcp import StdioServerParameters

from ...adapters.system.process_tree import is_alive
from ...adapters.system.removal import remove
from .. import settings
from ..bootstrap.app import App
from ..worker.on_demand import OnDemand


@contextmanager
def sandbox(folder: Path) -> Generator[StdioServerParameters]:
    """How to start a server on that store, with `folder` as its working folder."""
    home = Path(tempfile.mkdtemp(prefix="forebay-demo-"))
    config = home / "forebay.toml"
    config.touch()
    own = {"FOREBAY_HOME": str(home), "FOREBAY_CONFIG": str(config)}
    app = App.open(settings.load(own))
    environment = app.settings.environment_of_jobs() | own
    try:
        # On Windows the MCP SDK's client ends all that its server has started, so the server must find a worker.
        OnDemand(app, environment).ensure(app.settings)
        yield StdioServerParameters(
            command=sys.executable,
            args=["-P", "-m", "forebay.entrypoints", "serve", "--folder", str(folder)],
            env=environment,
        )
    finally:
        _stop_worker(app)
        remove(home)


def _stop_worker(app: App) -> None:
    guards: list[psutil.Process] = []  # Windows cannot remove the worker's log until these have ended too.
    while app.workers.is_any_alive() or any(map(is_alive, guards)):
        if (report := app.jobs.queries.worker()) and app.workers.is_any_alive():
            with suppress(psutil.NoSuchProcess):
                worker = psutil.Process(report.pid)
                guards += worker.children()
                worker.terminate()  # A second signal stops a job that is still running.
        time.sleep(0.1)
    app.close()
