"""The web page of the local user's store, on loopback."""

import secrets
import socket

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from ...domain.errors import Code, Failure
from ..bootstrap.app import App
from .routes import routes
from .sign_in import LinkSessions

_ADDRESS = "127.0.0.1"


class LocalPage:
    """It listens from the moment that it is made, so a link can be opened before `serve` has begun."""

    def __init__(self, app: App, port: int) -> None:
        self._app = app
        self._sessions = LinkSessions()
        # A browser sends a cookie to every port of a host, but only for the cookie's path, which no other server knows.
        self._base = f"/ui-{secrets.token_hex(8)}"
        try:
            self._socket = socket.create_server((_ADDRESS, port))
        except OSError as error:
            message = f"Port {port} cannot be used: {error.strerror}. Leave out --port to get a free one."
            raise Failure(Code.INVALID_ARGUMENT, message) from None

    def new_link(self) -> str:
        port = self._socket.getsockname()[1]
        return f"http://{_ADDRESS}:{port}{self._base}/sign-in?code={self._sessions.new_code()}"

    def serve(self) -> None:
        application = Starlette(
            routes=routes(self._app, self._sessions, self._base),
            middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[_ADDRESS, "localhost"], www_redirect=False)],
            exception_handlers={404: _elsewhere},
        )
        config = uvicorn.Config(application, log_level="warning", access_log=False, timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([self._socket])


def _elsewhere(request: Request, error: Exception) -> Response:
    return PlainTextResponse("Open the link that `forebay ui` has printed. Each start of it has a new address.", 404)
