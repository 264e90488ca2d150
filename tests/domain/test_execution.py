"""One job's execution where it is slow, on a cluster, taken over, or short of room."""

import attrs
import pytest

from forebay.domain.access import Project
from forebay.domain.errors import Code, Effect, StoreFull
from forebay.domain.jobs.job import Executor, Progress, Status
from support.values import ADA, LIMITS, at
from support.world import CAT, HEARTBEAT_S, LEASE_S, outage

pytestmark = pytest.mark.usefixtures("short_transactions")


def running(world, **options):
    worker, job = world.worker(**options), world.submit().job
    worker.tick()
    return worker, job.id


def before(monkeypatch, owner, name, act):
    """Have `act` happen just before each call of a method of the owner's class."""
    method = getattr(type(owner), name)
    monkeypatch.setattr(type(owner), name, lambda *arguments: act() or method(*arguments))


def waiting_on_a_cluster(world):
    worker, job = world.worker(executor=Executor.SLURM), world.submit().job
    world.wait(10)
    worker.tick()
    process = world.processes[job.id]
    process.ran_s, process.waiting = lambda: None, lambda: Progress(None, "Waiting for a node.")
    world.wait(10)
    worker.tick()
    return worker, job.id


@pytest.mark.parametrize(("ran_s", "started_s"), [(3, 27), (500, 0)])
def test_a_cluster_job_starts_when_the_cluster_says_but_not_before_it_was_made(world, ran_s, started_s):
    worker, job_id = waiting_on_a_cluster(world)
    assert (world.stored(job_id).started_at, world.stored(job_id).progress.message) == (None, "Waiting for a node.")
    world.processes[job_id].ran_s = lambda: ran_s
    for _ in range(2):
        world.wait(10)
        worker.tick()
        assert world.stored(job_id).started_at == at(started_s)


@pytest.mark.parametrize(("end", "started_at"), [("lose", at(20)), ("stop", None), ("abandon", None)])
def test_a_cluster_job_that_was_never_seen_to_start_counts_as_begun_only_if_it_is_lost(world, end, started_at):
    worker, job_id = waiting_on_a_cluster(world)
    getattr(worker.executions[job_id] if end == "abandon" else world.processes[job_id], end)()
    worker.tick()
    assert (world.stored(job_id).open, world.stored(job_id).started_at) == (False, started_at)


def test_a_lost_job_keeps_the_time_at_which_it_started(world):
    worker, job_id = running(world)
    world.wait(HEARTBEAT_S)
    world.processes[job_id].lose()
    worker.tick()
    assert (world.stored(job_id).status, world.stored(job_id).started_at) == (Status.INTERRUPTED, at(0))


@pytest.mark.parametrize("executor", Executor)
def test_a_worker_whose_job_was_taken_over_writes_nothing_and_stops_only_a_local_process(world, executor):
    worker, job_id = running(world, executor=executor)
    with world.main.transaction() as tx:
        tx.save(taken := attrs.evolve(tx.lock(job_id), generation=2))
    world.wait(HEARTBEAT_S)
    assert [worker.executions[job_id].step(0) for _ in range(2)] == [False, True]
    process = world.processes[job_id]
    assert (world.stored(job_id), process.folder.cleaned, process.alive) == (taken, False, executor is Executor.SLURM)


def test_a_job_adopted_from_a_cluster_takes_no_local_slot_and_nor_does_one_that_has_ended(world):
    world.kill(running(world, executor=Executor.SLURM)[0])
    worker, job_id = running(world, concurrency=1)
    world.finish(job_id)
    waiting, world.main.faults = world.submit().job, [outage()]
    worker.step(worker.executions[job_id])
    assert (world.stored(job_id).open, worker.claim().job.id) == (True, waiting.id)


@pytest.mark.parametrize("fault", [None, "It is stuck."])
def test_the_next_job_is_claimed_once_the_end_of_the_last_is_stored(world, fault):
    worker, job_id = running(world, concurrency=1)
    waiting, elsewhere, seen = world.submit().job, world.submit(CAT).job, []
    world.finish(job_id, padding="x" * 300_000)
    if fault:
        world.workspaces.cleanup_faults[job_id] = fault

    def slot_freed():
        worker.slot_freed = lambda: None
        seen.append((world.stored(job_id).open, world.has_result_pieces(job_id), worker.claim().job.id))
        worker.supervisor.release(worker.executions[elsewhere.id])
        taken = worker.claim()
        seen.append(taken and taken.job.id)
        worker.maintain()
        seen.append(worker.supervisor.blocked.copy())

    worker.slot_freed = slot_freed
    worker.step(worker.executions[job_id])
    assert seen == [(False, True, elsewhere.id), *([None, {"north": fault}] if fault else [waiting.id, {}])]


def test_a_claim_under_way_has_a_slot_which_is_free_again_if_it_comes_to_nothing(world):
    worker, job = world.worker(), world.submit().job
    worker.maintain()
    first, second, third = (worker.supervisor.reserve() for _ in range(3))
    assert (third, worker.supervisor.claim(first, wanted=lambda: False)) == (None, None)
    assert (worker.supervisor.claim(second).job.id, worker.claim()) == (job.id, None)
    worker.supervisor.release(worker.executions[job.id])
    assert [bool(worker.supervisor.reserve()) for _ in range(3)] == [True, True, False]


def test_a_job_that_cannot_start_for_want_of_its_database_keeps_its_slot_for_just_its_lease(world):
    worker, job, other = world.worker(concurrency=1), world.submit().job, world.submit(CAT).job
    worker.maintain()
    execution = worker.claim()
    for seconds, claimed in ((LEASE_S - 1, None), (1, other.id)):
        world.wait(seconds)
        world.main.faults = [outage()] * 9
        worker.step(execution)
        world.main.faults = []
        taken = worker.claim()
        assert (taken and taken.job.id) == claimed
    worker.step(execution)
    job = world.stored(job.id)
    assert (job.status, job.error.code, job.effect) == (Status.INTERRUPTED, Code.WORKER_LOST, Effect.NOT_APPLIED)
    assert ("never ran" in job.error.message, world.starts(job.id)) == (True, 0)


def test_the_process_is_given_its_tool_and_waited_for_as_long_as_the_caller_says(world):
    local, told = world.executors[Executor.LOCAL], []
    start = local.start
    local.start = lambda workspace, tool, *limits: told.append(tool) or start(workspace, tool, *limits)
    worker, job_id = running(world)
    world.processes[job_id].wait = told.append
    worker.executions[job_id].step(0.25)
    assert told == ["echo", 0.25]


@pytest.mark.parametrize("slow", ["start", "heartbeat"])
def test_a_process_never_outlives_the_stored_lease_however_slow_its_worker_is(world, monkeypatch, slow):
    if slow == "start":
        before(monkeypatch, world.workspaces.of(None), "prepare", lambda: world.wait(HEARTBEAT_S - 1))
    worker, job_id = running(world)
    if slow == "heartbeat":
        world.wait(HEARTBEAT_S)
        with world.main.transaction() as tx:
            before(monkeypatch, tx, "save", lambda: world.wait(4))
        worker.tick()
    world.wait((world.stored(job_id).lease_expires_at - at(world.wall_s)).total_seconds() - 1)
    assert world.processes[job_id].alive
    world.wait(1)
    assert not world.processes[job_id].alive


def test_a_quiet_job_costs_the_store_nothing_between_heartbeats(world):
    world.wait(1000)
    worker, job_id = running(world)
    world.processes[job_id].folder.log = b"said"
    worker.tick()
    world.wait(HEARTBEAT_S - 1)
    world.main.faults = [None]  # The next transaction takes it.
    worker.step(worker.executions[job_id])
    assert world.main.faults == [None]


def test_on_a_full_disk_the_output_and_the_stored_pieces_go_first_and_the_log_is_given_up(world, monkeypatch):
    worker, job_id = running(world)
    folder, room = world.processes[job_id].folder, []
    folder.log = b"said"
    world.finish(job_id, padding="x" * 300_000)
    with world.main.transaction() as tx:
        before(monkeypatch, tx, "save", lambda: room.append((dict(folder.output), world.has_result_pieces(job_id))))
    world.main.faults = [None, ("before", StoreFull("full"))]
    worker.step(worker.executions[job_id])
    assert (room, world.stored(job_id).status, world.stored(job_id).log_bytes) == ([({}, False)], Status.FAILED, 0)


def test_a_failed_clean_up_blocks_its_project_at_once_and_the_latest_fault_is_shown(world):
    worker, job_id = running(world)
    world.workspaces.cleanup_faults[job_id] = "It is stuck."
    world.finish(job_id)
    worker.step(worker.executions[job_id])
    world.submit()
    assert world.stored(job_id).error.message.endswith("the worker keeps trying.")
    assert (worker.claim(), worker.supervisor.blocked) == (None, {"north": "It is stuck."})
    elsewhere = [world.submit(CAT).job.id for _ in range(2)]
    assert [worker.claim().job.id for _ in range(2)] == elsewhere
    world.workspaces.cleanup_faults[job_id] = "It is still stuck."
    world.wait(1)
    worker.maintain()
    assert (world.stored(job_id).cleanup_fault, world.stored(job_id).updated_at) == ("It is still stuck.", at(1))
    assert world.processes[job_id].folder.output == {}


def test_a_folder_that_cannot_be_removed_is_a_failed_clean_up(world, monkeypatch):
    worker, job_id = running(world)
    before(monkeypatch, world.workspaces.of(None), "remove", lambda: "It is in use.")
    world.run(worker, job_id)
    worker.maintain()
    job = world.stored(job_id)
    assert (job.status, job.error.code, job.cleanup_fault) == (Status.SUCCEEDED, Code.CLEANUP_FAILED, "It is in use.")
    assert "It is in use." in worker.supervisor.blocked["north"]


def test_a_project_that_could_not_be_looked_over_gets_no_claims(world):
    worker = world.worker()
    worker.maintain()
    world.submit()
    world.main.faults = [outage()]
    worker.supervisor.maintain(Project("north"), None)
    assert worker.claim() is None


@pytest.mark.parametrize("when", ["claimed", "released"])
def test_a_job_that_is_claimed_or_released_during_a_look_for_leftovers_is_not_one(world, when):
    worker, job = world.worker(executor=Executor.SLURM), world.submit().job
    worker.maintain()
    existing, adopted = world.workspaces.existing, []
    if when == "released":
        worker.tick()
        world.finish(job.id)

    def meanwhile():
        found = existing()
        worker.step(worker.claim() or worker.executions[job.id])
        world.executors[Executor.SLURM].recover = adopted.append
        return found or existing()

    world.workspaces.existing = meanwhile
    assert worker.supervisor.maintain(Project("north"), adopted.append)
    assert (adopted, world.stored(job.id).generation) == ([], 1)


def test_a_worker_does_not_write_off_its_own_job_that_has_no_folder_yet(world):
    worker, job = world.worker(), world.submit().job
    worker.maintain()
    worker.claim()
    world.wait(2 * LEASE_S)
    assert world.run(worker, job.id).status is Status.SUCCEEDED


def test_a_job_with_no_folder_here_is_written_off_unless_its_lease_has_just_been_renewed(world):
    worker, job_id = running(world)
    world.kill(worker)
    world.wait(2 * LEASE_S)

    def renewed_elsewhere():
        with world.main.transaction() as tx:
            tx.save(attrs.evolve(tx.lock(job_id), lease_expires_at=at(3 * LEASE_S)))
        return []

    successor, world.workspaces.existing = world.worker(), renewed_elsewhere
    successor.hold()
    successor.supervisor.maintain(Project("north"), None)
    assert world.stored(job_id).status is Status.RUNNING
    world.wait(2 * LEASE_S)
    successor.maintain()
    assert (world.stored(job_id).status, world.stored(job_id).finished_at) == (Status.INTERRUPTED, at(4 * LEASE_S))


@pytest.mark.parametrize("look", ["list", "submit"])
def test_with_no_worker_any_look_at_the_queue_ends_a_lost_job(world, look):
    worker, job_id = running(world)
    world.kill(worker)
    world.wait(2 * LEASE_S)
    world.submit() if look == "submit" else world.jobs.list(ADA, None, 1, 0)
    assert (world.stored(job_id).status, world.stored(job_id).finished_at) == (Status.INTERRUPTED, at(2 * LEASE_S))


def test_a_reader_leaves_alone_a_job_whose_lease_is_renewed_under_it(world):
    worker, job_id = running(world)
    world.wall_s += LIMITS.queue_s

    def renewed_just_now():
        worker.executions[job_id].wake()
        worker.step(worker.executions[job_id])
        return False

    world.main.supervised = renewed_just_now
    assert world.jobs.get(ADA, job_id).status is Status.RUNNING


def test_a_cluster_job_that_is_cancelled_before_it_is_sent_has_no_start(world):
    worker, job = world.worker(executor=Executor.SLURM), world.submit().job
    worker.maintain()
    worker.claim().wake()
    world.jobs.cancel(ADA, job.id)
    worker.tick()
    assert (world.stored(job.id).status, world.stored(job.id).started_at) == (Status.CANCELLED, None)


def test_a_large_result_is_deleted_in_short_transactions(world):
    worker, job_id = running(world)
    world.run(worker, job_id, padding="x" * 300_000)
    world.wait(LIMITS.retention_s)
    world.main.faults = [None, None, outage()]
    worker.supervisor.maintain(Project("north"), None)
    assert (world.has_result_pieces(job_id), world.stored(job_id).purged) == (True, False)
    worker.maintain()
    assert (world.has_result_pieces(job_id), world.stored(job_id).purged) == (False, True)


@pytest.mark.parametrize("change", [{"generation": 2}, {"status": Status.SUCCEEDED}])
def test_a_full_disk_discards_nothing_of_a_job_that_is_no_longer_this_workers(world, change):
    worker, job_id = running(world)
    world.finish(job_id, padding="x" * 300_000)
    with world.main.transaction() as tx:
        tx.save(attrs.evolve(tx.lock(job_id), **change))
    world.main.faults = [None, ("before", StoreFull("full"))]
    assert worker.executions[job_id].step(0)
    assert (world.has_result_pieces(job_id), bool(world.processes[job_id].folder.output)) == (True, True)
