"""A short storm on each store, and proof that the audit notices what it looks for."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from faults.chaos.audit import audit
from faults.chaos.clients import Story
from faults.chaos.record import Record
from faults.chaos.storm import storm


@pytest.mark.parametrize(("store", "seed"), [("postgres", 1), ("sqlite", 1)])
def test_a_short_storm_breaks_no_promise(tmp_path, store, seed):
    report = storm(tmp_path, store, jobs=60, faults=5, seed=seed, processes=2)
    assert report.sound, str(report)
    assert (report.figures["acknowledged"], report.figures["faults"][:2]) == (60, "5 ")


@pytest.fixture
def case(tmp_path):
    """One job that went well. Its process, which was the test's own child, has ended."""
    record = Record(tmp_path / "record")
    with subprocess.Popen([sys.executable, "-S", "-c", "input()"], stdin=subprocess.PIPE) as process:
        record.note("start", "a", process.pid)
        record.note("end", "a", process.pid)
        process.kill()
    return SimpleNamespace(
        stories=[Story("a", job_ids={"1"}, status="succeeded")],
        jobs=[SimpleNamespace(id="1", operation_id="a", status="succeeded", started_at=1, error=None)],
        results={"1": "a"},
        record=record,
        folders=[],
    )


def leave_open(case):
    case.jobs[0].status, case.stories[0].status = "running", None


@pytest.mark.parametrize(
    ("damage", "breaches"),
    [
        (lambda case: None, set()),
        (lambda case: case.jobs.clear(), {"lost"}),
        (lambda case: case.record.file.write_text(case.record.file.read_text() * 2), {"started twice"}),
        (lambda case: case.jobs.append(case.jobs[0]), {"started twice"}),
        (lambda case: case.record.note("daemon", "a", os.getpid()), {"orphans"}),
        (lambda case: case.stories[0].survivors.append(SimpleNamespace(pid=7)), {"orphans"}),
        (lambda case: case.folders.append(case.record.file), {"orphans"}),
        (leave_open, {"stuck"}),
        (lambda case: case.results.update({"1": "b"}), {"wrong"}),
        (lambda case: case.record.file.unlink(), {"wrong"}),
        (lambda case: setattr(case.stories[0], "status", "interrupted"), {"wrong"}),
        (lambda case: setattr(case.stories[0], "surprise", "HTTP 401"), {"wrong"}),
    ],
)
def test_the_audit_finds_each_kind_of_breach(case, damage, breaches):
    damage(case)
    assert {promise for promise, cases in audit(**vars(case)).items() if cases} == breaches
