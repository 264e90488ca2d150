"""The arguments of a sweep, and the members that they stand for."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import attrs

from ..arguments import argument
from ..errors import Code, Failure
from ..results.reader import steps_of
from .sampling import Distribution, sample

TOOL = "run_sweep"
GUIDE = (
    "quantile_10 is the low case: a tenth of the members lie below it. Reservoir engineers call that P90, and "
    "quantile_90 P10. count says how many members a figure rests on. To rank the members, query /members."
)
MEMBERS_MAX = 10_000
VALUES_MAX = 1_000_000  # Of a grid or of samples: the members times the parameters.


@attrs.frozen(kw_only=True)
class Samples:
    """Members that are drawn at random."""

    count: int = attrs.field(validator=attrs.validators.ge(1))
    seed: int = 0
    latin_hypercube: bool = True
    parameters: dict[str, Distribution] = argument("By JSON Pointer into arguments.")


@attrs.frozen(kw_only=True)
class SweepArguments:
    """The arguments of run_sweep."""

    tool: str | None = None
    arguments: dict[str, Any] | None = argument("Shared by all.", default=None)
    members: list[dict[str, Any]] | None = argument("Each overrides top-level arguments.", default=None)
    grid: dict[str, list[Any]] | None = argument(
        'Every combination, such as {"/changes/0/demand_factor": [1, 1.2]}.', default=None
    )
    samples: Samples | None = None
    collect: dict[str, Any] | None = argument(
        "By name: a JSON Pointer to a number or series in each result, or a query_calculation_result selection. "
        "Default: the summary's numbers.",
        default=None,
    )
    keep_results: bool = False
    retry_of: str | None = argument("Alone: a sweep whose unsuccessful members are to run again.", default=None)

    def __attrs_post_init__(self) -> None:
        if self.retry_of is not None:
            given = [value for value in attrs.astuple(self, recurse=False) if value is not None and value is not False]
            if len(given) > 1:
                raise ValueError("retry_of repeats all else of that sweep, so give it alone")
            return
        if self.tool is None:
            raise ValueError("give the tool to run, or retry_of")
        if [self.members, self.grid, self.samples].count(None) != 2:
            raise ValueError("give exactly one of members, grid and samples")
        if not (self.members or self.pointers) or not self.count:
            raise ValueError("a sweep needs at least one member, and a grid or samples at least one parameter")
        _check_pointers(self.pointers)

    @property
    def pointers(self) -> list[str]:
        return list(self.samples.parameters if self.samples else self.grid or ())

    @property
    def count(self) -> int:
        if self.grid:
            return math.prod(map(len, self.grid.values()))
        return self.samples.count if self.samples else len(self.members or ())


@attrs.frozen
class Variant:
    """One member as its caller has described it."""

    parameters: Mapping[str, Any]  # What sets it apart: its overrides, or its value for each pointer.
    arguments: dict[str, Any]


def expand(sweep: SweepArguments) -> Iterator[Variant]:
    """The members in order. In a grid, the last pointer changes fastest."""
    if sweep.count > MEMBERS_MAX:
        count = f"{sweep.count:,}" if sweep.count < 10**15 else "far more"
        raise Failure(Code.TOO_LARGE, f"A sweep has at most {MEMBERS_MAX:,} members, and this one has {count}.")
    if sweep.count * len(sweep.pointers) > VALUES_MAX:
        raise Failure(Code.TOO_LARGE, f"A sweep's members times its parameters can be at most {VALUES_MAX:,}.")
    shared = sweep.arguments or {}
    if sweep.members:
        return (Variant(overrides, shared | overrides) for overrides in sweep.members)
    if samples := sweep.samples:
        columns = [
            sample(distribution, samples.count, samples.seed, pointer, samples.latin_hypercube)
            for pointer, distribution in samples.parameters.items()
        ]
        rows = zip(*columns, strict=True)
    else:
        rows = product(*(sweep.grid or {}).values())
    # Items are added to a list in the order of their indexes, whichever pointer was given first.
    steps = {pointer: steps_of(pointer) for pointer in sweep.pointers}
    order = sorted(steps, key=lambda pointer: [(len(step), step) for step in steps[pointer]])

    def variant(row: tuple[Any, ...]) -> Variant:
        parameters = dict(zip(steps, row, strict=True))
        arguments = shared
        for pointer in order:
            arguments = _with_value(arguments, steps[pointer], parameters[pointer], pointer)
        return Variant(parameters, arguments)

    return map(variant, rows)


def _check_pointers(pointers: list[str]) -> None:
    known = set(pointers)
    for pointer in pointers:
        if not pointer.startswith("/"):
            raise ValueError(f"a parameter is a JSON Pointer into arguments, so write /{pointer:.200}")
        parent = pointer
        while parent := parent.rpartition("/")[0]:
            if parent in known:
                raise ValueError(f"{pointer:.200} lies within {parent:.200}, and both cannot vary")


def _with_value(whole: Any, steps: list[str], value: Any, pointer: str) -> Any:
    """A copy with the value at the steps' end. What is missing on the way is added."""
    if not steps:
        return value
    step, *rest = steps
    if whole is None:
        whole = [] if step.isdecimal() else {}
    if isinstance(whole, dict):
        return whole | {step: _with_value(whole.get(step), rest, value, pointer)}
    if isinstance(whole, list) and step.isdecimal() and len(step) < 10 and int(step) <= len(whole):
        place = int(step)
        item = _with_value(whole[place] if place < len(whole) else None, rest, value, pointer)
        return [*whole[:place], item, *whole[place + 1 :]]
    found = f"a list of {len(whole)} items" if isinstance(whole, list) else "a single value"
    raise Failure(
        Code.INVALID_ARGUMENT, f"{pointer:.200} does not fit the arguments: they have {found} where it has {step:.60}."
    )
