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
_BARE_UNIT = re.compile(r"(?:[kMGcmun]?(?:m|s|g|N|Nm|Pa|W|J|V|A|Hz|K)|h|min|C|deg|bar|%)\d?(?:[/*^]\S+)?")
# Words between round brackets, which is how OpenFOAM writes a vector, and the names of its components.
_GROUP = re.compile(r"(?<![^\s(])\(([^()\s]+(?: [^()\s]+)+)\)")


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
    rivals: list[Row]  # Other lines above the rows that could be the header.
    fitting: int  # How many rows have that width, the header among them.

    def is_data(self, row: Row) -> bool:
        numbers = [_is_value(row.cells[place]) for place in self.numeric if place < len(row.cells)]
        return len(row.cells) == self.width and bool(numbers) and all(numbers)

    def has_number(self, row: Row) -> bool:
        return any(_is_value(row.cells[place]) for place in self.numeric if place < len(row.cells))


def split_table(text: str, names: Sequence[str]) -> TableText:
    """`names` are those of the columns if the declaration gives them. Raises `ValueError` with a sentence."""
    text = re.sub(r"\r*\n|\r", "\n", text).rstrip("\x1a")  # DOS programs end a file with this character.
    if _has_vectors(text):
        text = _without_groups(text).replace("\t", " ")
    layout = _best_layout(text, names)
    rows = list(_rows(text, layout.separator))
    header = layout.header
    warnings: list[str] = []
    if names:
        start = next((row.line for row in rows if not row.is_comment and layout.has_number(row)), 1)
        start = header.line + 1 if header and header.line < start else start
    elif header:
        start = header.line + 1
        names = header.cells[: header.used]
        warnings += [
            f"The result's columns are named by line {header.line}, but line {row.line} would fit too: {_shown(row)}. "
            "The declaration's result_columns can settle that."
            for row in layout.rivals[-1:]
        ]
    else:
        raise ValueError("no line names its columns. Name them in the declaration's result_columns.")
    left_out = [row for row in rows if row.line < start and not row.is_comment and layout.is_data(row)]
    # A solver may repeat its header on each page.
    body = [row for row in rows if row.line >= start and not row.is_comment]
    body = [row for row in body if not (header and row.cells == header.cells)]
    below = (row for row in rows if header and row.line == header.line + 1 and row.is_comment)
    units = next((row.cells for row in below if _looks_like_units(row)), [])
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
    warnings += [f"Line {row.line} of the result is taken for no row: {_shown(row)}." for row in left_out[:5]]
    if body[-1].line > text.count("\n") and _ends_short(body):
        warnings.append(
            f"The result may be cut off. It ends with no line break, and in {body[-1].cells[-1]!r:.40}, which is "
            "shorter than every value above it."
        )
    return TableText(layout.separator, list(names), units, body, warnings)


def _has_vectors(text: str) -> bool:
    """Whether one of the first lines holds nothing but numbers, of which some are grouped in brackets."""
    grouped = (line for line in islice(io.StringIO(text), _SAMPLED_LINES) if _GROUP.search(line))
    return any(all(map(_is_value, _without_groups(line).split())) for line in grouped)


def _without_groups(text: str) -> str:
    return _GROUP.sub(r"\1", _GROUP.sub(r"\1", text))  # A group may hold groups.


def _ends_short(body: list[Row]) -> bool:
    *above, last = (row.cells[-1].lstrip("+-") for row in body)
    return len(above) >= 3 and all(map(_is_value, above)) and 0 < len(last) < min(map(len, above))


def _best_layout(text: str, names: Sequence[str]) -> _Layout:
    stated = re.match(r'"?sep=(.)"?\n', text)  # Excel's own hint.
    separators = (stated[1],) if stated else _SEPARATORS
    samples = {separator: _sample(text, separator) for separator in separators}
    layouts = [layout for separator, rows in samples.items() if (layout := _layout(separator, rows, narrowest=2))]
    if any(one.numeric for one in layouts):  # Then a single line with commas is a title, such as CalculiX writes.
        layouts = [one for one in layouts if one.numeric or one.fitting > 1]
    fit = [one for one in layouts if (one.width in (len(names), len(names) + 1) if names else one.header)]
    # Spaces also lie within cells and after commas, so they separate only where that gives numbers.
    fit = [one for one in fit if one.separator != SPACES or one.numeric]
    if fit and len(names) != 1:
        # A table may have both tabs and spaces between its numbers.
        return max(fit, key=lambda one: (one.header is not None, one.fitting, len(one.numeric)))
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
        return all(above_numbers[1:]) and any(map(_is_word, above_numbers))

    first_data = next((row.line for row in with_numbers if not could_be_header(row)), 0)
    candidates = [row for row in sample if could_be_header(row) and (row.line < first_data or not row.is_comment)]
    header = _header_among(candidates, first_data, titles_fit=separator == SPACES and 0 in numeric)
    earlier = [row for row in candidates if header and row.line < header.line and row.is_comment == header.is_comment]
    rivals = [row for row in earlier if header and row.cells != header.cells and _holds_only_names(row)]
    fitting = len(alike) + bool(header and header not in alike)
    return _Layout(separator, width, numeric, header, rivals, fitting)


def _header_among(candidates: list[Row], first_data: int, titles_fit: bool) -> Row | None:
    """`titles_fit` says that a title may well have as many words as there are columns, and that no row is all text."""
    above = [row for row in candidates if row.line < first_data]
    above = [row for row in above if not row.is_comment] or above
    above = [row for row in above if not _is_setting(row)] or above
    above = [row for row in above if not _looks_like_units(row)] or above[:1]
    if not above:
        return next(iter(candidates), None)
    if above[0].is_comment:
        return above[-1]
    # Titles come before the header, but rows that hold text come after it.
    names = [row for row in above if titles_fit and _holds_only_names(row)]
    return names[-1] if names else above[0]


def _holds_only_names(row: Row) -> bool:
    return all(map(_is_word, row.cells)) and not _looks_like_units(row) and not _is_setting(row)


def _is_setting(row: Row) -> bool:
    """Whether a line is one such as "Model: beam" or "scheme = upwind"."""
    return any(cell.endswith((":", "=")) for cell in row.cells)


def _looks_like_units(row: Row) -> bool:
    return all(_BRACKETED.fullmatch(cell) or _BARE_UNIT.fullmatch(cell) for cell in row.cells)


def _is_word(cell: str) -> bool:
    return cell.lower() not in NO_VALUE and not _is_value(cell)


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
    if " " in cell:  # A solver puts spaces between numbers, and never between the thousands of one.
        return False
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
