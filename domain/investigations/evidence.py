"""What is kept for good of a result that an investigation has read. These values are stored."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, ClassVar

import attrs

from ..jobs.job import Input, Request
from ..results import paging
from ..results.nodes import is_list, materialise, may_fit, window
from ..results.reader import Result

PICTURES_MAX = 8
_EXTRACTS_MAX = 20
_EXTRACT_COST_MAX = 12_000
_EXTRACT_ITEMS_MAX = 50


@attrs.frozen
class KeptPicture:
    """A picture that is part of evidence. Its bytes are stored by hash."""

    file: Input
    mime_type: str
    drawn: bool


@attrs.frozen(kw_only=True)
class Evidence:
    """What an investigation keeps of one result: its request, summary, warnings, short values and pictures."""

    KIND: ClassVar[str] = "evidence"
    id: str  # For a job's result this is the job's id, so that it can be archived only once.
    investigation_id: str
    run_id: str
    request: Request
    archived_at: datetime
    engine: str | None
    summary: Any
    warnings: Any
    extracts: Mapping[str, Any]
    lengths: Mapping[str, int]  # The full length of each list that is cut short among the extracts.
    pictures: tuple[KeptPicture, ...]

    @property
    def scope(self) -> str:
        return self.investigation_id

    @property
    def key(self) -> str:
        return self.id


@paging.within(None)  # What is kept must not depend on the host that happens to read the result.
def evidence_fields(result: Result) -> dict[str, Any]:
    """The fields of `Evidence` that come from the result: its short values, and the start of its lists."""
    extracts: dict[str, Any] = {}
    lengths: dict[str, int] = {}
    for key, value in result.entries(_EXTRACTS_MAX):
        if key in ("summary", "warnings", "engine", "axis"):
            continue
        if is_list(value) and all(map(may_fit, first := list(window(value, 0, _EXTRACT_ITEMS_MAX)))):
            extracts[key] = paging.fitting(map(materialise, first), _EXTRACT_COST_MAX)
            if len(extracts[key]) < len(value):
                lengths[key] = len(value)
        elif may_fit(value) and paging.cost(materialise(value)) <= _EXTRACT_COST_MAX:
            extracts[key] = materialise(value)
    engine = result.get("engine")
    return {
        "engine": None if engine is None else str(materialise(engine)),
        "summary": materialise(result.get("summary", {})),
        "warnings": materialise(result.get("warnings", [])),
        "extracts": extracts,
        "lengths": lengths,
    }
