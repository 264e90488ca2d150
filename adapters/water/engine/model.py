"""A model's layout, values and options. It is solved in the file's units, and converted here."""

from collections.abc import Callable, Iterable
from ctypes import byref, c_double, c_int, c_long
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import inp
from ..network import Floats, LinkKind, Mask, Network, Times
from ..units import FLOW_LPS, HEADLOSS_FORMULAS, PRESSURE_UNITS, Units
from .project import LIBRARY, Project
from .quantities import Link, Node, Option

_KW_PER_HP = 0.7457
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

_HAIR_M = 1e-11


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


class Model(Project):
    def __init__(self, source: Path | str, folder: Path = Path()) -> None:
        """`source` is a file's path, or as a `str` its text. `folder` takes short-lived scratch files."""
        super().__init__(inp.read(source) if isinstance(source, Path) else source, folder)
        self.units = self._read_units()
        self.network = self._read_network()
        self._call("setstatusreport", 0)
        self._call("setreport", b"MESSAGES NO")
        self.set_option(Option.EMITTER_BACKFLOW, 0)  # Or a leak at negative pressure would supply the network.
        self._correct_constant_power()

    def node(self, value: Node, node: int) -> float:
        return self._get(c_double, "getnodevalue", int(node) + 1, value) * self._node_factor(value)

    def nodes(self, value: Node) -> Floats:
        return self._bulk("getnodevalues", value, len(self.network.node_ids), self._node_factor(value))

    def set_node(self, value: Node, node: int, to: float) -> None:
        self._call("setnodevalue", int(node) + 1, value, c_double(to / self._node_factor(value)))

    def set_levels(self, tanks: ArrayLike, levels_m: ArrayLike) -> None:
        """A measured level may lie just outside its tank, and rounding alone can put a full one there."""
        for tank, level_m in _pairs(tanks, levels_m):
            low, high = self.node(Node.MIN_LEVEL, tank) + _HAIR_M, self.node(Node.MAX_LEVEL, tank) - _HAIR_M
            if low + 1e-6 < level_m < high - 1e-6:
                self.set_node(Node.TANK_LEVEL, tank, level_m)
            elif low < high:  # EPANET shuts a tank's pipes only if level and limit are equal.
                limit, level_m = (Node.MAX_LEVEL, high) if level_m > (low + high) / 2 else (Node.MIN_LEVEL, low)
                for value in (Node.TANK_LEVEL, limit, Node.TANK_LEVEL):
                    self.set_node(value, tank, level_m)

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

    def tape(self, value: Node | Link, rows: int) -> Tape:
        """The fastest way to read one value of every node or link at step after step."""
        if isinstance(value, Node):
            read, count, factor = LIBRARY.EN_getnodevalues, self.count("nodes"), self._node_factor(value)
        else:
            read, count = LIBRARY.EN_getlinkvalues, self.count("links")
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

    @property
    def times(self) -> Times:
        return Times(**{name: self._time(name) for name in _TIME_CODES})

    def set_times(self, **seconds: int) -> None:
        """By the names of `Times`. EPANET keeps the hydraulic step within the pattern and report steps."""
        for name in sorted(seconds, key=list(_TIME_CODES).index):
            self._call("settimeparam", _TIME_CODES[name], c_long(int(seconds[name])))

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

    def _read_network(self) -> Network:
        project, nodes, links = self._project, self.count("nodes"), self.count("links")
        x, y, start, end = c_double(), c_double(), c_int(), c_int()
        at_x, at_y, at_start, at_end = byref(x), byref(y), byref(start), byref(end)
        coordinate, ends, vertex = LIBRARY.EN_getcoord, LIBRARY.EN_getlinknodes, LIBRARY.EN_getvertex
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


def _pairs(indices: ArrayLike, values: ArrayLike) -> Iterable[tuple[int, float]]:
    chosen = np.asarray(indices)
    return zip(chosen.tolist(), np.broadcast_to(np.asarray(values), chosen.shape).tolist(), strict=True)
