"""A throwaway PostgreSQL cluster on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

from forebay.adapters.system import locks
from support.waiting import alive, until

TEST_PREFIX = "forebay_test_"
_OWN_BUILD = Path(sys.prefix, "postgresql")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def apt_install(*packages):
    """Whether Debian's packages could be installed, which takes root."""
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        return False
    with locks.holding(Path(tempfile.gettempdir(), "forebay-test-install.lock")):
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for command in (["update"], ["install", "--yes", "--no-install-recommends", *packages]):
            subprocess.run(["apt-get", "-qq", *command], env=environment, check=True)
    return True


def unprivileged():
    """Options for `subprocess`: PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    import pwd  # Windows has no such module.

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def unprivileged_folder():
    folder = Path(tempfile.mkdtemp(prefix="forebay-test-"))
    if owner := unprivileged():
        os.chown(folder, owner["user"], owner["group"])
    return folder


def _binaries():
    found = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True),
        *_OWN_BUILD.glob("bin/initdb"),
        *filter(None, [shutil.which("initdb")]),
    ]
    return Path(found[0]).resolve().parent if found else None


def binaries():
    if not _binaries() and not apt_install("postgresql"):
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        assert conda, "The tests need PostgreSQL. Install it, or micromamba, or set FOREBAY_TEST_DATABASE_URL."
        command = [
            conda,
            "create",
            "-y",
            "-p",
            _OWN_BUILD,
            "--override-channels",
            "-c",
            "conda-forge",
            "postgresql",
        ]
        subprocess.run(command, check=True)
    return _binaries()


class Server:
    """A PostgreSQL server on which tests make databases of their own."""

    def __init__(self, url):
        name = psycopg.conninfo.conninfo_to_dict(url).get("dbname", "")
        assert name.startswith(TEST_PREFIX), f"A test database's name must start with {TEST_PREFIX}, unlike {name!r}."
        self.url = url

    def execute(self, statement, values=None):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def create_database(self):
        name = TEST_PREFIX + secrets.token_hex(6)
        self.execute(f"CREATE DATABASE {name} TEMPLATE template0")
        return urlsplit(self.url)._replace(path=f"/{name}").geturl()

    def drop_database(self, url):
        self.execute(f"DROP DATABASE IF EXISTS {urlsplit(url).path[1:]} WITH (FORCE)")

    def close(self):
        pass


class Cluster(Server):
    """One that the tests may kill, freeze and restart."""

    PASSWORD = "password-of-the-test-cluster"

    def __init__(self):
        self._bin, self.folder, self.port = binaries(), unprivileged_folder(), free_port()
        (self.folder / "password").write_text(self.PASSWORD)
        options = [
            "-U",
            "forebay",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
            "--no-locale",
        ]
        command = [self._bin / "initdb", "-D", "data", "--no-sync", *options]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **unprivileged())
        address = f"postgresql://forebay:{self.PASSWORD}@127.0.0.1:{self.port}"
        self.url = f"{address}/postgres"
        self.start()
        self.execute(f"CREATE DATABASE {TEST_PREFIX}admin")
        super().__init__(f"{address}/{TEST_PREFIX}admin")

    def start(self):
        options = ["-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-N", "200"]
        with (self.folder / "log").open("ab") as log:
            command = [self._bin / "postgres", "-D", "data", *options]
            self._process = psutil.Popen(command, cwd=self.folder, stdout=log, stderr=log, **unprivileged())
        until(self._answers)

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError):
            return self.execute("SELECT 1")

    def signal_all(self, number):
        self._process.suspend()  # So that it starts no backend that the signal would miss.
        processes = [*self._process.children(recursive=True), self._process]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return processes

    @contextmanager
    def frozen(self):
        processes = self.signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def stop(self):
        """A fast shutdown, as a service manager makes it."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def kill(self):
        processes = self.signal_all(signal.SIGKILL)
        self._process.wait()
        until(lambda: not any(map(alive, processes)))

    def close(self):
        if self._process.poll() is None:
            self.signal_all(signal.SIGCONT)
            self._process.send_signal(signal.SIGQUIT)  # At once, but it frees its shared memory.
            self._process.wait()
        shutil.rmtree(self.folder)
