"""Finds the cells of a table of readings that an export lost or cut off, before they are taken for readings."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ....domain.wording import list_first
from ...system import cells
from ...system.csv_table import CsvTable
from .layout import Layout

# A short last value is taken for cut off if it leaps by so many of its column's median steps, which noise does not.
_LEAP_IN_STEPS = 6
_RECENT_ROWS = 200


def without_damage(table: CsvTable, frame: Any, layout: Layout, note: Callable[[str], None]) -> Any:
    """The `frame` of a table's cells, without its short rows and without a last cell that is cut off."""
    short = _short_lines(table, frame, layout)
    if short:
        remedy = f"Write nothing between two {table.separator!r} for a missing reading"
        if 2 * len(short) > len(frame):
            raise table.fault(
                short[0],
                f"like most rows, it has fewer cells than the header's {table.width}, so its values may stand in the "
                f"wrong columns. {remedy}. If the last column is never filled, list it in ignore_columns.",
            )
        lines = f"line {short[0]} lacks" if len(short) == 1 else f"lines {_ranges(short)} lack"
        note(
            f"{lines} cells, so the other values may stand in the wrong columns: left out. "
            f"{remedy} or, if the file was cut off, export it again."
        )
        frame = frame.drop(short)

    line = table.unended_line
    place = table.width - 1
    if line is None or line not in frame.index or len(table.rows[line]) != table.width:
        return frame
    *above, last = frame[place]
    is_reading = any(place in group.sensors for group in layout.groups)
    if is_reading:
        is_cut = is_cut_reading(last, above)
    elif any(place == column.place for column in layout.quality):
        is_cut = last not in above and any(mark.startswith(last) for mark in above)
    else:
        is_time = any(place in group.time_places for group in layout.groups)
        is_cut = is_time and cells.is_shorter_than_its_column(last, above)
    if not is_cut:
        return frame
    note(
        f"the file seems to be cut off in line {line}, within {last[:20]!r}. "
        f"That {'value' if is_reading else 'row'} is left out, and later readings may be missing."
    )
    if not is_reading:
        return frame.drop(line)
    frame.loc[line, place] = ""
    return frame


def is_cut_reading(last: str, above: list[str]) -> bool:
    """Whether the last cell of a file that has no final line end is only the start of a sensor's reading."""
    return cells.is_number(last) and (cells.is_shorter_than_its_column(last, above) or _leaps(last, above))


def _short_lines(table: CsvTable, frame: Any, layout: Layout) -> list[int]:
    """The rows of readings that lack a cell. Nothing shows which, so any of their values may be another sensor's."""
    needed = max(max(*group.time_places, *group.sensors) for group in layout.groups) + 1
    # A table's rows may all leave out a last column of remarks, or all end with a separator.
    usual = Counter(map(len, table.rows.values())).most_common(1)[0][0]
    short = [
        line
        for line, row in table.rows.items()
        if len(row) < needed or (len(row) < usual and not any(row[table.width - 1 :]))
    ]
    # A row of units or a footer may be short too. Where the time belongs, it does not have what a timestamp has.
    times = frame.loc[short, layout.groups[0].time_places[0]]
    return times.index[times.str.match(r"\W*\d|.*\d:\d\d").to_numpy(bool)].tolist()


def _leaps(last: str, above: list[str]) -> bool:
    """Whether a last value is both shorter than the one before and far from it, as 4 is after 45.47.

    This shows a cut where the form of the cells cannot, because they drop their trailing zeros or have no decimals.
    """
    recent = [text.strip() for text in above[-_RECENT_ROWS:] if cells.is_number(text)]
    if len(recent) < 3 or last in above or len(last.strip()) >= len(recent[-1]):
        return False
    steps = np.abs(np.diff(np.array([cells.number(text, ".,") for text in (*recent, last)], dtype=float)))
    earlier = steps[:-1][steps[:-1] > 0]
    return not len(earlier) or bool(steps[-1] > _LEAP_IN_STEPS * np.median(earlier))


def _ranges(lines: list[int]) -> str:
    """Such as "7, 12 to 15"."""
    runs = np.split(np.array(lines), np.flatnonzero(np.diff(lines) > 1) + 1)
    return list_first([f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs])
