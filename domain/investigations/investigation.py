"""An investigation is worked on by one run at a time, until it is concluded. These values are stored."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import ClassVar, Literal

import attrs

from ..access import Caller
from ..arguments import argument
from ..errors import Code, Failure
from ..jobs.idempotency import RETRY_WINDOW, CallId

LEASE_S = 24 * 3600.0
NOTES_MAX = 500
QUESTION_CHARACTERS_MAX = 1000
NOTE_CHARACTERS_MAX = 10_000
_RENEWAL_FRACTION = 0.99  # A poll renews the lease once no more than this much of it is left.


@attrs.frozen
class InvestigationRun:
    """One agent's turn at an investigation. It lasts for as long as its lease is renewed."""

    id: str
    started_at: datetime
    lease_s: float
    lease_expires_at: datetime


@attrs.frozen
class Note:
    """A working note that a run has saved."""

    run_id: str
    written_at: datetime
    text: str


@attrs.frozen(kw_only=True)
class Finding:
    """One claim of a report, with the evidence that it cites."""

    statement: str
    evidence_ids: tuple[str, ...]


@attrs.frozen(kw_only=True)
class Conclusion:
    """How an investigation ends: with a report, or for lack of data."""

    outcome: Literal["report", "insufficient_data"]
    summary: str = argument("Plain text.")
    findings: tuple[Finding, ...] = ()


@attrs.frozen(kw_only=True)
class Investigation:
    """A question that is answered with calculations, and ends in a report that cites them."""

    KIND: ClassVar[str] = "investigation"
    id: str
    caller: Caller
    question: str
    runs: tuple[InvestigationRun, ...]
    notes: tuple[Note, ...] = ()
    conclusion: Conclusion | None = None
    concluded_at: datetime | None = None

    @property
    def scope(self) -> str:
        return scope_of(self.caller)

    @property
    def key(self) -> str:
        return self.id

    @property
    def run(self) -> InvestigationRun:
        return self.runs[-1]

    def status(self, now: datetime) -> Literal["active", "lapsed", "succeeded", "insufficient_data"]:
        if self.conclusion:
            return "succeeded" if self.conclusion.outcome == "report" else "insufficient_data"
        return "active" if now < self.run.lease_expires_at else "lapsed"


def scope_of(caller: Caller) -> str:
    return f"{caller.project}/{caller.user}"


def investigation_of(run_id: str) -> str:
    """The id of the investigation that a run belongs to."""
    return run_id.partition("-")[0]


def begin(investigation_id: str, caller: Caller, question: str, lease_s: float, now: datetime) -> Investigation:
    _check_length("question", question, QUESTION_CHARACTERS_MAX)
    first = InvestigationRun(f"{investigation_id}-1", now, lease_s, now + timedelta(seconds=lease_s))
    return Investigation(id=investigation_id, caller=caller, question=question, runs=(first,))


def is_retried(first: Investigation, question: str, call_id: CallId, now: datetime) -> bool:
    """Whether a call with the id that began an investigation is that call again."""
    reply_may_be_awaited = not first.conclusion and now - first.runs[0].started_at <= RETRY_WINDOW
    return first.question == question and (reply_may_be_awaited or not call_id.lapses)


def renew(investigation: Investigation, now: datetime) -> Investigation:
    """Extend the lease of an active run. A lapsed run stays lapsed."""
    if investigation.status(now) != "active":
        return investigation
    run = attrs.evolve(investigation.run, lease_expires_at=now + timedelta(seconds=investigation.run.lease_s))
    return attrs.evolve(investigation, runs=(*investigation.runs[:-1], run))


def worth_renewing(investigation: Investigation, now: datetime) -> bool:
    """Whether a poll should renew the lease. Polls come many times a second, and each renewal is a write."""
    run = investigation.run
    left_s = (run.lease_expires_at - now).total_seconds()
    return investigation.status(now) == "active" and left_s <= _RENEWAL_FRACTION * run.lease_s


def resume(investigation: Investigation, lease_s: float, now: datetime) -> Investigation:
    """Start a new run after a lapsed one. An active run just goes on, so a repeated call starts no third."""
    _check_unconcluded(investigation)
    if investigation.status(now) == "active":
        return renew(investigation, now)
    run = InvestigationRun(
        f"{investigation.id}-{len(investigation.runs) + 1}", now, lease_s, now + timedelta(seconds=lease_s)
    )
    return attrs.evolve(investigation, runs=(*investigation.runs, run))


def check_lease(investigation: Investigation, now: datetime) -> None:
    if investigation.status(now) == "lapsed":
        raise Failure(
            Code.LEASE_EXPIRED,
            f"The lease of run {investigation.run.id} has lapsed. Call resume_investigation with investigation_id "
            f"{investigation.id}: the new run inherits its jobs.",
        )


def check_latest(investigation: Investigation, run_id: str) -> None:
    """Refuse any run but the investigation's latest."""
    if run_id not in (run.id for run in investigation.runs):
        raise Failure(
            Code.NOT_FOUND, f"There is no run {run_id!r:.80}. The investigation's run is {investigation.run.id}."
        )
    if run_id != investigation.run.id:
        raise Failure(
            Code.LEASE_EXPIRED, f"Run {run_id} has lapsed, and run {investigation.run.id} has taken over its work."
        )


def require_active_run(investigation: Investigation, run_id: str, now: datetime) -> Investigation:
    """Refuse a run that may no longer add to the investigation. Otherwise renew its lease."""
    check_latest(investigation, run_id)
    _check_unconcluded(investigation)
    check_lease(investigation, now)
    return renew(investigation, now)


def note(investigation: Investigation, run_id: str, text: str | None, now: datetime) -> Investigation:
    """Add a note. A call without text is a heartbeat, and one that repeats the last note is a retry."""
    if text:
        _check_length("notes", text, NOTE_CHARACTERS_MAX)
    investigation = require_active_run(investigation, run_id, now)
    if not text or (investigation.notes and investigation.notes[-1].text == text):
        return investigation
    if len(investigation.notes) >= NOTES_MAX:
        raise Failure(Code.TOO_LARGE, f"An investigation has at most {NOTES_MAX} notes. Finish it, and start another.")
    return attrs.evolve(investigation, notes=(*investigation.notes, Note(run_id, now, text)))


def conclude(
    investigation: Investigation,
    run_id: str,
    conclusion: Conclusion,
    open_jobs: Collection[str],
    evidence_ids: Collection[str],
    now: datetime,
) -> Investigation:
    """End the investigation, if none of its jobs is open and every finding rests on its own evidence."""
    if investigation.conclusion == conclusion and run_id == investigation.run.id:
        return investigation
    investigation = require_active_run(investigation, run_id, now)
    if open_jobs:
        raise Failure(
            Code.CALCULATIONS_PENDING,
            f"These jobs have not ended: {', '.join(open_jobs)}. Wait for them and read their results, or cancel "
            "them, then finish. Meanwhile you can save progress.",
        )
    if conclusion.outcome == "report" and not conclusion.findings:
        raise Failure(Code.INVALID_ARGUMENT, "A report needs at least one finding, with its evidence.")
    for number, finding in enumerate(conclusion.findings, 1):
        foreign = [cited for cited in finding.evidence_ids if cited not in evidence_ids]
        if foreign or not finding.evidence_ids:
            raise Failure(
                Code.INVALID_ARGUMENT,
                f"Finding {number} cites {', '.join(foreign) or 'nothing'}, which is not evidence of this "
                "investigation. A job submitted with this run_id becomes evidence when you read its result.",
            )
    return attrs.evolve(investigation, conclusion=conclusion, concluded_at=now)


def check_concluded(investigation: Investigation) -> None:
    """Refuse to make a report before there is a conclusion."""
    if investigation.conclusion is None:
        raise Failure(Code.INVALID_ARGUMENT, "The investigation has no report yet. Call finish_investigation first.")


def _check_length(name: str, text: str, characters_max: int) -> None:
    if not text.strip() or len(text) > characters_max:
        raise Failure(Code.INVALID_ARGUMENT, f"The {name} must have from 1 to {characters_max} characters.")


def _check_unconcluded(investigation: Investigation) -> None:
    if investigation.conclusion:
        raise Failure(Code.INVALID_ARGUMENT, f"Investigation {investigation.id} is finished. Start a new one.")
