"""Weighs one burst against another by generalised least squares.

The residuals of all blocks form one vector. Its covariance comes from the model itself: how wrong resistances
and demands would move these sensors at these times, and what they would do to the tanks from then on. So a
pattern that model error could make counts for little, and readings from before the burst cancel that error.
"""

from typing import Any

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.linalg.lapack import dpotri  # pyright: ignore[reportAttributeAccessIssue]

from ..network import Floats, Indices
from .blocks import average, gram, probabilities
from .model import Leaks, Model
from .tracking import Track

_POSITIONS = (-0.35, 0.0, 0.35)  # Along a pipe, from its middle.
_OFFSET_M = 0.03


class Evidence:
    """`track` was made with `assumed` in the model from `start_s` on. Arrays follow `network.pipes`."""

    def __init__(
        self, model: Model, track: Track, groups: list[Indices], noise: Floats, start_s: float, assumed: Leaks
    ) -> None:
        self.model = model
        self.blocks = [average(track, rows, noise) for rows in groups]
        self.after = np.array([track.times_s[rows[0]] >= start_s for rows in groups])
        self.assumed = assumed
        self._linear = [
            block.linearise(model, assumed if after else {})
            for block, after in zip(self.blocks, self.after, strict=True)
        ]
        edges = np.append(track.times_s[[rows[0] for rows in groups]], track.times_s[-1] + 1)
        self._spans_s = np.diff(edges)
        self._phases = (np.array([track.times_s[rows].mean() for rows in groups]) - edges[:-1]) / self._spans_s
        moved = track.corrections_m - track.corrections_m[0]
        undone = [part.to_level @ moved[rows].mean(axis=0) for part, rows in zip(self._linear, groups, strict=True)]
        self._residual = np.concatenate([block.residual for block in self.blocks]) + self._seen(np.array(undone))
        self._by_node = self._seen(np.array([part.to_outflow for part in self._linear]) * self.after[:, None, None])
        self._tangents = model.on_pipes(self._by_node)
        slots = np.searchsorted(model.network.pipes, list(assumed))
        self._held = self._tangents[:, slots] @ np.array(list(assumed.values()))
        self._causes = self._covariances([track.slips_m2[rows].sum(axis=0) for rows in groups])
        self.misfit = self._fit_variances(rounds=4 if assumed else 2)

    def screen(self) -> tuple[Floats, Floats]:
        """Every pipe's log odds and flow, to first order."""
        residual = self._whiten(self._residual + self._held)
        return self._judge(residual[:, None], self._whiten(self._tangents), np.zeros(self._tangents.shape[1]))

    def examine(self, slots: Indices, flows: Floats) -> tuple[Floats, Floats]:
        """The same for a few pipes, with each burst really solved, and its flow found by the secant method."""
        pipes = self.model.network.pipes[slots]
        plain = self._solved([{}])
        residual = self._whiten(
            self._residual[:, None] + self._seen(np.nan_to_num(self._solved([self.assumed]) - plain))
        )
        start, end = self.model.network.link_ends[pipes].T
        along = self._whiten(self._by_node[:, end] - self._by_node[:, start])
        tried, effects = np.zeros(len(slots)), np.zeros_like(along)
        slopes, flows, again = effects.copy(), flows.copy(), np.arange(len(slots))
        log_odds = np.zeros(len(slots))
        for _ in range(4):
            solved = self._solved([{int(pipes[at]): float(flows[at])} for at in again])
            found = self._whiten(self._seen(np.nan_to_num(solved - plain)))
            slopes[:, again] = (found - effects[:, again]) / (flows - tried)[again]
            effects[:, again], tried[again] = found, flows[again]
            fits = [
                self._judge(residual - effects - position * tried * along, slopes + position * along, tried)
                for position in _POSITIONS
            ]
            each, fitted = np.array(fits).transpose(1, 0, 2)
            log_odds = np.logaddexp.reduce(each, axis=0)
            flows = (np.exp(each - log_odds) * fitted).sum(axis=0)
            leaders = np.argsort(-log_odds)[:6]
            again = leaders[np.abs(flows / tried - 1)[leaders] > 0.15]
            if not len(again):
                break
        return log_odds, flows

    def _solved(self, trials: list[Leaks]) -> Floats:
        """[block, output, trial], from the start on."""
        raw = np.zeros((len(self.blocks), len(self._linear[0].to_outflow), len(trials)))
        for at in np.flatnonzero(self.after):
            for state, weight in zip(self.blocks[at].states, self.blocks[at].weights, strict=True):
                raw[at] += weight * np.array([self.model.solve(state, leaks) for leaks in trials]).T
        return raw

    def strength(self, slot: int) -> tuple[float, float]:
        """For a burst in one pipe: its flow in standard errors, and that standard error in L/s."""
        signature, residual = self._whiten(self._tangents[:, slot]), self._whiten(self._residual + self._held)
        size = float(np.linalg.norm(signature)) + 1e-9
        return float(signature @ residual) / size, 1 / size

    def _judge(self, residuals: Floats, signatures: Floats, flows: Floats) -> tuple[Floats, Floats]:
        """`residuals` are those left by bursts of `flows`. Every order of size is about as likely as the next."""
        usual = self.model.burst_lps
        sizes = np.square(signatures).sum(axis=0) + 1e-12
        pulls = (signatures * residuals).sum(axis=0)
        fitted = np.clip(flows + pulls / sizes, usual / 50, usual * 50)
        change = fitted - flows
        misfits = np.square(residuals).sum(axis=0) - 2 * change * pulls + change**2 * sizes
        room = -0.5 * np.log1p(fitted**2 * sizes)
        return -0.5 * misfits + room - 0.5 * np.square(np.log(fitted / usual) / 1.5), fitted

    def _whiten(self, columns: Floats) -> Floats:
        return solve_triangular(self._root, columns, lower=True, check_finite=False)

    def _seen(self, raw: Floats, levels: Floats | float = 0.0) -> Floats:
        """From [block, output, ...] effects at fixed levels, what the sensors see as the tanks follow too."""
        sensors, seen = self.model.sensors, []
        columns = raw.reshape(*raw.shape[:2], -1)
        level = levels + np.zeros_like(columns[0, sensors:])
        for effect, part, span, phase in zip(columns, self._linear, self._spans_s, self._phases, strict=True):
            rise = (self.model.rise * span)[:, None]
            feedback = np.eye(len(rise)) - rise * part.to_level[sensors:]
            later = np.linalg.inv(feedback) @ (level + rise * effect[sensors:])
            seen.append(effect[:sensors] + part.to_level[:sensors] @ (level + phase * (later - level)))
            level = later
        return np.concatenate(seen).reshape(-1, *raw.shape[2:])

    def _covariances(self, slips: list[Floats]) -> list[Any]:
        """One for each cause of error, at its usual size. The first is known; the others get fitted."""
        model, count, outputs = self.model, len(self.blocks), len(self._linear[0].to_outflow)
        tanks = len(model.rise)
        paths = self._seen(np.eye(count * outputs).reshape(count, outputs, -1)).reshape(-1, count, outputs)

        def passing(parts: list[Floats]) -> Floats:
            if not tanks:
                return np.asarray(block_diag(*parts))
            weighted = np.concatenate([paths[:, at] @ part for at, part in enumerate(parts)], axis=1)
            # A sensor's row of `paths` is 1 for itself, and otherwise touches only the tanks' columns.
            weighted = weighted.reshape(paths.shape)
            through_tanks = np.tensordot(weighted[..., model.sensors :], paths[..., model.sensors :], ([1, 2], [1, 2]))
            return weighted[..., : model.sensors].reshape(len(paths), -1) + through_tanks

        variances = np.concatenate([block.variance for block in self.blocks])
        hours = np.maximum(self._spans_s / 3600, 1)
        is_gauge = np.arange(model.sensors) < len(model.nodes)
        slipped = [
            np.diag(np.concatenate([np.zeros(model.sensors), slip / np.square(model.rise * span)]))
            for slip, span in zip(slips, self._spans_s, strict=True)
        ]
        ends = model.network.link_ends[list(self.assumed)]
        wobble = [  # A burst's flow follows the pressure.
            0.03 * after * part.to_outflow[:, ends].mean(axis=2) * list(self.assumed.values())
            for part, after in zip(self._linear, self.after, strict=True)
        ]
        initial = (
            self._seen(np.zeros((count, outputs, tanks)), np.diag(model.highest_m - model.lowest_m))
            if tanks
            else np.zeros((len(paths), 0))
        )
        return [
            gram(initial) + np.diag(np.where(variances > 1e11, variances, variances / 100)),
            passing([slip + gram(part) for slip, part in zip(slipped, wobble, strict=True)]),
            np.diag(np.where(variances > 1e11, 0, variances)),
            gram(self._seen(np.array([part.model_errors for part in self._linear]))),
            passing([gram(part.demand_errors) / h for part, h in zip(self._linear, hours, strict=True)]),
            passing([gram(part.pattern_errors) / 4 for part in self._linear]),
            np.kron(np.ones((count, count)), np.diag(is_gauge * _OFFSET_M**2)),
        ]

    def _fit_variances(self, rounds: int) -> float:
        """Scale each cause to what the best burst leaves unexplained, by MacKay's evidence updates.

        Each block also has an error of its own, so that one with a misjudged pump does not spoil the rest.
        Returns how many times its usual size the lasting model error came out.
        """
        sensors = self.model.sensors
        causes = [(slice(None), cause) for cause in self._causes] + [
            (
                slice(at * sensors, (at + 1) * sensors),
                (gram(part.model_errors[:sensors]) + gram(part.to_level[:sensors])) / 400,
            )
            for at, part in enumerate(self._linear)
        ]
        scales, left = np.ones(len(causes)), self._residual
        for done in range(rounds + 1):
            total = np.zeros_like(self._causes[0])
            for scale, (rows, cause) in zip(scales, causes, strict=True):
                total[rows, rows] += scale * cause
            self._root = cholesky(total, lower=True, check_finite=False)
            if done == rounds:
                break
            if done % 2 == 0:
                log_odds, flows = self.screen()
                left = self._residual + self._held - self._tangents @ (probabilities(log_odds) * flows)
            inverse = dpotri(self._root, lower=True)[0]
            inverse += np.tril(inverse, -1).T
            pull = inverse @ left
            for at, (rows, cause) in enumerate(causes[1:], 1):
                shown, expected = pull[rows] @ cause @ pull[rows], np.vdot(inverse[rows, rows], cause)
                scales[at] *= (scales[at] * shown + 1 / scales[at]) / (scales[at] * expected + 1)
        return float(np.sqrt(scales[3]))
