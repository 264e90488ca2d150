"""Turns a picture into a PNG. It uses no pyplot and no global state, so any thread may call it."""

import io
import textwrap

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from ...domain.pictures import Chart, Picture
from .charts import draw_chart
from .maps import draw_map
from .style import DPI, TEXT, WIDTH_IN, clipped


def draw(picture: Picture) -> bytes:
    figure = Figure(
        figsize=(WIDTH_IN, 7),
        dpi=DPI,
        layout=ConstrainedLayoutEngine(h_pad=0.09, w_pad=0.1),
        facecolor="white",
    )
    FigureCanvasAgg(figure)
    title = textwrap.fill(clipped(picture.title, 300), 100)
    figure.suptitle(title, x=0.012, ha="left", fontsize=13, fontweight="bold", **TEXT)
    if isinstance(picture, Chart):
        draw_chart(figure, picture)
    else:
        draw_map(figure, picture)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI, metadata={"Software": None})
    return png.getvalue()
