"""The arguments that the water tools share. Servers import this at start, so it imports nothing heavy."""

from pathlib import Path
from typing import Any

import attrs

from ...domain.arguments import argument, schema
from .network.change import Change

_TEN_YEARS_S = 10 * 366 * 86400


def seconds(description: str = "", default: Any = attrs.NOTHING, minimum: int = 0) -> Any:
    """An argument that is a time within a run, or a length of time."""
    return argument(description, default=default, minimum=minimum, maximum=_TEN_YEARS_S)


def like_changes(*listed: str) -> Any:
    """The changes of a tool other than run_simulation, whose schema explains them. All fields are taken and checked.

    To keep the list of tools short, the schema has the fields without their descriptions, or only those `listed`.
    """
    fields = {
        name: {keyword: value for keyword, value in field.items() if keyword != "description"}
        for name, field in schema(Change)["properties"].items()
        if name in listed or not listed
    }
    description = "As in run_simulation, with any of its fields." if listed else "As in run_simulation."
    items = {"type": "object", "properties": fields}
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

    duration: int | None = seconds("Seconds; 0 is a snapshot. Default: the file's.", None)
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

    duration: int | None = seconds("Seconds. Default: enough for the event and the recovery.", None)
    start_s: int = seconds("When it begins, from the run's start.", 0)
