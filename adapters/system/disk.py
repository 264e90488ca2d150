"""Measures the room on a disk and how much of it a folder takes, and recognises the errors of a full one."""

import errno
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from .removal import is_real_folder

_BLOCK_BYTES = 512  # The unit of `st_blocks` on every system.


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def free_bytes(path: Path) -> int:
    """A disk that cannot be measured is not taken for a full one."""
    try:
        return shutil.disk_usage(path).free
    except OSError:
        return sys.maxsize


def used_bytes(top: Path) -> int:
    """A file with several names counts once. What cannot be read, or goes away meanwhile, does not count."""
    sizes: dict[int, int] = {}  # By inode.
    folders = [str(top)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                sizes[entry.inode()] = _taken_bytes(entry.stat(follow_symlinks=False))
                if is_real_folder(entry.stat(follow_symlinks=False)):
                    folders.append(entry.path)
    return sum(sizes.values())


def _taken_bytes(status: os.stat_result) -> int:
    if sys.platform == "win32":
        return status.st_size
    return status.st_blocks * _BLOCK_BYTES
