"""Serves the tools over MCP."""

import signal
from collections.abc import Callable
from typing import Any

import anyio
import anyio.to_thread
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from ...domain.access import LOCAL, Caller
from ...domain.errors import Failure
from ...domain.results import paging
from ...domain.writes import ApprovalNeeded
from ..remote import CONTRACT, CONTRACT_KEY, TIMEOUT_KEY
from ..settings import version
from ..tools.context import ToolContext
from ..tools.definition import Origin, Reply, Tool
from ..tools.dispatcher import Dispatcher
from ..tools.registry import build_dispatcher
from . import approval, clients, tasks
from .app import ViewerApp
from .content import McpContext, refusal, success

INSTRUCTIONS = """\
Forebay runs long engineering calculations as durable jobs. Submit, wait, read:
1. Call a calculation with a fresh request_id. It returns a receipt ("semantics": "task") at once. A receipt is \
never a result. If a reply is lost, repeat the call with the same request_id: you get the same job.
2. Call get_calculation_result with wait_seconds=50 until the job has ended. It gives the summary, the warnings \
and the paths; then with a data_path numbers, or for /files/NAME.png a picture. Jobs go on if you disconnect, and \
get_calculation_job shows their progress.
3. To filter or rank a table, call query_calculation_result. Tell the user of every warning.
Report only numbers that you have read from a result. An interrupted job may have had effects and is never run \
again by itself. An error's "effect" says whether your call changed anything. Water results are in SI units. \
timeout_seconds limits only one call's wait, never a job: leave it out.
For an inquiry that ends in a report, call start_investigation and pass its run_id to each calculation. \
Saving a scenario or a placement needs a person's approval, which you cannot give."""


def build(context: ToolContext, dispatcher: Dispatcher, caller_of: Callable[[McpContext], Caller]) -> Server[Any]:
    """An MCP server for any transport. `caller_of` tells who makes a request."""
    threads = anyio.CapacityLimiter(2)
    viewer = ViewerApp(context.app)

    async def list_tools(ctx: McpContext, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        tools = [_described(dispatcher, tool) for tool in dispatcher.tools.values()]
        return types.ListToolsResult(tools=viewer.listed(ctx, tools))

    async def call(ctx: McpContext, name: str, arguments: dict[str, Any]) -> Reply:
        return await dispatcher.call(name, arguments, _origin(ctx, caller_of(ctx)))

    async def call_tool(ctx: McpContext, params: types.CallToolRequestParams) -> Any:
        if viewer.takes(ctx, params.name):
            return await viewer.call(caller_of(ctx), params.arguments or {})
        try:
            tool = dispatcher.find(params.name)
        except Failure as failure:
            raise MCPError(types.INVALID_PARAMS, failure.message, failure.as_json()) from None
        with paging.within(clients.text_characters_max(ctx)):
            return await answer(ctx, tool, params)

    async def answer(ctx: McpContext, tool: Tool, params: types.CallToolRequestParams) -> Any:
        try:
            try:
                reply = await call(ctx, params.name, params.arguments or {})
            except ApprovalNeeded as needed:
                if question := await approval.ask(ctx, params, needed):
                    return question
                await anyio.to_thread.run_sync(
                    context.app.writes.approve, caller_of(ctx), needed.digest, limiter=threads
                )
                reply = await call(ctx, params.name, params.arguments or {})
            if tool.queued and reply.semantics == "task" and tasks.declared(ctx):
                return tasks.created(reply.data)
            if reply.images:  # Drawing takes too long for the event loop.
                return await anyio.to_thread.run_sync(success, reply, clients.is_codex(ctx), limiter=threads)
            return success(reply)
        except Failure as failure:
            return refusal(failure)

    server: Server[Any] = Server(
        "forebay",
        version=version(),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=viewer.list_resources,
        on_list_resource_templates=viewer.list_templates,
        on_read_resource=viewer.read_resource,
        # No argument is mirrored in a header, so the SDK need not list every tool to check a call's headers.
        get_tool_input_schema=lambda _: {"type": "object"},
    )
    tasks.offer(server, call)
    viewer.offer(server)
    return server


def serve_stdio(context: ToolContext) -> None:
    async def serve() -> None:
        server = build(context, build_dispatcher(context, long_lived=True), lambda _: LOCAL)
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    # The SDK would hang until its input closes. Nothing here needs a tidy end: every job is in the store.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    anyio.run(serve)
    context.close()


def _origin(ctx: McpContext, caller: Caller) -> Origin:
    reported = -1.0

    async def report(fraction: float, message: str) -> None:
        nonlocal reported
        if fraction > reported:  # The protocol wants progress to rise with each notification.
            reported = fraction
            await ctx.session.report_progress(fraction, 1, message)

    return Origin(caller=caller, call_id=clients.call_id(ctx), report=report)


def _described(dispatcher: Dispatcher, tool: Tool) -> types.Tool:
    timeout = {
        "defaultSeconds": _without_needless_fraction(dispatcher.timeout_s),
        "maxSeconds": _without_needless_fraction(dispatcher.timeout_max_s),
    }
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=dispatcher.input_schema(tool),
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only,
            destructive_hint=tool.destructive,
            # No idempotent hint on submissions: a host would replay them, perhaps under a new call id.
            idempotent_hint=tool.repeatable,
            open_world_hint=tool.open_world,
        ),
        _meta={TIMEOUT_KEY: timeout, CONTRACT_KEY: CONTRACT},
    )


def _without_needless_fraction(seconds: float) -> float:
    return int(seconds) if seconds.is_integer() else seconds
