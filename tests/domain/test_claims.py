"""Which job a worker takes next, when it takes none, and what it tells callers about that."""

from pathlib import Path

import attrs
import pytest

from forebay.domain.access import Project
from forebay.domain.errors import Effect
from forebay.domain.jobs.job import Executor, Status
from forebay.domain.jobs.worker_status import WorkerReport, why_not_starting
from support.platforms import native
from support.values import ADA, at
from support.world import BOB, CAT, HEARTBEAT_S, LEASE_S, outage

LARGE = "x" * 300_000  # With short transactions, a result of this size takes three.

pytestmark = pytest.mark.usefixtures("short_transactions")


def test_a_worker_that_lost_its_lock_claims_and_renews_nothing_until_it_is_back(world):
    worker, job_id = world.running_job()
    worker.supervision.release()
    usurper = world.worker()
    usurper.hold()
    waiting = world.submit().job.id
    world.keep_ticking(worker, 2 * HEARTBEAT_S)
    assert world.stored(job_id).lease_expires_at == at(LEASE_S)
    assert world.starts(waiting) == 0
    assert not worker.supervisor.maintain(world.accounts.projects()[1], None)
    world.kill(usurper)
    world.keep_ticking(worker, 2 * LEASE_S)
    assert [world.run(worker, one).status for one in (job_id, waiting)] == [Status.SUCCEEDED] * 2


def test_projects_are_served_in_turn_and_only_those_listed(world):
    for caller in (ADA, BOB, ADA, CAT, CAT):
        world.submit(caller)
    narrow = world.worker(served=("personal",))
    narrow.tick()
    assert narrow.executions == {}
    assert [project.name for project in narrow.supervisor.survey()] == ["personal"]
    world.kill(narrow)
    worker = world.worker(concurrency=4)
    worker.tick()
    assert [execution.job.caller for execution in worker.executions.values()] == [ADA, CAT, BOB, CAT]


def test_an_unreachable_project_is_passed_over_until_it_answers(world):
    worker = world.worker()
    north = world.submit().job
    south = world.submit(CAT).job
    worker.maintain()
    world.main.faults = [None, outage()]
    assert worker.claim().job.id == south.id
    assert worker.claim() is None
    world.main.faults = [outage()]
    assert not worker.supervisor.maintain(Project("north"), None)
    assert worker.supervisor.unreachable == {"north": "Project north: down"}
    worker.maintain()
    assert worker.claim().job.id == north.id
    assert worker.supervisor.unreachable == {}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"blocked": {"north": "Stuck."}}, "Stuck."),
        ({"unreachable": {"north": "Down."}}, "Down."),
        ({"draining": True}, "finishing its running jobs"),
        ({"projects": ("south",)}, "WORKER_PROJECTS"),
        ({"setup": "other"}, "other settings"),
    ],
)
def test_a_caller_is_told_why_a_queued_job_waits(change, words):
    fine = WorkerReport(at(0), "host", 7, "setup", False, None, {"south": "Stuck."}, {})
    assert why_not_starting(fine, "north", "setup") is why_not_starting(None, "north", "setup") is None
    assert why_not_starting(attrs.evolve(fine, projects=("north",)), "north", "setup") is None
    assert words in why_not_starting(attrs.evolve(fine, **change), "north", "setup")


def test_a_project_that_could_not_be_looked_over_gets_no_claims(world):
    worker = world.worker()
    worker.maintain()
    world.submit()
    world.main.faults = [outage()]
    worker.supervisor.maintain(Project("north"), None)
    assert worker.claim() is None


def test_a_worker_claims_no_more_jobs_than_it_has_slots(world):
    ids = [world.submit().job.id for _ in range(3)]
    world.worker(concurrency=2).tick()
    assert [world.stored(job_id).status for job_id in ids] == [Status.RUNNING, Status.RUNNING, Status.QUEUED]


def test_a_job_adopted_from_a_cluster_takes_no_slot_of_a_local_worker(world):
    cluster_worker, adopted = world.running_job(executor=Executor.SLURM)
    world.kill(cluster_worker)
    worker, local = world.running_job(concurrency=1)
    assert worker.executions.keys() == {adopted, local}


def test_a_slot_is_freed_only_once_the_end_of_its_job_is_stored(world):
    worker, job_id = world.running_job(concurrency=1)
    world.finish(job_id, padding=LARGE)
    status_when_freed = []
    worker.slot_freed = lambda: status_when_freed.append(world.stored(job_id).status)
    worker.step(worker.executions[job_id])
    assert status_when_freed == [Status.SUCCEEDED]


def test_a_slot_that_is_freed_by_a_failed_clean_up_does_not_go_to_that_project(world):
    worker, job_id = world.running_job(concurrency=1)
    world.submit()
    world.workspaces.cleanup_faults[job_id] = "It is stuck."
    world.finish(job_id)
    assert worker.executions[job_id].step(0)  # The slot is free now, though the execution is not yet released.
    assert worker.claim() is None
    elsewhere = world.submit(CAT).job
    assert worker.claim().job.id == elsewhere.id


def test_a_job_whose_end_cannot_be_stored_holds_up_its_own_project_until_it_is(world):
    worker, job_id = world.running_job(concurrency=1)
    waiting = world.submit().job
    world.finish(job_id)
    world.main.faults = [outage()]
    worker.step(worker.executions[job_id])
    assert world.stored(job_id).status is Status.RUNNING
    assert worker.claim() is None
    worker.step(worker.executions[job_id])
    assert worker.claim().job.id == waiting.id


def test_a_job_whose_end_cannot_be_stored_holds_up_no_other_project(world):
    worker, job_id = world.running_job(concurrency=1)
    elsewhere = world.submit(CAT).job
    world.finish(job_id)
    world.main.faults = [outage()]
    worker.step(worker.executions[job_id])
    assert worker.claim().job.id == elsewhere.id


def test_a_job_that_cannot_start_for_want_of_its_database_gives_up_its_slot_when_its_lease_ends(world):
    worker = world.worker(concurrency=1)
    job = world.submit().job
    elsewhere = world.submit(CAT).job
    worker.maintain()
    execution = worker.claim()

    def step_during_an_outage():
        world.main.faults = [outage()] * 9
        worker.step(execution)
        world.main.faults = []

    world.wait(LEASE_S - 1)
    step_during_an_outage()
    assert worker.claim() is None
    world.wait(1)
    step_during_an_outage()
    assert worker.claim().job.id == elsewhere.id

    worker.step(execution)
    job = world.stored(job.id)
    assert job.status is Status.INTERRUPTED
    assert job.effect is Effect.NOT_APPLIED
    assert "never ran" in job.error.message
    assert world.starts(job.id) == 0


def test_a_worker_reports_what_holds_it_up(world):
    world.workspaces.unrecognised = lambda: [Path("/stray")]
    worker = world.worker(served=("north",))
    assert world.jobs.queries.worker() is None
    worker.maintain()
    worker.supervisor.report("host", 7, "setup", draining=True)
    report = world.jobs.queries.worker()
    assert report == WorkerReport(at(0), "host", 7, "setup", True, ("north",), worker.supervisor.blocked, {}, at(0))
    assert native("/stray") in why_not_starting(report, "north", "setup")
