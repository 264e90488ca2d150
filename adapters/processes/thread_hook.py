"""Imports `threading` without its hook, which forgets the other threads after each fork.

A guard has no other threads, and the hook would cost every job sixty page faults. This takes effect only where
nothing has imported `threading` before, so only the guard imports it, and first.
"""

import importlib
import os
from typing import Any

_withheld: list[dict[str, Any]] = []
_register = os.register_at_fork


def restore() -> None:
    """In a job's process, which may well start threads and then fork."""
    for hooks in _withheld:
        _register(**hooks)


def _withhold(**hooks: Any) -> None:
    _withheld.append(hooks)


os.register_at_fork = _withhold
importlib.import_module("threading")
os.register_at_fork = _register
