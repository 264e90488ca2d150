"""The arguments that the water tools share. Servers import this at start, so it imports nothing heavy."""

from pathlib import Path
from typing import Any

import attrs

from ...domain.arguments import argument, schema

_TEN_YEARS_S = 10 * 366 * 86400


def seconds(description: str = "", default: Any = attrs.NOTHING, minimum: int = 0) -> Any:
    """An argument that is a time within a run, or a length of time."""
    return argument(description, default=default, minimum=minimum, maximum=_TEN_YEARS_S)


def objects(description: str) -> Any:
    """A list of objects whose fields run_simulation's schema spells out. They are checked all the same."""
    items = {"type": "object", "additionalProperties": schema(Any)}
    return attrs.field(default=(), metadata={"schema": {"description": description, "items": items}})


def exactly_one(values: object, *names: str) -> None:
    """Refuse arguments that give none of these alternatives, or several."""
    if sum(getattr(values, name) is not None for name in names) != 1:
        raise ValueError(f"give exactly one of {' and '.join(names)}")


@attrs.frozen(kw_only=True)
class OnNetwork:
    """The arguments of any tool that reads a network."""

    network: Path = argument(".inp file.")


@attrs.frozen(kw_only=True)
class Simulated(OnNetwork):
    """The arguments of any tool that runs a network over time."""

    duration: int | None = seconds("Seconds; 0 is a snapshot.", None)
    report_step_s: int | None = seconds(default=None, minimum=1)
    hydraulic_step_s: int | None = seconds(default=None, minimum=1)
    continue_unbalanced: bool = False


@attrs.frozen(kw_only=True)
class PressureDriven(Simulated):
    """The arguments of a tool whose consumers get less water when their pressure is low."""

    required_pressure_m: float | None = argument("For full demand.", default=None, minimum=1, maximum=1000)


@attrs.frozen(kw_only=True)
class WithEvent(PressureDriven):
    """The arguments of a tool in whose run something happens at a given time."""

    duration: int | None = seconds("Seconds.", None)
    start_s: int = seconds("From the run's start.", 0)
