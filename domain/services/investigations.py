"""Investigations as callers use them. Every change is made under the project's lock, as submissions are."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

import attrs

from ..access import Caller, RoleTo
from ..errors import Code, Failure
from ..files import hashed
from ..investigations import investigation as rules
from ..investigations.evidence import PICTURES_MAX, Evidence, KeptPicture, evidence_fields
from ..investigations.investigation import Conclusion, Investigation
from ..jobs.idempotency import CallId, Operation, digest
from ..jobs.job import OPEN, Request, Selection
from ..results.reader import Result
from ..stored_files import PERMANENT
from . import deadlines
from .accounts import Accounts
from .file_storage import FileStorage

if TYPE_CHECKING:
    from ...ports.store import Store, Transaction

Dated = tuple[Investigation, datetime]  # An investigation and the store's time, on which its status depends.

_PENDING_NAMED_MAX = 20


@attrs.frozen
class Investigations:
    """Starts, keeps and concludes a caller's investigations."""

    accounts: Accounts
    new_id: Callable[[], str]

    def start(self, caller: Caller, question: str, lease_s: float, operation_id: Operation) -> Dated:
        """Begin an investigation. Its id is made from the operation id, if there is one, so a retry finds it."""
        with self.accounts.store_for(caller, RoleTo.INVESTIGATE).transaction() as tx:
            tx.lock_project(caller.project)
            now = tx.now()
            investigation_id, first = self._first_try(tx, caller, question, operation_id, now)
            if first and first.question != question:
                message = f"That operation id belongs to investigation {investigation_id}, which asks something else."
                raise Failure(Code.IDEMPOTENCY_CONFLICT, message)
            investigation = (
                rules.renew(first, now) if first else rules.begin(investigation_id, caller, question, lease_s, now)
            )
            tx.put(investigation)
            return investigation, now

    def _first_try(
        self, tx: Transaction, caller: Caller, question: str, operation: Operation, now: datetime
    ) -> tuple[str, Investigation | None]:
        """The id of an operation's investigation, and the investigation if it has begun."""

        def stored_under(key: str) -> tuple[str, Investigation | None]:
            investigation_id = digest([caller.project, caller.user, key])[:32]
            return investigation_id, tx.record(Investigation, rules.scope_of(caller), investigation_id)

        if not isinstance(operation, CallId):
            return stored_under(operation) if operation else (self.new_id(), None)
        return next(
            (investigation_id, first)
            for investigation_id, first in map(stored_under, operation.keys(question))
            if first is None or rules.is_retried(first, question, operation, now)
        )

    def resume(self, caller: Caller, investigation_id: str, lease_s: float) -> Dated:
        store = self.accounts.store_for(caller, RoleTo.INVESTIGATE)
        return change(
            store, caller, investigation_id, lambda investigation, now, _: rules.resume(investigation, lease_s, now)
        )

    def note(self, caller: Caller, run_id: str, text: str | None) -> Dated:
        store = self.accounts.store_for(caller, RoleTo.INVESTIGATE)
        investigation_id = rules.investigation_of(run_id)
        return change(
            store, caller, investigation_id, lambda investigation, now, _: rules.note(investigation, run_id, text, now)
        )

    def conclude(self, caller: Caller, run_id: str, conclusion: Conclusion) -> Dated:
        def gate(investigation: Investigation, now: datetime, tx: Transaction) -> Investigation:
            pending = tx.jobs(
                Selection(caller.project, caller.user, OPEN, investigation_id=investigation.id), _PENDING_NAMED_MAX
            )
            evidence_ids = {evidence.id for evidence in tx.records(Evidence, investigation.id)}
            return rules.conclude(investigation, run_id, conclusion, [job.id for job in pending], evidence_ids, now)

        store = self.accounts.store_for(caller, RoleTo.INVESTIGATE)
        investigation_id = rules.investigation_of(run_id)
        renew(store, caller, investigation_id)  # Even a call that is refused keeps the lease.
        deadlines.settle_project(self.accounts.stores, store, caller.project)
        return change(store, caller, investigation_id, gate)

    def get(self, caller: Caller, investigation_id: str) -> tuple[Dated, list[Evidence]]:
        renew(self.accounts.store_for(caller, RoleTo.READ), caller, investigation_id)
        return self.look_at(caller, investigation_id)

    def look_at(self, caller: Caller, investigation_id: str) -> tuple[Dated, list[Evidence]]:
        """An investigation and its evidence. Unlike `get`, this does not renew the lease."""
        with self.accounts.store_for(caller, RoleTo.READ).transaction() as tx:
            dated = find(tx, caller, investigation_id), tx.now()
            return dated, sorted(tx.records(Evidence, investigation_id), key=lambda evidence: evidence.archived_at)

    def report(self, caller: Caller, investigation_id: str) -> tuple[Investigation, list[Evidence]]:
        """A concluded investigation and its evidence, from which its report is made."""
        (investigation, _), evidence = self.get(caller, investigation_id)
        rules.check_concluded(investigation)
        return investigation, evidence

    def all(self, caller: Caller) -> list[Dated]:
        """The caller's investigations, newest first."""
        with self.accounts.store_for(caller, RoleTo.READ).transaction() as tx:
            investigations = tx.records(Investigation, rules.scope_of(caller))
            now = tx.now()
        investigations.sort(key=lambda investigation: investigation.runs[0].started_at, reverse=True)
        return [(investigation, now) for investigation in investigations]

    def record_direct_result(self, caller: Caller, run_id: str, request: Request, result: Result) -> str:
        """Archive the result of a calculation that was answered directly. Returns the evidence's id."""
        investigation, _ = self.note(caller, run_id, None)
        # The same question of the same files is the same evidence, however often its pages are read.
        evidence_id = digest([investigation.id, attrs.asdict(request)])[:32]
        store = self.accounts.store_for(caller, RoleTo.INVESTIGATE)
        storage = self.accounts.storage(store, caller.project)
        archive(storage, caller, evidence_id, attrs.evolve(request, investigation_id=investigation.id), result)
        return evidence_id


def find(tx: Transaction, caller: Caller, investigation_id: str) -> Investigation:
    investigation = tx.record(Investigation, rules.scope_of(caller), investigation_id)
    if investigation is None:
        raise Failure(
            Code.NOT_FOUND, f"You have no investigation {investigation_id!r:.80}. get_investigation lists yours."
        )
    return investigation


def change(
    store: Store,
    caller: Caller,
    investigation_id: str,
    rule: Callable[[Investigation, datetime, Transaction], Investigation],
) -> Dated:
    """Apply a rule to a stored investigation, under the project's lock."""
    with store.transaction() as tx:
        tx.lock_project(caller.project)
        now = tx.now()
        before = find(tx, caller, investigation_id)
        after = rule(before, now, tx)
        if after != before:
            tx.put(after)
        return after, now


def renew(store: Store, caller: Caller, investigation_id: str) -> Dated:
    return change(store, caller, investigation_id, lambda investigation, now, _: rules.renew(investigation, now))


def keep_alive(store: Store, caller: Caller, investigation_id: str) -> None:
    """Renew the lease for a poll. Most polls find that it is fresh, and lock and write nothing."""
    with store.transaction() as tx:
        due = rules.worth_renewing(find(tx, caller, investigation_id), tx.now())
    if due:
        renew(store, caller, investigation_id)


def archive(storage: FileStorage, caller: Caller, evidence_id: str, request: Request, result: Result) -> bool:
    """Keep a successful result as evidence, once.

    Returns whether it is evidence now. It is not if the investigation was concluded without it.
    """
    assert request.investigation_id
    store = storage.store
    with store.transaction() as tx:
        investigation = find(tx, caller, request.investigation_id)
        rules.check_lease(investigation, tx.now())
        if (known := tx.record(Evidence, investigation.id, evidence_id)) or investigation.conclusion:
            return known is not None
    pictures: list[KeptPicture] = []
    holder = storage.new_holder()
    for name, image in islice(result.images(), PICTURES_MAX):
        file = hashed(name, [image.data])
        storage.put(file, [image.data], storage.pending(holder))
        pictures.append(KeptPicture(file, image.mime_type, image.drawn))
    fields = evidence_fields(result)
    # Storing the pictures took time, and held no lock, so the checks are made again.
    with store.transaction() as tx:
        tx.lock_project(caller.project)
        now = tx.now()
        investigation = find(tx, caller, investigation.id)
        if (known := tx.record(Evidence, investigation.id, evidence_id)) or investigation.conclusion:
            return known is not None
        rules.check_lease(investigation, now)
        storage.refer_to_pending(tx, PERMANENT, (picture.file for picture in pictures))
        not_stored = set(storage.missing(tx, request.inputs))  # A calculation within a call stores no inputs.
        storage.refer(tx, PERMANENT, (file for file in request.inputs if file not in not_stored))
        tx.put(
            Evidence(
                id=evidence_id,
                investigation_id=investigation.id,
                run_id=investigation.run.id,
                request=request,
                archived_at=now,
                pictures=tuple(pictures),
                **fields,
            )
        )
        return True
