"""Leads a question about a reservoir's cells to the adapter that reads them. That is imported only then."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...domain.pictures import CellMap
from ...domain.results.captions import Computed
from ...domain.results.selection import Query

if TYPE_CHECKING:
    from ...adapters.flow.cells import Choices


def asks_for_cells(source: Computed, query: Query) -> bool:
    return source.job.request.tool == "run_reservoir_simulation" and query.data_path.rstrip("/") == "/cells"


def readable(sources: Sequence[Computed], query: Query) -> tuple[Sequence[Computed], Query]:
    """Results that hold the table which the query asks for, and the query to put to them."""
    if not asks_for_cells(sources[0], query):
        return sources, query
    from ...adapters.flow.cells import select

    selected = select(sources, query)
    return selected.sources, selected.query


def choices(source: Computed, quantity: str | None) -> "Choices":
    from ...adapters.flow import cells

    return cells.choices(source, quantity)


def cell_map(
    source: Computed, query: Query, bands: Sequence[float] | None, other: Computed | None
) -> tuple[CellMap, list[str]]:
    from ...adapters.flow import cells

    return cells.cell_map(source, query, bands, other)
