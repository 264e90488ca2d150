"""What charts and maps share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.font_manager import fontManager
from numpy.typing import NDArray

DPI = 100
WIDTH_IN = 11
INK = "#1f2933"
FAINT = "#d9dee3"
NO_VALUE = "#b4bcc4"  # The colour of a thing that has no value, among things that are coloured by theirs.
TICKS = "#52606d"

_EAST_ASIAN = {
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "PingFang SC",
    "Hiragino Sans GB",
}
# These options go with all of a user's text. `$x$` stays as it is, and ids in Chinese show if the machine
# has a font for them.
TEXT: dict[str, Any] = {
    "parse_math": False,
    "usetex": False,
    "color": INK,
    "family": ["DejaVu Sans", *sorted(_EAST_ASIAN & {font.name for font in fontManager.ttflist})],
}


def numbers(values: Any) -> NDArray[np.float64]:
    """The values as an array, in which None and infinity have become NaN."""
    array = np.array(values, dtype=float)
    array[np.isinf(array)] = np.nan
    return array


def clipped(text: str, length: int = 60) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def add_legend(owner: Any, entries: Sequence[tuple[Any, str]], **placement: Any) -> None:
    entries = [(handle, label) for handle, label in entries if label]
    if not entries:
        return
    # The labels go in afterwards: matplotlib would hide one that starts with an underscore.
    handles = [handle for handle, _ in entries]
    legend = owner.legend(handles, ["-"] * len(entries), frameon=False, fontsize=9.5, **placement)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=clipped(label, 48), **TEXT)
