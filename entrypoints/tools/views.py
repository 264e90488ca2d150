"""Jobs, investigations and sessions as replies show them. The keys are public, so rename none."""

from datetime import datetime
from typing import Any

import attrs

from ...domain.investigations.investigation import Investigation
from ...domain.jobs.job import Job, Status
from ...domain.results import provenance
from ...domain.sessions.connection import Connection
from ...domain.sessions.records import Checkpoint, Session
from ...domain.sessions.references import ObjectKind, ProjectState, Reference

POLL_AFTER_MS = 500
# What the arguments, and again the files, may add to a reply: for a job alone, in a list, and beside its result.
_JOB_COST_MAX = 12_000
_LISTED_COST_MAX = 600
_RESULT_COST_MAX = 1500


def timestamp(time: datetime | None) -> str | None:
    return None if time is None else time.isoformat(timespec="microseconds")


def job_view(job: Job, folder: str | None, queue_position: int | None, *, in_list: bool = False) -> dict[str, Any]:
    """`folder` is the project's, from which a team's members count their paths."""
    error = job.error
    view: dict[str, Any] = {
        "job_id": job.id,
        "status": job.status,
        "tool": job.request.tool,
        "user": job.caller.user,
        "request_id": job.operation_id,
        "arguments": provenance.arguments_of(job.request, folder, _LISTED_COST_MAX if in_list else _JOB_COST_MAX),
        "queue_position": queue_position,
        "created_at": timestamp(job.created_at),
        "started_at": timestamp(job.started_at),
        "finished_at": timestamp(job.finished_at),
        "updated_at": timestamp(job.updated_at),
        "queue_expires_at": timestamp(job.queue_expires_at),
        "result_expires_at": timestamp(
            job.retained_until if job.status is Status.SUCCEEDED or job.has_partial or job.has_interim else None
        ),
        "result_available": job.result_available,
        "partial_available": job.partial_available,
        "error_code": error.code if error else None,
        "error_message": error.message if error else None,
        "effect": job.effect,
        "progress": attrs.asdict(job.progress) if job.progress else None,
    }
    if not in_list:
        view["files"] = provenance.files_of(job.request, folder, _JOB_COST_MAX)
    if job.open:
        view["poll_after_ms"] = POLL_AFTER_MS
    if job.request.write_digest:
        view["write"] = _write_view(job)
    if job.member:
        view |= {"sweep_id": job.member.sweep_id, "member_index": job.member.index}
    if job.request.investigation_id:
        view["investigation_id"] = job.request.investigation_id
    return view


def computed_from(job: Job, folder: str | None) -> dict[str, Any]:
    """What a result was computed from. The job has more of a long list of arguments or files."""
    return {
        "tool": job.request.tool,
        "arguments": provenance.arguments_of(job.request, folder, _RESULT_COST_MAX),
        "files": provenance.files_of(job.request, folder, _RESULT_COST_MAX),
        "finished_at": timestamp(job.finished_at),
    }


def _write_view(job: Job) -> dict[str, Any]:
    receipt = None
    if job.receipt:
        receipt = attrs.asdict(job.receipt) | {"written_at": timestamp(job.receipt.written_at)}
    return {"effect": "pending" if job.open else job.effect, "receipt": receipt}


def investigation_view(investigation: Investigation, now: datetime) -> dict[str, Any]:
    run = investigation.run
    return {
        "investigation_id": investigation.id,
        "question": investigation.question,
        "status": investigation.status(now),
        "run_id": run.id,
        "lease_seconds": run.lease_s,
        "lease_expires_at": timestamp(None if investigation.conclusion else run.lease_expires_at),
        "finished_at": timestamp(investigation.concluded_at),
    }


def session_view(session: Session, connection: Connection | None) -> dict[str, Any]:
    return {
        "session_id": session.session_id,
        "name": session.name,
        "created_at": timestamp(session.created_at),
        "last_port": session.last_port,
        "connection": connection_view(connection) if connection else None,
    }


def connection_view(connection: Connection) -> dict[str, Any]:
    endpoint = connection.endpoint
    return {
        "connection_id": connection.connection_id,
        "state": connection.state,
        "launched": connection.launched,
        "port": endpoint.port,
        "pid": endpoint.process.pid,
        "version": endpoint.version,
        "log": str(endpoint.log) if endpoint.log else None,
    }


def object_view(state: ProjectState, reference: Reference) -> dict[str, Any]:
    item = state.objects[reference]
    view: dict[str, Any] = {"kind": item.kind, "name": item.name, "id": item.id, "reference": attrs.asdict(reference)}
    if item.kind is ObjectKind.VIEW:
        case = state.case_of(item)
        view["case_id"] = case.id if case else None
    elif item.kind is ObjectKind.CASE:
        view["path"] = item.path
    return view


def checkpoint_view(checkpoint: Checkpoint) -> dict[str, Any]:
    return attrs.asdict(checkpoint) | {"created_at": timestamp(checkpoint.created_at)}
