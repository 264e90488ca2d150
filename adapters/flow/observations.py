"""Reads a table of observed values: a row for each value, or a column for each vector."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

import attrs
from dateutil import parser

from ...domain.errors import Code, Failure
from ..system import cells
from ..system.csv_table import Row, column_key, find_header, read_table
from ..system.sheets import open_sheets

_OTHER_NAMES = {
    "date": ("dates", "datetime", "date_time", "timestamp"),
    "days": ("day", "time_days", "times_days", "time_day", "time_d"),
    "time": (),
    "vector": ("key", "keyword", "summary_key"),
    "well": ("well_name", "wellname", "group"),
    "value": ("observed", "observation", "obs"),
    "error": ("std", "sd", "sigma", "uncertainty", "std_dev", "standard_deviation"),
    "unit": ("units",),
}
_ROLES = {name: role for role, names in _OTHER_NAMES.items() for name in (role, *names)}
_VECTOR = re.compile(  # An export of /vectors has that word before each name.
    r"(?:vectors/)?(?P<name>[A-Z][A-Z0-9_+-]{2,7}(?::.+?)?)\s*(?:[(\[](?P<unit>.*)[)\]])?", re.IGNORECASE
)
_ERROR_OF = re.compile(rf"(.+)_(?:{'|'.join(('error', *_OTHER_NAMES['error']))})")
_HISTORY = re.compile(r"^([FGW](?:[OWGL][PI][RT]|BHP|THP|WCT|GOR))H\b")  # WOPRH is the observed WOPR.
_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "-999", "-999.0", "-999.25", "-9999")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2\d{2}(?:\d{2})?\b")


@attrs.frozen
class Observation:
    """One observed value."""

    when: datetime | float  # A date, or the days from the deck's START.
    value: float
    error: float | None  # One standard deviation.
    unit: str  # Empty unless the table gives it.


Observations = dict[str, list[Observation]]  # By vector.


def read(path: Path) -> Observations:
    header = _header(path)
    columns: dict[str, str] = {}  # By role, the column's key.
    for key in map(column_key, header):
        if key in _ROLES and columns.setdefault(_ROLES[key], key) != key:
            raise Failure(Code.INVALID_INPUT, f"{path.name} has both {columns[_ROLES[key]]} and {key}. Rename one.")
    time = next(columns[role] for role in ("days", "date", "time") if role in columns)
    rows = read_table(path, [time], [key for name in header if (key := column_key(name)) and key != time])
    units = rows.pop(0) if rows and not any(map(str.isdigit, rows[0].text(time))) and "value" not in columns else None
    clock = columns.get("time") if _ROLES[time] == "date" else None
    read_time = _time_reader(rows, time, clock)
    found: dict[str, dict[datetime | float, Observation]] = {}
    cells_of = _by_row(rows, columns) if "value" in columns else _by_column(rows, header, units)
    for row, name, value_column, error_column, unit in cells_of:
        if row.text(value_column).lower() in _NO_VALUE:
            continue
        vector = _vector_name(name, row.text(columns["well"]) if "well" in columns else "")
        if not vector:
            raise row.fault("it names no vector.")
        value = row.number(value_column)
        observation = Observation(read_time(row), value, _error(row, error_column, value), unit)
        if found.setdefault(vector, {}).setdefault(observation.when, observation) != observation:
            raise row.fault(f"{vector:.60} has a second value for {row.text(time):.40}. Keep one.")
    if not found:
        raise Failure(Code.INVALID_INPUT, f"{path.name} holds no observed value.")
    return {vector: list(by_time.values()) for vector, by_time in found.items()}


def _header(path: Path) -> list[str]:
    def count_known(names: list[str]) -> int:
        roles = {_ROLES.get(column_key(name)) for name in names}
        vectors = sum(column_key(name) not in _ROLES and bool(_VECTOR.fullmatch(name)) for name in names)
        has_values = {"vector", "value"} <= roles if "value" in roles else vectors > 0
        return len(roles - {None}) + vectors if has_values and roles & {"date", "days", "time"} else 0

    for sheet in open_sheets(path):
        if header := find_header(sheet.first_lines(), sheet.separators, count_known):
            return header.names
    raise Failure(
        Code.INVALID_INPUT,
        f"{path.name} needs a header with date (or days), and then either vector and value, or a column for each "
        "vector, such as FOPR or WBHP:P1.",
    )


_Cell = tuple[Row, str, str, str | None, str]  # With its vector, the columns of its value and error, and its unit.


def _by_row(rows: list[Row], columns: dict[str, str]) -> Iterator[_Cell]:
    for row in rows:
        unit = row.text(columns["unit"]) if "unit" in columns else ""
        yield row, row.text(columns["vector"]), columns["value"], columns.get("error"), unit


def _by_column(rows: list[Row], header: list[str], units: Row | None) -> Iterator[_Cell]:
    keys = list(map(column_key, header))
    errors = {found[1]: key for key in keys if (found := _ERROR_OF.fullmatch(key))}
    shared_error = next((key for key in keys if _ROLES.get(key) == "error"), None)
    for name, key in zip(header, keys, strict=True):
        if key in _ROLES or key in errors.values() or not any(cells.is_number(row.text(key)) for row in rows if key):
            continue
        parts = _VECTOR.fullmatch(name)
        vector, unit = (parts["name"], parts["unit"]) if parts else (name, None)
        unit = unit or (units.text(key).strip("()[]") if units else "")
        yield from ((row, vector, key, errors.get(column_key(vector), shared_error), unit) for row in rows)


def _vector_name(name: str, well: str) -> str:
    keyword, colon, owner = (part.strip() for part in name.partition(":"))
    keyword = _HISTORY.sub(r"\1", unicodedata.normalize("NFKC", keyword).upper())
    if not colon and well and keyword.startswith(("W", "G")):
        return f"{keyword}:{well}"
    return keyword + colon + owner


def _error(row: Row, column: str | None, value: float) -> float | None:
    text = row.text(column) if column else ""
    if column is None or text.lower() in _NO_VALUE:
        return None
    share = cells.number(text.removesuffix("%").strip(), ".,") if text.endswith("%") else None
    error = row.number(column) if share is None else abs(value) * share / 100
    if error <= 0:
        raise row.fault(f"an error must be over zero, and {text:.40} gives {error:g}. Give one in the value's unit.")
    return error


def _time_reader(rows: list[Row], column: str, clock: str | None) -> Callable[[Row], datetime | float]:
    is_number = [cells.is_number(row.text(column)) for row in rows if row.text(column)]
    if _ROLES[column] == "days" or (_ROLES[column] == "time" and all(is_number)):
        return lambda row: row.number(column)
    day_first = _is_day_first(rows, column)

    def date(row: Row) -> datetime:
        text = row.text(column).replace("'", " ").upper().replace("JLY", "JUL")  # As a deck may spell it.
        if clock and ":" in row.text(clock):
            text += f" {row.text(clock)}"
        parse = partial(parser.parse, text, dayfirst=day_first and bool(_NUMERIC_DATE.match(text)), ignoretz=True)
        try:
            # A part that the text leaves out comes from the default, and so differs between these.
            first, second = (parse(default=datetime(2000 + n, n, n)) for n in (1, 8))
        except (ValueError, OverflowError):
            first, second = datetime.min, datetime.max
        if first != second:
            raise row.fault(f"{row.text(column)!r:.40} is no whole date. Write it as 2020-01-31.")
        return first

    return date


def _is_day_first(rows: list[Row], column: str) -> bool:
    """Whether 01/02/2020 is in February. Another date of the table must show it, unless dots are used."""
    dates = [(row, found) for row in rows if (found := _NUMERIC_DATE.match(row.text(column)))]
    day_first = any(int(found[1]) > 12 for _, found in dates)
    month_first = any(int(found[3]) > 12 for _, found in dates)
    if day_first != month_first:
        return day_first
    for row, found in dates:
        if int(found[1]) != int(found[3]) and (day_first or found[2] != "."):
            raise row.fault(f"{found[0]} could have the day or the month first. Write the dates as 2020-01-31.")
    return True
