"""Progress, warnings and last words, read from what Flow prints."""

import re
from collections import deque

import attrs

from ...ports.calculation import Context

_STEP = re.compile(r"Report step\s+(\d+)/(\d+) at day (\S+)/([\d.e+]+),")
_FATAL = re.compile(r"Error|Simulation aborted|Program threw|\w+Error:|.*Assertion .* failed")
_NOTABLE = re.compile(r"(Warning|Problem|Error):")
_ROUTINE = re.compile(
    r"Newton its|Restart file|Report step|Starting|Processing|Creating|Initializing|Complete|=|\d+ Reading"
)
_HARMLESS = re.compile(r"(NO)?ECHO:|In file:")
_SHOWN_MAX = 12
_NOTES_MAX = 10_000


@attrs.define
class Transcript:
    began: bool = False
    last_day: float = 0  # Where the deck's schedule ends.
    _notes: dict[str, None] = attrs.field(factory=dict[str, None])
    _note: list[str] = attrs.field(factory=list[str])
    _in_unsupported: bool = False
    _tail: deque[str] = attrs.field(factory=lambda: deque(maxlen=60))

    def hear(self, line: str, context: Context) -> None:
        context.log(line)
        text = line.strip()
        if found := _STEP.match(text):
            step, steps = int(found[1]), int(found[2])
            self.began, self.last_day = True, float(found[4])
            self._tail.clear()
            context.progress(step / max(steps, 1), f"Report step {step + 1} of {steps}, day {found[3]} of {found[4]}")
        if text:
            self._tail.append(text)
        self._take_note(line, text)

    def warnings(self) -> list[str]:
        self._end_note()
        # A well that Flow has shut changes the results, so it is never among those left out.
        notes = sorted(self._notes, key=lambda note: "shut" not in note.lower())
        shown = [f"Flow: {note}" for note in notes[:_SHOWN_MAX]]
        return shown + ["Flow printed more warnings. The job's log has them."] * (len(notes) > _SHOWN_MAX)

    def last_words(self) -> str:
        lines = list(self._tail)
        start = next((at for at, line in enumerate(lines) if _FATAL.match(line)), max(0, len(lines) - 8))
        return "\n".join(line[:400] for line in dict.fromkeys(lines[start:]))[:2000]

    def _take_note(self, line: str, text: str) -> None:
        """A note runs to the next empty or routine line. Unsupported keywords come as an indented list."""
        if not text or _NOTABLE.match(text) or _ROUTINE.match(text):
            self._end_note()
        if text and not line.startswith(" "):
            self._in_unsupported = text.startswith("Warning: Unsupported keywords")
        if self._in_unsupported:
            if line.startswith(" ") and not _HARMLESS.match(text):
                self._note.append(text)
        elif _NOTABLE.match(text) or 0 < len(self._note) < 5:
            self._note.append(text)

    def _end_note(self) -> None:
        if self._note and len(self._notes) < _NOTES_MAX:
            self._notes[" ".join(self._note)[:400]] = None
        self._note.clear()
