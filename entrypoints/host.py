"""For people who build their own agent: Forebay's tools for any model, with the waiting done for it."""

import base64
import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio
import attrs
import httpx2
from mcp import Client, MCPError, types

from ..domain.errors import Code, Effect, Failure, Unavailable
from ..domain.jobs.job import OPEN
from .remote import (
    CALL_ID_KEY,
    CONTRACT,
    CONTRACT_KEY,
    CONVERSATION_KEY,
    TIMEOUT_KEY,
    connect,
    read_reply,
    unwrap_error,
)

__all__ = ["Answer", "Failure", "Host", "JobEnded", "Model", "ToolCall", "ToolSpec", "connect"]

BUDGET_S = 180.0
RETRIES = 3
_REPLY_MARGIN_S = 60.0
_REPLY_WAIT_MAX_S = 270.0  # Inside the transport's 300 s, so that it is the host that gives up first.
_JOB_WAIT_S = 50.0
_READ_A_RESULT = ("get_calculation_result", "query_calculation_result", "plot_calculation_result")
_TIMEOUT_ARGUMENT = "timeout_seconds"
_NOT_WORTH_RETRYING = (types.INVALID_PARAMS, types.INVALID_REQUEST, types.METHOD_NOT_FOUND)


@attrs.frozen
class ToolSpec:
    """A tool as the model is told of it."""

    name: str
    description: str
    input_schema: Mapping[str, Any]


@attrs.frozen
class ToolCall:
    """A call that the model wants to make."""

    id: str  # The model's own id for this call.
    name: str
    arguments: Mapping[str, Any]


@attrs.frozen
class Answer:
    """The server's reply to one of the model's calls."""

    call: ToolCall
    reply: Mapping[str, Any]  # As the server gave it: with "data", or with "error".
    images: tuple[bytes, ...] = ()


@attrs.frozen
class JobEnded:
    """The news that one of the model's jobs has ended."""

    job: Mapping[str, Any]  # In any terminal status. Its result has not been read.


Model = Callable[[Sequence[Answer | JobEnded]], Awaitable[Sequence[ToolCall]]]


class Host:
    """Makes a model's tool calls for it, retries them safely, and waits for its jobs.

    It raises `Failure` for what the model cannot mend: a lost server, a denied permission or a lapsed run. It never
    cancels a job, and never submits one of its own accord. After a failure the jobs go on, and their results stay
    on the server.
    """

    def __init__(
        self, client: Client, tools: Sequence[types.Tool], budget_s: float, backoff_s: float, conversation: str = ""
    ) -> None:
        self.open_jobs: list[str] = []
        self._budgets_s = {tool.name: min(budget_s, _maximum_s(tool)) for tool in tools}
        self.tools = [ToolSpec(tool.name, tool.description or "", _for_model(tool.input_schema)) for tool in tools]
        self._client = client
        self._conversation = conversation
        self._repeatable = {tool.name for tool in tools if _repeatable(tool)}
        self._backoff_s = backoff_s
        self._run: Mapping[str, Any] | None = None
        if "get_calculation_job" not in self._budgets_s:
            raise _not_understood("get_calculation_job is missing")

    @classmethod
    async def open(
        cls, client: Client, budget_s: float = BUDGET_S, backoff_s: float = 1.0, conversation: str = ""
    ) -> "Host":
        """`client` is connected, and does not declare the Tasks extension. `backoff_s` is the first retry's pause.

        Calls of different `conversation`s are never taken for one another's retries.
        """
        tools = (await _retrying(client.list_tools, RETRIES, backoff_s)).tools
        return cls(client, tools, budget_s, backoff_s, conversation)

    async def drive(self, model: Model) -> None:
        """Give the model its turns. Returns only once it has no more calls and none of its jobs is open."""
        news: list[Answer | JobEnded] = []
        while True:
            calls = await model(news)
            news = [await self.call(call) for call in calls]
            if not calls:
                if (ended := await self.idle()) is None:
                    return
                news = [ended]

    async def call(self, call: ToolCall) -> Answer:
        """Make one call. A refusal by the tool is an answer too, for the model to read."""
        if _TIMEOUT_ARGUMENT in call.arguments:
            return _refused(call, Failure(Code.INVALID_ARGUMENT, f"Leave out {_TIMEOUT_ARGUMENT}: the host sets it."))
        if call.name not in self._budgets_s:
            return _refused(call, Failure(Code.NOT_FOUND, f"There is no tool {call.name!r}."))
        result = await self._send(call.name, call.arguments, call.id)
        try:
            reply = read_reply(result)
        except Failure as failure:
            return _refused(call, failure)
        self._track(call, reply)
        pictures = (base64.b64decode(block.data) for block in result.content if isinstance(block, types.ImageContent))
        return Answer(call, reply, tuple(pictures))

    async def idle(self) -> JobEnded | None:
        """Wait for the next open job to end, keeping the investigation's lease meanwhile. None if none is open."""
        ended: list[Mapping[str, Any]] = []

        async def watch(job_id: str) -> None:
            asked = {"job_id": job_id, "wait_seconds": _JOB_WAIT_S}
            while True:
                job = read_reply(await self._send("get_calculation_job", asked))["data"]
                if job["status"] not in OPEN:
                    break
            ended.append(job)
            group.cancel_scope.cancel()

        if not self.open_jobs:
            return None
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._keep_lease)
                for job_id in self.open_jobs:
                    group.start_soon(watch, job_id)
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None
        self.open_jobs.remove(ended[0]["job_id"])
        return JobEnded(ended[0])

    async def _keep_lease(self) -> None:
        while self._run:
            read_reply(await self._send("save_investigation_progress", {"run_id": self._run["run_id"]}))
            await anyio.sleep(self._run["lease_seconds"] / 3)

    def _track(self, call: ToolCall, reply: Mapping[str, Any]) -> None:
        """Keep the list of open jobs, and the current investigation run, up to date with a reply."""
        data = reply["data"]
        # A receipt always leads to a waking, also where a repeated call finds that its job has ended.
        if reply["semantics"] == "task" and (data["status"] in OPEN or "repeated" in data):
            if data["job_id"] not in self.open_jobs:
                self.open_jobs.append(data["job_id"])
        else:
            seen_to_end = data["job_id"] if reply["semantics"] == "task" else _job_whose_result_is_read(call)
            if seen_to_end in self.open_jobs:
                self.open_jobs.remove(seen_to_end)  # The model knows, and needs no waking.
        if call.name in ("start_investigation", "resume_investigation", "finish_investigation"):
            self._run = data if data["status"] == "active" else None

    async def _send(self, tool: str, arguments: Mapping[str, Any], call_id: str | None = None) -> types.CallToolResult:
        budget_s = self._budgets_s[tool]
        meta: Any = {CALL_ID_KEY: call_id, CONVERSATION_KEY: self._conversation} if call_id else None

        async def once() -> types.CallToolResult:
            wait_s = min(budget_s + _REPLY_MARGIN_S, _REPLY_WAIT_MAX_S)
            result = await self._client.call_tool(tool, {**arguments, _TIMEOUT_ARGUMENT: budget_s}, wait_s, meta=meta)
            try:
                read_reply(result)
            except Failure as failure:
                if failure.code is Code.UNAVAILABLE:
                    raise
            return result

        return await _retrying(once, RETRIES if tool in self._repeatable else 0, self._backoff_s)


async def _retrying(attempt: Callable[[], Awaitable[Any]], retries: int, backoff_s: float) -> Any:
    for retry in range(retries + 1):
        try:
            return await attempt()
        except (Failure, MCPError, httpx2.HTTPError, anyio.ClosedResourceError, anyio.BrokenResourceError) as error:
            cause = unwrap_error(error)
            if isinstance(cause, Failure) and cause.code is not Code.UNAVAILABLE:
                raise cause from None
            if retry == retries or (isinstance(error, MCPError) and error.error.code in _NOT_WORTH_RETRYING):
                raise Unavailable(
                    f"Forebay gave no answer in {retry + 1} tries ({cause}). Nothing was cancelled: jobs that were "
                    "submitted go on, and list_calculation_jobs finds them once the server is back.",
                    Effect.UNKNOWN,
                ) from error
        await anyio.sleep(backoff_s * 2**retry * random.uniform(0.5, 1.5))
    raise AssertionError("the last try returns or raises")


def _job_whose_result_is_read(call: ToolCall) -> str | None:
    return call.arguments.get("job_id") if call.name in _READ_A_RESULT else None


def _refused(call: ToolCall, failure: Failure) -> Answer:
    return Answer(call, {"error": failure.as_json()})


def _for_model(schema: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **schema,
        "properties": {key: value for key, value in schema["properties"].items() if key != _TIMEOUT_ARGUMENT},
    }


def _repeatable(tool: types.Tool) -> bool:
    """Whether a call can safely be sent again: it only reads, or its call id makes it the same operation."""
    hints = tool.annotations or types.ToolAnnotations()
    return bool(hints.read_only_hint or hints.idempotent_hint or "request_id" in tool.input_schema["properties"])


def _maximum_s(tool: types.Tool) -> float:
    meta = tool.meta or {}
    if meta.get(CONTRACT_KEY) != CONTRACT:
        raise _not_understood(f"{tool.name} follows contract {meta.get(CONTRACT_KEY)}, not {CONTRACT}")
    limits = meta.get(TIMEOUT_KEY)
    maximum = limits.get("maxSeconds") if isinstance(limits, dict) else None
    if (
        not isinstance(maximum, int | float)
        or maximum <= 0
        or _TIMEOUT_ARGUMENT not in tool.input_schema.get("properties", {})
    ):
        raise _not_understood(f"{tool.name} publishes no time limit")
    return maximum


def _not_understood(reason: str) -> Failure:
    return Failure(Code.VERSION_MISMATCH, f"This is not a Forebay server that the host library understands: {reason}.")
