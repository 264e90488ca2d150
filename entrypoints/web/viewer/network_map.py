"""The map: its shapes, which are sent once, and then only the values that colour them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import attrs

from ....adapters.system.arrays import reduce
from ....domain.labels import label
from ....domain.pictures import BAND_COLOURS
from ....domain.results.captions import Computed, caveat, what_is_shown
from ....domain.results.maps import bands_of, map_query
from ....domain.results.query import Answer, answer, own_warnings
from ....domain.results.reader import Result
from ....domain.results.selection import Query
from ....domain.results.shapes import Shapes, is_placed, shapes_of
from ....domain.results.tables import Records, flat, open_table
from .question import Question, query_of

T = TypeVar("T")
Bands = tuple[list[float], str]  # The limits, and the name of their colours.

# By result: what takes passes over a whole table to find, and is the same at every step of the slider.
_known: WeakKeyDictionary[Result, dict[Hashable, Any]] = WeakKeyDictionary()
_KNOWN_MAX = 16


def shapes(result: Result) -> dict[str, Any]:
    layout = result.layout()
    if layout is None:
        return {"sets": {}}
    sets = {
        name: {
            "ids": elements.ids,
            "are_lines": bool(elements.lines),
            "places": [place if is_placed(place) else None for place in elements.lines or elements.points],
            "widths": elements.widths,
            "groups": elements.groups,
            "main_group": elements.main_group,
        }
        for name, elements in layout.elements.items()
        if elements.lines or elements.points
    }
    return {"sets": sets, "metres_per_unit": layout.metres_per_unit, "schematic": layout.schematic}


def name_of_set(found: Shapes) -> str:
    return next(name for name, elements in found.layout.elements.items() if elements is found.elements)


def colouring(source: Computed, question: Question, other: Computed | None) -> dict[str, Any]:
    """A value for each element of one set, in the order of its shapes, with the key to their colours."""
    timeless = Query(data_path=question.data_path, quantity=question.quantity, ids=question.ids, group=question.group)
    placed, mapped = _once(source.result, ("shapes", timeless), lambda: _placed(source.result, timeless))
    query = attrs.evolve(query_of(question, source.result), group=mapped.group, quantity=mapped.quantity)
    found = answer(source.result, query, reduce, other and other.result)
    table = found.table
    page = query.page(found.rows)
    rows = [row for row in page if row["value"] is not None and placed.positions[row["id"]]]
    numbers = [float(row["value"]) for row in rows]
    limits, colours = _bands(found, numbers, question.colour_limits, other)
    words = _band_words(limits)
    if other is None and not question.colour_limits and _is_flag(found):
        limits, colours, words = [1.0], "amount", ["no", "yes"]
    counts = Counter(map(partial(bisect_right, limits), numbers))

    values: list[Any] = [None] * len(placed.elements.ids)
    row_ids: dict[int, str] = {}  # Where a row stands for the elements that it lists.
    # Where rows share an element, the worst is written last.
    for row in sorted(rows, key=lambda row: float(row["value"]), reverse=colours == "low_is_bad"):
        for position in placed.positions[row["id"]]:
            values[position] = row["value"]
            if table.elements is None:
                row_ids[position] = row["id"]

    notes = [caveat([source, other])]
    if len(rows) < len(page):
        notes.append(f"{len(page) - len(rows):,} have no value or no coordinates, and are left out.")
    if len(page) < len(found.table.ids):
        notes.append(f"{len(page):,} of {len(found.table.ids):,} are chosen.")
    if isinstance(table.source, Records) and values.count(None) > len(values) / 2:
        notes.append(f"Only the rows of {query.data_path} are coloured. Grey says nothing of the other elements.")
    caption = placed.layout.captions.get(f"{table.query.data_path}/{table.quantity}")
    own = own_warnings(source.result)
    return {
        "set": name_of_set(placed),
        "values": values,
        "row_ids": row_ids,
        "noted": [position for row in rows if "note" in row for position in placed.positions[row["id"]]],
        "limits": limits,
        "worst_first": colours == "low_is_bad",
        "key": [
            {"words": band_words, "colour": colour, "count": counts[band]}
            for band, (band_words, colour) in enumerate(zip(words, _colours(colours, len(words)), strict=True))
        ],
        "unit": label(table.quantity).unit,
        "title": heading(caption or what_is_shown(found.about, query.data_path), other),
        "warnings": [*filter(None, notes), *(warning for warning in found.warnings if warning not in own)],
        **moment(found),
    }


def _placed(result: Result, query: Query) -> tuple[Shapes, Query]:
    table = open_table(result, query)
    placed = shapes_of(table)
    return placed, map_query(table, placed, query)


def _once(result: Result, key: Hashable, find: Callable[[], T]) -> T:
    known = _known.setdefault(result, {})
    if (value := known.get(key)) is None:
        if len(known) >= _KNOWN_MAX:
            known.clear()
        value = known[key] = find()
    return value


def heading(shown: str, other: Computed | None) -> str:
    return f"Difference in {shown}, less job {other.job.id[:8]}" if other else shown[:1].upper() + shown[1:]


def moment(found: Answer) -> dict[str, Any]:
    """For an answer at one time: that time's position, and its words."""
    if found.table.query.at is None:
        return {}
    timeline = found.table.timeline(found.table.quantity)
    step = timeline.moment(found.table.query.at).first
    return {"step": step, "steps": len(timeline.axis.values), "time": timeline.words(timeline.axis.values[step])}


def _bands(found: Answer, numbers: list[float], asked: Sequence[float] | None, other: Computed | None) -> Bands:
    """One time has the bands of the whole run, so that a colour keeps its meaning as the slider moves."""
    table = found.table
    is_usual = other is None and table.layout is not None and table.quantity in table.layout.bands
    if table.query.at is None or asked or is_usual:
        return bands_of(found, numbers, asked, is_difference=other is not None)
    whole_run = attrs.evolve(table.query, at=None, below=None, above=None)

    def of_whole_run() -> Bands:
        answers = (
            answer(table.result, attrs.evolve(whole_run, statistic=statistic), reduce, other and other.result)
            for statistic in ("min", "mean", "max")
        )
        everywhere = [float(row["value"]) for one in answers for row in one.rows if row["value"] is not None]
        return bands_of(found, everywhere, None, is_difference=other is not None)

    return _once(table.result, ("bands", whole_run), of_whole_run)


def _is_flag(found: Answer) -> bool:
    source, quantity = found.table.source, found.table.quantity
    if isinstance(source, Records):
        return all(isinstance(flat(record).get(quantity), bool | None) for record in source.by_id.values())
    return quantity == "open" and found.about.get("statistic") != "mean"


def _band_words(limits: Sequence[float]) -> list[str]:
    written = [f"{limit:.10g}" for limit in limits]
    return [f"under {written[0]}", *(f"{low} to {high}" for low, high in pairwise(written)), f"{written[-1]} and over"]


def _colours(name: str, count: int) -> list[str]:
    """So many colours, evenly along one of the pictures' colour maps."""
    stops = [bytes.fromhex(colour[1:]) for colour in BAND_COLOURS[name]]
    colours: list[str] = []
    for band in range(count):
        place = band * (len(stops) - 1) / (count - 1)
        below = min(int(place), len(stops) - 2)
        channels = zip(stops[below], stops[below + 1], strict=True)
        colours.append("#" + bytes(round(low + (high - low) * (place - below)) for low, high in channels).hex())
    return colours
