"""What the end of a Slurm job means for its caller."""

import re

from ....domain.errors import Code
from ....domain.jobs.attempt import End, Outcome
from ....domain.jobs.job import Problem

_EFFECTS = "The job will not be run again. Its effects may have happened: check them before you submit a new job."
_NEVER_RAN = "The job never ran, so it is safe to submit a new one."

REQUEUED = "REQUEUED"
REVOKED = "REVOKED"  # In a federation, a cluster's record of a job that another cluster has taken.
_TASK_FAILURE = "TASK_FAILURE"  # Slurm has no state of its own for this.
# The ways in which Slurm itself ends a job, by the name of Slurm's state.
_CAUSES: dict[str, tuple[End, Code, str]] = {
    "CANCELLED": (End.STOPPED, Code.CANCELLED_OUTSIDE, "{job} was cancelled outside Forebay, with scancel."),
    "TIMEOUT": (
        End.LIMIT_REACHED,
        Code.EXECUTION_TIMEOUT,
        "{job} was stopped at Slurm's time limit, before its own execution limit. Ask the cluster's administrator why.",
    ),
    "DEADLINE": (End.LIMIT_REACHED, Code.EXECUTION_TIMEOUT, "{job} could not meet the deadline set for it in Slurm."),
    "OUT_OF_MEMORY": (
        End.FAILED,
        Code.CALCULATION_FAILED,
        "{job} ran out of memory. Make it smaller, or ask the administrator to raise its slurm_memory_mb.",
    ),
    _TASK_FAILURE: (End.FAILED, Code.CALCULATION_FAILED, "{job} was ended by Slurm because one of its tasks failed."),
    "NODE_FAIL": (End.LOST, Code.WORKER_LOST, "{job} was ended by a node failure."),
    "BOOT_FAIL": (End.LOST, Code.WORKER_LOST, "{job} was ended by a node that failed to boot."),
    "PREEMPTED": (End.LOST, Code.WORKER_LOST, "{job} was preempted by another job."),
    REQUEUED: (End.LOST, Code.WORKER_LOST, "{job} was stopped and requeued, and Forebay runs nothing twice."),
}
ENDED_STATES = {"COMPLETED", "FAILED", *_CAUSES} - {REQUEUED, _TASK_FAILURE}

# Patterns for what Slurm writes into a job's output, which outlasts Slurm's record of the job.
# These causes may be hidden behind another state, so the output counts before the state.
_OUTPUT_BEFORE_STATE = {
    "OUT_OF_MEMORY": r"oom.kill event|exceeded (\w+ )?memory limit",
    REQUEUED: "DUE TO JOB REQUEUE",
    _TASK_FAILURE: "DUE TO TASK FAILURE",
}
# These causes have a state of their own, so the output counts only once Slurm has forgotten the job.
_OUTPUT_AFTER_STATE = {
    "TIMEOUT": "DUE TO TIME LIMIT",
    "NODE_FAIL": "DUE TO NODE FAILURE",
    "PREEMPTED": "DUE TO PREEMPTION",
    # With any other cause after the time, it was not scancel, and the caller is shown Slurm's own words.
    "CANCELLED": r"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+ (\*\*\*|DUE TO SIGNAL)",
}


def why_never_starts(reason: str) -> str | None:
    """Explain a reason for waiting with which Slurm would let a job wait for ever."""
    if re.search(r"PartitionTimeLimit|MaxWallDurationPerJob", reason):
        return f"its execution limit, with a minute added, is more than Slurm allows ({reason})"
    # Limits for a user or a group pass when other jobs end. Those for one job or one node never do.
    if re.search(r"PartitionConfig|PartitionNodeLimit|MaxMemPerLimit|(QOS|Assoc)Max\w+Per(Job|Node)|QOSMin", reason):
        return f"its partition, account or QOS does not allow what it asks for ({reason})"
    return None


def cause(state: str | None, output: str) -> str | None:
    """Why Slurm itself ended the job, if it did. `state` is None where Slurm cannot tell."""
    stated = state if state in _CAUSES else None
    return _first_match(_OUTPUT_BEFORE_STATE, output) or stated or _first_match(_OUTPUT_AFTER_STATE, output)


def ended_by(cause: str, job: str, ran: bool) -> Outcome:
    end, code, message = _CAUSES[cause]
    advice = _EFFECTS if ran else _NEVER_RAN
    if ran and cause == "NODE_FAIL":
        advice += " If the node is only cut off, the job may still be running there, until the node is back."
    return Outcome(end, Problem(code, f"{message.format(job=job)} {advice}"))


def refused(reason: str) -> Outcome:
    advice = "The administrator must correct the calculation's settings; `forebay doctor` tries them."
    return _not_started(f"Slurm refused the job, which never ran: {reason}. {advice}")


def not_launched(job: str, output: str) -> Outcome:
    return _not_started(
        f"{job} could not be started on its node, and never ran. The nodes must see FOREBAY_HOME/jobs and Forebay's "
        f"Python under the same paths as the worker does.{_quoted(output)}"
    )


def not_received() -> Outcome:
    return _lost(f"Slurm has no record of the job: it never arrived, or was dropped while it waited. {_NEVER_RAN}")


def cut_short(job: str, output: str) -> Outcome:
    return _lost(f"{job} ended without a result, and Slurm does not say why. {_EFFECTS}{_quoted(output)}")


def _first_match(patterns: dict[str, str], text: str) -> str | None:
    return next((cause for cause, pattern in patterns.items() if re.search(pattern, text, re.I)), None)


def _quoted(output: str) -> str:
    return f" Slurm's output ends:\n{output[-1000:]}" if output else ""


def _not_started(message: str) -> Outcome:
    return Outcome(End.FAILED, Problem(Code.START_FAILED, message))


def _lost(message: str) -> Outcome:
    return Outcome(End.LOST, Problem(Code.WORKER_LOST, message))
