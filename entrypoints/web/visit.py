"""One request of a browser that is signed in."""

from typing import Any

import attrs
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ...domain.access import LOCAL, Caller, Grant, RoleTo
from ...domain.results.writer import described
from ..bootstrap.app import App
from .rendering import render
from .sign_in import session_name
from .viewer.answers import Viewer

_REFRESH_HEADER = "Forebay-Refresh"


@attrs.frozen
class Visit:
    """A request with its caller, and the services that answer it."""

    request: Request
    caller: Caller
    grant: Grant
    app: App
    viewer: Viewer
    base: str  # The path under which all pages lie.

    @property
    def folder(self) -> str | None:
        return self.grant.project.folder

    @property
    def is_refresh(self) -> bool:
        """Whether a page that is open already asks for its live parts."""
        return _REFRESH_HEADER in self.request.headers

    def part(self, name: str) -> str:
        """A part of the path."""
        return self.request.path_params[name]

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        may_approve = self.grant.allows(RoleTo.APPROVE)
        previews = self.app.writes.previews(self.caller) if may_approve else []
        shared = {
            "base": self.base,
            "caller": self.caller,
            "session": session_name(self.request),
            "role": self.grant.role,
            "is_team": self.caller != LOCAL,
            "folder": self.folder,
            "may_approve": may_approve,
            "undecided": sum(not (preview.approved_by or preview.declined_by) for preview in previews),
        }
        return HTMLResponse(render(template, **shared, **values), status)


def json_response(value: Any, status: int = 200) -> Response:
    return Response(described(value), status, media_type="application/json")
