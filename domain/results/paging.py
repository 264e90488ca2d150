"""Cuts values into pages that fit a reply, and says how to get what was left out."""

import codecs
import json
import math
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import attrs

from .nodes import LongText, is_list, is_map, materialise, may_fit, window
from .writer import escape

REPLY_CHARACTERS_MAX = 40_000
DATA_COST_MAX = 37_000  # Leaves room for what surrounds the data.
TEXT_CHARACTERS_MAX = DATA_COST_MAX // 2
ITEMS_DEFAULT = 500

_cost_per_character: ContextVar[float] = ContextVar("cost_per_character", default=1)


@attrs.frozen
class Page:
    """Where a reply's data lies in the whole value, and where the next part starts."""

    offset: int
    limit: int
    total: int | None  # None where counting would be slow.
    next_offset: int | None


@contextmanager
def within(text_characters: int | None) -> Generator[None]:
    """For a host that cuts longer texts, shrink every budget alike so that a reply fits. None is a full reply."""
    token = _cost_per_character.set(REPLY_CHARACTERS_MAX / (2 * text_characters) if text_characters else 1)
    try:
        yield
    finally:
        _cost_per_character.reset(token)


def cost(value: Any) -> int:
    """How much of a budget a value takes: its characters, which cost more `within` a smaller reply."""
    return math.ceil(characters(value) * _cost_per_character.get())


def characters(value: Any) -> int:
    """The most characters that a value adds to a reply. It is sent as JSON, and again as JSON within a string."""
    if type(value) in (float, int):
        return 2 * len(repr(value)) + 4  # The same as below, but much quicker for a long series.
    text = json.dumps(value)
    return len(text) + len(json.dumps(text)) + 2


def page_of(offset: int, limit: int, total: int | None, shown: int) -> Page:
    more = total is None or offset + shown < total
    return Page(offset, limit, total, offset + shown if more else None)


def fitting(items: Iterable[Any], budget: int = DATA_COST_MAX) -> list[Any]:
    """As many of the first items as fit in the budget, and at least one."""
    taken: list[Any] = []
    for item in items:
        budget -= cost(item)
        if budget < 0 and taken:
            break
        taken.append(item)
    return taken


def shown(value: Any, path: str, budget: int = DATA_COST_MAX) -> Any:
    """The value, or a note of where to read it if it is too long."""
    if may_fit(value) and cost(plain := materialise(value)) <= budget:
        return plain
    if is_map(value):
        unit = "entries"
    elif is_list(value):
        unit = "items"
    else:
        unit = "characters"
    return {"cut": f"{len(value)} {unit}", "data_path": path}


def paged(value: Any, path: str, offset: int, limit: int | None) -> tuple[Any, Page | None]:
    """A page of a list, a map or a long text, or else the value alone."""
    if isinstance(value, LongText) or (isinstance(value, str) and (offset or cost(value) > DATA_COST_MAX)):
        limit = min(limit or TEXT_CHARACTERS_MAX, TEXT_CHARACTERS_MAX)
        text = shortened(value[offset : offset + limit])
        return text, page_of(offset, limit, len(value), len(text))
    if not (is_map(value) or is_list(value)):
        return value, None
    limit = limit or ITEMS_DEFAULT
    parts = window(value, offset, offset + limit)
    if is_map(value):
        data = dict(fitting((key, shown(part, path + escape(key))) for key, part in parts))
    else:
        data = fitting(
            part if type(part) is float else shown(part, f"{path}/{index}") for index, part in enumerate(parts, offset)
        )
    return data, page_of(offset, limit, len(value), len(data))


def shortened(text: str, budget: int = DATA_COST_MAX) -> str:
    """The start of a text, as much of it as fits in the budget."""
    while (spent := cost(text)) > budget:
        text = text[: len(text) * budget // spent - 1]
    return text


def text_page(data: bytes, offset: int, total: int, errors: str) -> tuple[str, Page]:
    """Bytes from `offset` as text that fits a reply. It ends between characters, and the page counts bytes."""
    while True:
        text, used = codecs.utf_8_decode(data, errors, offset + len(data) >= total)
        if (spent := cost(text)) <= DATA_COST_MAX:
            return text, page_of(offset, TEXT_CHARACTERS_MAX, total, used)
        data = data[: len(data) * DATA_COST_MAX // spent - 1]
