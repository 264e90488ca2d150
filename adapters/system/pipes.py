"""Waits for pipes, and writes to them without waiting."""

import math
import os
import select
import sys
import time
from collections.abc import Collection
from contextlib import suppress

if sys.platform == "win32":
    from . import windows

    _PAUSE_MAX_S = 0.02

    def readable(pipes: Collection[int], timeout_s: float | None) -> list[int]:
        # Windows has no call that waits for several of these pipes.
        deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        pause_s = 0.0005
        while not (ready := [pipe for pipe in pipes if windows.can_be_read(pipe)]):
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                break
            time.sleep(min(pause_s, left_s))
            pause_s = min(pause_s * 2, _PAUSE_MAX_S)
        return ready

    never_block = windows.never_block

else:

    def readable(pipes: Collection[int], timeout_s: float | None) -> list[int]:
        """Those of the pipes that have data or have ended. Returns none only once the time is up."""
        poller = select.poll()
        for pipe in pipes:
            poller.register(pipe, select.POLLIN)
        return [pipe for pipe, _ in poller.poll(None if timeout_s is None else timeout_s * 1000)]

    def never_block(pipe: int) -> None:
        os.set_blocking(pipe, False)


def offer(pipe: int, data: bytes) -> None:
    """Write to a pipe, unless it has no reader, or is full and never blocks."""
    with suppress(OSError):
        os.write(pipe, data)
