"""Takes a call by name: checks its arguments, bounds its wait, and puts the reply into the public form."""

import logging
import time
from collections.abc import Iterable, Mapping
from typing import Any

import anyio
import attrs
import orjson

from ...domain.arguments import argument, parse, schema, with_near_matches
from ...domain.errors import Code, Effect, Failure, Unavailable
from ...domain.results import paging
from ..settings import Settings
from .definition import Call, Origin, Reply, Tool
from .listing import brief

ALWAYS_OFFERED = "jobs"
# Gemini CLI adds this to every tool, for its own use. To ignore any other name would hide a misspelt argument.
_ADDED_BY_HOSTS = ("wait_for_previous",)
_GRACE_S = 2.0  # A tool that has waited for as long as it may still needs time to say what it has found.
_COST_PER_CHARACTER_MAX = 14  # A character can be sent as \uXXXX, and a second time with that escaped again.
_ENVELOPE_CHARACTERS = 400  # Room for the protocol's own fields around a reply.
_log = logging.getLogger(__name__)


class Dispatcher:
    """Holds the tools on offer, and takes calls to them by name."""

    def __init__(self, tools: Iterable[Tool], settings: Settings) -> None:
        self.timeout_max_s = settings.max_request_timeout_seconds
        self.timeout_s = min(settings.request_timeout_seconds, self.timeout_max_s)
        wait = argument(default=None, above=0, maximum=self.timeout_max_s)
        self._timeout: Any = attrs.make_class("Timeout", {"timeout_seconds": wait}, frozen=True)
        self._timeout.__annotations__ = {"timeout_seconds": float | None}
        self.tools = _offered(list(tools), settings.toolsets)
        # Tools keep out of anyio's default pool, through which the stdio transport itself reads and writes.
        self._quick_threads = anyio.CapacityLimiter(10)
        self._slow_threads = anyio.CapacityLimiter(6)
        self._submitting_threads = anyio.CapacityLimiter(10)  # Copying and hashing large inputs can take minutes.

    def input_schema(self, tool: Tool) -> dict[str, Any]:
        parts = [schema(cls) for cls in (tool.arguments, tool.options, self._timeout)]
        whole = parts[0] | {
            "properties": {name: described for part in parts for name, described in part["properties"].items()},
            "required": [name for part in parts for name in part["required"]],
        }
        return whole if tool.toolset == "custom" else brief(whole)  # A team's own tool is listed as it was declared.

    def find(self, name: str) -> Tool:
        if name not in self.tools:
            message = (
                f"There is no tool {with_near_matches([name], self.tools)}. The tools are: {', '.join(self.tools)}."
            )
            raise Failure(Code.NOT_FOUND, message)
        return self.tools[name]

    async def call(self, name: str, values: Mapping[str, Any], origin: Origin) -> Reply:
        """Answer a call within its time limit. Whatever goes wrong is raised as a `Failure`."""
        tool = self.find(name)
        known = [name for cls in (tool.arguments, tool.options, self._timeout) for name in attrs.fields_dict(cls)]
        if unknown := values.keys() - {*known, *_ADDED_BY_HOSTS}:
            message = f"{tool.name} has no argument {with_near_matches(unknown, known)}. It takes {', '.join(known)}."
            raise Failure(Code.INVALID_ARGUMENT, message)
        wait_s = _parse_own(self._timeout, values).timeout_seconds or self.timeout_s
        call = Call(origin, _parse_own(tool.options, values), time.monotonic() + wait_s, self._threads_for(tool))
        effect = Effect.NOT_APPLIED if tool.read_only else Effect.UNKNOWN
        try:
            with anyio.move_on_after(wait_s + _GRACE_S):
                return await tool.answer(_parse_own(tool.arguments, values), call)
        except Failure:
            raise
        except Exception as error:
            _log.exception("tool failed", extra={"fields": {"tool": name}})
            message = f"Forebay met an unexpected {type(error).__name__}. The server's log has the details."
            raise Unavailable(message, effect) from error
        advice = "Try again." if tool.read_only else "It may still take effect: check before you repeat it."
        raise Unavailable(f"{name} did not answer within {wait_s:g} s. {advice}", effect)

    def _threads_for(self, tool: Tool) -> anyio.CapacityLimiter:
        if tool.slow:
            return self._slow_threads
        return self._submitting_threads if tool.queued else self._quick_threads


def _parse_own(cls: type, values: Mapping[str, Any]) -> Any:
    """Parse those of a call's values that are fields of this class."""
    return parse(cls, {name: values[name] for name in attrs.fields_dict(cls) if name in values})


def body(reply: Reply) -> tuple[dict[str, Any], str]:
    """The reply's public form, as JSON values and as text."""
    parts: dict[str, Any] = {"semantics": reply.semantics, "data": reply.data, **reply.beside}
    if reply.page:
        parts["page"] = reply.page
        if reply.page.next_offset is not None:
            parts["hint"] = f"There is more: call again with offset={reply.page.next_offset}."
    text = orjson.dumps(parts, _plain, orjson.OPT_NON_STR_KEYS).decode()
    values = orjson.loads(text)
    may_be_too_long = len(text) * _COST_PER_CHARACTER_MAX > paging.REPLY_CHARACTERS_MAX  # This test is the cheaper.
    if may_be_too_long and paging.characters(values) > paging.REPLY_CHARACTERS_MAX - _ENVELOPE_CHARACTERS:
        raise Failure(Code.TOO_LARGE, "The reply would be too long. Ask for less of it.", Effect.UNKNOWN)
    return values, text


def error_body(failure: Failure) -> str:
    message = paging.shortened(failure.message.encode(errors="backslashreplace").decode())
    return orjson.dumps({"error": failure.as_json() | {"message": message}}).decode()


def _plain(value: Any) -> Any:
    return attrs.asdict(value, recurse=False) if attrs.has(type(value)) else str(value)


def _offered(tools: list[Tool], toolsets: tuple[str, ...] | None) -> dict[str, Tool]:
    """The tools of the chosen toolsets by name, after checking that no team's calculation takes a name of ours."""
    known = {tool.toolset for tool in tools} | {"custom", "reservoir", "resinsight"}
    if unknown := set(toolsets or ()) - known:
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"TOOLSETS names {', '.join(unknown)}, but the groups are {', '.join(sorted(known))}.",
        )
    names = [tool.name for tool in tools]
    for tool in tools:
        taken = {"timeout_seconds", *attrs.fields_dict(tool.options)} & set(attrs.fields_dict(tool.arguments))
        if taken or names.count(tool.name) > 1:
            raise Failure(
                Code.INVALID_ARGUMENT,
                f"[calculations.{tool.name}] cannot use the name {min(taken or [tool.name])}, which is Forebay's own.",
            )
    return {tool.name: tool for tool in tools if toolsets is None or tool.toolset in (*toolsets, ALWAYS_OFFERED)}
