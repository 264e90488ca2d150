"""The list of jobs."""

from datetime import UTC, datetime
from urllib.parse import urlencode

import attrs
from starlette.responses import Response

from ...domain.jobs.job import OPEN, Status
from ...domain.services.job_queries import SEARCHED_MAX, JobFilter
from . import health
from .visit import Visit

_PAGE_JOBS = 50
_COUNTED_MAX = 1000
_CHOICES: dict[str, tuple[str, tuple[Status, ...] | None]] = {
    "": ("All", None),
    "open": ("Open", OPEN),
    "succeeded": ("Succeeded", (Status.SUCCEEDED,)),
    "failed": ("Failed", (Status.FAILED, Status.TIMED_OUT, Status.INTERRUPTED)),
    "cancelled": ("Cancelled", (Status.CANCELLED,)),
}


def page(visit: Visit) -> Response:
    app, caller = visit.app, visit.caller
    queries = app.jobs.queries
    given = visit.request.query_params
    asked = {name: given.get(name, "").replace("\0", "").strip() for name in ("status", "user", "text", "before")}
    statuses = _CHOICES.get(asked["status"], _CHOICES[""])[1]
    wanted = JobFilter(
        statuses=statuses, user=asked["user"] or None, text=asked["text"], before=asked["before"] or None
    )
    found = queries.browse(caller, wanted, _PAGE_JOBS)
    counts = {
        name: queries.count(caller, attrs.evolve(wanted, statuses=some), _COUNTED_MAX + 1)
        for name, (_, some) in _CHOICES.items()
    }

    def link(**changes: str) -> str:
        values = asked | {"before": ""} | changes
        return f"{visit.base}/?{urlencode({name: value for name, value in values.items() if value})}"

    choices = [
        {
            "words": words,
            "link": link(status=name),
            "count": f"{min(counts[name], _COUNTED_MAX):,}{'+' if counts[name] > _COUNTED_MAX else ''}",
            "is_chosen": some == statuses,
        }
        for name, (words, some) in _CHOICES.items()
    ]
    users = [user.name for user in app.accounts.users() if caller.project in user.roles] if visit.grant.oversees else []
    return visit.page(
        "jobs.html",
        jobs=found.jobs,
        positions=queries.queue_positions(found.jobs),
        now=datetime.now(UTC),
        asked=asked,
        choices=choices,
        users=users,
        searched=SEARCHED_MAX,
        older=found.next_before and link(before=found.next_before),
        newest=link() if asked["before"] else None,
        worker=health.worker(app, caller.project, counts["open"] > 0),
        disk=health.disk(app),
        on_postgres=bool(app.settings.database_url),
    )
