"""Builds the session service. From Python, `open_sessions()` is the way in."""

import secrets
import threading
from collections.abc import Generator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from ..adapters.files.reach import Reach
from ..adapters.resinsight.files import LocalFiles
from ..domain.access import LOCAL, Caller, Role
from ..domain.errors import Code, Failure
from ..domain.services.session_binding import Bindings
from ..domain.services.session_cases import Cases
from ..domain.services.session_checkpoints import Checkpoints
from ..domain.services.sessions import Sessions
from ..domain.sessions.records import Owner
from .bootstrap import App
from .settings import Settings, load

__all__ = ["Checkpoints", "cases_of", "open_sessions"]


@contextmanager
def open_sessions(settings: Settings | None = None, folder: str | Path = ".") -> Generator[Sessions]:
    """The local user's sessions, the same that `forebay serve` shows. On exit every application runs on."""
    settings = settings or load()
    bindings, app = new_bindings(settings), App.open(settings)
    try:
        yield sessions_of(app, bindings, LOCAL, Reach(Path(folder), confined=False))
    finally:
        bindings.close()
        app.close()


def cases_of(sessions: Sessions) -> Cases:
    from ..adapters.resinsight.toolkit import RipsToolkit

    return Cases(sessions, RipsToolkit())


def installed() -> bool:
    return find_spec("rips") is not None


def new_bindings(settings: Settings) -> Bindings:
    if not installed():
        raise Failure(Code.UNAVAILABLE, "ResInsight sessions need rips. Install forebay[resinsight].")
    from ..adapters.resinsight.launcher import Launcher

    launcher = Launcher(
        settings.resinsight_executable,
        settings.home / "resinsight" / "logs",
        settings.resinsight_launch_timeout_seconds,
        settings.resinsight_call_timeout_seconds,
    )
    return Bindings(launcher, LocalFiles(), _new_id, threading.Lock)


def sessions_of(app: App, bindings: Bindings, caller: Caller, reach: Reach) -> Sessions:
    archive = app.settings.home / "resinsight" / "projects" / caller.project
    owner = Owner(caller.project, caller.user, reach.folder.resolve(), archive.resolve(), reach.confined)
    return Sessions(bindings, owner, app.directory.store_for(caller, Role.VIEWER), app.stores.main)


def _new_id() -> str:
    # Short, since every reference repeats three of them; the letter keeps a model from sending one as a number.
    return f"x{secrets.token_hex(6)}"
