"""Times on an axis as people give and read them: numbers, clock times and dates."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import attrs

from ..errors import Code, Failure
from ..jobs.series import Axis

DAY_S = 86400
INDEX = "index"  # The unit of an axis that only counts a series' values, for want of times.
UNIT_SECONDS = {"s": 1, "min": 60, "h": 3600, "hours": 3600, "days": DAY_S}
_SATURATION = re.compile(r"[BRF](?:[OWG]SAT|S(?:OIL|WAT|GAS))\b")  # In a reservoir. Like a water cut, it has no unit.
_CLOCK_TIME = re.compile(
    r"(?:day\s*(?P<day>\d{1,6})[\s,]+)?(?P<hour>\d{1,2})(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?)?"
    r"\s*(?P<half>[ap]m)?",
    re.IGNORECASE,
)
_FLOAT32_PRECISION = 2e-7  # A simulator may have kept its times as 32-bit floats.


def axis_from_json(stored: Mapping[str, Any]) -> Axis:
    start = stored.get("start")
    return attrs.evolve(Axis(**stored), start=datetime.fromisoformat(start) if start else None)


def holding(holds: str | None, name: str, unit: str | None) -> str | None:
    """How a series in this unit holds between its times, on an axis whose rates hold so."""
    is_level = bool(unit) and "/" not in str(unit)  # Such as a total or a pressure, which changes within a step.
    return None if is_level or _SATURATION.match(name) else holds


def clock_label(seconds: float) -> str:
    """The moment so many seconds after the midnight that begins day 1, such as "day 2 07:30"."""
    days, rest = divmod(int(seconds), DAY_S)
    minutes, rest = divmod(rest, 60)
    text = f"day {days + 1} {minutes // 60:02}:{minutes % 60:02}"
    return f"{text}:{rest:02}" if rest else text


def clock_seconds(text: str) -> tuple[int, bool] | None:
    """A clock time's seconds from the midnight that begins day 1, and whether it names its day. None if it is none."""
    match = _CLOCK_TIME.fullmatch(text.strip())
    if match is None or not (match["minute"] or match["half"]):
        return None
    hour = int(match["hour"])
    if match["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if match["half"].lower() == "pm" else 0)
    seconds = 3600 * hour + 60 * int(match["minute"] or 0) + int(match["second"] or 0)
    if seconds > DAY_S:
        return None
    return seconds + DAY_S * (int(match["day"] or 1) - 1), bool(match["day"])


@attrs.frozen
class Window:
    """The stretch of an axis that was asked for."""

    first: int  # The positions of its first and last stored times.
    last: int
    start: float  # These are infinite where the caller gave none.
    end: float
    warnings: tuple[str, ...] = ()

    def holds(self, time: float) -> bool:
        return self.start <= time <= self.end


@attrs.frozen
class Timeline:
    """An axis, with the ways to name a time on it."""

    axis: Axis

    @property
    def name(self) -> str:
        """The key of a time's number, such as time_s."""
        return {INDEX: "index", "": "time"}.get(self.axis.unit, f"time_{self.axis.unit}")

    @property
    def unit_s(self) -> int | None:
        return UNIT_SECONDS.get(self.axis.unit)

    def label(self, time: float) -> str | None:
        """A time as a date or on the clock, if the axis has either."""
        axis = self.axis
        if self.unit_s and axis.start:
            moment = axis.start + timedelta(seconds=round(time * self.unit_s))
            return moment.isoformat(" ").removesuffix(" 00:00:00")
        if self.unit_s and axis.start_clock_s is not None:
            return clock_label(axis.start_clock_s + round(time * self.unit_s))
        return None

    def words(self, time: float) -> str:
        """A time in a sentence."""
        return self.label(time) or f"{self.name} {time:.15g}"

    def fields(self, time: float | None) -> dict[str, Any]:
        """A time in a reply: its number, and its label if the axis has labels."""
        if self.label(0) is None:
            return {self.name: time}
        return {self.name: time, "time": None if time is None else self.label(time)}

    def moment(self, at: Any) -> Window:
        """The one stored time that `at` names. Nothing is interpolated."""
        values = self.axis.values
        time, warnings = self._time("at", at, values[0])
        place = bisect_left(values, time)
        near = sorted({max(place - 1, 0), min(place, len(values) - 1)})
        nearest = min(near, key=lambda index: abs(values[index] - time))
        if abs(values[nearest] - time) > self._slack(time):
            raise self._nothing_stored(f"at {at!r:.60}", time)
        return Window(nearest, nearest, values[nearest], values[nearest], warnings)

    def window(self, start: Any, end: Any) -> Window:
        """The stored times from `start` to `end`, both included. Either may be None."""
        values = self.axis.values
        low, high = -math.inf, math.inf
        warnings: tuple[str, ...] = ()
        if start is not None:
            low, warnings = self._time("start", start, values[0])
        if end is not None:
            high, repeats = self._time("end", end, max(low, values[0]), is_end=True)
            warnings += repeats if start is None else ()
        if high < low:
            raise Failure(Code.INVALID_ARGUMENT, f"end, {self.words(high)}, is before start, {self.words(low)}.")
        first = bisect_left(values, low - self._slack(low))
        last = bisect_right(values, high + self._slack(high)) - 1
        if last < first:
            raise self._nothing_stored("from start to end", low if start is not None else high)
        if -math.inf < low < values[0] - self._slack(low) or values[-1] + self._slack(high) < high < math.inf:
            warnings += (f"The window is not covered whole. {self._extent()}",)
        elif any(self._slack(at) < abs(values[place] - at) < math.inf for at, place in ((low, first), (high, last))):
            stored = f"{self.words(values[first])} to {self.words(values[last])}"
            warnings += (f"The window begins or ends between two stored times. Those within it run from {stored}.",)
        return Window(first, last, min(low, values[first]), max(high, values[last]), warnings)

    def _slack(self, time: float) -> float:
        """How far a stored time may be from one that names it: its precision, but never as far as another."""
        values = self.axis.values
        if not math.isfinite(time) or time == values[min(bisect_left(values, time), len(values) - 1)]:
            return 0.0
        precision = _FLOAT32_PRECISION * min(abs(time), values[-1] - values[0] or abs(time))
        return max(precision, 0.5 / self.unit_s) if self.unit_s and self.unit_s > 1 else precision

    def _time(self, name: str, given: Any, earliest: float, is_end: bool = False) -> tuple[float, tuple[str, ...]]:
        """The number that an argument stands for, with a warning if it is a time of day that comes again."""
        axis = self.axis
        if type(given) in (int, float, str):
            with suppress(ValueError, OverflowError):
                if math.isfinite(number := float(given)):
                    self.label(number)  # This overflows for a time that no calendar has.
                    return number, ()
        if isinstance(given, str) and self.unit_s and axis.start:
            with suppress(ValueError, TypeError):
                return (datetime.fromisoformat(given.strip()) - axis.start).total_seconds() / self.unit_s, ()
        clock = clock_seconds(given) if isinstance(given, str) else None
        if clock is None or self.unit_s is None or axis.start_clock_s is None:
            example = f', or a time such as "{label}"' if (label := self.label(axis.values[-1])) else ""
            message = f"{name} is {given!r:.60}. Give a number ({self.name}){example}. {self._extent()}"
            raise Failure(Code.INVALID_ARGUMENT, message)
        seconds, has_day = clock
        time = (seconds - axis.start_clock_s) / self.unit_s
        if has_day:
            return time, ()
        day = DAY_S / self.unit_s
        time += day * max(math.ceil((earliest - time) / day), 0)
        if is_end and time == earliest and time + day <= axis.values[-1]:  # From 06:00 to 06:00 is a whole day.
            time += day
        if time + day > axis.values[-1]:
            return time, ()
        return time, (f'{given} is taken as {self.words(time)}. For a later day, write "{self.words(time + day)}".',)

    def _extent(self) -> str:
        values = self.axis.values
        return f"The series run from {self._both(values[0])} to {self._both(values[-1])}."

    def _both(self, time: float) -> str:
        number = f"{self.name} {time:.15g}"
        return f"{label} ({number})" if (label := self.label(time)) else number

    def _nothing_stored(self, where: str, time: float) -> Failure:
        values = self.axis.values
        place = bisect_left(values, time)
        advice = self._extent()
        if 0 < place < len(values):
            advice = f"The nearest times are {self._both(values[place - 1])} and {self._both(values[place])}."
        return Failure(Code.INVALID_ARGUMENT, f"The series have no value {where}. {advice}")
