"""The list of what a job has outside its folder, so that clean-up removes those things and nothing else.

Each line is a JSON pair of a kind and a name. An entry is on the disk before the thing that it names exists.
"""

import json
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..system import atomic
from ..system.removal import remove
from .job_folder import BEGUN, LEDGER, read_bytes

DATABASE = "database"
PATH_ON_NODE = "path on "  # Followed by a node's name, this is the kind of a path that may exist on that node alone.
_PATH = "path"
_RELEASED = "released"  # Cancels the earliest entry of the same name.


class LedgerEntry(NamedTuple):
    """One resource that a job has outside its folder."""

    kind: str
    name: str

    @property
    def is_local_path(self) -> bool:
        """Whether it is a path of this machine. Another node's path may be somebody else's file here."""
        return self.kind in (_PATH, _path_on_this_node())


def add(folder: Path, kind: str, name: str) -> None:
    file = folder / LEDGER
    with file.open("a", encoding="ascii") as ledger:
        ledger.write(json.dumps([kind, name]) + "\n")
    for path in (file, folder, folder.parent):
        atomic.sync(path)


def add_path(folder: Path, path: Path) -> None:
    """On a cluster, only the file system of the job's folder is known to be the worker's too."""
    existing_parent = next(parent for parent in path.parents if parent.exists())
    on_cluster = (folder / BEGUN).exists()
    node_only = on_cluster and existing_parent.stat().st_dev != folder.stat().st_dev
    add(folder, _path_on_this_node() if node_only else _PATH, str(path))


def entries(folder: Path) -> list[LedgerEntry]:
    """The resources that are still to be removed, latest first."""
    # What follows the last newline was never synced, so its resource was never created.
    *lines, _ = read_bytes(folder / LEDGER).split(b"\n")
    listed: list[LedgerEntry] = []
    for kind, name in map(json.loads, lines):
        if not name:  # `Path("")` is the working directory, which must never be taken for a job's resource.
            continue
        if kind != _RELEASED:
            listed.append(LedgerEntry(str(kind), name))
        elif earliest := next((entry for entry in listed if entry.name == name), None):
            listed.remove(earliest)
    return listed[::-1]


def release_local_paths(folder: Path) -> None:
    """Remove a job's paths on a cluster's node. What cannot be removed stays listed, for the worker to report."""
    for entry in entries(folder):
        if entry.is_local_path:
            with suppress(OSError):
                remove(Path(entry.name))
                add(folder, _RELEASED, entry.name)


def _path_on_this_node() -> str:
    return f"{PATH_ON_NODE}{socket.gethostname()}"
