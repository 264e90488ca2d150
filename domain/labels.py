"""Words and units for the names of fields. Pictures, the web page and reports all take them from here.

A name is read by rule, so that a team's own fields get labels too: `peak_level_m` is "Peak level", in m.
"""

import re
from typing import NamedTuple

_UNITS = {  # A name ends in its unit. The longer of two endings that both fit comes first.
    "mg_per_l": "mg/L",
    "mg_per_min": "mg/min",
    "m_per_km": "m/km",
    "m3_per_day": "m³/day",
    "kwh_per_day": "kWh/day",
    "kwh_per_m3": "kWh/m³",
    "lps": "L/s",
    "mps": "m/s",
    "m2": "m²",
    "m3": "m³",
    "kwh": "kWh",
    "kw": "kW",
    "kpa": "kPa",
    "kn": "kN",
    "percent": "%",
    **{unit: unit for unit in ("m", "mm", "km", "s", "h", "days", "kg", "g", "bar", "psi")},
}
# A unit after one of these belongs to the words, as in "consumers below 20 m" or "cost per km".
_BEFORE_A_SPELLED_UNIT = re.compile(r".*_(per|(below|above|within|under|over)_\d+)")
_WORDS = {
    "min": "minimum",
    "max": "maximum",
    "headloss": "head loss",
    "sd": "standard deviation",
    "rmse": "RMS error",
    "rms": "RMS",
    "sha256": "SHA-256",
}
_PHRASES = {
    "quantile_10": "10th percentile",
    "quantile_50": "median",
    "quantile_90": "90th percentile",
    "chance_below": "chance of being below the limit",
    "chance_above": "chance of being above the limit",
    "sound": "physically sound",
    "stdout": "output",
    "stdout_ends": "end of the output",
}
_FIELD = re.compile(r"[a-z]{2,}|[a-z][a-z0-9]*(_[a-z0-9]+)+")  # Anything else, such as J12 or n111, is somebody's id.

# The summary vectors of reservoir simulators: whose it is, and then what it measures.
_VECTOR_OWNERS = {"F": "field", "G": "group", "W": "well", "R": "region", "B": "cell", "C": "connection"}
_VECTOR_MEASURES = {
    "PR": "pressure",
    "BHP": "bottom-hole pressure",
    "THP": "tubing-head pressure",
    "WCT": "water cut",
    "GOR": "gas-oil ratio",
    **{f"{letter}IP": f"{phase} in place" for letter, phase in (("O", "oil"), ("W", "water"), ("G", "gas"))},
    **{f"{letter}SAT": f"{phase} saturation" for letter, phase in (("O", "oil"), ("W", "water"), ("G", "gas"))},
    **{
        phase_letter + way_letter + kind_letter: f"{phase} {way} {kind}"
        for phase_letter, phase in (("O", "oil"), ("W", "water"), ("G", "gas"), ("L", "liquid"))
        for way_letter, way in (("P", "production"), ("I", "injection"))
        for kind_letter, kind in (("R", "rate"), ("T", "total"))
    },
}


class Label(NamedTuple):
    """What a field is called, and the unit of its values if its name gives one."""

    words: str
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.words} ({self.unit})" if self.unit else self.words


def label(name: str) -> Label:
    """Such as "Minimum pressure" in m, for min_pressure_m. A name that follows no rule stays as it is."""
    steps = name.removeprefix("parameters/").split("/")  # A table names the field of an inner record outer/inner.
    if not (_FIELD.fullmatch(steps[0]) and all(_FIELD.fullmatch(step) or step.isdecimal() for step in steps)):
        return Label(name)
    stem, unit = split_unit("_".join(steps))
    if unit and _BEFORE_A_SPELLED_UNIT.fullmatch(stem):
        stem, unit = f"{stem}_{unit}", ""
    words = _PHRASES.get(stem) or " ".join(_WORDS.get(word, word) for word in stem.split("_"))
    return Label(_capitalised(words), unit)


def split_unit(name: str) -> tuple[str, str]:
    """A name without its unit, and that unit as it is written."""
    ending = next((ending for ending in _UNITS if name.endswith(f"_{ending}")), None)
    return (name.removesuffix(f"_{ending}"), _UNITS[ending]) if ending else (name, "")


def vector_words(name: str) -> str | None:
    """Such as "Well bottom-hole pressure" for WBHP or WBHP:P1. None for a keyword that is not known."""
    keyword = name.partition(":")[0]
    owner, measure = _VECTOR_OWNERS.get(keyword[:1]), keyword[1:]
    if owner and measure in _VECTOR_MEASURES:
        return _capitalised(f"{owner} {_VECTOR_MEASURES[measure]}")
    if owner and measure.endswith("H") and measure[:-1] in _VECTOR_MEASURES:
        return _capitalised(f"{owner} {_VECTOR_MEASURES[measure[:-1]]}, observed")
    return None


def _capitalised(words: str) -> str:
    return words[:1].upper() + words[1:]
