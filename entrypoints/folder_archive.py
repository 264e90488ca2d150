"""A folder on its way to a team server, as a plain tar archive of files and folders."""

import shutil
import tarfile
import tempfile
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..adapters.system import atomic
from ..adapters.system.removal import remove
from ..domain.errors import Code, Failure
from ..domain.files import check_folder_entry
from ..domain.services.files import FolderEntry

Place = Callable[[Path], Path]  # Where a file goes, by its name in the folder. It refuses one that must not be written.

_SYNCS_AT_ONCE = 32  # Syncs that wait together share one commit of the file system's journal.


@contextmanager
def packed(entries: Iterable[FolderEntry]) -> Generator[BinaryIO]:
    with tempfile.TemporaryFile() as stream:
        with tarfile.open(fileobj=stream, mode="w", dereference=True) as archive:
            for entry in entries:
                archive.add(entry.real_path, entry.name.as_posix(), recursive=False)
        stream.seek(0)
        yield stream


def unpack(stream: BinaryIO, target: Path, place: Place | None) -> None:
    """Make the folder `target` in one step. With `place` it may exist, and then the files go into it one by one."""
    merges = place is not None and target.is_dir()
    draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=target if merges else target.parent))
    folder = draft / "folder"  # Unlike the draft, it has the usual permissions.
    try:
        folder.mkdir()
        names = _extract(stream, folder)
        with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
            list(threads.map(atomic.sync, (folder / name for name in names if (folder / name).is_file())))
        if place and merges:
            _merge(folder, {name: place(name) for name in names})
        elif target.exists():
            raise FileExistsError
        else:
            folder.rename(target)  # This fails if a folder that holds anything has appeared meanwhile.
    finally:
        remove(draft)


def _extract(stream: BinaryIO, folder: Path) -> list[Path]:
    """The archive is a caller's, so only names and contents are taken from it, and no link or permission."""
    names: list[Path] = []
    stream.seek(0)
    try:
        with tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                name = Path(member.name)
                is_plain = (member.isfile() or member.isdir()) and not member.issparse()
                if not is_plain or name.anchor or ".." in name.parts or not member.name.isprintable():
                    raise _faulty(f"{member.name!r:.200} is no plain file or folder within it")
                names.append(name)
                check_folder_entry(name, len(names))
                _write(archive, member, folder / name)
            # The reader takes an archive that is cut off between two files for a whole one.
            stream.seek(archive.offset)
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise _faulty("it is cut off")
    except (tarfile.TarError, FileExistsError) as error:
        raise _faulty("it names a file twice" if isinstance(error, FileExistsError) else str(error)) from None
    return names


def _write(archive: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    content = archive.extractfile(member)
    (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
    if content is not None:
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)


def _merge(folder: Path, places: dict[Path, Path]) -> None:
    for name, place in places.items():
        is_other_kind = place.exists() and place.is_dir() != (folder / name).is_dir()
        if is_other_kind or any(above.is_file() for above in place.parents):
            message = f"{name!s:.200} is a file on one side and a folder on the other, or lies in such a one."
            raise Failure(Code.INVALID_ARGUMENT, f"{message} Nothing was stored.")
    for name, place in places.items():
        if (folder / name).is_dir():
            place.mkdir(parents=True, exist_ok=True)
        else:
            place.parent.mkdir(parents=True, exist_ok=True)
            (folder / name).replace(place)


def _faulty(reason: str) -> Failure:
    return Failure(Code.INVALID_ARGUMENT, f"The folder's tar archive cannot be used: {reason}. Nothing was stored.")
