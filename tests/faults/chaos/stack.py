"""A team installation, the faults that befall it, and a service manager that restarts what has died."""

import signal
import time
from contextlib import contextmanager, suppress

import psutil

from support.waiting import alive, until


class Stack:
    """Each fault is a context: the damage is done on entry, and on exit only what an operator would do."""

    def __init__(self, site, cluster, record, processes):
        self._site, self._cluster, self._record, self._processes = site, cluster, record, processes
        self._api = site.http(processes)
        self._workers = [site.worker()]
        self.url = self._api.url

    def faults(self):
        """By the part that they befall."""
        found = {
            "api": [self.api_process_killed, self.api_process_frozen] * 2 + [self.api_killed],
            "worker": [
                *(self.worker_killed, self.worker_frozen) * 2,
                self.worker_restarted,
                self.worker_frozen_beside_a_rival,
                self.guard_killed,
            ],
        }
        if self._cluster:
            found["database"] = [self.database_killed, self.database_frozen, self.database_restarted]
        return found

    def tend(self):
        """As systemd's Restart=always."""
        if self._api.poll() is not None:
            port = self._api.port
            self._api = self._site.spawn("serve", "--http", "--port", port, "--workers", self._processes)
            self._api.port = port
        self._workers = [worker for worker in self._workers if worker.poll() is None] or [self._site.spawn("worker")]

    def wait(self, condition, seconds):
        """Whether the condition came true in time."""
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self.tend()
            time.sleep(0.05)
        return condition()

    def stop_workers(self):
        _signal(self._workers, signal.SIGTERM)
        psutil.wait_procs(self._workers, 60)

    @contextmanager
    def api_process_killed(self, chance):
        _signal(_one(self._answerers(), chance), signal.SIGKILL)
        yield

    def api_process_frozen(self, chance):
        return _frozen(_one(self._answerers(), chance))

    @contextmanager
    def api_killed(self, chance):
        processes = [self._api, *self._answerers()]
        _signal(processes, signal.SIGKILL)
        until(lambda: not any(map(alive, processes)))
        yield

    @contextmanager
    def worker_killed(self, chance):
        _signal(self._workers, signal.SIGKILL)
        yield

    def worker_frozen(self, chance):
        return _frozen(list(self._workers))

    @contextmanager
    def worker_restarted(self, chance):
        _signal(self._workers, signal.SIGTERM)
        yield

    @contextmanager
    def worker_frozen_beside_a_rival(self, chance):
        """The rival takes over if the database restarts meanwhile, and then both are alive."""
        with _frozen(list(self._workers)):
            self._workers.append(rival := self._site.spawn("worker"))
            yield
            deadline = time.monotonic() + 10
            until(lambda: rival.poll() is not None or rival.log.read_text() or time.monotonic() > deadline)

    @contextmanager
    def guard_killed(self, chance):
        _signal(_one(self._record.living("guard"), chance), signal.SIGKILL)
        yield

    @contextmanager
    def database_killed(self, chance):
        self._cluster.kill()
        yield
        self._cluster.start()

    def database_frozen(self, chance):
        return self._cluster.frozen()

    @contextmanager
    def database_restarted(self, chance):
        self._cluster.stop()
        self._cluster.start()
        yield

    def _answerers(self):
        found = []
        for child in self._api.children() if alive(self._api) else ():
            with suppress(psutil.Error):
                found += [child] if "spawn_main" in " ".join(child.cmdline()) else []
        return found or [self._api]


def _one(processes, chance):
    return [processes[int(chance * len(processes))]] if processes else []


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def _frozen(processes):
    _signal(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal(processes, signal.SIGCONT)
