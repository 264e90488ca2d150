"""The MCP App: the web page's viewer, shown beside a plot by hosts that declare the extension.

Other hosts see none of this. The viewer's tool only reads, since a host may let its model call it after all.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import anyio
import anyio.to_thread
import orjson
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult

from ...domain.access import Caller
from ...domain.arguments import parse
from ...domain.errors import Failure
from ...domain.results.writer import described
from ..bootstrap.app import App
from .content import McpContext, refusal

if TYPE_CHECKING:
    from ..web.viewer.answers import Viewer

# The SDK has these too, in a module whose import would slow every server's start.
EXTENSION = "io.modelcontextprotocol/ui"
MIME_TYPE = "text/html;profile=mcp-app"
URI = "ui://forebay/viewer.html"
VIEWER_TOOL = "view_calculation_result"
ANSWER_KEY = "io.forebay/view"
_LISTINGS = ("resources/list", "resources/templates/list")
_SHOWN_TOOL = "plot_calculation_result"


def declared(ctx: McpContext) -> bool:
    capabilities = ctx.session.client_capabilities
    return _has_apps(capabilities.extensions if capabilities else None)


def _has_apps(extensions: Mapping[str, Any] | None) -> bool:
    mime_types = ((extensions or {}).get(EXTENSION) or {}).get("mimeTypes")
    return isinstance(mime_types, list) and MIME_TYPE in mime_types


async def _resources_only_with_apps(ctx: McpContext, call_next: CallNext) -> HandlerResult:
    """Some hosts give their model tools to read the resources of any server that says it has some."""
    if ctx.method in _LISTINGS and ctx.session.client_capabilities is not None and not declared(ctx):
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
    result = await call_next(ctx)
    if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
        # During the handshake, the session does not know the client's capabilities yet.
        handshake: Mapping[str, Any] = (ctx.params or {}).get("capabilities") or {}
        if not (declared(ctx) or _has_apps(handshake.get("extensions"))):
            result["capabilities"].pop("resources", None)
    return result


class ViewerApp:
    """The App's resource and its tool. The viewer's code is imported at first use, so that a start stays quick."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._threads = anyio.CapacityLimiter(4)

    def offer(self, server: Server[Any]) -> None:
        server.extensions[EXTENSION] = {}
        server.middleware.append(_resources_only_with_apps)

    def listed(self, ctx: McpContext, tools: list[types.Tool]) -> list[types.Tool]:
        """The catalogue as this host is to see it."""
        if not declared(ctx):
            return tools
        for tool in tools:
            if tool.name == _SHOWN_TOOL:
                tool.meta = {**(tool.meta or {}), "ui": {"resourceUri": URI}}
        viewer_tool = types.Tool(
            name=VIEWER_TOOL,
            description="For the viewer only. Use query_calculation_result.",
            input_schema={"type": "object", "additionalProperties": True},
            annotations=types.ToolAnnotations(read_only_hint=True),
            _meta={"ui": {"visibility": ["app"]}},
        )
        return [*tools, viewer_tool]

    def takes(self, ctx: McpContext, tool: str) -> bool:
        return tool == VIEWER_TOOL and declared(ctx)

    async def call(self, caller: Caller, arguments: dict[str, Any]) -> types.CallToolResult:
        """The answer goes in `_meta`, which hosts keep from the model, because it can be megabytes long."""
        try:
            answer = await anyio.to_thread.run_sync(self._answer, caller, arguments, limiter=self._threads)
        except Failure as failure:
            return refusal(failure)
        return types.CallToolResult(content=[types.TextContent(text="Sent to the viewer.")], _meta={ANSWER_KEY: answer})

    async def list_resources(
        self, ctx: McpContext, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        resource = types.Resource(uri=URI, name="viewer", mime_type=MIME_TYPE)
        return types.ListResourcesResult(resources=[resource] if declared(ctx) else [])

    async def list_templates(
        self, ctx: McpContext, params: types.PaginatedRequestParams | None
    ) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def read_resource(self, ctx: McpContext, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if str(params.uri) != URI:
            raise MCPError(types.INVALID_PARAMS, f"There is no resource {params.uri!s:.200}.", {"uri": str(params.uri)})
        from ..web.rendering import render

        document = types.TextResourceContents(
            uri=URI, mime_type=MIME_TYPE, text=render("app.html"), _meta={"ui": {"prefersBorder": True}}
        )
        return types.ReadResourceResult(contents=[document])

    def _answer(self, caller: Caller, arguments: dict[str, Any]) -> Any:
        from ..web.viewer.question import Question

        return orjson.loads(described(self._viewer.answer(caller, parse(Question, arguments))))

    @cached_property
    def _viewer(self) -> "Viewer":
        from ..web.viewer.answers import Viewer

        return Viewer(self._app.jobs.queries)
