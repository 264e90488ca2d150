"""What a job publishes before its end. It is one blob, which is replaced whole, and this form is stored.

It begins with a checksum of the rest, and a line of JSON. The bytes of the blob DATA follow, and then each picture's
description. The result's top node is put together only when it is read, because its warnings and its files are not
known before.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from ..pictures import Picture
from . import blobs
from .writer import pack_entries, picture_bytes, root_of_entries

BYTES_MAX = blobs.PIECE_BYTES * blobs.PIECES_PER_TRANSACTION  # So that one transaction can replace it.
VERSION_BYTES = 8
STILL_RUNNING = "This is a partial result: the job has not ended, and this is what it has published so far."
UNSUCCESSFUL = "This is a partial result: the job did not succeed, and any of its files may be incomplete."


def pack_interim(result: object, pictures: Mapping[str, Picture]) -> bytes:
    data = bytearray()
    entries = pack_entries(result, data.extend)
    described = {name: picture_bytes(picture) for name, picture in pictures.items()}
    sizes = {name: len(text) for name, text in described.items()}
    head = orjson.dumps({"entries": entries, "data_bytes": len(data), "pictures": sizes})
    content = b"".join([head, b"\n", data, *described.values()])
    return _checksum(content) + content


def version_of(interim: bytes) -> bytes:
    return interim[:VERSION_BYTES]


def is_whole(interim: bytes) -> bool:
    """A power cut or a network file system can leave a part of one."""
    return version_of(interim) == _checksum(interim[VERSION_BYTES:])


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


def partial_blobs(interim: bytes, warnings: Sequence[str], files: Mapping[str, Any]) -> dict[str, bytes]:
    """A partial result's blobs, other than its files, by the names that a whole result has for them.

    `interim` is empty if the job has published nothing. `warnings` come before the job's own.
    """
    interim = interim or pack_interim({"summary": {"files": len(files)}}, {})
    head, _, body = interim[VERSION_BYTES:].partition(b"\n")
    stored = orjson.loads(head)
    start = stored["data_bytes"]
    data = bytearray(body[:start])
    found: dict[str, bytes] = {}
    listing = dict(files)
    for name, size in stored["pictures"].items():
        if name not in listing:
            found[blobs.PICTURES + name] = body[start : start + size]
            listing[name] = {"bytes": size, "picture": True}
        start += size
    root = root_of_entries(stored["entries"], warnings, listing, data)
    return found | {blobs.DATA: bytes(data), blobs.ROOT: root}
