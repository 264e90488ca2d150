import os
from datetime import UTC, datetime

import hypothesis
import pytest

from forebay.adapters.memory.store import MemoryStore
from forebay.adapters.postgres.store import PostgresStore
from forebay.adapters.sqlite.store import SqliteStore
from support.platforms import WINDOWS
from support.postgres import Cluster, Server
from support.site import Site

# Starting a server as another user takes a true fork. gRPC's handler would start threads in it, which can abort it.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

# Seeded, so that a run fails for a reason or not at all. HYPOTHESIS_PROFILE=explore searches afresh, and shrinks.
_FIND = [hypothesis.Phase.explicit, hypothesis.Phase.generate]  # Shrinking a history takes minutes.
_PATIENT = {"deadline": None, "suppress_health_check": list(hypothesis.HealthCheck)}
hypothesis.settings.register_profile("seeded", derandomize=True, database=None, phases=_FIND, **_PATIENT)
hypothesis.settings.register_profile("explore", derandomize=False, max_examples=2000, **_PATIENT)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(scope="session")
def postgres():
    given = os.environ.get("FOREBAY_TEST_DATABASE_URL")
    if WINDOWS and not given:
        pytest.skip("needs PostgreSQL: on Windows, set FOREBAY_TEST_DATABASE_URL")
    server = Server(given) if given else Cluster()
    yield server
    server.close()


@pytest.fixture
def own_cluster():
    """For tests that kill or freeze the database."""
    cluster = Cluster()
    yield cluster
    cluster.close()


@pytest.fixture
def database_url(postgres):
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def open_store(request, tmp_path):
    """Makes an empty store of each kind in turn, on its own clock or a given one. The one before is closed."""
    server = request.getfixturevalue("postgres") if request.param == "postgres" else None
    url = server and request.getfixturevalue("database_url")
    opened = []

    def make(clock=None):
        if opened:
            opened[-1].close()
        if server:
            store = PostgresStore(url, clock)
            if not store.migrate():
                tables = ("jobs", "records", "pieces", "file_copies", "file_references")
                Server(url).execute("; ".join(f"DELETE FROM {table}" for table in tables))
        elif request.param == "sqlite":
            store = SqliteStore(tmp_path / f"{len(opened)}.sqlite", clock or _now)
            store.migrate()
        else:
            store = MemoryStore(clock or _now)
        opened.append(store)
        return store

    yield make
    if opened:
        opened[-1].close()


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def site(tmp_path):
    """On SQLite."""
    with Site(tmp_path) as made:
        yield made


@pytest.fixture
def team_site(tmp_path, database_url):
    """On PostgreSQL."""
    with Site(tmp_path, database_url) as made:
        yield made


@pytest.fixture(params=["site", "team_site"], ids=["sqlite", "postgres"])
def any_site(request):
    return request.getfixturevalue(request.param)


def _now():
    return datetime.now(UTC)
