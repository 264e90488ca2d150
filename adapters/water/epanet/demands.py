"""What junctions ask for, when, and whether pressure limits it."""

import math
from collections.abc import Sequence
from ctypes import byref, c_double, c_int

import attrs
import numpy as np
from numpy.typing import ArrayLike

from ..network.inp import ONCE
from ..network.model import Floats
from .codes import Count, DemandModel, Option
from .library import LIBRARY
from .model import EpanetModel


@attrs.frozen
class Demand:
    """One category of a junction's demand, which is its base times its pattern times the global multiplier."""

    node: int
    category: int
    base_lps: float
    pattern: str | None  # The default pattern is filled in, so None means a constant demand.


@attrs.frozen
class PressureDependence:
    """How consumers' demand depends on their pressure. The figures count only if `pressure_driven` is true."""

    pressure_driven: bool
    minimum_m: float
    required_m: float
    exponent: float


@attrs.frozen
class MeanDemands:
    """Each node's demand, averaged over its patterns."""

    base_lps: Floats
    mean_lps: Floats  # With the patterns and the multiplier.
    factors: Floats  # The mean that each L/s of a new base demand gives, once a what-if has shared it out.


class Demands:
    """The demands and patterns of an open model."""

    def __init__(self, model: EpanetModel) -> None:
        self._model = model
        self._project = model.project
        self._extras: set[tuple[int, int]] = set()

    def dependence(self) -> PressureDependence:
        kind, minimum, required, exponent = c_int(), c_double(), c_double(), c_double()
        self._project.call("getdemandmodel", byref(kind), byref(minimum), byref(required), byref(exponent))
        metres = self._model.units.pressure_m
        pressure_driven = kind.value == DemandModel.PRESSURE_DRIVEN
        return PressureDependence(pressure_driven, minimum.value * metres, required.value * metres, exponent.value)

    def pressure_driven(self, required_m: float, minimum_m: float = 0.0, exponent: float = 0.5) -> None:
        """Let consumers get all that they ask for at `required_m`, and nothing at `minimum_m`."""
        metres = self._model.units.pressure_m
        limits = c_double(minimum_m / metres), c_double(required_m / metres)
        self._project.call("setdemandmodel", DemandModel.PRESSURE_DRIVEN, *limits, c_double(exponent))

    def demand_driven(self) -> None:
        """Let consumers get all that they ask for at any pressure. EPANET still wants valid limits."""
        self._project.call("setdemandmodel", DemandModel.DEMAND_DRIVEN, c_double(0), c_double(0.1), c_double(0.5))

    def patterns(self) -> dict[str, Floats]:
        return {name: self.factors(index) for index, name in enumerate(self._pattern_ids(), 1)}

    def factors(self, pattern: int) -> Floats:
        """Those of the pattern with one of EPANET's numbers. Number 0 stands for none, which is a constant 1."""
        if not pattern:
            return np.ones(1)
        periods = range(1, self._project.get(c_int, "getpatternlen", pattern) + 1)
        return np.array([self._project.get(c_double, "getpatternvalue", pattern, period) for period in periods])

    def once_repeats_at_s(self) -> float:
        """When the first of the patterns that a change wrote for one occasion starts again."""
        indices = [index for index, name in enumerate(self._pattern_ids(), 1) if name.startswith(ONCE)]
        lengths = [self._project.get(c_int, "getpatternlen", index) for index in indices]
        return min(lengths, default=math.inf) * self._model.network.times.pattern_step_s

    def set_pattern(self, name: str, factors: ArrayLike) -> None:
        """Replace a pattern, or add it. It has one factor for each pattern step, and repeats."""
        index = c_int()
        unknown = LIBRARY.EN_getpatternindex(self._project.handle, name.encode(), byref(index))
        if unknown:
            self._project.call("addpattern", name.encode())
            index = c_int(self._project.count(Count.PATTERNS))
        values = np.ascontiguousarray(factors, dtype=np.float64)
        self._project.call("setpattern", index, values.ctypes, len(values))

    def categories(self) -> list[Demand]:
        """Every category of every junction, except those from `add_extra`."""
        project = self._project
        pattern_ids = [None, *self._pattern_ids()]
        default = int(self._model.option(Option.DEFAULT_PATTERN))
        found: list[Demand] = []
        for node in self._model.network.junctions.tolist():
            for category in range(project.get(c_int, "getnumdemands", node + 1)):
                if (node, category) not in self._extras:
                    base = project.get(c_double, "getbasedemand", node + 1, category + 1)
                    pattern = project.get(c_int, "getdemandpattern", node + 1, category + 1) or default
                    found.append(Demand(node, category, base * self._model.units.lps, pattern_ids[pattern]))
        return found

    def means(self) -> MeanDemands:
        demands = self.categories()
        count = len(self._model.network.node_ids)
        pattern_means = {name: factors.mean() for name, factors in self.patterns().items()}
        nodes = np.array([demand.node for demand in demands], dtype=np.intp)
        bases = np.array([demand.base_lps for demand in demands])
        factors = np.array([pattern_means.get(demand.pattern or "", 1.0) for demand in demands])
        factors *= self._model.option(Option.DEMAND_MULTIPLIER)

        def by_node(values: Floats) -> Floats:
            return np.bincount(nodes, values, count).astype(float)

        # A new base demand is shared among a junction's categories by their size, or else goes to the first.
        sizes = by_node(np.abs(bases))[nodes]
        is_first = np.array([demand.category == 0 for demand in demands], dtype=float)
        shares = np.divide(np.abs(bases), sizes, out=is_first, where=sizes > 0)
        return MeanDemands(by_node(bases), by_node(bases * factors), by_node(shares * factors))

    def set_base(self, node: int, category: int, base_lps: float) -> None:
        base = c_double(base_lps / self._model.units.lps)
        self._project.call("setbasedemand", int(node) + 1, int(category) + 1, base)

    def scale(self, demands: Sequence[Demand], factors: ArrayLike) -> None:
        """Set each of `demands` to its base times its node's factor, or one factor for all. This never compounds."""
        by_node = np.broadcast_to(np.asarray(factors), len(self._model.network.node_ids)).tolist()
        for demand in demands:
            if demand.base_lps:
                self.set_base(demand.node, demand.category, demand.base_lps * by_node[demand.node])

    def add_extra(self, node: int, flow_lps: float, factors: ArrayLike = (1.0,)) -> tuple[int, int]:
        """Add an outflow of flow times factors, which is free of the multiplier and the default pattern.

        Returns a handle for `set_extra`.
        """
        pattern = "~constant" if np.array_equal(factors, (1.0,)) else f"~extra{len(self._extras)}"
        self.set_pattern(pattern, factors)
        self._project.call("adddemand", int(node) + 1, c_double(0), pattern.encode(), b"")
        handle = int(node), self._project.get(c_int, "getnumdemands", int(node) + 1) - 1
        self.set_extra(handle, flow_lps)
        return handle

    def set_extra(self, handle: tuple[int, int], flow_lps: float) -> None:
        """Change an extra outflow. It takes effect at the next solution, also in mid-run."""
        self._extras.add(handle)
        self.set_base(*handle, flow_lps / self._model.option(Option.DEMAND_MULTIPLIER))

    def _pattern_ids(self) -> list[str]:
        return self._project.get_ids("getpatternid", self._project.count(Count.PATTERNS))
