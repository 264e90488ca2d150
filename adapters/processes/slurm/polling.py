"""Decides when the controller is asked about the open jobs.

A job that is new or ending wants a poll at once. In a sweep some job always is, so such early polls are rationed: they
are earned slowly, and a few can be saved up. That keeps a single job quick, and a sweep near the regular rate.
"""

import math
import threading
import time

_EARLY_POLLS_MAX = 10  # That can be saved up.
_INTERVALS_PER_EARLY_POLL = 5
_GAP_MIN_S = 0.25


class PollSchedule:
    """Any thread may call `hurry`. The other methods are the polling thread's."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = max(interval_s, _GAP_MIN_S)
        self._earning_s = _INTERVALS_PER_EARLY_POLL * self._interval_s
        self._polled_at = -math.inf
        self._repaid_at = -math.inf  # When all the early polls so far will have been earned again.
        self._hurried = False
        self._woken = threading.Event()

    def hurry(self) -> None:
        """Ask for an early poll, and end the wait."""
        self._hurried = True
        self._woken.set()

    def take_turn(self) -> bool:
        """Whether to poll now. If so, call `polled` afterwards."""
        now = time.monotonic()
        if now < self._due_at():
            return False
        if now < self._polled_at + self._interval_s:
            self._repaid_at = max(self._repaid_at, now) + self._earning_s
        self._hurried = False
        return True

    def polled(self) -> None:
        self._polled_at = time.monotonic()

    def wait(self) -> None:
        self._woken.wait(max(self._due_at() - time.monotonic(), 0))
        self._woken.clear()

    def is_rationed(self) -> bool:
        """Whether the early polls are used up."""
        return time.monotonic() < self._affordable_at()

    def _affordable_at(self) -> float:
        return self._repaid_at - (_EARLY_POLLS_MAX - 1) * self._earning_s

    def _due_at(self) -> float:
        regular = self._polled_at + self._interval_s
        return min(regular, max(self._polled_at + _GAP_MIN_S, self._affordable_at())) if self._hurried else regular
