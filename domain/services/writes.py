"""Previews, approvals and saved project data."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePath
from typing import TYPE_CHECKING

import attrs

from .. import writes
from ..access import Caller, RoleTo
from ..errors import Code, Failure
from ..jobs.job import Input, Job, Request, WriteReceipt
from ..writes import Draft, Preview, Saved
from .accounts import Accounts
from .clocks import read_clock

if TYPE_CHECKING:
    from ...ports.store import Transaction


@attrs.frozen
class Export:
    """A file that is made on request, from saved data or an investigation."""

    name: str
    content: bytes


@attrs.frozen
class Writes:
    """Keeps previews and their approvals, and reads saved data."""

    accounts: Accounts

    def preview(self, caller: Caller, request: Request, draft: Draft) -> Preview:
        """Remember a dry run, so that a person can be shown it. A repeat keeps its approval, but not for longer."""
        with self.accounts.store_for(caller, RoleTo.PREVIEW).transaction() as tx:
            tx.lock_project(caller.project)
            clock = read_clock(tx, self.accounts.stores.uptime)
            now = clock.now
            for old in tx.records(Preview, caller.project):
                if old.expired(clock.confirmed(writes.PREVIEW_LIFETIME.total_seconds())):
                    tx.delete(old)
            preview = Preview(project=caller.project, user=caller.user, request=request, draft=draft, made_at=now)
            writes.check_free(_saved(tx, caller.project, draft), preview.key, Code.INVALID_ARGUMENT)
            earlier = tx.record(Preview, caller.project, preview.key)
            if earlier and not earlier.expired(now):
                preview = earlier
            tx.put(preview)
            return preview

    def pending(self, caller: Caller, digest: str) -> Preview:
        """A preview that the caller could approve."""
        with self.accounts.store_for(caller, RoleTo.APPROVE).transaction() as tx:
            return writes.require_unexpired(tx.record(Preview, caller.project, digest), tx.now())

    def approve(self, caller: Caller, digest: str) -> None:
        """Record an approval. Call this only with a person's own answer: no tool may lead here."""
        with self.accounts.store_for(caller, RoleTo.APPROVE).transaction() as tx:
            tx.lock_project(caller.project)
            preview = writes.require_unexpired(tx.record(Preview, caller.project, digest), tx.now())
            tx.put(attrs.evolve(preview, approved_by=caller.user, declined_by=None))

    def decline(self, caller: Caller, digest: str) -> None:
        with self.accounts.store_for(caller, RoleTo.APPROVE).transaction() as tx:
            tx.lock_project(caller.project)
            preview = writes.require_unexpired(tx.record(Preview, caller.project, digest), tx.now())
            tx.put(writes.declined(preview, caller.user))

    def previews(self, caller: Caller) -> list[Preview]:
        """The unexpired previews, oldest first: all for those who may approve, and for others their own."""
        grant = self.accounts.authorise(caller, RoleTo.READ)
        with self.accounts.stores.of(grant.project).transaction() as tx:
            now = tx.now()
            unexpired = [preview for preview in tx.records(Preview, caller.project) if not preview.expired(now)]
        visible = (preview for preview in unexpired if grant.allows(RoleTo.APPROVE) or preview.user == caller.user)
        return sorted(visible, key=lambda preview: preview.made_at)

    def all_saved(self, caller: Caller) -> list[Saved]:
        with self.accounts.store_for(caller, RoleTo.READ).transaction() as tx:
            return tx.records(Saved, caller.project)

    def saved(self, caller: Caller, kind: str, name: str) -> Saved:
        with self.accounts.store_for(caller, RoleTo.READ).transaction() as tx:
            if found := tx.record(Saved, caller.project, writes.key_of(kind, name)):
                return found
        names = [one.draft.name for one in self.all_saved(caller) if one.draft.kind == kind]
        near = ", ".join(difflib.get_close_matches(name, names, n=5, cutoff=0)) or "none"
        raise Failure(Code.NOT_FOUND, f"No {kind} is saved as {name!r:.80}. Saved, and nearest: {near}.")

    def export(self, caller: Caller, kind: str, name: str, file_format: str | None) -> Export:
        """One of the files of saved data. `file_format` is its ending, and the default is the first file."""
        draft = self.saved(caller, kind, name).draft
        files = {PurePath(file.path).suffix[1:]: file for file in draft.files}
        ending = (file_format or next(iter(files))).lower().removeprefix(".")
        if ending not in files:
            raise Failure(Code.INVALID_ARGUMENT, f"This {kind} exports as {' or '.join(files)}, not as {ending:.20}.")
        return Export(f"{draft.name}.{ending}", b"".join(self.content(caller, files[ending])))

    def content(self, caller: Caller, file: Input) -> Iterator[bytes]:
        """Read a file of saved data or of evidence."""
        return self.accounts.storage(self.accounts.store_for(caller, RoleTo.READ), caller.project).read(file)


def approver(tx: Transaction, project: str, request: Request, now: datetime) -> str | None:
    """Check a write at its submission, under the project's lock, and return who approved it.

    Returns None for a request that writes nothing.
    """
    if request.write_digest is None:
        return None
    preview = writes.require_unexpired(tx.record(Preview, project, request.write_digest), now)
    writes.check_free(_saved(tx, project, preview.draft), request.write_digest, Code.PREVIEW_CHANGED)
    return writes.approver(preview, request)


def write(tx: Transaction, job: Job, draft: Draft, now: datetime) -> WriteReceipt:
    """Save a job's draft. Call this in the transaction that ends the job, under the project's lock."""
    existing = _saved(tx, job.project, draft)
    saved = writes.saved_by(job, draft, existing, now)
    if existing is None:
        tx.put(saved)
    return saved.receipt


def _saved(tx: Transaction, project: str, draft: Draft) -> Saved | None:
    return tx.record(Saved, project, writes.key_of(draft.kind, draft.name))
