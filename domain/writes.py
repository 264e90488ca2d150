"""Writes to project data: previewed, approved by a person, then made once, together with their receipt.

A calculation that writes returns `"write": {"kind", "name", "content"}`. The files that it keeps are saved too.
"""

import json
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, ClassVar

import attrs

from .errors import Code, Failure
from .files import hashed
from .jobs.idempotency import digest, fingerprint
from .jobs.job import Input, Job, Request, WriteReceipt
from .results.nodes import materialise
from .results.reader import Result

PREVIEW_LIFETIME = timedelta(hours=24)
_QUESTION_CHARACTERS_MAX = 6000


@attrs.frozen
class Draft:
    """Exactly what a write would save."""

    kind: str
    name: str
    content: Mapping[str, Any]
    files: tuple[Input, ...]  # The `path` of each is just its name.


@attrs.frozen(kw_only=True)
class Preview:
    """A dry run of a write, kept so that a person can see it and approve it. Its key is its digest."""

    KIND: ClassVar[str] = "preview"
    project: str
    user: str
    request: Request
    draft: Draft
    made_at: datetime
    approved_by: str | None = None
    declined_by: str | None = None  # An editor who has refused it. It can still be approved.

    @property
    def scope(self) -> str:
        return self.project

    @property
    def key(self) -> str:
        return digest_of(self.project, self.request, self.draft)

    def expired(self, now: datetime) -> bool:
        return now >= self.made_at + PREVIEW_LIFETIME


@attrs.frozen
class Saved:
    """A saved scenario or placement. It is never changed or removed, so what a report cites stays what it was."""

    KIND: ClassVar[str] = "saved"
    project: str
    draft: Draft
    receipt: WriteReceipt

    @property
    def scope(self) -> str:
        return self.project

    @property
    def key(self) -> str:
        return key_of(self.draft.kind, self.draft.name)


class ApprovalNeeded(Failure):
    """The refusal of a write that nobody has approved. It carries the question for a host to put to the person."""

    def __init__(self, preview: Preview) -> None:
        super().__init__(
            Code.APPROVAL_REQUIRED,
            f"A person must approve this write. Ask the user to run `forebay approve {preview.key}` in a terminal "
            "of their own (with --url for a team server), or to approve it on Forebay's web page. Then repeat this "
            "call. You cannot approve it yourself.",
        )
        self.digest = preview.key
        description = describe(preview)
        self.question = description[:_QUESTION_CHARACTERS_MAX]
        if len(description) > _QUESTION_CHARACTERS_MAX:
            self.question += f"\n… There is more. To see all of it, decline, and run `forebay approve {preview.key}`."


def check_name(name: str) -> None:
    """Refuse a name for saved data that cannot be part of a file's name."""
    if not re.fullmatch(r"\w([\w .-]{0,58}\w)?", name):
        raise ValueError("a name has up to 60 letters, digits, underscores, and between them spaces, dots and dashes")


def key_of(kind: str, name: str) -> str:
    return f"{kind}/{name}"


def draft_of(result: Result) -> Draft:
    write = materialise(result.get("write"))
    files = tuple(hashed(name, result.file(name)) for name in sorted(result.files()))
    return Draft(write["kind"], write["name"], write["content"], files)


def digest_of(project: str, request: Request, draft: Draft) -> str:
    """The digest by which a preview is approved. It covers the arguments, the input files and the draft."""
    return digest([project, _computation_digest(request), attrs.asdict(draft)])


def describe(preview: Preview) -> str:
    """A preview as text for the person who decides.

    The caller's text is quoted as JSON, so that it cannot pose as ours or move a terminal's cursor.
    """
    draft = preview.draft
    lines = [f"{preview.user} asks to save the {draft.kind} {_quoted(draft.name)} in project {preview.project}."]
    lines += [f"Reads {_quoted(file.path)}, SHA-256 {file.sha256[:16]}…" for file in preview.request.inputs]
    lines += [f"Writes {file.path}, {file.size:,} bytes, SHA-256 {file.sha256[:16]}…" for file in draft.files]
    for key, value in draft.content.items():
        if isinstance(value, list):
            lines.append(f"{key}:")
            lines += [f"  {_quoted(item)}" for item in value]
        else:
            lines.append(f"{key}: {_quoted(value)}")
    return "\n".join(lines)


def require_unexpired(preview: Preview | None, now: datetime) -> Preview:
    if preview is None or preview.expired(now):
        raise Failure(
            Code.PREVIEW_CHANGED,
            "No preview of the last 24 hours has that digest. Preview again with dry_run=true, and use its digest.",
        )
    return preview


def approver(preview: Preview, request: Request) -> str:
    """The user who has approved exactly this request. Raises `Failure` if nobody has."""
    if _computation_digest(preview.request) != _computation_digest(request):
        raise Failure(
            Code.PREVIEW_CHANGED,
            "The arguments or the input files are not those of the preview. Preview again with dry_run=true.",
        )
    if preview.approved_by is None and preview.declined_by:
        raise Failure(
            Code.APPROVAL_REQUIRED,
            f"{preview.declined_by} has declined this write, so nothing was written. Ask the user what to change.",
        )
    if preview.approved_by is None:
        raise ApprovalNeeded(preview)
    return preview.approved_by


def declined(preview: Preview, user: str) -> Preview:
    """An approval is never taken back, because its write may be under way already."""
    if preview.approved_by:
        raise Failure(Code.INVALID_ARGUMENT, f"{preview.approved_by} has already approved this write.")
    return attrs.evolve(preview, declined_by=user)


def check_free(existing: Saved | None, write_digest: str | None, code: Code) -> None:
    """Refuse a name that is taken, unless this very write has taken it."""
    if existing and existing.receipt.digest != write_digest:
        draft = existing.draft
        raise Failure(code, f"Another {draft.kind} is already saved as {draft.name!r}. Choose another name.")


def saved_by(job: Job, draft: Draft, existing: Saved | None, now: datetime) -> Saved:
    """What is saved once the job has succeeded. For a repeated write, that is what the first one saved."""
    write_digest = digest_of(job.project, job.request, draft)
    if write_digest != job.request.write_digest or job.approved_by is None:
        raise Failure(
            Code.PREVIEW_CHANGED,
            "The job computed something other than what was approved, so nothing was written. Preview again.",
        )
    check_free(existing, write_digest, Code.PREVIEW_CHANGED)
    receipt = WriteReceipt(draft.kind, draft.name, write_digest, job.id, job.caller.user, job.approved_by, now)
    return existing or Saved(job.project, draft, receipt)


def _computation_digest(request: Request) -> str:
    """A request's fingerprint, without what differs between a preview and its write."""
    return fingerprint(attrs.evolve(request, investigation_id=None, write_digest=None))


def _quoted(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)
