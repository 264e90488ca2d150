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
from typing import Any

import numpy as np

from ....domain.errors import Code, Failure
from ...system import paths
from ...system.removal import remove
from ..network.engine_input import engine_input
from ..network.inp_errors import explain, refusal
from ..network.model import Floats
from .codes import LAST_WARNING, PROJECT_CLOSED, Count

_SPEC = importlib.util.find_spec("epanet")
LIBRARY: Any = ctypes.PyDLL(_SPEC and _SPEC.origin)
_ID_BUFFER_BYTES = 64


class EngineError(Failure):
    """An error or a halt of EPANET's, with its number."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(Code.CALCULATION_FAILED, message)
        self.number = number

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.number, self.message)


class EpanetProject:
    """A model that is open in the library. Here objects are numbered from 1, and values are in the file's units."""

    def __init__(self, text: str, folder: Path) -> None:
        self.handle = ctypes.c_void_p()
        self.solver_is_open = False
        self.input = engine_input(text)
        self._scratch = Path(tempfile.mkdtemp(dir=folder)).absolute()
        model = self._scratch / "model.inp"
        report = self._scratch / "report.txt"
        try:
            model.write_bytes(self.input.content)
            # EPANET keeps its report open, and Windows removes no open file. So only a faulty model gets a real one.
            if self._open(model, os.fsencode(os.devnull)) <= LAST_WARNING:
                self.solver_is_open = True
                return
            self._delete()
            number = self._open(model, paths.for_c(report))
            self._delete()
            faults = explain(self.input.with_own_ids(report.read_text("utf-8", "replace")), text)
        finally:
            remove(self._scratch)
        raise refusal(faults or _error_text(number))

    def _open(self, model: Path, report: bytes) -> int:
        with paths.c_scratch_in(self._scratch):
            LIBRARY.EN_createproject(byref(self.handle))
        # With no report file named, EPANET would write to standard output.
        number = LIBRARY.EN_open(self.handle, paths.for_c(model), report, b"")
        # Unlinked nodes, bad curves and bad tank levels show only when the solver opens.
        return LIBRARY.EN_openH(self.handle) if number <= LAST_WARNING else number

    def _delete(self) -> None:
        LIBRARY.EN_close(self.handle)
        LIBRARY.EN_deleteproject(self.handle)
        self.handle = ctypes.c_void_p()

    def make_room_to_save(self) -> None:
        """Call this before hydraulics are saved. On Windows their file lies in the project's own folder."""
        self._scratch.mkdir(exist_ok=True)

    def close(self) -> None:
        if self.handle:
            self.close_solver()
            LIBRARY.EN_deleteproject(self.handle)
            self.handle = ctypes.c_void_p()
            remove(self._scratch)

    def open_solver(self) -> None:
        if not self.solver_is_open:
            self.call("openH")
            self.solver_is_open = True

    def close_solver(self) -> None:
        """End any run. The layout can be changed only while the solver is closed."""
        if self.solver_is_open:
            self.solver_is_open = False
            self.call("closeH")

    def call(self, function: str, *arguments: Any) -> int:
        """Call `EN_function` on this project. Returns a warning's number or 0, and raises on an error."""
        number = getattr(LIBRARY, "EN_" + function)(self.handle, *arguments) if self.handle else PROJECT_CLOSED
        if number > LAST_WARNING:
            raise EngineError(number, f"EPANET failed in {function}: {_error_text(number)}.")
        return number

    def get(self, c_type: Any, function: str, *arguments: Any) -> Any:
        """Call a function whose last argument receives the answer, and return that."""
        value = c_type()
        self.call(function, *arguments, byref(value))
        return value.value

    def count(self, objects: Count) -> int:
        return self.get(c_int, "getcount", objects)

    def get_all(self, function: str, code: int, count: int) -> Floats:
        """One value of every node or link."""
        values: Any = np.empty(count)
        self.call(function, code, byref(c_double.from_buffer(values)))
        return values

    def node_alias(self, node: int) -> bytes:
        """The id by which EPANET knows a node, which is numbered from 0."""
        name = ctypes.create_string_buffer(_ID_BUFFER_BYTES)
        self.call("getnodeid", int(node) + 1, name)
        return name.value

    # The loops below run once for every node or link, so they spare themselves the overhead of `call`.

    def get_ids(self, function: str, count: int) -> list[str]:
        """The ids of the first `count` objects, as the file has them."""
        read = getattr(LIBRARY, "EN_" + function)
        name = ctypes.create_string_buffer(_ID_BUFFER_BYTES)
        ids: list[str] = []
        for index in range(1, count + 1):
            read(self.handle, index, name)
            ids.append(name.value.decode())
        aliases = self.input.ids_by_alias
        return [aliases.get(name, name) for name in ids] if aliases else ids

    def get_integers(self, function: str, count: int) -> list[int]:
        read = getattr(LIBRARY, "EN_" + function)
        value = c_int()
        place = byref(value)
        values: list[int] = []
        for index in range(1, count + 1):
            read(self.handle, index, place)
            values.append(value.value)
        return values


def version() -> str:
    """Such as "EPANET 2.3.6"."""
    number = c_int()
    LIBRARY.EN_getversion(byref(number))
    return f"EPANET {number.value // 10000}.{number.value // 100 % 100}.{number.value % 100}"


def _error_text(number: int) -> str:
    text = ctypes.create_string_buffer(256)
    LIBRARY.EN_geterror(number, text, 255)
    return text.value.decode()
