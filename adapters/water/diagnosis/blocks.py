"""Readings averaged over blocks of time, and the statistics that burst location and leak search share."""

import attrs
import numpy as np

from ..network import Floats, Indices
from .model import Leaks, Linear, Model, State
from .tracking import Track


@attrs.frozen(eq=False)
class Block:
    residual: Floats  # The mean for each sensor; 0 where it has no reading.
    variance: Floats  # Of that mean, from the sensor's noise; vast where it has no reading.
    states: list[State]  # One stands for each of the commonest combinations of pumps.
    weights: Floats

    def solve(self, model: Model, leaks: Leaks) -> Floats:
        return self.weights @ np.array([model.solve(state, leaks) for state in self.states])

    def linearise(self, model: Model, leaks: Leaks, stir: float = 0.1) -> Linear:
        return Linear.mean([model.linearise(state, leaks, stir) for state in self.states], self.weights)


def average(track: Track, rows: Indices, noise: Floats) -> Block:
    residuals = np.ma.masked_invalid(track.residuals[rows])
    middle = np.ma.median(residuals, axis=0)
    reach = 5 * np.maximum(1.48 * np.ma.median(np.abs(residuals - middle), axis=0), noise)
    residuals = np.ma.masked_where((np.abs(residuals - middle) > reach).filled(True), residuals)  # Spikes.
    counts = residuals.count(axis=0)
    groups: dict[bytes, list[int]] = {}
    for row in rows.tolist():
        groups.setdefault(track.configurations[row].tobytes(), []).append(row)
    common = sorted(groups.values(), key=len, reverse=True)[:2]
    sizes = np.array([len(group) for group in common])
    return Block(
        residual=residuals.mean(axis=0).filled(0),
        variance=np.where(counts, noise**2 / np.maximum(counts, 1), 1e12),
        states=[track.state(group[_most_typical(track.outputs[group, : len(noise)] / noise)]) for group in common],
        weights=sizes / sizes.sum(),
    )


def _most_typical(outputs: Floats) -> int:
    outputs = np.nan_to_num(outputs)
    return int(np.square(outputs - outputs.mean(axis=0)).sum(axis=1).argmin())


def gram(columns: Floats) -> Floats:
    return columns @ columns.T


def probabilities(log_odds: Floats) -> Floats:
    odds = np.exp(log_odds - log_odds.max())
    return odds / odds.sum()
