"""A case's files on disk. ResInsight crashes on a damaged one, or reads zeros for what is missing."""

import hashlib
import os
import re
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import psutil

from ...domain.errors import Code, Failure, Unavailable
from ...domain.sessions.camera import Box
from ...domain.sessions.records import ProcessId
from ..system.paths import changed_at

# The .ESMRY file is left out, since ResInsight writes one itself.
_RESULT_ENDING = re.compile(r"\.(INIT|UNRST|SMSPEC|UNSMRY|RFT|[XS]\d{4})", re.IGNORECASE)
_NEEDED = {
    ".EGRID": ("GRIDHEAD", "COORD", "ZCORN", "ENDGRID"),
    ".GRID": ("DIMENS", "COORDS", "CORNERS"),
    ".INIT": ("INTEHEAD", "PORV"),
    ".UNRST": ("SEQNUM", "INTEHEAD", "ENDSOL"),
    ".SMSPEC": ("DIMENS", "KEYWORDS", "UNITS", "STARTDAT"),
    ".UNSMRY": ("PARAMS",),
}
# In a whole file, there are as many arrays of the second name as of the first.
_PAIRS = (("STARTSOL", "ENDSOL"), ("GRIDHEAD", "ENDGRID"), ("NNC1", "NNC2"), ("MINISTEP", "PARAMS"))
_SHAPES = {"GRIDHEAD": slice(1, 4), "INTEHEAD": slice(8, 11)}  # Where a header has its numbers of cells.
_PATTERN_CHARACTER = re.compile(r"[\[*?\\]")
_UNITS = {b"FEET": "ft", b"CM": "cm"}
_CLOCK_SLACK_S = 2  # A process's start is known only to about a second.

_Stamp = tuple[tuple[Path, int, int], ...]


def stamp(grid: Path) -> _Stamp:
    """Each of the case's files, with its size and the time of its last write."""
    return tuple((file, status.st_size, status.st_mtime_ns) for file, status in _statuses(grid))


def predates(grid: Path, process: ProcessId) -> bool:
    try:
        started = psutil.Process(process.pid).create_time()
        # A copy or a move can keep the time of the last write, but not the time of the last change.
        return all(changed_at(file) < started - _CLOCK_SLACK_S for file, _ in _statuses(grid))
    except (psutil.Error, OSError):
        return False


def check(grid: Path) -> None:
    _check_once(stamp(grid))


def unit_of_length(grid: Path) -> str:
    """The unit that the grid file states. ResInsight too takes a grid that states none as metric."""
    import resfo

    if grid.suffix.upper() == ".GRDECL":
        with grid.open("rb") as file:
            lines = (line for line in file if line.strip() and not line.lstrip().startswith(b"--"))
            stated = next((line + next(lines, b"") for line in lines if line.startswith(b"GRIDUNIT")), b"")
    elif grid.suffix.upper() in _NEEDED:
        entries = resfo.lazy_read(grid, resfo.Format.UNFORMATTED)
        words: Any = next((entry.read_array() for entry in entries if entry.read_keyword() == "GRIDUNIT"), ())
        stated = b" ".join(words)
    else:
        stated = b""
    return next((unit for word, unit in _UNITS.items() if word in stated.upper()), "m")


def whole_box(grid: Path) -> Box | None:
    """The extent of an EGRID file's cells, active or not, on the map. No call of ResInsight tells it."""
    import numpy as np
    import resfo

    if grid.suffix.upper() != ".EGRID":
        return None
    arrays: dict[str, Any] = {}
    for entry in resfo.lazy_read(grid, resfo.Format.UNFORMATTED):
        name = entry.read_keyword().strip()
        if name in ("MAPAXES", "GRIDHEAD", "COORD", "ZCORN"):
            arrays.setdefault(name, entry.read_array())
        if name == "ZCORN":
            break
    columns, rows = arrays["GRIDHEAD"][1:3]
    # Each column of cell corners lies on a straight pillar, so its extremes are its highest and its lowest corner.
    corners = arrays["ZCORN"].reshape(-1, 2 * rows, 2 * columns)
    depths = np.stack([corners.min(axis=0), corners.max(axis=0)]).astype(float)[..., None]
    pillars = arrays["COORD"].astype(float).reshape(-1, rows + 1, columns + 1, 6)[0]
    pillars = pillars[np.ix_((np.arange(2 * rows) + 1) // 2, (np.arange(2 * columns) + 1) // 2)]
    top, along = pillars[..., :3], pillars[..., 3:] - pillars[..., :3]
    shares = np.divide(depths - top[..., 2:], along[..., 2:], out=np.zeros_like(depths), where=along[..., 2:] != 0)
    places = (top + shares * along)[..., :2].reshape(-1, 2)
    if "MAPAXES" in arrays:
        on_y, origin, on_x = arrays["MAPAXES"].astype(float).reshape(3, 2)
        axes = np.array([on_x - origin, on_y - origin])
        if np.linalg.det(axes):
            places = origin + places @ (axes / np.linalg.norm(axes, axis=1, keepdims=True))
    (west, south), (east, north) = places.min(axis=0).tolist(), places.max(axis=0).tolist()
    return Box((west, south, float(depths.min())), (east, north, float(depths.max())))


def loadable(grid: Path, links: Path | None) -> Path:
    """ResInsight takes a grid's path for a pattern, in which `[2]` does not match itself. A link hides a folder."""
    if not _PATTERN_CHARACTER.search(grid.as_posix()):
        return grid
    if links is None or _PATTERN_CHARACTER.search((links / grid.name).as_posix()):
        message = f"ResInsight cannot load {grid}, because it takes [, *, ? and \\ in a path for a pattern."
        raise Failure(Code.INVALID_ARGUMENT, f"{message} Rename the files, or their folder.")
    link = links / hashlib.sha256(os.fsencode(grid.parent)).hexdigest()[:16]
    try:
        links.mkdir(parents=True, exist_ok=True)
        link.symlink_to(grid.parent)
    except FileExistsError:
        pass
    except OSError as error:
        raise Unavailable(f"Cannot make the link {link}: {error.strerror}.") from None
    return link / grid.name


def _statuses(grid: Path) -> list[tuple[Path, os.stat_result]]:
    grid = Path(os.path.realpath(grid))
    try:
        beside = (grid.with_name(name) for name in os.listdir(grid.parent) if name.startswith(grid.stem))  # noqa: PTH208
        results = sorted(file for file in beside if file.stem == grid.stem and _RESULT_ENDING.fullmatch(file.suffix))
        return [(file, file.stat()) for file in (grid, *results) if file.exists()]
    except (OSError, ValueError):
        return []


@lru_cache(maxsize=64)
def _check_once(files: _Stamp) -> None:
    shapes: set[tuple[int, ...]] = set()
    for file, size, _ in files:
        try:
            fault = _fault(file, size, shapes)
        except OSError as error:
            fault = f"cannot be read ({error.strerror})"
        if fault:
            raise Failure(
                Code.INVALID_INPUT,
                f"{file} {fault}, and ResInsight would crash on it or misread it. If its run is still going, wait. "
                "Otherwise run it again, or move that file away.",
            )


def _fault(file: Path, size: int, shapes: set[tuple[int, ...]]) -> str | None:
    """What is wrong with a file, if anything. The numbers of cells that it states are added to `shapes`."""
    ending = file.suffix.upper()
    if not size:
        return "is empty"
    if ending == ".GRDECL":
        return None  # Text can be cut between two keywords without a trace.
    if ending.startswith(".ROFF"):
        with file.open("rb") as stream:
            start = stream.read(8)
            stream.seek(max(0, size - 256))
            whole = start in (b"roff-bin", b"roff-asc") and b"eof" in stream.read()
        return None if whole else "is not a whole ROFF file"
    names = _array_names(file, size, shapes)
    if names is None:
        return "is cut short, or is not in Eclipse's binary format"
    counts = Counter(names)
    needed = ("INTEHEAD", "ENDSOL") if ending.startswith(".X") else _NEEDED.get(ending, ())
    last_step = names[::-1].index("SEQNUM") if counts["SEQNUM"] else len(names)
    if (
        not all(counts[name] for name in needed)
        or any(counts[first] != counts[second] for first, second in _PAIRS)
        or (counts["SEQNUM"] and "ENDSOL" not in names[::-1][:last_step])
    ):
        return "is cut short"
    return "belongs to a grid of another size" if len(shapes) > 1 else None


def _array_names(file: Path, size: int, shapes: set[tuple[int, ...]]) -> list[str] | None:
    """The names of a binary file's arrays, or None unless the file ends just where an array does."""
    import resfo

    names: list[str] = []
    try:
        with file.open("rb") as stream:
            end = 0
            # Only the headers are read, so a restart file of many gigabytes takes moments.
            for entry in resfo.lazy_read(stream, resfo.Format.UNFORMATTED):
                name = entry.read_keyword().strip()
                end = stream.tell()
                # A summary's INTEHEAD is a short one, without the grid's size.
                if name in _SHAPES and name not in names and entry.read_length() >= _SHAPES[name].stop:
                    header: Any = entry.read_array()
                    shapes.add(tuple(header[_SHAPES[name]]))
                names.append(name)
    except (resfo.ResfoParsingError, ValueError, TypeError):
        return None
    return names if end == size else None
