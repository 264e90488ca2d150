"""Opens a file of tables. A text file is one sheet, and each sheet of a workbook is turned into text like it."""

import csv
import io
import re
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import attrs

from ...domain.errors import Code, Failure
from . import cells
from .text import decode

WORKBOOK_CELLS_MAX = 10_000_000
WORKBOOK_UNPACKED_BYTES_MAX = 400_000_000

_HEAD_BYTES = 100_000
_ZIP = b"PK\x03\x04"  # .xlsx and .ods
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # .xls, and any workbook that has a password.
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')


@attrs.frozen
class Sheet:
    """The text of one table."""

    name: str  # As messages give it.
    source: Path | str  # A text file, or the text made of a workbook's sheet.
    title: str = ""  # Its name in the workbook.
    separators: str = ",;\t|"
    proven_marks: str | None = None  # The decimal marks of a workbook's text cells. Its numbers prove nothing.

    @property
    def size(self) -> int:
        return len(self.source) if isinstance(self.source, str) else self.source.stat().st_size

    def first_lines(self) -> list[str]:
        """Enough to find the header in, without reading a large file."""
        if isinstance(self.source, str):
            return split_lines(self.source[:_HEAD_BYTES])
        with self.source.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        return split_lines(decode(head[: head.rfind(b"\n") + 1] if len(head) == _HEAD_BYTES else head))

    def text(self, bytes_max: int) -> str:
        if self.size > bytes_max:
            raise Failure(
                Code.TOO_LARGE,
                f"{self.name} is over {bytes_max // 10**6} MB. Export fewer sensors or a shorter period.",
            )
        text = self.source if isinstance(self.source, str) else decode(self.source.read_bytes())
        if "\0" in text:
            raise Failure(Code.INVALID_INPUT, f"{self.name} is not a table. Export it as CSV or .xlsx.")
        if not text or text.isspace():
            raise Failure(Code.INVALID_INPUT, f"{self.name} is empty. Export it again.")
        return text


def split_lines(text: str) -> list[str]:
    return re.split(r"\r*\n|\r", text)


def open_sheets(path: Path) -> list[Sheet]:
    """The file's content tells whether it is a workbook, since exports often bear the wrong ending."""
    with path.open("rb") as file:
        start = file.read(len(_ZIP))
    if start not in (_ZIP, _COMPOUND_FILE):
        return [Sheet(path.name, path)]

    import python_calamine as calamine  # Only a workbook pays for the import.

    try:
        if start == _ZIP:
            _refuse_large_workbook(path)
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as workbook:
            sheets = [
                _as_text(path, workbook.get_sheet_by_name(each.name, load_merged_cells=False))
                for each in workbook.sheets_metadata
                if each.typ == calamine.SheetTypeEnum.WorkSheet and each.visible == calamine.SheetVisibleEnum.Visible
            ]
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise Failure(
            Code.INVALID_INPUT,
            f"{path.name} cannot be read as a workbook ({error}). Export it as CSV, or as .xlsx without a password.",
        ) from None
    if filled := [sheet for sheet in sheets if sheet.size]:
        return filled
    raise Failure(Code.INVALID_INPUT, f"{path.name} is empty. Export it again.")


def _refuse_large_workbook(path: Path) -> None:
    """The reader holds a sheet's whole rectangle in memory, so one stray cell far away could exhaust that."""
    spanned = 0
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as part:
                    last_cell = _LAST_CELL.search(part.read(_HEAD_BYTES))
                if last_cell:
                    columns = 0
                    for letter in last_cell[1]:
                        columns = 26 * columns + letter - ord("A") + 1
                    spanned += columns * int(last_cell[2])
    if unpacked > WORKBOOK_UNPACKED_BYTES_MAX or spanned > WORKBOOK_CELLS_MAX:
        raise Failure(
            Code.TOO_LARGE,
            f"{path.name} spans over {WORKBOOK_CELLS_MAX // 10**6} million cells, or unpacks to over "
            f"{WORKBOOK_UNPACKED_BYTES_MAX // 10**6} MB. Delete stray cells outside the table, or export it as CSV.",
        )


def _as_text(path: Path, sheet: Any) -> Sheet:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)  # So a line's number is its row's.
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
    words = {cell for row in rows for cell in row if isinstance(cell, str)}
    marks = cells.proven_decimal_marks(words)
    return Sheet(f"{path.name}, sheet {sheet.name}", text.getvalue(), sheet.name, "\t", marks)


def _cell_text(cell: Any) -> str:
    match cell:
        case str():
            return cell.replace("\n", " ").replace("\r", "")  # A header may be wrapped within its cell.
        case float():
            text = f"{cell:.15g}"
            return text + "0" if text[-4:-3] == "." else text  # 1.234 could be taken for over a thousand.
        case datetime():
            return (cell + timedelta(seconds=0.5)).isoformat(" ", "seconds")  # 01:59:59.999 stands for 02:00.
        case date():
            return f"{cell} 00:00:00"
        case time():
            return _cell_text(
                timedelta(hours=cell.hour, minutes=cell.minute, seconds=cell.second + cell.microsecond / 1e6)
            )
        case timedelta():
            minutes, seconds = divmod(round(cell.total_seconds()), 60)
            return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        case int():
            return str(cell)
        case _:
            return cell.value  # An error, such as #N/A.
