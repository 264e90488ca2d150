"""Finds the whole steps in a case's restart files, unified or not."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import IO, Any

import attrs

from .models import UNIT_SYSTEMS
from .records import UNREADABLE, entries

_DATE_AT = [66, 65, 64, 206, 207]  # The places in INTEHEAD of year, month, day, hour and minute.
_MICROSECONDS_AT = 410


@attrs.frozen
class RestartStep:
    """The state of a run at the end of one report step. Its arrays can be read while their file is open."""

    number: int
    day: float
    entries: list[tuple[str, Any]]

    @property
    def moment(self) -> datetime:
        return moment_of(self.array("INTEHEAD"))

    @property
    def can_be_continued(self) -> bool:
        """Flow drops a restart's time of day. It would simulate those hours again, and count their production twice."""
        return self.moment.time() == time()

    def array(self, keyword: str) -> Any:
        """The main grid's array, or None."""
        return next((entry.read_array() for name, entry in self.entries if name == keyword), None)


def moment_of(intehead: Any) -> datetime:
    seconds = intehead[_MICROSECONDS_AT] / 1e6 if len(intehead) > _MICROSECONDS_AT else 0
    return datetime(*intehead[_DATE_AT].tolist()) + timedelta(seconds=float(seconds))


def unit_system(intehead: Any) -> str:
    return UNIT_SYSTEMS[intehead[2] - 1]


def whole_steps(streams: Mapping[str, IO[Any]]) -> list[RestartStep]:
    """The steps in order. `streams` has the restart files, by their endings."""
    groups: list[tuple[int, list[tuple[str, Any]]]] = []
    for ending, stream in sorted(streams.items()):
        if ending[2:].isdigit():
            groups.append((int(ending[2:]), []))
        with suppress(*UNREADABLE):
            for keyword, entry in entries(stream):
                if keyword == "SEQNUM":
                    groups.append((int(entry.read_array()[0]), []))
                elif groups:
                    groups[-1][1].append((keyword, entry))
    if groups and not _is_whole(groups[-1][1], groups[-2][1] if len(groups) > 1 else []):
        groups.pop()
    return [RestartStep(number, _day(found), found) for number, found in groups]


def _is_whole(last: list[tuple[str, Any]], before: list[tuple[str, Any]]) -> bool:
    """Some arrays follow ENDSOL, and the step before shows which."""
    if "ENDSOL" not in dict(last) or not _closing(last) >= _closing(before):
        return False
    try:
        last[-1][1].read_array()
    except UNREADABLE:
        return False
    return True


def _closing(found: Iterable[tuple[str, Any]]) -> set[str]:
    keywords = [keyword for keyword, _ in found]
    return set(keywords[keywords.index("ENDSOL") :]) if "ENDSOL" in keywords else set()


def _day(found: list[tuple[str, Any]]) -> float:
    heads = dict(reversed(found))
    is_in_hours = unit_system(heads["INTEHEAD"].read_array()) == "LAB"
    return float(heads["DOUBHEAD"].read_array()[0]) / (24 if is_in_hours else 1)
