"""analyze_pressure_regulation: evaluates PRV settings, or finds the lowest that keep a service pressure."""

import attrs

from .....domain.arguments import argument
from ...arguments import Simulated
from ...declaration import water_tool


@attrs.frozen(kw_only=True)
class ValveSetting:
    """A PRV's setting, for the whole day or from an hour on."""

    valve: str
    setting_m: float = argument(minimum=0, maximum=1000)
    from_hour: float | None = argument("Clock hour, until its next entry.", default=None, minimum=0, maximum=24)


@attrs.frozen(kw_only=True)
class RegulationArguments(Simulated):
    """The arguments of analyze_pressure_regulation."""

    settings: tuple[ValveSetting, ...] = argument("Leave out to search.", default=())
    valves: tuple[str, ...] = argument("PRVs to search. Default: all.", default=())
    slot_hours: tuple[float, ...] = argument(
        "Clock hours at which searched settings change, such as [6,23].", default=()
    )
    service_pressure_m: float = argument("Default 20.", default=20.0, minimum=0, maximum=1000)
    min_setting_m: float = argument(default=0.0, minimum=0, maximum=1000)
    max_setting_m: float | None = argument(default=None, minimum=0, maximum=1000)
    leakage_lps: float | None = argument("Present mean. Default: the model's.", default=None, minimum=0)
    leakage_exponent: float = argument("N1 (1).", default=1.0, minimum=0.3, maximum=2.5)

    def __attrs_post_init__(self) -> None:
        if self.settings and (self.valves or self.slot_hours):
            raise ValueError("give settings to evaluate, or valves and slot_hours to search, but not both")
        if len(self.slot_hours) > 6 or not all(0 <= hour <= 24 for hour in self.slot_hours):
            raise ValueError("slot_hours takes up to six hours from 0 to 24")
        if self.max_setting_m is not None and self.max_setting_m < self.min_setting_m:
            raise ValueError("max_setting_m is below min_setting_m")


CALCULATION = water_tool(
    "analyze_pressure_regulation",
    RegulationArguments,
    "Cut leakage: evaluate PRV settings, or find the lowest that keep a service pressure.",
    guide="/settings were checked by a full run, whose series are in /nodes/ID and /links/ID over /times_s.",
)
