"""How much each parameter moves a collected number."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from ...domain.results.writer import escape
from .statistics import Floats, as_floats, in_digits, is_number, plain_number

_GROUPS = 5  # A parameter with many values is cut into so many groups of equal size.
_LEVELS_MAX = 10  # A parameter with no more values than this has a group for each.


@attrs.frozen
class Parameters:
    """The arguments in which members differ."""

    values: dict[str, list[Any]]  # By JSON Pointer, with a value for each member. None is the tool's default.
    reference: int | None  # The member from which each other differs in one parameter only, if there is one.

    @classmethod
    def of(cls, arguments: Callable[[], Iterable[Mapping[str, Any]]]) -> "Parameters":
        """`arguments()` gives those of each member. They are read twice, so that only what varies is held."""
        members = (dict(_leaves(one, "")) for one in arguments())
        first = next(members)
        varying: dict[str, None] = {}
        for leaves in members:
            varying |= {pointer: None for pointer in first | leaves if first.get(pointer) != leaves.get(pointer)}
        values: dict[str, list[Any]] = {pointer: [] for pointer in varying}
        for one in arguments():
            leaves = dict(_leaves(one, ""))
            for pointer, column in values.items():
                column.append(leaves.get(pointer))
        return cls(values, _reference(values))


def _leaves(value: Any, pointer: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, pointer + escape(key))
    else:
        yield pointer, value


def _reference(values: dict[str, list[Any]]) -> int | None:
    """In a study that changes one parameter at a time, the base case has the commonest value of each."""
    if len(values) < 2:
        return None
    departures = np.sum([_differs_from_commonest(column) for column in values.values()], axis=0)
    return int(departures.argmin()) if departures.min() == 0 and departures.max() == 1 else None


def _differs_from_commonest(column: list[Any]) -> list[bool]:
    counts: dict[Any, int] = {}
    for value in column:
        counts[value] = counts.get(value, 0) + 1
    commonest = max(counts, key=counts.__getitem__)
    return [value != commonest for value in column]


def influence(parameters: Parameters, response: Floats) -> tuple[float, list[dict[str, Any]]]:
    """The reference response, and a record for each parameter, with the largest influence first."""
    counted = np.isfinite(response)
    base = parameters.reference
    if base is not None and not counted[base]:
        return np.nan, []  # Without its base case, such a study shows no parameter's own effect.
    reference = float(response[counted].mean() if base is None else response[base])
    records: list[dict[str, Any]] = []
    for pointer, column in parameters.values.items():
        members = np.flatnonzero(counted).tolist()
        if base is not None:
            members = [member for member in members if member == base or column[member] != column[base]]
        values = [column[member] for member in members]
        if len(set(values)) > 1:
            records.append({"parameter": pointer} | _effect(values, response[members], reference))
    return reference, sorted(records, key=lambda record: -record["largest_change"])


def _effect(values: list[Any], response: Floats, reference: float) -> dict[str, Any]:
    """Low and high go by the response, and not by the parameter."""
    numeric = all(map(is_number, values))
    means = [(float(response[group].mean()), words) for group, words in _groups(values, numeric)]
    (low, low_at), (high, high_at) = min(means), max(means)
    return {
        "low": plain_number(low),
        "high": plain_number(high),
        "low_at": low_at,
        "high_at": high_at,
        "largest_change": plain_number(max(abs(low - reference), abs(high - reference))),
        "rank_correlation": _rank_correlation(as_floats(values), response) if numeric else None,
    }


def _groups(values: list[Any], numeric: bool) -> Iterator[tuple[list[int], str]]:
    """The places of like values, each group with its values in words."""
    by_value: dict[Any, list[int]] = {}
    for place, value in enumerate(values):
        by_value.setdefault(value, []).append(place)
    if not numeric or len(by_value) <= _LEVELS_MAX:
        yield from ((places, _in_words(value)) for value, places in by_value.items())
        return
    # Equal values stay together, or their order would pass for an effect.
    numbers = as_floats(values)
    group_of = (_ranks(numbers) * _GROUPS // len(values)).astype(int)
    for group in np.unique(group_of):
        places = np.flatnonzero(group_of == group)
        yield places.tolist(), f"{in_digits(numbers[places].min(), 4)} to {in_digits(numbers[places].max(), 4)}"


def _in_words(value: Any) -> str:
    if value is None:
        return "default"
    if isinstance(value, bool):
        return str(value).lower()
    if is_number(value):
        return f"{value:.6g}"
    return value.rpartition("/")[2] if value.startswith("/") else value  # A file is known by its name.


def _ranks(numbers: Floats) -> Floats:
    """Ranks from 0, of which equal numbers get the mean."""
    _, which, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts + 1) / 2)[which]


def _rank_correlation(values: Floats, response: Floats) -> float | None:
    """Spearman's coefficient."""
    if np.ptp(response) == 0:
        return None
    return round(float(np.corrcoef(_ranks(values), _ranks(response))[0, 1]), 4)
