"""This process's standard output and error."""

import io
import sys


def use_plain_utf8() -> None:
    """On Windows, piped text would be in the ANSI code page, and each line of a CSV would end with two returns."""
    if sys.platform == "win32":
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="")
