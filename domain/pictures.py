"""Pictures as data. A job describes one, and it is drawn when somebody asks, so drawing never slows a job.

These are stored with results: add fields with defaults, and rename none. Numbers may come as NumPy arrays.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs

from .sweeps.pictures import Fan, Histogram, Tornado

Numbers = Any  # A sequence or array of floats, nested where a comment says so. NaN or None leaves a gap.
# Colour maps for bands. None has a colour that is lost on white paper, or sets red against green.
BAND_COLOURS = {
    "low_is_bad": ("#c1121f", "#f59f00", "#63c5b5", "#2b7bba", "#1b2a6b"),
    "high_is_bad": ("#1b2a6b", "#2b7bba", "#63c5b5", "#f59f00", "#c1121f"),
    "amount": ("#f2cf5b", "#f08c3a", "#cf4370", "#7a2a96", "#1d1160"),
    "difference": ("#a50f15", "#f08c3a", "#cfd4d9", "#58a6d6", "#1b2a6b"),
}


@attrs.frozen
class Curve:
    """One labelled series of points in a panel."""

    label: str
    x: Numbers
    y: Numbers
    style: Literal["solid", "dashed", "dots", "bars", "marks"] = "solid"
    errors: Numbers = ()  # For dots, how far a bar reaches above and below each.


@attrs.frozen
class Mark:
    """A labelled straight line across a panel."""

    label: str
    at: float


@attrs.frozen
class Panel:
    """One plot of a chart: curves that share a y axis, and horizontal marks."""

    y_label: str
    curves: Sequence[Curve]
    levels: Sequence[Mark] = ()


@attrs.frozen
class Chart:
    """A picture of panels stacked on one x axis.

    With `dates`, x counts the seconds from 1970 on the clock that is to be shown.
    """

    title: str
    x_label: str
    panels: Sequence[Panel]
    events: Sequence[Mark] = ()
    dates: bool = False
    clock: bool = False  # x counts hours from the midnight that begins day 1, and is shown as times of day.
    note: str = ""  # This is written under the title, to say what the picture leaves out.
    categories: Sequence[str] = ()  # The names that are written at x = 0, 1, 2 and so on, in place of numbers.


@attrs.frozen
class Layer:
    """Points or lines on a map, in one colour or coloured by `values`.

    A point is [x, y], and a line is [[x, y], ...].
    """

    label: str
    points: Numbers = ()
    lines: Numbers = ()
    values: Numbers = ()
    colour: str = "grey"  # A matplotlib colour, or colour map where there are values.
    marker: str = "o"
    size: float = 1.0  # Relative to what suits the number of things on the map.
    names: Sequence[str] = ()  # Written beside the points or lines.
    limits: Sequence[Mark] = ()  # These are marked on the colour bar.
    # Ascending limits. With them, values get one colour for each band, and a value at a limit is in the higher one.
    bands: Sequence[float] = ()
    widths: Numbers = ()  # For each line, a factor on its thickness.
    counted: Numbers = ()  # The values that the bands' key counts, where one thing is drawn as several.


@attrs.frozen
class Map:
    """A picture of layers, drawn in order and to scale.

    `focus` (x min, y min, x max, y max) adds a close-up.
    """

    title: str
    layers: Sequence[Layer]
    focus: Sequence[float] = ()
    note: str = ""
    scale_bar: bool = False
    metres_per_unit: float | None = None  # Without it, the scale bar counts in the coordinates' own units.


@attrs.frozen(kw_only=True)
class CellMap:
    """A picture of one layer of a grid, whose cells are coloured by their values."""

    title: str
    label: str  # What the values are.
    outlines: Numbers  # For each cell, the [x, y] of its corners, going round.
    values: Numbers
    length_unit: str = ""
    is_difference: bool = False  # Then zero has the middle colour.
    bands: Sequence[float] = ()  # Ascending limits between colours, in the place of a smooth scale.
    points: Mapping[str, Sequence[float]] = attrs.Factory(dict[str, Sequence[float]])  # Named places, such as wells.
    note: str = ""


Picture = Chart | Map | CellMap | Histogram | Fan | Tornado
