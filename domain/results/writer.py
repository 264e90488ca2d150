"""Packs a result so that any page of it takes a few small reads, whatever its size. This form is stored.

A result is a tree of JSON nodes. The top one is the blob ROOT, and the rest lie in the blob DATA:

    {"value": v}                                  the value itself
    {"at": [offset, length]}                      a node that lies in DATA
    {"count": n, "items": [node, ...]}            a list, with a node for each item
    {"count": n, "span": s, "parts": [node, ...]} a list, split into lists of s items
    {"count": n, "text": node}                    text: the [offset, length] of each run of TEXT_RUN characters
    {"keys": node, "buckets": node, "values": node}                       a map
    {"keys": node, "buckets": node, "columns": {name: [offset, width]}}   rows of little-endian float32

"buckets" lists the [offset, length] of small maps from a key to its place; `bucket` says which has a key.
A derived column is [offset, width, terms, absolute]: at `terms` lie a float64 factor and shift for each row.
A table may also have "doubles", the names of its columns of float64, and "about", the [offset, length] of its axis,
statistics, remarks and note. ROOT may have "layout", the [offset, length] of the result's `Layout`.
A table's "sparse" columns are {name: [width, count, rows, values, usual]}. At `rows` lie the uint32 positions of
`count` exceptions, and at `values` their float32 rows. `usual` is a number, or where a `Difference` has its arrays.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from enum import Enum
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import attrs
import orjson

from ..errors import Code, Failure
from ..jobs.series import Difference, SeriesTable, Sparse
from .layout import Layout

Node = dict[str, Any]

FORMAT = 1
TEXT_RUN = 4096  # Long text is stored in runs of this many characters.
WHOLE_BYTES_MAX = 24_000  # A larger value is split. No reply could hold it anyway.
_INLINE_BYTES_MAX = 512  # A larger node moves into DATA, which keeps its parent small.
_BRANCHES = 64  # The most children that a list's node has, and the mean size of a map's bucket.
LARGE = 1000  # From this size on, seven digits leave fewer than four decimals, and a column keeps all that it has.
DIFFERENCE_DECIMALS = 5  # A difference of two float32 near 100 has no more that are true.
_COARSE = 1e6  # From this size on, seven digits leave no decimal, and a float32 is shown with all that it has.


def bucket(key: str, buckets: int) -> int:
    """Which of a large map's buckets holds a key."""
    return zlib.crc32(key.encode()) % buckets


def escape(key: object) -> str:
    """A key as a step of a JSON Pointer."""
    return "/" + str(key).replace("~", "~0").replace("/", "~1")


def pack(result: object, files: Mapping[str, Any], write: Callable[[bytes | memoryview], object]) -> bytes:
    """Write the blob DATA, and return the blob ROOT. `files` describes the files and pictures kept."""
    plain, layout = _plain_result(result)
    packer = _Packer(write)
    root: Node = {"format": FORMAT, "result": packer.node(plain), "files": packer.node(dict(files))}
    if layout:
        root["layout"] = packer.document(layout)
    return orjson.dumps(root)


def pack_entries(result: object, write: Callable[[bytes | memoryview], object]) -> Node:
    """As `pack`, for a result that is to gain warnings and files. `root_of_entries` completes it."""
    plain, layout = _plain_result(result)
    packer = _Packer(write)
    warnings = _as_list(plain.pop("warnings", []))
    nodes = {key: packer.node(value) for key, value in plain.items()}
    return {"nodes": nodes, "warnings": warnings, "layout": layout and packer.document(layout)}


def root_of_entries(entries: Node, first_warnings: Sequence[str], files: Mapping[str, Any], data: bytearray) -> bytes:
    """Append to `data`, which holds what `pack_entries` wrote, and return the blob ROOT."""
    packer = _Packer(data.extend, len(data))
    nodes = entries["nodes"] | {"warnings": packer.node([*first_warnings, *entries["warnings"]])}
    root: Node = {"format": FORMAT, "result": packer.map_of_nodes(nodes), "files": packer.node(dict(files))}
    if entries["layout"]:
        root["layout"] = entries["layout"]
    return orjson.dumps(root)


def _plain_result(result: object) -> tuple[dict[str, Any], Layout | None]:
    """What a calculation has returned, as JSON values and tables, and its layout."""
    non_finite: list[str] = []
    layout = None
    if isinstance(result, Mapping) and isinstance(result.get("layout"), Layout):
        layout = result["layout"]
        result = {key: value for key, value in result.items() if key != "layout"}
    plain = _plain(result, "", non_finite)
    if not isinstance(plain, dict):
        raise Failure(Code.CALCULATION_FAILED, f"A calculation must return a dict, not {type(result).__name__}.")
    if non_finite:
        plain["warnings"] = [
            f"The result holds numbers that are not finite, first at {non_finite[0]}. They read as the text "
            '"NaN", "Infinity" or "-Infinity".',
            *_as_list(plain.get("warnings", [])),
        ]
    return plain, layout


def _as_list(warnings: Any) -> list[Any]:
    return warnings if isinstance(warnings, list) else [warnings]


def picture_bytes(picture: object) -> bytes:
    """The stored description of a picture."""
    return described({"kind": type(picture).__name__, "picture": picture})


def described(value: Any) -> bytes:
    """JSON for a value that is made of attrs values and NumPy arrays. A number that is not finite becomes null."""

    def part(value: Any) -> Any:
        if attrs.has(type(value)):
            return attrs.asdict(value, recurse=False)
        if isinstance(value, Mapping):
            return dict(value)
        return value.tolist() if hasattr(value, "tolist") else list(value)

    return orjson.dumps(value, part, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def json_number(number: float) -> float | str:
    """The number itself, or its name if it is not finite, since JSON has no such numbers."""
    if math.isfinite(number):
        return number
    if math.isnan(number):
        return "NaN"
    return "Infinity" if number > 0 else "-Infinity"


def true_digits(numbers: Sequence[float]) -> list[float]:
    """Numbers that came from float32s, with the seven digits that are true, or more where those would merge two."""
    shown = list(map(float, ("%.7g " * len(numbers) % tuple(numbers)).split()))  # Faster than one by one.
    if not sum(map(abs, shown)) < _COARSE:
        for place, number in enumerate(numbers):
            half_step = math.ulp(number) * 2**28  # Between two float32s of this size.
            if abs(number) >= _COARSE and abs(shown[place] - number) >= half_step:
                shown[place] = float(f"{number:.9g}")
    return shown


def stored_number(number: float) -> float | str:
    """One number that came from a float32, as JSON."""
    return json_number(true_digits([number])[0])


def _plain(value: Any, path: str, non_finite: list[str]) -> Any:
    """The value as JSON values and tables. The paths of numbers that are not finite are added to `non_finite`."""
    if isinstance(value, Enum):
        return _plain(value.value, path, non_finite)
    if isinstance(value, float):
        if not math.isfinite(value):
            non_finite.append(path)
        return json_number(float(value))
    if isinstance(value, str | PurePath):
        return str(value).encode(errors="backslashreplace").decode()
    if value is None or isinstance(value, int):
        return value if value is None or abs(value) < 2**63 else str(value)  # orjson writes 64 bits at most.
    if isinstance(value, SeriesTable):
        _check_table(value, path, non_finite)
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item, path + escape(key), non_finite) for key, item in value.items()}
    if isinstance(value, list | tuple):
        if all(type(item) is float for item in value) and all(map(math.isfinite, value)):
            return list(value)  # A shortcut for the commonest long list.
        return [_plain(item, f"{path}/{index}", non_finite) for index, item in enumerate(value)]
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "tolist"):  # A NumPy array or number.
        return _plain(value.tolist(), path, non_finite)
    if attrs.has(type(value)):
        return _plain(attrs.asdict(value, recurse=False), path, non_finite)
    raise Failure(
        Code.CALCULATION_FAILED,
        f"The result holds a {type(value).__name__} at {path or '/'}, which is not JSON.",
    )


def _check_table(table: SeriesTable, path: str, non_finite: list[str]) -> None:
    for name, column in table.columns.items():
        if column.ndim != 2 or len(column) != len(table.ids):
            raise Failure(Code.CALCULATION_FAILED, f"The column {name} of {path} needs one row for each id.")
        if column.size and not _stays_finite(column):
            row = next(index for index, series in enumerate(column) if not _stays_finite(series))
            non_finite.append(path + escape(table.ids[row]) + escape(name))
        if table.axis and column.shape[1] != len(table.axis.values):
            raise Failure(Code.CALCULATION_FAILED, f"The column {name} of {path} needs a value for each time.")
    times = _listed(table.axis.values) if table.axis else []
    if not all(isinstance(time, int | float) for time in times) or not all(
        early <= late for early, late in pairwise(times)
    ):
        raise Failure(Code.CALCULATION_FAILED, f"The times of {path} must be ascending numbers.")
    for name, figures in table.statistics.items():
        if any(len(numbers) not in (0, len(table.ids)) for numbers in attrs.astuple(figures, recurse=False)):
            raise Failure(Code.CALCULATION_FAILED, f"The statistics of {name} in {path} need a number for each id.")
    for name, rule in table.derived.items():
        if not len(rule.factors) == len(rule.shifts) == len(table.ids):
            raise Failure(Code.CALCULATION_FAILED, f"The column {name} of {path} needs a factor and shift for each id.")
        if not all(map(math.isfinite, [*rule.factors, *rule.shifts])):
            raise Failure(Code.CALCULATION_FAILED, f"The column {name} of {path} has a term that is not finite.")


def _listed(numbers: Any) -> Sequence[Any]:
    return numbers.tolist() if hasattr(numbers, "tolist") else _plain(list(numbers), "", [])


def _stays_finite(numbers: Any) -> bool:
    return math.isfinite(numbers.min()) and math.isfinite(numbers.max())


def _needs_doubles(column: Any) -> bool:
    """Whether a float32 could merge values of a column that are apart, such as Unix times."""
    if column.dtype.kind == "f" and column.dtype.itemsize <= 4:
        return False
    size = abs(column.astype(float, copy=False))
    return bool(((size >= LARGE) & (size < math.inf)).any())


class _Packer:
    """Turns values into nodes, and appends to the blob DATA what does not fit in them."""

    def __init__(self, write: Callable[[bytes | memoryview], object], size: int = 0) -> None:
        self._write = write
        self._size = size
        self._arrays: dict[tuple[int, str], int] = {}  # Their offsets, by identity and type.

    def node(self, value: Any) -> Node:
        return self._small(self._whole(value) or self._split(value))

    def map_of_nodes(self, nodes: Mapping[str, Node]) -> Node:
        values = self._small({"count": len(nodes), "items": list(nodes.values())})
        return self._index(list(nodes)) | {"values": values}

    def _small(self, node: Node) -> Node:
        text = orjson.dumps(node)
        return node if len(text) <= _INLINE_BYTES_MAX else {"at": [self._append(text), len(text)]}

    def document(self, value: Any) -> list[int]:
        """Append a value that is always read whole, and return its offset and length."""
        text = described(value)
        return [self._append(text), len(text)]

    def _append(self, data: bytes | memoryview) -> int:
        self._write(data)
        self._size += len(data)
        return self._size - len(data)

    def _array(self, array: Any, dtype: str = "<f4") -> int:
        """Append a NumPy array of the result, unless that has been done. No copy is made if it has the type."""
        if (key := (id(array), dtype)) not in self._arrays:
            self._arrays[key] = self._append(array.astype(dtype, subok=False, copy=False).ravel().view("u1").data)
        return self._arrays[key]

    def _sparse(self, column: Sparse) -> list[Any]:
        usual = column.usual
        count, width = column.values.shape
        placed = [width, count, self._array(column.rows, "<u4"), self._array(column.values)]
        if not isinstance(usual, Difference):
            return [*placed, usual]
        arrays = (usual.source, "<f4"), (usual.pairs, "<u4"), (usual.shifts, "<f4"), (usual.factors, "<f4")
        return [*placed, [self._array(*array) for array in arrays]]

    def _whole(self, value: Any) -> Node | None:
        try:
            return {"value": value} if len(orjson.dumps(value)) <= WHOLE_BYTES_MAX else None
        except TypeError:  # There is a table in it.
            return None

    def _split(self, value: Any) -> Node:
        if isinstance(value, SeriesTable):
            return self._table(value)
        if isinstance(value, dict):
            return self._index(list(value)) | {"values": self.node(list(value.values()))}
        count = len(value)
        if isinstance(value, str):
            return {
                "count": count,
                "text": self._unsplit(value[n : n + TEXT_RUN] for n in range(0, count, TEXT_RUN)),
            }
        if count <= _BRANCHES:
            return {"count": count, "items": [self.node(item) for item in value]}
        span = max(_BRANCHES, math.ceil(count / _BRANCHES))
        return {
            "count": count,
            "span": span,
            "parts": [self.node(value[n : n + span]) for n in range(0, count, span)],
        }

    def _table(self, table: SeriesTable) -> Node:
        doubles = [name for name, column in table.columns.items() if _needs_doubles(column)]
        columns = {
            name: [self._array(column, "<f8" if name in doubles else "<f4"), column.shape[1]]
            for name, column in table.columns.items()
        }
        for name, rule in table.derived.items():
            terms = [term for pair in zip(rule.factors, rule.shifts, strict=True) for term in pair]
            columns[name] = [*columns[rule.source], self._append(struct.pack(f"<{len(terms)}d", *terms)), rule.absolute]
            if rule.source in doubles:
                doubles.append(name)
        node = self._index([str(key) for key in table.ids]) | {"columns": columns}
        if table.sparse:
            node["sparse"] = {name: self._sparse(column) for name, column in table.sparse.items()}
        if doubles:
            node["doubles"] = doubles
        about = {"axis": table.axis, "statistics": table.statistics, "remarks": table.remarks, "note": table.note}
        if any(about.values()):
            node["about"] = self.document(about)
        return node

    def _index(self, keys: Sequence[str]) -> Node:
        buckets: list[dict[str, int]] = [{} for _ in range(len(keys) // _BRANCHES + 1)]
        for place, key in enumerate(keys):
            buckets[bucket(key, len(buckets))][key] = place
        return {"keys": self.node(keys), "buckets": self._unsplit(buckets)}

    def _unsplit(self, values: Iterable[Any]) -> Node:
        """Append each value whole, and return the list of their places. Splitting these further would never end."""
        return self.node([[self._append(text), len(text)] for text in map(orjson.dumps, values)])
