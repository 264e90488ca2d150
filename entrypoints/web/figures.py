"""A result's values as people read them: with words and units, and with the place and time of a figure beside it."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from ...domain.labels import Label, label, split_unit, vector_words
from ...domain.results.nodes import is_list, is_map, window
from ...domain.results.times import clock_label, clock_seconds

_ELEMENT_KINDS = ("node", "pipe", "link")
_CHECKS = ("sound", "balanced")  # If one of these is false, no other figure can be trusted.
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(?::00|(:\d\d))?")
_GROUPED_FROM = 10_000  # Smaller whole numbers may be years.
_SECONDS_SHOWN_MAX = 120
_TENTHS_BELOW_S = 10
_LISTED_MAX = 8
_LINE_CHARACTERS = 60


class _Unrounded(float):
    """A number that is shown with all of its digits."""


@attrs.frozen
class Figure:
    """One entry of a map."""

    name: str
    words: str
    value: Any
    unit: str = ""
    element: str | None = None  # Where it occurs.
    element_kind: str | None = None
    time: str | None = None  # When it occurs.

    @property
    def is_alarming(self) -> bool:
        return self.name in _CHECKS and self.value is False

    @property
    def is_wide(self) -> bool:
        """Whether it needs lines of its own, as a table or a sentence does."""
        parts = self.value if isinstance(self.value, list) else [self.value]
        is_sentence = isinstance(self.value, str) and bool(re.search(r"\n| .*\.$", self.value))
        has_entries = any(isinstance(part, Mapping) and part for part in parts)
        return is_sentence or has_entries or len(str(self.value)) > _LINE_CHARACTERS


def figures(values: Mapping[str, Any], unit: str = "") -> list[Figure]:
    """A map's entries. If the map has a `unit` itself, as tank_levels_m has, it holds statistics or is one of ids."""
    found: list[Figure] = []
    folded: set[str] = set()
    has_ids = bool(unit) and "count" not in values
    for name, value in values.items():
        words, own_unit = (name, "") if has_ids else label(name)
        if isinstance(value, Mapping) and sorted(value) == ["unit", "value"]:
            value, own_unit = value["value"], str(value["unit"] or "")
            words = f"{meaning} ({name})" if (meaning := vector_words(name)) else words
        elif isinstance(value, Mapping):
            words = str(Label(words, own_unit))  # Not every entry has the unit: a count has none.
        figure = Figure(name, words, value, own_unit)
        stem = split_unit(name)[0]
        if stem != name and not has_ids and type(value) in (int, float):
            figure, used = _with_where_and_when(figure, stem, values)
            folded.update(used)
        found.append(figure)
    return [figure for figure in found if figure.name not in folded]


def _with_where_and_when(figure: Figure, stem: str, values: Mapping[str, Any]) -> tuple[Figure, list[str]]:
    """For min_pressure, add what min_pressure_node and min_pressure_time say. Also returns the names that it used."""
    used: list[str] = []
    if kind := next((kind for kind in _ELEMENT_KINDS if type(values.get(f"{stem}_{kind}")) is str), None):
        figure = attrs.evolve(figure, element=values[f"{stem}_{kind}"], element_kind=kind)
        used.append(f"{stem}_{kind}")
    clock_name, seconds_name = f"{stem}_time", f"{stem}_time_s"
    if type(values.get(clock_name)) is str:
        figure = attrs.evolve(figure, time=text(values[clock_name]))
        used += [clock_name, seconds_name]
    elif type(values.get(seconds_name)) is int and (start := clock_seconds(str(values.get("start_time")))):
        figure = attrs.evolve(figure, time=clock_label(start[0] + values[seconds_name]))
        used.append(seconds_name)
    return figure, used


def text(value: Any, unit: str = "") -> str:
    """Any stored value in one line. A long list is cut, and says so."""
    if value is None or value == "":
        return "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        if unit == "s" and _SECONDS_SHOWN_MAX < value < 1e9 and value == int(value):
            return duration(value)
        return f"{_number(value)} {unit}".strip()
    if is_map(value) or is_list(value):
        first = window(value, 0, _LISTED_MAX)
        parts = [_named(*pair) for pair in first] if is_map(value) else [_listed(part, unit) for part in first]
        more = f" and {len(value) - len(parts):,} more" if len(value) > len(parts) else ""
        return ", ".join(parts) + more or "none"
    if not isinstance(value, str):  # A long text that has not been read.
        return f"{value[:500]}… ({len(value):,} characters)"
    if moment := _ISO_TIME.fullmatch(value):
        return f"{moment[1]} {moment[2]}{moment[3] or ''}"
    return value


def exactly(value: Any) -> Any:
    """A value that is to be shown just as it is, with no digit rounded and no character that hides or turns text."""
    if isinstance(value, Mapping):
        return {exactly(name): exactly(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(exactly, value))
    if isinstance(value, str):
        return "".join(sign if sign.isprintable() or sign == "\n" else ascii(sign)[1:-1] for sign in value)
    return _Unrounded(value) if isinstance(value, float) else value


def _named(name: str, value: Any) -> str:
    words, unit = label(name)
    return f"{words if words == name else words[:1].lower() + words[1:]} {_listed(value, unit)}"


def _listed(value: Any, unit: str) -> str:
    return f"({text(value, unit)})" if is_map(value) and len(value) > 1 else text(value, unit)


def _number(value: float) -> str:
    """It keeps the seven digits that a series has, and a large number its decimals."""
    if isinstance(value, _Unrounded):
        return f"{value:.15g}"
    if isinstance(value, float) and not 1000 <= abs(value) < 1e15:
        return f"{value:.7g}"
    grouping = "," if abs(value) >= _GROUPED_FROM else ""
    return f"{value:{grouping}}" if isinstance(value, int) else f"{value:{grouping}.4f}".rstrip("0").removesuffix(".")


def duration(seconds: float) -> str:
    """Such as "7 h 46 min 51 s"."""
    if seconds < _TENTHS_BELOW_S:
        return f"{max(seconds, 0):.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min"), (rest, "s")) if count)


def size(count: int) -> str:
    """So many bytes, such as "1.5 MiB"."""
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if count >= 1024**power:
            return f"{count / 1024**power:.1f} {unit}"
    return f"{count} bytes"
