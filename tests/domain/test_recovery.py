"""What a worker does about failed clean-ups, and about the jobs and folders that an earlier worker left."""

import pytest

from forebay.domain.access import EVERYWHERE, Project
from forebay.domain.errors import Code, Unavailable
from forebay.domain.jobs import lifecycle
from forebay.domain.jobs.attempt import Attempt, End, Outcome
from forebay.domain.jobs.job import Executor, Status
from support.platforms import native
from support.values import ADA, LIMITS, at
from support.world import CAT, LEASE_S, Death, disk_full, outage

LARGE = "x" * 300_000  # With short transactions, a result of this size takes three.

pytestmark = pytest.mark.usefixtures("short_transactions")


def test_a_reader_writes_interrupted_only_after_lease_and_grace_with_no_worker(world):
    worker, job_id = world.running_job()
    world.kill(worker)
    world.wait(LEASE_S + 3.9)
    assert world.jobs.get(ADA, job_id).status is Status.RUNNING
    world.wait(0.1)
    other = world.worker()
    other.hold()
    assert world.jobs.get(ADA, job_id).status is Status.RUNNING
    world.kill(other)
    job = world.jobs.get(ADA, job_id)
    assert job.status is Status.INTERRUPTED
    assert job.error == lifecycle.LOST


@pytest.mark.parametrize(("finished", "status"), [(False, Status.INTERRUPTED), (True, Status.SUCCEEDED)])
def test_the_next_worker_waits_out_the_lease_then_records_what_it_finds(world, finished, status):
    worker, job_id = world.running_job()
    if finished:
        world.finish(job_id)
    world.kill(worker)
    successor = world.worker()
    world.wait(LEASE_S - 1)
    successor.tick()
    assert world.stored(job_id).status is Status.RUNNING
    assert not world.processes[job_id].folder.cleaned
    world.wait(1)
    successor.tick()
    job = world.stored(job_id)
    assert job.status == status
    assert job.generation == 2
    assert world.starts(job_id) == 1
    assert world.workspaces.folders == {}


@pytest.mark.parametrize(("cancelled", "status"), [(False, Status.INTERRUPTED), (True, Status.CANCELLED)])
def test_a_job_that_a_dying_worker_stopped_is_cancelled_only_if_somebody_asked(world, cancelled, status):
    worker, job_id = world.running_job()
    if cancelled:
        world.jobs.cancel(ADA, job_id)
    world.processes[job_id].stop()
    world.wait(5)
    assert world.processes[job_id].wait(0) == Outcome(End.STOPPED)
    world.kill(worker)
    world.wait(LEASE_S)
    world.worker().tick()
    assert world.stored(job_id).status is status


@pytest.mark.parametrize(("waited_s", "left_bytes"), [(LEASE_S - 1, [2**21, 2**22]), (LEASE_S, [2**21, 0])])
def test_a_worker_that_cannot_write_empties_no_more_abandoned_folders_than_it_must(world, waited_s, left_bytes):
    worker, job_id = world.running_job()
    other_id = world.submit().job.id
    worker.tick()
    folders = [world.processes[one].folder for one in (job_id, other_id)]
    folders[0].scratch_bytes, folders[1].scratch_bytes = 2**21, 2**22
    world.workspaces.disk_bytes = 2**21 + 2**22
    world.kill(worker)
    world.wait(waited_s)
    successor = world.worker()
    (project,) = (project for project in world.accounts.projects() if project.name == ADA.project)
    world.main.faults = [disk_full()]
    assert not successor.supervisor.maintain(project, lambda execution: None)
    assert [folder.scratch_bytes for folder in folders] == left_bytes


def test_a_claim_whose_worker_died_before_the_start_is_never_run(world):
    worker = world.worker()
    job = world.submit().job
    worker.maintain()
    world.main.faults = [None, ("after", Death())]  # The first claim is in the personal project.
    with pytest.raises(Death):
        worker.claim()
    world.wait(LEASE_S + 4)
    worker.tick()
    assert world.stored(job.id).status is Status.INTERRUPTED
    assert world.starts(job.id) == 0


def test_a_stalled_worker_does_not_start_a_job_that_was_written_off(world):
    worker = world.worker()
    job = world.submit().job
    worker.maintain()
    execution = worker.claim()
    worker.supervision.release()
    world.wait(60)
    assert world.jobs.get(ADA, job.id).status is Status.INTERRUPTED
    assert execution.step(0)
    assert world.starts(job.id) == 0


def test_a_cluster_job_outlives_its_worker_and_is_adopted_at_once(world):
    worker = world.worker(executor=Executor.SLURM)
    job = world.submit().job
    worker.tick()
    world.kill(worker)
    adopted = []
    successor = world.worker(executor=Executor.SLURM, concurrency=1)
    assert successor.supervisor.maintain(world.accounts.projects()[1], adopted.append)
    assert adopted == [successor.executions[job.id]]
    assert world.stored(job.id).generation == 2
    world.submit()
    assert successor.claim() is None
    world.kill(successor)
    world.wait(500)
    assert world.jobs.get(ADA, job.id).status is Status.RUNNING
    assert world.run(world.worker(), job.id).status is Status.SUCCEEDED
    assert world.starts(job.id) == 1


@pytest.mark.parametrize("fails", [False, True])
def test_a_failed_clean_up_blocks_its_project_until_a_retry_succeeds(world, fails):
    worker, job_id = world.running_job()
    world.workspaces.cleanup_faults[job_id] = "It is stuck."
    if fails:
        world.processes[job_id].fail("Diverged.")
    else:
        world.finish(job_id)
    worker.step(worker.executions[job_id])
    waiting = world.submit().job.id
    elsewhere = world.submit(CAT).job.id
    assert worker.claim().job.id == elsewhere
    worker.tick()
    job = world.stored(job_id)
    assert job.status == (Status.FAILED if fails else Status.SUCCEEDED)
    assert job.error.code is Code.CLEANUP_FAILED
    assert "It is stuck." in job.error.message
    assert ("Diverged." in job.error.message) == fails
    assert world.starts(waiting) == 0
    assert "It is stuck." in worker.supervisor.blocked["north"]
    world.workspaces.cleanup_faults.clear()
    worker.tick()
    assert world.stored(job_id).error == job.problem
    assert world.starts(waiting) == 1
    assert job_id not in {attempt.job_id for attempt in world.workspaces.folders}


def test_a_leftover_is_cleaned_up_only_once_its_processes_are_gone(world):
    worker, job_id = world.running_job()
    world.kill(worker)
    world.wait(60)
    assert world.jobs.get(ADA, job_id).status is Status.INTERRUPTED
    process = world.processes[job_id]
    successor = world.worker(served=("south",))
    process.wait = lambda timeout_s: None  # It will not die.
    successor.tick()
    assert not process.folder.cleaned
    assert "will not stop" in successor.supervisor.blocked["north"]
    del process.wait
    successor.tick()
    assert process.folder.cleaned
    assert world.workspaces.folders == {}
    assert successor.supervisor.blocked == {}


@pytest.mark.parametrize(
    ("project", "known", "generation", "scope"),
    [
        ("west", True, 1, EVERYWHERE),
        ("north", False, 1, "north"),
        ("north", True, 2, "north"),
        ("north", True, 0, "north"),
        ("south", True, 1, "south"),
    ],
)
def test_a_folder_that_does_not_match_the_store_is_left_alone_and_stops_claims(
    world, project, known, generation, scope
):
    worker, job_id = world.running_job()
    world.run(worker, job_id)
    attempt = Attempt(project, job_id if known else "unknown", generation)
    world.workspaces.of(attempt).prepare(world.request(), ())
    waiting = world.submit(CAT if project == "south" else ADA).job.id
    worker.tick()
    assert list(worker.supervisor.blocked) == [scope]
    assert list(world.workspaces.folders) == [attempt]
    assert world.starts(waiting) == 0
    assert native(f"/memory/{attempt.job_id}") in worker.supervisor.blocked[scope]


def test_a_worker_does_not_write_off_its_own_job_that_has_no_folder_yet(world):
    worker = world.worker()
    job = world.submit().job
    worker.maintain()
    worker.claim()
    world.wait(2 * LEASE_S)
    assert world.run(worker, job.id).status is Status.SUCCEEDED


@pytest.mark.parametrize("look", ["list", "submit"])
def test_with_no_worker_any_look_at_the_queue_ends_a_lost_job(world, look):
    worker, job_id = world.running_job()
    world.kill(worker)
    world.wait(2 * LEASE_S)
    if look == "submit":
        world.submit()
    else:
        world.jobs.list(ADA, None, 1, 0)
    assert world.stored(job_id).status is Status.INTERRUPTED
    assert world.stored(job_id).finished_at == at(2 * LEASE_S)


def test_a_reader_leaves_alone_a_job_whose_lease_is_renewed_under_it(world):
    worker, job_id = world.running_job()
    world.wall_s += LIMITS.queue_s

    def renewed_just_now():
        worker.executions[job_id].wake()
        worker.step(worker.executions[job_id])
        return False

    world.main.supervised = renewed_just_now
    assert world.jobs.get(ADA, job_id).status is Status.RUNNING


def test_a_failed_clean_up_blocks_its_project_at_once(world):
    worker, job_id = world.running_job()
    world.workspaces.cleanup_faults[job_id] = "It is stuck."
    world.finish(job_id)
    worker.step(worker.executions[job_id])
    world.submit()
    assert worker.claim() is None
    assert worker.supervisor.blocked == {"north": "It is stuck."}
    assert world.stored(job_id).error.message.endswith("the worker keeps trying.")


def test_a_job_shows_why_the_latest_try_at_its_clean_up_failed(world):
    worker, job_id = world.running_job()
    world.workspaces.cleanup_faults[job_id] = "It is stuck."
    world.run(worker, job_id)
    world.workspaces.cleanup_faults[job_id] = "It is still stuck."
    worker.maintain()
    assert world.stored(job_id).cleanup_fault == "It is still stuck."
    assert world.processes[job_id].folder.output == {}


def test_a_folder_that_cannot_be_removed_is_a_failed_clean_up(world, monkeypatch):
    worker, job_id = world.running_job()
    (workspace,) = world.workspaces.existing()
    monkeypatch.setattr(type(workspace), "remove", lambda _: "It is in use.")
    world.run(worker, job_id)
    worker.maintain()
    job = world.stored(job_id)
    assert job.status is Status.SUCCEEDED
    assert job.error.code is Code.CLEANUP_FAILED
    assert "It is in use." in worker.supervisor.blocked["north"]


def test_a_job_that_is_claimed_while_the_folders_are_listed_is_no_leftover(world):
    worker = world.worker(executor=Executor.SLURM)
    job = world.submit().job
    worker.maintain()
    list_folders = world.workspaces.existing

    def claim_and_then_list():
        worker.step(worker.claim())
        return list_folders()

    world.workspaces.existing = claim_and_then_list
    adopted = []
    assert worker.supervisor.maintain(Project("north"), adopted.append)
    assert adopted == []
    assert world.stored(job.id).generation == 1


def test_a_job_that_ends_while_the_folders_are_listed_is_no_leftover(world):
    worker, job_id = world.running_job(executor=Executor.SLURM)
    world.finish(job_id)
    list_folders = world.workspaces.existing

    def list_and_then_end():
        folders = list_folders()
        worker.step(worker.executions[job_id])
        return folders

    world.workspaces.existing = list_and_then_end
    recovered = []
    world.executors[Executor.SLURM].recover = recovered.append
    assert worker.supervisor.maintain(Project("north"), None)
    assert recovered == []


def test_a_job_with_no_folder_here_is_written_off_once_its_lease_has_lapsed(world):
    worker, job_id = world.running_job()
    world.kill(worker)
    world.workspaces.folders.clear()  # The next worker is on another machine.
    world.wait(2 * LEASE_S)
    world.worker().maintain()
    assert world.stored(job_id).status is Status.INTERRUPTED


def test_a_job_with_no_folder_here_is_not_written_off_if_its_lease_has_just_been_renewed(world):
    worker, job_id = world.running_job()
    world.kill(worker)
    world.wait(2 * LEASE_S)

    def renewed_elsewhere_meanwhile():
        world.change_stored(job_id, lease_expires_at=at(3 * LEASE_S))
        return []

    world.workspaces.existing = renewed_elsewhere_meanwhile
    successor = world.worker()
    successor.hold()
    assert successor.supervisor.maintain(Project("north"), None)
    assert world.stored(job_id).status is Status.RUNNING


def test_a_large_result_expires_at_once_and_is_deleted_in_steps_that_survive_an_outage(world):
    worker, job_id = world.running_job()
    world.run(worker, job_id, padding=LARGE * 2)
    world.wait(LIMITS.retention_s)
    worker.maintain()
    assert world.stored(job_id).purged
    world.main.faults = [None] * 4 + [outage()]  # The outage comes after the first deletion.
    with pytest.raises(Unavailable):
        world.collect()
    assert world.main.real.tables.pieces
    world.collect()
    assert not world.main.real.tables.pieces


@pytest.mark.parametrize(("finished", "status"), [(False, Status.INTERRUPTED), (True, Status.RUNNING)])
def test_a_reader_relieves_a_silent_worker_only_of_a_job_that_is_lost(world, finished, status):
    worker, job_id = world.running_job()
    worker.supervisor.report("host", 7, "setup", draining=False)
    if finished:
        world.finish(job_id)
    world.wait(2 * LEASE_S)
    assert world.jobs.get(ADA, job_id).status is status
    worker.tick()
    assert world.stored(job_id).status is (Status.SUCCEEDED if finished else Status.INTERRUPTED)


def test_a_reader_leaves_alone_a_job_that_has_slept_with_its_worker(world):
    worker, job_id = world.running_job()
    worker.supervisor.report("host", 7, "setup", draining=False)
    world.wall_s += 2 * LEASE_S
    assert world.jobs.get(ADA, job_id).status is Status.RUNNING
    assert world.processes[job_id].alive
