"""What Windows demands of paths and of the names of files. On any other system a path or a name stays as it is."""

import os
import re
import sys
import time
from collections.abc import Callable, Collection, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from ...domain.windows_paths import is_network_path, is_reserved

if sys.platform == "win32":
    from . import windows

T = TypeVar("T")

PATH_CHARACTERS_MAX = 247  # Unless Windows is set to allow more. It is 259 for a file, and this for a folder.
_IN_USE_S = 2.0  # For this long, a file that is open elsewhere is waited for.
_UNSAFE_CHARACTER = re.compile(r'[\x00-\x1f<>:"\\|?*]|[. ]$')


def real(path: Path) -> Path:
    """The absolute path with every link followed. A drive's letter is not replaced by the share that it stands for."""
    if sys.platform != "win32":
        return Path(os.path.realpath(path))
    with suppress(OSError):  # Not every kind of drive can tell a file's final path.
        followed = Path(os.path.realpath(path))
        if is_network_path(path) or not is_network_path(followed):
            return followed
    return Path(os.path.normpath(path.absolute()))


def unlimited(path: Path) -> Path:
    """The form in which a path may be longer than 260 characters. Use it to open a file, and never to compare."""
    if sys.platform != "win32" or path.drive.startswith("\\\\?\\"):
        return path
    text = os.path.abspath(path)  # noqa: PTH100  (It also takes out `..`, which this form cannot have.)
    return Path(f"\\\\?\\UNC{text[1:]}" if text.startswith("\\\\") else f"\\\\?\\{text}")


def allowed(name: str) -> str:
    """A relative path, with `%` and a code for each character that the system would refuse or drop."""
    if sys.platform != "win32":
        return name
    parts = (_UNSAFE_CHARACTER.sub(lambda found: f"%{ord(found[0]):02X}", part) for part in name.split("/"))
    return "/".join(f"%{ord(part[0]):02X}{part[1:]}" if is_reserved(part) else part for part in parts)


def on_disk(name: str) -> str:
    """As `allowed`, but `from_disk` gives the name back."""
    return allowed(name.replace("%", "%25")) if sys.platform == "win32" else name


def from_disk(name: str) -> str:
    return unquote(name) if sys.platform == "win32" else name


def places_of_copies(originals: Collection[str], top: Path) -> dict[str, Path]:
    """Where to copy files and folders to, below `top`, so that a relative path from one to another still holds."""
    if sys.platform != "win32":
        return {original: top / Path(original).relative_to("/") for original in originals}
    # Many programs take no long path, so the folders that all the originals of a drive lie in are left out.
    folders = {Path(original).parent for original in originals}
    drives = {folder.drive.lower() for folder in folders}
    common = {Path(os.path.commonpath([one for one in folders if one.drive.lower() == drive])) for drive in drives}
    places = _below(originals, common, top)
    if any(len(str(place)) > PATH_CHARACTERS_MAX for place in places.values()):
        # Then only those stay together of which one lies in the other's folder.
        places = _below(originals, {folder for folder in folders if folders.isdisjoint(folder.parents)}, top)
    return places


def _below(originals: Collection[str], starts: Collection[Path], top: Path) -> dict[str, Path]:
    numbers = {start: str(number) for number, start in enumerate(sorted(starts))}
    places: dict[str, Path] = {}
    for original in originals:
        start = next(folder for folder in Path(original).parents if folder in numbers)
        # A made-up name such as `scenario:NAME.inp` has a colon, and a batch file could not be given its `%` code.
        below = "/".join(Path(original).parts[len(start.parts) :]).replace(":", "_")
        places[original] = top / numbers[start] / allowed(below)
    return places


def folded(name: str) -> str:
    """Two names stand for one file if this makes them equal. By default, macOS ignores case as Windows does."""
    return name if sys.platform == "linux" else name.casefold()


def for_c(path: Path) -> bytes:
    """A path for a library that opens files with C's `fopen`, which on Windows takes only the ANSI code page."""
    if sys.platform == "win32":
        folder = Path.cwd()
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path).encode("mbcs")
    return os.fsencode(path)


@contextmanager
def c_scratch_in(folder: Path) -> Generator[None]:
    """Within the block, C's `_tempnam` names files in this folder. It gives every process the same names."""
    if sys.platform != "win32":
        yield
        return
    before = os.environ.get("TMP")
    os.environ["TMP"] = for_c(folder).decode("mbcs")
    try:
        yield
    finally:
        del os.environ["TMP"]
        if before is not None:
            os.environ["TMP"] = before


def changed_at(path: Path) -> float:
    """When a file was last written, copied over or moved. On Windows `st_ctime` is the time of its creation."""
    if sys.platform == "win32":
        return windows.changed_at(str(unlimited(path)))
    return path.stat().st_ctime


def patiently(action: Callable[[], T]) -> T:
    """Windows neither removes nor replaces a file that a reader or a virus scanner has open, so this tries again."""
    if sys.platform == "win32":
        deadline = time.monotonic() + _IN_USE_S
        while time.monotonic() < deadline:
            try:
                return action()
            except PermissionError:
                time.sleep(0.005)
    return action()
