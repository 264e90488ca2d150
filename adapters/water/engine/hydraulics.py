"""Solves a model, step by step or at one moment."""

from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_double, c_long

from .model import Model
from .project import LIBRARY, EngineError
from .quantities import Alert, Option

_PRESENT = 11  # EN_HTIME


class Hydraulics(Model):
    alert = Alert.NONE  # Of the latest solution.

    def start(self, *, warm: bool = False, save: bool = False) -> None:
        """Go back to time zero and the initial levels and statuses. `warm` starts from the latest flows."""
        if not self._solving:
            self._call("openH")
        self._call("initH", (0 if warm and self._solving else 10) + save)
        self._solving = True

    def restart(self) -> None:
        """Go back to the initial flows, levels and statuses, but stay at the present time."""
        time = self._get(c_long, "gettimeparam", _PRESENT)
        self.start()
        self._call("settimeparam", _PRESENT, c_long(time))

    def solve(self) -> int:
        """Solve at the present time, and return it. May be repeated after a change. Sets `alert`."""
        time = c_long()
        number = self._call("runH", byref(time))
        self.alert = Alert(number) if number else Alert.NONE
        if self.alert > Alert.UNSTABLE and self._get(c_double, "getstatistic", 0) > self.option(Option.TRIALS):
            self.alert = Alert.UNSTABLE  # EPANET lets a lesser warning hide this one.
        return time.value

    def advance(self, at_most_s: int | None = None) -> int:
        """Move on to the next event, and return the step: 0 when the run is over, or has halted."""
        if at_most_s is None or at_most_s >= (usual := self._time("hydraulic_step_s")):
            return self._get(c_long, "nextH")
        quality = self._time("quality_step_s")
        self.set_times(hydraulic_step_s=max(at_most_s, 1))
        step = self._get(c_long, "nextH")
        self.set_times(hydraulic_step_s=usual, quality_step_s=quality)
        return step

    def steps(
        self,
        stops: Iterable[int] = (),
        before: Callable[[int], None] | None = None,
        *,
        warm: bool = False,
        save: bool = False,
    ) -> Iterator[int]:
        """Run from zero to the duration, yielding the time of each solution: EPANET's own and all `stops`.

        `before(time)` is called ahead of each solution, to change things from that time on. A run that halts
        unbalanced raises `EngineError` number 1. `save` keeps the hydraulics for `contaminate`.
        """
        duration = self._time("duration_s")
        ahead = sorted({int(stop) for stop in stops if 0 < stop < duration} | {duration}, reverse=True)
        halts = self.option(Option.UNBALANCED) < 0
        self.start(warm=warm, save=save)
        time, step, usual = 0, 0, self._time("hydraulic_step_s")
        floors = {tank + 1: self._get(c_double, "getnodevalue", tank + 1, 18) for tank in self.network.tanks.tolist()}
        while True:
            if before:
                before(time)
            self.solve()
            if halts and not self.balanced():
                raise EngineError(1, f"EPANET could not balance the network at {clock(time)} and halted.")
            yield time
            while len(ahead) > 1 and ahead[-1] <= time:
                ahead.pop()
            left = ahead[-1] - time
            if left > 1 and step != 1 and self._a_tank_is_running_dry(floors):
                left = 1
            step = self.advance(left if 0 < left < usual else None)
            if not step:
                return
            time += step

    def balanced(self) -> bool:
        """Whether the latest solution converged."""
        return self.alert != Alert.UNBALANCED

    def flow_change_lps(self) -> float:
        """The largest change of any flow in the latest solution's last trial."""
        return self._get(c_double, "getstatistic", 3) * self.units.lps

    def snapshot(self, time_s: int = 0, *, warm: bool = True) -> None:
        """Solve once with the patterns as at `time_s`, and the initial tank levels, statuses and settings.

        Controls on levels and pressures act, as do those timed for zero. Rules do not.
        """
        pattern_start = self._time("pattern_start_s")
        self.start(warm=warm)
        self.set_times(pattern_start_s=pattern_start + time_s)
        try:
            self.solve()
        finally:
            self.set_times(pattern_start_s=pattern_start)

    def _a_tank_is_running_dry(self, least_volumes: dict[int, float]) -> bool:
        """With under a second's water left, EPANET would go on drawing from it for a whole step."""
        read, value = LIBRARY.EN_getnodevalue, c_double()
        for node, least in least_volumes.items():
            read(self._project, node, 9, byref(value))
            if (outflow := -value.value) > 0:
                read(self._project, node, 24, byref(value))
                if (value.value - least) * self.units.m3 < outflow * self.units.lps / 1000:
                    return True
        return False


def clock(time_s: float) -> str:
    """Elapsed time, as EPANET writes it."""
    minutes, seconds = divmod(int(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "") + " h"
