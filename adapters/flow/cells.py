"""The table /cells of a run. It is too large to store twice, so the part that is asked for is made from the files."""

import re
from collections.abc import Generator, Sequence
from contextlib import contextmanager

import attrs
import numpy as np
from numpy.typing import NDArray

from ...domain.errors import Code, Failure
from ...domain.jobs.series import Axis, SeriesTable
from ...domain.pictures import CellMap
from ...domain.results import captions
from ...domain.results.captions import Computed
from ...domain.results.curves import check_size
from ...domain.results.nodes import materialise
from ...domain.results.query import answer
from ...domain.results.reader import Result
from ...domain.results.selection import Query
from ...domain.results.times import Timeline
from ..system.arrays import reduce
from .grid import Grid
from .records import UNREADABLE
from .restart_files import RestartStep

CELLS_MAX = 250_000  # For one question.

_LAYER = re.compile(r"(?:layer|k)?[\s_=]*(\d{1,6})", re.IGNORECASE)
_CELL = re.compile(r"(\d{1,6}),(\d{1,6}),(\d{1,6})")


@attrs.frozen
class Selected:
    """The cells that a query chooses, as results that the query can be put to."""

    query: Query
    sources: list[Computed]
    grid: Grid  # That of the first job.
    cells: dict[str, int]  # By id.
    steps: list[RestartStep]  # Empty for a static property.


@attrs.frozen
class Choices:
    """What a map of a run's cells can show."""

    quantities: list[str]
    quantity: str  # The one that was asked for, or else the pressure or the first.
    layers: list[str]  # Those that have an active cell, as groups.
    timeline: Timeline | None  # The quantity's restart steps, unless it is static.


def choices(source: Computed, asked: str | None) -> Choices:
    with _written_whole():
        grid = Grid(source.result)
        names = grid.properties
        quantity = (asked or ("PRESSURE" if "PRESSURE" in names else next(iter(names), ""))).upper()
        steps = grid.steps_with(quantity)
        layers = np.unique(grid.active // (grid.shape[0] * grid.shape[1])).tolist()
        timeline = Timeline(_axis(grid, steps)) if steps else None
    return Choices(names, quantity, [f"layer {layer + 1}" for layer in layers], timeline)


def select(sources: Sequence[Computed], query: Query, *, for_a_map: bool = False) -> Selected:
    """Several jobs must have the same grid and units, and the dates that are asked for."""
    with _written_whole():
        return _select(sources, attrs.evolve(query, quantity=query.quantity and query.quantity.upper()), for_a_map)


@contextmanager
def _written_whole() -> Generator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise Failure(Code.NOT_FOUND, f"The job's grid or properties were not written whole ({error}).") from None


def _select(sources: Sequence[Computed], query: Query, for_a_map: bool) -> Selected:
    grids = [Grid(source.result) for source in sources]
    first = grids[0]
    steps = first.steps_with(query.quantity)
    quantity = query.quantity
    assert quantity
    if not steps:
        query = attrs.evolve(query, at=0, start=None, end=None, statistic=None)
    elif for_a_map and query.at is None and not query.statistic:
        window = Timeline(_axis(first, steps)).window(query.start, query.end)
        query = attrs.evolve(query, at=steps[window.last].day, start=None, end=None)
    if for_a_map and query.group is None:  # The first layer that has an active cell.
        query = attrs.evolve(query, group=f"layer {first.active[0] // (first.shape[0] * first.shape[1]) + 1}")
    places = _chosen(first, query)
    ids = [_id(first, cell) for cell in first.active[places].tolist()]
    steps = _asked_for(first, steps, query)

    made: list[Computed] = []
    for source, grid in zip(sources, grids, strict=True):
        own_steps = steps if grid is first else _matching_steps(source, grid, first, steps, query)
        check_size(len(places) * len(own_steps))
        values = np.stack([grid.values(quantity, step)[places] for step in own_steps or [None]], axis=1)
        table = SeriesTable(ids, {quantity: values}, axis=_axis(grid, own_steps))
        told = {key: materialise(source.result.get(key, empty)) for key, empty in (("summary", {}), ("warnings", []))}
        result = Result.of(told | {"cells": table, "units": {"/cells": grid.unit_of(quantity)}})
        made.append(Computed(source.job, result))
    cells = dict(zip(ids, first.active[places].tolist(), strict=True))
    return Selected(attrs.evolve(query, group=None, ids=query.ids and tuple(ids)), made, first, cells, steps)


def _axis(grid: Grid, steps: Sequence[RestartStep]) -> Axis:
    return Axis([step.day for step in steps] or [0], "days", start=grid.start)


def _asked_for(grid: Grid, steps: list[RestartStep], query: Query) -> list[RestartStep]:
    if not steps or query.at is None:
        return steps
    return [steps[Timeline(_axis(grid, steps)).moment(query.at).first]]


def _matching_steps(
    source: Computed, grid: Grid, first: Grid, wanted: list[RestartStep], query: Query
) -> list[RestartStep]:
    def refused(difference: str) -> Failure:
        return Failure(Code.INVALID_ARGUMENT, f"Job {source.job.id} has {difference}, so the cells cannot be compared.")

    if grid.units != first.units:
        raise refused(f"{grid.units} units, and not {first.units}")
    if not grid.has_cells_of(first):
        raise refused("another grid, or other active cells")
    if grid.start != first.start:
        raise refused(f"the START {grid.start}, and not {first.start}")
    steps = grid.steps_with(query.quantity)
    timeline = Timeline(_axis(first, wanted))
    dates = [timeline.words(step.day) for step in wanted]
    if query.at is not None:
        steps = [step for step in steps if timeline.words(step.day) in dates]
    if [timeline.words(step.day) for step in steps] != dates:
        raise refused(f"no restart step on {dates[0]}" if len(dates) == 1 else "its restart steps on other dates")
    return steps


def _id(grid: Grid, cell: int) -> str:
    row, i = divmod(cell, grid.shape[0])
    k, j = divmod(row, grid.shape[1])
    return f"{i + 1},{j + 1},{k + 1}"


def _chosen(grid: Grid, query: Query) -> NDArray[np.intp]:
    """The places of the chosen cells among the active ones."""
    nx, ny, nz = grid.shape
    is_chosen = np.ones(len(grid.active), bool)
    if query.group is not None:
        layer = _LAYER.fullmatch(query.group.strip())
        if layer is None or not 1 <= int(layer[1]) <= nz:
            raise Failure(Code.INVALID_ARGUMENT, f'The groups of /cells are "layer 1" to "layer {nz}".')
        is_chosen &= grid.active // (nx * ny) == int(layer[1]) - 1
    if query.ids is not None:
        is_chosen &= np.isin(grid.active, [_active_cell(grid, name) for name in query.ids])
    places = np.flatnonzero(is_chosen)
    if not len(places):
        raise Failure(Code.NOT_FOUND, f"{query.group} has no active cell{' among those ids' if query.ids else ''}.")
    if len(places) > CELLS_MAX:
        raise Failure(
            Code.TOO_LARGE, f"That is {len(places):,} cells, and the most is {CELLS_MAX:,}. Give a group or ids."
        )
    return places


def _active_cell(grid: Grid, name: str) -> int:
    found = _CELL.fullmatch(name.replace(" ", ""))
    indexes = [int(part) - 1 for part in found.groups()] if found else [-1] * 3
    if not all(0 <= index < size for index, size in zip(indexes, grid.shape, strict=True)):
        last = ",".join(map(str, grid.shape))
        raise Failure(Code.NOT_FOUND, f'/cells has no {name!r:.60}. Its ids are I,J,K, from "1,1,1" to "{last}".')
    cell = int(np.ravel_multi_index(indexes, grid.shape, order="F"))
    if cell not in grid.active:
        raise Failure(Code.NOT_FOUND, f"The cell {name} is inactive, so it has no values.")
    return cell


def cell_map(
    source: Computed, query: Query, bands: Sequence[float] | None, other: Computed | None
) -> tuple[CellMap, list[str]]:
    """The map of one layer, and its warnings."""
    selected = select([source, *([other] if other else [])], query, for_a_map=True)
    grid, query = selected.grid, selected.query
    own, *subtracted = selected.sources
    found = answer(own.result, query, reduce, subtracted[0].result if subtracted else None)
    shown = {row["id"]: row["value"] for row in query.page(found.rows)}
    nx, ny, nz = grid.shape
    layer = next(iter(selected.cells.values())) // (nx * ny)
    cells = grid.active[grid.active // (nx * ny) == layer]
    what = captions.what_is_shown(found.about, "") if selected.steps else str(query.quantity)
    notes = [captions.caveat([source, other])]
    if inactive := nx * ny - len(cells):
        notes.append(f"Inactive cells are left blank: {inactive:,}.")
    if len(shown) < len(cells):
        notes.append(f"{len(shown):,} of {len(cells):,} cells are chosen, and the rest are grey.")
    heads = grid.well_heads(selected.steps[-1]) if selected.steps else {}
    head_cells = np.array([(layer * ny + j) * nx + i for i, j in heads.values()], np.intp)
    notes += ["Dots are well heads." if heads else "", captions.credit(source.job, other and other.job)]
    unit = grid.unit_of(str(query.quantity))
    picture = CellMap(
        title=captions.title(source.job, f"{what}, layer {layer + 1} of {nz}", is_difference=other is not None),
        label=f"{query.quantity} ({unit})" if unit else str(query.quantity),
        outlines=grid.outlines(cells),
        values=[shown.get(_id(grid, cell)) for cell in cells.tolist()],
        length_unit=grid.length_unit,
        is_difference=other is not None,
        bands=sorted(set(bands or ())),
        points=dict(zip(heads, grid.outlines(head_cells).mean(axis=1).tolist(), strict=True)),
        note=" ".join(filter(None, notes)),
    )
    return picture, found.warnings
