"""Describes the map of a selection, in fixed bands."""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle
from statistics import median
from typing import Any

import attrs

from ..errors import Code, Failure
from ..pictures import Layer, Map
from . import captions
from .captions import Computed
from .layout import Elements
from .query import Answer, Reduce, answer
from .selection import Query
from .shapes import Shapes, is_placed, shapes_of
from .tables import Records, Table, open_table

BANDS_MAX = 9
_BACKGROUND = "#b9c1c9"
_LANDMARK = "#6b7480"
_INK = "#1f2933"
_SYMBOLS = ("s", "p", ">", "d", "^", "H")
_NAMED_MAX = 15
_HUGE = 1e300  # A picture would take infinity for a gap.
_WIDTH_FACTORS = (0.6, 3.0)  # The thinnest and the thickest line, against the median one.


def banded_map(
    source: Computed, query: Query, reduce: Reduce, bands: Sequence[float] | None, other: Computed | None
) -> tuple[Map, list[str]]:
    """The map and its warnings."""
    table = open_table(source.result, query)
    shapes = shapes_of(table)
    query = map_query(table, shapes, query)
    quantity = table.quantity
    found = answer(source.result, query, reduce, other and other.result)
    page = query.page(found.rows)
    rows = [row for row in page if row["value"] is not None and shapes.positions[row["id"]]]
    limits, colours = bands_of(found, [float(row["value"]) for row in rows], bands, is_difference=other is not None)
    rows.sort(key=lambda row: _prominence(float(row["value"]), colours, query))  # The last is drawn on top.

    is_few = len(rows) <= _NAMED_MAX
    placed = [(row, position) for row in rows for position in shapes.positions[row["id"]]]
    coloured = _layer(
        shapes,
        captions.quantity_label(quantity),
        [position for _, position in placed],
        values=[_drawable(row) for row, _ in placed],
        colour=colours,
        bands=limits,
        counted=[_drawable(row) for row in rows] if len(placed) > len(rows) else (),
        names=[row["id"] for row, _ in placed] if is_few else (),
        size=2.2 if shapes.are_lines else 1.5 if is_few else 1.0,
    )
    noted = [row for row in rows if "note" in row and not shapes.are_lines]
    rings = [position for row in noted for position in shapes.positions[row["id"]]]
    under = [*_background(shapes), _layer(shapes, "With a note", rings, colour=_INK, size=2.0)]
    landmarks = list(_landmarks(shapes, {row["id"] for row in rows}))
    # A landmark must not hide a coloured point, and a line would hide the landmark.
    layers = [*under, coloured, *landmarks] if shapes.are_lines else [*under, *landmarks, coloured]

    notes = [
        captions.caveat([source, other]),
        *_notes(found, shapes, rows, page),
    ]
    notes += [f"{row['id']}: {row['note']}" for row in noted[:1]]
    notes.append(captions.credit(source.job, other and other.job))
    caption = shapes.layout.captions.get(f"{table.query.data_path}/{quantity}")
    shown = caption or captions.what_is_shown(found.about, query.data_path)
    picture = Map(
        captions.title(source.job, shown, is_difference=other is not None),
        layers,
        note=" ".join(filter(None, notes)),
        scale_bar=not shapes.layout.schematic,
        metres_per_unit=shapes.layout.metres_per_unit,
    )
    return picture, found.warnings


def map_query(table: Table, shapes: Shapes, query: Query) -> Query:
    """The query whose rows a map colours."""
    main = shapes.elements.main_group
    if main and table.elements and not (shapes.are_lines or table.query.ids or query.group):
        query = attrs.evolve(query, group=main)  # The others are landmarks, whose values mean something else.
    return attrs.evolve(query, quantity=table.quantity) if isinstance(table.source, Records) else query


def _drawable(row: Any) -> float:
    return min(max(float(row["value"]), -_HUGE), _HUGE)


def _notes(found: Answer, shapes: Shapes, rows: list[Any], page: list[Any]) -> Iterator[str]:
    query = found.table.query
    if isinstance(found.table.source, Records):
        yield f"These are the rows of {query.data_path}."
    if len(page) < len(found.table.ids):
        limits = [f"{word} {at:.10g}" for word, at in (("over", query.above), ("under", query.below)) if at is not None]
        yield f"{len(page)} of {len(found.table.ids)} are chosen{', '.join(['', *limits])}."
    if len(rows) < len(page):
        yield f"{len(page) - len(rows)} have no value or no coordinates, and are left out."
    if found.about.get("covers") == "the stored times":
        yield "Steps between the stored times are left out."
    if shapes.layout.schematic:
        yield "This is a schematic, for want of coordinates."


def bands_of(
    found: Answer, values: list[float], asked: Sequence[float] | None, *, is_difference: bool
) -> tuple[list[float], str]:
    """The limits between the colours, and the name of their colour map."""
    layout = found.table.layout
    usual = None if is_difference or layout is None else layout.bands.get(found.about["quantity"])
    colours = "amount"
    if usual:
        colours = "low_is_bad" if usual[0] <= usual[-1] else "high_is_bad"
    if asked and len(asked) > BANDS_MAX:
        raise Failure(Code.INVALID_ARGUMENT, f"Give at most {BANDS_MAX} bands: more colours cannot be told apart.")
    if limits := asked or usual:
        is_centred = is_difference and sorted(limits) == sorted(-limit for limit in limits)
        return sorted(set(limits)), "difference" if is_centred else colours
    finite = sorted(value for value in values if math.isfinite(value)) or [0.0]
    if is_difference:
        step = _round_step(max(-finite[0], finite[-1]) / 4)
        return [_rounded(factor * step) for factor in (-2, -1, -0.1, 0.1, 1, 2)], "difference"
    # A few far values must not take all the colours.
    low, high = finite[len(finite) // 50], finite[-1 - len(finite) // 50]
    if low == high:
        low, high = finite[0], finite[-1]
    step = _round_step((high - low) / 6 or abs(high))
    first = math.floor(low / step) + 1
    return [_rounded(step * count) for count in range(first, max(math.ceil(high / step), first + 1))], colours


def _round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is not less."""
    power = 10.0 ** math.floor(math.log10(least or 1))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _rounded(limit: float) -> float:
    return float(f"{limit:.14g}")


def _prominence(value: float, colours: str, query: Query) -> float:
    if colours == "difference":
        return abs(value)
    return -value if colours == "low_is_bad" or query.below is not None else value


def _layer(shapes: Shapes, label: str, positions: Sequence[int], **style: Any) -> Layer:
    places = [shapes.places[position] for position in positions]
    if shapes.are_lines:
        return Layer(label, lines=places, widths=_width_factors(shapes.elements, positions), **style)
    return Layer(label, points=places, **style)


def _width_factors(elements: Elements, positions: Sequence[int]) -> list[float]:
    usual = median([width for width in elements.widths if width] or [0])
    if not usual:
        return []
    thinnest, thickest = _WIDTH_FACTORS
    return [min(max((elements.widths[position] or usual) / usual, thinnest), thickest) for position in positions]


def _background(shapes: Shapes) -> Iterator[Layer]:
    """All lines in grey. Where there are none, all points."""
    sets = [elements for elements in shapes.layout.elements.values() if elements.lines] or [shapes.elements]
    for elements in sets:
        whole = Shapes(shapes.layout, elements, {})
        positions = [position for position, place in enumerate(whole.places) if is_placed(place)]
        yield _layer(whole, "", positions, colour=_BACKGROUND)


def _landmarks(shapes: Shapes, coloured: set[str]) -> Iterator[Layer]:
    """A symbol for each thing that is not of its set's main group, such as a tank among junctions."""
    symbols = cycle(_SYMBOLS)
    for elements in shapes.layout.elements.values():
        if elements.main_group is None:
            continue
        taken = set(elements.groups[elements.main_group])
        if elements is shapes.elements and not shapes.are_lines:
            taken |= {position for position, name in enumerate(elements.ids) if name in coloured}
        for group, members in elements.groups.items():
            if group == elements.main_group:
                continue
            places = [(elements.lines or elements.points)[position] for position in members if position not in taken]
            points = [_middle(place) if elements.lines else place for place in places if is_placed(place)]
            taken |= set(members)
            yield Layer(group.capitalize(), points=points, colour=_LANDMARK, marker=next(symbols), size=0.8)


def _middle(line: Sequence[Sequence[float]]) -> list[float]:
    return [(one + other) / 2 for one, other in zip(line[(len(line) - 1) // 2], line[len(line) // 2], strict=True)]
