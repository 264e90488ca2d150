"""One what-if change to a network, as a caller states it."""

from typing import Any, Literal

import attrs

from ....domain.results.times import clock_seconds
from ....domain.wording import list_first

VALVE_KINDS = ("PRV", "PSV", "PBV", "FCV", "TCV", "GPV", "PCV")
NODE_KINDS = ("junction", "reservoir", "tank")
LINK_KINDS = ("pipe", "pump", *VALVE_KINDS)
NETWORK = "network"  # What a change that names no node or link is about.

# What each value can be set on.
APPLIES_TO = {
    "base_demand_lps": ("junction",),
    "demand_factor": ("junction", NETWORK),
    "extra_demand_lps": ("junction",),
    "elevation_m": ("junction", "tank"),
    "level_m": ("tank",),
    "min_level_m": ("tank",),
    "max_level_m": ("tank",),
    "diameter_m": ("tank",),
    "head_m": ("reservoir",),
    "x": NODE_KINDS,
    "y": NODE_KINDS,
    "dose_mg_per_l": NODE_KINDS,
    "length_m": ("pipe",),
    "diameter_mm": ("pipe", *VALVE_KINDS),
    "roughness": ("pipe",),
    "roughness_factor": ("pipe",),
    "status": LINK_KINDS,
    "setting_m": ("PRV", "PSV", "PBV"),
    "setting_lps": ("FCV",),
    "setting": ("pump", "TCV", "PCV"),
    "from_node": LINK_KINDS,
    "to_node": LINK_KINDS,
    "controls": (*LINK_KINDS, NETWORK),
    "pattern": ("junction", "reservoir", "pump", NETWORK),
    "factors": ("junction", "reservoir", "pump", NETWORK),
    "curve": ("tank", "pump", "GPV", NETWORK),
    "points": ("tank", "pump", "GPV", NETWORK),
    "price_per_kwh": ("pump", NETWORK),
    "efficiency_percent": ("pump", NETWORK),
    "bulk_decay_per_day": ("pipe", "tank", NETWORK),
    "wall_decay_m_per_day": ("pipe", NETWORK),
}
OPERATIONS = ("status", "setting_m", "setting_lps", "setting")
_TIMED = ("demand_factor", "extra_demand_lps", "head_m", *OPERATIONS, "price_per_kwh")
_POSITIVE = ("diameter_m", "length_m", "diameter_mm", "roughness", "roughness_factor", "efficiency_percent", "step_s")
_SIGNED = ("base_demand_lps", "extra_demand_lps", "elevation_m", "head_m", "x", "y")
_ENDS = ("from_node", "to_node")
_NEEDED_TO_ADD = {
    "junction": ("elevation_m",),
    "reservoir": ("head_m",),
    "tank": ("elevation_m", "level_m", "max_level_m"),
    "pipe": (*_ENDS, "length_m", "diameter_mm", "roughness"),
    "pump": _ENDS,
    **dict.fromkeys(("PRV", "PSV", "PBV"), (*_ENDS, "diameter_mm", "setting_m")),
    "FCV": (*_ENDS, "diameter_mm", "setting_lps"),
    "TCV": (*_ENDS, "diameter_mm", "setting"),
}
_COMPANIONS = {"where": "all", "split_at": "split", "step_s": "factors", "x": "y", "y": "x"}
_IN_WORDS = {
    "base_demand_lps": "base demand {:.4g} L/s",
    "demand_factor": "demand \N{MULTIPLICATION SIGN} {:g}",
    "extra_demand_lps": "{:+g} L/s",
    "elevation_m": "elevation {:g} m",
    "level_m": "level {:g} m",
    "min_level_m": "lowest level {:g} m",
    "max_level_m": "highest level {:g} m",
    "diameter_m": "{:g} m wide",
    "head_m": "head {:g} m",
    "x": "moved",
    "dose_mg_per_l": "dosed to {:g} mg/L",
    "length_m": "{:g} m long",
    "diameter_mm": "{:g} mm",
    "roughness": "roughness {:g}",
    "roughness_factor": "roughness \N{MULTIPLICATION SIGN} {:g}",
    "status": "{}",
    "setting_m": "at {:g} m",
    "setting_lps": "at {:g} L/s",
    "setting": "at {:g}",
    "from_node": "from {}",
    "to_node": "to {}",
    "controls": "new controls",
    "pattern": "pattern {}",
    "factors": "new factors",
    "curve": "curve {}",
    "points": "new points",
    "price_per_kwh": "{:g} a kWh",
    "efficiency_percent": "{:g}% efficient",
    "bulk_decay_per_day": "bulk decay {:g} a day",
    "wall_decay_m_per_day": "wall decay {:g} m a day",
}


def _described(description: str, default: Any = None) -> Any:
    return attrs.field(default=default, metadata={"schema": {"description": description}})


@attrs.frozen(kw_only=True)
class Where:
    """Narrows `all` to the elements that meet every condition. Limits are included."""

    ids: tuple[str, ...] | None = None
    tag: str | None = None
    min_diameter_mm: float | None = None
    max_diameter_mm: float | None = None
    min_roughness: float | None = None
    max_roughness: float | None = None
    polygon: tuple[tuple[float, ...], ...] | None = None

    def __attrs_post_init__(self) -> None:
        if self.polygon is not None and (len(self.polygon) < 3 or any(len(corner) != 2 for corner in self.polygon)):
            raise ValueError("a polygon is three or more corners, each [x, y]")


@attrs.frozen(kw_only=True)
class Change:
    """One what-if. Saved scenarios store these: add fields with defaults, and rename none.

    A schema has little room, so names carry the units, and run_simulation's description gives the grammar.
    """

    node: str | None = None
    link: str | None = None
    all: Literal["junctions", "tanks", "reservoirs", "pipes", "pumps", "valves"] | None = None
    where: Where | None = None
    add: Literal["junction", "tank", "reservoir", "pipe", "pump", "PRV", "PSV", "PBV", "FCV", "TCV"] | None = None
    remove: bool | None = None
    split: str | None = None
    split_at: float | None = _described("A share of its length.")

    base_demand_lps: float | None = None
    demand_factor: float | None = None
    extra_demand_lps: float | None = None
    elevation_m: float | None = None
    level_m: float | None = None
    min_level_m: float | None = None
    max_level_m: float | None = None
    diameter_m: float | None = _described("Of a tank.")
    head_m: float | None = None
    x: float | None = None
    y: float | None = None
    dose_mg_per_l: float | None = None

    from_node: str | None = None
    to_node: str | None = None
    length_m: float | None = None
    diameter_mm: float | None = None
    roughness: float | None = _described("H-W C, D-W mm or Manning n.")
    roughness_factor: float | None = None
    status: Literal["open", "closed"] | None = None
    setting_m: float | None = None
    setting_lps: float | None = None
    setting: float | None = _described("Pump speed, TCV loss or PCV %.")
    keep_controls: bool = _described("Let controls change a status or setting.", False)
    controls: tuple[str, ...] | None = None

    pattern: str | None = None
    factors: tuple[float, ...] | None = None
    step_s: int | None = _described("Of factors. Default: the file's.")
    curve: str | None = None
    points: tuple[tuple[float, ...], ...] | None = None
    price_per_kwh: float | None = None
    efficiency_percent: float | None = None
    bulk_decay_per_day: float | None = None
    wall_decay_m_per_day: float | None = None

    start: str | None = None
    end: str | None = None
    daily: bool | None = None

    def __attrs_post_init__(self) -> None:
        given = self.values
        self._check_numbers()
        for name, companion in _COMPANIONS.items():
            if getattr(self, name) is not None and getattr(self, companion) is None:
                raise ValueError(f"{name} needs {companion}")
        self._check_target(given)
        if self.add or self.split is not None:
            self._check_addition(given)
        if self.is_timed or self.daily:
            self._check_times(given)
        if len(set(given).intersection(OPERATIONS)) > 1:
            raise ValueError("give a link either a status or one setting")

    @property
    def values(self) -> list[str]:
        """The names of the values that it sets."""
        return [name for name in APPLIES_TO if getattr(self, name) is not None]

    @property
    def is_timed(self) -> bool:
        return self.start is not None or self.end is not None

    def stated(self) -> dict[str, Any]:
        """As a caller would write it, without the fields that were left out."""
        return attrs.asdict(self, filter=lambda _, value: value is not None and value is not False)

    def __str__(self) -> str:
        """Such as "P1 closed" or "J7 +25 L/s from 07:00 to 09:00", for the title of a picture."""
        subject = self.node or self.link or (f"{'some' if self.where else 'all'} {self.all}" if self.all else "")
        if self.add or self.remove:
            return f"new {self.add} {subject}" if self.add else f"{subject} removed"
        parts = [form.format(value) for name, form in _IN_WORDS.items() if (value := getattr(self, name)) is not None]
        times = [
            f"{word} {time} s" if time.isdecimal() else f"{word} {time}"
            for word, time in (("from", self.start), ("to", self.end))
            if time is not None
        ]
        subject = subject or ("all" if self.demand_factor is not None else "")
        return " ".join([subject, " and ".join(parts), *times, "daily" if self.daily else ""]).strip()

    def _check_numbers(self) -> None:
        for name in (*self.values, "step_s"):
            value = getattr(self, name)
            if name in _POSITIVE and value is not None and value <= 0:
                raise ValueError(f"{name} must be above 0")
            if name not in _SIGNED and isinstance(value, int | float) and value < 0:
                raise ValueError(f"{name} must not be negative")
        if not 1 <= (self.efficiency_percent or 1) <= 100:
            raise ValueError("efficiency_percent must be from 1 to 100")
        if self.split_at is not None and not 0 < self.split_at < 1:
            raise ValueError("split_at is a share of the pipe's length, above 0 and below 1")
        if self.factors is not None and not self.factors:
            raise ValueError("factors needs at least one number")
        if self.points is not None and (not self.points or any(len(point) != 2 for point in self.points)):
            raise ValueError("points are pairs, such as [[30, 45]] for a pump that lifts 30 L/s by 45 m")

    def _check_target(self, given: list[str]) -> None:
        targets = [name for name in ("node", "link", "all") if getattr(self, name) is not None]
        on_network = given and not (self.add or self.remove) and all(NETWORK in APPLIES_TO[name] for name in given)
        if len(targets) > 1 or not (targets or on_network):
            raise ValueError("give exactly one of node and link, or else all")
        if not targets:
            if self.demand_factor == 0 and not self.is_timed:
                raise ValueError("a demand_factor for the whole network must be above 0")
            if (self.pattern is None) != (self.factors is None) or (self.curve is None) != (self.points is None):
                raise ValueError("without a node or link, give a pattern with its factors, or a curve with its points")
        elif self.remove:
            if given or self.add:
                raise ValueError("a change that removes takes no values")
        elif self.all and {"x", *_ENDS}.intersection(given):
            raise ValueError("x, y, from_node and to_node are for one node or link")
        else:
            is_node = self.node is not None or (self.all or "").removesuffix("s") in NODE_KINDS
            kinds = set(NODE_KINDS if is_node else LINK_KINDS)
            allowed = [name for name, takers in APPLIES_TO.items() if kinds.intersection(takers)]
            if not (given or self.add) or set(given).difference(allowed):
                noun = "node" if is_node else "link"
                raise ValueError(f"a change to a {noun} takes one or more of {', '.join(allowed)}")

    def _check_addition(self, given: list[str]) -> None:
        if self.add is None or (self.split is not None and self.add != "junction"):
            raise ValueError('split names the pipe that a new junction lies on, so give add: "junction" and its node')
        needed = ["node" if self.add in NODE_KINDS else "link", *(() if self.split else _NEEDED_TO_ADD[self.add])]
        missing = [name for name in needed if getattr(self, name) is None]
        if self.add in ("tank", "pump") and not {"curve", "points", "diameter_m"}.intersection(given):
            missing.append("diameter_m" if self.add == "tank" else "curve or points")
        if missing:
            raise ValueError(f"a new {self.add} needs {list_first(missing, len(missing))}")

    def _check_times(self, given: list[str]) -> None:
        if self.add or self.remove or set(given).difference(_TIMED):
            raise ValueError(
                f"only {', '.join(_TIMED)} can have a start or an end, since EPANET changes nothing else in mid-run"
            )
        for time in (self.start, self.end):
            clock = clock_seconds(time or "")
            if self.daily and (clock is None or clock[1]):
                raise ValueError('daily needs a start and an end that are times of day, such as "23:00" and "07:00"')
            if time is not None and clock is None and not (time.isdecimal() and len(time) < 10):
                raise ValueError(f'{time!r:.40} is not a time: write "07:00", "day 2 07:00" or whole seconds')
