"""The writes that wait for a person, and that person's answer."""

from starlette.responses import Response

from ...domain.errors import Code, Failure
from ...domain.results import provenance
from ...domain.writes import PREVIEW_LIFETIME, Preview
from .visit import Visit, json_response


def listing(visit: Visit) -> Response:
    return visit.page("approvals.html", previews=visit.app.writes.previews(visit.caller), saved=_saved(visit))


def page(visit: Visit) -> Response:
    preview = _preview(visit)
    return visit.page(
        "approval.html",
        preview=preview,
        saved=_saved(visit),
        expires_at=preview.made_at + PREVIEW_LIFETIME,
        inputs=[(provenance.as_given(file.path, visit.folder), file) for file in preview.request.inputs],
    )


def approve(visit: Visit) -> Response:
    visit.app.writes.approve(visit.caller, _preview(visit).key)
    return json_response({})


def decline(visit: Visit) -> Response:
    visit.app.writes.decline(visit.caller, _preview(visit).key)
    return json_response({})


def _preview(visit: Visit) -> Preview:
    for preview in visit.app.writes.previews(visit.caller):
        if preview.key == visit.part("digest"):
            return preview
    raise Failure(Code.NOT_FOUND, "You have no such write to look at. A preview lasts 24 hours.")


def _saved(visit: Visit) -> dict[str, str]:
    """The job that made each write, by the digest of its preview."""
    return {saved.receipt.digest: saved.receipt.job_id for saved in visit.app.writes.all_saved(visit.caller)}
