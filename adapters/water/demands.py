"""A model's demands, averaged over their patterns."""

import attrs
import numpy as np

from .engine import Engine, Option
from .network import Floats


@attrs.frozen
class NodeDemands:
    base_lps: Floats
    mean_lps: Floats  # With the patterns and the multiplier.
    factors: Floats  # The mean that each L/s of a new base demand gives, when `changes` has shared it out.


def node_demands(engine: Engine) -> NodeDemands:
    multiplier = engine.option(Option.DEMAND_MULTIPLIER)
    means = {name: factors.mean() for name, factors in engine.patterns().items()}
    demands, count = engine.demands(), len(engine.network.node_ids)
    nodes = np.array([demand.node for demand in demands], dtype=np.intp)
    bases = np.array([demand.base_lps for demand in demands])
    factors = multiplier * np.array([means.get(demand.pattern or "", 1.0) for demand in demands])
    sizes = np.bincount(nodes, np.abs(bases), count)[nodes]
    first = np.array([demand.category == 0 for demand in demands], dtype=float)
    shares = np.divide(np.abs(bases), sizes, out=first, where=sizes > 0)
    return NodeDemands(
        *(np.bincount(nodes, values, count).astype(float) for values in (bases, bases * factors, shares * factors))
    )
