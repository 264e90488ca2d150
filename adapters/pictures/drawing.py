"""Turns a picture into a PNG. It uses no pyplot and no global state, so any thread may call it."""

import io
import textwrap

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Annotation
from PIL import Image

from ...domain.pictures import CellMap, Chart, Map, Picture
from ...domain.sweeps.pictures import Fan, Histogram, Tornado
from .cell_maps import draw_cell_map
from .charts import draw_chart
from .maps import draw_map
from .style import DPI, TEXT, WIDTH_IN, clipped
from .sweeps import draw_fan, draw_histogram, draw_tornado

_COMPRESSION = 3  # Of 9. The higher levels take twice as long, for files that are a little smaller.


def draw(picture: Picture) -> bytes:
    figure = Figure(
        figsize=(WIDTH_IN, 7),
        dpi=DPI,
        layout=ConstrainedLayoutEngine(h_pad=0.09, w_pad=0.1),
        facecolor="white",
    )
    canvas = FigureCanvasAgg(figure)
    _write_heading(figure, picture.title, picture.note)
    match picture:
        case Chart():
            draw_chart(figure, picture)
        case Map():
            draw_map(figure, picture)
        case CellMap():
            draw_cell_map(figure, picture)
        case Histogram():
            draw_histogram(figure, picture)
        case Fan():
            draw_fan(figure, picture)
        case Tornado():
            draw_tornado(figure, picture)
    canvas.draw()  # `savefig` would go through the figure twice.
    png = io.BytesIO()
    Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").save(png, "PNG", compress_level=_COMPRESSION)
    return png.getvalue()


def _write_heading(figure: Figure, title: str, note: str) -> None:
    """The layout makes room only for a title, so the note is written into empty lines at its end."""
    note_lines = textwrap.wrap(clipped(note, 450), 150)
    text = textwrap.fill(clipped(title, 300), 90) + "\n " * len(note_lines)
    heading = figure.suptitle(text, x=0.012, ha="left", fontsize=13, fontweight="bold", **TEXT)
    if note_lines:
        figure.add_artist(Annotation("\n".join(note_lines), (0, 0), xycoords=heading, va="bottom", fontsize=9, **TEXT))
