"""A queue with an empty store, its client and its workers; and the rows that the studies report."""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from support.postgres import apt_install, free_port
from support.site import Site
from support.waiting import until

PEERS = ("procrastinate", "pgqueuer", "dbos", "rq")
_PEERS_PYTHON = Path(__file__).parents[3] / ".venv-peers/bin/python"


class Row(NamedTuple):
    measure: str
    value: float
    unit: str
    against: str = ""
    reference: float = 1.0
    at_most: float | None = None  # The target, for value / reference.
    at_least: float | None = None

    def __str__(self):
        ratio, text = self.value / self.reference, f"{self.measure}: {self.value:.3g} {self.unit}"
        if self.against:
            text += f" = {ratio:.2f} x {self.against} ({self.reference:.3g})"
        if self.at_most is not None:
            text += f"; target at most {self.at_most:g}: {'met' if ratio <= self.at_most else 'MISSED'}"
        if self.at_least is not None:
            text += f"; target at least {self.at_least:g}: {'met' if ratio >= self.at_least else 'MISSED'}"
        return text


@contextmanager
def fresh_site(postgres=None):
    """With default settings, on PostgreSQL if a server is given."""
    with tempfile.TemporaryDirectory() as root, Site(Path(root), postgres and postgres.create_database()) as site:
        site.config.write_text('[calculations.work]\nfunction = "benchmarks.speed.calculation:run"\npreload = true\n')
        del site.environment["FOREBAY_POLL_SECONDS"]
        yield site


class Start(NamedTuple):
    at: float
    pid: int
    child: int
    kind: str


class Rig(ExitStack):
    def __init__(self, name, postgres):
        super().__init__()
        self.name, self.site = name, self.enter_context(fresh_site(postgres if name == "forebay" else None))
        self.site.set(max_open_jobs=10_000)
        self.record = self.site.root / "starts"
        self.record.touch()
        self._url = "" if name == "forebay" else self._redis() if name == "rq" else postgres.create_database()
        self._client = self._driver("client", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self._client.stdout.readline() == "ready\n", (self.site.root / "log").read_text()

    def ask(self, *words):
        """When the call began, and its value."""
        print(json.dumps(words), file=self._client.stdin, flush=True)
        return json.loads(self._client.stdout.readline())

    def submit(self, kind="nothing", key=None):
        return self.ask("submit", kind, str(self.record), key)

    def status(self, job):
        return self.ask("status", job)[1]

    def workers(self):
        return [self._driver("worker") for _ in range(2 if self.name == "rq" else 1)]

    def starts(self):
        lines = (line.split() for line in self.record.read_text().splitlines())
        return [Start(float(at), int(pid), int(child), kind) for at, pid, child, kind in lines]

    def started(self, kind="nothing"):
        """Submit a job and wait for its first line. Returns when the call began, the job's id and its start."""
        before = len(self.starts())
        began, job = self.submit(kind)
        return began, job, until(lambda: self.starts()[before:])[0]

    def _driver(self, role, **options):
        python = sys.executable if self.name == "forebay" else _PEERS_PYTHON
        log = self.enter_context((self.site.root / "log").open("a"))
        command = [python, "-m", "benchmarks.speed.drivers", self.name, self._url, role]
        return psutil.Popen(
            command, env=self.site.environment, cwd=self.site.root, stderr=log, **{"stdout": log} | options
        )

    def _redis(self):
        assert shutil.which("redis-server") or apt_install("redis-server"), "rq needs redis-server. Install it."
        port = free_port()
        command = ["redis-server", "--port", str(port), "--bind", "127.0.0.1"]
        server = self.enter_context(subprocess.Popen(command, cwd=self.site.root, stdout=subprocess.PIPE, text=True))
        self.callback(server.kill)
        next(line for line in server.stdout if "Ready to accept" in line)
        return f"redis://127.0.0.1:{port}"
