"""What a reader of a table does to a query's rows: looks for part of an id, and sorts by any column."""

import re
from typing import Any

import attrs

from .nodes import materialise
from .tables import flat

_INFINITIES = ("Infinity", "-Infinity")


@attrs.frozen
class Arrangement:
    """The default leaves the rows as they are."""

    id_contains: str = ""
    sort_by: str | None = None
    descending: bool = False

    def of(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The rows that are wanted, in order. Those with an empty cell come last."""
        if self.id_contains:
            rows = [row for row in rows if self.id_contains.casefold() in row["id"].casefold()]
        if self.sort_by is None:
            return rows
        cells = [(flat(row).get(self.sort_by), row) for row in rows]
        filled = [(cell, row) for cell, row in cells if not _is_empty(cell)]
        filled.sort(key=lambda pair: _order(pair[0]), reverse=self.descending)
        return [row for _, row in filled] + [row for cell, row in cells if _is_empty(cell)]


def _is_empty(cell: Any) -> bool:
    return cell in (None, "", "NaN")


def _order(cell: Any) -> tuple[bool, float, list[Any]]:
    """Numbers come before text, and P9 before P10."""
    if isinstance(cell, int | float) or cell in _INFINITIES:
        return False, float(cell), []
    pieces = re.split(r"([0-9]{1,18})", str(materialise(cell)).casefold())
    return True, 0, [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


AS_RANKED = Arrangement()
