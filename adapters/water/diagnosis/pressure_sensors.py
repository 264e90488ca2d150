"""Where pressure sensors locate bursts best: one at a time, where most far-apart pipes become distinct."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..network import Floats, Indices, Network
from .blocks import gram
from .model import Linear, Model, Solver, State
from .ranking import NEAR_M, pipe_distances_m
from .timestamps import DAY_S

_PIPES_MAX = 400
_CANDIDATES_MAX = 400
_READINGS = 24  # Independent ones in the day that a location rests on.
_UNLEARNT = 0.3  # The share of model error that the day before does not cancel.


def spread_out(network: Network, candidates: Indices, count: int) -> Indices:
    """Each in turn is the candidate farthest along the pipes from the sources and from those chosen."""
    if len(candidates) <= count:
        return candidates
    chosen: list[int] = []
    distances = network.distances_m(network.sources)[candidates]
    for _ in range(count):
        chosen.append(at := int(distances.argmax()))
        distances = np.minimum(distances, network.distances_m([candidates[at]], distances[at])[candidates])
        distances[at] = -1
    return candidates[chosen]


def place_pressure_sensors(
    source: Path,
    network: Network,
    existing: list[int],
    candidates: Indices,
    count: int,
    flow_lps: float,
    noise_m: float,
    progress: Callable[[float], None],
) -> tuple[list[int], list[dict[str, float | None]]]:
    """The sensors, existing ones first, and the expected performance with none, one, two of them and so on."""
    nodes = np.concatenate([existing, spread_out(network, candidates, _CANDIDATES_MAX)]).astype(np.intp)
    slots = np.sort(np.random.default_rng(0).permutation(len(network.pipes))[:_PIPES_MAX])
    signatures, covariance = _responses(source, nodes, slots, flow_lps)
    covariance += np.eye(len(nodes)) * noise_m**2 / _READINGS
    distances = np.array([pipe_distances_m(network, network.pipes[slot])[slots] for slot in slots])
    distances = np.minimum(distances, 2 * distances[np.isfinite(distances)].max() + NEAR_M)
    losses = (distances / (distances + NEAR_M)).astype(np.float32)
    products = np.zeros(distances.shape, dtype=np.float32)  # Of the bursts' whitened signatures.
    chosen: list[int] = []
    figures = [_figures(products, distances)]
    while len(chosen) < count:
        progress(len(chosen) / count)
        # What each candidate would add, given what the chosen sensors already tell of its errors.
        news = (signatures / np.sqrt(np.maximum(covariance.diagonal(), 1e-12))[:, None]).astype(np.float32)
        at = len(chosen)
        if at >= len(existing):
            free = np.setdiff1d(range(len(nodes)), chosen).tolist()
            at = min(free, key=lambda at: _expected(products + np.outer(news[at], news[at]), losses))
        chosen.append(at)
        products += np.outer(news[at], news[at])
        known = covariance[:, at] / covariance[at, at]
        signatures, covariance = (
            signatures - np.outer(known, signatures[at]),
            covariance - np.outer(known, covariance[at]),
        )
        figures.append(_figures(products, distances))
    return nodes[chosen].tolist(), figures


def _responses(source: Path, nodes: Indices, slots: Indices, flow_lps: float) -> tuple[Floats, Floats]:
    """Over a day: each node's mean response to each burst, and the covariance of the model's errors."""
    none = np.zeros(0, dtype=np.intp)
    with Model(source, nodes, none) as model:
        run, hours = Solver(source, none, none), range(2 * 3600, DAY_S, 4 * 3600)
        with run.engine as engine:
            engine.set_times(duration_s=DAY_S)
            states = [State(t, run.levels_m(), run.switches(model.switched)) for t in engine.steps(hours) if t in hours]
        parts = [model.linearise(state, {}, stir=0.2 * flow_lps / model.burst_lps) for state in states]
    mean = Linear.mean(parts, np.full(len(parts), 1 / len(parts)))
    errors = [_UNLEARNT * mean.model_errors, mean.demand_errors / 5, mean.pattern_errors / 3, 0.2 * mean.to_level]
    return model.on_pipes(mean.to_outflow[: len(nodes)])[:, slots] * flow_lps, gram(np.hstack(errors)[: len(nodes)])


def _expected(products: Floats, losses: Floats) -> float:
    """The mean loss when each burst is taken for another as often as a burst there, of any flow, fits it."""
    own = products.diagonal() + np.float32(1e-6)
    odds = np.maximum(products, 0)
    odds *= odds
    odds /= own
    odds -= own[:, None]
    odds /= (4 + own / 200)[:, None]  # A strong signature's shape is itself uncertain.
    np.exp(np.clip(odds, -30, 0, out=odds), out=odds)
    return float((np.einsum("ij,ij->i", odds, losses) / odds.sum(axis=1)).mean())


def _figures(products: Floats, distances: Floats) -> dict[str, float | None]:
    return {
        "located_share": round(_expected(products, distances <= NEAR_M), 4),
        "mean_error_m": round(_expected(products, distances), 1),
    }
