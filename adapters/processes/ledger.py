"""What a job has outside its folder. An entry is on disk before the thing that it names exists."""

import json
import os
from pathlib import Path

from .folder import LEDGER, read_bytes, remove


def enter(folder: str, kind: str, name: str) -> None:
    with (file := Path(folder, LEDGER)).open("a", encoding="ascii") as ledger:
        ledger.write(json.dumps([kind, name]) + "\n")
    for path in (file, *file.parents[:2]):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def entries(folder: str) -> list[tuple[str, str]]:
    """Latest first. A last line with no end was never synced, so its resource was never created."""
    lines = read_bytes(f"{folder}/{LEDGER}").split(b"\n")[:-1]
    listed = [(kind, name) for kind, name in map(json.loads, reversed(lines))]
    released = {name for kind, name in listed if kind == "released"}
    return [(kind, name) for kind, name in listed if kind not in ("path", "released") or name not in released]


def release_paths(folder: str) -> None:
    """On a cluster's node. To the worker's machine the same path may mean nothing, or somebody else's file."""
    for kind, name in entries(folder):
        if kind == "path":
            try:
                remove(name)
            except OSError:
                enter(folder, f"path on {os.uname().nodename}", name)
            enter(folder, "released", name)
