"""Finds the unit of a column of readings: in its header, in a row of units, or in an argument."""

import math
import re
from itertools import chain
from typing import Any, Self, get_args

import attrs

from ....domain.errors import Code, Failure
from ...system.csv_table import CsvTable
from ..diagnosis.arguments import FlowUnit, Measured
from .headers import SensorNames
from .sensors import FACTORS, Kind, Sensor
from .units import PRESSURE_M, is_unit, spelling

_UNIT_IN_TITLE = re.compile(r"(?i)[(\[](.+?)[)\]]|(?:\bin|[:=]) +([^\s,;]+)")  # (bar), "in bar" or "Unit: bar"
_SUGGESTED = {Kind.FLOW: get_args(FlowUnit), Kind.TOTALISER: ("m3", "L", "ML", "gal", "ft3")}


@attrs.frozen(eq=False)
class ColumnUnits:
    """The places where a table may state its units."""

    table: CsvTable
    names: SensorNames
    rows_above: list[list[str]]  # Rows of units above the header.
    rows_below: Any  # Rows of units under it. Joined exports have several.
    preamble: Any  # All the rows between the header and the first reading.

    @classmethod
    def find(
        cls, table: CsvTable, names: SensorNames, sensors: list[int], frame: Any, timestamps: Any, dated: Any
    ) -> Self:
        """`frame` holds the text of the cells, and `dated` tells which of its rows have a timestamp."""
        above = [row for row in table.titles if all(place < len(row) and is_unit(row[place]) for place in sensors)]
        undated = frame[~dated]
        units = [text for text in set(undated.to_numpy().ravel()) if is_unit(text) and text not in table.header]
        labelled = timestamps[~dated].str.contains(r"(?i)\bunits?\b")
        below = undated[undated.isin(units).any(axis=1) | labelled]
        return cls(table, names, above, below, frame.iloc[: int(dated.argmax())])

    def stated(self, place: int, sensor: Sensor) -> list[str]:
        """By the header and the rows of units. Failing both, any words under the header may be an unknown unit."""
        name = self.table.header[place]
        in_header = self.names.split(name)[1] if self.names.is_listed(sensor.name) else sensor.unit
        rows = self.rows_below if in_header or sensor.unit or len(self.rows_below) else self.preamble
        words = [cell.strip() for cell in rows[place] if re.search(r"[^\d\s.,+-]", cell)]
        units = [unit for unit in (in_header, *words) if unit not in ("", name)]
        return units or [row[place] for row in self.rows_above]


def unit_factor(table: CsvTable, name: str, sensor: Sensor, units: list[str]) -> float:
    """What turns a sensor's numbers into SI. All the `units` that are stated for it must agree."""
    factors = FACTORS[sensor.kind]
    for unit in units:
        if spelling(unit) not in factors:
            raise Failure(
                Code.INVALID_INPUT,
                f"{table.name}: the unit of {name!r} is unknown: {unit[:40]!r}. Convert the column to one of "
                f"{', '.join(_SUGGESTED.get(sensor.kind, PRESSURE_M))} and state that, or list it in ignore_columns. "
                "If this is no unit, remove it.",
            )
    first = factors[spelling(units[0])]
    if not all(math.isclose(factors[spelling(unit)], first, rel_tol=1e-5) for unit in units):
        raise Failure(
            Code.INVALID_INPUT,
            f"{table.name} states different units for {name!r}: {', '.join(list(dict.fromkeys(units))[:5])}. "
            "Give the whole column in one, and state only that, in tags too.",
        )
    return first


def default_unit(table: CsvTable, name: str, sensor: Sensor, names: SensorNames, arguments: Measured) -> str:
    """The unit of a series that states none. A unit in a title may or may not be meant for it."""
    given = arguments.flow_unit if sensor.kind is Kind.FLOW else arguments.pressure_unit
    is_height = sensor.kind in (Kind.HEAD, Kind.LEVEL)
    if is_height and (names.default is Kind.LEVEL or given not in ("m", "ft", "psi")):
        given = None  # Beside pressures in bar, heads and levels are in metres. Beside psi, they may be in feet.
    if sensor.kind is Kind.TOTALISER or (is_height and given == "psi"):
        example = "ft" if is_height else "m3"
        raise Failure(
            Code.INVALID_INPUT,
            f"{table.name} states no unit for the {sensor.kind} {name!r}. Give it in tags, or as '{name} ({example})'.",
        )
    if given:
        return given
    for cell in chain.from_iterable(table.titles):
        for unit in (cell, *map("".join, _UNIT_IN_TITLE.findall(cell))):
            if FACTORS[sensor.kind].get(spelling(unit), 1) != 1:
                raise Failure(
                    Code.INVALID_INPUT,
                    f"{table.name} mentions {unit!r} above its header, but states no unit for {name!r}. Head "
                    f"it like '{name} ({unit})' or, for pressures and flows, set pressure_unit or flow_unit.",
                )
    return "m" if sensor.at_node else "L/s"
