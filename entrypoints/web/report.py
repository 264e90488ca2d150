"""An investigation with its evidence: for the web page, and as one HTML file that loads nothing and runs nothing."""

import base64
from collections.abc import Callable, Sequence
from typing import Any

from ...domain.errors import Failure, Unavailable
from ...domain.investigations.evidence import Evidence, KeptPicture
from ...domain.investigations.investigation import Investigation
from ...domain.jobs.job import NO_LIMIT
from ...domain.results import provenance
from ...domain.results.reader import Image
from .rendering import render

Draw = Callable[[KeptPicture], Image]


def page(investigation: Investigation, evidence: Sequence[Evidence], folder: str | None, draw: Draw) -> str:
    pictures = {one.id: [_picture(kept, draw) for kept in one.pictures] for one in evidence}
    return render("report.html", pictures=pictures, job_links={}, **contents(investigation, evidence, folder))


def contents(investigation: Investigation, evidence: Sequence[Evidence], folder: str | None) -> dict[str, Any]:
    """What the template findings.html needs, apart from `pictures` and `job_links`. `folder` is the project's."""
    return {
        "investigation": investigation,
        "all_evidence": evidence,
        "numbers": {one.id: number for number, one in enumerate(evidence, 1)},
        "arguments": {one.id: _given_arguments(one, folder) for one in evidence},
        "hashes": {
            one.id: {provenance.as_given(file.path, folder): file.sha256 for file in one.request.inputs}
            for one in evidence
        },
    }


def _given_arguments(evidence: Evidence, folder: str | None) -> dict[str, Any]:
    arguments = provenance.without_nulls(provenance.arguments_of(evidence.request, folder, NO_LIMIT))
    return {name: value for name, value in arguments.items() if value != []}


def _picture(kept: KeptPicture, draw: Draw) -> dict[str, str]:
    """A picture's name with its data URL, or with the reason why it cannot be drawn."""
    try:
        image = draw(kept)
    except Unavailable:
        raise
    except Failure as failure:
        return {"name": kept.file.path, "problem": failure.message}
    return {"name": kept.file.path, "url": f"data:{image.mime_type};base64,{base64.b64encode(image.data).decode()}"}
