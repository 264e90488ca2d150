"""Readings averaged over blocks of time, for burst location and leak search."""

from typing import Any

import attrs
import numpy as np

from ..network import Floats, Indices, Mask
from .model import Leaks, Linear, Model, State
from .tracking import Track

_LASTING = 3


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


def average(track: Track, rows: Indices, noise: Floats, most: int = 2) -> Block:
    """`most` limits the states."""
    found: dict[bytes, list[int]] = {}
    for at, row in enumerate(rows.tolist()):
        found.setdefault(track.configurations[row].tobytes(), []).append(at)
    groups = sorted(found.values(), key=len, reverse=True)
    residuals = np.ma.masked_invalid(track.residuals[rows])
    spikes = _spikes(residuals, noise)
    for group in groups:  # The model's error changes with the pumps, and that is no spike.
        if len(group) >= _LASTING:
            spikes[group] = _spikes(residuals[group], noise)
    residuals = np.ma.masked_where(spikes, residuals)
    counts = residuals.count(axis=0)
    common = [rows[group] for group in groups[:most]]
    sizes = np.array([len(group) for group in common])
    return Block(
        residual=residuals.mean(axis=0).filled(0),
        variance=np.where(counts, noise**2 / np.maximum(counts, 1), 1e12),
        states=[track.state(group[_most_typical(track.outputs[group, : len(noise)] / noise)]) for group in common],
        weights=sizes / sizes.sum(),
    )


def _spikes(residuals: Any, noise: Floats) -> Mask:
    apart = np.abs(residuals - np.ma.median(residuals, axis=0))
    return (apart > 5 * np.maximum(1.48 * np.ma.median(apart, axis=0), noise)).filled(True)


def _most_typical(outputs: Floats) -> int:
    outputs = np.nan_to_num(outputs)
    return int(np.square(outputs - outputs.mean(axis=0)).sum(axis=1).argmin())
