"""Investigations, with their findings, evidence and reports."""

from starlette.responses import Response

from ...domain.errors import Code, Failure
from ...domain.investigations.investigation import check_concluded
from ...domain.results.reader import Image
from ..exports import export
from ..http.downloads import attachment
from . import report
from .result_routes import image_response
from .visit import Visit

_JOBS_MAX = 500


def listing(visit: Visit) -> Response:
    return visit.page("investigations.html", investigations=visit.app.investigations.all(visit.caller))


def page(visit: Visit) -> Response:
    (investigation, now), evidence = visit.app.investigations.look_at(visit.caller, visit.part("id"))
    queries = visit.app.jobs.queries
    jobs, _ = queries.list(visit.caller, None, _JOBS_MAX, 0, investigation.id)
    pictures = f"{visit.base}/investigations/{investigation.id}/pictures"
    return visit.page(
        "investigation.html",
        now=now,
        jobs=jobs,
        positions=queries.queue_positions(jobs),
        job_links={job.id: f"{visit.base}/jobs/{job.id}" for job in jobs},
        pictures={
            one.id: [{"name": kept.file.path, "url": f"{pictures}/{kept.file.sha256}"} for kept in one.pictures]
            for one in evidence
        },
        **report.contents(investigation, evidence, visit.folder),
    )


def download(visit: Visit) -> Response:
    (investigation, _), _ = visit.app.investigations.look_at(visit.caller, visit.part("id"))
    check_concluded(investigation)  # The export would renew the lease of one that is not.
    made = export(visit.app, visit.caller, "report", investigation.id, None)
    return Response(made.content, 200, attachment(made.name, len(made.content)), "application/octet-stream")


def picture(visit: Visit) -> Response:
    _, evidence = visit.app.investigations.look_at(visit.caller, visit.part("id"))
    for kept in (kept for one in evidence for kept in one.pictures):
        if kept.file.sha256 == visit.part("sha256"):
            data = b"".join(visit.app.writes.content(visit.caller, kept.file))
            return image_response(Image(kept.mime_type, data, kept.drawn))
    raise Failure(Code.NOT_FOUND, "The investigation has no such picture.")
