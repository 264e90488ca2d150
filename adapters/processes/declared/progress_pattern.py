"""Turns a program's output into progress, by a pattern such as `Step {done} of {total}`.

A pattern is plain text with numbers in it, and no regular expression. The expressions that are made from it never
backtrack, and each read of the output gets a bounded number of tries, so neither can hold up a job.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from itertools import islice

import attrs

from .command_line import PLACEHOLDER

Report = Callable[[float | None, str], None]  # Takes a fraction and a message.

_LINE_BYTES_MAX = 400  # Of a longer line, this much is looked at on each side of the pattern's longest word.
_TRIES_PER_READ = 50
_NUMBER = r"(?<![\d.])(?>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?)"
_FORMS = ({"percent"}, {"done"}, {"done", "total"})


@attrs.frozen
class ProgressPattern:
    """The parts of a pattern between its stars, which a line must have in this order."""

    parts: list[re.Pattern[str]]
    word: bytes  # The longest that every such line has, by which to find them quickly.

    @classmethod
    def of(cls, text: str) -> "ProgressPattern":
        names = PLACEHOLDER.findall(text)
        if set(names) not in _FORMS or len(set(names)) < len(names):
            raise ValueError(
                "progress must be a line's text with {percent}, {done}, or {done} and {total} in the place of "
                'its numbers, such as "Step {done} of {total}". It is no regular expression'
            )
        words = PLACEHOLDER.sub(" ", text).replace("*", " ").split()
        if not words:
            raise ValueError("progress needs some text beside its numbers, by which to know the line")
        return cls([_compiled(part) for part in text.split("*") if part.strip()], max(words, key=len).encode())

    def numbers(self, line: str) -> dict[str, float] | None:
        found: dict[str, str] = {}
        position = 0
        for part in self.parts:
            match = part.search(line, position)
            if match is None:
                return None
            found |= match.groupdict()
            position = match.end()
        return {name: float(text.lower().replace("d", "e")) for name, text in found.items()}  # Fortran writes 1D3.


class ProgressReader:
    """Reads a program's output as it comes, and reports the latest line that fits the pattern."""

    def __init__(self, pattern: ProgressPattern, total: float | None, report: Report) -> None:
        self._pattern = pattern
        self._total = total
        self._report = report
        self._unfinished: dict[Hashable, bytes] = {}  # Each stream's last line so far, from the break before it.

    def read(self, stream: Hashable, data: bytes) -> None:
        text = self._unfinished.get(stream, b"") + data
        last_break = max(text.rfind(b"\n"), text.rfind(b"\r"), 0)
        self._unfinished[stream] = text[last_break:][-_LINE_BYTES_MAX:]
        # An unfinished line may stop within a number. One that redraws the line before it is never finished, though.
        if not text.startswith(b"\r", last_break):
            text = text[:last_break]
        for line in islice(self._lines_backwards(text.replace(b"\r", b"\n")), _TRIES_PER_READ):
            if numbers := self._pattern.numbers(line):
                total = 100 if "percent" in numbers else numbers.get("total", self._total)
                done = numbers.get("percent", numbers.get("done", 0))
                self._report(done / total if total else None, line)
                return

    def _lines_backwards(self, text: bytes) -> Iterator[str]:
        stop = len(text)
        while (place := text.rfind(self._pattern.word, 0, stop)) >= 0:
            before = text[max(place - _LINE_BYTES_MAX, 0) : place].rpartition(b"\n")[2]
            after = text[place : place + _LINE_BYTES_MAX].partition(b"\n")[0]
            yield " ".join((before + after).decode(errors="replace").split())
            stop = place - len(before)


def _compiled(part: str) -> re.Pattern[str]:
    """Solvers pad their columns, so any space may be left out, and one may come before a number."""
    pieces = PLACEHOLDER.split(part.strip())  # Text and names by turns.
    texts = [" ?+".join(map(re.escape, text.split())) for text in pieces[::2]]
    numbers = [f" ?+(?P<{name}>{_NUMBER}) ?+" for name in pieces[1::2]]
    return re.compile("".join(text + number for text, number in zip(texts, [*numbers, ""], strict=True)))
