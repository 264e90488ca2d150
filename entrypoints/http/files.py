"""`PUT /files?path=…` and `PUT /folders?path=…`: an upload appears in the project folder whole, or not at all."""

import tempfile
from pathlib import Path
from typing import BinaryIO

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from ...adapters.system import atomic
from ...domain.errors import Code, Failure
from ...domain.files import check_upload_size
from .. import folder_archive
from ..tools.context import ToolContext
from .auth import caller_of


async def receive(context: ToolContext, request: Request, *, is_folder: bool = False) -> Response:
    """A folder comes as a tar archive."""
    asked = request.query_params
    name = asked.get("path", "")
    overwrite = asked.get("overwrite") == "true"
    target = await run_in_threadpool(context.files.upload_target, caller_of(request), name, overwrite=overwrite)
    bytes_max = context.app.settings.max_upload_bytes
    for announced in (asked.get("bytes", ""), request.headers.get("content-length", "")):
        check_upload_size(int(announced[:20]) if announced.isdecimal() else 0, bytes_max)
    try:
        if is_folder and target.is_file():
            raise Failure(Code.INVALID_ARGUMENT, f"{name!r} is a file. Choose another name for the folder.")
        if target.is_dir() and not is_folder:
            raise Failure(Code.INVALID_ARGUMENT, f"{name!r} is a folder. Give the file's own path.")
        if target.exists() and not overwrite:
            raise FileExistsError
        if asked.get("dry_run") != "true":
            if is_folder:
                place = await run_in_threadpool(context.files.upload_places, caller_of(request), target)
                await _store_folder(request, target, place if overwrite else None, bytes_max)
            else:
                await _store(request, target, overwrite, bytes_max)
    except FileExistsError:
        raise Failure(Code.INVALID_ARGUMENT, f"{name} exists. Choose another name, or pass --overwrite.") from None
    except OSError as error:
        raise Failure(Code.INVALID_ARGUMENT, f"{name:.300} cannot be written: {error.strerror}.") from None
    except ClientDisconnect:
        raise Failure(Code.INVALID_ARGUMENT, "The upload broke off, and nothing was stored.") from None
    return JSONResponse({"path": name})


async def _store(request: Request, target: Path, overwrite: bool, bytes_max: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic.new_file(target, overwrite=overwrite) as stream:
        await _copy_body(request, stream, bytes_max)
        await run_in_threadpool(atomic.sync, atomic.path_of(stream))


async def _store_folder(request: Request, target: Path, place: folder_archive.Place | None, bytes_max: int) -> None:
    beside = target if place and target.is_dir() else target.parent  # Either is within the project folder.
    beside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=beside) as archive:
        await _copy_body(request, archive, bytes_max)
        await run_in_threadpool(folder_archive.unpack, archive, target, place)


async def _copy_body(request: Request, stream: BinaryIO, bytes_max: int) -> None:
    async for data in request.stream():
        check_upload_size(stream.tell() + len(data), bytes_max)
        await run_in_threadpool(stream.write, data)
    stream.flush()
