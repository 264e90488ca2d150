"""A sweep in the queue: its submission, its members' guarantees, its end and its retry."""

import pytest

from forebay.domain.access import Role
from forebay.domain.errors import Code
from forebay.domain.jobs.job import Executor, Status
from forebay.domain.results import blobs, captions
from forebay.domain.results.nodes import materialise
from forebay.domain.sweeps import plan
from support.failures import fails
from support.platforms import native
from support.sweeps import parts_of, submit_sweep
from support.values import ADA, LIMITS
from support.world import BOB, LEASE_S, World, lost_answer


def sweep_of(world, count, caller=ADA, **more):
    return submit_sweep(world, caller, grid={"/value": list(range(count))}, **more).job


def running(world):
    return [job_id for job_id, process in world.processes.items() if process.alive]


def run_out(world, worker, sweep, failing=()):
    """Members whose value is among `failing` fail."""
    for _ in range(200):
        worker.tick()
        if not world.stored(sweep.id).open:
            return world.stored(sweep.id)
        for job_id in running(world):
            if world.stored(job_id).request.arguments.get("value") in failing:
                world.processes[job_id].fail("It diverged.")
            else:
                world.finish(job_id)
    raise AssertionError(f"stuck: {world.stored(sweep.id)}")


def rows_of(world, sweep, partial=False):
    result = world.jobs.partial_result(ADA, sweep.id) if partial else world.jobs.result(ADA, sweep.id).result
    return materialise(result.get("members"))


def statuses(rows):
    return [row["status"] for row in rows]


def test_every_member_has_a_row_in_order_and_one_that_fails_has_its_error(world):
    worker, sweep = world.worker(), sweep_of(world, 4)
    worker.tick()
    first, second = running(world)
    world.finish(second)
    assert run_out(world, worker, sweep, failing=[2]).status is Status.SUCCEEDED
    rows = rows_of(world, sweep)
    assert [(row["index"], row["parameters"], row.get("got")) for row in rows] == [
        (index, {"/value": index}, None if index == 2 else index) for index in range(4)
    ]
    assert (rows[0]["job_id"], rows[1]["job_id"]) == (first, second)
    assert (rows[2]["status"], rows[2]["error_code"], rows[2]["error_message"]) == (
        "failed", Code.CALCULATION_FAILED, "It diverged."
    )  # fmt: skip
    curves = materialise(world.jobs.result(ADA, sweep.id).result.get("curves"))
    assert curves == {"0": [0, 0], "1": [0, 1], "3": [0, 3]}


def test_a_picture_names_a_sweep_by_its_tool_and_size(world):
    sweep = sweep_of(world, 4)
    assert captions.credit(sweep) == f"From job {sweep.id[:8]}, a sweep of echo with 4 members."


def test_members_neither_fill_the_cap_nor_show_in_the_list_nor_time_out(open_store):
    world = World(open_store, open_jobs_max=2)
    worker, sweep = world.worker(concurrency=3), sweep_of(world, 24)
    worker.tick()
    single = world.submit().job
    assert [job.id for job in world.jobs.list(ADA, None, 100, 0)[0]] == [single.id, sweep.id]
    while world.stored(sweep.id).open:
        for _ in range(20):
            world.wait(25)
            worker.tick()
        for job_id in running(world):
            world.finish(job_id)
        worker.tick()
    assert world.wall_s > LIMITS.queue_s
    assert statuses(rows_of(world, sweep)) == ["succeeded"] * 24
    world.close()


@pytest.mark.parametrize(
    ("second", "code", "words"),
    [
        ({"value": 1, "scale": "x"}, Code.INVALID_ARGUMENT, "expected a finite number"),
        ({"value": 1, "file": "absent"}, Code.NOT_FOUND, "no readable file"),
        ({"value": 1, "file": "../south/secret"}, Code.FORBIDDEN, "outside the project folder"),
    ],
)
def test_a_bad_member_is_refused_by_its_index_and_nothing_is_stored(world, second, code, words):
    with pytest.raises(Exception, match=f"Member 1 is refused.*{words}") as refusal:
        submit_sweep(world, members=[{"value": 0, "file": "a"}, second, {"value": 2}], files={"a": b"kept?"})
    assert refusal.value.code is code
    assert not world.all_stored()
    assert not world.has_file(b"kept?")


@pytest.mark.parametrize("tool", ["save", "look", "run_sweep"])
def test_only_a_queued_tool_that_does_not_write_can_be_swept(world, tool):
    with fails(Code.INVALID_ARGUMENT):
        submit_sweep(world, tool=tool, members=[{"value": 1}])


def test_a_plan_that_is_too_large_is_refused(world, monkeypatch):
    monkeypatch.setattr(plan, "PLAN_BYTES_MAX", 2000)
    sweep_of(world, 10)
    with fails(Code.TOO_LARGE):
        sweep_of(world, 40)


def test_a_member_gets_only_its_own_files_as_they_were_submitted(world):
    members = [{"value": 0, "file": "a"}, {"value": 1, "file": "b"}, {"value": 2, "file": "./a"}, {"value": 3}]
    sweep = submit_sweep(world, members=members, files={"a": b"first", "b": b"second"}).job
    world.collect()
    run_out(world, world.worker(), sweep)
    inputs = [world.processes[row["job_id"]].folder.inputs for row in rows_of(world, sweep)]
    assert inputs == [
        {native("/north/a"): b"first"},
        {native("/north/b"): b"second"},
        {native("/north/a"): b"first"},
        {},
    ]


def test_a_repeated_call_gets_the_same_sweep_and_any_other_is_a_conflict(world):
    def submit(files, **changes):
        arguments = {"arguments": {"file": "a"}, "grid": {"/value": [1, 2], "/scale": [3, 4]}} | changes
        return submit_sweep(world, operation_id="study", files=files, **arguments)

    first = submit({"a": b"a"}).job
    respelled = {"arguments": {"file": "./a"}, "grid": {"/scale": [3.0, 4], "/value": [1, 2]}}
    for again in (submit({"a": b"a"}, **respelled), submit({})):
        assert (again.repeated, again.job.id) == (True, first.id)
    for changes in ({"grid": {"/value": [1, 2], "/scale": [3, 5]}}, {"collect": {"x": "/value"}}):
        with fails(Code.IDEMPOTENCY_CONFLICT):
            submit({"a": b"a"}, **changes)
    with pytest.raises(Exception, match="edited since"):
        submit({"a": b"edited"})


def test_a_cancel_stops_the_running_members_and_keeps_the_rows_so_far(world):
    worker, sweep = world.worker(), sweep_of(world, 9)
    worker.tick()
    world.finish(running(world)[0])
    worker.tick()
    worker.tick()
    assert statuses(rows_of(world, sweep, partial=True)) == ["succeeded"]
    world.processes[running(world)[0]].stubborn = True
    assert world.jobs.cancel(ADA, sweep.id).status is Status.CANCEL_REQUESTED
    for execution in worker.executions.values():
        execution.wake()
    worker.tick()
    worker.tick()
    assert (len(running(world)), world.stored(sweep.id).status) == (1, Status.CANCEL_REQUESTED)
    world.keep_ticking(worker, 10)
    assert (running(world), world.stored(sweep.id).status) == ([], Status.CANCELLED)
    assert statuses(rows_of(world, sweep, partial=True)) == ["succeeded", "cancelled", "cancelled"]
    assert world.jobs.partial_result(ADA, sweep.id).get("summary")["not_ended"] == 6


def test_a_sweep_with_no_member_running_is_cancelled_at_once(world):
    worker, sweep, waiting = world.worker(concurrency=1), sweep_of(world, 3), sweep_of(world, 2)
    worker.tick()
    world.finish(*running(world))
    worker.tick()
    assert [world.jobs.cancel(ADA, job.id).status for job in (sweep, waiting)] == [Status.CANCELLED] * 2
    assert worker.claim() is None


@pytest.mark.parametrize(("executor", "fate"), [(Executor.LOCAL, "interrupted"), (Executor.SLURM, "succeeded")])
def test_the_next_worker_goes_on_and_starts_no_member_again(world, executor, fate):
    worker, sweep = world.worker(executor=executor), sweep_of(world, 5)
    worker.tick()
    world.kill(worker)
    world.wait(LEASE_S + 5)
    run_out(world, world.worker(executor=executor), sweep)
    assert statuses(rows_of(world, sweep)) == [fate] * 2 + ["succeeded"] * 3
    assert [world.starts(job.id) for job in parts_of(world, sweep)] == [1] * 6


def test_a_member_whose_claim_is_never_confirmed_is_a_row_too(world):
    worker, sweep = world.worker(served=("north",)), sweep_of(world, 2)
    worker.maintain()
    for good_transactions in range(20):
        world.main.faults = [None] * good_transactions + [lost_answer()]
        worker.claim()
        world.main.faults = []
        worker.maintain()
        if parts_of(world, sweep):
            break
    assert not worker.executions
    world.wait(LEASE_S + 5)
    run_out(world, worker, sweep)
    assert statuses(rows_of(world, sweep)) == ["interrupted", "succeeded"]


def summary_running(world, worker):
    sweep = sweep_of(world, 1)
    worker.tick()
    world.finish(*running(world))
    worker.tick()
    worker.tick()
    return sweep


def test_statistics_that_are_lost_with_their_worker_are_worked_out_again(world):
    sweep = summary_running(world, world.worker())
    world.close()
    world.wait(LEASE_S + 5)
    assert run_out(world, world.worker(), sweep).status is Status.SUCCEEDED
    assert [job.member.index for job in parts_of(world, sweep)] == [0, None, None]


def test_statistics_that_fail_cost_no_member_a_second_run(world):
    worker = world.worker()
    sweep = summary_running(world, worker)
    world.processes[running(world)[0]].fail("No memory.")
    assert "No memory." in run_out(world, worker, sweep).problem.message
    again = run_out(world, worker, submit_sweep(world, retry_of=sweep.id).job)
    assert rows_of(world, again) == rows_of(world, sweep, partial=True)


def test_a_retry_runs_only_what_has_not_succeeded_and_outlives_the_first_sweep(world):
    worker = world.worker()
    first = sweep_of(world, 4, arguments={"file": "a"}, files={"a": b"input"})
    with fails(Code.INVALID_ARGUMENT):
        submit_sweep(world, retry_of=first.id)
    run_out(world, worker, first, failing=[1, 3])
    second = run_out(world, worker, submit_sweep(world, retry_of=first.id).job, failing=[3])
    world.wait(LIMITS.retention_s - 1)
    third = submit_sweep(world, operation_id="third", retry_of=second.id).job
    world.wait(1)
    worker.maintain()
    world.collect()
    assert statuses(rows_of(world, third, partial=True)) == ["succeeded"] * 3
    run_out(world, worker, third)
    assert [[job.member.index for job in parts_of(world, sweep)] for sweep in (second, third)] == [
        [1, 3, None],
        [3, None],
    ]
    assert world.processes[parts_of(world, third)[0].id].folder.inputs == {native("/north/a"): b"input"}
    assert [row["got"] for row in rows_of(world, third)] == [0, 1, 2, 3]
    assert len(world.jobs.result(ADA, third.id).result.get("curves")) == 4
    assert submit_sweep(world, operation_id="third", retry_of=second.id).job.id == third.id
    for job, code in (
        (second, Code.RESULT_EXPIRED),
        (third, Code.INVALID_ARGUMENT),
        (world.submit().job, Code.INVALID_ARGUMENT),
    ):
        with fails(code):
            submit_sweep(world, retry_of=job.id)


def test_a_sweep_that_no_worker_goes_on_with_times_out_and_keeps_its_rows(world):
    worker, sweep = world.worker(), sweep_of(world, 5)
    worker.tick()
    world.kill(worker)
    world.wait(LEASE_S + 5)
    assert world.jobs.get(ADA, sweep.id).progress.fraction == 0.4
    world.wait(LIMITS.queue_s)
    ended = world.jobs.get(ADA, sweep.id)
    assert (ended.status, ended.problem.code) == (Status.TIMED_OUT, Code.QUEUE_TIMEOUT)
    assert statuses(rows_of(world, sweep, partial=True)) == ["interrupted"] * 2


def test_a_sweep_that_has_begun_waits_for_a_busy_worker_however_long(world):
    worker, sweep = world.worker(concurrency=1), sweep_of(world, 2)
    worker.tick()
    world.finish(*running(world))
    for _ in range(8):
        single = world.submit(BOB).job
        world.keep_ticking(worker, 500)
        assert running(world) == [single.id]
        assert world.jobs.get(ADA, sweep.id).status is Status.RUNNING
        world.finish(single.id)
    assert run_out(world, worker, sweep).status is Status.SUCCEEDED


def test_a_sweep_stops_when_its_user_loses_the_role(world):
    worker, sweep = world.worker(), sweep_of(world, 50)
    worker.tick()
    world.accounts.set_role(ADA, Role.VIEWER)
    assert run_out(world, worker, sweep).problem.code is Code.FORBIDDEN
    assert len(parts_of(world, sweep)) == 2


def test_a_sweep_is_evidence_and_needs_its_investigations_lease_only_to_start(world):
    case, _ = world.investigations.start(ADA, "Why?", 100, None)
    worker, sweep = world.worker(concurrency=1), sweep_of(world, 2, run_id=case.run.id)
    worker.tick()
    late = sweep_of(world, 3, run_id=case.run.id)
    world.keep_ticking(worker, 200)
    assert run_out(world, worker, sweep).status is Status.SUCCEEDED
    assert (world.stored(late.id).problem.code, world.stored(late.id).started_at) == (Code.LEASE_EXPIRED, None)
    world.investigations.resume(ADA, case.id, 100)
    assert world.jobs.result(ADA, sweep.id).is_evidence
    (evidence,) = world.investigations.get(ADA, case.id)[1]
    assert (evidence.id, len(evidence.extracts["members"])) == (sweep.id, 2)


def test_members_are_kept_as_long_as_their_sweep_and_then_nothing_is_left(world):
    worker, sweep = world.worker(concurrency=1), sweep_of(world, 2, arguments={"file": "a"}, files={"a": b"input"})
    worker.tick()
    world.finish(*running(world))
    world.keep_ticking(worker, 500)
    run_out(world, worker, sweep)
    first = parts_of(world, sweep)[0]
    world.wait(LIMITS.retention_s - 1)
    worker.maintain()
    world.collect()
    assert world.jobs.result(ADA, first.id).result.get("collected")["got"] == 0
    world.wait(1)
    worker.maintain()
    world.collect()
    with fails(Code.RESULT_EXPIRED):
        world.jobs.result(ADA, first.id)
    assert not world.main.real.tables.pieces


@pytest.mark.parametrize(
    ("keep_results", "succeeds", "kept"), [(False, True, False), (False, False, True), (True, True, True)]
)
def test_a_long_log_is_kept_only_if_it_was_asked_for_or_explains_a_failure(world, keep_results, succeeds, kept):
    worker, sweep = world.worker(), sweep_of(world, 1, keep_results=keep_results)
    worker.tick()
    (member,) = running(world)
    world.processes[member].folder.log = b"step\n" * blobs.PIECE_BYTES
    run_out(world, worker, sweep, failing=[] if succeeds else [0])
    text, page = world.jobs.log(ADA, member, 0)
    assert (text.startswith("step"), page.total > 1000, "keep_results" in text) == (kept, kept, not kept)
