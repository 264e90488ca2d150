"""Writes that a reader sees whole or not at all, and that can be made to survive a power cut."""

import errno
import os
import sys
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .paths import patiently
from .removal import remove

_OPEN_FILES = Path("/proc/self/fd")
_WRITE_THROUGH_BYTES = 2**25


@contextmanager
def draft_of(target: Path, *, overwrite: bool = True) -> Generator[Path]:
    """A path at which to make a file or a folder, which takes the place of `target` when the block ends.

    After an exception the draft is removed, and the target is as it was. Without `overwrite`, the draft must be a
    file, and `FileExistsError` is raised if the target exists by then. Nothing is synced: call `sync` for that.
    """
    draft = target.with_name(f".draft-{os.urandom(8).hex()}")
    try:
        yield draft
        if overwrite:
            replace(draft, target)
        else:
            _add_name(draft, target)
    finally:
        remove(draft)


def replace(draft: Path, target: Path) -> None:
    patiently(lambda: draft.replace(target))


def _add_name(draft: Path, target: Path) -> None:
    if sys.platform == "win32":
        patiently(lambda: draft.rename(target))  # Here a rename fails if the name is taken.
        return
    try:
        target.hardlink_to(draft)  # Unlike a rename, a link fails if the name is taken.
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP):
            raise
        # The file system has no links, as on a memory stick. There an empty file reserves the name.
        target.touch(exist_ok=False)
        draft.replace(target)


@contextmanager
def new_file(target: Path, *, overwrite: bool) -> Generator[BinaryIO]:
    """As `draft_of`, for a file that is written as a stream.

    Where the system allows, the file has no name until it is whole, so not even a killed process leaves a part of it.
    """
    with draft_of(target, overwrite=overwrite) as draft:
        nameless = _open_nameless(target.parent)
        with nameless or draft.open("wb") as stream:
            yield stream
            if nameless:
                stream.flush()
                # Only with a folder's descriptor does Python follow the link. An absolute path ignores which it is.
                os.link(path_of(stream), draft, src_dir_fd=stream.fileno(), follow_symlinks=True)


def write_through(stream: BinaryIO, content: Iterable[bytes]) -> None:
    """Write content that will be synced. The disk starts on it early, so that little is left for the sync."""
    handed_over = 0
    for data in content:
        stream.write(data)
        if sys.platform == "linux" and stream.tell() - handed_over >= _WRITE_THROUGH_BYTES:
            # For pages that are not on the disk yet, this advice starts the writing, and does not wait for it.
            os.posix_fadvise(stream.fileno(), handed_over, 0, os.POSIX_FADV_DONTNEED)
            handed_over = stream.tell()
    stream.flush()


def path_of(stream: BinaryIO) -> Path:
    """A path by which this process reaches the file that `new_file` is writing."""
    name: str | int = stream.name
    return _OPEN_FILES / str(name) if isinstance(name, int) else Path(name)


def _open_nameless(folder: Path) -> BinaryIO | None:
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):  # Not every file system has such files.
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def write_bytes(target: Path, data: bytes) -> None:
    """Replace a file's content. Until all of the new content is there, readers find the old."""
    with draft_of(target) as draft:
        draft.write_bytes(data)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    if sys.platform == "win32" and path.is_dir():
        return  # A folder cannot be opened there. NTFS logs its changes in order, and a file's sync writes that log.
    # Windows syncs only what is open for writing. Without O_BINARY, opening it so would cut off a last byte of 0x1A.
    descriptor = os.open(path, os.O_RDWR | os.O_BINARY if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
