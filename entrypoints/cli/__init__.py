"""The `forebay` command. Each command imports what it needs when it runs, so that `serve` starts quickly."""

import gc
import sys

from ...adapters.system.streams import use_plain_utf8


def main() -> None:
    use_plain_utf8()
    gc.set_threshold(50_000)  # By default a fifth of the start goes on collecting among the imports.
    from ...domain.errors import Failure
    from .commands import forebay

    try:
        forebay(prog_name="forebay", windows_expand_args=False)  # An argument may have `*` or `%` in it.
    except Failure as failure:
        sys.exit(f"{failure.code}: {failure.message}")
