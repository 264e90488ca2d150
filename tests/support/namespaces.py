"""Machines made of network namespaces, on a network of their own that only this machine can reach."""

import fcntl
import ipaddress
import os
import shutil
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path

import psutil

from support.waiting import until

_PREFIX = "forebay-test"
_LOCKS = Path("/run", _PREFIX)  # Beside /run/netns, so all who see the same namespaces see the same locks.
_NAMESPACES = Path("/run/netns")
_RANGE = ipaddress.ip_network("198.19.240.0/20")  # In the range that RFC 2544 sets aside for tests.
_ENVIRONMENT = {"PATH": f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"}


def _ip(*words, check=True):
    done = subprocess.run(["ip", *map(str, words)], env=_ENVIRONMENT, capture_output=True, text=True, check=False)
    assert not check or done.returncode == 0, f"ip {words}: {done.stderr}"
    return done.stdout


def obstacle_to_namespaces():
    done = subprocess.run(["unshare", "--net", "--uts", "true"], capture_output=True, text=True, check=False)
    return f"Network namespaces are not allowed here: {done.stderr.strip()}" if done.returncode else None


class Network:
    """The first machine has the switch. Each network has a number, which a lock holds for as long as its tests live."""

    def __init__(self, *machines):
        self._machines = machines

    def __enter__(self):
        _LOCKS.mkdir(exist_ok=True)
        for file in _LOCKS.iterdir():  # A run that was killed has let go of its lock, and left the rest.
            if lock := _try_to_lock(file.name):
                with lock:
                    _remove(file.name)
        self._number, self._lock = next((number, lock) for number in count() if (lock := _try_to_lock(number)))
        try:
            _remove(self._number)
            self._build()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with self._lock:
            _remove(self._number)

    def on(self, machine, *command):
        """A command that runs the given one on a machine, as the same process."""
        named = f'echo {machine} > /proc/sys/kernel/hostname && exec "$@"'
        entered = ["nsenter", f"--net={_NAMESPACES / self._namespace(machine)}"]
        return [*entered, "unshare", "--uts", "sh", "-c", named, "sh", *command]

    def processes(self, machine):
        return _processes(self._namespace(machine))

    def cut_off(self, machine):
        """Its packets are dropped with no answer, as behind a switch that has failed."""
        self._switch("link", "set", "dev", machine, "nomaster")

    def connect(self, machine):
        self._switch("link", "set", "dev", machine, "master", "switch", "up")

    def _namespace(self, machine):
        return f"{_PREFIX}-{self._number}-{machine}"

    def _switch(self, *words):
        _ip("-n", self._namespace(self._machines[0]), *words)

    def _build(self):
        self.folder = _folder(self._number)
        self.folder.mkdir(0o755)
        hosts = list(_RANGE.subnets(new_prefix=28))[self._number].hosts()
        self.addresses = dict(zip(self._machines, hosts, strict=False))
        for machine in self._machines:
            _ip("netns", "add", self._namespace(machine))
            _ip("-n", self._namespace(machine), "link", "set", "dev", "lo", "up")
        self._switch("link", "add", "name", "switch", "up", "type", "bridge")
        for machine, address in self.addresses.items():
            self._plug_in(machine, "eth0", address, self._namespace(machine))
        self._plug_in("tests", _own_link(self._number), next(hosts), None)

    def _plug_in(self, port, link, address, namespace):
        there = ("-n", namespace) if namespace else ()
        peer = ("peer", "name", port, "netns", self._namespace(self._machines[0]))
        _ip(*there, "link", "add", "name", link, "up", "type", "veth", *peer)
        _ip(*there, "address", "add", f"{address}/28", "dev", link)
        self.connect(port)


def _try_to_lock(number):
    lock = (_LOCKS / str(number)).open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _folder(number):
    return Path("/tmp", f"{_PREFIX}-network-{number}")  # A socket's path must be short.


def _own_link(number):
    return f"forebay{number}"


def _processes(namespace):
    found = []
    for pid in _ip("netns", "pids", namespace, check=False).split():
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(int(pid)))
    return found


def _kill_all(namespace):
    """Returns whether there was nothing to kill."""
    processes = _processes(namespace)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return not processes


def _remove(number):
    """Remove all that the network of this number has. The caller holds its lock."""
    if _own_link(number) in psutil.net_if_stats():
        _ip("link", "delete", "dev", _own_link(number))
    for file in _NAMESPACES.glob(f"{_PREFIX}-{number}-*"):
        until(lambda file=file: _kill_all(file.name))
        _ip("netns", "delete", file.name)
    if _folder(number).exists():
        shutil.rmtree(_folder(number))
