"""Draws the pictures that jobs only described."""

import cattrs
import orjson

from ..domain.jobs.result import Image
from ..domain.pictures import Chart, Map


def drawn(image: Image) -> Image:
    if image.drawn:
        return image
    from ..adapters.pictures.drawing import draw  # Importing matplotlib takes as long as starting the server.

    described = orjson.loads(image.data)
    return Image(
        image.mime_type,
        draw(cattrs.structure(described["picture"], Map if described["kind"] == "Map" else Chart)),
    )
