"""A real installation in a temporary folder: its settings, its commands, its processes and its clients."""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import httpx2
import psutil
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import INVALID_PARAMS

from forebay.domain.access import LOCAL, Caller, Project, Role
from forebay.domain.errors import Failure
from forebay.domain.jobs.job import OPEN
from forebay.entrypoints import remote, settings
from forebay.entrypoints.bootstrap.app import App
from forebay.entrypoints.bootstrap.catalogue import EXAMPLES
from forebay.entrypoints.tools.context import ToolContext
from forebay.entrypoints.tools.definition import Origin
from forebay.entrypoints.tools.dispatcher import body
from forebay.entrypoints.tools.registry import build_dispatcher
from support.postgres import free_port
from support.waiting import alive, until

TOWN = EXAMPLES / "town.inp"
FOREBAY = str(Path(sys.executable).with_stem("forebay").with_suffix(".exe" if sys.platform == "win32" else ""))
SAMPLES = "".join(
    f'[calculations.{name}]\nfunction = "support.samples:{name}"\n' for name in ("echo", "hold", "script")
)


class Calls:
    """Calls tools. `call` gives the reply's JSON object, or raises the `Failure` that it stands for."""

    def data(self, tool, /, **arguments):
        return self.call(tool, **arguments)["data"]

    def refusal(self, tool, /, **arguments):
        try:
            reply = self.call(tool, **arguments)
        except Failure as failure:
            return failure
        raise AssertionError(f"{tool} was not refused: {reply}")

    def submit(self, tool, /, **arguments):
        return self.data(tool, **arguments)["job_id"]

    def job(self, job_id, wait_seconds=0):
        return self.data("get_calculation_job", job_id=job_id, wait_seconds=wait_seconds)

    def ended(self, job_id, seconds=120):
        return until(lambda: (job := self.job(job_id, 5))["status"] not in OPEN and job, seconds)

    def run(self, tool, /, **arguments):
        """The id of a job that has succeeded."""
        job = self.ended(self.submit(tool, **arguments))
        assert job["status"] == "succeeded", job
        return job["job_id"]

    def read(self, job_id, path="", **arguments):
        return self.data("get_calculation_result", job_id=job_id, data_path=path, **arguments)

    def rows(self, job_id, path, **arguments):
        """Every page of a list."""
        found, offset = [], 0
        while offset is not None:
            reply = self.call("get_calculation_result", job_id=job_id, data_path=path, offset=offset, **arguments)
            found += reply["data"]
            offset = reply["page"]["next_offset"]
        return found


class McpCaller(Calls):
    """Through the official client."""

    def __init__(self, portal, connection):
        self._stack = ExitStack()
        self.portal = portal
        self.client = self._stack.enter_context(portal.wrap_async_context_manager(connection))
        self.close = self._stack.close

    def raw(self, tool, /, meta=None, **arguments):
        return self.portal.call(lambda: self.client.call_tool(tool, _plain(arguments), meta=meta))

    def call(self, tool, /, **arguments):
        try:
            return remote.read_reply(self.raw(tool, **arguments))
        except MCPError as error:  # An unknown tool is an error of the protocol.
            raise (remote.unwrap_error(error) if error.error.code == INVALID_PARAMS else error) from None

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}


class LocalCaller(Calls):
    """The same tools in the test's own process, which saves starting a server."""

    def __init__(self, portal, dispatcher, caller):
        self._portal, self._dispatcher, self._origin = portal, dispatcher, Origin(caller=caller)

    def call(self, tool, /, **arguments):
        return body(self._portal.call(self._dispatcher.call, tool, _plain(arguments), self._origin))[0]


class Marks:
    """What the calculation `hold` leaves outside Forebay."""

    def __init__(self, path):
        self.path = path
        path.mkdir()

    def starts(self):
        return len((self.path / "starts").read_text().split()) if (self.path / "starts").exists() else 0

    def processes(self):
        """The job's process and its daemon, once both run. The job's is first."""
        until(self.starts)
        first = (self.path / "starts").read_text().split()[0]
        pids = sorted((file.name[4:] for file in self.path.glob("pid-*")), key=lambda pid: pid != first)
        return [psutil.Process(int(pid)) for pid in pids]

    def release(self):
        (self.path / "go").touch()


class Site(ExitStack):
    def __init__(self, root, database_url=None):
        super().__init__()
        self.root, self.home, self.folder = root, root / "home", root / "folder"
        self.folder.mkdir(parents=True)
        self.config = root / "forebay.toml"
        self.config.write_text(SAMPLES)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("FOREBAY_")}
        self.environment["PYTHONPATH"] = str(Path(__file__).parents[1])
        self.set(home=self.home, config=self.config, database_url=database_url or "", poll_seconds=0.2)
        self._numbers = count()
        self.callback(self._stop_everything)
        self.portal = self.enter_context(start_blocking_portal())
        if database_url:
            self.app().stores.main.migrate()

    def set(self, **values):
        """Settings for whatever is started from now on."""
        self.environment |= {f"FOREBAY_{name.upper()}": str(value) for name, value in values.items()}

    def declare(self, toml):
        self.config.write_text(self.config.read_text("utf-8") + toml, "utf-8")

    def marks(self):
        return Marks(self.root / f"marks-{next(self._numbers)}")

    def cli(self, *words, check=True, **options):
        encoding = "utf-8" if options.get("text", True) else None
        options = {"env": self.environment, "cwd": self.folder, "encoding": encoding} | options
        done = subprocess.run([FOREBAY, *map(str, words)], capture_output=True, check=False, **options)
        assert not check or done.returncode == 0, done.stderr
        return done

    def spawn(self, *words):
        """A long-lived command. Its output is in `.log`."""
        log = self.root / f"{words[0]}-{next(self._numbers)}.log"
        with log.open("w") as output:
            command = [FOREBAY, *map(str, words)]
            process = psutil.Popen(command, env=self.environment, cwd=self.folder, stdout=output, stderr=output)
        process.log = log
        return process

    def worker(self):
        process = self.spawn("worker")
        until(lambda: "worker started" in process.log.read_text() or process.poll() is not None)
        assert process.poll() is None, process.log.read_text()
        return process

    def http(self, workers=1, port=None):
        """A team server. Its address is in `.url`."""
        port = port or free_port()
        process = self.spawn("serve", "--http", "--port", port, "--workers", workers)
        process.port, process.url = port, f"http://127.0.0.1:{port}"

        def answers():
            assert process.poll() is None, process.log.read_text()
            with suppress(httpx2.TransportError):
                return httpx2.get(f"{process.url}/healthz", timeout=30)

        until(answers, 240)  # Several processes import the SDK at once.
        return process

    def app(self):
        app = App(settings.load(self.environment))
        self.callback(app.close)
        if not app.settings.database_url:
            app.stores.main.migrate()
        return app

    def member(self, user="ada", project="north", role=Role.EDITOR):
        """A token. The project's folder is `folder / project`."""
        accounts, token = self.app().accounts, os.urandom(16).hex()
        if project not in [known.name for known in accounts.projects()]:
            (self.folder / project).mkdir(exist_ok=True)
            accounts.add_project(Project(project, str(self.folder / project)))
        accounts.set_role(Caller(user, project), role)
        accounts.issue_token(Caller(user, project), token, None)
        return token

    def local_client(self, user=None, project="north"):
        """Never starts a worker."""
        app = App.open(settings.load(self.environment | {"FOREBAY_AUTOSTART_WORKER": "false"}))
        context = ToolContext(app, self.folder)
        self.callback(context.close)
        return LocalCaller(
            self.portal, build_dispatcher(context, long_lived=True), Caller(user, project) if user else LOCAL
        )

    def stdio(self, **options):
        """`forebay serve`. `options` go to the official client."""
        server = StdioServerParameters(
            command=FOREBAY, args=["serve", "--folder", str(self.folder)], env=self.environment
        )
        log = self.enter_context((self.root / f"serve-{next(self._numbers)}.log").open("w"))
        return self._connected(Client(stdio_client(server, log), **options))

    def remote(self, url, token, **options):
        return self._connected(remote.connect(url, token, **options))

    def processes(self, word=""):
        """The live Forebay processes of this site, which its home in their environment identifies."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                ours = process.environ().get("FOREBAY_HOME") == str(self.home) and process.pid != os.getpid()
                if ours and alive(process) and word in " ".join(process.cmdline()[1:]):
                    found.append(process)
        return found

    def _connected(self, connection):
        caller = McpCaller(self.portal, connection)
        self.callback(caller.close)
        return caller

    def _stop_everything(self):
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.Error):
                    for one in (*process.children(recursive=True), process):
                        with suppress(psutil.Error):
                            one.kill()
            until(lambda: not any(map(alive, processes)))


def _plain(arguments):
    paths = {name: value.path if isinstance(value, Marks) else value for name, value in arguments.items()}
    return {name: str(value) if isinstance(value, Path) else value for name, value in paths.items()}
