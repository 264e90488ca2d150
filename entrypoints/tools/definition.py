"""What a tool is, and what a call to one consists of."""

import inspect
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal, ParamSpec, TypeVar

import anyio
import anyio.to_thread
import attrs

from ...domain.access import Caller
from ...domain.jobs.idempotency import Operation
from ...domain.results.paging import Page
from ...domain.results.reader import Excerpt, Image

P = ParamSpec("P")
T = TypeVar("T")


@attrs.frozen
class Reply:
    """A tool's answer: a job's state, a whole or partial result or a preview, with any page and pictures."""

    semantics: Literal["task", "result", "partial", "preview"]
    data: Any  # JSON values, dates and attrs values.
    page: Page | None = None
    images: tuple[Image, ...] = ()
    illustrated: bool = False  # The pictures only accompany the data, and are not what was asked for.
    beside: dict[str, Any] = attrs.Factory(dict[str, Any])  # Further keys of the reply, for data that is a list.

    @classmethod
    def of(cls, excerpt: Excerpt) -> "Reply":
        return cls("result", excerpt.data, excerpt.page, excerpt.images)


@attrs.frozen(kw_only=True)
class Origin:
    """What the transport knows of a call: who makes it, and how to reach the host."""

    caller: Caller
    call_id: Operation = None  # The host's id for the model's tool call, if it sends one.
    report: Callable[[float, str], Awaitable[None]] | None = None  # Tells the host of progress, from 0 to 1.


@attrs.frozen
class Call:
    """One call to a tool, apart from its arguments: its origin, its options and its deadline."""

    origin: Origin
    options: Any  # The tool's parsed `options`.
    deadline: float  # On the monotonic clock: when the caller stops waiting.
    _threads: anyio.CapacityLimiter

    @property
    def caller(self) -> Caller:
        return self.origin.caller

    @property
    def left_s(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    async def blocking(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a function in a thread. If the caller gives up, the function still runs to its end."""
        work = partial(function, *args, **kwargs)
        return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=self._threads)


@attrs.frozen
class NoArguments:
    """The arguments, or the options, of a tool that has none."""


@attrs.frozen(kw_only=True)
class Tool:
    """One named operation that callers are offered, with its arguments and the function that answers it."""

    name: str
    description: str
    toolset: str
    arguments: type = NoArguments
    options: type = NoArguments  # Further arguments, which say how to call rather than what to calculate.
    answer: Callable[[Any, Call], Awaitable[Reply]]  # Raises `Failure`.
    read_only: bool = False
    destructive: bool = False  # It may discard or replace something, and not only add.
    open_world: bool = False  # It may reach systems that Forebay knows nothing of.
    repeatable: bool = False  # The same call with the same call id changes nothing more.
    queued: bool = False  # Answers with a job's receipt.
    slow: bool = False  # It holds a thread for seconds, so it gets none of those that the quick tools use.


@attrs.frozen
class Toolset:
    """A group of tools that the setting TOOLSETS switches on or off as one."""

    name: str
    tools: list[Tool] = attrs.Factory(list[Tool])

    def tool(
        self, description: str, arguments: type = NoArguments, **traits: Any
    ) -> Callable[[Callable[..., Any]], None]:
        """Offer a function of the arguments and the call, under its own name. One that blocks gets a thread."""

        def offer(function: Callable[..., Any]) -> None:
            answer = function if inspect.iscoroutinefunction(function) else in_thread(function)
            tool = Tool(
                name=function.__name__,
                description=description,
                toolset=self.name,
                arguments=arguments,
                answer=answer,
                **traits,
            )
            self.tools.append(tool)

        return offer


def in_thread(answer: Callable[[Any, Call], Reply]) -> Callable[[Any, Call], Awaitable[Reply]]:
    """A tool's answer from a function that blocks."""
    return lambda arguments, call: call.blocking(answer, arguments, call)
