"""Connections that give up on a silent server, and errors that name no address or password."""

import select
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow

from ...domain.errors import Effect, StoreFull, Unavailable

PATIENCE_S = 5
OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "connect_timeout": PATIENCE_S,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "client_encoding": "utf8",
    "fallback_application_name": "forebay",
}


class Connection(psycopg.Connection[TupleRow]):
    """A frozen server's kernel still answers keep-alives, so only a deadline of our own notices it."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or PATIENCE_S)
        except psycopg.errors._WaitTimeout:  # pyright: ignore[reportPrivateUsage]
            self.pgconn.finish()
            raise psycopg.OperationalError(f"failed: no answer in {PATIENCE_S} s") from None

    def dropped(self) -> bool:
        """Without a round trip: an idle connection is sent nothing but the news of its end."""
        if self.closed:
            return True
        poller = select.poll()
        poller.register(self.fileno(), select.POLLIN)
        return bool(poller.poll(0))


def pooled(connection: psycopg.Connection[TupleRow]) -> bool:
    """Whether a pooler such as PgBouncer is in between. It greets clients with a process id of its own making."""
    return connection.execute("SELECT pg_backend_pid()").fetchall()[0][0] != connection.info.backend_pid


def patient(url: str) -> psycopg.Connection[TupleRow]:
    """For statements that may take long, such as migrations."""
    return psycopg.connect(_checked(url), **OPTIONS, prepare_threshold=None)


def connect(url: str) -> Connection:
    return Connection.connect(_checked(url), **OPTIONS, prepare_threshold=None)


def _checked(url: str) -> str:
    try:
        conninfo_to_dict(url)
    except psycopg.ProgrammingError:  # Its message quotes the address.
        raise Unavailable("The database's address is malformed. Write postgresql://USER@HOST:PORT/NAME.") from None
    return url


@contextmanager
def translated(effect: Effect = Effect.NOT_APPLIED) -> Generator[None]:
    try:
        yield
    except psycopg.errors.DiskFull:
        raise StoreFull("The database's disk is full. Free some space, then try again.") from None
    except psycopg.errors.InsufficientPrivilege as error:
        reason = error.diag.message_primary
        raise Unavailable(f"PostgreSQL says: {reason}. Forebay's role must own its database.") from None
    except (psycopg.OperationalError, psycopg.InternalError) as error:
        _, found, reason = str(error).partition("\n")[0].rpartition("failed: ")
        reason = reason if found else error.diag.message_primary or "no connection"
        raise Unavailable(f"The database is unavailable ({reason.strip()}). Try again.", effect) from None
