"""The routes that send a job's files, whole or in ranges, and the tables of its result."""

import json
import re
from itertools import chain
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from ...domain.arguments import parse, schema
from ...domain.results import paging
from ...domain.results.reader import Result
from .. import table_files
from ..bootstrap.app import App
from ..job_files import open_file
from ..table_files import TableExport
from ..typed_text import from_text
from .auth import caller_of

_WARNINGS_COST_MAX = 6000  # Half of this is sent, which keeps the headers within what proxies take.
_ONE_RANGE = re.compile(r"bytes=(?P<first>[0-9]{0,20})-(?P<last>[0-9]{0,20})")


def list_files(app: App, request: Request) -> Response:
    return JSONResponse({"files": _result(app, request).names()})


def send_file(app: App, request: Request) -> Response:
    return file_response(_result(app, request), request)


def file_response(result: Result, request: Request) -> Response:
    """The file that the request's path names, or the range of it that is asked for."""
    name = request.path_params["name"]
    file = open_file(result, name)
    asked = _range(request.headers.get("range", ""), file.size)
    if asked is not None and not asked:
        return Response(status_code=416, headers={"Content-Range": f"bytes */{file.size}"})
    part = asked or range(file.size)
    headers = attachment(PurePosixPath(name).name, len(part)) | {"Accept-Ranges": "bytes"}
    if asked:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{file.size}"
    content = file.read(part.start, part.stop)
    first = next(content, b"")  # If the file cannot be read, it is not yet too late to say so.
    body = [] if request.method == "HEAD" else chain([first], content)
    return StreamingResponse(body, 206 if asked else 200, headers, "application/octet-stream")


def send_table(app: App, request: Request) -> Response:
    """The query's parameters are those of a `TableExport`, with `ids` once for each id, and `format`."""
    given = request.query_params
    properties = schema(TableExport)["properties"]
    values: dict[str, Any] = {
        name: given.getlist(name) if name == "ids" else from_text(text, properties.get(name, {}).get("type"))
        for name, text in given.items()
        if name != "format"
    }
    file_format = table_files.format_of(f"table.{given.get('format', 'csv')}")
    asked = parse(TableExport, values)
    file = table_files.export(app, caller_of(request), request.path_params["job_id"], asked, file_format)
    warnings = json.dumps(paging.fitting([warning[:500] for warning in file.warnings], _WARNINGS_COST_MAX))
    headers = attachment(f"table.{file_format}", file.size) | {"Forebay-Warnings": warnings}
    return StreamingResponse(file.content(), 200, headers, "application/octet-stream")


def send_stored_table(app: App, request: Request) -> Response:
    path = request.query_params.get("data_path", "")
    file = table_files.stored_csv(app, caller_of(request), request.path_params["job_id"], path)
    return StreamingResponse(file.content(), 200, attachment("table.csv", file.size), "application/octet-stream")


def attachment(name: str, size: int) -> dict[str, str]:
    """A job's file may be a web page, which no browser must run as this server's."""
    return {
        "Content-Length": str(size),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "X-Content-Type-Options": "nosniff",
    }


def _result(app: App, request: Request) -> Result:
    return app.jobs.left_by(caller_of(request), request.path_params["job_id"])


def _range(header: str, size: int) -> range | None:
    """The bytes that a Range header asks for. As HTTP allows, anything but one valid range is ignored."""
    match = _ONE_RANGE.fullmatch(header)
    if match is None or not (match["first"] or match["last"]):
        return None
    if not match["first"]:
        return range(max(size - int(match["last"]), 0), size)
    first = int(match["first"])
    if not match["last"]:
        return range(first, size)
    last = int(match["last"])
    return range(first, min(last + 1, size)) if first <= last else None
