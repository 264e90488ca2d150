"""What the text of one cell means: a number however it is spelled, or the remains of a value that was cut off."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

# Spaces and apostrophes group thousands, and some programs write the typographer's minus sign.
_PLAIN_DIGITS = str.maketrans({"\N{MINUS SIGN}": "-"} | dict.fromkeys("'\u2019 \u00a0\u2009\u202f"))
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 is over a thousand, or a little over one.
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?(?<=[\d.])([eE][-+]?\d+)?"),  # 1,234.5
    ",": re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(?<=[\d,])([eE][-+]?\d+)?"),  # 1.234,5
}
_PLAIN = re.compile(r"-?[0-9]{1,15}(?:[.,](?:[0-9]{1,2}|[0-9]{4,20}))?")  # Most cells, which have one meaning.
_DECIMALS = re.compile(r"[-+]?[\d.,' ]*?[.,](\d*)")

# So many cells of a column must agree before a shorter one is taken for cut off. Fewer do if zeros pad their decimals.
_CELLS_FOR_A_HABIT = 20
_CELLS_FOR_A_FORMAT = 3


class AmbiguousNumber(ValueError):
    """A number such as 1,234, in a table that does not show which sign is its decimal mark."""


def number(text: str, decimal_marks: str) -> float | None:
    """A cell's finite value, or None if it holds none. `decimal_marks` are those that the table is known to use."""
    if _PLAIN.fullmatch(text):
        return float(text.replace(",", "."))
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN_DIGITS)
    if text.endswith("-"):  # Billing systems write a negative number so.
        text = "-" + text[:-1]
    marks = ".,"
    if ambiguous := _AMBIGUOUS.fullmatch(text):
        sign = ambiguous[1]
        if sign == "," and not decimal_marks:
            raise AmbiguousNumber(f"{text} could mean {text.replace(',', '')} or {text.replace(',', '.')}")
        marks = sign if sign in decimal_marks or not decimal_marks else decimal_marks
    mantissa = text.lower().partition("e")[0]
    for mark in marks:
        if _NUMBER_BY_DECIMAL_MARK[mark].fullmatch(text) and any(map(str.isdigit, mantissa)):
            thousands = "," if mark == "." else "."
            value = float(text.replace(thousands, "").replace(",", "."))
            return value if math.isfinite(value) else None
    return None


def is_number(text: str) -> bool:
    return number(text, ".,") is not None


def proven_decimal_marks(texts: Iterable[str]) -> str:
    """The decimal marks of those cells that can be read in only one way."""
    found: set[str] = set()
    for text in texts:
        plain = text.translate(_PLAIN_DIGITS)
        fitting = [mark for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items() if pattern.fullmatch(plain)]
        if len(fitting) == 1:
            found.add(fitting[0])
    return "".join(sorted(found))


def is_shorter_than_its_column(last: str, above: Sequence[str]) -> bool:
    """Whether a column's last cell breaks the form of those above it, as one does when a file is cut off within it."""
    last = last.strip()
    filled = [text.strip() for text in above if text.strip()]
    numbers = {text for text in set(filled) if is_number(text)}
    if not last or last in filled:
        return False
    if not is_number(last) or not any(map(_decimals, numbers)):
        return len(filled) >= _CELLS_FOR_A_HABIT and len(last) < min(map(len, filled))
    padded = any(_decimals(text).endswith("0") for text in numbers)
    if len(filled) < (_CELLS_FOR_A_FORMAT if padded else _CELLS_FOR_A_HABIT):
        return False
    return len(_decimals(last)) < min(len(_decimals(text)) for text in numbers)


def _decimals(text: str) -> str:
    found = _DECIMALS.fullmatch(text)
    return found[1] if found else ""
