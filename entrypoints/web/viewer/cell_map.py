"""One layer of a reservoir's cells. It is the picture that plot_calculation_result draws, with its choices."""

import base64
from typing import Any

import attrs

from ....domain.errors import Code, Failure
from ....domain.results.captions import Computed
from ....domain.results.query import own_warnings
from ....domain.results.reader import Image
from ....domain.results.selection import Query
from ....domain.results.writer import picture_bytes
from ...bootstrap import cells, images
from .question import Question

PATH = "/cells"


def has_cells(source: Computed) -> bool:
    """A job's files are stored only when it ends."""
    is_reservoir = cells.asks_for_cells(source, Query(data_path=PATH))
    return is_reservoir and any(name.endswith(".EGRID") for name in source.result.files())


def picture(source: Computed, question: Question, other: Computed | None) -> dict[str, Any]:
    if not has_cells(source):
        raise Failure(Code.NOT_FOUND, "The job has no reservoir grid.")
    choices = cells.choices(source, question.quantity)
    query = attrs.evolve(question.query, quantity=choices.quantity, group=question.group or choices.layers[0])
    moment: dict[str, Any] = {"steps": 0}
    if timeline := choices.timeline:
        days = timeline.axis.values
        moment = {"steps": len(days)}
        if not query.statistic:
            step = timeline.window(query.start, query.end).last if query.at is None else timeline.moment(query.at).first
            if question.step is not None:
                step = min(question.step, len(days) - 1)
            query = attrs.evolve(query, at=days[step], start=None, end=None)
            moment |= {"step": step, "time": timeline.words(days[step])}
    described, warnings = cells.cell_map(source, query, question.colour_limits, other)
    image = images.drawn(Image("image/png", picture_bytes(described), drawn=False))
    own = own_warnings(source.result)
    return moment | {
        "title": described.title,
        "picture": f"data:{image.mime_type};base64,{base64.b64encode(image.data).decode()}",
        "quantity": choices.quantity,
        "quantities": choices.quantities,
        "layer": query.group,
        "layers": choices.layers,
        "warnings": [warning for warning in warnings if warning not in own],
    }
