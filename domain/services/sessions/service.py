"""Sessions, their connections and their projects. Every method either returns or raises `Failure`."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import attrs

from ... import windows_paths
from ...access import RoleTo, role_to_store_file
from ...errors import Code, Effect, Failure
from ...files import FileScope
from ...sessions.connection import Connection, ConnectionState, not_ready
from ...sessions.records import Launch, Owner, Session, checked_name
from ...sessions.references import ProjectObject, ProjectState, Reference, SessionContext, lost_paths
from ..files import lies_within, resolve
from .live import Handles, LiveSession, LiveSessions

if TYPE_CHECKING:
    from ....ports.application import Application
    from ....ports.store import Store

T = TypeVar("T")


@attrs.frozen
class Connected:
    """The outcome of a launch or an attach: the new connection, and the project that it found."""

    connection: Connection
    state: ProjectState


@attrs.frozen
class Mutated(Generic[T]):
    """The outcome of a change: its own value, and the project afterwards with new references."""

    value: T
    state: ProjectState


@attrs.frozen
class Sessions:
    """One owner's ResInsight sessions. It holds no state itself, so a server makes one for each call."""

    live_sessions: LiveSessions
    owner: Owner
    store: Store  # The store of the owner's project.
    main_store: Store

    def create(self, name: str) -> Session:
        self.owner.require(RoleTo.CHANGE_SESSION)
        name = checked_name(name)
        owner = self.owner
        with self.store.transaction() as tx:
            session = Session(self.live_sessions.new_id(), owner.project, owner.user, name, tx.now())
            tx.put(session)
        return session

    def list(self) -> Sequence[Session]:
        """The owner's sessions, newest first."""
        with self.store.transaction() as tx:
            sessions = tx.records(Session, self.owner.project)
        mine = [session for session in sessions if session.user == self.owner.user]
        return sorted(mine, key=lambda session: session.created_at, reverse=True)

    def get(self, session_id: str) -> Session:
        with self.store.transaction() as tx:
            session = tx.record(Session, self.owner.project, session_id)
        if session is None or session.user != self.owner.user:
            raise Failure(Code.NOT_FOUND, f"You have no session {session_id!r:.80}. List or create sessions.")
        return session

    def connection(self, session_id: str) -> Connection | None:
        """The session's latest connection in this process, as last seen. This makes no call."""
        return self.connection_of(self.get(session_id))

    def connection_of(self, session: Session) -> Connection | None:
        """The same, for a session that `get` or `list` has returned."""
        return self.live_sessions.of(session.session_id).connection

    def launch(self, session_id: str) -> Connected:
        self.owner.require(RoleTo.CHANGE_SESSION)
        with self._unconnected(session_id) as live:
            application = self.live_sessions.applications.launch()
            try:
                return self._connect(session_id, live, application, launched=True)
            except Failure as failure:
                endpoint = application.endpoint
                raise Failure(
                    failure.code,
                    f"ResInsight was started as process {endpoint.process.pid} on port {endpoint.port}, with its log "
                    f"in {endpoint.log}, but is not connected. {failure.message}",
                    Effect.UNKNOWN,
                ) from failure

    def attach(self, session_id: str, port: int) -> Connected:
        self.owner.require(RoleTo.CHANGE_SESSION)
        if not 0 < port < 65536:
            raise Failure(Code.INVALID_ARGUMENT, "Give the port that ResInsight listens on, 1 to 65535.")
        with self._unconnected(session_id) as live:
            return self._connect(session_id, live, self.live_sessions.applications.attach(port), launched=False)

    def detach(self, session_id: str, connection_id: str) -> Connection:
        """Let go of the application, which runs on."""
        self.owner.require(RoleTo.CHANGE_SESSION)
        with self._hold(session_id) as live:
            _named_connection(live, connection_id)
            live.retire(ConnectionState.DETACHED)
            return _named_connection(live, connection_id)

    def terminate(self, session_id: str, connection_id: str, *, attached_too: bool = False) -> Connection:
        """End the application, without saving. `attached_too` must never come from a protocol client."""
        self.owner.require(RoleTo.CHANGE_SESSION)
        with self._hold(session_id) as live:
            connection = _named_connection(live, connection_id)
            if not (connection.launched or attached_too):
                raise Failure(
                    Code.FORBIDDEN,
                    "This connection attached to the application and did not launch it, so it may not end it. "
                    "Detach, and let its owner close it.",
                )
            if not live.is_ready():
                raise not_ready(live.connection)
            with live.calling(mutating=True) as application:
                application.terminate()
            live.retire(ConnectionState.TERMINATED)
            return _named_connection(live, connection_id)

    def inspect(self, session_id: str) -> ProjectState:
        with self._hold(session_id) as live:
            return live.observe().state

    def resolve_object(self, reference: Reference) -> ProjectObject:
        return self.state_of(reference).resolve(reference)

    def state_of(self, reference: Reference) -> ProjectState:
        """The project as it is now, if the reference is still good in it."""
        state = self.inspect(reference.context.session_id)
        state.resolve(reference)
        return state

    def open_project(self, context: SessionContext, path: str | Path) -> ProjectState:
        """Discard the current project unsaved, and open a file's."""
        self.owner.require(RoleTo.CHANGE_SESSION)
        files = self.live_sessions.files
        file = self.locate_with_references(path, files.referenced_by_project)

        def check_whole() -> None:
            if not files.is_project(file):
                raise Failure(
                    Code.INVALID_INPUT,
                    f"{file} is not a whole ResInsight project (.rsp), so the current project was kept. "
                    "For a grid file, load a case instead.",
                )

        state = self._open(context, file, check_whole)
        if files.is_writable(file) or state.snapshot.has_lost_paths:
            return state
        # The owner's next Save would go to this file and fail, and a failed save ruins the open project.
        with applied():
            return self._save(state.context, self._new_working_file(), overwrite=False)

    def open_archived(self, context: SessionContext, file: Path, sha256: str) -> ProjectState:
        """Open a copy of a project in the owner's archive, if that still has this hash."""
        self.owner.require(RoleTo.CHANGE_SESSION)
        files = self.live_sessions.files
        file = self.locate_in_use(file)
        working = self._new_working_file()

        def copy_unchanged() -> None:
            if files.sha256(file) != sha256:
                raise Failure(Code.INPUT_CHANGED, f"{file} has changed since it was saved. Open it as a project.")
            files.copy(file, working)

        return self._open(context, file, copy_unchanged, opened=working)

    def save_project(self, context: SessionContext, path: str | Path, *, overwrite: bool = False) -> ProjectState:
        """Save the project, and check that a whole file was written."""
        self.owner.require(RoleTo.CHANGE_SESSION)
        file = self.locate(path)
        replaces = overwrite and self.live_sessions.files.is_file(file)
        self.owner.require(role_to_store_file(overwrite=replaces))
        return self._save(context, file, overwrite=replaces)

    def save_archived(self, context: SessionContext, file: Path) -> ProjectState:
        """Keep the project as a new, read-only file in the owner's archive. The application never learns its name."""
        self.owner.require(RoleTo.CHANGE_SESSION)
        files = self.live_sessions.files
        files.make_folder(file.parent)
        working = self._new_working_file()
        state = self._save(context, working, overwrite=False)
        with applied():
            files.copy(working, file)
            files.protect(file)
        return state

    def close_project(self, context: SessionContext) -> ProjectState:
        """Discard the project unsaved, which leaves an empty one."""
        self.owner.require(RoleTo.CHANGE_SESSION)
        with self._current(context) as (live, _):
            return _command(live, lambda application: application.close_project())

    def mutate_project(
        self,
        context: SessionContext,
        change: Callable[[Handles], T],
        validate: Callable[[T, Handles], None] | None = None,
    ) -> Mutated[T]:
        """Let trusted code change the project. A `Failure` from `change` must state its true effect."""
        self.owner.require(RoleTo.CHANGE_SESSION)
        with self._current(context) as (live, before):
            with _changing(live):
                value = change(before)
            after = live.observe_after_command()
            if validate is not None:
                with live.calling(mutating=True), applied():
                    validate(value, after)
            return Mutated(value, after.state)

    def access_objects(
        self, references: Sequence[Reference], use: Callable[[Handles], T], *, read_only: bool = False
    ) -> T:
        """Let trusted code use objects without adding or removing any, so that references stay valid."""
        if not read_only:
            self.owner.require(RoleTo.CHANGE_SESSION)
        if not references:
            raise Failure(Code.INVALID_ARGUMENT, "Give at least one reference.")
        with self._current(references[0].context) as (live, before):
            for reference in references:
                before.state.resolve(reference)
            with live.calling(mutating=not read_only):
                value = use(attrs.evolve(before, objects={key: before.objects[key] for key in references}))
            # Calls name cases and views by ids, which another object may have taken over in the meantime.
            after = live.observe() if read_only else live.observe_after_command(renew=False)
            if after.state.context != before.state.context:
                raise Failure(
                    Code.STALE_REFERENCE,
                    "The project changed during the call, which may have reached another object. Inspect it.",
                    Effect.NOT_APPLIED if read_only else Effect.APPLIED,
                )
            return value

    def locate(self, path: str | Path) -> Path:
        """The real path of a file that the caller names. On a team server it must be in the project folder."""
        return resolve(self.live_sessions.files, FileScope(self.owner.folder, self.owner.confined), path)

    def locate_with_references(self, path: str | Path, referenced: Callable[[Path], Iterable[Path]]) -> Path:
        """Locate a file for the application to read. On a team server, the files that it leads to are checked too."""
        file = self.locate(path)
        if self.owner.confined and not all(self._may_use(other) for other in referenced(file)):
            raise Failure(
                Code.FORBIDDEN,
                f"{path!s:.300} names a file outside the project folder, itself or through an include or a restart. "
                "Upload all that it needs, and correct its paths.",
            )
        return file

    def locate_in_use(self, path: str | Path) -> Path:
        """The real path of a file that the application or Forebay names. It may also be in the owner's archive."""
        windows_paths.check(self.owner.folder / path, self.owner.folder)
        file = self.live_sessions.files.real(self.owner.folder / path)
        if self.owner.confined and not self._may_use(file):
            raise Failure(Code.FORBIDDEN, f"{path} is outside the project folder. Use a path inside it.")
        return file

    def check_readable(self, file: Path) -> None:
        if not self.live_sessions.files.is_file(file):
            raise Failure(Code.NOT_FOUND, f"There is no readable file {file}. Check the path.")

    def check_target(self, file: Path, *, overwrite: bool) -> None:
        """Refuse a file that cannot be written, or may not be."""
        files = self.live_sessions.files
        if files.is_folder(file) or not files.is_folder(file.parent):
            raise Failure(Code.INVALID_ARGUMENT, f"Cannot save as {file}. Name a file in an existing folder.")
        if not overwrite and files.stamp(file) is not None:
            raise Failure(Code.INVALID_ARGUMENT, f"{file} exists. Choose another path, or set overwrite.")
        if not files.is_writable(file):
            raise Failure(Code.INVALID_ARGUMENT, f"{file} is read-only or cannot be made. Choose another path.")

    def _may_use(self, real_path: Path) -> bool:
        return lies_within(self.live_sessions.files, real_path, [self.owner.folder, self.owner.archive])

    def _new_working_file(self) -> Path:
        """A file to leave as the application's current one, so that its owner's next Save can do no harm."""
        folder = self.owner.archive / "working"
        self.live_sessions.files.make_folder(folder)
        return self.locate_in_use(folder / f"{self.live_sessions.new_id()}.rsp")

    def _open(
        self, context: SessionContext, file: Path, prepare: Callable[[], None], opened: Path | None = None
    ) -> ProjectState:
        files = self.live_sessions.files
        with self._current(context) as (live, before):
            # The application discards its project before it so much as looks at the file.
            self.check_readable(file)
            prepare()
            for grid in files.grids_of_project(file):
                files.check_case(grid)

            def open_file(application: Application) -> None:
                application.open_project(opened or file)
                live.forget_case_stamps()

            state = _command(live, open_file)
        # ResInsight reports no error for a file that it cannot read. It leaves a new, empty project instead.
        if state.snapshot.root != before.state.snapshot.root and not state.objects:
            raise Failure(
                Code.INVALID_INPUT,
                f"ResInsight closed its project and then could not read {file}. The project is now empty.",
                Effect.APPLIED,
            )
        return state

    def _save(self, context: SessionContext, file: Path, *, overwrite: bool) -> ProjectState:
        files = self.live_sessions.files
        with self._current(context) as (live, before):
            if before.state.snapshot.has_lost_paths:
                raise lost_paths("it was not saved: the file would name no grid")
            self.check_target(file, overwrite=overwrite)
            stamp = files.stamp(file)
            put_back = files.remember(file)

            def save(application: Application) -> None:
                application.save_project(file)
                if not files.was_saved(file, stamp):
                    put_back()
                    message = f"ResInsight reported the project saved, but {file} is missing, unchanged or cut short."
                    raise Failure(Code.LOST_CONNECTION, f"{message} It is left as it was before.", Effect.UNKNOWN)
                # Only a case shows its path. In a project of wells or summaries alone, the loss first shows here.
                if files.has_lost_paths(file):
                    put_back()
                    raise lost_paths(f"what it saved named none of them, and {file} is back as it was", Effect.APPLIED)

            state = _command(live, save)
            if state.snapshot != before.state.snapshot:
                return state  # Somebody edited the project meanwhile, so the file may hold either version.
            return live.remember(attrs.evolve(state, last_saved_path=file))

    @contextmanager
    def _hold(self, session_id: str) -> Generator[LiveSession]:
        with self.live_sessions.hold(self.get(session_id).session_id) as live:
            yield live

    @contextmanager
    def _unconnected(self, session_id: str) -> Generator[LiveSession]:
        with self._hold(session_id) as live:
            if live.is_ready() and (connection := live.connection):
                raise Failure(
                    Code.BUSY,
                    f"The session is already connected to port {connection.endpoint.port}. Use or close "
                    f"connection {connection.connection_id}, or create another session.",
                )
            yield live

    @contextmanager
    def _current(self, context: SessionContext) -> Generator[tuple[LiveSession, Handles]]:
        """Hold the session, and refuse to go on unless the context is still the project's current one."""
        with self._hold(context.session_id) as live:
            handles = live.observe()
            handles.state.require(context)
            yield live, handles

    def _connect(self, session_id: str, live: LiveSession, application: Application, launched: bool) -> Connected:
        try:
            self._record(session_id, application, launched)
        except BaseException:
            application.release()
            raise
        state = live.bind(session_id, application, launched=launched)
        return Connected(_named_connection(live, state.context.connection_id), state)

    def _record(self, session_id: str, application: Application, launched: bool) -> None:
        """Store the port as the session's last. On a team server, also keep others off a launched application."""
        owner = self.owner
        port = application.endpoint.port
        process = application.endpoint.process
        if owner.confined:
            mine = Launch(port, process, owner.project, owner.user)
            with self.main_store.transaction() as tx:
                if launched:
                    tx.put(mine)
                elif (known := tx.record(Launch, mine.scope, mine.key)) and known.bars(owner, process):
                    raise Failure(Code.FORBIDDEN, f"Port {port} is someone else's application. Launch your own.")
        with self.store.transaction() as tx:
            tx.lock_project(owner.project)
            if session := tx.record(Session, owner.project, session_id):
                tx.put(attrs.evolve(session, last_port=port))


@contextmanager
def applied() -> Generator[None]:
    """Surround what follows a completed command, so that a failure there does not claim that nothing happened."""
    try:
        yield
    except Failure as failure:
        if failure.effect is not Effect.NOT_APPLIED:
            raise
        raise Failure(failure.code, failure.message, Effect.APPLIED) from failure


@contextmanager
def _changing(live: LiveSession) -> Generator[Application]:
    """Surround a command. If it fails after taking effect, the old references must still become stale."""
    try:
        with live.calling(mutating=True) as application:
            yield application
    except Failure as failure:
        if failure.effect is Effect.APPLIED and live.is_ready():
            live.observe_after_command()
        raise


def _command(live: LiveSession, send: Callable[[Application], None]) -> ProjectState:
    with _changing(live) as application:
        send(application)
    return live.observe_after_command().state


def _named_connection(live: LiveSession, connection_id: str) -> Connection:
    if live.connection is None:
        raise not_ready(None)
    if live.connection.connection_id != connection_id:
        raise Failure(Code.STALE_REFERENCE, "That is not the session's current connection. Get the session.")
    return live.connection
