"""The HTTP application. It keeps no session, never migrates and never starts a worker.

uvicorn --factory forebay.entrypoints.http.app:create --workers 4
"""

import multiprocessing
import os
import signal
import threading

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp

from ...domain.services.browser_sessions import BrowserSessions
from .. import logs, settings
from ..bootstrap.app import App
from ..mcp.server import build
from ..tools.context import ToolContext
from ..tools.registry import build_dispatcher
from ..web.routes import routes as web_routes
from .auth import WEB_PATH, AuthMiddleware, caller_of
from .cors import with_cors
from .routes import routes


def create(only_process: bool = False) -> ASGIApp:
    """Build the application. With `only_process`, it also offers the tools that keep state in memory."""
    logs.start()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    context = ToolContext(App.open(settings.load(), may_migrate=False), folder=None)
    server = build(context, build_dispatcher(context, long_lived=only_process), lambda ctx: caller_of(ctx.request))
    application = server.streamable_http_app(
        stateless_http=True,
        json_response=True,
        # AuthMiddleware makes this check, for every route.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        custom_starlette_routes=[
            *routes(context),
            *web_routes(context.app, BrowserSessions(context.app.accounts), WEB_PATH),
        ],
    )
    return with_cors(AuthMiddleware(application, context.app), context.app.settings.allowed_origins)


def _end_with_parent() -> None:
    """If uvicorn's main process is killed, this one must not go on holding the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def serve_http(host: str, port: int, workers: int) -> None:
    current = settings.load()
    if host not in ("0.0.0.0", "::"):
        os.environ["FOREBAY_ALLOWED_HOSTS"] = ",".join([*current.allowed_hosts, f"[{host}]" if ":" in host else host])
    # Wrong settings or a wrong schema end the command here, instead of each process again and again.
    context = ToolContext(App.open(current, may_migrate=False), folder=None)
    build_dispatcher(context, long_lived=False)
    context.close()
    uvicorn.run(
        f"{__name__}:create" if workers > 1 else lambda: create(only_process=True),
        factory=True,
        host=host,
        port=port,
        workers=workers,
        log_config=None,
        access_log=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=5,
        timeout_worker_healthcheck=60,
    )
