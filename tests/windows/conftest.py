"""These tests are for a Windows Python. `make windows` runs them under Wine."""

import pytest

from support.platforms import WINDOWS
from support.site import Site

collect_ignore_glob = [] if WINDOWS else ["test_*.py"]


@pytest.fixture
def site(tmp_path):
    """Its path has spaces, accents, letters of no Western code page, and characters on which cmd.exe acts."""
    with Site(tmp_path / "Jörg Müller & 水 (50%)") as made:
        yield made
