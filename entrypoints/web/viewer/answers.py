"""Opens the results that a question names, and passes it to the view that it asks for."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

from ....domain.access import Caller
from ....domain.errors import Code, Failure
from ....domain.results.captions import Computed
from ....domain.results.layout import Layout
from ....domain.results.reader import Result
from ....domain.services.job_queries import FoundJob, JobQueries
from . import cell_map, chart, contents, network_map, rows
from .question import Question

_REMEMBERED_MAX = 4  # The layout of a large network takes some megabytes.


class _Remembered(Result):
    """A result that keeps its layout, which every step of the time slider needs."""

    def __init__(self, result: Result) -> None:
        super().__init__(result._read)

    def layout(self) -> Layout | None:
        return self._kept_layout

    @cached_property
    def _kept_layout(self) -> Layout | None:
        return super().layout()


class Viewer:
    """Answers questions about the results that a caller may read."""

    def __init__(self, queries: JobQueries) -> None:
        self._queries = queries
        self._remembered: dict[str, Result] = {}  # By job, the latest last. Only whole results, which never change.
        self._lock = threading.Lock()

    def answer(self, caller: Caller, question: Question) -> dict[str, Any]:
        source = self.opened(caller, question.job_id)
        other = self.opened(caller, question.minus_job_id) if question.minus_job_id else None
        overlaid = [self.opened(caller, job_id) for job_id in question.other_job_ids[: chart.JOBS_MAX]]
        views: dict[str, Callable[[], dict[str, Any]]] = {
            "contents": lambda: contents.describe(self._queries, caller, source, question),
            "shapes": lambda: network_map.shapes(source.result),
            "map": lambda: network_map.colouring(source, question, other),
            "chart": lambda: chart.curves([source, *overlaid], question, other),
            "names": lambda: chart.names(source.result, question),
            "cells": lambda: cell_map.picture(source, question, other),
            "rows": lambda: rows.page(source, question, other),
        }
        is_open = any(one.job.open for one in (source, other or source, *overlaid))
        return {"warnings": [], "is_open": is_open} | views[question.show]()

    def opened(self, caller: Caller, job_id: str) -> Computed:
        """A job's whole or partial result. Raises `Failure` if it has none."""
        found = self._queries.find(caller, job_id)
        if result := self.result_of(found):
            return Computed(found.job, result)
        raise Failure(Code.INVALID_ARGUMENT, f"Job {found.job.id[:8]} is {found.job.status}, and has no result.")

    def result_of(self, found: FoundJob) -> Result | None:
        whole = self._queries.result(found)
        if whole is None:
            partial = self._queries.partial_result(found)
            return partial and _Remembered(partial)
        with self._lock:
            result = self._remembered.pop(found.job.id, None) or _Remembered(whole)
            self._remembered[found.job.id] = result
            if len(self._remembered) > _REMEMBERED_MAX:
                del self._remembered[next(iter(self._remembered))]
        return result
