"""Reads that change nothing, and the statistics of a queue."""

import copy
from datetime import timedelta

from forebay.domain.access import Project
from forebay.domain.jobs.job import Status
from forebay.domain.results.tables import tabulate
from forebay.domain.services.job_queries import JobFilter, JobPage
from support.sweeps import submit_sweep
from support.values import ADA, LIMITS
from support.world import BOB, CAT

NORTH = Project("north", "/north")


def test_no_query_settles_a_deadline_renews_a_lease_or_archives_evidence(world):
    investigation, _ = world.investigations.start(ADA, "Why?", 10 * LIMITS.queue_s, None)
    done = world.run(world.worker(), world.submit(run_id=investigation.run.id).job.id)
    overdue = world.submit(run_id=investigation.run.id).job
    world.wait(LIMITS.queue_s)
    before = copy.deepcopy(world.main.real.tables)

    queries = world.jobs.queries
    assert queries.result(queries.find(ADA, done.id)).get("value") == 1
    assert queries.log(queries.find(ADA, done.id), 0)[0] == ""
    assert queries.result(queries.find(ADA, overdue.id)) is None
    assert queries.list(ADA, None, 5, 0, investigation.id) == ([overdue, done], 2)
    assert queries.statistics(NORTH).counts[Status.QUEUED] == 1
    assert world.main.real.tables == before

    assert world.jobs.statistics(NORTH).counts[Status.TIMED_OUT] == 1


def test_statistics_cover_all_users_of_one_project(world):
    assert world.jobs.statistics(NORTH).oldest_queued_s == 0
    worker = world.worker()
    job = world.submit().job
    world.wait(2)
    worker.tick()
    world.wait(3)
    world.run(worker, job.id)
    for caller in (BOB, ADA, CAT):
        world.submit(caller)
        world.wait(10)

    statistics = world.jobs.statistics(NORTH)
    assert statistics.counts == dict.fromkeys(Status, 0) | {Status.QUEUED: 2, Status.SUCCEEDED: 1}
    assert (statistics.oldest_queued_s, statistics.waits_s, statistics.runs_s) == (30, [2], [3])


def test_records_with_different_keys_share_one_header():
    assert tabulate([{"b": 1}, {"a": 2, "b": 3}]) == (["b", "a"], [[1, None], [3, 2]])


def test_a_page_of_jobs_stays_in_place_and_a_search_needs_every_word(world):
    jobs = [world.submit(value=value).job for value in ("North main", "south main", "north pump", "north MAIN")]
    world.submit(BOB, value="north main")
    browse = world.jobs.queries.browse

    first = browse(ADA, JobFilter(), 3)
    world.submit(value="later")
    assert first.jobs == jobs[:0:-1]
    assert browse(ADA, JobFilter(before=first.next_before), 3) == JobPage(jobs[:1], None)
    assert browse(ADA, JobFilter(text="main north", user="bob"), 3) == JobPage([jobs[3], jobs[0]], None)
    assert world.jobs.queries.count(ADA, JobFilter(statuses=(Status.QUEUED,)), 100) == 5


def test_reading_a_running_sweep_leaves_the_other_jobs_of_its_project_alone(world):
    sweep = submit_sweep(world, ADA, grid={"/value": [1, 2]}).job
    worker = world.worker(concurrency=1)
    worker.tick()
    other = world.submit(BOB).job
    long_ago = other.created_at - timedelta(seconds=2 * LIMITS.queue_s)
    world.change_stored(other.id, created_at=long_ago, created_uptime=None)
    before = world.stored(other.id)

    assert world.jobs.get(ADA, sweep.id).sweep.open_jobs
    assert world.stored(other.id) == before
    assert world.jobs.get(BOB, other.id).status is Status.TIMED_OUT
