"""What the viewer asks."""

from typing import Literal

import attrs

from ....domain.arguments import argument
from ....domain.errors import Code, Failure
from ....domain.results.arrangement import Arrangement
from ....domain.results.reader import Result
from ....domain.results.selection import Query
from ....domain.results.tables import Records, open_table


@attrs.frozen(kw_only=True, slots=False)
class Question(Query):
    """A selection, and the form in which it is to be shown. It takes the arguments of plot_calculation_result too."""

    job_id: str = argument()
    show: Literal["contents", "shapes", "map", "chart", "names", "rows", "cells"] = argument(default="rows")
    step: int | None = argument("In place of at: a stored time's position.", default=None, minimum=0)
    find: str = argument("Only ids that contain this.", default="")
    sort_by: str | None = argument("A column.", default=None)
    kind: str | None = argument(default=None)
    other_job_ids: tuple[str, ...] = argument(default=())
    limit_line: float | None = argument(default=None)
    bands: tuple[float, ...] | None = argument(default=None)

    @property
    def query(self) -> Query:
        return Query(**{name: getattr(self, name) for name in attrs.fields_dict(Query)})

    @property
    def arrangement(self) -> Arrangement:
        return Arrangement(self.find, self.sort_by, self.descending)

    @property
    def colour_limits(self) -> tuple[float, ...] | None:
        """On a map, a limit line is the one limit between two colours."""
        return self.bands or (None if self.limit_line is None else (self.limit_line,))


def query_of(question: Question, result: Result) -> Query:
    """The question's own query, with its `step` as a time."""
    query = question.query
    if question.step is None:
        return query
    table = open_table(result, query)
    times = () if isinstance(table.source, Records) else table.timeline(table.quantity).axis.values
    if question.step >= len(times):
        raise Failure(Code.INVALID_ARGUMENT, f"The table has only {len(times)} stored times.")
    return attrs.evolve(query, at=times[question.step], statistic=None, start=None, end=None)
