"""The tools for ResInsight sessions, connections, projects and checkpoints."""

from typing import Any, Literal

import attrs

from ...domain.arguments import argument
from ...domain.services.sessions.checkpoints import Checkpoints
from ...domain.services.sessions.service import Connected, Sessions
from ...domain.sessions.references import Reference
from ..bootstrap.sessions import installed
from .cases import offer_case_tools
from .context import ToolContext
from .definition import Call, Reply, Tool
from .pages import OffsetArguments, page_reply
from .session_support import MAKES_STALE, ContextArguments, SessionArguments, SessionTools, project_reply
from .views import checkpoint_view, connection_view, object_view, session_view
from .wells import offer_well_tools


@attrs.frozen(kw_only=True, slots=False)
class NameArguments:
    """The argument that gives a new session or checkpoint its name."""

    name: str


@attrs.frozen(kw_only=True, slots=False)
class SessionPageArguments(OffsetArguments, SessionArguments):
    """The arguments that ask for a page of a session's objects or checkpoints."""


@attrs.frozen(kw_only=True)
class AttachArguments(SessionArguments):
    """The arguments of attach_application."""

    port: int = argument("Such as the session's last_port.", minimum=1, maximum=65535)


@attrs.frozen(kw_only=True)
class CloseArguments(SessionArguments):
    """The arguments of close_application."""

    connection_id: str
    action: Literal["detach", "terminate"] = "detach"


@attrs.frozen(kw_only=True)
class OpenArguments(ContextArguments):
    """The arguments of open_project."""

    path: str = argument(".rsp file.")


@attrs.frozen(kw_only=True)
class SaveArguments(ContextArguments):
    """The arguments of save_project."""

    path: str = argument(".rsp file.")
    overwrite: bool = False


@attrs.frozen(kw_only=True)
class ResolveArguments:
    """The arguments of resolve_object."""

    reference: Reference


@attrs.frozen(kw_only=True, slots=False)
class CheckpointArguments(NameArguments, ContextArguments):
    """The arguments of create_checkpoint."""


@attrs.frozen(kw_only=True)
class RestoreArguments(ContextArguments):
    """The arguments of restore_checkpoint."""

    checkpoint_id: str


def session_tools(context: ToolContext) -> list[Tool]:
    """The ResInsight tools. They keep connections in memory, so one process must answer every call."""
    if not installed():
        return []
    tools = SessionTools(context)
    for offer in (
        _offer_connection_tools,
        _offer_project_tools,
        _offer_checkpoint_tools,
        offer_case_tools,
        offer_well_tools,
    ):
        offer(tools)
    return tools.offered.tools


def _offer_connection_tools(tools: SessionTools) -> None:
    @tools.tool("Create a lasting ResInsight session. Then launch or attach an application.", NameArguments)
    def create_session(given: NameArguments, sessions: Sessions, _: Call) -> Any:
        return session_view(sessions.create(given.name), None)

    @tools.tool("Your ResInsight sessions.", OffsetArguments, read_only=True)
    def list_sessions(given: OffsetArguments, sessions: Sessions, _: Call) -> Any:
        return page_reply(
            [session_view(session, sessions.connection_of(session)) for session in sessions.list()], given.offset
        )

    @tools.tool("A ResInsight session and its connection.", SessionArguments, read_only=True)
    def get_session(given: SessionArguments, sessions: Sessions, _: Call) -> Any:
        session = sessions.get(given.session_id)
        return session_view(session, sessions.connection_of(session))

    @tools.tool("Start ResInsight for a session. If the reply is lost, see get_session.", SessionArguments)
    def launch_application(given: SessionArguments, sessions: Sessions, _: Call) -> Any:
        return _connected(sessions.launch(given.session_id))

    @tools.tool(
        "Connect to a running ResInsight. After LOST_CONNECTION or an unknown effect, attach and inspect before you "
        "repeat anything.",
        AttachArguments,
    )
    def attach_application(given: AttachArguments, sessions: Sessions, _: Call) -> Any:
        return _connected(sessions.attach(given.session_id, given.port))

    @tools.tool(
        "detach (default) leaves ResInsight running. terminate ends it unsaved.", CloseArguments, destructive=True
    )
    def close_application(given: CloseArguments, sessions: Sessions, _: Call) -> Any:
        if given.action == "detach":
            return connection_view(sessions.detach(given.session_id, given.connection_id))
        allowed = tools.context.app.settings.resinsight_terminate_attached
        return connection_view(sessions.terminate(given.session_id, given.connection_id, attached_too=allowed))


def _offer_project_tools(tools: SessionTools) -> None:
    @tools.tool(
        "The project's current context and references, to pass on unchanged. A change to the project makes earlier "
        "ones stale.",
        SessionPageArguments,
        read_only=True,
    )
    def inspect_project(given: SessionPageArguments, sessions: Sessions, _: Call) -> Any:
        return project_reply(sessions.inspect(given.session_id), given.offset)

    @tools.tool("Check a reference, and describe its object.", ResolveArguments, read_only=True)
    def resolve_object(given: ResolveArguments, sessions: Sessions, _: Call) -> Any:
        return object_view(sessions.state_of(given.reference), given.reference)

    @tools.tool(
        f"Open a project file, discarding the current project unsaved. {MAKES_STALE}", OpenArguments, destructive=True
    )
    def open_project(given: OpenArguments, sessions: Sessions, _: Call) -> Any:
        return project_reply(sessions.open_project(given.context, given.path))

    @tools.tool(f"Save the project, and check the file. {MAKES_STALE}", SaveArguments, destructive=True)
    def save_project(given: SaveArguments, sessions: Sessions, _: Call) -> Any:
        return project_reply(sessions.save_project(given.context, given.path, overwrite=given.overwrite))

    @tools.tool(f"Discard the project unsaved, leaving an empty one. {MAKES_STALE}", ContextArguments, destructive=True)
    def close_project(given: ContextArguments, sessions: Sessions, _: Call) -> Any:
        return project_reply(sessions.close_project(given.context))


def _offer_checkpoint_tools(tools: SessionTools) -> None:
    @tools.tool(
        f"Save the project as a named checkpoint. Grids and results are not copied. {MAKES_STALE}", CheckpointArguments
    )
    def create_checkpoint(given: CheckpointArguments, sessions: Sessions, _: Call) -> Any:
        done = Checkpoints(sessions).create(given.context, given.name)
        return project_reply(done.state, **checkpoint_view(done.value))

    @tools.tool("The session's checkpoints.", SessionPageArguments, read_only=True)
    def list_checkpoints(given: SessionPageArguments, sessions: Sessions, _: Call) -> Any:
        return page_reply(list(map(checkpoint_view, Checkpoints(sessions).list(given.session_id))), given.offset)

    @tools.tool(
        f"Open a checkpoint, discarding the current project unsaved. {MAKES_STALE}", RestoreArguments, destructive=True
    )
    def restore_checkpoint(given: RestoreArguments, sessions: Sessions, _: Call) -> Any:
        return project_reply(Checkpoints(sessions).restore(given.context, given.checkpoint_id))


def _connected(connected: Connected) -> Reply:
    return project_reply(connected.state, **connection_view(connected.connection))
