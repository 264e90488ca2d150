"""Writes a selection of a result as CSV, a workbook or GeoJSON: for a tool, for a command and for HTTP."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import PurePath
from typing import IO, Any

import attrs
import orjson

from ..adapters.system import csv
from ..domain.access import Caller
from ..domain.arguments import argument
from ..domain.errors import Code, Failure
from ..domain.results import sheets
from ..domain.results.arrangement import AS_RANKED, Arrangement
from ..domain.results.captions import Computed
from ..domain.results.selection import Query
from ..domain.results.sheets import Sheet
from .bootstrap.app import App
from .bootstrap.cells import readable
from .tools.views import computed_from

FORMATS = ("csv", "xlsx", "geojson")
_PART_BYTES = 2**20
_WORKBOOK_ROWS_MAX = 1_048_575  # Excel's limits, less the header's row.
_WORKBOOK_COLUMNS_MAX = 16_384
_WORKBOOK_CELL_CHARACTERS_MAX = 32_767
_WORKBOOK_CELLS_MAX = 2_000_000  # This many take some tens of seconds to write.


@attrs.frozen(kw_only=True, slots=False)
class TableExport(Query):
    """A selection, and what its file needs beyond it."""

    crs: str | None = argument("Such as EPSG:27700.", default=None)
    partial: bool = False


@attrs.frozen
class TableFile:
    """A finished file with no name. It can be read once, and is gone when it has been read or is dropped."""

    stream: IO[bytes]
    size: int
    rows: int = 0
    warnings: Sequence[str] = ()

    def content(self) -> Iterator[bytes]:
        with self.stream:
            self.stream.seek(0)
            while data := self.stream.read(_PART_BYTES):
                yield data


def _made(write: Callable[[IO[bytes]], object], rows: int = 0, warnings: Sequence[str] = ()) -> TableFile:
    with ExitStack() as on_failure:
        stream = on_failure.enter_context(tempfile.TemporaryFile())
        write(stream)
        on_failure.pop_all()
    return TableFile(stream, stream.seek(0, os.SEEK_END), rows, warnings)


def format_of(name: str) -> str:
    ending = PurePath(name).suffix.lower().removeprefix(".")
    if ending not in FORMATS:
        raise Failure(Code.INVALID_ARGUMENT, "A table's file must end in .csv, .xlsx or .geojson.")
    return ending


def export(app: App, caller: Caller, job_id: str, asked: TableExport, file_format: str) -> TableFile:
    """A selection of a whole or partial result. This makes no evidence."""

    def opened(job_id: str) -> Computed:
        return Computed(app.jobs.get(caller, job_id), app.jobs.left_by(caller, job_id, while_running=asked.partial))

    source = opened(job_id)
    subtracted = opened(asked.minus_job_id) if asked.minus_job_id else None
    return file_of(source, subtracted, app.accounts.project(caller.project).folder, asked, file_format)


def file_of(
    source: Computed,
    subtracted: Computed | None,
    folder: str | None,
    asked: TableExport,
    file_format: str,
    arrangement: Arrangement = AS_RANKED,
) -> TableFile:
    """The file of a selection of results that are open already. `folder` is their project's."""
    from ..adapters.system.arrays import reduce  # Importing NumPy would slow every server's start.

    (own, *others), query = readable([source, *([subtracted] if subtracted else [])], asked)
    result, other = own.result, others[0].result if others else None
    about = {"job_id": source.job.id, **computed_from(source.job, folder)}
    about["selection"] = _chosen(asked) | _chosen(arrangement)
    incomplete = [
        f"Job {one.job.id} is {one.job.status}, so its result is partial."
        for one in (source, subtracted)
        if one and not one.job.result_available
    ]
    if file_format == "geojson":
        features, values, warnings = sheets.features(result, query, reduce, other, arrangement)
        warnings = [*incomplete, *warnings, *_about_crs(asked.crs)]
        about |= values | {"warnings": warnings}
        return _made(lambda stream: _write_geojson(stream, features, about, asked.crs), len(features), warnings)
    sheet = sheets.sheet(result, query, reduce, other, arrangement)
    sheet = attrs.evolve(sheet, about=about | sheet.about, warnings=[*incomplete, *sheet.warnings])
    write = _write_csv if file_format == "csv" else _write_workbook
    return _made(lambda stream: write(stream, sheet), sheet.count, sheet.warnings)


def _chosen(choices: TableExport | Arrangement) -> dict[str, Any]:
    return attrs.asdict(choices, filter=lambda field, value: value != field.default)


def stored_csv(app: App, caller: Caller, job_id: str, path: str) -> TableFile:
    """What lies at any path of a result, with no selection and no column added."""
    job = app.jobs.get(caller, job_id)
    result = app.jobs.left_by(caller, job_id)
    if not (job.result_available or job.sweep):  # This file has no place for a warning.
        raise Failure(Code.INVALID_ARGUMENT, f"Job {job.id} is {job.status}. Export its partial result as a table.")
    sheet = sheets.stored_sheet(result, path)
    return _made(lambda stream: _write_csv(stream, sheet))


def _write_csv(stream: IO[bytes], sheet: Sheet) -> None:
    stream.write(csv.as_csv([sheet.header]).encode())
    for row in sheet.rows:
        if sheet.series:  # A JSON list of numbers is a line of CSV too, and is written many times as fast.
            times = csv.as_csv([row[: -sheet.series]]).rstrip("\r\n").encode()
            numbers = orjson.dumps(row[-sheet.series :])[1:-1].replace(b"null", b"")
            stream.write(b"%b,%b\r\n" % (times, numbers))
        else:
            stream.write(csv.as_csv([row]).encode())


def _write_workbook(stream: IO[bytes], sheet: Sheet) -> None:
    import xlsxwriter

    columns = len(sheet.header)
    if (
        sheet.count > _WORKBOOK_ROWS_MAX
        or columns > _WORKBOOK_COLUMNS_MAX
        or sheet.count * columns > _WORKBOOK_CELLS_MAX
    ):
        raise Failure(
            Code.TOO_LARGE,
            f"{sheet.count:,} rows of {columns:,} columns are too many for a workbook, which takes "
            f"{_WORKBOOK_CELLS_MAX:,} cells in {_WORKBOOK_COLUMNS_MAX:,} columns. Choose fewer, or export a .csv.",
        )
    with xlsxwriter.Workbook(stream, {"constant_memory": True}) as book:
        bold = book.add_format({"bold": True})
        values = book.add_worksheet("Values")
        values.freeze_panes(1, 1)
        for column, heading in enumerate(sheet.header):
            values.set_column(column, column, min(max(len(heading) + 2, 13), 40))
        _write_cells(values, 0, sheet.header, bold)
        for row, cells in enumerate(sheet.rows, 1):
            _write_cells(values, row, cells)
        source = book.add_worksheet("About")
        source.set_column(0, 0, 14, bold)
        source.set_column(1, 1, 120)
        for row, (name, value) in enumerate([*sheet.about.items(), *(("warning", text) for text in sheet.warnings)]):
            _write_cells(
                source, row, [name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)]
            )


def _write_cells(worksheet: Any, row: int, cells: Sequence[Any], style: Any = None) -> None:
    """Each cell is written by its type, so no text becomes a formula, a link or a number."""
    for column, cell in enumerate(cells):
        if isinstance(cell, str):
            if len(cell) > _WORKBOOK_CELL_CHARACTERS_MAX:
                raise Failure(Code.TOO_LARGE, f"A text in row {row} is too long for a workbook. Export a .csv.")
            if cell.startswith("<r>") and cell.endswith("</r>"):  # XlsxWriter would take this for its own markup.
                worksheet.write_rich_string(row, column, cell[0], cell[1], cell[2:])
            else:
                worksheet.write_string(row, column, cell, style)
        elif isinstance(cell, bool):
            worksheet.write_boolean(row, column, cell)
        elif cell is not None:
            worksheet.write_number(row, column, cell)


def _about_crs(crs: str | None) -> list[str]:
    if crs is None:
        return [
            "The coordinates are the model's own. Unless you give crs, a GIS takes them for longitude and latitude."
        ]
    if not re.fullmatch(r"[A-Za-z]+:\w+", crs):
        raise Failure(Code.INVALID_ARGUMENT, "Give crs as an authority and a code, such as EPSG:27700.")
    return []


def _write_geojson(stream: IO[bytes], features: list[Any], about: Mapping[str, Any], crs: str | None) -> None:
    collection: dict[str, Any] = {"type": "FeatureCollection"}
    if crs:  # RFC 7946 has dropped this member, but it is what GDAL writes and reads for projected coordinates.
        authority, code = crs.upper().split(":")
        collection["crs"] = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:{authority}::{code}"}}
    stream.write(orjson.dumps(collection | {"about": about, "features": features}))
