"""Asks the person to approve a write, if the host has elicitation. The answer never comes from the model."""

from mcp import MCPError, types

from ...domain.errors import Code, Failure
from ...domain.writes import ApprovalNeeded
from .content import McpContext, modern

_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve this write", "default": False}},
    "required": ["approve"],
}


async def ask(
    ctx: McpContext, params: types.CallToolRequestParams, needed: ApprovalNeeded
) -> types.InputRequiredResult | None:
    """Ask for approval, and return None once it is given.

    Under the modern protocol this first returns the question, which the host answers by repeating the call.
    """
    capabilities = ctx.session.client_capabilities
    modes = capabilities.elicitation if capabilities else None
    if modes is None or (modes.form is None and modes.url is not None):
        raise needed
    if modern(ctx):
        key = f"approve-{needed.digest}"  # So that an answer counts for the very preview that was shown.
        answer = (params.input_responses or {}).get(key)
        if answer is None:
            question = types.ElicitRequestFormParams(message=needed.question, requested_schema=_FORM)
            return types.InputRequiredResult(input_requests={key: types.ElicitRequest(params=question)})
    else:
        try:
            answer = await ctx.session.elicit_form(needed.question, _FORM, ctx.request_id)
        except MCPError:
            raise needed from None
    if not isinstance(answer, types.ElicitResult) or answer.action == "cancel":
        raise needed  # Nobody has chosen. A host that runs unattended answers so.
    if answer.action == "accept" and (answer.content or {}).get("approve") is True:
        return None
    raise Failure(Code.APPROVAL_REQUIRED, "The person did not approve this write, so nothing was written.")
