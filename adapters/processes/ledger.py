"""What a job has outside its folder. An entry is on disk before the thing that it names exists."""

import json
import os
from pathlib import Path
from typing import Literal

from .folder import LEDGER, read_bytes

Kind = Literal["path", "database"]


def enter(folder: Path, kind: Kind, name: str) -> None:
    with (folder / LEDGER).open("a", encoding="ascii") as ledger:
        ledger.write(json.dumps([kind, name]) + "\n")
    for path in (folder / LEDGER, folder, folder.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def entries(folder: Path) -> list[tuple[str, str]]:
    """Latest first. A last line with no end was never synced, so its resource was never created."""
    lines = read_bytes(folder / LEDGER).split(b"\n")[:-1]
    return [(kind, name) for kind, name in map(json.loads, reversed(lines))]
