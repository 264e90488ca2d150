"""What a caller asks of a table. Queries, plots and exports all take these arguments."""

from typing import Any, Literal

import attrs

from ..arguments import argument

Statistic = Literal["min", "max", "mean"]


@attrs.frozen(kw_only=True, slots=False)
class Query:
    """The arguments that choose, reduce and rank the rows of a table."""

    data_path: str = ""
    quantity: str | None = None
    ids: tuple[str, ...] | None = None
    group: str | None = None
    at: Any = argument('Seconds (Flow: days), "day 2 18:00" or a date.', default=None)
    start: Any = argument("As at.", default=None)
    end: Any = argument("As at.", default=None)
    statistic: Statistic | None = None
    below: float | None = None
    above: float | None = None
    minus_job_id: str | None = argument("Subtract its values.", default=None)
    descending: bool = False
    limit: int | None = argument(default=None, minimum=1)
    offset: int = argument(default=0, minimum=0)

    def __attrs_post_init__(self) -> None:
        if self.at is not None and not (self.start is None and self.end is None):
            raise ValueError("give at for one time, or start and end for a window, but not both")
        if self.below is not None and self.above is not None and self.below <= self.above:
            raise ValueError("no value is both under below and over above: ask for each in turn")
        if self.ids is not None and not self.ids:
            raise ValueError("ids is empty: leave it out for all")

    @property
    def filters(self) -> bool:
        return self.below is not None or self.above is not None

    @property
    def reduces(self) -> bool:
        """Whether it asks for one value for each id, and not for whole series."""
        return self.at is not None or self.statistic is not None or self.filters

    def passes(self, value: float) -> bool:
        return (self.below is None or value < self.below) and (self.above is None or value > self.above)

    def page(self, rows: list[Any]) -> list[Any]:
        return rows[self.offset :][: self.limit]
