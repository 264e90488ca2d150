from datetime import UTC, datetime, timedelta
from itertools import count

from forebay.domain.access import Caller, Role
from forebay.domain.jobs.job import Job, Limits, Request

T0 = datetime(2001, 1, 1, tzinfo=UTC)  # Long past, so a test that mixes it with the real clock fails on any day.
LIMITS = Limits(queue_s=3600, execution_s=600, retention_s=7200)
ADA = Caller("ada", "north")
_numbers = count()


def at(seconds):
    return T0 + timedelta(seconds=seconds)


def a_job(**changes):
    usual = {"id": f"job{next(_numbers)}", "caller": ADA, "role": Role.ANALYST, "operation_id": None}
    usual |= {"request": Request(tool="echo", arguments={"value": 1}), "limits": LIMITS}
    return Job(**usual | {"created_at": T0, "updated_at": T0} | changes)
