"""Gathers the members' series, tables and warnings, of which only one member's are in memory at a time."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from ...domain.jobs.series import Axis
from ...domain.results.layout import Layout
from ...domain.results.times import axis_from_json
from ...domain.sweeps.collecting import SERIES, times_key
from ..system.arrays import aligned
from .alignment import TimeAxes, rounded
from .statistics import Floats, MatrixFile, as_floats

Collected = dict[str, Any]  # A member's series or table: its "kind", its "value", and for a series its "axis".

_WORDS_OF_A_KIND = 4  # Warnings that begin with the same words, numbers aside, are of one kind.


@attrs.define
class SeriesOfMembers:
    """One collected series of all members, on common times."""

    axis: dict[str, Any]  # The first member's unit, start and the like.
    times: list[float] = attrs.Factory(list[float])
    interpolated: bool = False
    other_axes: list[int] = attrs.Factory(list[int])  # The members whose times count from another start.
    _axes: TimeAxes = attrs.Factory(TimeAxes)
    _steps: list[float] = attrs.Factory(list[float])  # All that were calculated, by the member that has most.

    def survey(self, index: int, collected: Collected) -> None:
        if self._fits(collected):
            times = self._times(collected)
            self._axes.add(times)
            steps = sorted([*times, *rounded(collected["steps_between"])])
            self._steps = max(self._steps, steps, key=lambda one: (len(one), one))
        else:
            self.other_axes.append(index)

    def settle(self) -> int:
        self.times, self.interpolated = self._axes.common()
        return len(self.times)

    def common_axis(self) -> Axis:
        """With it, a query of the statistics takes clock times and dates, and knows that steps are left out."""
        fields = {key: self.axis[key] for key in ("unit", "start", "start_clock_s", "holds")}
        steps = sorted({*self._steps, *self.times})
        return axis_from_json(fields | {"values": self.times, "steps": steps if steps != self.times else ()})

    def row(self, collected: Collected) -> Floats:
        if not self._fits(collected):
            return np.full(len(self.times), np.nan)
        values = as_floats(collected["value"]["values"])
        return aligned(self._times(collected), values, np.array(self.times, dtype=float), self.axis["holds"])

    def _fits(self, collected: Collected) -> bool:
        return collected.get("axis") == self.axis

    def _times(self, collected: Collected) -> list[float]:
        return rounded(collected["value"][times_key(self.axis["unit"])])


@attrs.define
class TableOfMembers:
    """One collected table of all members. Its elements are matched by id, and a member may lack some."""

    shown: str  # What the first member's values are, in words.
    elements: str | None  # The layout's set that has the ids.
    ids: dict[str, None] = attrs.Factory(dict[str, None])

    def survey(self, index: int, collected: Collected) -> None:
        if collected["kind"] != SERIES:
            self.ids |= dict.fromkeys(collected["value"])

    def settle(self) -> int:
        return len(self.ids)

    def row(self, collected: Collected) -> Floats:
        return as_floats(map(collected["value"].get, self.ids))


@attrs.define
class WarningKind:
    """The members that have given one kind of warning, and the warning of the first."""

    count: int
    place: int  # Among that member's warnings.
    index: int
    text: str


@attrs.define
class Gathered:
    """All that the members' details hold."""

    collected: dict[str, SeriesOfMembers | TableOfMembers] = attrs.Factory(dict[str, SeriesOfMembers | TableOfMembers])
    matrices: dict[str, MatrixFile] = attrs.Factory(dict[str, MatrixFile])
    warnings: dict[str, WarningKind] = attrs.Factory(dict[str, WarningKind])
    layout: Layout | None = None

    @classmethod
    def of(cls, details: Callable[[], Iterable[dict[str, Any]]], scratch: Path) -> "Gathered":
        """The details are read twice: for the common times and ids, and then for the values."""
        gathered = cls()
        for member in details():
            gathered._survey(member)
        for number, (name, one) in enumerate(gathered.collected.items()):
            if width := one.settle():
                gathered.matrices[name] = MatrixFile(scratch / f"matrix-{number}", width)
        if gathered.matrices:
            for member in details():
                for name, collected in member["collected"].items():
                    if name in gathered.matrices:
                        gathered.matrices[name].add(gathered.collected[name].row(collected))
        return gathered

    def _survey(self, member: dict[str, Any]) -> None:
        index = member["index"]
        for name, collected in member["collected"].items():
            if name not in self.collected:
                if collected["kind"] == SERIES:
                    self.collected[name] = SeriesOfMembers(collected["axis"])
                else:
                    self.collected[name] = TableOfMembers(collected["shown"], collected["set"])
            self.collected[name].survey(index, collected)
        for place, (key, text) in enumerate({_kind_of(text): text for text in member["warnings"]}.items()):
            kind = self.warnings.setdefault(key, WarningKind(0, place, index, text))
            kind.count += 1
            if index < kind.index:
                kind.place, kind.index, kind.text = place, index, text
        if member["layout"] and self.layout is None:
            self.layout = Layout.from_json(member["layout"])


def _kind_of(warning: str) -> str:
    words = [word for word in warning.split() if not re.search(r"\d", word)]
    return " ".join(words[:_WORDS_OF_A_KIND])
