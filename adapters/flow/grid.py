"""A run's grid and its cells' properties, read in parts from the files of a result."""

import io
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ...domain.errors import Code, Failure
from ...domain.results.reader import Result
from ...domain.results.times import DAY_S
from ...domain.wording import list_first
from .inputs import RESTART_FILE
from .records import entries, texts
from .restart_files import RestartStep, moment_of, unit_system, whole_steps

Floats = NDArray[np.floating]

_PHASE_BITS = {"SOIL": 1, "SWAT": 2, "SGAS": 4}
# These are places in INTEHEAD.
_PHASES_AT = 14
_WELLS_AT = 16

# In the order of `UNIT_SYSTEMS`.
_PRESSURE = ("BARSA", "PSIA", "ATMA", "ATMA")
_LENGTH = ("M", "FT", "CM", "M")
_UNITS = {
    **dict.fromkeys(("PRESSURE", "PBUB", "PDEW"), _PRESSURE),
    **dict.fromkeys(("DEPTH", "DX", "DY", "DZ"), _LENGTH),
    **dict.fromkeys(("PERMX", "PERMY", "PERMZ"), ("MD",) * 4),
    **dict.fromkeys(("RS", "RSSAT"), ("SM3/SM3", "MSCF/STB", "SCC/SCC", "SM3/SM3")),
    **dict.fromkeys(("RV", "RVSAT"), ("SM3/SM3", "STB/MSCF", "SCC/SCC", "SM3/SM3")),
    **dict.fromkeys(("PORV", "RPORV"), ("RM3", "RB", "RCC", "RM3")),
    "TEMP": ("C", "F", "C", "C"),
}
_NO_PROPERTIES = ("INTEHEAD", "LOGIHEAD", "DOUBHEAD", "TABDIMS", "TAB", "TRANNNC", "STARTSOL", "ENDSOL")


class _StoredFile(io.RawIOBase):
    """A file of a result as a stream, so that only the arrays that are asked for are read."""

    def __init__(self, result: Result, name: str) -> None:
        self._result, self._name = result, name
        self._size = result.file_size(name)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = b"".join(self._result.file(self._name, self._position, min(self._position + len(buffer), self._size)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Grid:
    """The main grid of one run. Its cells are numbered from 0, with I changing fastest and then J."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._files = {PurePosixPath(name).suffix: name for name in result.files()}
        self._geometry = self._first_entries(".EGRID")
        if "ZCORN" not in self._geometry:
            raise Failure(
                Code.NOT_FOUND,
                "The job has no whole .EGRID file. It has one once it has ended, without FMTOUT or NOGGF.",
            )
        self.shape: tuple[int, int, int] = tuple(self._geometry["GRIDHEAD"].read_array()[1:4].tolist())
        flags = self._geometry.get("ACTNUM")
        self.active = np.flatnonzero(flags.read_array()) if flags else np.arange(np.prod(self.shape))

    @cached_property
    def steps(self) -> list[RestartStep]:
        endings = filter(RESTART_FILE.fullmatch, self._files)
        return whole_steps({ending: self._open(ending) for ending in endings})

    @cached_property
    def _static(self) -> dict[str, Any]:
        return self._first_entries(".INIT")

    @cached_property
    def _header(self) -> Any:
        if self.steps:
            return self.steps[0].array("INTEHEAD")
        if "INTEHEAD" not in self._static:
            raise Failure(
                Code.NOT_FOUND, "The run wrote no cell property. Put INIT under GRID, or RPTRST under SCHEDULE."
            )
        return self._static["INTEHEAD"].read_array()

    @property
    def units(self) -> str:
        return unit_system(self._header)

    @property
    def length_unit(self) -> str:
        stated = self._geometry.get("GRIDUNIT")
        return texts(stated.read_array())[0].lower() if stated else ""

    @property
    def start(self) -> datetime:
        return moment_of(self._header) - timedelta(seconds=round(DAY_S * self.steps[0].day) if self.steps else 0)

    def unit_of(self, quantity: str) -> str:
        return _UNITS[quantity][self._header[2] - 1] if quantity in _UNITS else ""

    @property
    def properties(self) -> list[str]:
        """Those of the last restart step, and then the static ones."""
        dynamic = (name for step in self.steps[-1:] for name in self._dynamic_names(step))
        return list(dict.fromkeys([*dynamic, *self._static_names]))

    @cached_property
    def _static_names(self) -> list[str]:
        sizes = (len(self.active), np.prod(self.shape))
        return [
            name for name, entry in self._static.items() if name not in _NO_PROPERTIES and entry.read_length() in sizes
        ]

    def steps_with(self, quantity: str | None) -> list[RestartStep]:
        """The restart steps that have a property. There are none for a static one, and any other is refused."""
        found = [step for step in self.steps if quantity in self._dynamic_names(step)]
        if found or quantity in self._static_names:
            return found
        problem = f"has no quantity {quantity!r:.80}" if quantity else "needs a quantity"
        listed = list_first(self.properties, 60) or "none: put INIT under GRID, or RPTRST under SCHEDULE"
        raise Failure(Code.INVALID_ARGUMENT, f"/cells {problem}. It has {listed}.")

    def values(self, quantity: str, step: RestartStep | None) -> Floats:
        """A value for each active cell."""
        if step is None:
            values = self._static[quantity].read_array()
            return values if len(values) == len(self.active) else values[self.active]  # PORV covers every cell.
        if (values := step.array(quantity)) is not None:
            return values
        others = (step.array(name) for name in (*_PHASE_BITS, "SSOLVENT"))
        rest = 1 - sum((one.astype(float) for one in others if one is not None), np.zeros(len(self.active)))
        return rest.round(7)  # The digits beyond are those of the others' rounding.

    def outlines(self, cells: NDArray[np.intp]) -> Floats:
        """For each cell, the x and y of its four pillars at the middle of its height there, going round."""
        nx, ny, nz = self.shape
        k, j, i = np.unravel_index(cells, (nz, ny, nx))
        pillars = (
            self._geometry["COORD"].read_array()[: 6 * (nx + 1) * (ny + 1)].astype(float).reshape(ny + 1, nx + 1, 2, 3)
        )
        depths = self._geometry["ZCORN"].read_array().reshape(nz, 2, ny, 2, nx, 2)
        corners: list[Floats] = []
        for along_j, along_i in ((0, 0), (0, 1), (1, 1), (1, 0)):
            top, bottom = pillars[j + along_j, i + along_i].transpose(1, 0, 2)
            depth = depths[k, :, j, along_j, i, along_i].mean(axis=1, dtype=float)
            height = bottom[:, 2] - top[:, 2]
            share = np.divide(depth - top[:, 2], height, out=np.zeros_like(height), where=height != 0)
            corners.append(top[:, :2] + share[:, np.newaxis] * (bottom - top)[:, :2])
        return np.stack(corners, axis=1)

    def well_heads(self, step: RestartStep) -> dict[str, tuple[int, int]]:
        """The I and J of each well, counted from 0."""
        count = int(step.array("INTEHEAD")[_WELLS_AT])
        names, numbers = step.array("ZWEL"), step.array("IWEL")
        if not count or names is None or numbers is None:
            return {}
        width, _, _, names_width = step.array("INTEHEAD")[24:28].tolist()
        heads = (numbers[well * width : well * width + 2] - 1 for well in range(count))
        return {name: (int(i), int(j)) for name, (i, j) in zip(texts(names[::names_width]), heads, strict=False)}

    def has_cells_of(self, other: "Grid") -> bool:
        if self.shape != other.shape or not np.array_equal(self.active, other.active):
            return False
        arrays = ([grid._geometry[name].read_array() for grid in (self, other)] for name in ("COORD", "ZCORN"))
        return all(np.allclose(own, others, rtol=1e-6) for own, others in arrays)

    def _dynamic_names(self, step: RestartStep) -> Sequence[str]:
        """Flow leaves out one saturation, which is what the others leave."""
        keywords = [keyword for keyword, _ in step.entries]
        solution = step.entries[keywords.index("STARTSOL") : keywords.index("ENDSOL")] if "ENDSOL" in keywords else []
        names = [name for name, entry in solution if entry.read_length() == len(self.active)]
        missing = [name for name, bit in _PHASE_BITS.items() if self._header[_PHASES_AT] & bit and name not in names]
        return [*names, *missing] if len(missing) == 1 else names

    def _first_entries(self, ending: str) -> dict[str, Any]:
        """Those of the main grid come before those of any local one."""
        return dict(reversed(list(entries(self._open(ending))))) if ending in self._files else {}

    def _open(self, ending: str) -> IO[Any]:
        return io.BufferedReader(_StoredFile(self._result, self._files[ending]))
