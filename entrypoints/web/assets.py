"""The scripts and styles in `static/`: one by one for the web page, and inlined for the MCP App and the report."""

import re
from functools import cache
from importlib import resources
from pathlib import PurePath

# They are stated here, because on Windows the registry can give a script a type that browsers refuse.
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


@cache
def static_files() -> dict[str, str]:
    files = resources.files(__package__ or "").joinpath("static").iterdir()
    return {file.name: file.read_text(encoding="utf-8") for file in files if PurePath(file.name).suffix in MEDIA_TYPES}


def joined_modules(name: str) -> str:
    """A module and all that it imports, for a frame that can load nothing. No two of them may declare one name."""
    return "\n".join(_IMPORT.sub("", static_files()[module]) for module in _with_imports(name))


def _with_imports(name: str) -> list[str]:
    """A module, after all that it imports."""
    needed = [one for imported in _IMPORT.findall(static_files()[name]) for one in _with_imports(imported)]
    return list(dict.fromkeys([*needed, name]))
