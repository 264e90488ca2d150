"""The arguments that name a job or ask for a part of a long answer, and the replies that give one."""

from typing import Any

import attrs

from ...domain.arguments import argument
from ...domain.results import paging
from ...domain.results.reader import Excerpt, Result
from .definition import Reply


@attrs.frozen(kw_only=True, slots=False)
class JobArguments:
    """The argument that names a job."""

    job_id: str


@attrs.frozen(kw_only=True, slots=False)
class WaitArguments(JobArguments):
    """The arguments that name a job, and say how long to wait for its end."""

    wait_seconds: float = argument("For its end: 0 to 50.", default=0.0, minimum=0, maximum=50)


@attrs.frozen(kw_only=True, slots=False)
class OffsetArguments:
    """The argument that says where a page of a list starts."""

    offset: int = argument(default=0, minimum=0)


@attrs.frozen(kw_only=True, slots=False)
class PageArguments(OffsetArguments):
    """The arguments that say where a page starts and how long it is."""

    limit: int | None = argument(default=None, minimum=1)


@attrs.frozen(kw_only=True, slots=False)
class PartArguments(PageArguments):
    """The arguments that choose a page of any value in a result."""

    data_path: str = argument("Such as /summary.", default="")

    @property
    def is_overview(self) -> bool:
        return self.data_path in ("", "/")

    def of(self, result: Result) -> Excerpt:
        return result.excerpt(self.data_path, self.offset, self.limit)


def page_reply(rows: list[Any], offset: int, limit: int | None = None) -> Reply:
    return Reply("result", *paging.paged(rows, "", offset, limit))
