"""The floor for MCP: a server with one tool that does nothing."""

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def call_tool(context, params):
    return types.CallToolResult(content=[types.TextContent(text="{}")])


async def serve():
    server = Server("bare", on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(serve)
