"""Statistics over the members, for any number of values of each."""

import math
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Statistics = dict[str, NDArray[Any]]  # By the statistic's name, with an entry for each column.

QUANTILES = {"quantile_10": 0.1, "quantile_50": 0.5, "quantile_90": 0.9}
_BLOCK_VALUES = 2**17  # How many values are in memory at once, however many members there are.


def is_number(value: Any) -> bool:
    """True and false count as 1 and 0. A stored number that is not finite is text, and so does not count."""
    return isinstance(value, int | float)


def as_floats(values: Iterable[Any]) -> Floats:
    """The values as an array, with NaN for each that is no number."""
    return np.array([value if is_number(value) else np.nan for value in values], dtype=float)


def describe(matrix: Floats, below: float | None, above: float | None) -> Statistics:
    """The statistics of each column of a matrix with a row for each member. NaN is a member that does not count."""
    count = np.isfinite(matrix).sum(axis=0)
    ordered = np.sort(matrix, axis=0)  # NaN goes last.

    def quantile(share: float) -> Floats:
        """As `numpy.nanquantile` gives it, which loops over the columns in Python."""
        place = share * np.maximum(count - 1, 0)
        lower, upper = (
            np.take_along_axis(ordered, rows.astype(int)[np.newaxis], 0)[0]
            for rows in (np.floor(place), np.ceil(place))
        )
        return lower + (upper - lower) * (place % 1)

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Too few members give NaN.
        found = {
            "count": count,
            "mean": np.nanmean(matrix, axis=0),
            "min": quantile(0),
            "max": quantile(1),
        }
        found |= {name: quantile(share) for name, share in QUANTILES.items()}
        if below is not None:
            found["chance_below"] = (matrix < below).sum(axis=0) / count
        if above is not None:
            found["chance_above"] = (matrix > above).sum(axis=0) / count
        found["sd"] = np.nanstd(matrix, axis=0, ddof=1)  # It is last, since long series may not all fit in one reply.
    return found


class MatrixFile:
    """A matrix with a row for each member. It lies in a file, so only some columns are in memory at a time."""

    def __init__(self, path: Path, width: int) -> None:
        self._path = path
        self._width = width
        self._height = 0

    def add(self, row: Floats) -> None:
        with self._path.open("ab") as file:
            file.write(row.tobytes())
        self._height += 1

    def describe(self, below: float | None, above: float | None) -> Statistics:
        blocks = [describe(block, below, above) for block in self._blocks()]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def _blocks(self) -> Iterator[Floats]:
        block_width = max(_BLOCK_VALUES // self._height, 1)
        with self._path.open("rb", buffering=0) as file:
            for first in range(0, self._width, block_width):
                block = np.empty((self._height, min(block_width, self._width - first)))
                for number, row in enumerate(block):
                    file.seek((number * self._width + first) * block.itemsize)
                    file.readinto(row.data)
                yield block


def as_lists(statistics: Statistics) -> dict[str, list[Any]]:
    """The statistics as JSON values: null where too few members count, and with no digits that are only noise."""
    return {
        name: [plain_number(value, exact=name in ("min", "max")) for value in column.tolist()]
        for name, column in statistics.items()
    }


def plain_number(value: float, *, exact: bool = False) -> float | None:
    if not math.isfinite(value):
        return None
    return value if exact or isinstance(value, int) else float(f"{value:.15g}")


def in_digits(number: float, digits: int) -> str:
    """A rounded number for a picture. A rate such as 15,250 reads better without an exponent."""
    return f"{float(f'{number:.{digits}g}'):,.12g}"
