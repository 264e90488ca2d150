"""Who gets the next slot within a project."""

from forebay.domain.access import Caller, Role
from support.sweeps import submit_sweep
from support.values import ADA
from support.world import BOB

DAN = Caller("dan", "north")


def sweep_of(world, caller, name):
    return submit_sweep(world, caller, grid={"/value": [f"{name}{index}" for index in range(20)]}).job


def next_values(world, worker, count, lasting=()):
    """The values of the next jobs to be claimed. Each ends at once, unless its value starts as one of `lasting`."""
    worker.maintain()
    values = []
    while len(values) < count and (execution := worker.claim()):
        values.append(execution.job.request.arguments["value"])
        worker.step(execution)
        if not values[-1].startswith(lasting):
            world.finish(execution.job.id)
            worker.step(execution)
    return values


def test_users_take_turns_and_each_ones_jobs_keep_their_order(world):
    submitted = [(BOB, "b1"), (BOB, "b2"), (BOB, "b3"), (BOB, "b4"), (ADA, "a1"), (ADA, "a2")]
    jobs = [world.submit(caller, value=value).job for caller, value in submitted]
    expected = dict(zip((job.id for job in jobs), [1, 3, 5, 6, 2, 4], strict=True))
    for some in (jobs, jobs[1:], jobs[::3], jobs[:1] + jobs[2:], *([job] for job in jobs)):
        assert world.jobs.queries.queue_positions(some[::-1]) == {job.id: expected[job.id] for job in some}
    assert next_values(world, world.worker(concurrency=1), 6) == ["b1", "a1", "b2", "a2", "b3", "b4"]


def test_a_single_job_gets_the_next_slot_however_many_sweeps_run(world):
    world.accounts.set_role(DAN, Role.ANALYST)
    worker = world.worker(concurrency=1)
    for caller, name in [(ADA, "a"), (ADA, "x"), (BOB, "b")]:
        sweep_of(world, caller, name)
    assert next_values(world, worker, 9) == ["a0", "b0", "x0", "b1", "a1", "b2", "x1", "b3", "a2"]
    for caller in (DAN, DAN, ADA):
        world.submit(caller, value="single")
        assert next_values(world, worker, 1) == ["single"]


def test_long_members_do_not_take_every_slot(world):
    sweep_of(world, ADA, "long")
    sweep_of(world, BOB, "quick")
    assert next_values(world, world.worker(), 5, lasting="long") == ["long0", "quick0", "quick1", "quick2", "quick3"]
