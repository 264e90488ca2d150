"""Decides whether a new job is let in, and on which terms."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from ..errors import Code, Failure, Unavailable
from .idempotency import digest
from .job import Limits

QUEUE_S = 3600.0


@attrs.frozen
class Terms:
    """What the submitter's settings say about a job. They are stored with it, so later edits do not reach it."""

    limits: Limits
    declaration: str | None = None  # See `declaration_digest`.


def execution_limit_s(*, configured_s: float | None, built_in_s: float | None, general_s: float) -> float:
    """A limit that the settings give this tool comes first, then the tool's own default, then the general limit."""
    return configured_s or built_in_s or general_s


def queue_limit_s(*, configured_s: float | None, own_execution_s: float | None, general_execution_s: float) -> float:
    """A job may wait at least as long as it may run, since it may have to wait for one like itself.

    The administrator's limit for the queue can be shorter than the general execution limit, but not than a tool's own.
    """
    if configured_s is None:
        return max(QUEUE_S, own_execution_s or general_execution_s)
    return max(configured_s, own_execution_s or 0)


def declaration_digest(
    command: Sequence[Any] | None,
    arguments: Mapping[str, Any],
    function: str | None,
    options: Mapping[str, Any] | None = None,
) -> str | None:
    """A digest of what a team's own calculation runs, or None for a built-in tool. These digests are stored.

    `options` are what else is declared of a program. An argument's description changes no run, so it does not count.
    """
    kinds = {name: {**one, "description": None} if isinstance(one, dict) else one for name, one in arguments.items()}
    return digest([command, kinds, function, *([options] if options else [])])[:16] if command or function else None


def check_room(open_jobs: int, open_jobs_max: int, paused: bool) -> None:
    if paused:
        raise Unavailable("The administrator has paused new jobs. Submit again later.")
    if open_jobs >= open_jobs_max:
        raise Failure(
            Code.QUEUE_FULL,
            f"The project already has {open_jobs_max} open jobs. Wait for one to end, or cancel one, "
            "then submit again.",
        )
