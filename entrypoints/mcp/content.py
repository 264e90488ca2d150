"""Replies and failures as MCP tool results."""

import base64
from typing import Any

from mcp import types
from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ...domain.errors import Failure
from ..bootstrap import images
from ..tools.definition import Reply
from ..tools.dispatcher import body, error_body

McpContext = ServerRequestContext[Any, Any]


def modern(ctx: McpContext) -> bool:
    """Whether the request uses a version of the protocol that has no handshake."""
    return ctx.protocol_version in MODERN_PROTOCOL_VERSIONS


def success(reply: Reply, hides_pictures: bool = False) -> types.CallToolResult:
    """A reply as a tool's result. This is slow if the reply has pictures to draw.

    Some hosts show their model only `structuredContent`, if there is any, so a picture that was asked for comes
    without it. For a host that is known to do so, which `hides_pictures` says, every picture does.
    """
    values, text = body(reply)
    pictures = [
        types.ImageContent(data=base64.b64encode(image.data).decode(), mime_type=image.mime_type)
        for image in map(images.drawn, reply.images)
    ]
    structured = None if pictures and (hides_pictures or not reply.illustrated) else values
    return types.CallToolResult(content=[types.TextContent(text=text), *pictures], structured_content=structured)


def refusal(failure: Failure) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=error_body(failure))], is_error=True)
