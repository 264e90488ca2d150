"""Reads the JSON or CSV file that a program names as its result."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

from ....domain.errors import Code, Failure
from ....domain.results.writer import escape
from ....domain.wording import list_first
from ...system.text import decode
from .result_table import NOT_FINITE_ADVICE, read_table

BYTES_MAX = 32 * 2**20
_DEPTH_MAX = 50
_SUMMARY_ENTRIES_MAX = 48  # With the exit status, a sweep can still collect them all.
_SUMMARY_TEXT_MAX = 100
_WARNINGS_MAX = 100


class ResultReader:
    """Reads a program's result. Make it before the program starts, while the copies of the inputs are as they came."""

    def __init__(self, pattern: str, columns: Sequence[str], allow_nan: bool, inputs: Iterable[Path]) -> None:
        self._pattern = pattern
        self._columns = columns
        self._allow_nan = allow_nan
        last_part = PurePosixPath(pattern).name
        alike = (copy for copy in inputs if copy.name == last_part or fnmatchcase(copy.name, last_part))
        # The name, size and hash of each input that may be an earlier run's result.
        self._earlier = [
            (copy.name, size, sha256(copy.read_bytes()).digest())
            for copy in alike
            if copy.is_file() and 0 < (size := copy.stat().st_size) < BYTES_MAX
        ]

    def read(self, written: Mapping[str, Path]) -> dict[str, Any]:
        """The parts of a job's result: `result`, `summary`, `warnings` and, for series, their times.

        `written` has only what this run wrote, so a file that came with the inputs can never pass for its result.
        """
        name = _chosen(self._pattern, list(written))
        try:
            data = _content(written[name])
            if name.lower().endswith(".json"):
                return _from_json(_text(data), self._allow_nan)
            parts = read_table(_text(data), self._columns, self._allow_nan)
        except ValueError as fault:
            raise _failed(f"its result {name:.200} cannot be used: {fault}") from None
        if self._extends_an_input(PurePosixPath(name).name, data):
            parts["warnings"].append(
                f"The result {name:.200} came with the inputs, and still starts with all that it held then. If the "
                "program appends to it, its first rows are an earlier run's: remove the file, and run again."
            )
        rows = parts["result"]
        return parts | {"summary": _headlines(rows[0] if isinstance(rows, list) and len(rows) == 1 else {})}

    def _extends_an_input(self, name: str, data: bytes) -> bool:
        shorter = ((size, digest) for other, size, digest in self._earlier if other == name and size < len(data))
        return any(sha256(data[:size]).digest() == digest for size, digest in shorter)


def _chosen(pattern: str, names: list[str]) -> str:
    fitting = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
    if len(fitting) > 1:
        raise _failed(f"{len(fitting)} of its files fit the result's name {pattern}: {list_first(fitting):.500}.")
    if not fitting:
        raise _failed(
            f"it did not write its result, {pattern}. A file that came with the inputs, and is unchanged, does not "
            f"count. It wrote {list_first(names) or 'no file':.500}."
        )
    return fitting[0]


def _failed(reason: str) -> Failure:
    return Failure(
        Code.CALCULATION_FAILED,
        f"The program ended well, but {reason} Its output is in get_calculation_log, and any files can be read with "
        "partial=true.",
    )


def _content(file: Path) -> bytes:
    if (size := file.stat().st_size) > BYTES_MAX:
        raise ValueError(f"it has {size:,} bytes, and the limit is {BYTES_MAX:,}. Have the program write less to it.")
    return file.read_bytes()


def _text(data: bytes) -> str:
    text = decode(data)
    if "\0" in text:
        raise ValueError("it is not text. A result is JSON or CSV.")
    if not text.strip():
        raise ValueError("it is empty.")
    return text


def _from_json(text: str, allow_nan: bool) -> dict[str, Any]:
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        there = text[error.pos : error.pos + 30]
        if re.match(r"[-+]?(nan|inf)", there, re.IGNORECASE):  # As C and Fortran print them.
            raise ValueError(f"line {error.lineno} has {there!r}, which is no finite number, and no JSON.") from None
        raise ValueError(f"it is not JSON ({error.msg}). Line {error.lineno} has {there!r}.") from None
    except RecursionError:
        raise ValueError(f"it is nested over {_DEPTH_MAX} deep.") from None
    _check(value, [], allow_nan)
    top: dict[str, Any] = value if isinstance(value, dict) else {}
    summary, warnings = top.get("summary"), top.get("warnings") or []
    warnings = warnings if isinstance(warnings, list) else [warnings]
    return {
        "result": value,
        "summary": _headlines(summary if isinstance(summary, dict) else top),
        "warnings": [warning for warning in warnings[:_WARNINGS_MAX] if isinstance(warning, str)],
    }


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(f"one of its objects has {key!r:.80} twice.")
        entries[key] = value
    return entries


def _check(value: Any, steps: list[Any], allow_nan: bool) -> None:
    if len(steps) > _DEPTH_MAX:
        raise ValueError(f"it is nested over {_DEPTH_MAX} deep.")
    if isinstance(value, dict | list):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            if type(part) is not float or not math.isfinite(part):
                _check(part, [*steps, step], allow_nan)
    elif isinstance(value, float) and not math.isfinite(value) and not allow_nan:
        raise ValueError(f"{''.join(map(escape, steps)) or 'it':.200} is {json.dumps(value)}. {NOT_FINITE_ADVICE}")


def _headlines(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The first single values, which are what a caller sees first and what a sweep collects unasked."""
    single = [
        (name, value)
        for name, value in fields.items()
        if isinstance(value, int | float) or (isinstance(value, str) and len(value) <= _SUMMARY_TEXT_MAX)
    ]
    return dict(single[:_SUMMARY_ENTRIES_MAX])
