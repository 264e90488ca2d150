"""Fills <NAME> in a deck. A value is one item of data or a part of one: never a keyword, a comment or a path."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from ...domain.errors import Code, Failure
from ...domain.wording import list_first
from .lines import TOKEN, tokens

_NAME = r"[A-Za-z_][A-Za-z0-9_.:-]*"
PLACEHOLDER = re.compile(f"<({_NAME})>".encode())
# A number, a name, or a default such as 1*. It has a dot or a dash only between other characters, or to begin a number.
_VALUE = re.compile(r"[-+]?\.?\d[\d.]*|[-+]?\.\d+[eEdD][-+]?\d+|(?:[-+](?=\d))?[A-Za-z0-9_*]+(?:[.+-][A-Za-z0-9_*]+)*")
_REPEAT = re.compile(r"(?!1\*$)\d+\*|\*\d")  # It would stand for several items, and move those after it.
_VALUE_CHARACTERS_MAX = 100


def as_text(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Each value as it is written into the deck. Raises `ValueError` for a name or a value that cannot be."""
    texts: dict[str, str] = {}
    for name, value in parameters.items():
        if not re.fullmatch(_NAME, name):
            raise ValueError(f"a parameter's name is a word such as RATE, without the brackets, and not {name!r:.60}")
        text = repr(value).removesuffix(".0") if type(value) in (int, float) else value  # Flow refuses 5.0 as a count.
        if not isinstance(text, str) or len(text) > _VALUE_CHARACTERS_MAX or ".." in text or not _VALUE.fullmatch(text):
            raise ValueError(
                f"the parameter {name:.60} must be a number or one plain word, with no space, slash or quote, "
                f"and not {value!r:.60}"
            )
        if _REPEAT.match(text):
            raise ValueError(
                f"the parameter {name:.60} is one item, and {text} is a repeat. Write the count in the deck, as in "
                f"3*<{name:.60}>"
            )
        texts[name] = text
    return texts


@attrs.define
class Template:
    """The values for one deck, and what became of them."""

    values: Mapping[str, str] = attrs.Factory(dict[str, str])
    used: set[str] = attrs.Factory(set[str])
    unfilled: dict[str, str] = attrs.Factory(dict[str, str])  # Where each name without a value first stands.
    # Those whose value could change which files are read, or make a line unfit.
    deciding: set[str] = attrs.Factory(set[str])

    def fill(self, line: bytes, where: str, *, is_required: bool, names_a_file: bool) -> bytes:
        """Fill one line. Unless `is_required`, as in a title, what only looks like a name is left as it is."""
        filled: list[bytes] = []
        position = 0
        found = [token for token in TOKEN.finditer(line) if not token[0].startswith(b"--")]
        last_slash = max((place for place, token in enumerate(found) if token[0] == b"/"), default=len(found))
        for place, token in enumerate(found[:last_slash]):
            text = token[0]
            if text == b"/":  # What follows is a comment, unless this one divides in a UDQ.
                is_required = False
            if names := [name.decode() for name in PLACEHOLDER.findall(text)]:
                self.used.update(name for name in names if name in self.values)
                self.unfilled |= {
                    name: self.unfilled.get(name, where) for name in names if is_required and name not in self.values
                }
                if names_a_file:
                    self.deciding.update(names)
                item = PLACEHOLDER.sub(self._value, text)
                if item.count(b"--") > text.count(b"--") or item.count(b"..") > text.count(b".."):
                    raise _refused(where, f"{_shown(text)} would become {_shown(item)}. Give it another value.")
                if place == 0 and item[:1].isalpha() and item != text:
                    item = _as_data(item, line, where, may_stand_alone=names_a_file or not is_required)
                filled += [line[position : token.start()], item]
                position = token.end()
        return b"".join([*filled, line[position:]])

    def refuse_unfilled(self) -> None:
        if self.unfilled:
            name, where = next(iter(self.unfilled.items()))
            listed = list_first(list(self.unfilled), 20)
            raise _refused(where, f"<{name}> has no value. Under parameters, give {listed:.600}.")

    def refuse_unused(self) -> None:
        if unused := [name for name in self.values if name not in self.used]:
            has = f"It has {list_first(sorted(self.used), 20)}." if self.used else "Letter case counts."
            raise Failure(
                Code.INVALID_ARGUMENT,
                f"Outside its comments, the deck has no {list_first([f'<{name}>' for name in unused]):.300}, so that "
                f"parameter would have no effect. {has:.600}",
            )

    def _value(self, placeholder: re.Match[bytes]) -> bytes:
        value = self.values.get(placeholder[1].decode())
        return placeholder[0] if value is None else value.encode()


def _as_data(word: bytes, line: bytes, where: str, *, may_stand_alone: bool) -> bytes:
    """Flow takes a keyword only from the start of a line. In quotes a word is the same data, and can be no keyword."""
    if len(list(tokens(line))) == 1 and not may_stand_alone:
        raise _refused(where, f"a parameter cannot make the keyword {_shown(word)}. If that is data, put it in quotes.")
    return b"'%s'" % word


def _shown(text: bytes) -> str:
    return text[:100].decode(errors="replace")


def _refused(where: str, problem: str) -> Failure:
    return Failure(Code.INVALID_ARGUMENT, f"{where}: {problem}")
