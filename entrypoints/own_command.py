"""How another program, or a person, starts this installation's `forebay`."""

import sys
import sysconfig
from pathlib import Path


def own_command() -> list[str]:
    """It does not depend on `PATH`."""
    scripts = (Path(sysconfig.get_path("scripts"), name) for name in ("forebay.exe", "forebay"))
    script = next(filter(Path.exists, scripts), None)
    return [str(script)] if script else [sys.executable, "-m", "forebay.entrypoints"]
