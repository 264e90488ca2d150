"""Reads progress, warnings and the cause of a failure from what Flow prints."""

import re
from collections import deque

import attrs

from ...domain.wording import list_first
from ...ports.calculation import Context

_REPORT_STEP = re.compile(r"Report step\s+(\d+)/(\d+) at day (\S+)/([\d.e+]+),")
_CORES = re.compile(r"Using (\d+) MPI processes with (\d+) OMP threads")
_UNSUPPORTED = re.compile(r"([A-Z][A-Z0-9_+-]+): ")
_FATAL = re.compile(r"Error|Simulation aborted|Program threw|\w+Error:|.*Assertion .* failed")
_MESSAGE_START = re.compile(r"(Warning|Problem|Error):")
_ROUTINE = re.compile(
    r"Newton its|Restart file|Report step|Starting|Processing|Creating|Initializing|Complete|=|\d+ Reading"
)
_HARMLESS = re.compile(r"(NO)?ECHO:|In file:|Will continue")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # Under mpirun, Flow takes its output for a terminal.
# Output that the deck asks for and Flow does not write. It changes no result.
_UNHANDLED_OUTPUT = re.compile(r"Warning: (?:Unhandled summary keyword (\S+)|Keyword '(.+?)' is unhandled)")
_UNHANDLED_LIMIT = "message tag: Unhandled output keyword"  # Flow will print no more of them.
_NUMBER_OF_DAYS = re.compile(r"(?<=\s)\d[\d.e+-]*(?=\s+days?\b)")  # Messages that differ only in this are alike.

_WARNINGS_MAX = 12
_UNHANDLED_LISTED_MAX = 20
_MESSAGES_MAX = 10_000
_MESSAGE_LINES_MAX = 5
_MESSAGE_CHARACTERS_MAX = 400


@attrs.define
class OutputLog:
    """What one run of Flow has printed so far, reduced to its messages and its last lines."""

    began: bool = False  # Whether it has started a report step.
    first_day: float = 0  # Where the first report step starts.
    last_day: float = 0  # Where the deck's schedule ends.
    cores: dict[str, int] | None = None  # The MPI ranks, and the threads of each, that it says it uses.
    remarks: list[str] = attrs.Factory(list[str])  # On how it was run.
    _messages: dict[str, None] = attrs.field(factory=dict[str, None])  # In order, without repeats.
    _open_message: list[str] = attrs.field(factory=list[str])
    _in_unsupported_list: bool = False
    _tail: deque[str] = attrs.field(factory=lambda: deque(maxlen=60))

    def add(self, line: str, context: Context) -> None:
        """Take in a line, and pass it on to the job's log and progress."""
        line = _COLOUR.sub("", line)
        context.log(line)
        text = line.strip()
        if found := _REPORT_STEP.match(text):
            step, steps, day, last_day = found.groups()
            self.first_day = self.first_day if self.began else float(day)
            self.began = True
            self.last_day = float(last_day)
            self._tail.clear()
            message = f"Report step {int(step) + 1} of {steps}, day {day} of {last_day}"
            context.progress(int(step) / max(int(steps), 1), message)
        elif found := _CORES.match(text):
            self.cores = {"ranks": int(found[1]), "threads": int(found[2])}
        if text:
            self._tail.append(text)
        self._collect_message(line, text)

    def warnings(self) -> list[str]:
        """Flow's messages, the gravest first. Those that say the same thing count as one.

        Another thread may ask for them while lines are added.
        """
        unhandled: dict[str, None] = {}
        alike: dict[str, list[str]] = {}
        for message in filter(None, self._messages | {self._open_text(): None}):
            if found := _UNHANDLED_OUTPUT.match(message):
                unhandled[found[1] or found[2]] = None
            elif not message.endswith(_UNHANDLED_LIMIT):
                alike.setdefault(_NUMBER_OF_DAYS.sub("", message), []).append(message)
        groups = sorted(alike.values(), key=lambda group: _rank(group[0]))

        warnings = [
            f"Flow: {first} (and {len(others)} more like it)" if others else f"Flow: {first}"
            for first, *others in groups[:_WARNINGS_MAX]
        ]
        if len(groups) > _WARNINGS_MAX:
            warnings.append("Flow printed more warnings. The job's log has them.")
            # Each of these may have changed the results, so none goes unnamed.
            left_out = (found[1] for first, *_ in groups[_WARNINGS_MAX:] if (found := _UNSUPPORTED.match(first)))
            if ignored := ", ".join(dict.fromkeys(left_out)):
                warnings.append(f"Flow also ignored these keywords, or items of them: {ignored}.")
        if unhandled:
            listed = list_first(list(unhandled), _UNHANDLED_LISTED_MAX)
            warnings.append(f"Flow does not write some output that the deck asks for: {listed}.")
        return [*warnings, *self.remarks]

    def final_error(self) -> str:
        """The last lines, from the first that reads like an error."""
        lines = list(self._tail)
        start = next((at for at, line in enumerate(lines) if _FATAL.match(line)), max(0, len(lines) - 8))
        return "\n".join(line[:_MESSAGE_CHARACTERS_MAX] for line in dict.fromkeys(lines[start:]))[:2000]

    def _collect_message(self, line: str, text: str) -> None:
        """A message runs to the next empty or routine line. Unsupported keywords come as an indented list."""
        if not text or _MESSAGE_START.match(text) or _ROUTINE.match(text):
            self._close_message()
        if text and not line.startswith(" "):
            self._in_unsupported_list = text.startswith("Warning: Unsupported keywords")
        if self._in_unsupported_list:
            if line.startswith(" ") and not _HARMLESS.match(text):
                self._open_message.append(text)
        elif _MESSAGE_START.match(text) or 0 < len(self._open_message) < _MESSAGE_LINES_MAX:
            self._open_message.append(text)

    def _open_text(self) -> str:
        return " ".join(self._open_message)[:_MESSAGE_CHARACTERS_MAX]

    def _close_message(self) -> None:
        if self._open_message and len(self._messages) < _MESSAGES_MAX:
            self._messages[self._open_text()] = None
        self._open_message.clear()


def _rank(message: str) -> int:
    """A well that Flow has shut changes the results most. Trouble in solving comes next, then remarks on the deck."""
    if "shut" in message.lower():
        return 0
    return 1 if message.startswith(("Error", "Problem")) else 2
