"""Decides from one reading which pumps are running, which links are shut and which tanks are full or empty."""

from collections.abc import Callable

import attrs
import numpy as np

from ..network import Floats
from .model import Leaks, Model, State

# In units of chi-square: how much better a reading must fit before the controls are overruled, and before
# a new burst is the better excuse.
_SWITCH_COST = 9.0
_BURST_COST = 25.0
_FEW = 10


@attrs.frozen(eq=False, slots=False)
class Reading:
    values: Floats  # Less the sensors' known biases.
    weights: Floats  # The inverse covariance of its errors.
    bursts: Floats  # [sensor, node], for a typical burst
    level_doubts_m: Floats

    def surprise(self, outputs: Floats) -> Floats:
        return np.nan_to_num(self.values - outputs[: len(self.values)])

    def misfit(self) -> Callable[[Floats], float]:
        """Chi-square of some outputs, or what is left of it after the best new burst and that burst's cost."""
        strengths = ((self.weights.astype(np.float32) @ self.bursts) * self.bursts).sum(axis=0) + 0.1

        def measure(outputs: Floats) -> float:
            pull = self.weights @ (surprise := self.surprise(outputs))
            burst = (np.maximum(pull.astype(np.float32) @ self.bursts, 0) ** 2 / strengths).max()
            cut_off = np.isnan(outputs[: len(pull)]) & np.isfinite(self.values)
            return surprise @ pull - max(burst - _BURST_COST, 0) + 1e6 * cut_off.sum()

        return measure


class Switcher:
    """A move flips a group of links, or puts a tank on or off its limit. Effects are remembered to save solves."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.groups, self.running = model.switch_groups
        self.few = len(self.groups) <= _FEW
        self._effects: dict[tuple[int, bytes], Floats] = {}

    def choose(
        self, expected: State, outputs: Floats, earlier: Floats | None, reading: Reading, leaks: Leaks
    ) -> tuple[State, Floats]:
        """Make moves, the most promising first, while each explains the reading better than a burst would."""
        model, state, misfit = self.model, expected, None
        room = np.minimum(state.levels_m - model.lowest_m, model.highest_m - state.levels_m)
        near = np.flatnonzero(room < np.minimum(0.1 + 3 * reading.level_doubts_m, 0.5)) + len(self.groups)
        untried = [*range(len(self.groups)), *near.tolist()]

        def cost(state: State) -> float:
            stays = False if earlier is None else state.switches == earlier  # Staying put is likelier.
            links = np.where(stays, 0.3, 1) * (state.switches != expected.switches)
            return _SWITCH_COST * (links.sum() + 0.5 * (state.levels_m != expected.levels_m).sum())

        for _ in range(min(len(untried), 12)):
            surprise = reading.surprise(outputs)
            pull = reading.weights @ surprise
            if surprise @ pull < _SWITCH_COST / 3:
                break
            if self.few and surprise @ pull > 15 + 2 * len(pull):
                self._effects.clear()  # Something is up, and it is cheap to look afresh.
            effects = np.array([self._effect(move, state, outputs, leaks) for move in untried])
            sizes, along = (effects @ reading.weights * effects).sum(axis=1), effects @ pull
            share = np.clip(along / np.maximum(sizes, 1e-9), 0.6, 1.5)  # Effects vary with the state.
            gains = 2 * share * along - share**2 * sizes
            for at in np.flatnonzero(gains > 0):
                gains[at] -= cost(self._moved(untried[at], state)) - cost(state)
            if gains.max() <= 0:
                break
            misfit = misfit or reading.misfit()
            other, others = self._try(untried.pop(int(gains.argmax())), state, outputs, leaks)
            if misfit(others) + cost(other) < misfit(outputs) + cost(state):
                state, outputs = other, others
        return state, outputs

    def _moved(self, move: int, state: State) -> State:
        if move < len(self.groups):
            members, switches = self.groups[move], state.switches.copy()
            switches[members] = np.where(switches[members] > 0, 0, self.running[members])
            return attrs.evolve(state, switches=switches)
        tank, levels = move - len(self.groups), state.levels_m.copy()
        low, high = self.model.lowest_m[tank], self.model.highest_m[tank]
        limit, inwards = (low, 0.02) if levels[tank] < (low + high) / 2 else (high, -0.02)
        levels[tank] = limit + inwards * self.model.at_limit(levels)[tank]
        return attrs.evolve(state, levels_m=levels)

    def _key(self, move: int, state: State) -> tuple[int, bytes]:
        if move < len(self.groups):
            return move, (state.switches[self.groups[move]] > 0).tobytes()
        return move, self.model.at_limit(state.levels_m)[move - len(self.groups)].tobytes()

    def _effect(self, move: int, state: State, outputs: Floats, leaks: Leaks) -> Floats:
        if (key := self._key(move, state)) not in self._effects:
            self._try(move, state, outputs, leaks)
        return self._effects[key]

    def _try(self, move: int, state: State, outputs: Floats, leaks: Leaks) -> tuple[State, Floats]:
        other = self._moved(move, state)
        others = self.model.solve(other, leaks)
        self._effects[self._key(move, state)] = np.nan_to_num(others - outputs)[: self.model.sensors]
        return other, others
