"""The words on the picture of a selection."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import attrs

from ..jobs.job import Job, Status
from ..labels import label
from .provenance import arguments_of, given_files, without_nulls
from .reader import Result
from .series import BARE

_STATISTICS = {"min": "lowest", "max": "highest", "mean": "mean"}
_ARGUMENTS_COST_MAX = 3000


@attrs.frozen
class Computed:
    """A result, with the job that computed it."""

    job: Job
    result: Result


def quantity_label(quantity: str) -> str:
    """Such as "Pressure (m)" for pressure_m."""
    return str(label(quantity))


def what_is_shown(about: Mapping[str, Any], path: str) -> str:
    """Such as "lowest pressure (m), day 1 00:00 to day 2 00:00", from what an answer says of its values."""
    quantity = about["quantity"]
    words = path.lstrip("/") if quantity == BARE else quantity_label(quantity)
    words = words if words[1:2].isupper() else words[:1].lower() + words[1:]
    if "at" in about:
        return f"{words} at {_time(about['at'])}"
    if "statistic" in about:
        return f"{_STATISTICS[about['statistic']]} {words}, {_time(about['start'])} to {_time(about['end'])}"
    return words


def title(job: Job, shown: str, *, is_difference: bool) -> str:
    """Arguments that list records, such as changes to a model, say which case this is."""
    words = _arguments(job)
    cases = [
        words[name]
        for name, value in job.request.arguments.items()
        if name in words and isinstance(value, list | tuple) and isinstance(next(iter(value), None), Mapping)
    ]
    case = f" with {_clipped(', '.join(cases), 100)}" if cases and not job.sweep else ""
    return f"{_subject(job)}{case}: {'difference in ' if is_difference else ''}{shown}"


def _subject(job: Job) -> str:
    """The job's first input file, or else its tool."""
    inputs = given_files(job.request)
    if job.sweep:  # Its members may each have another file.
        return f"Sweep of {PurePath(inputs[0].path).name if len(inputs) == 1 else job.sweep.tool}"
    return PurePath(inputs[0].path).name if inputs else job.request.tool


def credit(job: Job, other: Job | None = None) -> str:
    """Such as "From job 1a2b3c4d, run_simulation (network town.inp)." `other` is a job that was subtracted."""

    def words(job: Job) -> str:
        if job.sweep:  # Its arguments are too deeply nested for a line of text.
            return f"job {job.id[:8]}, a sweep of {job.sweep.tool} with {job.sweep.count} members"
        arguments = _clipped("; ".join(f"{name} {value}" for name, value in _arguments(job).items()), 140)
        return f"job {job.id[:8]}, {job.request.tool}{f' ({arguments})' if arguments else ''}"

    return f"From {words(job)}{f', less {words(other)}' if other else ''}."


def job_labels(jobs: Sequence[Job]) -> list[str]:
    """For each job, the arguments in which it differs from the others. Failing that, its id."""
    all_arguments = [{"tool": job.request.tool} | _arguments(job) for job in jobs]
    labels = [
        ", ".join(
            value if " " in value or not value[:1].isdigit() else f"{name} {value}"
            for name, value in arguments.items()
            if any(other.get(name) != value for other in all_arguments)
        )
        or _subject(job)
        for job, arguments in zip(jobs, all_arguments, strict=True)
    ]
    starts = [label[:40] for label in labels]  # A legend shows little more.
    return [
        label if starts.count(label[:40]) == 1 else f"job {job.id[:8]}: {label}"
        for job, label in zip(jobs, labels, strict=True)
    ]


def caveat(sources: Sequence[Computed | None]) -> str:
    """A picture leaves its reply behind, so it says itself if a result is partial, or has `sound` false."""
    given = [source for source in sources if source]
    summaries = (source.result.overview()["summary"] for source in given)
    is_unsound = any(isinstance(summary, dict) and summary.get("sound") is False for summary in summaries)
    notes = ["This result is not sound: see its warnings."] if is_unsound else []
    unfinished = [source.job for source in given if source.job.status is not Status.SUCCEEDED]
    return " ".join(notes + [f"Job {job.id[:8]} is {job.status}, so its result is partial." for job in unfinished])


def _arguments(job: Job) -> dict[str, str]:
    names = {file.path.removesuffix("/"): PurePath(file.path).name for file in job.request.inputs}

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return " ".join(f"{name} {text(part)}" for name, part in value.items() if part is not False)
        if isinstance(value, list):
            return ", ".join(map(text, value))
        return f"{value:.10g}" if isinstance(value, float) else names.get(value, str(value))

    arguments = without_nulls(arguments_of(job.request, None, _ARGUMENTS_COST_MAX))
    if job.sweep and "members" in arguments:
        arguments["members"] = job.sweep.count
    return {name: words for name, value in arguments.items() if value is not False and (words := text(value))}


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _time(fields: Mapping[str, Any]) -> str:
    name, number = next(iter(fields.items()))
    label = fields.get("time")
    return label if isinstance(label, str) else f"{number:.10g} {name.partition('_')[2]}".strip()
