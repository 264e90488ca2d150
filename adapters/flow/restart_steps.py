"""Has a deck that asks for no restart steps write a few, so that its run can be continued and mapped."""

import math
import re

import attrs

from .lines import tokens

_STEPS_MAX = 10  # Each takes about 40 bytes for a cell.
_REPEATS = re.compile(rb"(\d{1,6})\*")


@attrs.define
class RestartSteps:
    """Reads along in a deck. Its count of report steps need only be about right."""

    _are_asked_for: bool = False
    _report_steps: int = 0
    _keyword: str = ""  # The one whose data is being read.

    def note_keyword(self, word: str) -> None:
        self._are_asked_for |= word == "RPTRST"
        self._keyword = word if word in ("DATES", "TSTEP", "RPTSCHED") else ""

    def note_data(self, line: bytes) -> None:
        if not self._keyword or not (items := list(tokens(line))):
            return
        values = items[: items.index(b"/")] if b"/" in items else items
        if self._keyword == "DATES":
            self._report_steps += bool(values)
            self._keyword = "DATES" if values else ""
            return
        if self._keyword == "TSTEP":
            self._report_steps += sum(int(found[1]) if (found := _REPEATS.match(item)) else 1 for item in values)
        else:
            self._are_asked_for |= b"RESTART" in b" ".join(values).upper()
        if len(values) < len(items):
            self._keyword = ""

    def text(self) -> str:
        """The keyword for the top of SCHEDULE, if one is needed."""
        if self._are_asked_for:
            return ""
        least = max(math.ceil(self._report_steps / _STEPS_MAX), 1)
        # An interval that divides the schedule also writes its last step.
        interval = next((one for one in range(least, 2 * least + 1) if self._report_steps % one == 0), least)
        return f"RPTRST\n BASIC=3 FREQ={interval} /\n"
