"""Solves a model's hydraulics, step by step or at one moment."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from ctypes import byref, c_double, c_long

from .codes import Alert, Count, Link, LinkState, Node, Option, Start, Statistic, Time
from .controls import Controls
from .library import EngineError
from .model import EpanetModel
from .power_pumps import power_pumps
from .sustaining_valves import SustainingValves

_CORRECTIONS_MAX = 20
_STILL_LPS = 0.05  # Rounding alone moves the flows of a large, drained network by a third of this.
_SHORT_STEPS_MAX = 5  # In a row. Tanks that keep filling and spilling each other must not hold up the run.
_HEAD_ERROR_M = 0.25
_REFINEMENTS_MAX = 3
_LOOSEST_ACCURACY = 0.1

# A solution usually fails to converge because check valves, pumps and tanks' pipes keep opening and closing on
# flows that have not settled. Each further attempt goes on from the last, and looks at their states at other trials.
_DAMPING: dict[Option, float] = {Option.DAMP_LIMIT: 0.01, Option.CHECK_FREQUENCY: 10}
_WAYS_TO_CONVERGE: tuple[dict[Option, float], ...] = (
    {},
    {Option.CHECK_LIMIT: 1, Option.TRIALS: 200},
    _DAMPING | {Option.CHECK_LIMIT: 100, Option.TRIALS: 200},
    {Option.CHECK_FREQUENCY: 1, Option.CHECK_LIMIT: 100, Option.TRIALS: 200},
)


class HydraulicSolver:
    """Finds a model's heads and flows, and moves its time on."""

    def __init__(self, model: EpanetModel, controls: Controls) -> None:
        self._model = model
        self._project = model.project
        self.power_pumps = power_pumps(model)
        self.sustaining_valves = SustainingValves(model, controls)
        self.alert = Alert.NONE  # The warning of the latest solution.

    def start(self, *, warm: bool = False, save: bool = False) -> None:
        """Go back to time zero and the initial levels and statuses. `warm` starts from the latest flows."""
        flags = Start.WARM if warm and self._project.solver_is_open else Start.RESET_FLOWS
        self.sustaining_valves.restore()
        if not self._project.solver_is_open:
            for pump in self.power_pumps:
                pump.set_widest_curve()
            self._project.open_solver()
            for pump in self.power_pumps:
                pump.reset()
        if save:
            self._project.make_room_to_save()
        self._project.call("initH", flags + Start.SAVE if save else flags)

    def restart(self) -> None:
        """Go back to the initial flows, levels and statuses, but stay at the present time."""
        present_s = self._model.time(Time.PRESENT)
        self.start()
        self._model.set_times(present_s=present_s)

    def solve(self) -> int:
        """Solve at the present time, and return it. It may be repeated after a change, and it sets `alert`."""
        self.sustaining_valves.restore()
        for pump in self.power_pumps:
            pump.reset_if_throttled()
        time_s = self._solve_and_correct()
        for options in _WAYS_TO_CONVERGE:
            if self.alert not in (Alert.UNBALANCED, Alert.UNSTABLE):
                break
            with self._options(options):
                self._solve_and_correct()
        return time_s

    def refine(self) -> None:
        """Solve again while a link's head loss is far from what its flow calls for.

        EPANET's test of convergence looks only at the sum of all flows, in which one pump hardly counts.
        """
        for _ in range(_REFINEMENTS_MAX):
            if self._statistic(Statistic.MAX_HEAD_ERROR) * self._model.units.m < _HEAD_ERROR_M:
                return
            self.solve()

    def damp(self) -> None:
        """Make all further solutions slower and steadier."""
        for option, value in _DAMPING.items():
            self._model.set_option(option, value)

    def corrected_states(self) -> dict[int, LinkState]:
        """The links whose true state in the latest solution is not the one that EPANET gives."""
        states = dict.fromkeys(self.sustaining_valves.forced_open, LinkState.SHORT_OF_PRESSURE)
        for pump in self.power_pumps:
            if pump.idle:
                states[pump.link] = LinkState.CLOSED
        return states

    def advance(self, at_most_s: int | None = None) -> int:
        """Move on to the next event, and return the step: 0 when the run is over, or has halted."""
        model = self._model
        self.sustaining_valves.restore()
        if at_most_s is None or at_most_s >= (usual_s := model.time(Time.HYDRAULIC_STEP)):
            return self._project.get(c_long, "nextH")
        quality_s = model.time(Time.QUALITY_STEP)
        model.set_times(hydraulic_step_s=max(at_most_s, 1))
        step_s = self._project.get(c_long, "nextH")
        model.set_times(hydraulic_step_s=usual_s, quality_step_s=quality_s)
        return step_s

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
        unbalanced raises `EngineError`. `save` keeps the hydraulics for a quality run.
        """
        model = self._model
        duration_s = model.time(Time.DURATION)
        usual_s = model.time(Time.HYDRAULIC_STEP)
        ahead = sorted({int(stop) for stop in stops if 0 < stop < duration_s} | {duration_s}, reverse=True)
        unbalanced = model.option(Option.UNBALANCED)
        tanks = [_TankWatch(model, tank) for tank in model.network.tanks]
        self.start(warm=warm, save=save)
        time_s = short_steps = 0
        # EPANET must not halt by itself at a solution that a further attempt may yet balance.
        with self._options({Option.UNBALANCED: max(unbalanced, 0)}):
            while True:
                if before:
                    before(time_s)
                self.solve()
                if unbalanced < 0 and not self.balanced():
                    when = model.network.clock.label(time_s)
                    raise EngineError(Alert.UNBALANCED, f"EPANET could not balance the network at {when} and halted.")
                yield time_s
                while len(ahead) > 1 and ahead[-1] <= time_s:
                    ahead.pop()
                left_s = ahead[-1] - time_s
                if short_steps < _SHORT_STEPS_MAX and any(tank.is_nearly_at_a_limit() for tank in tanks):
                    left_s = min(left_s, 1)
                    short_steps += 1
                else:
                    short_steps = 0
                step_s = self.advance(left_s if 0 < left_s < usual_s else None)
                if not step_s:
                    return
                time_s += step_s

    def balanced(self) -> bool:
        """Whether the latest solution converged."""
        return self.alert != Alert.UNBALANCED

    def snapshot(self, time_s: int = 0, *, warm: bool = True) -> None:
        """Solve once with the patterns as at `time_s`, and the initial tank levels, statuses and settings.

        Controls on levels and pressures act, as do those timed for zero. Rules do not.
        """
        pattern_start_s = self._model.time(Time.PATTERN_START)
        self.start(warm=warm)
        self._model.set_times(pattern_start_s=pattern_start_s + time_s)
        try:
            self.solve()
        finally:
            self._model.set_times(pattern_start_s=pattern_start_s)

    def _solve_and_correct(self) -> int:
        """Solve until the constant-power pumps and the PSVs need no more correction."""
        time = c_long()
        for _ in range(_CORRECTIONS_MAX):
            warning = self._project.call("runH", byref(time))
            self.alert = self._judged(Alert(warning)) if warning else Alert.NONE
            adjusted = [pump for pump in self.power_pumps if pump.adjust()]
            if not (self.sustaining_valves.open_failing() or adjusted):
                break
        return time.value

    def _judged(self, alert: Alert) -> Alert:
        if alert == Alert.UNBALANCED:
            return Alert.NONE if self._has_settled() else alert
        if self._statistic(Statistic.TRIALS) > self._model.option(Option.TRIALS):
            return Alert.UNSTABLE  # EPANET lets a lesser warning hide this one.
        return alert

    def _has_settled(self) -> bool:
        """Whether flows and statuses have stopped changing, though EPANET's relative test of convergence fails.

        It does so where nothing flows. But flows can also be still for a moment between two changes of status, and
        EPANET looks at the statuses only once its test passes. So it is asked again, with the loosest test.
        """

        def still() -> bool:
            return self._statistic(Statistic.MAX_FLOW_CHANGE) * self._model.units.lps < _STILL_LPS

        if not still():
            return False
        loosest = {Option.ACCURACY: _LOOSEST_ACCURACY}
        still_flow = _STILL_LPS / self._model.units.lps
        flows = self._project.get_all("getlinkvalues", Link.FLOW, self._project.count(Count.LINKS))
        if (abs(flows) < still_flow).all():
            # Asking again stirs a drained network, and that test alone can pass before it is still again.
            loosest[Option.FLOW_CHANGE] = min(self._model.option(Option.FLOW_CHANGE) or still_flow, still_flow)
        with self._options(loosest):
            self._project.call("runH", byref(c_long()))
        return still() and self._statistic(Statistic.TRIALS) <= self._model.option(Option.TRIALS)

    @contextmanager
    def _options(self, options: dict[Option, float]) -> Generator[None]:
        usual = {option: self._model.option(option) for option in options}
        for option, value in options.items():
            self._model.set_option(option, value)
        try:
            yield
        finally:
            if self._project.handle:
                for option, value in usual.items():
                    self._model.set_option(option, value)

    def _statistic(self, statistic: Statistic) -> float:
        return self._project.get(c_double, "getstatistic", statistic)


class _TankWatch:
    """With under a second to go until a tank is empty or full, EPANET would let it flow on for a whole step."""

    def __init__(self, model: EpanetModel, tank: int) -> None:
        self._least_m3 = model.node(Node.MIN_VOLUME, tank)
        self._most_m3 = math.inf if model.node(Node.CAN_OVERFLOW, tank) else model.node(Node.MAX_VOLUME, tank)
        self._volume_m3 = model.reader(Node.TANK_VOLUME, tank)
        self._inflow_lps = model.reader(Node.DEMAND, tank)

    def is_nearly_at_a_limit(self) -> bool:
        inflow_m3_per_s = self._inflow_lps() / 1000
        next_m3 = self._volume_m3() + inflow_m3_per_s
        return (inflow_m3_per_s < 0 and next_m3 < self._least_m3) or (inflow_m3_per_s > 0 and next_m3 > self._most_m3)
