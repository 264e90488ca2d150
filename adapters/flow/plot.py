"""The picture of a run: whichever of the usual vectors the deck asked for."""

import attrs
import numpy as np

from ...domain.pictures import Chart, Curve, Panel
from .summary import Summary


@attrs.frozen
class _Topic:
    """The vectors that share a panel. Gas never shares one with a liquid: in metric units it would dwarf it."""

    heading: str
    keywords: tuple[str, ...]
    is_rate: bool = False  # Or a ratio of rates.


_TOPICS = (  # In order of preference.
    _Topic("Liquid rate", ("FOPR", "FWPR", "FWIR"), is_rate=True),
    _Topic("Gas rate", ("FGPR", "FGIR"), is_rate=True),
    _Topic("Pressure", ("FPR", "WBHP")),
    _Topic("Water cut", ("FWCT",), is_rate=True),
    _Topic("Gas-oil ratio", ("FGOR",), is_rate=True),
    _Topic("Well oil rate", ("WOPR",), is_rate=True),
    _Topic("Well water rate", ("WWPR",), is_rate=True),
    _Topic("Well gas rate", ("WGPR",), is_rate=True),
    _Topic("Liquid total", ("FOPT", "FWPT", "FWIT")),
    _Topic("Gas total", ("FGPT", "FGIT")),
)
_PANELS_MAX = 5
_CURVES_MAX = 7


def chart(case: str, summary: Summary) -> Chart | None:
    """None if the run has no vector to draw."""
    by_keyword: dict[str, list[str]] = {}
    for name, values in summary.vectors.items():
        if np.any(values):
            by_keyword.setdefault(name.partition(":")[0], []).append(name)
    topics = [(topic, [name for key in topic.keywords for name in by_keyword.get(key, ())]) for topic in _TOPICS]
    topics = [(topic, names) for topic, names in topics if names]
    if not topics:
        topics = [(_Topic(name, ()), [name]) for name in summary.vectors if name != "YEARS"]
    if not topics:
        return None
    panels = [_panel(topic, names, summary) for topic, names in topics[:_PANELS_MAX]]
    drawn = sum(len(panel.curves) for panel in panels)
    title = case if drawn == len(summary.vectors) else f"{case}: {drawn} of its {len(summary.vectors)} vectors"
    return Chart(title, f"Days since {summary.start.date()}", panels)


def _panel(topic: _Topic, names: list[str], summary: Summary) -> Panel:
    label = topic.heading
    if unit := summary.units[names[0]]:
        label += f" ({unit})"
    if len(names) > _CURVES_MAX:
        label += f", {_CURVES_MAX} of {len(names)}"
    return Panel(label, [curve(name, summary, topic.is_rate) for name in names[:_CURVES_MAX]])


def curve(name: str, summary: Summary, is_rate: bool) -> Curve:
    values = summary.vectors[name].astype(float)
    if name.startswith("WBHP:"):
        values[values == 0] = np.nan  # Flow writes 0 for a well that is shut, or not yet drilled.
    elif name.startswith("W") and np.any(values):
        values[: _opening(name.partition(":")[2], name, summary)] = np.nan
    if not is_rate or len(values) < 2:
        return Curve(name, summary.days, values)
    # A rate holds over the whole time step that ends at its time.
    return Curve(name, np.repeat(summary.days, 2)[:-1], np.repeat(values, 2)[1:])


def _opening(well: str, name: str, summary: Summary) -> int:
    """The first time step at which a well has a pressure or, if the deck does not ask for that, this vector's value."""
    has_value = summary.vectors[name] != 0
    if (pressures := summary.vectors.get(f"WBHP:{well}")) is not None:
        has_value |= pressures != 0
    return int(has_value.argmax())
