"""The web page's routes, and what every one of them checks and sends."""

import logging
from collections.abc import Awaitable, Callable
from pathlib import PurePosixPath
from urllib.parse import parse_qsl, quote

import attrs
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from ...domain.access import RoleTo
from ...domain.errors import Code, Failure, Unavailable
from ..bootstrap.app import App
from ..http.auth import status_of
from . import approval_pages, assets, investigation_pages, job_list, job_page, result_routes, sign_in
from .rendering import render
from .sign_in import LinkSessions, Sessions
from .viewer.answers import Viewer
from .visit import Visit, json_response

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_FORM_BYTES_MAX = 8192
_log = logging.getLogger(__name__)

Endpoint = Callable[[Request], Awaitable[Response]]


def routes(app: App, sessions: Sessions, base: str) -> list[Route]:
    """Every route under the path `base`. The application that takes them must check the Host header."""
    pages = _Pages(app, sessions, base, Viewer(app.jobs.queries))
    # The values of a large network are worth compressing. They stand beside no secret.
    compressed = [Middleware(GZipMiddleware, compresslevel=1)]

    def route(method: str, path: str, answer: Callable[[Visit], Response]) -> Route:
        return Route(base + path, pages.signed_in(answer), methods=[method])

    return [
        route("GET", "", job_list.page),
        route("GET", "/", job_list.page),
        route("GET", "/jobs/{job_id}", job_page.page),
        route("GET", "/jobs/{job_id}/log", job_page.log),
        route("GET", "/jobs/{job_id}/log.txt", job_page.whole_log),
        route("POST", "/jobs/{job_id}/cancel", job_page.cancel),
        route("GET", "/jobs/{job_id}/files/{name:path}", result_routes.file),
        route("GET", "/jobs/{job_id}/pictures/{name:path}", result_routes.picture),
        route("GET", "/jobs/{job_id}/export", result_routes.export),
        Route(base + "/jobs/{job_id}/view", pages.signed_in(result_routes.view), middleware=compressed),
        route("GET", "/approvals", approval_pages.listing),
        route("GET", "/approvals/{digest}", approval_pages.page),
        route("POST", "/approvals/{digest}/approve", approval_pages.approve),
        route("POST", "/approvals/{digest}/decline", approval_pages.decline),
        route("GET", "/investigations", investigation_pages.listing),
        route("GET", "/investigations/{id}", investigation_pages.page),
        route("GET", "/investigations/{id}/report", investigation_pages.download),
        route("GET", "/investigations/{id}/pictures/{sha256}", investigation_pages.picture),
        route("POST", "/sign-out", lambda visit: sign_in.sign_out(sessions, visit.request, base)),
        Route(base + "/sign-in", _with_headers(pages.sign_in), methods=["GET", "POST"]),
        Route(base + "/static/{name}", _with_headers(_static)),
        route("GET", "/{unknown:path}", _no_such_page),
    ]


@attrs.frozen
class _Pages:
    app: App
    sessions: Sessions
    base: str
    viewer: Viewer

    @property
    def _by_link(self) -> bool:
        return isinstance(self.sessions, LinkSessions)

    def signed_in(self, answer: Callable[[Visit], Response]) -> Endpoint:
        return _with_headers(lambda request: run_in_threadpool(self._answer, answer, request))

    async def sign_in(self, request: Request) -> Response:
        """A link's code comes in the address. A token only ever comes in a form, so that no log or history has it."""
        form = await _form(request) if request.method == "POST" else {}
        return await run_in_threadpool(self._sign_in, request, form)

    def _sign_in(self, request: Request, form: dict[str, str]) -> Response:
        asked = form.get("destination", "")
        destination = quote(asked, safe="/?=&%+") if asked.startswith(f"{self.base}/") else f"{self.base}/"
        try:
            if self._by_link and request.method == "GET":
                secret = request.query_params.get("code", "")
            elif not self._by_link and request.method == "POST":
                sign_in.check_origin(request)
                secret = form.get("token", "").strip()
            else:
                return self._sign_in_page(request, destination)
            return sign_in.sign_in(self.sessions, request, secret, self.base, destination)
        except Unavailable as failure:
            return self._outage(request, failure)
        except Failure as failure:
            if self._by_link and self.sessions.caller(sign_in.cookie_of(request)):
                return RedirectResponse(destination, 303)  # The link was clicked a second time.
            return self._sign_in_page(request, destination, failure.message)

    def _answer(self, answer: Callable[[Visit], Response], request: Request) -> Response:
        try:
            visit = self._visit(request)
        except Unavailable as failure:
            return self._outage(request, failure)
        if visit is None:
            query = request.scope["query_string"].decode("latin-1")
            return self._sign_in_page(request, request.scope["path"] + (f"?{query}" if query else ""))
        try:
            if request.method == "POST":
                sign_in.check_origin(request)
                if request.scope["path"] != f"{self.base}/sign-out":  # A browser that has lost its key must get out.
                    sign_in.check_key(request)
            return answer(visit)
        except Unavailable as failure:
            return self._problem(request, failure)
        except Failure as failure:
            if _is_scripted(request):
                return self._problem(request, failure)
            return visit.page("problem.html", status_of(failure), failure=failure)
        except Exception as error:  # A calculation can return anything, and the person should get a plain page.
            _log.exception("page failed")
            message = f"Forebay met an unexpected {type(error).__name__}. The server's log has the details."
            return self._problem(request, Unavailable(message))

    def _visit(self, request: Request) -> Visit | None:
        caller = self.sessions.caller(sign_in.cookie_of(request))
        if caller is None:
            return None
        try:
            grant = self.app.accounts.authorise(caller, RoleTo.READ)
        except Unavailable:
            raise
        except Failure:
            return None  # The membership has ended.
        return Visit(request, caller, grant, self.app, self.viewer, self.base)

    def _sign_in_page(self, request: Request, destination: str, problem: str = "") -> Response:
        if _is_scripted(request):
            return json_response({"error": {"message": "You are signed out. Reload the page."}}, 401)
        values = {"by_link": self._by_link, "destination": destination, "problem": problem}
        return HTMLResponse(render("sign_in.html", base=self.base, caller=None, **values), 401)

    def _outage(self, request: Request, failure: Failure) -> Response:
        """The database's reasons name roles and addresses, which strangers need not learn."""
        _log.error(failure.message)
        return self._problem(request, Unavailable("The database is unavailable. The server's log has the reason."))

    def _problem(self, request: Request, failure: Failure) -> Response:
        """A failure, shown without asking the store for anything more."""
        if _is_scripted(request):
            return json_response({"error": failure.as_json()}, status_of(failure))
        return HTMLResponse(render("problem.html", base=self.base, caller=None, failure=failure), status_of(failure))


def _with_headers(answer: Endpoint) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        response = await answer(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return endpoint


def _is_scripted(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"


async def _form(request: Request) -> dict[str, str]:
    """A form's fields. One that is far too long for a token counts as empty."""
    body = b""
    async for data in request.stream():
        body += data
        if len(body) > _FORM_BYTES_MAX:
            return {}
    return dict(parse_qsl(body.decode("latin-1")))


async def _static(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in assets.static_files():
        return Response(status_code=404)
    return Response(assets.static_files()[name], media_type=assets.MEDIA_TYPES[PurePosixPath(name).suffix])


def _no_such_page(visit: Visit) -> Response:
    raise Failure(Code.NOT_FOUND, "There is no such page.")
