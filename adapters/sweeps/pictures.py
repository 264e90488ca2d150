"""Describes the histogram, the fan and the tornado of a collected value, and what its maps need."""

import math
from datetime import UTC, datetime
from typing import Any

import attrs
import numpy as np

from ...domain.results.layout import Layout
from ...domain.results.times import UNIT_SECONDS
from ...domain.results.writer import escape
from ...domain.sweeps.collecting import Wanted
from ...domain.sweeps.pictures import Fan, Histogram, Tornado, TornadoBar
from .gathering import SeriesOfMembers, TableOfMembers
from .statistics import Floats, in_digits

_BINS_MAX = 40
_BARS_MAX = 15
_HOUR_S = 3600
_CHANCE_BANDS = (0.5, 0.2, 0.05, 0.01)
_QUANTILES = {"quantile_10": "0.1 quantile", "quantile_50": "median", "quantile_90": "0.9 quantile"}
_FIGURES = {"mean": "mean", "sd": "standard deviation", "min": "minimum", "max": "maximum"} | _QUANTILES


def histogram(wanted: Wanted, values: Floats, figures: dict[str, Any]) -> Histogram:
    counted = values[np.isfinite(values)]
    counts, edges = np.histogram(counted, _bin_edges(counted))
    chances = [f" Share {side} {limit:g}: {figures[f'chance_{side}']:.1%}." for side, limit in wanted.limits.items()]
    return Histogram(
        title=f"{wanted.name}: distribution over the members",
        x_label=wanted.label,
        edges=edges.tolist(),
        counts=counts.tolist(),
        quantiles=[
            (f"{label.capitalize()}, {in_digits(figures[key], 5)}", figures[key]) for key, label in _QUANTILES.items()
        ],
        limits=_limits(wanted),
        note=f"{len(counted)} of {len(values)} members count.{''.join(chances)}",
    )


def _bin_edges(values: Floats) -> Floats:
    low, high = values.min(), values.max()
    if high - low < _BINS_MAX and (values % 1 == 0).all() and high < 2**50:  # Counts get a bin each.
        return np.arange(low - 0.5, high + 1)
    if high - low <= 1e-12 * abs(high):
        half_width = abs(high) / 100
        return np.array([low - half_width, high + half_width])
    return np.linspace(low, high, min(math.ceil(math.sqrt(len(values))) + 2, _BINS_MAX) + 1)


def fan(wanted: Wanted, series: SeriesOfMembers, figures: dict[str, list[Any]], members: int) -> Fan:
    times = np.array(series.times, dtype=float)
    unit, start, values_unit = (series.axis[key] for key in ("unit", "start", "values_unit"))
    dates = bool(start and unit in UNIT_SECONDS)
    x_label = f"Time ({unit})" if unit else "Time"
    if dates:
        times = times * UNIT_SECONDS[unit] + datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp()
        x_label = "Date"
    elif unit == "s" and 2 * _HOUR_S < times[-1] < 2 * np.ptp(times):
        times /= _HOUR_S
        x_label = "Time from the start (hours)"
    fewest, most = min(figures["count"]), max(figures["count"])
    counting = f"{most}" if fewest == most else f"Depending on the time, {fewest} to {most}"
    drops = np.flatnonzero(np.diff(figures["count"]) < 0)
    return Fan(
        title=f"{wanted.name}: spread over the members",
        x_label=x_label,
        y_label=f"{wanted.label} ({values_unit})" if values_unit else wanted.label,
        x=times.tolist(),
        lowest=figures["min"],
        quantile_10=figures["quantile_10"],
        median=figures["quantile_50"],
        quantile_90=figures["quantile_90"],
        highest=figures["max"],
        limits=_limits(wanted),
        holds=series.axis["holds"],
        fewer_after=float(times[drops[0]]) if len(drops) else None,
        dates=dates,
        note=f"{counting} of {members} members count. Quantiles are taken at each time, and are no member's curve.",
    )


def tornado(wanted: Wanted, reference: float, base_case: int | None, records: list[dict[str, Any]]) -> Tornado:
    bars = [
        TornadoBar(
            label=record["parameter"].removeprefix("/parameters/"),
            low=record["low"],
            high=record["high"],
            low_at=record["low_at"],
            high_at=record["high_at"],
        )
        for record in records[:_BARS_MAX]
    ]
    if base_case is None:
        reference_label = f"Mean of the members, {in_digits(reference, 5)}"
        note = (
            "The members are grouped by one parameter's value. Its bar spans the means of the groups, with the values "
            "of the lowest and the highest group beside it. In a small random sample, a short bar can be chance."
        )
    else:
        reference_label = f"Base case (member {base_case}), {in_digits(reference, 5)}"
        note = "One parameter changes at a time. Its values stand beside the lowest and the highest response."
    if len(records) > len(bars):
        note += f" {len(records) - len(bars)} lesser parameters are left out."
    return Tornado(
        title=f"{wanted.name}: influence of each parameter",
        x_label=wanted.label,
        reference=reference,
        reference_label=reference_label,
        bars=bars,
        note=note,
    )


def layout(of_members: Layout, tables: list[tuple[Wanted, TableOfMembers]], succeeded: int, members: int) -> Layout:
    """What a map of the statistics needs: the members' places, bands for a chance, and what each figure is."""
    captions: dict[str, str] = {}
    for wanted, table in tables:
        figures = {f"chance_{side}": f"chance of being {side} {limit:g}" for side, limit in wanted.limits.items()}
        for key, words in (_FIGURES | figures).items():
            caption = f"{table.shown}: {words} ({succeeded} of {members} members)"
            captions[f"/statistics{escape(wanted.name)}/{key}"] = caption
    return attrs.evolve(
        of_members,
        bands={"chance_below": _CHANCE_BANDS, "chance_above": _CHANCE_BANDS},
        sets_of_tables={wanted.name: table.elements for wanted, table in tables if table.elements},
        captions=captions,
    )


def _limits(wanted: Wanted) -> list[tuple[str, float]]:
    return [(f"Limit, {limit:g}", limit) for limit in wanted.limits.values()]
