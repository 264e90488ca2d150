"""The desk, spoken as MCP."""

import base64
import signal
from collections.abc import Callable
from typing import Any

import anyio
import anyio.to_thread
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from ...domain.access import LOCAL, Caller
from ...domain.errors import Failure
from .. import images
from ..settings import version
from .desk import Desk, body, error_body
from .front import Front
from .tool import Origin, Reply, Tool
from .toolbox import open_desk

CONTRACT = 1
_CALL_ID_KEYS = ("io.forebay/call-id", "claudecode/toolUseId", "callId")

INSTRUCTIONS = """\
Forebay runs long engineering calculations as durable jobs. Submit, wait, read:
1. Call a calculation with a fresh request_id. It returns a receipt ("semantics": "task") at once. A receipt is \
never a result. If a reply is lost, repeat the call with the same request_id: you get the same job.
2. Call get_calculation_job with wait_seconds=50 until the job has ended. Jobs go on if you disconnect.
3. Call get_calculation_result for the summary, the warnings and the paths; then with a data_path for numbers, \
or /files/NAME.png for a picture. Tell the user of every warning.
Report only numbers that you have read from a result. An interrupted job may have had effects and is never run \
again by itself. An error's "effect" says whether your call changed anything. Water results are in SI units."""

Context = ServerRequestContext[Any, Any]


def build(front: Front, desk: Desk, who: Callable[[Context], Caller]) -> Server[Any]:
    drawing = anyio.CapacityLimiter(2)

    async def list_tools(ctx: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(desk, tool) for tool in desk.tools.values()])

    async def call_tool(ctx: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            reply = await desk.call(params.name, params.arguments or {}, _origin(ctx, who(ctx)))
            return (
                await anyio.to_thread.run_sync(success, reply, limiter=drawing)
                if reply.images
                else success(reply)
            )
        except Failure as failure:
            return refusal(failure)

    def input_schema(name: str) -> dict[str, Any]:
        return {
            "type": "object"
        }  # No argument is mirrored in a header, so the SDK need not list all tools to check.

    return Server(
        "forebay",
        version=version(),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=input_schema,
    )


def success(reply: Reply) -> types.CallToolResult:
    values, text = body(reply)
    pictures = [
        types.ImageContent(data=base64.b64encode(image.data).decode(), mime_type=image.mime_type)
        for image in map(images.drawn, reply.images)
    ]
    return types.CallToolResult(content=[types.TextContent(text=text), *pictures], structured_content=values)


def refusal(failure: Failure) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=error_body(failure))], is_error=True)


def serve_stdio(front: Front) -> None:
    async def serve() -> None:
        server = build(front, open_desk(front, long_lived=True), lambda _: LOCAL)
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    # The SDK would hang until its input closes. Nothing here needs a tidy end: every job is in the store.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    anyio.run(serve)
    front.close()


def _origin(ctx: Context, caller: Caller) -> Origin:
    meta: dict[str, Any] = dict(ctx.meta or {})
    call_id = next(
        (meta[key] for key in _CALL_ID_KEYS if type(meta.get(key)) in (str, int) and meta[key] != ""), None
    )

    async def report(fraction: float, message: str) -> None:
        await ctx.session.report_progress(fraction, 1, message)

    return Origin(caller=caller, call_id=None if call_id is None else str(call_id), report=report)


def _described(desk: Desk, tool: Tool) -> types.Tool:
    timeout = {"defaultSeconds": _tidy(desk.timeout_s), "maxSeconds": _tidy(desk.timeout_max_s)}
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=desk.input_schema(tool),
        # No idempotent hint on submissions: a host would replay them, perhaps under a new call id.
        annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
        _meta={"io.tjwater/request-timeout": timeout, "io.forebay/contract": CONTRACT},
    )


def _tidy(seconds: float) -> float:
    return int(seconds) if seconds.is_integer() else seconds
