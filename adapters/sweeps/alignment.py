"""Puts the members' series on common times. Two values are never combined because they have the same index."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

_DIGITS = 14  # Times that agree in so many digits are the same time.
_GAP_SHARE_MAX = 0.25  # Of the whole span.


def rounded(times: Sequence[float]) -> list[float]:
    return [time if isinstance(time, int) else float(f"{time:.{_DIGITS}g}") for time in times]


@attrs.define
class TimeAxes:
    """What is known of the members' time axes, without holding them all."""

    _shared: set[float] = attrs.Factory(set[float])  # The times that every member has which runs then.
    _first: float = math.inf
    _last: float = -math.inf
    _longest_step: float = 0
    _longest: list[float] = attrs.Factory(list[float])  # The axis that spans most, and of those the finest.

    def add(self, times: list[float]) -> None:
        """Take note of a member's rounded times, which ascend."""
        own = set(times)
        self._shared = {time for time in self._shared if time in own or not times[0] <= time <= times[-1]}
        self._shared |= {time for time in own if not self._first <= time <= self._last}
        self._first = min(self._first, times[0])
        self._last = max(self._last, times[-1])
        self._longest_step = max(self._longest_step, _longest_step(times))
        if not self._longest or _extent(times) > _extent(self._longest):
            self._longest = times

    def common(self) -> tuple[list[float], bool]:
        """The times for the statistics, and whether members have to be interpolated to them.

        These are the times that every member has for as long as it runs, such as report dates. If they leave a wide
        gap, the members have no schedule in common, and the times of the one that runs longest are taken.
        """
        shared = sorted(self._shared)
        widest_gap = _longest_step([self._first, *shared, self._last])
        if shared and widest_gap <= max(self._longest_step, (self._last - self._first) * _GAP_SHARE_MAX):
            return shared, False
        return sorted(set(self._longest)), True


def _longest_step(times: list[float]) -> float:
    return float(np.diff(times).max(initial=0))


def _extent(times: list[float]) -> tuple[float, int]:
    return times[-1] - times[0], len(times)
