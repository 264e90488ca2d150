"""The routes beside /mcp: for probes, for Prometheus and for the command line."""

from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import quote

import attrs
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ...domain.access import RoleTo
from ...domain.arguments import parse
from ...domain.errors import Failure
from ...domain.services.deadlines import silent_worker
from ...domain.writes import describe
from ..exports import export
from ..tools.context import ToolContext
from . import downloads, metrics
from .auth import caller_of, failed, is_member
from .files import receive


@attrs.frozen
class _Download:
    kind: str
    name: str
    format: str | None = None


@attrs.frozen
class _Approval:
    digest: str


def routes(context: ToolContext) -> list[Route]:
    app = context.app

    def health(request: Request) -> Response:
        supervised = app.stores.main.supervised()
        silent = supervised and silent_worker(app.stores.main) is not None
        status = "degraded" if silent else "ok"
        return JSONResponse({"status": status, "worker": supervised and not silent, "paused": app.accounts.paused()})

    def scrape(request: Request) -> Response:
        own = [app.accounts.authorise(caller_of(request), RoleTo.READ).project] if is_member(request) else None
        return Response(metrics.scrape(app, own), media_type=CONTENT_TYPE_LATEST)

    def whoami(request: Request) -> Response:
        caller = caller_of(request)
        role = app.accounts.authorise(caller, RoleTo.READ).role
        return JSONResponse({"user": caller.user, "project": caller.project, "role": role})

    def preview(request: Request) -> Response:
        return JSONResponse({"text": describe(app.writes.pending(caller_of(request), _digest(request)))})

    def approve(request: Request) -> Response:
        app.writes.approve(caller_of(request), _digest(request))
        return JSONResponse({"approved": True})

    def download(request: Request) -> Response:
        asked = parse(_Download, dict(request.query_params))
        made = export(app, caller_of(request), asked.kind, asked.name, asked.format)
        return Response(
            made.content, headers={"Forebay-File-Name": quote(made.name)}, media_type="application/octet-stream"
        )

    return [
        _route("GET", "/approvals", _threaded(preview)),
        _route("POST", "/approvals", _threaded(approve)),
        _route("GET", "/exports", _threaded(download)),
        _route("GET", "/healthz", _threaded(health)),
        _route("GET", "/jobs/{job_id}/files", _threaded(partial(downloads.list_files, app))),
        _route("GET", "/jobs/{job_id}/files/{name:path}", _threaded(partial(downloads.send_file, app))),
        _route("GET", "/jobs/{job_id}/table", _threaded(partial(downloads.send_table, app))),
        _route("GET", "/jobs/{job_id}/values.csv", _threaded(partial(downloads.send_stored_table, app))),
        _route("GET", "/metrics", _threaded(scrape)),
        _route("GET", "/whoami", _threaded(whoami)),
        _route("PUT", "/files", lambda request: receive(context, request)),
        _route("PUT", "/folders", lambda request: receive(context, request, is_folder=True)),
    ]


def _digest(request: Request) -> str:
    return parse(_Approval, dict(request.query_params)).digest


def _threaded(answer: Callable[[Request], Response]) -> Callable[[Request], Awaitable[Response]]:
    return lambda request: run_in_threadpool(answer, request)


def _route(method: str, path: str, answer: Callable[[Request], Awaitable[Response]]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return await answer(request)
        except Failure as failure:
            return failed(request, failure)

    return Route(path, endpoint, methods=[method])
