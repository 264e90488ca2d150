"""Where Forebay keeps a user's store and settings unless it is told otherwise.

On Windows that is not AppData. Windows gives a packaged host such as Claude Desktop its own copy of that folder, so
the host and a terminal would each have a store of their own.
"""

import sys
from pathlib import Path

import platformdirs

# On Windows no process can work in a folder whose path has over 258 characters.
HOME_CHARACTERS_MAX = 150 if sys.platform == "win32" else sys.maxsize


def default_home() -> Path:
    return Path.home() / ".forebay" if sys.platform == "win32" else platformdirs.user_state_path("forebay")


def of_settings() -> Path:
    return default_home() if sys.platform == "win32" else platformdirs.user_config_path("forebay")
