"""Temporary databases for calculations, each owned by a throwaway role of the same name."""

import secrets
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Identifier, Literal

from ...domain.errors import Code, Failure
from . import connections

_SHARED_PARAMETERS = (
    "host",
    "hostaddr",
    "port",
    "sslmode",
    "sslrootcert",
)  # Where the server is, never who we are.
_OPEN_TO_ALL = "SELECT datname FROM pg_database WHERE datallowconn AND has_database_privilege(%s, oid, 'CONNECT')"


class TemporaryDatabases:
    def __init__(self, url: str) -> None:
        self._url = url

    def create(self, name: str) -> str:
        password, own = secrets.token_hex(24), Identifier(name)
        with self._connection() as connection:
            verifier = connection.pgconn.encrypt_password(password.encode(), name.encode()).decode()
            connection.execute(SQL("CREATE ROLE {} LOGIN PASSWORD {}").format(own, Literal(verifier)))
            connection.execute(SQL("GRANT {} TO CURRENT_USER").format(own))
            others = [database for (database,) in connection.execute(_OPEN_TO_ALL, [name])]
            # Closed until it is private, so that no other job's role can slip in.
            connection.execute(
                SQL("CREATE DATABASE {0} OWNER {0} TEMPLATE template0 ALLOW_CONNECTIONS false").format(own)
            )
            connection.execute(SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(own))
            connection.execute(SQL("ALTER DATABASE {} ALLOW_CONNECTIONS true").format(own))
            if others:
                _bar(connection, name, others)
        where = {key: value for key, value in conninfo_to_dict(self._url).items() if key in _SHARED_PARAMETERS}
        return f"postgresql://{name}:{password}@/{name}?{urlencode(where)}"

    def drop(self, name: str) -> None:
        own = Identifier(name)
        with self._connection() as connection:
            connection.execute(SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(own))
            connection.execute(SQL("DROP ROLE IF EXISTS {}").format(own))

    @contextmanager
    def _connection(self) -> Generator[psycopg.Connection[Any]]:
        try:
            with connections.translated(), connections.patient(self._url) as connection:
                yield connection
        except psycopg.Error as error:
            raise Failure(
                Code.CALCULATION_FAILED,
                f"PostgreSQL says: {error.diag.message_primary}. The worker's role needs CREATEDB and CREATEROLE.",
            ) from None


def _bar(connection: psycopg.Connection[Any], name: str, others: list[str]) -> None:
    """Keep the role out of databases that admit everyone. PostgreSQL cannot deny one role a right of PUBLIC's,
    but it ends a session whose library fails to load, and only a superuser can set or undo that."""
    if connection.info.parameter_status("is_superuser") != "on":
        raise Failure(
            Code.CALCULATION_FAILED,
            f"Its role could also connect to {', '.join(others)}. The administrator must run "
            "REVOKE CONNECT ON DATABASE … FROM PUBLIC for each.",
        )
    own = Identifier(name)
    connection.execute(SQL("ALTER ROLE {} SET session_preload_libraries = 'not_for_this_role'").format(own))
    connection.execute("SET session_preload_libraries TO DEFAULT")
    connection.execute(SQL("ALTER ROLE {0} IN DATABASE {0} SET session_preload_libraries FROM CURRENT").format(own))
