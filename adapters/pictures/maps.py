"""Draws layers of points and lines to scale, with a close-up where one is asked for."""

from typing import Any

import attrs
import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from ...domain.pictures import BAND_COLOURS, Layer, Map
from .map_keys import add_band_key, add_scale_bar
from .style import DPI, INK, NO_VALUE, TEXT, TICKS, WIDTH_IN, add_legend, clipped, numbers

# The ends at which a colour bar has an arrow, by whether any value lies under its scale, and over it.
_ARROWS = {(False, False): "neither", (True, False): "min", (False, True): "max", (True, True): "both"}
_NAMES_MAX = 40
_SYMBOLS_MAX = 150  # Up to so many points of a layer are drawn large enough to stand out in any crowd.
_LIMIT_COLOUR = "#f08c00"


@attrs.frozen
class _Shapes:
    """A layer whose points, lines and values have become arrays."""

    layer: Layer
    points: Any
    lines: Any
    values: Any
    scale: Any  # How values become colours, if there are any.

    @property
    def corners(self) -> Any:
        return np.concatenate([self.points, *self.lines]) if len(self.lines) else self.points

    @property
    def anchors(self) -> Any:
        """One point for each thing, at which its name is written: the point itself, or the middle of a line."""
        if len(self.points) or not len(self.lines):
            return self.points
        return np.array([line[(len(line) - 1) // 2 : len(line) // 2 + 1].mean(axis=0) for line in self.lines])


def draw_map(figure: Figure, picture: Map) -> None:
    layers = [_shapes(layer, picture.focus) for layer in picture.layers]
    corners = np.concatenate([np.empty((0, 2)), *(shapes.corners for shapes in layers)])
    corners = corners[np.isfinite(corners).all(axis=1)]
    if not len(corners):
        figure.set_figheight(2)
        figure.text(0.5, 0.4, "There is nothing with coordinates to draw.", ha="center", **TEXT)
        return
    low, high = corners.min(axis=0), corners.max(axis=0)
    margin = 0.04 * (high - low).max() or 1.0
    views = [np.concatenate([low - margin, high + margin])]  # Each is x min, y min, x max, y max.
    if len(picture.focus):
        views.append(numbers(picture.focus))
    width, height = views[0][2:] - views[0][:2]
    key_in = 2.4 if any(layer.bands for layer in picture.layers) else 1.2
    room_in = (WIDTH_IN - key_in) / len(views)
    height_in = float(np.clip(room_in * height / width, 3.5 if len(views) == 1 else room_in, 8.2))
    figure.set_figheight(height_in + 1.1)
    row: Any = figure.subplots(1, len(views), squeeze=False)[0]
    for axes, view in zip(row, views, strict=True):
        inches_per_unit = min(room_in / (view[2] - view[0]), height_in / (view[3] - view[1]))
        _draw_view(axes, view, layers, inches_per_unit, named=axes is row[-1])
    row[0].set_axis_off()
    if len(views) > 1:
        box: Any = views[1]
        row[0].add_patch(Rectangle(box[:2], *(box[2:] - box[:2]), fill=False, color=INK, linewidth=1, zorder=90))
    for shapes in layers:
        if shapes.layer.bands:
            add_band_key(figure, shapes.layer, shapes.scale)
        elif shapes.scale:
            _add_colour_bar(figure, row, shapes)
    if picture.scale_bar:
        add_scale_bar(row[0], views[0][2] - views[0][0], picture.metres_per_unit)
    _add_key(figure, layers)


def _add_key(figure: Figure, layers: list[_Shapes]) -> None:
    """The legend, in one row if its labels fit. Widths are in characters, with room for each one's symbol."""
    entries = [(_symbol(shapes), shapes.layer.label) for shapes in layers if not shapes.scale and len(shapes.corners)]
    labels = [label for _, label in entries if label]
    columns = len(labels)
    if sum(len(label) + 7 for label in labels) >= 135:
        widest = max(map(len, labels)) + 6
        columns = max(1, min(columns, 125 // widest))
    add_legend(figure, entries, loc="outside lower center", ncols=columns)


def _shapes(layer: Layer, focus: Any) -> _Shapes:
    try:
        lines: Any = numbers(layer.lines)
    except ValueError:  # Lines of several lengths.
        lines = [numbers(line).reshape(-1, 2) for line in layer.lines]
    points = numbers(layer.points).reshape(-1, 2)
    values = numbers(layer.values)
    scale = None
    if layer.bands:
        scale = _banded_scale(layer)
    elif np.isfinite(values).any():
        colours = colormaps.get(layer.colour, colormaps["viridis"]).with_extremes(bad=NO_VALUE)
        limits = [*_colour_range(values[np.isfinite(values)])]
        if len(focus) and len(points):  # Far values in a close-up are what it is there to show.
            limits += values[_within(points, focus)].tolist()
        scale = ScalarMappable(Normalize(np.nanmin(limits), np.nanmax(limits)), colours)
    return _Shapes(layer, points, lines, values, scale)


def _banded_scale(layer: Layer) -> ScalarMappable:
    count = len(layer.bands) + 1
    smooth = colormaps.get(layer.colour, colormaps["viridis"])
    if layer.colour in BAND_COLOURS:
        smooth = LinearSegmentedColormap.from_list(layer.colour, BAND_COLOURS[layer.colour], count)
    colours = ListedColormap(smooth(np.linspace(0, 1, count))).with_extremes(bad=NO_VALUE)
    return ScalarMappable(BoundaryNorm([-np.inf, *layer.bands, np.inf], count), colours)


def _colour_range(values: Any) -> tuple[float, float]:
    """The values at the ends of the scale. A few far ones, such as a pump's outlet, must not take all the colours."""
    low, high = values.min(), values.max()
    if len(values) >= 100:
        inner_low, inner_high = np.percentile(values, [2, 98])
        if spread := inner_high - inner_low:
            low = inner_low if inner_low - low > spread else low
            high = inner_high if high - inner_high > spread / 2 else high
    return (low, high) if high > low else (low, low + 1)


def _within(points: Any, view: Any) -> Any:
    return ((points >= view[:2]) & (points <= view[2:])).all(axis=1)


def _draw_view(axes: Any, view: Any, layers: list[_Shapes], inches_per_unit: float, *, named: bool) -> None:
    # Dots and lines are as large as the most crowded layer allows.
    crowd = max(_within(shapes.corners, view).sum() / (2 if len(shapes.lines) else 1) for shapes in layers)
    side_pt = 72 * inches_per_unit * (view[2:] - view[:2]).max()
    dot_pt = float(np.clip(0.23 * side_pt / np.sqrt(max(crowd, 1)), 2.2, 13))
    line_pt = float(np.clip(dot_pt / 6, 0.45, 1.8))
    for order, shapes in enumerate(layers):
        layer = shapes.layer
        plain = layer.colour if not len(shapes.values) else NO_VALUE
        colours = shapes.scale.to_rgba(np.ma.masked_invalid(shapes.values)) if shapes.scale else plain
        if len(shapes.lines):
            width = line_pt * layer.size if layer.size <= 1 else max(line_pt, 0.8) * layer.size
            if len(layer.widths):
                width = width * numbers(layer.widths)
            lines = LineCollection(shapes.lines, colors=colours, linewidths=width, capstyle="round", zorder=order)
            axes.add_collection(lines, autolim=False)
        if len(shapes.points):
            _draw_points(axes, shapes, colours, dot_pt, order)
    axes.set(xlim=view[::2], ylim=view[1::2], aspect="equal", xticks=[], yticks=[])
    if named:
        labels = [
            (name, place)
            for shapes in reversed(layers)
            if shapes.layer.names
            for name, place, shown in zip(
                shapes.layer.names, shapes.anchors, _within(shapes.anchors, view), strict=False
            )
            if shown and name
        ]
        _write_names(axes, list(dict(labels).items())[:_NAMES_MAX], inches_per_unit * 72, view)


def _draw_points(axes: Any, shapes: _Shapes, colours: Any, dot_pt: float, order: int) -> None:
    layer = shapes.layer
    if len(shapes.points) <= _SYMBOLS_MAX:
        if not shapes.scale and layer.marker != "o":  # A symbol, such as a tank's.
            dot_pt = max(dot_pt, 11)
        elif layer.size > 1:
            dot_pt = max(dot_pt, 6)
    size_pt = dot_pt * layer.size
    options = {"c": colours} if shapes.scale else {"color": colours}
    if layer.marker in Line2D.filled_markers:
        options |= {"edgecolors": "white", "linewidths": 0.7 if size_pt > 6 else 0}
    else:
        options["linewidths"] = 2
    if layer.bands and layer.colour in ("low_is_bad", "high_is_bad"):  # The worst must be seen in any crowd.
        share = np.searchsorted(layer.bands, shapes.values, "right") / len(layer.bands)
        is_bad = share < 0.3 if layer.colour == "low_is_bad" else share > 0.7
        size_pt = np.where(is_bad, max(size_pt, 5.5), size_pt)
    axes.scatter(*shapes.points.T, s=size_pt**2, marker=layer.marker, zorder=order, **options)


def _write_names(axes: Any, labels: list[tuple[str, Any]], points_per_unit: float, view: Any) -> None:
    """Each name goes to the first free corner of its point, inside the view. One with no room is left out."""
    taken: list[Any] = []
    extent = (view[2:] - view[:2]) * points_per_unit
    for name, place in labels:
        text = clipped(name, 32)
        at = (place - view[:2]) * points_per_unit
        size = np.array([6.0 * len(text), 11.0])
        for offset in ((7, 5), (7, -5 - size[1]), (-7 - size[0], 5), (-7 - size[0], -5 - size[1])):
            low = at + offset
            inside = (low > -12).all() and (low + size < extent + 12).all()
            if inside and not any(((low < box[1]) & (low + size > box[0])).all() for box in taken):
                taken.append((low, low + size))
                axes.annotate(
                    text,
                    place,
                    (max(offset[0], -7), offset[1]),
                    textcoords="offset points",
                    ha="left" if offset[0] > 0 else "right",
                    va="bottom",
                    fontsize=9,
                    zorder=100,
                    path_effects=[patheffects.withStroke(linewidth=2.5, foreground="white")],
                    **TEXT,
                ).set_in_layout(False)
                break


def _add_colour_bar(figure: Figure, row: Any, shapes: _Shapes) -> None:
    norm = shapes.scale.norm
    under = bool(np.nanmin(shapes.values) < norm.vmin)
    over = bool(np.nanmax(shapes.values) > norm.vmax)
    extend = _ARROWS[under, over]
    shrink = min(0.9, 400 / DPI / (figure.get_figheight() - 1.1))
    bar: Any = figure.colorbar(shapes.scale, ax=list(row), shrink=shrink, aspect=26, pad=0.015, extend=extend)
    bar.set_label(clipped(shapes.layer.label), **TEXT)
    for limit in shapes.layer.limits:
        if norm.vmin <= limit.at <= norm.vmax:
            bar.ax.axhline(limit.at, color=_LIMIT_COLOUR, linewidth=2.5)
            bar.set_label(f"{clipped(shapes.layer.label)}. Orange line: {clipped(limit.label).lower()}", **TEXT)
    bar.outline.set_visible(False)
    bar.ax.tick_params(colors=TICKS, labelsize=9)
    bar.ax.ticklabel_format(useOffset=False)


def _symbol(shapes: _Shapes) -> Line2D:
    layer = shapes.layer
    colour = NO_VALUE if len(shapes.values) else layer.colour
    if len(shapes.points):
        return Line2D([], [], color=colour, marker=layer.marker, markersize=8, linestyle="")
    return Line2D([], [], color=colour, linewidth=min(1.5 * layer.size, 4))
