"""Draws the cells of one layer of a grid, coloured by their values."""

from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.collections import PolyCollection
from matplotlib.colors import BoundaryNorm, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure

from ...domain.pictures import BAND_COLOURS, CellMap
from .style import INK, NO_VALUE, TEXT, TICKS, WIDTH_IN, clipped, numbers

_OUTLINED_MAX = 3000  # With more cells, their edges would hide their colours.
_NAMES_MAX = 60
_ELONGATION_MAX = 8  # A longer grid is not drawn to scale.


def draw_cell_map(figure: Figure, picture: CellMap) -> None:
    outlines = numbers(picture.outlines)
    values = numbers(picture.values)
    width, height = np.ptp(outlines.reshape(-1, 2), axis=0)
    figure.set_figheight(float(np.clip((WIDTH_IN - 2.2) * height / (width or 1), 3, 7.5)) + 1.4)
    axes: Any = figure.subplots()
    colours = colormaps["viridis"]
    if picture.is_difference:
        colours = LinearSegmentedColormap.from_list("difference", BAND_COLOURS["difference"])
    cells = PolyCollection(
        list(outlines),
        array=np.ma.masked_invalid(values),
        cmap=colours.with_extremes(bad="#7b8794" if picture.is_difference else NO_VALUE),
        norm=_scale(picture, values[np.isfinite(values)], colours.N),
        edgecolors="#00000030" if len(outlines) <= _OUTLINED_MAX else "face",
        linewidths=0.4,
    )
    axes.add_collection(cells)
    axes.margins(0.02)
    axes.autoscale_view()
    if max(width, height) <= _ELONGATION_MAX * min(width, height):
        axes.set_aspect("equal")
    halo = [patheffects.withStroke(linewidth=2.5, foreground="white")]
    for name, (x, y) in picture.points.items():
        axes.plot(x, y, "o", color=INK, markeredgecolor="white", markersize=6)
        if len(picture.points) <= _NAMES_MAX:
            placement = {"textcoords": "offset points", "ha": "center", "path_effects": halo}
            axes.annotate(clipped(name, 16), (x, y), (0, 6), fontsize=8.5, **placement, **TEXT)
    unit = f" ({picture.length_unit})" if picture.length_unit else ""
    axes.set_xlabel(f"x{unit}", **TEXT)
    axes.set_ylabel(f"y{unit}", **TEXT)
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.tick_params(colors=TICKS, labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    bar: Any = figure.colorbar(cells, cax=axes.inset_axes((1.04, 0, 0.035, 1)), ticks=picture.bands or None)
    bar.set_label(clipped(f"Difference in {picture.label}" if picture.is_difference else picture.label), **TEXT)
    bar.ax.tick_params(colors=TICKS, labelsize=9)
    if not picture.bands:
        bar.formatter.set_useOffset(False)


def _scale(picture: CellMap, values: Any, colours: int) -> Normalize:
    if picture.bands:  # The outer bands are open, and the colour bar gives each band the same height.
        margin = max(map(abs, picture.bands)) or 1
        return BoundaryNorm([picture.bands[0] - margin, *picture.bands, picture.bands[-1] + margin], colours, clip=True)
    if picture.is_difference:
        largest = abs(values).max(initial=0) or 1
        return Normalize(-largest, largest)
    return Normalize(values.min(), values.max()) if len(values) else Normalize(0, 1)
