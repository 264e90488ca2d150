"""Draws panels of curves over one x axis."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...domain.pictures import Chart, Curve, Mark, Panel
from .style import FAINT, INK, TEXT, TICKS, add_legend, clipped, numbers

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b6b6b", "#000000")
_LEGEND_ROWS_MAX = 10
_EVENT_LABELS_MAX = 12
_EVENT_LABEL_ROWS = 4
_CLOCK_STEPS_H = (1 / 60, 1 / 12, 0.25, 0.5, 1, 2, 3, 6, 12)
_TICKS_MAX = 12
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1.5}


def draw_chart(figure: Figure, chart: Chart) -> None:
    panels = chart.panels or [Panel("", [])]
    figure.set_figheight(max(4.8, min(1.0 + 2.3 * len(panels), 16)))
    column: Any = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    unit = 86400 if chart.dates else 1  # matplotlib counts days from 1970.
    for axes, panel in zip(column, panels, strict=True):
        _draw_panel(axes, panel, unit)
        for event in chart.events:
            axes.axvline(event.at / unit, color=INK, linewidth=0.9, linestyle=":")
    _label_events(column[0], chart.events, unit)
    _format_x_axis(column[-1], chart)
    figure.align_ylabels(column)


def _label_events(axes: Any, events: Sequence[Mark], unit: float) -> None:
    bottom, top = axes.get_ylim()
    rows = min(len(events), _EVENT_LABEL_ROWS)
    axes.set_ylim(top=top + 0.1 * rows * (top - bottom))  # This makes room above the curves.
    left, right = axes.get_xlim()
    for at, event in enumerate(events[:_EVENT_LABELS_MAX]):
        near_right_edge = event.at / unit > left + 0.8 * (right - left)
        axes.annotate(
            clipped(event.label, 40),
            (event.at / unit, 1),
            (-4 if near_right_edge else 4, -3 - 14 * (at % _EVENT_LABEL_ROWS)),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            ha="right" if near_right_edge else "left",
            va="top",
            fontsize=9,
            bbox=_BACKING,
            **TEXT,
        )


def _format_x_axis(axes: Any, chart: Chart) -> None:
    axes.set_xlabel(clipped(chart.x_label, 100), **TEXT)
    if chart.categories:
        names = [clipped(name, 16) for name in chart.categories]
        axes.set_xticks(range(len(names)), names, rotation=90 if sum(map(len, names)) > 90 else 0, **TEXT)
        return
    if chart.dates:
        locator = dates.AutoDateLocator(tz="UTC")
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz="UTC", usetex=False))
        return
    left, right = axes.get_xlim()
    if chart.clock:
        _mark_times_of_day(axes, right - left)
        return
    is_long = right - left > 12
    counts_hours = "hour" in chart.x_label.lower()
    steps = [1, 1.2, 2.4, 3, 6, 10] if counts_hours and is_long else [1, 2, 5, 10]  # Hours go by 6, 12 and 24.
    all_whole = all((numbers(curve.x) % 1 == 0).all() for panel in chart.panels for curve in panel.curves)
    axes.xaxis.set_major_locator(MaxNLocator(10, steps=steps, integer=all_whole or is_long))


def _mark_times_of_day(axes: Any, span_h: float) -> None:
    """Ticks fall on round times, and the first of each day names that day."""
    step_h = next((step for step in _CLOCK_STEPS_H if span_h / step <= _TICKS_MAX), None)
    step_h = step_h or 24 * math.ceil(span_h / 24 / _TICKS_MAX)
    low, high = axes.get_xlim()
    ticks = np.arange(max(math.ceil(low / step_h), 0), math.floor(high / step_h) + 1) * step_h
    labels: list[str] = []
    previous_day = None
    for hours in ticks:
        day, minutes = divmod(round(hours * 60), 24 * 60)
        label = f"{minutes // 60:02}:{minutes % 60:02}"
        labels.append(label if day == previous_day else f"{label}\nday {day + 1}")
        previous_day = day
    axes.set_xticks(ticks, labels)


def _draw_panel(axes: Any, panel: Panel, unit: float) -> None:
    entries: list[tuple[Any, str]] = []
    colours = itertools.cycle(_COLOURS)
    colour = INK
    previous = None
    for curve in panel.curves:
        # "T1, base run", dashed and straight after "T1", is the same thing in another case.
        if not (previous and curve.style == "dashed" and curve.label.startswith(previous.label)):
            colour = next(colours)
        entries.append((_draw_curve(axes, curve, colour, unit), curve.label))
        previous = curve
    for level in panel.levels:
        line = axes.axhline(level.at, color=INK, linewidth=0.9, linestyle=(0, (6, 2, 1, 2)))
        entries.append((line, level.label))
    axes.set_ylabel(clipped(panel.y_label, 40), **TEXT)
    axes.grid(color=FAINT, linewidth=0.6)
    axes.set_axisbelow(True)
    axes.margins(x=0.01, y=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#8a949e")
    axes.tick_params(colors=TICKS, labelsize=9)
    axes.ticklabel_format(axis="y", useOffset=False)
    add_legend(axes, entries[:_LEGEND_ROWS_MAX], loc="upper left", bbox_to_anchor=(1.005, 1))


def _draw_curve(axes: Any, curve: Curve, colour: str, unit: float) -> Any:
    """Returns what stands for the curve in a legend."""
    x = numbers(curve.x) / unit
    y = numbers(curve.y)
    if curve.style == "bars" and len(x):
        gaps = np.diff(np.unique(x[np.isfinite(x)]))
        return axes.bar(x, y, width=0.8 * (gaps.min() if len(gaps) else 1), color=colour)
    if curve.style == "marks":
        return axes.plot(x, y, "x", color=INK, markersize=7, markeredgewidth=1.5)[0]
    if curve.style == "dots" or len(x) == 1:
        if len(curve.errors):
            axes.errorbar(x, y, numbers(curve.errors), fmt="none", color=colour, linewidth=0.8)
        return axes.plot(x, y, "o", color=colour, markersize=5 if len(x) < 100 else 2)[0]
    width = 1.7 if len(x) < 600 else 1.0
    return axes.plot(x, y, "--" if curve.style == "dashed" else "-", color=colour, linewidth=width)[0]
