"""Starting servers is slow, so a module's tests share one installation, each in a project of its own."""

from functools import cache
from itertools import count

import pytest

from support.site import Site

_numbers = count()


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory, postgres):
    url = postgres.create_database()
    with Site(tmp_path_factory.mktemp("team"), url) as site:
        site.app = cache(site.app)
        yield site
    postgres.drop_database(url)


@pytest.fixture
def project():
    return f"project-{next(_numbers)}"
