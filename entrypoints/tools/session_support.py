"""What the ResInsight tools share: their common arguments, this process's connections, and the project reply."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import attrs

from ...domain.arguments import argument
from ...domain.results import paging
from ...domain.services.sessions.live import LiveSessions
from ...domain.services.sessions.service import Sessions
from ...domain.sessions.references import ProjectState, SessionContext
from ..bootstrap.sessions import new_live_sessions, sessions_of
from .context import ToolContext
from .definition import Call, NoArguments, Reply, Toolset
from .views import object_view

MAKES_STALE = "Earlier references become stale."
_OBJECTS_COST_MAX = paging.DATA_COST_MAX - 6000  # Leaves room for the rest of a reply.


@attrs.frozen(kw_only=True, slots=False)
class SessionArguments:
    """The argument that names a session."""

    session_id: str


@attrs.frozen(kw_only=True, slots=False)
class ContextArguments:
    """The argument that names the state of the project that the caller has seen."""

    context: SessionContext = argument("From the latest reply.")


class SessionTools:
    """Collects the ResInsight tools, and gives each call its caller's sessions."""

    def __init__(self, context: ToolContext) -> None:
        self.context = context
        self.offered = Toolset("resinsight")
        self._live_sessions: LiveSessions | None = None
        self._lock = threading.Lock()

    def sessions(self, call: Call) -> Sessions:
        app = self.context.app
        with self._lock:  # They are built at first use, since importing rips would slow every server's start.
            self._live_sessions = self._live_sessions or new_live_sessions(app.settings)
        return sessions_of(app, self._live_sessions, self.context.files, call.caller)

    def tool(
        self, description: str, arguments: type = NoArguments, **traits: bool
    ) -> Callable[[Callable[[Any, Sessions, Call], Any]], None]:
        """Offer a function as a tool of its name. It returns a `Reply`, or just the data of one."""

        def offer(function: Callable[[Any, Sessions, Call], Any]) -> None:
            @self.offered.tool(description, arguments, slow=True, **traits)
            @wraps(function)
            def _(given: Any, call: Call) -> Reply:
                found = function(given, self.sessions(call), call)
                return found if isinstance(found, Reply) else Reply("result", found)

        return offer


def project_reply(state: ProjectState, offset: int = 0, /, **more: Any) -> Reply:
    """The project's context, and as many of its objects as fit in a reply."""
    listed = list(state.objects)
    objects = paging.fitting((object_view(state, key) for key in listed[offset:]), _OBJECTS_COST_MAX)
    data = {"context": state.context, "objects": objects, "last_saved_path": state.last_saved_path, **more}
    if offset + len(objects) < len(listed):
        # The reply has no `page`, because a page's hint is to repeat the call, and this call may be a command.
        data["more_objects"] = f"{len(listed)} in all. Call inspect_project with offset={offset + len(objects)}."
    return Reply("result", data)
