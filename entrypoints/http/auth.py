"""Authenticates HTTP requests, and turns failures into HTTP responses."""

import ipaddress
import json
import logging
import secrets
import time
from typing import Any
from urllib.parse import urlsplit

import anyio
import anyio.to_thread
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ...domain.access import Caller
from ...domain.errors import Code, Failure, Unavailable, WrongSchema
from ..bootstrap.app import App
from ..remote import rpc_error
from ..tools.dispatcher import error_body

WEB_PATH = "/ui"
_CALLER = "forebay.caller"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
_STATUSES = {
    Code.FORBIDDEN: 403,
    Code.NOT_FOUND: 404,
    Code.RESULT_EXPIRED: 410,
    Code.TOO_LARGE: 413,
    Code.UNAVAILABLE: 503,
}
_FOREIGN_MESSAGES = {
    421: "This server does not answer to that name. Its administrator can add the name to ALLOWED_HOSTS.",
    403: "This server does not answer pages of that origin. Its administrator can add it to ALLOWED_ORIGINS.",
}
_LOG_INTERVAL_S = 60.0
_logged_at: dict[str, float] = {}  # By message, on the monotonic clock.
_log = logging.getLogger(__name__)


class AuthMiddleware:
    """Checks every request's Host and Origin, and then its bearer token, before the application sees it."""

    def __init__(self, inner: ASGIApp, app: App) -> None:
        self._inner = inner
        self._app = app
        self._threads = anyio.CapacityLimiter(10)
        names = ("127.0.0.1", "localhost", "[::1]", *app.settings.allowed_hosts)
        hosts = [host for name in names for host in (name, f"{name}:*")]
        origins = [f"{scheme}://{host}" for host in hosts for scheme in ("http", "https")]
        self._security = TransportSecurityMiddleware(
            TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=[*origins, *app.settings.allowed_origins])
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None
        handler = refusal or self._inner
        await handler(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        if not _is_probe(request) and (refusal := await self._security.validate_request(request)):
            return PlainTextResponse(_FOREIGN_MESSAGES[refusal.status_code], refusal.status_code)
        if request.scope["path"] == WEB_PATH or request.scope["path"].startswith(f"{WEB_PATH}/"):
            return None  # The web page takes its own cookie, and no bearer token.
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        secret = secret.strip() if scheme.lower() == "bearer" else ""
        if request.scope["path"] == "/healthz" or (
            request.scope["path"] == "/metrics" and self._is_metrics_token(secret)
        ):
            return None
        try:
            authenticate = self._app.accounts.authenticate
            caller = secret and await anyio.to_thread.run_sync(authenticate, secret, limiter=self._threads)
        except Failure as failure:  # This must not be a 401, which would make a host throw away a good token.
            return failed(request, failure)
        if not caller:
            return failed(request, Failure(Code.FORBIDDEN, "The token is missing, wrong, expired or revoked."), 401)
        request.scope[_CALLER] = caller
        return None

    def _is_metrics_token(self, secret: str) -> bool:
        expected = self._app.settings.metrics_token
        return bool(expected and secrets.compare_digest(secret.encode(), expected.encode()))


def _is_probe(request: Request) -> bool:
    """Whether it asks for health or metrics by IP address, as probes do. Only a name can be rebound by an attacker."""
    if request.scope["path"] not in ("/healthz", "/metrics") or "origin" in request.headers:
        return False
    try:
        ipaddress.ip_address(urlsplit(f"//{request.headers.get('host', '')}").hostname or "")
    except ValueError:
        return False
    return True


def caller_of(request: Any) -> Caller:
    return request.scope[_CALLER]


def is_member(request: Request) -> bool:
    return _CALLER in request.scope


def status_of(failure: Failure) -> int:
    return _STATUSES.get(failure.code, 400)


def failed(request: Request, failure: Failure, status: int | None = None) -> Response:
    if isinstance(failure, Unavailable) and not isinstance(failure, WrongSchema) and not is_member(request):
        # PostgreSQL's reasons name roles and databases, which strangers need not learn.
        _log_outage(failure.message)
        failure = Unavailable("The database is unavailable. Try again; the server's log has the reason.")
    # MCP clients pass on a JSON-RPC error, but not an HTTP status.
    body = rpc_error(failure) if request.scope["path"] == "/mcp" else json.loads(error_body(failure))
    status = status or status_of(failure)
    return JSONResponse(body, status, _HEADERS.get(status))


def _log_outage(message: str) -> None:
    """Log a message at most once a minute, since every request meets the same outage."""
    now = time.monotonic()
    for known, logged_at in list(_logged_at.items()):
        if now - logged_at >= _LOG_INTERVAL_S:
            del _logged_at[known]
    if message not in _logged_at:
        _logged_at[message] = now
        _log.error(message)
