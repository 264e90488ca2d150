"""A partial result on its way into the store, through faults, and out again when it expires."""

import pytest

from forebay.domain import stored_files
from forebay.domain.errors import Code
from forebay.domain.jobs.job import Executor, Status
from forebay.domain.results import blobs
from forebay.domain.results.interim import pack_interim
from support.failures import fails
from support.values import ADA, LIMITS
from support.world import LEASE_S, disk_full, lost_answer, outage

FILES = {"small": b"s", "1/large": b"a large checkpoint"}


@pytest.fixture(autouse=True)
def small_files_are_large(monkeypatch):
    monkeypatch.setattr(stored_files, "LARGE_BYTES", 10)


def job_with_files(world, **options):
    worker, job_id = world.running_job(**options)
    world.processes[job_id].folder.kept.update(FILES)
    return worker, job_id


def files_of(world, job_id):
    result = world.jobs.partial_result(ADA, job_id)
    return {name: b"".join(result.file(name)) for name in result.files()}


@pytest.mark.parametrize("fault", [outage, lost_answer])
@pytest.mark.parametrize("transactions_before", range(6))
def test_a_partial_result_survives_a_fault_at_any_transaction(world, fault, transactions_before):
    worker, job_id = job_with_files(world)
    world.processes[job_id].fail()
    world.main.faults = [None] * transactions_before + [fault()]
    worker.step(worker.executions[job_id])
    world.main.faults = []
    worker.tick()
    worker.tick()
    assert files_of(world, job_id) == FILES
    assert world.workspaces.folders == {}


@pytest.mark.parametrize("transactions_before", range(4))
def test_a_full_disk_costs_the_partial_result_but_not_the_end_or_the_log(world, transactions_before):
    worker, job_id = job_with_files(world)
    world.processes[job_id].folder.log = b"said"
    world.processes[job_id].fail("Diverged.")
    world.main.faults = [None] * transactions_before + [disk_full()]
    worker.step(worker.executions[job_id])
    job = world.stored(job_id)
    assert (job.error.message, job.partial_available, job.log_bytes) == ("Diverged.", False, 4)
    world.collect()
    assert not world.has_file(FILES["1/large"])


@pytest.mark.parametrize("executor", Executor)
def test_a_job_that_times_out_keeps_its_files_for_the_retention_time(world, executor):
    worker, job_id = job_with_files(world, executor=executor)
    world.keep_ticking(worker, int(LIMITS.execution_s) + 5)
    assert world.stored(job_id).status is Status.TIMED_OUT
    world.collect()
    assert files_of(world, job_id) == FILES
    world.wait(LIMITS.retention_s)
    with fails(Code.RESULT_EXPIRED):
        files_of(world, job_id)
    world.collect()
    assert not world.stored(job_id).partial_available
    assert not world.has_file(FILES["1/large"])


@pytest.mark.parametrize("marked_by_a_reader", [False, True])
def test_the_next_worker_keeps_an_interrupted_jobs_files(world, marked_by_a_reader):
    worker, job_id = job_with_files(world)
    world.kill(worker)
    world.wait(LEASE_S + 5)
    if marked_by_a_reader:
        assert world.jobs.get(ADA, job_id).status is Status.INTERRUPTED
    world.worker().tick()
    assert world.stored(job_id).status is Status.INTERRUPTED
    assert files_of(world, job_id) == FILES


def test_a_job_that_completes_as_it_is_cancelled_keeps_its_files_and_gives_no_result(world):
    worker, job_id = world.running_job()
    world.finish(job_id, files=FILES)
    world.jobs.cancel(ADA, job_id)
    worker.tick()
    assert world.jobs.result(ADA, job_id).result is None
    assert world.jobs.partial_result(ADA, job_id).get("value") is None
    assert files_of(world, job_id) == FILES


def publish(world, job_id, day, size=1):
    world.processes[job_id].folder.interim = pack_interim({"summary": {"day": day}, "rates": [0.5] * size}, {})


def day_of(world, job_id):
    return world.jobs.partial_result(ADA, job_id).at("/summary/day")


def has_interim_pieces(world, job_id):
    with world.main.transaction() as tx:
        return bool(tx.read(blobs.log_of(job_id), blobs.INTERIM, 0, 1))


@pytest.mark.parametrize("executor", Executor)
def test_what_a_job_publishes_replaces_the_last_and_makes_way_for_its_result(world, executor):
    worker, job_id = world.running_job(executor=executor)
    assert not world.stored(job_id).partial_available
    for day, size in ((1, 50_000), (2, 1)):
        publish(world, job_id, day, size)
        world.keep_ticking(worker, LEASE_S)
        assert (day_of(world, job_id), len(world.jobs.partial_result(ADA, job_id).get("rates"))) == (day, size)
    with fails(Code.INVALID_ARGUMENT, match="Wait for it to end"):
        world.jobs.left_by(ADA, job_id)
    world.run(worker, job_id)
    assert not world.stored(job_id).partial_available
    assert not has_interim_pieces(world, job_id)


def test_a_torn_publication_is_not_stored(world):
    worker, job_id = world.running_job()
    publish(world, job_id, 1)
    world.keep_ticking(worker, LEASE_S)
    publish(world, job_id, 2)
    world.processes[job_id].folder.interim = world.processes[job_id].folder.interim[:-1]
    world.keep_ticking(worker, LEASE_S)
    assert day_of(world, job_id) == 1


def test_a_failed_job_has_its_last_publication_with_its_files(world):
    worker, job_id = job_with_files(world)
    publish(world, job_id, 1)
    world.keep_ticking(worker, LEASE_S)
    found_while_running = world.jobs.queries.find(ADA, job_id)
    publish(world, job_id, 2)
    world.processes[job_id].fail()
    worker.tick()
    assert (day_of(world, job_id), files_of(world, job_id)) == (2, FILES)
    assert world.jobs.queries.partial_result(found_while_running).at("/summary/day") == 2
    assert not has_interim_pieces(world, job_id)


def test_a_publication_outlives_a_lost_worker_and_expires(world):
    worker, job_id = world.running_job()
    publish(world, job_id, 1)
    world.keep_ticking(worker, LEASE_S)
    world.kill(worker)
    world.wait(2 * LEASE_S)
    assert (world.jobs.get(ADA, job_id).status, day_of(world, job_id)) == (Status.INTERRUPTED, 1)
    assert "did not succeed" in world.jobs.partial_result(ADA, job_id).get("warnings")[0]
    world.wait(LIMITS.retention_s)
    assert not world.jobs.get(ADA, job_id).partial_available
    assert not has_interim_pieces(world, job_id)
