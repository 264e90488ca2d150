"""What a job's page fetches of its result: the viewer's answers, exports, files and pictures."""

import json
from typing import Any

import attrs
from starlette.responses import Response, StreamingResponse

from ...domain.arguments import parse
from ...domain.errors import Code, Failure
from ...domain.results.reader import Image, Result
from .. import table_files
from ..bootstrap import images
from ..http.downloads import attachment, file_response
from ..table_files import TableExport
from .viewer import rows
from .viewer.question import Question
from .visit import Visit, json_response


def view(visit: Visit) -> Response:
    return json_response(visit.viewer.answer(visit.caller, _question(visit)))


def export(visit: Visit) -> Response:
    question = _question(visit)
    file_format = table_files.format_of(f"table.{visit.request.query_params.get('format')}")
    source = visit.viewer.opened(visit.caller, question.job_id)
    other = visit.viewer.opened(visit.caller, question.minus_job_id) if question.minus_job_id else None
    query = rows.selection(source.result, question)
    if query is None:
        raise Failure(Code.NOT_FOUND, "The table has none of those ids, so there is nothing to export.")
    asked = TableExport(**attrs.asdict(query, recurse=False))
    file = table_files.file_of(source, other, visit.folder, asked, file_format, question.arrangement)
    # A CSV file has no other place for this warning.
    partial = "" if all(one.job.result_available for one in (source, other or source)) else "-partial"
    name = f"{source.job.id[:8]}{query.data_path.replace('/', '-'):.100}{partial}.{file_format}"
    return StreamingResponse(file.content(), 200, attachment(name, file.size), "application/octet-stream")


def file(visit: Visit) -> Response:
    return file_response(_result(visit), visit.request)


def picture(visit: Visit) -> Response:
    """A picture to show on the page. A job's own SVG is none, because it can hold a script."""
    image = _result(visit).image(visit.part("name"))
    if image is None:
        raise Failure(Code.NOT_FOUND, "The job has no picture of that name that is small enough to show.")
    return image_response(image)


def image_response(image: Image) -> Response:
    drawn = images.drawn(image)
    return Response(drawn.data, headers={"Cache-Control": "private, max-age=3600"}, media_type=drawn.mime_type)


def _result(visit: Visit) -> Result:
    return visit.viewer.opened(visit.caller, visit.part("job_id")).result


def _question(visit: Visit) -> Question:
    try:
        values: dict[str, Any] = json.loads(visit.request.query_params.get("question", "{}"))
        values |= {"job_id": visit.part("job_id")}
    except (ValueError, TypeError):
        raise Failure(Code.INVALID_ARGUMENT, "question must be a JSON object.") from None
    return parse(Question, values)
