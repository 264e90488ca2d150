"""The SQLite store: one file in WAL mode, with synced commits."""

import json
import re
import sqlite3
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from ...domain.errors import Effect, StoreFull, Unavailable
from ...domain.jobs.job import Job, Status
from ..sql.migrations import Migration, Migrations
from ..sql.statements import Rows, SqlTransaction
from ..system import broadcast, locks
from .file_identity import FileIdentity
from .supervisor_lock import FileSupervision

MIGRATIONS = Migrations(Path(__file__).with_name("migrations"))
_BUSY_TIMEOUT_S = 10.0
_LOCKED = "The store cannot be used just now (database is locked). Try again."


class SqliteStore:
    """The store port on a SQLite file. SQLite admits one writer at a time, which stands in for every lock."""

    def __init__(self, file: Path, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._file = file
        self._clock = clock
        self._listeners_folder = file.with_suffix(".hints")
        self._supervisor_file = file.with_suffix(".supervisor")
        self._writer_file = file.with_suffix(".writer")
        self._identity = FileIdentity()
        self._idle: list[sqlite3.Connection] = []

    def migrate(self) -> int:
        """Bring the file to today's format, wholly or not at all. Returns how many steps that took."""
        with locks.holding(self._file.with_suffix(".migration")), self._connection() as connection:
            version = _version(connection)
            pending = MIGRATIONS.pending(version)
            if pending:
                with self._turn_to_write():
                    if version == 0:  # Full auto-vacuum shrinks the file as results expire.
                        for pragma in ("page_size = 8192", "auto_vacuum = FULL", "journal_mode = WAL"):
                            _execute(connection, f"PRAGMA {pragma}")
                    _upgrade(connection, pending)
                self._remember_files(connection)
            return len(pending)

    def check_schema(self) -> None:
        with self._connection() as connection:
            MIGRATIONS.check(_version(connection))

    @contextmanager
    def transaction(self) -> Generator["_Transaction"]:
        with ExitStack() as until_the_end, self._connection() as connection:
            tx = _Transaction(connection, self._clock, lambda: until_the_end.enter_context(self._turn_to_write()))
            yield tx
            if connection.in_transaction:
                with _translated(Effect.UNKNOWN):
                    connection.execute("COMMIT")
                self._identity.check(Effect.UNKNOWN)  # Nothing is acknowledged that went into a file with no name.
        if tx.announced:
            broadcast.send(self._listeners_folder, [f"{job.id} {job.status}" for job in tx.announced])

    def listen(self, hear: Callable[[str, Status], None]) -> Callable[[], None]:
        def relay(line: str) -> None:
            job_id, status = line.split()
            hear(job_id, Status(status))

        return broadcast.listen(self._listeners_folder, relay)

    def supervision(self) -> FileSupervision:
        return FileSupervision(self._supervisor_file)

    def supervised(self) -> bool:
        return locks.is_held(self._supervisor_file)

    def reclaim(self) -> None:
        # The file shrinks at a checkpoint. A checkpoint gives way to a reader, so it gets a few tries.
        with self._connection() as connection:
            for _ in range(20):
                with self._turn_to_write():
                    blocked, _, _ = _execute(connection, "PRAGMA wal_checkpoint(TRUNCATE)")[0]
                if not blocked:
                    return
                time.sleep(0.005)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        self._identity.forget()

    @contextmanager
    def _turn_to_write(self) -> Generator[None]:
        """Keep every other connection from writing or checkpointing.

        SQLite before 3.51.3 can lose a commit if one connection checkpoints while another writes ("The WAL-Reset Bug"
        in sqlite.org/wal.html). Its own lock does not cover the checkpoint that follows a commit, and this one does.
        """
        try:
            file = locks.LockFile(self._writer_file, "a")
        except OSError as error:
            raise Unavailable(f"The store cannot be used just now ({error}). Try again.") from error
        with file:
            for _ in _attempts():
                if locks.try_lock(file):
                    yield
                    return
        raise Unavailable(_LOCKED)

    @contextmanager
    def _connection(self) -> Generator[sqlite3.Connection]:
        self._identity.check(Effect.NOT_APPLIED)
        with _translated(Effect.NOT_APPLIED):
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            finally:
                connection.rollback()
                self._idle.append(connection)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._file, timeout=0, isolation_level=None, check_same_thread=False)
        for pragma in (
            "synchronous = FULL",
            "fullfsync = ON",
            "secure_delete = OFF",
            "journal_size_limit = 8388608",
        ):
            _execute(connection, f"PRAGMA {pragma}")
        self._remember_files(connection)
        return connection

    def _remember_files(self, connection: sqlite3.Connection) -> None:
        self._identity.remember(self._file)
        _version(connection)  # A read opens the write-ahead log, and SQLite then keeps it while the connection lasts.
        if _execute(connection, "PRAGMA journal_mode") == [("wal",)]:
            self._identity.remember(Path(f"{self._file.resolve()}-wal"))


class _Transaction(SqlTransaction):
    def __init__(
        self, connection: sqlite3.Connection, clock: Callable[[], datetime], take_turn: Callable[[], None]
    ) -> None:
        self._connection = connection
        self._take_turn = take_turn
        self._has_turn = False
        self._clock = clock
        self.announced: list[Job] = []

    def now(self) -> datetime:
        return self._clock()

    def lock_project(self, project: str) -> None:
        self._begin()

    def announce(self, job: Job) -> None:
        self.announced.append(job)

    def _begin(self) -> None:
        if not self._has_turn:
            self._take_turn()
            self._has_turn = True
        if not self._connection.in_transaction:
            _execute(self._connection, "BEGIN IMMEDIATE")

    def _read(self, statement: str, *values: object) -> Rows:
        return _execute(self._connection, statement, *values)

    def _lock(self, query: str, *values: str, wait: bool) -> Rows:
        self._begin()
        return self._read(query, *values)

    def _write(self, statement: str, *values: object) -> None:
        self._begin()
        self._read(statement, *values)


def _upgrade(connection: sqlite3.Connection, pending: list[Migration]) -> None:
    connection.create_function("hashes_in", 1, _hashes_in)
    _execute(connection, "BEGIN IMMEDIATE")
    for migration in pending:
        try:
            for statement in _statements(migration.script):  # `executescript` would commit what came before.
                connection.execute(statement)
        except sqlite3.DatabaseError as error:
            raise migration.failure(error) from error
    connection.execute(f"PRAGMA user_version = {pending[-1].version}")
    connection.execute("COMMIT")


def _hashes_in(body: str) -> str:
    """The SHA-256 hashes in a stored body, as a JSON list. SQLite has no regular expressions of its own."""
    return json.dumps(re.findall(r'"([0-9a-f]{64})"', body))


def _statements(script: str) -> Iterator[str]:
    statement = ""
    for part in script.split(";"):
        statement += f"{part};"
        if sqlite3.complete_statement(statement):  # A semicolon in a comment or a string ends no statement.
            yield statement
            statement = ""


def _version(connection: sqlite3.Connection) -> int:
    return _execute(connection, "PRAGMA user_version")[0][0]


def _execute(connection: sqlite3.Connection, statement: str, *values: object) -> Rows:
    """Run a statement, and retry it while another connection is in the way."""
    for _ in _attempts():
        try:
            return connection.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:  # The low byte is the primary code.
                raise
    raise Unavailable(_LOCKED)


def _attempts() -> Iterator[None]:
    """Yield at once, and then after short pauses, until the time to wait for the store is up.

    SQLite's own busy handler backs off to 100 ms, and so would lose every turn to a worker that stores a large result.
    """
    deadline = time.monotonic() + _BUSY_TIMEOUT_S
    pause_s = 0.0001
    yield
    while time.monotonic() < deadline:
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.002)
        yield


@contextmanager
def _translated(effect: Effect) -> Generator[None]:
    """Turn trouble with the file into `Unavailable`. The other errors of SQLite are bugs, and pass unchanged."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.OperationalError, sqlite3.DatabaseError):
            raise
        if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
            raise StoreFull("The store's disk is full. Free some space, then try again.") from error
        raise Unavailable(f"The store cannot be used just now ({error}). Try again.", effect) from error
