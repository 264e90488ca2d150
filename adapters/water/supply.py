"""Finds the junctions that have no supply during a run, and keeps them from drawing water.

Left to itself, demand-driven EPANET pulls their whole demand through a closed link. That shows as a pressure
of minus millions of metres, and as flows upstream that do not exist.
"""

from functools import cached_property

import numpy as np

from .engine import Demand, Engine, Link, Node
from .network import Floats, Indices, Mask, components


class Supply:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._demand_driven = not engine.demand_model()[0]
        self._status = b""
        self._ever_closed = np.zeros(len(engine.network.link_ids), dtype=bool)
        self._blocks = engine.network.components()  # Joined by links that have never been closed.
        self._labels = self._blocks
        self._silenced: list[Demand] = []
        self._any_cut_off = False
        self.cut_off: Mask = engine.network.cut_off()  # No open path to a tank or reservoir.
        self.dry: Indices = np.array([], dtype=np.intp)  # Cut off, and drained by a demand among them.
        self.missed_lps: Floats = np.array([])  # What each dry node asked for.
        for label in np.unique(self._blocks[self.cut_off]):
            # Nothing fixes the head of a part that no link joins to a source, so EPANET could not solve it.
            island = np.flatnonzero(self._blocks == label)
            engine.set_node(Node.EMITTER, island[engine.network.elevations_m[island].argmin()], 1.0)

    def before(self) -> None:
        """Ask for water again: only demand opens a check valve or a PRV."""
        if self._silenced:
            self._engine.scale_demands(self._silenced, 1.0)
            self._silenced = []

    def after(self) -> None:
        engine = self._engine
        status = engine.links(Link.STATUS)
        if (pattern := status.tobytes()) != self._status:
            self._status = pattern
            self._search(status == 0)
        if not self._any_cut_off:
            self.dry = self.dry[:0]
            return
        asked = engine.nodes(Node.FULL_DEMAND)
        drained = self.cut_off & ((asked != 0) | (engine.nodes(Node.EMITTER) > 0))
        self.dry = np.flatnonzero(np.isin(self._labels, self._labels[drained]))
        self.missed_lps = asked[self.dry].clip(min=0)
        drawing = self.dry[asked[self.dry] != 0 if self._demand_driven else asked[self.dry] < 0]
        if len(drawing):
            self._silenced = [demand for node in drawing.tolist() for demand in self._demands[node]]
            engine.scale_demands(self._silenced, 0.0)
            engine.solve()

    def solve_again(self) -> None:
        self.before()
        self._engine.solve()
        self.after()

    def _search(self, closed: Mask) -> None:
        network = self._engine.network
        if (closed & ~self._ever_closed).any():
            self._ever_closed |= closed
            self._blocks = network.components(~self._ever_closed)
        switched = self._blocks[network.link_ends[self._ever_closed & ~closed]]
        self._labels = components(len(self._blocks), switched)[self._blocks]
        fed = np.zeros(len(self._labels), dtype=bool)
        fed[self._labels[network.sources]] = True
        self.cut_off = ~fed[self._labels]
        self._any_cut_off = bool(self.cut_off.any())

    @cached_property
    def _demands(self) -> list[list[Demand]]:
        found: list[list[Demand]] = [[] for _ in self._labels]
        for demand in self._engine.demands():
            found[demand.node].append(demand)
        return found
