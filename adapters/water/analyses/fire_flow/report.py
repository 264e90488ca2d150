"""Turns the tests of hydrants into a table, warnings and a map."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from .....domain.pictures import Map, Mark
from ...network.model import Indices
from ...reporting import palette
from ...reporting.maps import NetworkMap
from ...reporting.tables import layout
from ...reporting.warnings import doubts
from ...reporting.wording import JsonObject, named, number, ranked, subject_of
from ...simulation.record import RunRecord
from . import FireFlowArguments
from .base import LastMoment
from .hydrants import HydrantTest, HydrantTester, Limit

_CLASSES_LPS = (31.5, 63.1, 94.6)  # These are 500, 1000 and 1500 US gallons a minute, by which hydrants are marked.


class FireFlowReport:
    """`tests` are by hydrant, and `run` is the one without a fire."""

    def __init__(
        self,
        arguments: FireFlowArguments,
        run: RunRecord,
        moment: LastMoment,
        tester: HydrantTester,
        tests: dict[int, HydrantTest],
    ) -> None:
        self._arguments = arguments
        self._run = run
        self._network = run.network
        self._moment = moment
        self._tester = tester
        self._tests = tests
        self._base_is_sound = run.sound and tester.sound
        self._when = run.network.clock.label(run.duration_s)
        self._flows_lps = np.full(len(run.network.node_ids), np.nan)
        for hydrant, test in tests.items():
            if test.flow_lps is not None:
                self._flows_lps[hydrant] = test.flow_lps
        self._weakest_first: Indices = np.array(
            ranked(self._flows_lps, np.flatnonzero(np.isfinite(self._flows_lps)), None), dtype=np.intp
        )
        self._short = self._weakest_first[self._flows_lps[self._weakest_first] < (arguments.needed_flow_lps or 0)]
        self._unsound = self._limited_by(Limit.UNSOUND)
        self._already_low = ranked(tester.static_m, np.flatnonzero(moment.consumers & ~tester.has_pressure), None)

    def result(self, notes: Sequence[str]) -> JsonObject:
        network = self._network
        ids = network.node_ids
        state = self._moment.state
        rows = {ids[hydrant]: self._row(hydrant, test) for hydrant, test in self._tests.items()}
        places = layout(network, np.flatnonzero(self._moment.consumers))
        return {
            "summary": self._summary(rows),
            "warnings": [*self._warnings(), *notes],
            "engine": self._run.engine,
            "hydrants": rows,
            "consumers_already_below": {
                ids[node]: {"static_pressure_m": self._static_m(node)} for node in self._already_low
            },
            "tank_levels_m": {
                ids[tank]: number(level) for tank, level in zip(network.tanks, state.levels_m, strict=True)
            },
            "pumps_running": [network.link_ids[pump] for pump in network.pumps if self._run.flows_lps[-1, pump] > 0],
            "layout": attrs.evolve(places, bands={"available_flow_lps": self._bands_lps()}),
        }

    def _bands_lps(self) -> Sequence[float]:
        """A hydrant that fails must never have the colour of one that passes."""
        needed_lps = self._arguments.needed_flow_lps
        return [float(f"{needed_lps * factor:.15g}") for factor in (0.5, 1, 1.5, 2)] if needed_lps else _CLASSES_LPS

    def map(self) -> Map:
        arguments = self._arguments
        layers = NetworkMap(self._network)
        needed_lps = arguments.needed_flow_lps
        shown = self._weakest_first[::-1]  # The weakest are drawn last, on top.
        # A few hydrants beside a source give so much that all the others would share one colour.
        top_lps = 2 * needed_lps if needed_lps else 2 * _CLASSES_LPS[-1]
        flows = layers.nodes(
            "Available flow (L/s)", shown, "viridis", self._flows_lps[shown].clip(max=top_lps).round(1)
        )
        note = f"Each hydrant is opened alone, and keeps {arguments.min_pressure_m:g} m there and at the consumers."
        if (self._flows_lps[shown] > top_lps).any():
            note += f" The colours end at {top_lps:.4g} L/s."
        if not self._base_is_sound:
            note = f"Not sound: see the warnings. {note}"
        under = [flows]
        if needed_lps:
            under = [
                layers.nodes(f"Under {needed_lps:g} L/s: {len(self._short)}", self._short, palette.ALARM, size=1.7),
                attrs.evolve(flows, limits=[Mark("Needed", needed_lps)]),
            ]
        over = [
            layers.spots("Consumer already below the limit", self._already_low, palette.CAUTION, "v", 0.9),
            layers.spots("Cut off", self._limited_by(Limit.CUT_OFF), palette.CLOSED, "X", 0.7),
            layers.spots("No sound solution", self._unsound, palette.BURST, "P", 0.9),
        ]
        for node, count in self._most_limiting():
            over.append(layers.spots(f"Consumer that limits {count} hydrants", [node], palette.CHOSEN, "*"))
        subject = subject_of(arguments.network, arguments.changes)
        return layers.map(f"{subject}: available fire flow at {self._when}", under, over, note=note)

    def _row(self, hydrant: int, test: HydrantTest) -> JsonObject:
        is_sound = self._base_is_sound and test.flow_lps is not None
        needed_lps = self._arguments.needed_flow_lps
        row: JsonObject = {
            "static_pressure_m": self._static_m(hydrant),
            # It is rounded down, so that a hydrant that just fails does not show the needed flow.
            "available_flow_lps": None if test.flow_lps is None else math.floor(round(test.flow_lps * 1000, 6)) / 1000,
            "residual_pressure_m": _optional(test.residual_m),
            "limited_by": test.limit.value,
            "limiting_node": None if test.limiting_node is None else self._network.node_ids[test.limiting_node],
            "sound": is_sound,
        }
        if needed_lps:
            row["passes"] = is_sound and bool(self._flows_lps[hydrant] >= needed_lps)
            row["residual_at_needed_flow_m"] = _optional(test.residual_at_needed_m)
        return row

    def _static_m(self, node: int) -> float | None:
        return None if self._tester.cut_off[node] else number(self._tester.static_m[node])

    def _summary(self, rows: dict[str, JsonObject]) -> JsonObject:
        arguments = self._arguments
        ids = self._network.node_ids
        known = [ids[hydrant] for hydrant in self._weakest_first]
        summary: JsonObject = {"hydrants": len(rows)}
        if arguments.needed_flow_lps:
            passing = sum(row["passes"] for row in rows.values())
            summary |= {
                "needed_flow_lps": arguments.needed_flow_lps,
                "passing": passing,
                "failing": len(rows) - passing,
                "all_clear": passing == len(rows) and not (self._already_low or self._tester.failing_psvs),
            }
        return summary | {
            "min_available_flow_lps": rows[known[0]]["available_flow_lps"] if known else None,
            "min_available_flow_node": known[0] if known else None,
            "median_available_flow_lps": number(np.nanmedian(self._flows_lps)) if known else None,
            "most_limiting_node": next((ids[node] for node, _ in self._most_limiting()), None),
            "consumers_already_below": len(self._already_low),
            "sound": self._base_is_sound and not self._unsound,
            "at_s": self._run.duration_s,
            "time": self._when,
            "min_pressure_m": arguments.min_pressure_m,
            "assumptions": [
                "One hydrant is open at a time, and every consumer draws its full demand. The hydrant's own losses "
                "are left out.",
                "Tank levels, pumps and valve settings are held as the run without a fire has them then. No control "
                "or rule reacts, and no tank drains: run_burst_simulation follows one fire over time.",
            ],
        }

    def _warnings(self) -> list[str]:
        network = self._network
        ids = network.node_ids
        limit_m = self._arguments.min_pressure_m
        found: list[str] = []
        if not self._base_is_sound:
            found.append("The network is not sound even without a fire, so any flow may be wrong, and none passes.")
        found += doubts(self._run)
        if self._unsound:
            names = named(ids, self._unsound, "hydrant")
            found.append(f"No sound solution was found for {names}, so no flow is given there, and none passes.")
        if self._already_low:
            found.append(
                f"Even without a fire, pressure is below {limit_m:g} m at {named(ids, self._already_low, 'consumer')}. "
                "A fire elsewhere may lower it further: that is not counted against the hydrant."
            )
        if psvs := self._tester.failing_psvs:
            found.append(
                f"Even without a fire, {named(network.link_ids, psvs, 'PSV')} cannot pass the demand beyond, so the "
                "pressures shown there are too high."
            )
        if cut_off := self._limited_by(Limit.CUT_OFF):
            found.append(f"No water can reach {named(ids, cut_off, 'hydrant')} at {self._when}.")
        if low := self._limited_by(Limit.STATIC):
            found.append(f"The static pressure is below {limit_m:g} m at {named(ids, low, 'hydrant')}: no flow counts.")
        if len(self._short):
            needed_lps = self._arguments.needed_flow_lps
            found.append(f"Less than {needed_lps:g} L/s is available at {named(ids, self._short, 'hydrant')}.")
        found += self._strains()
        if capped := self._limited_by(Limit.MAX_FLOW):
            max_lps = self._arguments.max_flow_lps
            found.append(f"The search stopped at max_flow_lps, {max_lps:g}, for {named(ids, capped, 'hydrant')}.")
        return found

    def _strains(self) -> Iterator[str]:
        """What the definition of available flow allows, and a real network may not."""
        ids = self._network.node_ids
        findings = [(hydrant, test.findings) for hydrant, test in self._tests.items()]
        if nodes := {hydrant: one.suction_node for hydrant, one in findings if one.suction_node is not None}:
            yield (
                f"At the available flow of {named(ids, nodes, 'hydrant')}, pressure turns negative at "
                f"{named(ids, dict.fromkeys(nodes.values()), 'junction')}, which the limit does not cover."
            )
        if pumps := {hydrant: one.overrun_pump for hydrant, one in findings if one.overrun_pump is not None}:
            yield (
                f"At the available flow of {named(ids, pumps, 'hydrant')}, the flow through "
                f"{named(self._network.link_ids, dict.fromkeys(pumps.values()), 'pump')} is beyond its curve."
            )

    def _limited_by(self, limit: Limit) -> list[int]:
        return [hydrant for hydrant, test in self._tests.items() if test.limit is limit]

    def _most_limiting(self) -> list[tuple[int, int]]:
        """The consumer that limits the most hydrants at other nodes, with their number, if there is one."""
        return Counter(
            test.limiting_node or 0 for test in self._tests.values() if test.limit is Limit.CONSUMER
        ).most_common(1)


def _optional(value: float | None) -> float | None:
    return None if value is None else number(value)
