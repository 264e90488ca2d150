"""Connections to PostgreSQL, a deadline for their answers, and errors that name no address or password."""

import os
import selectors
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, timeout_from_conninfo
from psycopg.rows import TupleRow

from ...domain.errors import Effect, StoreFull, Unavailable
from .watchdog import Watchdog

Connection = psycopg.Connection[TupleRow]

TIMEOUT_S = 5
_DEFAULTS = {  # An address may say otherwise.
    "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", TIMEOUT_S),
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "fallback_application_name": "forebay",
}

# Within `with deadline(connection)`, the server must answer in time. Migrations and VACUUM go without.
deadline = Watchdog(TIMEOUT_S).watching


def connect(url: str) -> Connection:
    """A connection outside the pool. It prepares no statement, so it is safe behind a pooler."""
    return psycopg.connect(**options(url), prepare_threshold=None)


# Unlike the default one, neither of these needs a descriptor of its own. Windows has only the second.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def options(url: str) -> dict[str, Any]:
    """The arguments with which psycopg connects to an address."""
    try:
        parameters = _DEFAULTS | conninfo_to_dict(url)
        timeout_s = timeout_from_conninfo(parameters)
    except psycopg.ProgrammingError:  # Its message quotes the address.
        raise Unavailable("The database's address is malformed. Write postgresql://USER@HOST:PORT/NAME.") from None
    return parameters | {"connect_timeout": timeout_s, "client_encoding": "utf8", "autocommit": True}


def is_dropped(connection: Connection) -> bool:
    """Whether an idle connection has ended. That takes no round trip, because the server sends it nothing else."""
    if connection.closed:
        return True
    with _Selector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))


def is_behind_pooler(connection: Connection) -> bool:
    """Whether a pooler such as PgBouncer is in between. It greets clients with a process id of its own making."""
    return connection.execute("SELECT pg_backend_pid()").fetchall()[0][0] != connection.info.backend_pid


@contextmanager
def translated(effect: Effect = Effect.NOT_APPLIED) -> Generator[None]:
    """Turn trouble with the database into `Unavailable`. Other errors of psycopg are bugs, and pass unchanged."""
    try:
        yield
    except psycopg.errors.DiskFull:
        raise StoreFull("The database's disk is full. Free some space, then try again.") from None
    except psycopg.errors.InsufficientPrivilege as error:
        reason = error.diag.message_primary
        raise Unavailable(f"PostgreSQL says: {reason}. Forebay's role must own its database.") from None
    except (psycopg.OperationalError, psycopg.InternalError) as error:
        raise Unavailable(f"The database is unavailable ({_reason(error)}). Try again.", effect) from None


def _reason(error: psycopg.Error) -> str:
    """What went wrong, without the address that libpq puts before the word "failed"."""
    first_line, _, _ = str(error).partition("\n")
    if "failed: " in first_line:
        return first_line.rpartition("failed: ")[2].strip()
    return (error.diag.message_primary or "no connection").strip()
