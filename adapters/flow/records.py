"""Reads the records of Flow's output files, binary or formatted, also of one that stops in mid-write."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import resfo

from ...domain.errors import Code, Failure
from ..system.text import decode

FORMATTED = re.compile(r"\.(F(SMSPEC|UNSMRY|UNRST|EGRID|INIT)|[AF]\d{4})")
UNREADABLE = (resfo.ResfoParsingError, ValueError, IndexError)


def opened(file: Path) -> IO[Any]:
    # Names are in the deck's encoding. Latin-1 keeps their bytes, as a binary file does.
    return file.open(encoding="latin-1") if FORMATTED.fullmatch(file.suffix) else file.open("rb")


def read_records(file: Path, *, may_be_torn: bool = False) -> list[tuple[str, Any]]:
    """With `may_be_torn`, the whole records at the start of the file."""
    records: list[tuple[str, Any]] = []
    try:
        with opened(file) as stream:
            for entry in resfo.lazy_read(stream):
                records.append((entry.read_keyword().strip(), entry.read_array()))
    except UNREADABLE as error:
        if not may_be_torn:
            message = f"Flow's {file.name} is damaged ({error}). Check that the disk has room, and run the deck again."
            raise Failure(Code.CALCULATION_FAILED, message) from None
    else:
        if may_be_torn and FORMATTED.fullmatch(file.suffix) and not file.read_bytes().endswith(b"\n"):
            return records[:-1]  # Its last number may lack digits.
    return records


def write_records(file: Path, records: list[tuple[str, Any]]) -> None:
    is_formatted = FORMATTED.fullmatch(file.suffix)
    file_format = resfo.Format.FORMATTED if is_formatted else resfo.Format.UNFORMATTED
    resfo.write(file, [(f"{keyword:8}", values) for keyword, values in records], file_format)


def entries(stream: IO[Any]) -> Iterator[tuple[str, Any]]:
    """Each record's keyword and its entry, whose array is read only on request. The last array may be torn."""
    with suppress(*UNREADABLE):
        for entry in resfo.lazy_read(stream):
            yield entry.read_keyword().strip(), entry


def texts(values: Any) -> list[str]:
    """They are decoded together, so that names which differ as bytes are read in one encoding, and still differ."""
    names = [text if isinstance(text, bytes) else text.encode("latin-1") for text in values]
    return [name.strip(" ") for name in decode(b"\n".join(names)).split("\n")]
