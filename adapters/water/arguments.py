"""The arguments of the water tools. Servers import this at start, so it imports nothing heavy."""

from pathlib import Path
from typing import Any, Literal

import attrs

from ...domain.arguments import argument

_TEN_YEARS_S = 10 * 366 * 86400


def _seconds(description: str, default: Any = attrs.NOTHING, minimum: int = 0) -> Any:
    return argument(description, default=default, minimum=minimum, maximum=_TEN_YEARS_S)


def _exactly_one(values: object, *names: str) -> None:
    if sum(getattr(values, name) is not None for name in names) != 1:
        raise ValueError(f"give exactly one of {' and '.join(names)}")


_NODE_CHANGES = ("base_demand_lps", "demand_factor", "extra_demand_lps", "level_m", "head_m")
_OPERATIONS = ("status", "setting_m", "setting_lps", "setting")
_LINK_CHANGES = ("diameter_mm", "roughness", *_OPERATIONS)


@attrs.frozen(kw_only=True)
class Change:
    """One what-if. Saved scenarios store these: add fields with defaults, and rename none."""

    node: str | None = argument("Node id.", default=None)
    link: str | None = argument("Pipe, pump or valve id.", default=None)
    base_demand_lps: float | None = argument("Junction's new base demand; patterns still apply.", default=None)
    demand_factor: float | None = argument(
        "Scales the junction's demand, or with no node all demands.", default=None, minimum=0
    )
    extra_demand_lps: float | None = argument("Constant added outflow, such as a fire flow.", default=None)
    level_m: float | None = argument("Tank's initial level.", default=None, minimum=0)
    head_m: float | None = argument("Reservoir's head.", default=None)
    diameter_mm: float | None = argument("Of a pipe or valve.", default=None, above=0)
    roughness: float | None = argument("Hazen-Williams C, D-W mm or Manning n.", default=None, above=0)
    status: Literal["open", "closed"] | None = argument("An open valve stops regulating.", default=None)
    setting_m: float | None = argument("Pressure of a PRV, PSV or PBV.", default=None, minimum=0)
    setting_lps: float | None = argument("Flow of an FCV.", default=None, minimum=0)
    setting: float | None = argument("Pump speed (1 is normal), TCV loss or PCV %.", default=None, minimum=0)
    keep_controls: bool = argument(
        "By default a status or setting holds for the whole run; true lets controls change it.", default=False
    )

    def __attrs_post_init__(self) -> None:
        given = {name for name in (*_NODE_CHANGES, *_LINK_CHANGES) if getattr(self, name) is not None}
        if self.node is None and self.link is None and given == {"demand_factor"}:
            if not self.demand_factor:
                raise ValueError("a demand_factor for the whole network must be above 0")
            return
        _exactly_one(self, "node", "link")
        kind, allowed = ("node", _NODE_CHANGES) if self.link is None else ("link", _LINK_CHANGES)
        if not given or given.difference(allowed):
            raise ValueError(f"a change to a {kind} takes one or more of {', '.join(allowed)}")
        if len(given.intersection(_OPERATIONS)) > 1:
            raise ValueError("give a link either a status or one setting")


@attrs.frozen(kw_only=True)
class OnNetwork:
    network: Path = argument("Path of an EPANET .inp file, in any units.")


@attrs.frozen(kw_only=True)
class Simulated(OnNetwork):
    duration: int | None = _seconds("Simulated seconds; 0 is a snapshot. Default: the file's.", None)
    report_step_s: int | None = _seconds("Seconds between reported values. Default: the file's.", None, 1)
    continue_unbalanced: bool = argument(
        "Go on, with a warning, past a time that EPANET cannot balance. Default: as the file says.",
        default=False,
    )


@attrs.frozen(kw_only=True)
class PressureDriven(Simulated):
    required_pressure_m: float | None = argument(
        "Pressure at which consumers get their full demand. Default: the file's if it is pressure-driven, else 20.",
        default=None,
        minimum=1,
        maximum=1000,
    )


@attrs.frozen(kw_only=True)
class Simulation(PressureDriven):
    demand_model: Literal["demand_driven", "pressure_driven"] | None = argument(
        "Default: the file's. Choose pressure_driven when pressures fall too low to meet demand.",
        default=None,
    )
    changes: tuple[Change, ...] = argument(
        'What-ifs in SI units, such as [{"link": "P1", "status": "closed"}, {"demand_factor": 1.2}]. '
        "The file is left alone.",
        default=(),
    )


@attrs.frozen(kw_only=True)
class Burst(PressureDriven):
    node: str | None = argument("Junction that bursts. Give this or pipe.", default=None)
    pipe: str | None = argument("Pipe that bursts, at its middle.", default=None)
    flow_lps: float | None = argument(
        "Constant outflow, as far as the network can supply it. Give this or diameter_mm.",
        default=None,
        above=0,
        maximum=1e5,
    )
    diameter_mm: float | None = argument(
        "Diameter of the hole; its flow follows the pressure.", default=None, above=0, maximum=1e4
    )
    discharge_coefficient: float = argument("Of the hole. Default 0.75.", default=0.75, above=0, maximum=1)
    start_s: int = _seconds("When it bursts, in seconds from the start of the run. Default 0.", 0)
    burst_s: int | None = _seconds("Seconds until it is repaired. Default: never.", None, 1)

    def __attrs_post_init__(self) -> None:
        _exactly_one(self, "node", "pipe")
        _exactly_one(self, "flow_lps", "diameter_mm")


@attrs.frozen(kw_only=True)
class Contaminant(PressureDriven):
    node: str = argument("Node where the contaminant enters.")
    mass_rate_mg_per_min: float | None = argument(
        "Mass injected per minute. Give this or concentration_mg_per_l.", default=None, above=0, maximum=1e15
    )
    concentration_mg_per_l: float | None = argument(
        "Added to all water that leaves the node, as at a polluted source.", default=None, above=0, maximum=1e7
    )
    start_s: int = _seconds("When injection begins, in seconds from the start of the run. Default 0.", 0)
    injection_s: int | None = _seconds("Seconds that it lasts. Default: to the end of the run.", None, 1)
    decay_per_day: float = argument("First-order decay rate. Default 0.", default=0.0, minimum=0, maximum=100)
    threshold_mg_per_l: float = argument(
        "Water above this concentration counts as contaminated. Default 0.01.", default=0.01, minimum=1e-9
    )

    def __attrs_post_init__(self) -> None:
        _exactly_one(self, "mass_rate_mg_per_min", "concentration_mg_per_l")


@attrs.frozen(kw_only=True)
class Closure(PressureDriven):
    links: tuple[str, ...] = argument("Ids of the pipes, valves or pumps to close.")
    start_s: int = _seconds("When they close, in seconds from the start of the run. Default 0.", 0)
    closure_s: int | None = _seconds("Seconds until they reopen. Default: never.", None, 1)

    def __attrs_post_init__(self) -> None:
        if not self.links:
            raise ValueError("name at least one link to close")


@attrs.frozen(kw_only=True)
class Flushing(PressureDriven):
    duration: int | None = _seconds("Simulated seconds. Default: until flushing ends.", None)
    node: str = argument("Junction of the hydrant.")
    flow_lps: float | None = argument(
        "Constant hydrant flow. Default: what the outlet gives.", default=None, above=0, maximum=1e5
    )
    diameter_mm: float | None = argument(
        "Outlet diameter, if no flow is given. Default 65.", default=None, above=0, maximum=1e4
    )
    discharge_coefficient: float = argument(
        "Of hydrant and outlet together. Default 0.6.", default=0.6, above=0, maximum=1
    )
    closed_links: tuple[str, ...] = argument("Links shut meanwhile, to force one path.", default=())
    start_s: int = _seconds("When the hydrant opens, in seconds from the start of the run. Default 0.", 0)
    flush_s: int = _seconds("Seconds that it stays open. Default 1800.", 1800, 1)
    target_velocity_mps: float = argument("Velocity that scours a pipe. Default 1.5.", default=1.5, above=0)
    min_pressure_m: float = argument("Lowest pressure allowed meanwhile. Default 14.", default=14.0, minimum=0)

    def __attrs_post_init__(self) -> None:
        if self.flow_lps is not None:
            _exactly_one(self, "flow_lps", "diameter_mm")


@attrs.frozen(kw_only=True)
class ValveSetting:
    valve: str = argument("PRV id.")
    setting_m: float = argument("Its outlet pressure.", minimum=0, maximum=1000)
    from_hour: float | None = argument(
        "Clock hour from which it holds each day, until the valve's next entry. Default: all day.",
        default=None,
        minimum=0,
        maximum=24,
    )


@attrs.frozen(kw_only=True)
class Regulation(Simulated):
    settings: tuple[ValveSetting, ...] = argument(
        "Settings to evaluate. Leave out to search for the lowest that keep the service pressure.", default=()
    )
    valves: tuple[str, ...] = argument(
        "PRVs that the search may set. Default: all that regulate and have no controls.", default=()
    )
    slot_hours: tuple[float, ...] = argument(
        "Clock hours at which searched settings may change, such as [6, 23]. Default: one setting all day.",
        default=(),
    )
    service_pressure_m: float = argument(
        "Pressure to keep at every junction with demand. Default 20.", default=20.0, minimum=0, maximum=1000
    )
    min_setting_m: float = argument("Lowest setting to try. Default 0.", default=0.0, minimum=0, maximum=1000)
    max_setting_m: float | None = argument(
        "Highest setting to try. Default: 30 above the present one.", default=None, minimum=0, maximum=1000
    )
    leakage_lps: float | None = argument(
        "Present mean leakage, to turn the saving into m3. Default: the model's own emitters and leaks.",
        default=None,
        minimum=0,
    )
    leakage_exponent: float = argument("N1 in leakage ~ pressure^N1. Default 1.", default=1.0, minimum=0.3, maximum=2.5)

    def __attrs_post_init__(self) -> None:
        if self.settings and (self.valves or self.slot_hours):
            raise ValueError("give settings to evaluate, or valves and slot_hours to search, but not both")
        if len(self.slot_hours) > 6 or not all(0 <= hour <= 24 for hour in self.slot_hours):
            raise ValueError("slot_hours takes up to six hours from 0 to 24")
        if self.max_setting_m is not None and self.max_setting_m < self.min_setting_m:
            raise ValueError("max_setting_m is below min_setting_m")


@attrs.frozen(kw_only=True)
class IsolationValve:
    link: str = argument("The link that the valve is on.")
    node: str = argument("The end of the link that it is next to.")


@attrs.frozen(kw_only=True)
class Isolation(OnNetwork):
    pipe: str = argument("The pipe (or pump or valve) to take out of service.")
    valves: Path | None = argument(
        "CSV with the columns link and node: one row for each isolation valve, on that link next to that "
        "node. Without it, a valve is assumed at both ends of every link.",
        default=None,
    )
    stuck_valves: tuple[IsolationValve, ...] = argument("Valves that will not close.", default=())


@attrs.frozen(kw_only=True)
class LargeUser:
    node: str = argument("Junction id.")
    demand_lps: float = argument("Its known mean demand.", minimum=0, maximum=1e6)


@attrs.frozen(kw_only=True)
class Allocation(OnNetwork):
    total_lps: float | None = argument(
        "Mean supply to the zone, losses included. Default: the sum of meters and large users.",
        default=None,
        minimum=0,
        maximum=1e6,
    )
    nodes: tuple[str, ...] = argument("The zone's junctions. Default: all but inflows.", default=())
    method: Literal["pipe_length", "existing_demand", "equal"] = argument(
        "How to share what meters and large users leave of the total. Default pipe_length: by half the "
        "length of each adjoining pipe.",
        default="pipe_length",
    )
    meters: Path | None = argument(
        "CSV with the column demand_lps and either node, or x and y in the network's coordinates.",
        default=None,
    )
    large_users: tuple[LargeUser, ...] = argument("Known demands, which are part of the total.", default=())

    def __attrs_post_init__(self) -> None:
        if self.total_lps is None and self.meters is None and not self.large_users:
            raise ValueError("give total_lps, meters or large_users")


@attrs.frozen(kw_only=True)
class Description(OnNetwork):
    search: str = argument("List only the nodes and links whose id contains this text.", default="")
