"""A deck's text as Flow's parser cuts it: lines, items, comments and the slash that ends a record."""

import codecs
import io
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from ...domain.errors import Code, Failure

GAP = rb"\x01\t\x0b\x0c\r ,\x81\x89-\x8d\xa0\xac"  # Flow's separators. It looks at only seven bits of each byte.
TOKEN = re.compile(rb"""'[^']*'|"[^"]*"|--.*|/|(?:(?!--)[^%s\n/])+""" % GAP)

_RECORD_ITEMS_MAX = 20
_BLOCK_BYTES = 1 << 20


class DeckFault(Failure):
    """A deck names a file that cannot be followed."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.INVALID_INPUT, message)


class Lines:
    """A file line by line, except that a long stretch in which nothing `matters` comes in one piece."""

    def __init__(
        self, file: BinaryIO, path: Path, matters: Callable[[bytes], bool], fill: Callable[[bytes, "Lines"], bytes]
    ) -> None:
        self.path = path
        self.number = 0
        self._pieces = self._read(file, matters, fill)

    def __iter__(self) -> Iterator[bytes]:
        return self._pieces

    def record(self, where: str) -> list[bytes]:
        """The items up to the next slash."""
        items: list[bytes] = []
        for line in self:
            for token in tokens(line.partition(b"\n")[0]):
                if token == b"/":
                    return items
                items.append(token)
            if len(items) > _RECORD_ITEMS_MAX or line.count(b"\n") > 1:
                break
        raise DeckFault(f"{where}: its data does not end with a slash.")

    def _read(
        self, file: BinaryIO, matters: Callable[[bytes], bool], fill: Callable[[bytes, "Lines"], bytes]
    ) -> Iterator[bytes]:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        block_matters = False
        while block := file.read(_BLOCK_BYTES) + file.readline():
            follows_keyword = block_matters  # That keyword's data may reach into this block.
            block_matters = matters(block)
            pieces = io.BytesIO(block) if block_matters or follows_keyword else [block]
            for piece in pieces:
                self.number += piece.removesuffix(b"\n").count(b"\n") + 1
                yield fill(piece, self) if block_matters and b"<" in piece else piece


def tokens(line: bytes) -> Iterator[bytes]:
    return (token[0] for token in TOKEN.finditer(line) if not token[0].startswith(b"--"))


def has_slash(line: bytes) -> bool:
    return b"/" in line and b"/" in tokens(line)


def unquoted(token: bytes) -> str:
    return os.fsdecode(token[1:-1] if token[:1] in (b"'", b'"') else token)
