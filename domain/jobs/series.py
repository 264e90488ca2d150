"""The fast way to return many series of one length."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs


@attrs.frozen
class SeriesTable:
    """In a result this reads as `{id: {column: [numbers]}}`, kept to seven significant digits.

    Each column is a NumPy array with a row for each id.
    """

    ids: Sequence[str]
    columns: Mapping[str, Any]
