"""Clients that behave as the manual asks: they repeat a call, with the same request_id, until it is answered."""

import random
import threading
import time

import attrs
import httpx2

from forebay.domain.errors import Code, Failure
from forebay.domain.jobs.job import OPEN
from support.wire import HttpCaller

CLIENTS = 12
_PATIENCE_S = 5  # Shorter than some freezes, so that calls are repeated while the first is still under way.


@attrs.define
class Story:
    """One job, as its client meant it and as the client was told of it."""

    name: str
    seconds: float = 0.0
    daemon: str = "none"
    cancel: bool = False
    repeat: bool = False
    job_ids: set = attrs.Factory(set)  # From every receipt.
    status: str | None = None  # The first terminal one.
    survivors: list = attrs.Factory(list)  # Its processes that were alive when that status was read.
    surprise: str | None = None


def plan(jobs, seed):
    draw = random.Random(f"jobs {seed}")
    return [
        Story(
            f"job-{number:05}",
            seconds=draw.choices([0, 0.1, 0.5, 3], [50, 30, 17, 3])[0],
            daemon=draw.choices(["none", "obey", "ignore"], [75, 22, 3])[0],
            cancel=draw.random() < 0.1,
            repeat=draw.random() < 0.2,
        )
        for number in range(jobs)
    ]


class Clients:
    def __init__(self, url, tokens, record, stories):
        self.stories = stories
        self.retries = 0
        self.stopped = threading.Event()
        self._record = record
        self._callers = [HttpCaller(url, token, _PATIENCE_S) for token in tokens]
        self._waiting = enumerate(stories)
        self._allowed = threading.Semaphore(0)
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(CLIENTS)]
        for thread in self._threads:
            thread.start()

    def allow(self, jobs):
        for _ in range(jobs):
            self._allowed.release()

    def acknowledged(self):
        return sum(bool(story.job_ids or story.surprise) for story in self.stories)

    def ended(self):
        return sum(bool(story.status or story.surprise) for story in self.stories)

    def close(self):
        self.stopped.set()
        self.allow(CLIENTS)
        for thread in self._threads:
            thread.join()

    def _work(self):
        while self._allowed.acquire() and not self.stopped.is_set():
            number, story = next(self._waiting)
            try:
                self._live(self._callers[number % len(self._callers)], story)
            except InterruptedError:
                return
            except Exception as error:  # Such as NOT_FOUND, a 401 or a 500.
                story.surprise = f"{type(error).__name__}: {error}"

    def _live(self, caller, story):
        asked = {"record": self._record.file, "name": story.name, "seconds": story.seconds, "daemon": story.daemon}
        for _ in range(1 + story.repeat):
            job = self._insist(caller, "traced", request_id=story.name, **asked)
            story.job_ids.add(job["job_id"])
        if story.cancel:
            job = self._insist(caller, "cancel_calculation_job", job_id=job["job_id"])
        while job["status"] in OPEN:
            job = self._insist(caller, "get_calculation_job", job_id=job["job_id"], wait_seconds=2)
        story.survivors = self._record.living("start", "daemon", name=story.name)
        story.status = job["status"]

    def _insist(self, caller, tool, **arguments):
        while not self.stopped.is_set():
            try:
                return caller.data(tool, **arguments)
            except httpx2.TransportError:
                pass
            except Failure as failure:
                if failure.code is not Code.UNAVAILABLE or "Forebay met an unexpected" in failure.message:
                    raise
            self.retries += 1
            time.sleep(0.5)
        raise InterruptedError
