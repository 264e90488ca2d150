"""What a request tells of the host that sent it, and where hosts need different replies."""

from typing import Any

from ...domain.jobs.idempotency import CallId
from ..remote import CALL_ID_KEY, CONVERSATION_KEY
from .content import McpContext

_CLAUDE_CODE_CALL_KEY = "claudecode/toolUseId"
_CODEX_CALL_KEY = "callId"
_CODEX_CONVERSATION_KEY = "threadId"
# For a model that it does not know, Codex cuts the middle out of a text of over 12,000 characters.
_CODEX_TEXT_CHARACTERS_MAX = 11_500


def is_codex(ctx: McpContext) -> bool:
    """Over HTTP, a client of the handshake protocols has no name, so its key for the call id must tell."""
    client = ctx.session.client_params
    return _CODEX_CALL_KEY in (ctx.meta or {}) or bool(client and client.client_info.name.startswith("codex"))


def text_characters_max(ctx: McpContext) -> int | None:
    """The longest text that the host shows its model whole, if that is less than a full reply."""
    return _CODEX_TEXT_CHARACTERS_MAX if is_codex(ctx) else None


def call_id(ctx: McpContext) -> str | CallId | None:
    """The host's id for the call. Plain text is an id that the host promises never to use again."""
    meta: dict[str, Any] = dict(ctx.meta or {})
    given = {key: str(value) for key, value in meta.items() if type(value) in (str, int)}
    if own := given.get(CALL_ID_KEY):
        return CallId(own, given[CONVERSATION_KEY], lapses=False) if CONVERSATION_KEY in given else own
    if models := given.get(_CLAUDE_CODE_CALL_KEY) or given.get(_CODEX_CALL_KEY):
        return CallId.of_model(models, given.get(_CODEX_CONVERSATION_KEY, ""))
    return None
