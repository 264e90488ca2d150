"""The client's side of a Forebay server: connecting over HTTP, and reading replies."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import asynccontextmanager, suppress
from http.client import HTTPException, IncompleteRead
from typing import Any
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from ..domain.errors import Code, Effect, Failure, Unavailable

CONTRACT = 1
CONTRACT_KEY = "io.forebay/contract"
CALL_ID_KEY = "io.forebay/call-id"
CONVERSATION_KEY = "io.forebay/conversation"
TIMEOUT_KEY = "io.tjwater/request-timeout"  # Existing hosts read this key.
TRANSPORT_LIMIT_S = 300.0
_SERVER_ERROR = -32000
_DOWNLOAD_PART_BYTES = 2**20


def read_reply(result: types.CallToolResult) -> dict[str, Any]:
    """A reply's JSON object. Raises the `Failure` that an error reply stands for."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, StopIteration):
        reply = json.loads(next(block.text for block in result.content if isinstance(block, types.TextContent)))
        if result.is_error:
            raise _failure(reply["error"])
        if {"semantics", "data"} <= reply.keys():
            return reply
    raise Unavailable("The server's reply could not be understood.", Effect.UNKNOWN)


def base_of(url: str) -> str:
    """A server's address without /mcp. Users give it either way."""
    return url.rstrip("/").removesuffix("/mcp")


@asynccontextmanager
async def connect(url: str, token: str, **options: Any) -> AsyncGenerator[Client]:
    """Connect the official MCP client to a team server. It stays open after a network error, and gets `options`."""
    try:
        async with _Http(headers=_bearer(token), timeout=TRANSPORT_LIMIT_S) as http:
            _check(await http.get(f"{base_of(url)}/whoami"))
            transport = streamable_http_client(f"{base_of(url)}/mcp", http_client=http, keep_open_on_network_error=True)
            async with Client(transport, **options) as client:
                yield client
    except (BaseExceptionGroup, httpx2.HTTPError, httpx2.InvalidURL, MCPError) as error:
        raise unwrap_error(error) from None


class _Http(httpx2.AsyncClient):
    """An HTTP client that gives a gateway's denial a JSON-RPC body.

    Without one, the MCP client reports all HTTP errors alike.
    """

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if response.status_code not in (401, 403) or "json" in response.headers.get("content-type", ""):
            return response
        await response.aclose()
        denial = Failure(Code.FORBIDDEN, f"The request was refused with HTTP {response.status_code}.")
        return httpx2.Response(response.status_code, json=rpc_error(denial), request=request)


def rpc_error(failure: Failure) -> dict[str, Any]:
    data = failure.as_json()
    return {"jsonrpc": "2.0", "id": None, "error": {"code": _SERVER_ERROR, "message": failure.message, "data": data}}


def unwrap_error(error: BaseException) -> BaseException:
    """The real error inside the groups that the client's tasks wrap it in, as a `Failure` where possible."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if isinstance(error, MCPError) and isinstance(data := error.error.data, dict) and "effect" in data:
        return _failure(data)
    if isinstance(error, httpx2.HTTPError | httpx2.InvalidURL | MCPError):
        return Unavailable(f"The server could not be reached, or did not answer: {error}", Effect.UNKNOWN)
    return error


def request(method: str, url: str, path: str, token: str, **options: Any) -> httpx2.Response:
    """Call one of the plain HTTP routes that lie beside /mcp."""
    try:
        return _check(
            httpx2.request(method, base_of(url) + path, headers=_bearer(token), timeout=TRANSPORT_LIMIT_S, **options)
        )
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise unwrap_error(error) from None


def download(url: str, path: str, token: str) -> Iterator[bytes]:
    """A file from a plain route. After a break it goes on where it was, for as long as each try gets further."""
    received = 0
    while True:
        start = received
        try:
            for data in _download_from(base_of(url) + path, token, start):
                received += len(data)
                yield data
            return
        except (OSError, HTTPException) as error:
            if received == start:
                raise Unavailable(f"The server could not be reached, or broke off: {error}") from None


def _download_from(address: str, token: str, start: int) -> Iterator[bytes]:
    # The standard library takes a seventh of httpx's CPU time for a large body. This opener follows no redirect.
    opener = OpenerDirector()
    for handler in (ProxyHandler(), HTTPHandler(), HTTPSHandler()):
        opener.add_handler(handler)
    headers = _bearer(token) | ({"Range": f"bytes={start}-"} if start else {})
    with opener.open(Request(address, headers=headers), timeout=TRANSPORT_LIMIT_S) as response:
        if response.status not in (200, 206):
            _check(httpx2.Response(response.status, content=response.read()))
        if start and not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
            raise Unavailable("The download broke off, and could not be resumed. Try again.")
        while data := response.read(_DOWNLOAD_PART_BYTES):
            yield data
        if response.length:  # This much of the announced length has not come.
            raise IncompleteRead(b"", response.length)


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _check(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    try:
        error = response.json()["error"]
        failure = _failure(error.get("data", error))
    except (ValueError, KeyError, TypeError, AttributeError):
        failure = Unavailable(f"The server answered HTTP {response.status_code}: {response.text[:200]}")
    raise failure


def _failure(error: dict[str, str]) -> Failure:
    return Failure(Code(error["code"]), error["message"], Effect(error["effect"]))
