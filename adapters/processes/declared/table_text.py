"""Splits the text of a solver's table into its header and its rows, when nothing is known of its columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import attrs

from ...system import cells

SPACES = " "
NO_VALUE = frozenset({"", "-", "--", "na", "n/a", "#n/a", "null", "none"})
# NaN and infinity as C, Fortran and old Windows libraries print them, a Fortran field that has overflowed, and a
# spreadsheet's errors.
NOT_FINITE = re.compile(r"[-+]?(nan(\(\w*\))?|inf(inity)?|1\.#\w+)|\*{3,}|#(div/0|num|value|ref)!", re.IGNORECASE)
FORTRAN_NUMBER = re.compile(r"([-+]?\d*\.\d*)(?:[dD]([-+]?\d+)|([-+]\d{3}))")  # 1.5D+03, and 1.5-100 with no letter.

_SEPARATORS = ("\t", ";", "|", ",", SPACES)  # Of two that fit as well, the first is less likely to be in a cell.
_SAMPLED_LINES = 300
_COMMENT = re.compile(r"\s*(#+|%+|!|//)\s*")
_RULE = re.compile(r"[-=_+|: \t]*[-=_]{3}[-=_+|: \t]*")
# A unit in brackets belongs to the name before it.
_WORD = re.compile(r'"([^"]*)"|([^\W\d]\S*(?: [(\[][^\s)\]]*[)\]](?!\S))?|\S+)')
_BRACKETED = re.compile(r"[(\[].*[)\]]|-?")


@attrs.frozen
class Row:
    """One line of a table."""

    line: int  # Counted from 1.
    cells: list[str]
    is_comment: bool = False

    @property
    def used(self) -> int:
        """The number of cells up to the last one that is filled."""
        return next((place for place in range(len(self.cells), 0, -1) if self.cells[place - 1]), 0)


@attrs.frozen
class TableText:
    """A table whose cells are still text. Every row has a cell for each name."""

    separator: str
    names: list[str]
    units: list[str]  # Empty unless a row of units follows the header.
    rows: list[Row]
    warnings: list[str]


@attrs.frozen
class _Layout:
    """What the first lines look like when they are split by one separator."""

    separator: str
    width: int  # Of most rows.
    numeric: list[int]  # The columns in which most rows have a number.
    header: Row | None
    fitting: int  # How many rows have that width, the header among them.

    def is_data(self, row: Row) -> bool:
        numbers = [_is_value(row.cells[place]) for place in self.numeric if place < len(row.cells)]
        return len(row.cells) == self.width and bool(numbers) and all(numbers)

    def has_number(self, row: Row) -> bool:
        return any(_is_value(row.cells[place]) for place in self.numeric if place < len(row.cells))


def split_table(text: str, names: Sequence[str]) -> TableText:
    """`names` are those of the columns if the declaration gives them. Raises `ValueError` with a sentence."""
    text = re.sub(r"\r*\n|\r", "\n", text).rstrip("\x1a")  # DOS programs end a file with this character.
    layout = _best_layout(text, names)
    rows = list(_rows(text, layout.separator))
    header = layout.header
    if names:
        start = next((row.line for row in rows if not row.is_comment and layout.has_number(row)), 1)
        start = header.line + 1 if header and header.line < start else start
    elif header:
        start = header.line + 1
        names = header.cells[: header.used]
    else:
        raise ValueError("no line names its columns. Name them in the declaration's result_columns.")
    left_out = [row for row in rows if row.line < start and not row.is_comment and layout.is_data(row)]
    # A solver may repeat its header on each page.
    body = [row for row in rows if row.line >= start and not row.is_comment]
    body = [row for row in body if not (header and row.cells == header.cells)]
    units: list[str] = []
    if layout.numeric and len(body) > 1 and _are_units(body[0], layout):
        units = body[0].cells
        left_out += [] if all(map(_BRACKETED.fullmatch, units)) else body[:1]
        del body[0]
    while layout.numeric and len(names) > 1 and body and _is_closing_remark(body[-1], len(names), layout):
        left_out.append(body.pop())
    if not body:
        raise ValueError("it has a header, and no rows.")
    for row in body:
        _check_width(row, len(names))
    warnings = [f"Line {row.line} of the result is taken for no row: {_shown(row)}." for row in left_out[:5]]
    return TableText(layout.separator, list(names), units, body, warnings)


def _best_layout(text: str, names: Sequence[str]) -> _Layout:
    stated = re.match(r'"?sep=(.)"?\n', text)  # Excel's own hint.
    separators = (stated[1],) if stated else _SEPARATORS
    samples = {separator: _sample(text, separator) for separator in separators}
    layouts = [layout for separator, rows in samples.items() if (layout := _layout(separator, rows, narrowest=2))]
    fit = [one for one in layouts if (one.width in (len(names), len(names) + 1) if names else one.header)]
    # Spaces also lie within cells and after commas, so they separate only where that gives numbers.
    fit = [one for one in fit if one.separator != SPACES or one.numeric]
    if fit and len(names) != 1:
        return max(fit, key=lambda one: (one.header is not None, one.fitting))
    single = _layout(separators[0], samples[separators[0]], narrowest=1)
    if single and single.width == 1 and single.numeric and len(names) <= 1:
        return single
    if layouts:
        return max(layouts, key=lambda one: one.fitting)  # Its rows will show what is wrong.
    raise ValueError("it has no table: no columns between commas, semicolons, tabs or spaces, or no rows.")


def _sample(text: str, separator: str) -> list[Row]:
    try:
        return list(islice(_rows(text, separator, strict=False), _SAMPLED_LINES))
    except ValueError:
        return []


def _layout(separator: str, sample: list[Row], narrowest: int) -> _Layout | None:
    rows = [row for row in sample if not row.is_comment and len(row.cells) >= narrowest]
    if not rows:
        return None
    # Titles come first, so of two widths that are as common, the later one is the table's.
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    alike = [row for row in rows if len(row.cells) == width]
    with_numbers = [row for row in alike if any(map(_is_value, row.cells))]
    used = Counter(row.used for row in reversed(with_numbers or alike)).most_common(1)[0][0]
    counts = [sum(_is_value(row.cells[place]) for row in with_numbers) for place in range(width)]
    numeric = [place for place, count in enumerate(counts) if 2 * count > len(with_numbers)]

    def could_be_header(row: Row) -> bool:
        if not used <= row.used <= width:
            return False
        above_numbers = [row.cells[place] for place in numeric or range(used)]
        # pandas leaves the name of its index, which comes first, empty.
        return all(above_numbers[1:]) and any(cell and not _is_value(cell) for cell in above_numbers)

    first_data = next((row.line for row in with_numbers if not could_be_header(row)), 0)
    plain = [row for row in sample if not row.is_comment and could_be_header(row)]
    commented = [row for row in sample if row.is_comment and row.line < first_data and could_be_header(row)]
    # A header among comments is the last of them. Any other comes before the rows that hold text.
    header = commented[-1] if commented and not (plain and plain[0].line < first_data) else next(iter(plain), None)
    fitting = len(alike) + bool(header and header not in alike)
    return _Layout(separator, width, numeric, header, fitting)


def _rows(text: str, separator: str, strict: bool = True) -> Iterator[Row]:
    """The lines that hold anything. A quoted cell may run over several."""
    lines = enumerate(io.StringIO(text), 1)
    for number, line in lines:
        if line.isspace() or _RULE.fullmatch(line.rstrip()):
            continue
        comment = _COMMENT.match(line)
        if comment and _starts_a_cell(line, comment.end(), separator):
            comment = None
        line = line[comment.end() :] if comment else line
        if separator == SPACES:
            parts = [quoted or word for quoted, word in _WORD.findall(line)]
        elif '"' in line and not comment:
            parts = _quoted_cells(number, line, lines, separator, strict)
        else:
            parts = line.split(separator)
        if any(parts := [part.strip() for part in parts]):
            yield Row(number, parts, comment is not None)


def _starts_a_cell(line: str, mark_end: int, separator: str) -> bool:
    """Whether what looks like a comment's mark is a cell's own, as in the header `#,x` or the ids `#1` and `#N/A`."""
    first = line.split(None if separator == SPACES else separator, 1)[0].strip()
    is_alone = separator not in (SPACES, "\t") and line.startswith(separator, mark_end)
    return is_alone or bool(re.fullmatch(r"#\d+|#N/A", first) or NOT_FINITE.fullmatch(first))


def _quoted_cells(number: int, line: str, rest: Iterator[tuple[int, str]], separator: str, strict: bool) -> list[str]:
    def lines() -> Iterator[str]:
        yield line
        yield from (later for _, later in rest)  # The reader asks for these only while a quote is open.
        if strict:
            raise csv.Error("a quote never ends")

    try:
        return next(csv.reader(lines(), delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"line {number} is not valid CSV ({error}).") from None


def _is_value(cell: str) -> bool:
    return cells.is_number(cell) or bool(NOT_FINITE.fullmatch(cell) or FORTRAN_NUMBER.fullmatch(cell))


def _are_units(row: Row, layout: _Layout) -> bool:
    above_numbers = [row.cells[place].lower() for place in layout.numeric if place < len(row.cells)]
    has_no_id = 0 in layout.numeric or _BRACKETED.fullmatch(row.cells[0])
    return bool(has_no_id) and not layout.has_number(row) and not NO_VALUE.issuperset(above_numbers)


def _is_closing_remark(row: Row, width: int, layout: _Layout) -> bool:
    """Whether a last line is one such as "End of run". One that starts as the rows do may be a row that is cut off."""
    if 0 in layout.numeric:
        return not _is_value(row.cells[0]) and row.cells[0].lower() not in NO_VALUE and not layout.has_number(row)
    return len(row.cells) == 1 < width and " " in row.cells[0]


def _check_width(row: Row, width: int) -> None:
    if len(row.cells) == width:
        return
    if len(row.cells) < width or row.used > width:
        raise ValueError(
            f"line {row.line} has {min(len(row.cells), max(row.used, width))} cells for {width} columns, so it is "
            f"cut off or its values may stand in the wrong ones: {_shown(row)}."
        )


def _shown(row: Row) -> str:
    return f"{' '.join(row.cells).strip()!r:.120}"
