"""The `forebay` command. Each command imports what it needs when it runs, so that `serve` starts quickly."""

import gc
import os
import sys


def main() -> None:
    if os.name != "posix":
        sys.exit(
            "Forebay runs on Linux and macOS, because it relies on their process groups and signals. "
            "On Windows, install it inside WSL2: https://learn.microsoft.com/windows/wsl/install"
        )
    gc.set_threshold(50_000)  # By default a fifth of the start goes on collecting among the imports.
    from ...domain.errors import Failure
    from .commands import forebay

    try:
        forebay(prog_name="forebay")
    except Failure as failure:
        sys.exit(f"{failure.code}: {failure.message}")
