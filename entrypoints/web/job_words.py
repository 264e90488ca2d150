"""What a job is, in words."""

from functools import cache
from pathlib import PurePath
from typing import Any

import attrs

from ...domain.arguments import plain
from ...domain.jobs.job import Job, Request, Status
from ...domain.labels import label
from ...domain.results import provenance
from ...domain.sweeps import design
from ..bootstrap import catalogue
from .figures import text

STATUS_WORDS = {
    Status.QUEUED: "Queued",
    Status.RUNNING: "Running",
    Status.CANCEL_REQUESTED: "Stopping",
    Status.SUCCEEDED: "Succeeded",
    Status.FAILED: "Failed",
    Status.CANCELLED: "Cancelled",
    Status.TIMED_OUT: "Timed out",
    Status.INTERRUPTED: "Interrupted",
}
_NAMED_FILES_MAX = 20
_LINE_COST_MAX = 3000
_LINE_CHARACTERS_MAX = 160


def tool_words(tool: str) -> str:
    """Such as "Fire flow" for analyze_fire_flow."""
    return label(tool.removeprefix("run_").removeprefix("analyze_")).words


def title(job: Job) -> str:
    """Such as "Simulation · town.inp"."""
    return " · ".join(filter(None, [_kind(job), _subject(job)]))


def among_others(job: Job, folder: str | None) -> str:
    """A job in a narrow list of ones that are much alike, with what tells them apart first."""
    return " · ".join(filter(None, [_subject(job), case(job, folder), _kind(job), job.id[:8]]))


def case(job: Job, folder: str | None) -> str:
    """What sets a job apart from others with its title: the arguments that its caller chose."""
    if job.sweep:
        return f"{job.sweep.count:,} members"
    paths = [provenance.as_given(file.path, folder) for file in job.request.inputs[:_NAMED_FILES_MAX]]
    shown = {
        name: PurePath(value).name if value in paths else value
        for name, value in chosen_arguments(job.request, folder, _LINE_COST_MAX).items()
        if value not in paths[:1]
    }
    line = text(shown) if shown else ""
    return line if len(line) <= _LINE_CHARACTERS_MAX else f"{line[: _LINE_CHARACTERS_MAX - 1]}…"


def _kind(job: Job) -> str:
    return f"Sweep of {tool_words(job.sweep.tool).lower()}" if job.sweep else tool_words(job.request.tool)


def _subject(job: Job) -> str:
    inputs = provenance.given_files(job.request)
    return PurePath(provenance.as_given(inputs[0].path, None)).name if inputs else ""


def chosen_arguments(request: Request, folder: str | None, budget: int) -> dict[str, Any]:
    """A request's arguments, without those that have their default."""
    defaults = _defaults().get(request.tool, {})
    arguments = provenance.without_nulls(provenance.arguments_of(request, folder, budget))
    chosen = {name: _without_unset(value) for name, value in arguments.items() if value != defaults.get(name)}
    if request.tool == design.TOOL and isinstance(shared := chosen.get("arguments"), dict):
        chosen["arguments"] = _with_duration_in_words(chosen.get("tool", ""), shared)
    return _with_duration_in_words(request.tool, chosen)


def _with_duration_in_words(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Its name states no unit. In Forebay's own calculations it is seconds, but in a team's it may be anything."""
    if tool in _defaults() and type(arguments.get("duration")) is int:
        return arguments | {"duration": text(arguments["duration"], "s")}
    return arguments


def _without_unset(value: Any) -> Any:
    """In a list of records, such as changes to a model, each record has every switch, and most are off."""
    if not (isinstance(value, list) and all(isinstance(record, dict) for record in value)):
        return value
    return [{name: part for name, part in record.items() if part is not False} for record in value]


@cache
def _defaults() -> dict[str, dict[str, Any]]:
    """By tool and argument. A team's own calculations are left out, since the page never imports their code."""
    return {
        calculation.name: {
            field.name: plain(field.default)
            for field in attrs.fields(calculation.arguments)
            if isinstance(field.default, str | int | float | tuple)
        }
        for calculation in catalogue.built_in()
    }
