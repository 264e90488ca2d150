"""Reads a case's summary files, unified or not, binary or formatted."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import resfo
from numpy.typing import NDArray

from ...domain.errors import Code, Failure

_NO_NAME = ("", ":+:+:+:+")
_BETWEEN_REGIONS = re.compile(r"R(?:[OGW]|NL)F[RT][+\-LG]?")


@attrs.frozen
class Summary:
    start: datetime
    report_steps: int
    days: NDArray[np.float64]
    vectors: dict[str, NDArray[np.float32]]
    units: dict[str, str]


def read(case: Path) -> Summary | None:
    """`case` has no ending. None: the run wrote no summary."""
    files = sorted(case.parent.glob(f"{case.name}.*"))
    headers = [file for file in files if file.suffix in (".SMSPEC", ".FSMSPEC")]
    data = [file for file in files if re.fullmatch(r"\.(F?UNSMRY|[SA]\d{4})", file.suffix)]
    records = [record for file in data for record in _records(file)]
    rows = [values for keyword, values in records if keyword == "PARAMS"]
    if not headers or not rows:
        return None
    header = dict(_records(headers[0]))
    columns: dict[str, int] = {}
    for column, name in enumerate(_names(header)):
        if name:
            columns.setdefault(name, column)
    table, units = np.array(rows, dtype=np.float32).T, _texts(header["UNITS"])
    time = columns.pop("TIME")
    day, month, year, hour, minute, microsecond = [*header["STARTDAT"].tolist(), 0, 0, 0][:6]
    return Summary(
        datetime(year, month, day, hour, minute, microsecond // 10**6),
        sum(keyword == "SEQHDR" for keyword, _ in records),
        decimal(table[time]) / (24 if units[time] == "HOURS" else 1),  # LAB decks count in hours.
        {name: table[column] for name, column in columns.items()},
        {name: units[column] for name, column in columns.items()},
    )


def decimal(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """The same numbers without the false digits of a plain conversion: 0.1, not 0.10000000149."""
    return values.astype(str).astype(np.float64)


def _records(file: Path) -> Iterator[tuple[str, Any]]:
    try:
        yield from ((keyword.strip(), values) for keyword, values in resfo.read(file))
    except (resfo.ResfoParsingError, ValueError) as error:
        message = f"Flow's {file.name} is damaged ({error}). Check that the disk has room, and run the deck again."
        raise Failure(Code.CALCULATION_FAILED, message) from None


def _texts(values: Any) -> list[str]:
    return [(text.decode(errors="replace") if isinstance(text, bytes) else text).strip() for text in values]


def _names(header: dict[str, Any]) -> Iterator[str | None]:
    """Each column's name, as ResInsight and OPM's own tools spell it. None: a column for nothing."""
    keywords = _texts(header["KEYWORDS"])
    owners = _texts(header.get("WGNAMES", header.get("NAMES", ())))
    grids = _texts(header.get("LGRS", [""] * len(keywords)))
    nx, ny = header["DIMENS"][1:3].tolist()
    for column, (keyword, owner, number) in enumerate(zip(keywords, owners, header["NUMS"].tolist(), strict=True)):
        parts: list[object] = [part for part in (grids[column], owner) if part not in _NO_NAME]
        if keyword[:1] in ("W", "G") and not parts:
            yield None
            continue
        if completion := re.fullmatch(r"(W[A-Z]{3}L)_*(\d+)", keyword):  # Flow writes WOPRL__2.
            keyword, number = completion[1], int(completion[2])
        if keyword.startswith(("LB", "LC")) and "NUMLX" in header:
            parts.append(",".join(str(header[axis][column]) for axis in ("NUMLX", "NUMLY", "NUMLZ")))
        elif keyword[:1] == "F" or number <= 0:
            parts = [] if keyword[:1] == "F" else parts
        elif keyword[0] == "B" or (keyword[0] == "C" and not re.fullmatch(r"C[OGWLV][PI][RT]L", keyword)):
            cell = number - 1
            parts.append(f"{cell % nx + 1},{cell // nx % ny + 1},{cell // (nx * ny) + 1}")
        elif _BETWEEN_REGIONS.fullmatch(keyword):
            parts.append(f"{number % 32768}-{number // 32768 - 10}")
        elif keyword[0] in "RSAC" or re.fullmatch(r"W[A-Z]{3}L", keyword):
            parts.append(number)
        yield ":".join([keyword, *map(str, parts)])
