"""Has a deck that asks for no restart steps write a few, so that its run can be continued and mapped."""

import math
import re

import attrs

from .lines import tokens

_STEPS_MAX = 10  # Each takes about 40 bytes for a cell.
_RESTART_CONTROL = 7  # In the old form of RPTSCHED, which is a list of numbers.
_REPEATS = re.compile(rb"(\d{1,6})\*")


@attrs.define
class RestartSteps:
    """Reads along in a deck. Its count of report steps need only be about right."""

    _are_asked_for: bool = False
    _report_steps: int = 0
    _keyword: str = ""  # The one whose data is being read.
    _controls: int = 0  # How many items of it have been read.

    def note_keyword(self, word: str) -> None:
        self._are_asked_for |= word == "RPTRST"
        self._keyword = word if word in ("DATES", "TSTEP", "RPTSCHED") else ""
        self._controls = 0

    def note_data(self, line: bytes) -> None:
        if not self._keyword or not (items := list(tokens(line))):
            return
        values = items[: items.index(b"/")] if b"/" in items else items
        if self._keyword == "DATES":
            self._report_steps += bool(values)
            self._keyword = "DATES" if values else ""
            return
        if self._keyword == "TSTEP":
            self._report_steps += sum(map(_count, values))
        else:
            for item in values:
                self._note_control(item)
        if len(values) < len(items):
            self._keyword = ""

    def _note_control(self, item: bytes) -> None:
        """Flow would ignore the restart steps that RPTSCHED asks for, if ours were added."""
        before = self._controls
        self._controls += _count(item)
        number = item.rpartition(b"*")[2]
        by_number = before < _RESTART_CONTROL <= self._controls and number.isdigit() and number != b"0"
        self._are_asked_for |= by_number or b"RESTART" in item.upper()

    def text(self) -> str:
        """The keyword for the top of SCHEDULE, if one is needed."""
        if self._are_asked_for:
            return ""
        least = max(math.ceil(self._report_steps / _STEPS_MAX), 1)
        # An interval that divides the schedule also writes its last step.
        interval = next((one for one in range(least, 2 * least + 1) if self._report_steps % one == 0), least)
        return f"RPTRST\n BASIC=3 FREQ={interval} /\n"


def _count(item: bytes) -> int:
    """How many values an item such as 3*30 stands for."""
    return int(found[1]) if (found := _REPEATS.match(item)) else 1
