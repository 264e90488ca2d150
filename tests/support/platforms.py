"""For tests that run on Windows too."""

import re
import sys
from pathlib import Path

import pytest

WINDOWS = sys.platform == "win32"


with_links = pytest.mark.skipif(WINDOWS, reason="Windows makes links only with a privilege, and Wine makes none")


def native(path):
    """The text of a path, with this system's separators."""
    return str(Path(path))


def native_pattern(path):
    return re.escape(native(path))


def on_linux(reason):
    return pytest.mark.skipif(sys.platform != "linux", reason=reason)
