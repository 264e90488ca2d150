"""A packed result as callers read it: an overview, then values and files by JSON Pointer."""

import base64
import difflib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import attrs
import orjson

from ..errors import Code, Failure
from . import blobs, paging
from .layout import Layout
from .nodes import is_list, is_map, item, materialise, unpack, window
from .paging import Page
from .writer import escape, pack

IMAGE_BYTES_MAX = 4 * 2**20
_IMAGE_TYPES = {"png": "image/png", "jpg": "image/jpeg", "jpeg": "image/jpeg", "gif": "image/gif"}
_PATHS_MAX = 60
_PARTS_OF_A_NAME_MAX = 8
# An overview's shares of one reply. The rest is left for the tool's own fields, such as what it was computed from.
_SUMMARY_COST_MAX = paging.DATA_COST_MAX // 2
_WARNINGS_COST_MAX = paging.DATA_COST_MAX // 4
_PATHS_COST_MAX = paging.DATA_COST_MAX // 8


@attrs.frozen
class Image:
    """A picture that goes with a reply."""

    mime_type: str
    data: bytes
    drawn: bool = True  # If false, `data` is the JSON of a `Picture` that has yet to be drawn.


@attrs.frozen
class Excerpt:
    """The part of a result that one reply holds."""

    data: Any
    page: Page | None = None
    images: tuple[Image, ...] = ()


class Result:
    """A packed result, which is read in parts and only as far as it is asked for."""

    def __init__(self, read: Callable[[str, int, int], bytes]) -> None:
        """`read(blob, offset, length)` gives bytes of this result."""
        self._read = read

    @classmethod
    def of(cls, value: dict[str, Any]) -> "Result":
        """Pack any map in memory, so that it can be paged as a result is."""
        data = bytearray()
        return cls.of_blobs({blobs.ROOT: pack(value, {}, data.extend), blobs.DATA: bytes(data)})

    @classmethod
    def of_blobs(cls, packed: dict[str, bytes]) -> "Result":
        return cls(lambda blob, offset, length: packed[blob][offset : offset + length])

    def overview(self) -> dict[str, Any]:
        """The summary, the warnings, and the paths at which the rest can be read."""
        return {
            "summary": paging.shown(self.get("summary", {}), "/summary", _SUMMARY_COST_MAX),
            "warnings": paging.shown(self.get("warnings", []), "/warnings", _WARNINGS_COST_MAX),
            "paths": paging.fitting(self._paths(), _PATHS_COST_MAX),
        }

    def excerpt(self, path: str, offset: int = 0, limit: int | None = None) -> Excerpt:
        """A page of the value at a JSON Pointer. Under /files, a file itself."""
        path = "" if path == "/" else path
        steps = steps_of(path)
        if steps[:1] == ["files"]:
            name = "/".join(steps[1:])
            if entry := _get(self._files, name):
                return self._file(name, entry, offset)
        return Excerpt(*paging.paged(self.at(path), path, offset, limit))

    def at(self, path: str) -> Any:
        """The value at a JSON Pointer, in the form that `get` gives. Raises `Failure` if there is none."""
        steps = steps_of(path)
        value: Any = self._root
        for depth, step in enumerate(steps):
            try:
                value = _child(value, step)
            except KeyError:
                if (depth, step) != (0, "files"):
                    raise _unescaped(self._root, steps) or _missing(value, steps[:depth], step) from None
                value = self._files  # Unless the result has a key of that name, /files lists the files.
        return value

    def layout(self) -> Layout | None:
        """Where the things in its tables lie, if the calculation has said."""
        place = self._top.get("layout")
        return Layout.from_json(orjson.loads(self._data(*place))) if place else None

    def get(self, key: str, default: Any = None) -> Any:
        """A top-level value. Pass it to `materialise` for plain JSON values."""
        value = _get(self._root, key)
        return default if value is None else value

    def entries(self, limit: int) -> Iterator[tuple[str, Any]]:
        """The first top-level keys and their values, in the form that `get` gives."""
        return window(self._root, 0, limit)

    def files(self) -> list[str]:
        """The names of the files that the job left, without its pictures."""
        return [name for name, entry in materialise(self._files).items() if not entry.get("picture")]

    def names(self) -> list[str]:
        """The names of its files and of its pictures."""
        return list(materialise(self._files))

    def file_size(self, name: str) -> int:
        """Raises `Failure` unless the job left a file of this name."""
        entry = _get(self._files, name)
        if entry is None:
            raise _missing(self._files, ["files"], name)
        if entry.get("picture"):
            raise Failure(Code.INVALID_ARGUMENT, f"{name} is drawn on request, and is no file yet. Export it first.")
        return entry["bytes"]

    def file(self, name: str, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        return self._blob(blobs.FILES + name, self.file_size(name) if stop is None else stop, start)

    def picture(self, name: str) -> Image | None:
        """The picture of this name that is still to be drawn, if there is one."""
        entry = _get(self._files, name)
        return self._image(name, entry) if entry and entry.get("picture") else None

    def image(self, name: str) -> Image | None:
        """The picture or the small image file of this name, if there is one."""
        entry = _get(self._files, name)
        return self._image(name, entry) if entry else None

    def images(self) -> Iterator[tuple[str, Image]]:
        return (
            (name, image) for name, entry in materialise(self._files).items() if (image := self._image(name, entry))
        )

    @cached_property
    def _top(self) -> dict[str, Any]:
        root = self._read(blobs.ROOT, 0, blobs.PIECE_BYTES)
        if not root:
            raise _expired()
        return orjson.loads(root)

    @cached_property
    def _root(self) -> Any:
        return unpack(self._top["result"], self._data)

    @cached_property
    def _files(self) -> Any:
        return unpack(self._top["files"], self._data)

    def _data(self, offset: int, length: int) -> bytes:
        return self._exactly(blobs.DATA, offset, length)

    def _exactly(self, blob: str, offset: int, length: int) -> bytes:
        data = self._read(blob, offset, length)
        if len(data) < length:
            raise _expired()
        return data

    def _blob(self, blob: str, stop: int, start: int = 0) -> Iterator[bytes]:
        step = blobs.PIECE_BYTES * blobs.PIECES_PER_TRANSACTION
        return (self._exactly(blob, offset, min(step, stop - offset)) for offset in range(start, stop, step))

    def _paths(self) -> Iterator[str]:
        """The top-level paths and the files. The paths of each map's first entry stand for those of the others."""
        top = list(self.entries(_PATHS_MAX))
        yield from (escape(key) for key, _ in top)
        yield from ("/files/" + name.replace("~", "~0") for name, _ in window(self._files, 0, _PATHS_MAX))
        for key, value in top:
            if key != "summary" and is_map(value) and len(value):
                first, inner = item(value, 0)
                leaves = [escape(leaf) for leaf, _ in window(inner, 0, 8)] if is_map(inner) else [""]
                yield from (escape(key) + escape(first) + leaf for leaf in leaves)

    def _image(self, name: str, entry: dict[str, Any]) -> Image | None:
        if entry.get("picture"):
            return Image("image/png", b"".join(self._blob(blobs.PICTURES + name, entry["bytes"])), drawn=False)
        mime_type = image_type(name)
        if mime_type and entry["bytes"] <= IMAGE_BYTES_MAX:
            return Image(mime_type, b"".join(self.file(name)))
        return None

    def _file(self, name: str, entry: dict[str, Any], offset: int) -> Excerpt:
        if image := self._image(name, entry):
            return Excerpt({"name": name, "mime_type": image.mime_type}, images=(image,))
        size = entry["bytes"]
        data = self._exactly(blobs.FILES + name, offset, max(min(paging.TEXT_CHARACTERS_MAX, size - offset), 0))
        with suppress(UnicodeDecodeError):
            text, page = paging.text_page(data, offset, size, "strict")
            return Excerpt({"name": name, "text": text}, page)
        room = len(paging.shortened("=" * paging.TEXT_CHARACTERS_MAX))
        data = data[: room * 2 // 3]  # Base64 takes four characters for three bytes.
        page = paging.page_of(offset, len(data), size, len(data))
        return Excerpt({"name": name, "base64": base64.b64encode(data).decode()}, page)


def image_type(name: str) -> str | None:
    """The media type of a file that can be shown as it is."""
    return _IMAGE_TYPES.get(name.rpartition(".")[2].lower())


def exported_name(path: str) -> str | None:
    """The file or folder that a JSON Pointer asks to export. For all files it is empty, and for a table None."""
    steps = steps_of(path.removesuffix("/") or "/files")
    return "/".join(steps[1:]) if steps[0] == "files" else None


def steps_of(path: str) -> list[str]:
    if path and not path.startswith("/"):
        raise Failure(Code.INVALID_ARGUMENT, f"data_path is a JSON Pointer, so write /{path:.200}.")
    return [step.replace("~1", "/").replace("~0", "~") for step in path.split("/")[1:]]


def _expired() -> Failure:
    return Failure(Code.RESULT_EXPIRED, "The result expired while it was being read. Submit a new job.")


def _get(mapping: Any, key: str) -> Any:
    try:
        return mapping[key]
    except KeyError:
        return None


def _child(value: Any, step: str) -> Any:
    if is_map(value):
        return value[step]
    if is_list(value) and step.isdecimal() and len(step) < 19 and int(step) < len(value):
        return item(value, int(step))
    raise KeyError(step)


def _unescaped(root: Any, steps: list[str]) -> Failure | None:
    """The refusal of a path that would work if some of its slashes belonged to a name, as in the well 15/9-F-4."""
    if not (meant := _joined_into_names(root, steps)):
        return None
    path = "".join(map(escape, meant))
    return Failure(Code.NOT_FOUND, f"In a path, a / within a name is written ~1. Ask for {path:.500}")


def _joined_into_names(value: Any, steps: list[str]) -> list[str] | None:
    if not steps:
        return []
    for count in range(1, min(len(steps), _PARTS_OF_A_NAME_MAX) + 1):
        name = "/".join(steps[:count])
        with suppress(KeyError):
            if (rest := _joined_into_names(_child(value, name), steps[count:])) is not None:
                return [name, *rest]
    return None


def _missing(parent: Any, steps: list[str], step: str) -> Failure:
    path = "".join(map(escape, steps)) or "The result"
    if is_map(parent) and not len(parent):
        advice = "It is empty."
    elif is_map(parent):
        keys = [key for key, _ in window(parent, 0, 2000)]
        near = difflib.get_close_matches(step, keys, 5) or keys[:10]
        advice = f"It has {len(parent)} entries, such as {', '.join(escape(key)[1:] for key in near):.500}."
    elif is_list(parent):
        advice = f"It has {len(parent)} items, counted from 0."
    else:
        advice = "It is a single value."
    return Failure(Code.NOT_FOUND, f"{path:.300} has nothing named {step!r:.200}. {advice}")
