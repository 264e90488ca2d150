"""What junctions ask for, when, and whether pressure limits it."""

from collections.abc import Sequence
from ctypes import byref, c_double, c_int
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..network import Floats
from .model import Model
from .project import LIBRARY
from .quantities import Demand, Option


class Demands(Model):
    def __init__(self, source: Path | str, folder: Path = Path()) -> None:
        self._extras: dict[tuple[int, int], float] = {}
        super().__init__(source, folder)

    def set_option(self, option: Option, to: float) -> None:
        super().set_option(option, to)
        if option == Option.DEMAND_MULTIPLIER:
            for (node, category), flow_lps in self._extras.items():
                self.set_base_demand(node, category, flow_lps / to)

    def demand_model(self) -> tuple[bool, float, float, float]:
        """(pressure-driven, minimum pressure in m, required pressure in m, exponent)"""
        model, low, high, exponent = c_int(), c_double(), c_double(), c_double()
        self._call("getdemandmodel", byref(model), byref(low), byref(high), byref(exponent))
        metres = self.units.pressure_m
        return bool(model.value), low.value * metres, high.value * metres, exponent.value

    def pressure_driven(self, required_m: float, minimum_m: float = 0.0, exponent: float = 0.5) -> None:
        """Consumers get all that they ask for at `required_m`, and nothing at `minimum_m`."""
        low, high = minimum_m / self.units.pressure_m, required_m / self.units.pressure_m
        self._call("setdemandmodel", 1, c_double(low), c_double(high), c_double(exponent))

    def demand_driven(self) -> None:
        self._call("setdemandmodel", 0, c_double(0), c_double(0.1), c_double(0.5))

    def patterns(self) -> dict[str, Floats]:
        found: dict[str, Floats] = {}
        for index in range(1, self.count("patterns") + 1):
            periods = range(1, self._get(c_int, "getpatternlen", index) + 1)
            factors = [self._get(c_double, "getpatternvalue", index, period) for period in periods]
            found[self._id("getpatternid", index)] = np.array(factors)
        return found

    def set_pattern(self, name: str, factors: ArrayLike) -> None:
        """Replace a pattern, or add it. It has one factor a pattern step, and repeats."""
        index = c_int()
        if LIBRARY.EN_getpatternindex(self._project, name.encode(), byref(index)):
            self._call("addpattern", name.encode())
            index = c_int(self.count("patterns"))
        values = np.ascontiguousarray(factors, dtype=np.float64)
        self._call("setpattern", index, values.ctypes, len(values))

    def demands(self) -> list[Demand]:
        """Every category of every junction, except those from `add_demand`."""
        names = [None, *self._ids("getpatternid", self.count("patterns"))]
        default = int(self._get(c_double, "getoption", 23))
        return [
            Demand(
                node,
                category,
                self._get(c_double, "getbasedemand", node + 1, category + 1) * self.units.lps,
                names[self._get(c_int, "getdemandpattern", node + 1, category + 1) or default],
            )
            for node in self.network.junctions.tolist()
            for category in range(self._get(c_int, "getnumdemands", node + 1))
            if (node, category) not in self._extras
        ]

    def set_base_demand(self, node: int, category: int, base_lps: float) -> None:
        self._call("setbasedemand", int(node) + 1, int(category) + 1, c_double(base_lps / self.units.lps))

    def scale_demands(self, demands: Sequence[Demand], factors: ArrayLike) -> None:
        """Set each of `demands` to its base times its node's factor, or one for all. Never compounds."""
        by_node = np.broadcast_to(np.asarray(factors), len(self.network.node_ids)).tolist()
        for demand in demands:
            if demand.base_lps:
                self.set_base_demand(demand.node, demand.category, demand.base_lps * by_node[demand.node])

    def add_demand(self, node: int, flow_lps: float, factors: ArrayLike = (1.0,)) -> tuple[int, int]:
        """An extra outflow of flow x factors, free of the multiplier and the default pattern.

        Returns a handle for `set_extra_demand`.
        """
        name = "~constant" if np.array_equal(factors, (1.0,)) else f"~extra{len(self._extras)}"
        self.set_pattern(name, factors)
        self._call("adddemand", int(node) + 1, c_double(0), name.encode(), b"")
        handle = int(node), self._get(c_int, "getnumdemands", int(node) + 1) - 1
        self.set_extra_demand(handle, flow_lps)
        return handle

    def set_extra_demand(self, handle: tuple[int, int], flow_lps: float) -> None:
        """Takes effect at the next solution, also in mid-run."""
        self._extras[handle] = flow_lps
        self.set_base_demand(*handle, flow_lps / self.option(Option.DEMAND_MULTIPLIER))
