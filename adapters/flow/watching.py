"""Publishes a run's vectors while Flow writes them, and once more if the run fails or is stopped."""

import signal
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

from .inputs import SUMMARY_FILE

_INTERVAL_S = 0.5
_PAUSE_FACTOR = 100  # Each publication is followed by a pause this many times as long, so it takes 1% of one core.


class _Terminated(BaseException):
    """The job has been told to stop."""


def _raise_terminated(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Terminated


@contextmanager
def publishing(case: Path, publish: Callable[[], bool]) -> Generator[None]:
    """Flow may print nothing for an hour, so a thread watches its files. `publish` says if they could be read."""
    stop = threading.Event()

    def watch() -> None:
        published_bytes = 0
        pause_s = _INTERVAL_S
        while not stop.wait(pause_s):
            began = time.thread_time()
            files = (file for file in case.parent.glob(f"{case.name}.*") if SUMMARY_FILE.fullmatch(file.suffix))
            size = sum(file.stat().st_size for file in files)
            if size != published_bytes and publish():
                published_bytes = size
            pause_s = max(_INTERVAL_S, _PAUSE_FACTOR * (time.thread_time() - began))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    usual_handler = signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        try:
            yield
        finally:
            stop.set()
            watcher.join()
    except (Exception, _Terminated) as error:
        publish()
        if isinstance(error, _Terminated):
            signal.signal(signal.SIGTERM, usual_handler)
            signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
