"""The record of a hydraulic run."""

from collections import defaultdict
from functools import cached_property

import attrs
import numpy as np
from numpy.typing import NDArray

from .engine import Alert, Engine, EngineError, Link, Node
from .network import Floats, Mask, Network
from .supply import Supply

Series = NDArray[np.float32]  # A row for each report time, a column for each node or link.


@attrs.frozen(eq=False, slots=False)
class Run:
    """A run's record, for the file's own nodes and links. Volumes count every step, reported or not."""

    network: Network
    engine: str
    duration_s: int
    required_pressure_m: float | None  # None if it was demand-driven.
    times_s: NDArray[np.int64]
    pressures_m: Series
    demands_lps: Series
    flows_lps: Series
    outflow_m3: Floats  # Of each node: negative for a source.
    added_outflow_m3: float  # Through junctions that the event added.
    unserved_m3: Floats
    consumers: Mask  # Junctions that ask for water at some time.
    cut_off_from_s: Floats  # Infinite for a node that never is.
    dry_from_s: Floats
    tank_ranges_m: Floats  # [lowest, highest] possible level of each tank.
    tank_levels_m: Floats  # At every step.
    steps_s: NDArray[np.int64]
    alerts: dict[Alert, list[int]]
    notes: list[str]

    @cached_property
    def velocities_mps(self) -> Series:
        area_m2 = np.pi / 4 * (self.network.diameters_mm / 1000) ** 2
        per_lps = np.divide(0.001, area_m2, out=np.zeros_like(area_m2), where=area_m2 > 0)
        velocities = self.flows_lps * per_lps.astype(np.float32)
        return np.abs(velocities, out=velocities)

    @cached_property
    def lowest_m(self) -> Series:
        """Each junction's lowest reported pressure."""
        return self.pressures_m[:, : len(self.network.junctions)].min(axis=0)


class Recorder:
    def __init__(self, network: Network, times_s: list[int], notes: list[str]) -> None:
        self.network, self.times_s, self.notes = network, times_s, notes
        self.rows = {time_s: row for row, time_s in enumerate(times_s)}
        self.alerts: dict[Alert, list[int]] = defaultdict(list)
        self.steps_s: list[int] = []
        self.levels: list[Floats] = []

    def begin(self, engine: Engine) -> None:
        """The event may have added nodes and links by now."""
        network, count = engine.network, len(self.times_s)
        nodes, links = len(network.node_ids), len(network.link_ids)
        self.pressure_driven, _, self.required_m, _ = engine.demand_model()
        self.pressures, self.demands = np.empty((2, count, nodes), np.float32)
        self.flows = np.empty((count, links), np.float32)
        self.cut_off_from, self.dry_from = np.full((2, nodes), np.inf)
        self.outflow_l, self.unserved_l, self.outflow, self.most_asked = np.zeros((4, nodes))
        self.unserved: Floats | None = None
        self.cut_off: Mask | None = None
        self.emitting = bool(engine.nodes(Node.EMITTER).any() or engine.has_leakage())

    def add(self, engine: Engine, supply: Supply, time_s: int) -> None:
        network = engine.network
        if self.steps_s:
            step_s = time_s - self.steps_s[-1]
            self.outflow_l += self.outflow * step_s
            if self.unserved is not None:
                self.unserved_l += self.unserved * step_s
        self.steps_s.append(time_s)
        if engine.alert:
            self.alerts[engine.alert].append(time_s)
        if supply.cut_off is not self.cut_off:
            self.cut_off = supply.cut_off
            self.cut_off_from[self.cut_off & (self.cut_off_from > time_s)] = time_s
        pressures, self.outflow = engine.nodes(Node.HEAD), engine.nodes(Node.DEMAND)
        pressures -= network.elevations_m
        self.levels.append(pressures[network.tanks])
        self.unserved = engine.nodes(Node.DEMAND_DEFICIT) if self.pressure_driven else None
        asked = engine.nodes(Node.FULL_DEMAND) if self.pressure_driven or self.emitting else self.outflow
        np.maximum(self.most_asked, asked, out=self.most_asked)
        if len(dry := supply.dry):
            pressures[dry] = self.outflow[dry] = 0
            self.unserved = np.zeros(len(pressures)) if self.unserved is None else self.unserved
            self.unserved[dry] = supply.missed_lps
            self.most_asked[dry] += supply.missed_lps
            self.dry_from[dry] = np.minimum(self.dry_from[dry], time_s)
        if (row := self.rows.get(time_s)) is not None:
            self.pressures[row], self.demands[row], self.flows[row] = (
                pressures,
                self.outflow,
                engine.links(Link.FLOW),
            )
            if len(dry):
                self.flows[row, np.isin(network.link_ends, dry).any(axis=1)] = 0

    def finish(self, engine: Engine) -> Run:
        network, whole = self.network, engine.network
        if not np.isfinite(self.outflow_l.sum() + self.pressures.sum(dtype=np.float32)):
            raise EngineError(110, "EPANET gave numbers that are not finite.")
        added = len(whole.node_ids) - len(network.node_ids)
        own = np.r_[network.junctions, network.sources + added] if added else slice(None)
        consumers = self.most_asked[own] > 0
        consumers[network.sources] = False
        limits = [
            [engine.node(level, tank) for level in (Node.MIN_LEVEL, Node.MAX_LEVEL)] for tank in whole.tanks
        ]
        return Run(
            network=network,
            engine=engine.version,
            duration_s=self.times_s[-1],
            required_pressure_m=self.required_m if self.pressure_driven else None,
            times_s=np.array(self.times_s),
            pressures_m=self.pressures[:, own],
            demands_lps=self.demands[:, own],
            flows_lps=self.flows[:, : len(network.link_ids)],
            outflow_m3=self.outflow_l[own] / 1000,
            added_outflow_m3=float(self.outflow_l[len(network.junctions) :][:added].sum() / 1000),
            unserved_m3=self.unserved_l[own] / 1000,
            consumers=consumers,
            cut_off_from_s=self.cut_off_from[own],
            dry_from_s=self.dry_from[own],
            tank_ranges_m=np.array(limits).reshape(-1, 2),
            tank_levels_m=np.array(self.levels),
            steps_s=np.array(self.steps_s),
            alerts=self.alerts,
            notes=self.notes,
        )
