"""The only module that talks to EPANET. Everything at its surface is SI and numbered from 0.

    with Engine(path) as engine:
        engine.pressure_driven(required_m=20)
        for time_s in engine.steps():
            pressures = engine.nodes(Node.PRESSURE)

It calls the C library inside epanet-plus directly: that package's own bulk getters leak or build lists, and
its error handling hides warnings. The model is solved in the file's units and converted here.
"""

import ctypes
import importlib.util
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from ctypes import byref, c_double, c_int, c_long
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...domain.errors import Code, Failure
from . import inp
from .network import Floats, LinkKind, Mask, Network, Times
from .quantities import Alert, Demand, Link, Node, Option
from .units import FLOW_LPS, HEADLOSS_FORMULAS, PRESSURE_UNITS, Units

__all__ = ["Alert", "Demand", "Engine", "EngineError", "Link", "Node", "Option", "Tape", "clock"]

_SPEC = importlib.util.find_spec("epanet")
_LIBRARY: Any = ctypes.PyDLL(_SPEC and _SPEC.origin)
_KW_PER_HP = 0.7457
_MISSING = -1e10


_NODE_UNITS = {
    **dict.fromkeys((0, 8, 10, 17, 20, 21), "m"),
    **dict.fromkeys((1, 9, 27, 29, 30, 31, 32), "lps"),
    3: "emitter",
    11: "pressure_m",
    24: "m3",
    25: "m3",
}
_LINK_UNITS = {0: "mm", 1: "m", 2: "roughness", 8: "lps", 9: "m", 10: "m", 28: "lps"}
# The hydraulic step comes after the steps that bound it, and the report start after the duration.
_TIME_CODES = {
    "duration_s": 0,
    "pattern_step_s": 3,
    "report_step_s": 5,
    "hydraulic_step_s": 1,
    "quality_step_s": 2,
    "pattern_start_s": 4,
    "report_start_s": 6,
    "start_clock_s": 10,
}
_COUNT_CODES = {"nodes": 0, "links": 2, "patterns": 3, "curves": 4, "controls": 5, "rules": 6}


class EngineError(Failure):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(Code.CALCULATION_FAILED, message)
        self.number = number  # EPANET's; 110 means that it could not solve the equations.


class Tape:
    """Rows of raw values, converted only when they are taken. Good until the engine's layout changes."""

    def __init__(self, read: Callable[[Any], int], rows: Any, factor: float | Floats) -> None:
        self._read, self._rows, self._factor, self._filled = read, rows, factor, 0
        self._scaled = bool(np.any(factor != 1))
        self._places = [byref(c_double.from_buffer(row)) for row in rows]

    def record(self) -> None:
        self._read(self._places[self._filled])
        self._filled += 1

    def take(self) -> Floats:
        """The rows recorded since the last call. Recording overwrites them."""
        rows, self._filled = self._rows[: self._filled], 0
        if self._scaled:
            rows *= self._factor
        return rows


class Engine:
    """One open model, good for any number of runs. Changes last until it is closed."""

    def __init__(self, source: Path | str, folder: Path = Path()) -> None:
        """`source` is a file's path, or as a `str` its text. `folder` takes short-lived scratch files."""
        self._project = ctypes.c_void_p()
        self._solving = False
        self._extras: dict[tuple[int, int], float] = {}
        self.alert = Alert.NONE  # Of the latest solution.
        self._open(inp.read(source) if isinstance(source, Path) else source, folder)
        self.units = self._read_units()
        self.network = self._read_network()
        self._call("setstatusreport", 0)
        self._call("setreport", b"MESSAGES NO")
        self.set_option(Option.EMITTER_BACKFLOW, 0)  # Or a leak at negative pressure would supply the network.
        self._correct_constant_power()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._project:
            self._stop_solving()
            _LIBRARY.EN_deleteproject(self._project)
            self._project = ctypes.c_void_p()

    @property
    def version(self) -> str:
        number = c_int()
        _LIBRARY.EN_getversion(byref(number))
        return f"EPANET {number.value // 10000}.{number.value // 100 % 100}.{number.value % 100}"

    def count(self, what: str) -> int:
        """Of nodes, links, patterns, curves, controls or rules."""
        return self._get(c_int, "getcount", _COUNT_CODES[what])

    # Values

    def node(self, value: Node, node: int) -> float:
        return self._get(c_double, "getnodevalue", int(node) + 1, value) * self._node_factor(value)

    def nodes(self, value: Node) -> Floats:
        return self._bulk("getnodevalues", value, len(self.network.node_ids), self._node_factor(value))

    def set_node(self, value: Node, node: int, to: float) -> None:
        if value == Node.TANK_LEVEL and node in self.network.tanks:
            # A measured level may lie just outside the tank, and rounding alone can put a full one there.
            low, high = self.node(Node.MIN_LEVEL, node), self.node(Node.MAX_LEVEL, node)
            to = min(max(to, low + 1e-9), high - 1e-9)
        self._call("setnodevalue", int(node) + 1, value, c_double(to / self._node_factor(value)))

    def set_nodes(self, value: Node, nodes: ArrayLike, to: ArrayLike) -> None:
        for node, number in _pairs(nodes, to):
            self.set_node(value, node, number)

    def link(self, value: Link, link: int) -> float:
        return self._get(c_double, "getlinkvalue", int(link) + 1, value) * self._link_factor(value, link)

    def links(self, value: Link) -> Floats:
        factor = self._link_factor(value, slice(None))
        return self._bulk("getlinkvalues", value, len(self.network.link_ids), factor)

    def set_link(self, value: Link, link: int, to: float) -> None:
        self._call("setlinkvalue", int(link) + 1, value, c_double(to / self._link_factor(value, link)))
        if value in (Link.INITIAL_STATUS, Link.INITIAL_SETTING) and link in self.network.pumps:
            # A pump's status and speed must agree, or one that starts closed is opened at speed 0.
            other = Link.INITIAL_SETTING if value == Link.INITIAL_STATUS else Link.INITIAL_STATUS
            if (self.link(other, link) > 0) != (to > 0):
                self._call("setlinkvalue", int(link) + 1, other, c_double(to > 0))

    def set_links(self, value: Link, links: ArrayLike, to: ArrayLike) -> None:
        for link, number in _pairs(links, to):
            self.set_link(value, link, number)

    def tape(self, value: Node | Link, rows: int) -> "Tape":
        """The fastest way to read one value of every node or link at step after step."""
        if isinstance(value, Node):
            read, count, factor = _LIBRARY.EN_getnodevalues, self.count("nodes"), self._node_factor(value)
        else:
            read, count = _LIBRARY.EN_getlinkvalues, self.count("links")
            factor = self._link_factor(value, slice(None))
        return Tape(partial(read, self._project, int(value)), np.empty((rows, count)), factor)

    def open_links(self) -> Mask:
        """The links that pass water in the latest solution."""
        return self.links(Link.STATUS) > 0

    def has_leakage(self) -> bool:
        """Whether the file gives any pipe a leak under [LEAKAGE]."""
        return any(self._bulk("getlinkvalues", code, len(self.network.link_ids), 1.0).any() for code in (26, 27))

    def option(self, option: Option) -> float:
        return self._get(c_double, "getoption", option)

    def set_option(self, option: Option, to: float) -> None:
        self._call("setoption", option, c_double(to))
        self.units = self._read_units()
        if option == Option.DEMAND_MULTIPLIER:
            for (node, category), flow_lps in self._extras.items():
                self.set_base_demand(node, category, flow_lps / to)

    @property
    def times(self) -> Times:
        return Times(**{name: self._time(name) for name in _TIME_CODES})

    def set_times(self, **seconds: int) -> None:
        """By the names of `Times`. EPANET keeps the hydraulic step within the pattern and report steps."""
        for name in sorted(seconds, key=list(_TIME_CODES).index):
            self._call("settimeparam", _TIME_CODES[name], c_long(int(seconds[name])))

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

    # Demands and patterns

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
        if _LIBRARY.EN_getpatternindex(self._project, name.encode(), byref(index)):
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

    # Controls and layout

    def controlled_links(self) -> set[int]:
        """The links that a control, a rule or a speed pattern acts on."""
        found = {self._control(index)[1].value - 1 for index in range(1, self.count("controls") + 1)}
        found |= {action[3] - 1 for action in self._rule_actions()}
        return found | set(filter(self._speed_pattern, self.network.pumps.tolist()))

    def disable_controls(self, links: Iterable[int]) -> Callable[[], None]:
        """Free links of their controls, rule actions and speed patterns. Works in mid-run.

        A rule keeps its actions on other links. Calling the result puts everything back.
        """
        chosen = {int(link) for link in links}
        undo: list[tuple[Any, ...]] = []
        for index in range(1, self.count("controls") + 1):
            kind, link, setting, node, level = self._control(index)
            if link.value - 1 in chosen:
                if 0 < node.value <= len(self.network.junctions):
                    # EPANET obeys a disabled control on a junction's pressure, but not a disabled timer.
                    undo.append(("setcontrol", index, kind, link, setting, node, level))
                    self._call("setcontrol", index, 2, link, c_double(_MISSING), 0, c_double(0))
                undo.append(("setcontrolenabled", index, self._get(c_int, "getcontrolenabled", index)))
                self._call("setcontrolenabled", index, 0)
        for branch, rule, action, link, status, setting in self._rule_actions():
            if link - 1 in chosen:  # An action with neither status nor setting does nothing.
                undo.append((f"set{branch}action", rule, action, link, status, c_double(setting)))
                self._call(f"set{branch}action", rule, action, link, -1, c_double(_MISSING))
        for pump in chosen.intersection(self.network.pumps.tolist()):
            undo.append(("setlinkvalue", pump + 1, 15, c_double(self._speed_pattern(pump))))
            self._call("setlinkvalue", pump + 1, 15, c_double(0))

        def restore() -> None:
            for call in undo:
                self._call(*call)

        return restore

    def split_pipe(self, pipe: int, fraction: float = 0.5, name: str = "") -> tuple[int, int]:
        """Put a junction into a pipe, and return it with the new pipe that leads on from it. Ends any run.

        `network` is replaced: tanks and reservoirs move up by one, and all else keeps its number. The first
        part keeps the pipe's id, status, controls, check valve and minor loss.
        """
        self._stop_solving()
        old, pipe = self.network, int(pipe)
        name = name or f"~split{len(old.link_ids)}"
        ends = old.link_ends[pipe]
        start_id, end_id = (old.node_ids[node] for node in ends.tolist())
        weights = np.array([1 - fraction, fraction])
        on_ground = ~np.isin(ends, old.reservoirs)  # A reservoir's elevation is its water surface.
        levels = old.elevations_m[ends]
        elevation_m = levels[on_ground][0] if on_ground.sum() == 1 else weights @ levels
        node = self._get(c_int, "addnode", name.encode(), 0)
        self._call("setnodevalue", node, Node.ELEVATION, c_double(float(elevation_m) / self.units.m))
        if np.isfinite(place := weights @ old.coordinates[ends]).all():
            self._call("setcoord", node, *map(c_double, place))
        link = self._get(c_int, "addlink", name.encode(), LinkKind.PIPE, name.encode(), end_id.encode())
        self._call("setlinknodes", pipe + 1, self._get(c_int, "getnodeindex", start_id.encode()), node)
        for code in (Link.DIAMETER, Link.ROUGHNESS, 6, 7, 26, 27):  # With reaction and leakage coefficients.
            self._call("setlinkvalue", link, code, c_double(self._get(c_double, "getlinkvalue", pipe + 1, code)))
        length = self._get(c_double, "getlinkvalue", pipe + 1, Link.LENGTH)
        self._call("setlinkvalue", pipe + 1, Link.LENGTH, c_double(length * fraction))
        self._call("setlinkvalue", link, Link.LENGTH, c_double(length * (1 - fraction)))
        self.network = self._read_network()
        return node - 1, link - 1

    # Hydraulics

    def start(self, *, warm: bool = False, save: bool = False) -> None:
        """Go back to time zero and the initial levels and statuses. `warm` starts from the latest flows."""
        if not self._solving:
            self._call("openH")
        self._call("initH", (0 if warm and self._solving else 10) + save)
        self._solving = True

    def solve(self) -> int:
        """Solve at the present time, and return it. May be repeated after a change. Sets `alert`."""
        time = c_long()
        number = self._call("runH", byref(time))
        self.alert = Alert(number) if number else Alert.NONE
        if self.alert > Alert.UNSTABLE and self._get(c_double, "getstatistic", 0) > self.option(Option.TRIALS):
            self.alert = Alert.UNSTABLE  # EPANET lets a lesser warning hide this one.
        return time.value

    def advance(self, at_most_s: int | None = None) -> int:
        """Move on to the next event, and return the step: 0 when the run is over, or has halted."""
        if at_most_s is None or at_most_s >= (usual := self._time("hydraulic_step_s")):
            return self._get(c_long, "nextH")
        quality = self._time("quality_step_s")
        self.set_times(hydraulic_step_s=max(at_most_s, 1))
        step = self._get(c_long, "nextH")
        self.set_times(hydraulic_step_s=usual, quality_step_s=quality)
        return step

    def steps(
        self,
        stops: Iterable[int] = (),
        before: Callable[[int], None] | None = None,
        *,
        warm: bool = False,
        save: bool = False,
    ) -> Iterator[int]:
        """Run from zero to the duration, yielding the time of each solution: EPANET's own and all `stops`.

        `before(time)` is called ahead of each solution, to change things from that time on. A run that halts
        unbalanced raises `EngineError` number 1. `save` keeps the hydraulics for `contaminate`.
        """
        duration = self._time("duration_s")
        ahead = sorted({int(stop) for stop in stops if 0 < stop < duration} | {duration}, reverse=True)
        halts = self.option(Option.UNBALANCED) < 0
        self.start(warm=warm, save=save)
        time, step, usual = 0, 0, self._time("hydraulic_step_s")
        floors = {tank + 1: self._get(c_double, "getnodevalue", tank + 1, 18) for tank in self.network.tanks.tolist()}
        while True:
            if before:
                before(time)
            self.solve()
            if halts and not self.balanced():
                raise EngineError(1, f"EPANET could not balance the network at {clock(time)} and halted.")
            yield time
            while len(ahead) > 1 and ahead[-1] <= time:
                ahead.pop()
            left = ahead[-1] - time
            if left > 1 and step != 1 and self._a_tank_is_running_dry(floors):
                left = 1
            step = self.advance(left if 0 < left < usual else None)
            if not step:
                return
            time += step

    def balanced(self) -> bool:
        """Whether the latest solution converged."""
        return self.alert != Alert.UNBALANCED

    def flow_change_lps(self) -> float:
        """The largest change of any flow in the latest solution's last trial."""
        return self._get(c_double, "getstatistic", 3) * self.units.lps

    def snapshot(self, time_s: int = 0, *, warm: bool = True) -> None:
        """Solve once with the patterns as at `time_s`, and the initial tank levels, statuses and settings.

        Controls on levels and pressures act, as do those timed for zero. Rules do not.
        """
        pattern_start = self._time("pattern_start_s")
        self.start(warm=warm)
        self.set_times(pattern_start_s=pattern_start + time_s)
        try:
            self.solve()
        finally:
            self.set_times(pattern_start_s=pattern_start)

    # Water quality

    def save_hydraulics(self) -> None:
        """Solve the whole run into a scratch file in the working directory. `steps(save=True)` does too."""
        for _ in self.steps(save=True):
            pass

    def prepare_contaminant(self, decay_per_day: float = 0.0, tolerance_mg_per_l: float = 1e-4) -> None:
        """Replace the file's quality model by clean water and one substance of first-order decay."""
        self._call("setqualtype", 1, b"Contaminant", b"mg/L", b"")
        for code, value in ((2, tolerance_mg_per_l), (19, 1), (21, 1), (22, 0)):  # Orders; no limit.
            self._call("setoption", code, c_double(value))
        source = c_double()
        for node in range(1, len(self.network.node_ids) + 1):
            self._call("setnodevalue", node, 4, c_double(0))
            if not _LIBRARY.EN_getnodevalue(self._project, node, 5, byref(source)):
                self._call("setnodevalue", node, 5, c_double(0))
        for tank in self.network.tanks.tolist():
            self._call("setnodevalue", tank + 1, 23, c_double(-decay_per_day))
        for pipe in self.network.pipes.tolist():
            self._call("setlinkvalue", pipe + 1, 6, c_double(-decay_per_day))
            self._call("setlinkvalue", pipe + 1, 7, c_double(0))

    def contaminate(
        self,
        node: int,
        mass_rate_mg_per_min: float,
        start_s: int,
        injection_s: int,
        stops: Iterable[int] = (),
    ) -> Iterator[int]:
        """One quality run on the saved hydraulics, after `prepare_contaminant`. Yields the time of each step.

        Steps fall on multiples of the quality step, on `stops`, and where the injection starts and ends.
        `Node.QUALITY`, `Node.DEMAND` and `Link.FLOW` can be read at each. Finish or close one run before
        starting the next.
        """
        self._stop_solving()
        source, usual, duration = int(node) + 1, self._time("quality_step_s"), self._time("duration_s")
        ends = {*range(usual, duration, usual), *map(int, stops), start_s, start_s + injection_s, duration}
        for code, value in ((7, 1), (6, 0)):  # A mass source without a pattern.
            self._call("setnodevalue", source, code, c_double(value))
        self._call("openQ")
        time, step, rate, scratch = 0, usual, 0.0, byref(c_long())
        try:
            self._call("initQ", 0)
            self._call("runQ", scratch)
            yield 0
            for end in sorted(end for end in ends if 0 < end <= duration):
                if rate != (wanted := mass_rate_mg_per_min * (start_s <= time < start_s + injection_s)):
                    # Never quite zero: EPANET would leave a reservoir at its last concentration for good.
                    self._call("setnodevalue", source, 5, c_double((rate := wanted) or 1e-300))
                if step != end - time:
                    self.set_times(quality_step_s=(step := end - time))
                self._call("stepQ", scratch)
                self._call("runQ", scratch)
                yield (time := end)
        finally:
            if self._project:
                self._call("closeQ")
                self._call("setnodevalue", source, 5, c_double(0))
                self.set_times(quality_step_s=usual)

    # The C library

    def _call(self, function: str, *arguments: Any) -> int:
        """Returns a warning's number or 0, and raises on an error."""
        number = getattr(_LIBRARY, "EN_" + function)(self._project, *arguments) if self._project else 102
        if number > 100:
            raise EngineError(number, f"EPANET failed in {function}: {_error_text(number)}.")
        return number

    def _get(self, kind: Any, function: str, *arguments: Any) -> Any:
        value = kind()
        self._call(function, *arguments, byref(value))
        return value.value

    def _bulk(self, function: str, code: int, count: int, factor: float | Floats) -> Floats:
        values: Any = np.empty(count)
        self._call(function, code, byref(c_double.from_buffer(values)))
        values *= factor
        return values

    def _id(self, function: str, index: int) -> str:
        name = ctypes.create_string_buffer(64)
        self._call(function, index, name)
        return name.value.decode(errors="replace")

    def _time(self, name: str) -> int:
        return self._get(c_long, "gettimeparam", _TIME_CODES[name])

    def _node_factor(self, value: Node) -> float:
        return getattr(self.units, _NODE_UNITS[value]) if value in _NODE_UNITS else 1.0

    def _link_factor(self, value: Link, links: int | slice) -> Any:
        if value in (Link.SETTING, Link.INITIAL_SETTING):
            units = self.units
            by_kind = [units.roughness] * 2 + [1.0] + [units.pressure_m] * 3 + [units.lps] + [1.0] * 3
            return np.array(by_kind)[self.network.link_kinds[links]]
        return getattr(self.units, _LINK_UNITS[value]) if value in _LINK_UNITS else 1.0

    def _stop_solving(self) -> None:
        if self._solving:
            self._solving = False
            self._call("closeH")

    def _a_tank_is_running_dry(self, least_volumes: dict[int, float]) -> bool:
        """With under a second's water left, EPANET would go on drawing from it for a whole step."""
        read, value = _LIBRARY.EN_getnodevalue, c_double()
        for node, least in least_volumes.items():
            read(self._project, node, 9, byref(value))
            if (outflow := -value.value) > 0:
                read(self._project, node, 24, byref(value))
                if (value.value - least) * self.units.m3 < outflow * self.units.lps / 1000:
                    return True
        return False

    def _speed_pattern(self, pump: int) -> float:
        return self._get(c_double, "getlinkvalue", pump + 1, 15)

    def _control(self, index: int) -> tuple[Any, ...]:
        """(kind, link, setting, node, level), as C values."""
        parts = c_int(), c_int(), c_double(), c_int(), c_double()
        self._call("getcontrol", index, *map(byref, parts))
        return parts

    def _rule_actions(self) -> list[tuple[str, int, int, int, int, float]]:
        """(then or else, rule, action, link, status, setting), numbered as EPANET does."""
        found: list[tuple[str, int, int, int, int, float]] = []
        thens, elses, link, status, setting = c_int(), c_int(), c_int(), c_int(), c_double()
        for rule in range(1, self.count("rules") + 1):
            self._call("getrule", rule, byref(c_int()), byref(thens), byref(elses), byref(c_double()))
            for branch, count in (("then", thens.value), ("else", elses.value)):
                for action in range(1, count + 1):
                    self._call(f"get{branch}action", rule, action, byref(link), byref(status), byref(setting))
                    found.append((branch, rule, action, link.value, status.value, setting.value))
        return found

    def _open(self, text: str, folder: Path) -> None:
        content = inp.for_engine(text)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            model, report = Path(scratch, "model.inp"), Path(scratch, "report.txt")
            model.write_bytes(content)
            _LIBRARY.EN_createproject(byref(self._project))
            # With no report file named, EPANET would write to standard output.
            number = _LIBRARY.EN_open(self._project, os.fsencode(model), os.fsencode(report), b"")
            if number <= 100:  # Unlinked nodes, bad curves and bad tank levels show only now.
                number = _LIBRARY.EN_openH(self._project)
            if number <= 100:
                self._solving = True
                return
            _LIBRARY.EN_close(self._project)
            self.close()
            faults = inp.explain(report.read_text("utf-8", "replace"), text) or _error_text(number)
        raise Failure(Code.INVALID_INPUT, f"EPANET cannot use this network: {faults}. Correct the file.")

    def _correct_constant_power(self) -> None:
        """EPANET 2.3 converts a metric pump's kilowatts to horsepower twice."""
        for pump in self.network.pumps.tolist() if self.units.metric else ():
            if power := self._get(c_double, "getlinkvalue", pump + 1, 18):
                self._stop_solving()
                self._call("setlinkvalue", pump + 1, 18, c_double(power * _KW_PER_HP))

    def _read_units(self) -> Units:
        pressure, formula, gravity, exponent = (self._get(c_double, "getoption", n) for n in (25, 7, 12, 3))
        flow = list(FLOW_LPS)[self._get(c_int, "getflowunits")]
        return Units(flow, PRESSURE_UNITS[int(pressure)], HEADLOSS_FORMULAS[int(formula)], gravity, exponent)

    # These loops run once for every node or link, so they go round `_call`.

    def _ids(self, function: str, count: int) -> list[str]:
        read, project, name = (
            getattr(_LIBRARY, "EN_" + function),
            self._project,
            ctypes.create_string_buffer(64),
        )
        return [name.value.decode() for index in range(1, count + 1) if not read(project, index, name)]

    def _integers(self, function: str, count: int) -> list[int]:
        read, project, value = getattr(_LIBRARY, "EN_" + function), self._project, c_int()
        place = byref(value)
        return [value.value for index in range(1, count + 1) if not read(project, index, place)]

    def _read_network(self) -> Network:
        project, nodes, links = self._project, self.count("nodes"), self.count("links")
        x, y, start, end = c_double(), c_double(), c_int(), c_int()
        at_x, at_y, at_start, at_end = byref(x), byref(y), byref(start), byref(end)
        coordinate, ends, vertex = _LIBRARY.EN_getcoord, _LIBRARY.EN_getlinknodes, _LIBRARY.EN_getvertex
        places = [
            (np.nan, np.nan) if coordinate(project, node, at_x, at_y) else (x.value, y.value)
            for node in range(1, nodes + 1)
        ]
        pairs = [(start.value, end.value) for n in range(1, links + 1) if not ends(project, n, at_start, at_end)]
        return Network(
            node_ids=self._ids("getnodeid", nodes),
            node_kinds=np.array(self._integers("getnodetype", nodes), dtype=np.intp),
            elevations_m=self._bulk("getnodevalues", Node.ELEVATION, nodes, self.units.m),
            coordinates=np.array(places),
            link_ids=self._ids("getlinkid", links),
            link_kinds=np.array(self._integers("getlinktype", links), dtype=np.intp),
            link_ends=np.array(pairs, dtype=np.intp) - 1,
            lengths_m=self._bulk("getlinkvalues", Link.LENGTH, links, self.units.m),
            diameters_mm=self._bulk("getlinkvalues", Link.DIAMETER, links, self.units.mm),
            vertices={
                link: [(x.value, y.value) for n in range(bends) if not vertex(project, link + 1, n + 1, at_x, at_y)]
                for link, bends in enumerate(self._integers("getvertexcount", links))
                if bends
            },
            times=self.times,
        )


def clock(time_s: float) -> str:
    """Elapsed time, as EPANET writes it."""
    minutes, seconds = divmod(int(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "") + " h"


def _pairs(indices: ArrayLike, values: ArrayLike) -> Iterable[tuple[int, float]]:
    chosen = np.asarray(indices)
    return zip(chosen.tolist(), np.broadcast_to(np.asarray(values), chosen.shape).tolist(), strict=True)


def _error_text(number: int) -> str:
    text = ctypes.create_string_buffer(256)
    _LIBRARY.EN_geterror(number, text, 255)
    return text.value.decode()
