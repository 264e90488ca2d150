"""Reads a case's summary files, unified or not, binary or formatted."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from .records import read_records, texts

_NO_NAME = ("", ":+:+:+:+")
_OF_A_COMPLETION = re.compile(r"W[A-Z]{3}L|C[OGWLV][PI][RT]L")
_BETWEEN_REGIONS = re.compile(r"R(?:[OGW]|NL)F[RT][+\-LG]?")


@attrs.frozen(kw_only=True)
class Summary:
    """The vectors that a run wrote, by name, with a value for each time step."""

    start: datetime
    days: NDArray[np.float64]
    steps: NDArray[np.int64]  # The report step that each time step is a part of, counted from 1.
    vectors: dict[str, NDArray[np.float32]]
    units: dict[str, str]
    base: str = ""  # The case that the run went on from.
    restart_step: int = 0
    may_stop_within_a_step: bool = False

    def report_steps(self) -> list[int | None]:
        """For each time, the number of the report step that ends then, if one is known to."""
        steps: list[int] = self.steps.tolist()
        following = [*steps[1:], steps[-1] if self.may_stop_within_a_step else None]
        return [step if step != next_step else None for step, next_step in zip(steps, following, strict=True)]

    def until(self, step: int) -> "Summary":
        """Up to the end of a report step that is known to be whole."""
        rows = self.steps <= step
        vectors = {name: values[rows] for name, values in self.vectors.items()}
        return attrs.evolve(
            self, days=self.days[rows], steps=self.steps[rows], vectors=vectors, may_stop_within_a_step=False
        )

    def with_only(self, names: Collection[str]) -> "Summary":
        return attrs.evolve(self, vectors={name: self.vectors[name] for name in names})


def read(case: Path, *, may_be_torn: bool = False) -> Summary | None:
    """`case` is the files' path without an ending. Returns None if the run wrote no summary."""
    files = sorted(case.parent.glob(f"{case.name}.*"))
    headers = [file for file in files if file.suffix in (".SMSPEC", ".FSMSPEC")]
    data = [file for file in files if re.fullmatch(r"\.(F?UNSMRY|[SA]\d{4})", file.suffix)]
    records = [record for file in data for record in read_records(file, may_be_torn=may_be_torn)]
    is_row = np.array([keyword == "PARAMS" for keyword, _ in records])
    if not headers or not is_row.any():
        return None
    header = dict(read_records(headers[0], may_be_torn=may_be_torn))
    if "STARTDAT" not in header:  # Flow writes this file anew as it goes.
        return None
    columns: dict[str, int] = {}
    for column, name in enumerate(_names(header)):
        if name:
            columns.setdefault(name, column)
    table = np.array([values for keyword, values in records if keyword == "PARAMS"], dtype=np.float32).T
    units = texts(header["UNITS"])
    time = columns.pop("TIME")
    per_day = 24 if units[time] == "HOURS" else 1  # LAB decks count in hours.
    day, month, year, hour, minute, microsecond = [*header["STARTDAT"].tolist(), 0, 0, 0][:6]
    restart_step = max(int(header["DIMENS"][5]), 0)
    return Summary(
        start=datetime(year, month, day, hour, minute, microsecond // 10**6),
        days=as_float64(table[time]) / per_day,
        steps=restart_step + np.cumsum([keyword == "SEQHDR" for keyword, _ in records])[is_row],
        vectors={name: table[column] for name, column in columns.items()},
        units={name: units[column] for name, column in columns.items()},
        base="".join(texts(header.get("RESTART", ()))),
        restart_step=restart_step,
        may_stop_within_a_step=may_be_torn,
    )


def whole_rows(records: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """A summary file's records, without the heading of a time step whose values are missing."""
    while records and records[-1][0] in ("SEQHDR", "MINISTEP"):
        records = records[:-1]
    return records


def as_float64(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """The same numbers without the false digits of a plain conversion: 0.1, not 0.10000000149."""
    return values.astype(str).astype(np.float64)


def _names(header: dict[str, Any]) -> Iterator[str | None]:
    """Each column's name, as ResInsight and OPM's own tools spell it, or None if the column is not in use."""
    keywords = texts(header["KEYWORDS"])
    owners = texts(header.get("WGNAMES", header.get("NAMES", ())))  # Wells and groups.
    local_grids = texts(header["LGRS"]) if "LGRS" in header else [""] * len(keywords)
    for column, (keyword, owner, number) in enumerate(zip(keywords, owners, header["NUMS"].tolist(), strict=True)):
        names = [name for name in (local_grids[column], owner) if name not in _NO_NAME]
        if keyword.startswith("F"):
            yield keyword
        elif keyword.startswith(("W", "G")) and not names:
            yield None
        elif completion := re.fullmatch(r"(W[A-Z]{3}L)_*(\d+)", keyword):  # Flow writes WOPRL__2.
            yield ":".join([completion[1], *names, str(int(completion[2]))])
        elif keyword.startswith(("LB", "LC")) and "NUMLX" in header:
            cell = ",".join(str(header[axis][column]) for axis in ("NUMLX", "NUMLY", "NUMLZ"))
            yield ":".join([keyword, *names, cell])
        else:
            yield ":".join([keyword, *names, *_numbered_part(keyword, number, header)])


def _numbered_part(keyword: str, number: int, header: dict[str, Any]) -> list[str]:
    """What a column's number stands for, if anything: a cell, two regions, or a region, segment or completion."""
    if number <= 0:
        return []
    if keyword.startswith(("B", "C")) and not _OF_A_COMPLETION.fullmatch(keyword):
        nx, ny = header["DIMENS"][1:3].tolist()
        row, i = divmod(number - 1, nx)
        k, j = divmod(row, ny)
        return [f"{i + 1},{j + 1},{k + 1}"]
    if _BETWEEN_REGIONS.fullmatch(keyword):
        second, first = divmod(number, 32768)  # The number is first + 32768 * (second + 10).
        return [f"{first}-{second - 10}"]
    if keyword.startswith(("R", "S", "A")) or _OF_A_COMPLETION.fullmatch(keyword):
        return [str(number)]
    return []
