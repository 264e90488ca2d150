"""Removes whatever lies at a path."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from .paths import patiently, unlimited


def remove(path: Path) -> None:
    """Remove a file, a link or a tree of any depth, if it is there. Links are not followed."""
    path = unlimited(path)
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return
    if not is_real_folder(status):
        _unlink(path)
        return
    with suppress(OSError):
        path.rmdir()  # An empty folder needs no more than this.
        return
    _remove_tree(path)


def is_real_folder(status: os.stat_result) -> bool:
    """Whether `lstat` has found a folder. On Windows it says that of a junction too, which is a link."""
    if sys.platform == "win32" and status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return False
    return stat.S_ISDIR(status.st_mode)


if sys.platform == "win32":

    def _remove_tree(top: Path) -> None:
        folders = [top]
        for folder in folders:  # The list grows meanwhile, with each folder after its parent.
            for path in list(folder.iterdir()):
                if is_real_folder(path.lstat()):
                    folders.append(path)
                else:
                    _unlink(path)
        for folder in reversed(folders):
            _make_writable(folder)
            patiently(folder.rmdir)

    def _unlink(path: Path) -> None:
        with suppress(FileNotFoundError):
            _make_writable(path)
            patiently(path.unlink)

    def _make_writable(path: Path) -> None:
        if path.lstat().st_file_attributes & stat.FILE_ATTRIBUTE_READONLY:
            path.chmod(stat.S_IWRITE)

else:
    _OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

    def _remove_tree(top: Path) -> None:
        _empty(top)
        top.rmdir()

    def _unlink(path: Path) -> None:
        path.unlink(missing_ok=True)

    def _empty(top: Path) -> None:
        """Unlike `shutil.rmtree`, this needs no stack frame, descriptor or longer path for each level of the tree."""
        folder = _open_writable(str(top), None)
        try:
            subfolders = _unlink_files(folder)
            # Each parent comes with its subfolders, of which the last has been entered.
            parents: list[tuple[os.stat_result, list[str]]] = []
            while subfolders or parents:
                if subfolders:
                    parents.append((os.fstat(folder), subfolders))
                    folder, left = _open_writable(subfolders[-1], folder), folder
                    os.close(left)
                    subfolders = _unlink_files(folder)
                else:
                    parent, subfolders = parents.pop()
                    folder, left = os.open("..", _OPEN_FOLDER, dir_fd=folder), folder
                    os.close(left)
                    if not os.path.samestat(parent, os.fstat(folder)):
                        raise OSError(errno.EBUSY, "A folder was moved while it was being removed")
                    os.rmdir(subfolders.pop(), dir_fd=folder)
        finally:
            os.close(folder)

    def _open_writable(name: str, parent: int | None) -> int:
        """Solvers do leave read-only folders."""
        mode = os.lstat(name, dir_fd=parent).st_mode
        if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(name, stat.S_IRWXU, dir_fd=parent)
        return os.open(name, _OPEN_FOLDER, dir_fd=parent)

    def _unlink_files(folder: int) -> list[str]:
        """Remove all that a folder holds but its subfolders, and return their names."""
        subfolders: list[str] = []
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                subfolders.append(entry.name)
            else:
                os.unlink(entry.name, dir_fd=folder)
        return subfolders
