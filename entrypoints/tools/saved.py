"""The tools that list, read and export saved scenarios and placements."""

from typing import Any, Literal

import attrs

from ...domain.access import LOCAL
from ...domain.results import paging
from ...domain.results.reader import Result
from ...domain.writes import Saved
from .. import exports
from .context import ToolContext
from .definition import Call, Reply, Tool, Toolset
from .pages import OffsetArguments, PartArguments, page_reply


@attrs.frozen(kw_only=True, slots=False)
class SavedArguments:
    """The arguments that name a saved scenario or placement."""

    kind: Literal["scenario", "placement"]
    name: str


@attrs.frozen(kw_only=True, slots=False)
class SavedExportArguments(SavedArguments):
    """The arguments of export_saved."""

    format: Literal["inp", "csv", "geojson"] | None = None


@attrs.frozen(kw_only=True)
class SavedListArguments(OffsetArguments):
    """The arguments of list_saved."""

    kind: Literal["scenario", "placement"] | None = None


def saved_tools(context: ToolContext) -> list[Tool]:
    writes = context.app.writes
    offered = Toolset("scenarios")

    @offered.tool("The saved scenarios and sensor placements.", SavedListArguments, read_only=True)
    def list_saved(arguments: SavedListArguments, call: Call) -> Reply:
        found = [_heading(one) for one in writes.all_saved(call.caller) if arguments.kind in (None, one.draft.kind)]
        return page_reply(found, arguments.offset)

    @offered.tool(
        "A saved scenario's changes, or a placement's sensors.", SavedArguments, options=PartArguments, read_only=True
    )
    def get_saved(arguments: SavedArguments, call: Call) -> Reply:
        saved = writes.saved(call.caller, arguments.kind, arguments.name)
        whole = (
            _heading(saved) | dict(saved.draft.content) | {"saved_files": saved.draft.files, "receipt": saved.receipt}
        )
        return Reply.of(call.options.of(Result.of(whole)))

    @offered.tool("Export a scenario as inp, or a placement as csv or geojson.", SavedExportArguments, repeatable=True)
    def export_saved(arguments: SavedExportArguments, call: Call) -> Reply:
        return exported(context, call, arguments.kind, arguments.name, arguments.format)

    return offered.tools


def exported(context: ToolContext, call: Call, kind: str, name: str, file_format: str | None) -> Reply:
    """Export a file. The local user gets it in Forebay's own folder, and a team member gets a download command."""
    export = exports.export(context.app, call.caller, kind, name, file_format)
    data: dict[str, Any] = {"name": export.name, "bytes": len(export.content)}
    if call.caller == LOCAL:
        data["path"] = context.app.folder("exports") / export.name
        data["path"].write_bytes(export.content)
    else:
        format_option = f" --format {file_format}" if file_format else ""
        data["command"] = f"forebay export {kind} '{name}'{format_option} --url SERVER"
    if kind != "report":
        text = export.content[: paging.DATA_COST_MAX].decode(errors="replace")
        if paging.cost(text) < paging.DATA_COST_MAX:
            data["text"] = text
    return Reply("result", data)


def _heading(saved: Saved) -> dict[str, Any]:
    draft = saved.draft
    return {
        "kind": draft.kind,
        "name": draft.name,
        "description": draft.content.get("description"),
        "saved_by": saved.receipt.user,
        "saved_at": saved.receipt.written_at.isoformat(),
    }
