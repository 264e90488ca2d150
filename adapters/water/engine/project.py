"""EPANET's C library, and a project in it: opening, calling and closing.

It is the library inside epanet-plus, called directly: that package's own bulk getters leak or build lists, and
its error handling hides warnings.
"""

import ctypes
import importlib.util
import os
import tempfile
from ctypes import byref, c_double, c_int
from pathlib import Path
from typing import Any, Self

import numpy as np

from ....domain.errors import Code, Failure
from .. import inp
from ..network import Floats

_SPEC = importlib.util.find_spec("epanet")
LIBRARY: Any = ctypes.PyDLL(_SPEC and _SPEC.origin)
_COUNT_CODES = {"nodes": 0, "links": 2, "patterns": 3, "curves": 4, "controls": 5, "rules": 6}


class EngineError(Failure):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(Code.CALCULATION_FAILED, message)
        self.number = number  # EPANET's; 110 means that it could not solve the equations.


class Project:
    def __init__(self, text: str, folder: Path) -> None:
        self._project = ctypes.c_void_p()
        self._solving, self._text = False, text
        self._open(text, folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._project:
            self._stop_solving()
            LIBRARY.EN_deleteproject(self._project)
            self._project = ctypes.c_void_p()

    @property
    def version(self) -> str:
        number = c_int()
        LIBRARY.EN_getversion(byref(number))
        return f"EPANET {number.value // 10000}.{number.value // 100 % 100}.{number.value % 100}"

    def count(self, what: str) -> int:
        """Of nodes, links, patterns, curves, controls or rules."""
        return self._get(c_int, "getcount", _COUNT_CODES[what])

    def _open(self, text: str, folder: Path) -> None:
        content = inp.for_engine(text)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            model, report = Path(scratch, "model.inp"), Path(scratch, "report.txt")
            model.write_bytes(content)
            LIBRARY.EN_createproject(byref(self._project))
            # With no report file named, EPANET would write to standard output.
            number = LIBRARY.EN_open(self._project, os.fsencode(model), os.fsencode(report), b"")
            if number <= 100:  # Unlinked nodes, bad curves and bad tank levels show only now.
                number = LIBRARY.EN_openH(self._project)
            if number <= 100:
                self._solving = True
                return
            LIBRARY.EN_close(self._project)
            self.close()
            faults = inp.explain(report.read_text("utf-8", "replace"), text) or _error_text(number)
        raise Failure(Code.INVALID_INPUT, f"EPANET cannot use this network: {faults}. Correct the file.")

    def _stop_solving(self) -> None:
        if self._solving:
            self._solving = False
            self._call("closeH")

    def _call(self, function: str, *arguments: Any) -> int:
        """Returns a warning's number or 0, and raises on an error."""
        number = getattr(LIBRARY, "EN_" + function)(self._project, *arguments) if self._project else 102
        if number > 100:
            raise EngineError(number, f"EPANET failed in {function}: {_error_text(number)}.")
        return number

    def _get(self, kind: Any, function: str, *arguments: Any) -> Any:
        value = kind()
        self._call(function, *arguments, byref(value))
        return value.value

    def _bulk(self, function: str, code: int, count: int, factor: float | Floats) -> Floats:
        values: Any = np.empty(count)
        self._call(function, code, byref(c_double.from_buffer(values)))
        values *= factor
        return values

    def _id(self, function: str, index: int) -> str:
        name = ctypes.create_string_buffer(64)
        self._call(function, index, name)
        return name.value.decode(errors="replace")

    # These loops run once for every node or link, so they go round `_call`.

    def _ids(self, function: str, count: int) -> list[str]:
        read, project, name = (
            getattr(LIBRARY, "EN_" + function),
            self._project,
            ctypes.create_string_buffer(64),
        )
        return [name.value.decode() for index in range(1, count + 1) if not read(project, index, name)]

    def _integers(self, function: str, count: int) -> list[int]:
        read, project, value = getattr(LIBRARY, "EN_" + function), self._project, c_int()
        place = byref(value)
        return [value.value for index in range(1, count + 1) if not read(project, index, place)]


def _error_text(number: int) -> str:
    text = ctypes.create_string_buffer(256)
    LIBRARY.EN_geterror(number, text, 255)
    return text.value.decode()
