"""The arithmetic on blocks of series that the domain, which has no NumPy, cannot do quickly."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...domain.results.series import Block
from ...domain.results.writer import DIFFERENCE_DECIMALS


def as_array(block: Block, first: int = 0, stop: int | None = None) -> NDArray[np.floating]:
    """A block's values from one position up to another, with a row for each series. It may be read-only."""
    values = np.frombuffer(block.data, f"<{block.code}").reshape(block.count, -1)[:, first:stop]
    if block.subtracted:
        subtracted = np.frombuffer(block.subtracted, values.dtype).reshape(block.count, -1)[:, first:stop]
        values = (values.astype(float) - subtracted + np.c_[list(block.offsets)]).round(DIFFERENCE_DECIMALS)
    if not block.terms:
        return values
    factors, shifts = np.array(block.terms).T[:, :, np.newaxis]
    return factors * (np.abs(values) if block.absolute else values) + shifts


def reduce(
    block: Block, first: int, stop: int, statistic: str, weights: Sequence[float]
) -> list[tuple[float, int, bool]]:
    """The `Reduce` of `domain/results/query.py`."""
    values = as_array(block, first, stop)
    rows = np.arange(len(values))
    if statistic == "mean":
        known = ~np.isnan(values)
        has_gaps = np.count_nonzero(known, axis=1) < values.shape[1]
        shares = np.array(weights)
        with np.errstate(invalid="ignore"):
            # A matrix product would start BLAS threads.
            sums = np.einsum("rt,t->r", np.where(known, values, 0) if has_gaps.any() else values, shares)
            found = sums / (np.einsum("rt,t->r", known, shares) if has_gaps.any() else shares.sum())
        places = np.zeros_like(rows)
    else:
        choose, ignored = (np.argmin, np.inf) if statistic == "min" else (np.argmax, -np.inf)
        places = choose(values, axis=1)
        has_gaps = np.isnan(values[rows, places])  # Both functions stop at the first NaN.
        if has_gaps.any():
            places = choose(np.where(np.isnan(values), ignored, values), axis=1)
        found = values[rows, places]
    return list(zip(found.tolist(), (places + first).tolist(), has_gaps.tolist(), strict=True))


def aligned(
    times: Sequence[float], values: NDArray[np.float64], common: NDArray[np.float64], holds: str | None
) -> NDArray[np.float64]:
    """A series' values at other times, and NaN before its start and after its end.

    A value `holds` over the step "before" its time, as a reservoir's rate does, or "after" it. With None it changes
    linearly.
    """
    own = np.array(times, dtype=float)
    following = np.minimum(np.searchsorted(own, common), len(own) - 1)
    if holds == "before":
        found = values[following]
    elif holds == "after":
        found = values[np.searchsorted(own, common, side="right") - 1]
    else:
        found = np.where(own[following] == common, values[following], np.interp(common, own, values))
    return np.where((common < own[0]) | (common > own[-1]), np.nan, found)
