"""The queue's rules, one at a time, as callers meet them."""

import attrs
import pytest

from forebay.domain.access import LOCAL, PERSONAL, Caller, Project, Role
from forebay.domain.errors import Code, Effect, Failure
from forebay.domain.files import hashed
from forebay.domain.jobs.idempotency import digest, fingerprint
from forebay.domain.jobs.job import Executor, Input, Request, Status
from forebay.domain.results import blobs
from forebay.domain.results.paging import TEXT_CHARACTERS_MAX
from forebay.domain.services.jobs import Submission
from support.failures import fails
from support.values import ADA, LIMITS, a_job, at
from support.world import BOB, CAT, lost_answer


def test_a_submission_is_stored_with_its_limits_and_its_callers_role(world):
    world.wait(7)
    receipt = world.submit(operation_id="op")
    expected = {"role": Role.EDITOR, "operation_id": "op", "created_at": at(7), "updated_at": at(7)}
    expected["created_uptime"] = world.uptime()
    assert world.jobs.get(ADA, receipt.job.id) == receipt.job == a_job(id=receipt.job.id, **expected)
    assert (receipt.repeated, receipt.twin, receipt.job.effect) == (False, None, Effect.UNKNOWN)


def test_key_order_and_the_spelling_of_numbers_are_no_difference(world):
    first = world.submit(operation_id="op", value={"a": [1, 0.5], "b": (2.0,)})
    again = world.submit(operation_id="op", value={"b": [2], "a": [1.0, 0.5]})
    assert (again.job, again.repeated) == (first.job, True)
    assert len({digest(value) for value in (1, True, "1", 1.5, [1])}) == 5


def test_stored_fingerprints_keep_their_meaning():
    request = Request(tool="t", arguments={"b": 1.0, "a": "é"}, inputs=(Input("/f", "ab", 1, kept=True),))
    assert fingerprint(request) == "7d3e9c7b4c33229b4a4dc8dc5c5a53eeac4b8e95719ba87e0c1aaecacd663021"


@pytest.mark.parametrize(
    ("change", "words"),
    [({"tool": "other"}, "was for echo"), ({"value": 2}, "had other arguments"), ({"file": b"new"}, "has been edited")],
)
def test_an_operation_id_with_another_request_is_a_conflict_that_names_the_job(world, change, words):
    first = world.submit(operation_id="op", file=b"old").job
    with fails(Code.IDEMPOTENCY_CONFLICT, match=f"'op' belongs to job {first.id}, which .*{words}"):
        world.submit(operation_id="op", **{"file": b"old"} | change)


@attrs.frozen
class LaterEcho:
    value: int
    added: int = 3


def retry(operation_id="op", **arguments):
    return Submission(
        request=Request(tool="echo", arguments=arguments),
        limits=LIMITS,
        operation_id=operation_id,
        arguments_class=LaterEcho,
    )


def test_a_retry_is_still_one_after_its_tool_has_gained_an_argument_with_a_default(world):
    first = world.submit(operation_id="op").job
    assert world.jobs.submit(ADA, retry(value=1, added=3), None).job == first
    with fails(Code.IDEMPOTENCY_CONFLICT, match="had other arguments"):
        world.jobs.submit(ADA, retry(value=1, added=4), None)


@pytest.mark.parametrize(
    ("first", "words"), [({"value": "no number"}, "other arguments"), ({"file": b"old"}, "edited")]
)
def test_a_conflict_is_explained_also_after_the_tool_has_changed(world, first, words):
    world.submit(operation_id="op", **first)
    with fails(Code.IDEMPOTENCY_CONFLICT, match=words):
        world.jobs.submit(ADA, retry(value=1, added=3), None)


def test_an_operation_id_belongs_to_one_user_in_one_project(world):
    world.accounts.set_role(Caller("ada", "south"), Role.ANALYST)
    assert len({world.submit(caller, "op").job.id for caller in (ADA, BOB, Caller("ada", "south"))}) == 3


def test_equal_arguments_are_mentioned_but_never_merged(world):
    assert world.submit(BOB).twin is None
    first = world.submit()
    assert (first.twin, world.submit(value=2).twin) == (None, None)
    second = world.submit()
    assert (second.twin, second.job.id != first.job.id) == (first.job, True)
    for receipt in (first, second):
        world.jobs.cancel(ADA, receipt.job.id)
    assert world.submit().twin is None


def test_a_full_or_paused_queue_still_answers_a_retry_and_keeps_no_refused_file(world):
    world.jobs = attrs.evolve(world.jobs, open_jobs_max=2)
    first, _ = world.submit(operation_id="op").job, world.submit(BOB)
    with fails(Code.QUEUE_FULL, match="already has 2 open jobs"):
        world.submit(file=b"refused")
    assert not any(b"refused" in piece for piece in world.main.real.tables.pieces.values())
    world.submit(CAT)
    world.accounts.set_paused(True)
    with fails(Code.UNAVAILABLE, match="paused"):
        world.submit(CAT)
    assert world.submit(operation_id="op").job == first
    world.accounts.set_paused(False)
    world.wait(LIMITS.queue_s)
    assert world.submit().job.status is Status.QUEUED


def test_a_retry_whose_file_is_gone_gets_the_first_job(world):
    first = world.submit(operation_id="op", file=b"gone").job
    gone = Failure(Code.NOT_FOUND, "No file.")
    receipt = world.jobs.repeat_or_raise(ADA, retry(value=1, added=3), gone)
    assert (receipt.job, receipt.repeated) == (first, True)
    for other in (retry(value=2, added=3), retry("other", value=1, added=3), retry(None, value=1, added=3)):
        with fails(Code.NOT_FOUND):
            world.jobs.repeat_or_raise(ADA, other, gone)


@pytest.mark.usefixtures("short_transactions")
@pytest.mark.parametrize("size", [0, 1, 3 * blobs.PIECE_BYTES + 1])
def test_a_job_gets_its_input_as_submitted_and_a_known_file_is_not_stored_again(world, size):
    content = (bytes(range(251)) * (size // 251 + 1))[:size]
    job = world.submit(file=content).job
    world.jobs.submit(ADA, Submission(request=job.request, limits=LIMITS), content=None)
    world.worker().tick()
    assert world.processes[job.id].folder.inputs == {"/north/file": content}


def test_a_file_too_big_to_keep_is_not_stored(world):
    request = Request(tool="echo", arguments={}, inputs=(Input("/big", "ab", 5, kept=False),))
    job = world.jobs.submit(ADA, Submission(request=request, limits=LIMITS), content=None).job
    assert list(world.storage().read(job.request.inputs[0])) == []


@pytest.mark.parametrize("look", ["get", "list", "submit", "claim"])
def test_a_job_that_waits_too_long_times_out_at_the_next_look(world, look):
    job, worker = world.submit().job, world.worker()
    worker.maintain()
    world.wait(LIMITS.queue_s - 1)
    assert world.jobs.get(ADA, job.id).status is Status.QUEUED
    world.wait(2)
    {
        "get": lambda: world.jobs.get(ADA, job.id),
        "list": lambda: world.jobs.list(ADA, None, 1, 0),
        "submit": world.submit,
        "claim": worker.claim,
    }[look]()
    job = world.stored(job.id)
    assert (job.status, job.error.code, job.effect) == (Status.TIMED_OUT, Code.QUEUE_TIMEOUT, Effect.NOT_APPLIED)
    assert (job.started_at, job.finished_at, job.updated_at, job.due_at) == (None, at(3600), at(3601), None)
    assert "within 3600 s" in job.error.message


def test_more_due_jobs_than_one_batch_are_all_settled(world):
    with world.main.transaction() as tx:
        for _ in range(450):
            tx.insert(a_job())
    world.wait(LIMITS.queue_s)
    assert world.jobs.list(ADA, Status.QUEUED, 1, 0) == ([], 0)


@pytest.mark.usefixtures("short_transactions")
@pytest.mark.parametrize("padding", [0, 300_000])
def test_an_expired_result_is_deleted_and_never_recomputed(world, padding):
    worker, first = world.worker(), world.submit(operation_id="op", file=b"input").job
    worker.tick()
    world.processes[first.id].folder.log = b"said"
    world.run(worker, first.id, padding="x" * padding)
    world.wait(LIMITS.retention_s - 1)
    assert world.jobs.result(ADA, first.id).result.get("value") == 1
    assert world.jobs.get(ADA, first.id).result_available
    world.wait(1)
    for read, what in ((world.jobs.result, "result"), (lambda *whose: world.jobs.log(*whose, 0), "log")):
        with fails(Code.RESULT_EXPIRED, match=f"The {what} of job {first.id}"):
            read(ADA, first.id)
    again = world.submit(operation_id="op", file=b"input").job
    worker.tick()
    assert (again.id, again.status, again.result_available, again.due_at) == (first.id, Status.SUCCEEDED, False, None)
    world.collect()
    assert (world.starts(first.id), world.main.real.tables.pieces) == (1, {})
    assert world.main.reclaims == bool(padding)


def test_a_list_is_newest_first_and_counts_only_so_far(world):
    with world.main.transaction() as tx:
        for job in (jobs := [a_job(status=Status.CANCELLED) for _ in range(1005)]):
            tx.insert(job)
    queued, _ = world.submit().job, world.submit(BOB)
    assert world.jobs.list(ADA, None, 2, 0) == ([queued, jobs[-1]], None)
    assert world.jobs.list(ADA, None, 2, 3) == ([jobs[-3], jobs[-4]], None)
    assert world.jobs.list(ADA, None, 2, 4) == ([jobs[-4], jobs[-5]], 1006)
    assert world.jobs.list(ADA, Status.QUEUED, 2, 0) == ([queued], 1)


def test_cancelling_is_announced_once_and_leaves_an_ended_job_alone(world):
    heard = []
    world.main.real.listen(lambda job_id, status: heard.append(status))
    worker, job = world.worker(), world.submit().job
    worker.tick()
    assert [world.jobs.cancel(ADA, job.id).status for _ in range(2)] == [Status.CANCEL_REQUESTED] * 2
    world.wait(5)
    worker.tick()
    worker.tick()
    assert world.jobs.cancel(ADA, job.id) == world.stored(job.id)
    assert world.jobs.result(ADA, job.id) == (world.stored(job.id), None, False)
    assert heard == [Status.QUEUED, Status.CANCEL_REQUESTED, Status.CANCELLED]


def test_a_log_is_paged_between_characters(world):
    worker, job = world.worker(), world.submit().job
    worker.tick()
    folder, text = world.processes[job.id].folder, "a" + "水" * 30_000
    for log in (text.encode()[:5], text.encode()[:70_000], text.encode() + b"\xff"):
        folder.log = log
        worker.tick()
    found, offset = "", 0
    while offset is not None:
        part, page = world.jobs.log(ADA, job.id, offset)
        assert (page.offset, page.limit, page.total) == (offset, TEXT_CHARACTERS_MAX, 90_002)
        found, offset = found + part, page.next_offset
    assert found == text + "\ufffd"
    assert world.jobs.log(ADA, job.id, 10**6)[0] == ""


@pytest.mark.parametrize("stranger", [BOB, CAT])
def test_another_users_job_is_not_found(world, stranger):
    job = world.submit().job
    for job_id in (job.id, "unknown"):
        for act in (world.jobs.get, world.jobs.cancel, world.jobs.result, lambda *whose: world.jobs.log(*whose, 0)):
            with fails(Code.NOT_FOUND, match=job_id):
                act(stranger, job_id)


def test_a_viewer_reads_but_does_not_calculate_and_an_outsider_does_neither(world):
    job = world.submit().job
    world.accounts.set_role(ADA, Role.VIEWER)
    assert world.jobs.get(ADA, job.id) == job
    assert world.jobs.list(ADA, None, 5, 0) == ([job], 1)
    with fails(Code.FORBIDDEN, match="needs the analyst role in project north, and ada has the viewer role"):
        world.submit()
    world.accounts.set_role(ADA, None)
    for caller in (ADA, Caller("cat", "north"), Caller("nobody", "north"), Caller("ada", "personal")):
        with fails(Code.FORBIDDEN, match=f"{caller.user} is not a member"):
            world.jobs.get(caller, job.id)


def test_tokens_are_stored_hashed_and_end_by_expiry_or_revocation(world):
    accounts = world.accounts
    accounts.set_role(BOB, Role.VIEWER)
    accounts.issue_token(ADA, "for ever", None)
    accounts.issue_token(BOB, "for an hour", at(3600) - at(0))
    assert "for " not in repr(world.main.real.tables)
    assert [accounts.authenticate(secret) for secret in ("for ever", "for an hour", "wrong")] == [ADA, BOB, None]
    world.wait(3600)
    assert [accounts.authenticate(secret) for secret in ("for ever", "for an hour")] == [ADA, None]
    (token,) = (token for token in accounts.tokens() if token.caller == ADA)
    assert (token.created_at, token.name) == (at(0), token.digest[:12])
    with world.main.transaction() as tx:
        tx.put(attrs.evolve(token, digest=token.name + "another ending"))
    assert accounts.authenticate("for ever") is None
    accounts.revoke_token(token.name)
    with fails(Code.NOT_FOUND):
        accounts.revoke_token(token.name)
    for caller in (LOCAL, Caller("nobody", "north")):
        with fails(Code.FORBIDDEN):
            accounts.issue_token(caller, "secret", None)


def test_tokens_outlast_a_change_of_role_but_not_the_end_of_the_membership(world):
    accounts = world.accounts
    ada_in_south = Caller("ada", "south")
    holders = {"ada's": ADA, "bob's": BOB, "ada's other": ada_in_south}
    for secret, caller in holders.items():
        accounts.set_role(caller, Role.EDITOR)
        accounts.issue_token(caller, secret, None)
    accounts.set_role(ADA, Role.VIEWER)
    assert accounts.authenticate("ada's") == ADA
    accounts.set_role(ADA, None)
    accounts.set_role(ADA, Role.VIEWER)
    assert [accounts.authenticate(secret) for secret in holders] == [None, BOB, ada_in_south]


def test_projects_and_memberships_are_checked_as_they_are_made(world):
    accounts = world.accounts
    for name in ("north", "personal", "a/b", "a,b", "", ".hidden", "x" * 51):
        with fails(Code.INVALID_ARGUMENT):
            accounts.add_project(Project(name, "/folder"))
    accounts.add_project(Project("Süd-2.b", "/folder"))
    assert [project.name for project in accounts.projects()] == [PERSONAL.name, "Süd-2.b", "north", "south"]
    with fails(Code.NOT_FOUND, match="no project west"):
        accounts.set_role(Caller("ada", "west"), Role.VIEWER)
    with fails(Code.NOT_FOUND, match="not a member"):
        accounts.set_role(Caller("ada", "south"), None)
    accounts.set_role(Caller("ada", "south"), Role.VIEWER)
    assert attrs.astuple(accounts.users()[0]) == ("ada", {"north": Role.EDITOR, "south": Role.VIEWER})
    assert attrs.astuple(accounts.authorise(LOCAL, Role.EDITOR), recurse=False) == (PERSONAL, Role.EDITOR)


def test_a_job_gets_each_of_its_files_though_they_come_in_parts(world):
    parts = {name: [name.encode() * blobs.PIECE_BYTES] * 2 + [b"end"] for name in "ab"}
    request = Request(tool="echo", arguments={}, inputs=tuple(hashed(name, parts[name]) for name in parts))
    job = world.jobs.submit(ADA, Submission(request=request, limits=LIMITS), lambda file: parts[file.path]).job
    world.worker().tick()
    assert world.processes[job.id].folder.inputs == {name: b"".join(parts[name]) for name in parts}
    assert [file.size for file in request.inputs] == [2 * blobs.PIECE_BYTES + 3] * 2


@pytest.mark.parametrize("ran", [False, True])
def test_a_retry_shows_what_time_has_done_to_its_job(world, ran):
    job = world.submit(operation_id="op").job
    if ran:
        world.run(world.worker(), job.id)
    world.wait(LIMITS.retention_s)
    job = world.submit(operation_id="op").job
    assert (job.status, job.result_available) == (Status.SUCCEEDED if ran else Status.TIMED_OUT, False)


def test_a_job_is_dated_by_its_cancellation_and_by_its_purge(world):
    done = world.run(world.worker(), world.submit().job.id)
    assert world.jobs.result(ADA, done.id).job == done
    world.wait(LIMITS.retention_s)
    assert world.jobs.cancel(ADA, world.submit().job.id).finished_at == at(LIMITS.retention_s)
    assert world.jobs.get(ADA, done.id) == attrs.evolve(done, purged=True, updated_at=at(LIMITS.retention_s))


def test_a_list_answers_though_more_than_a_batch_of_jobs_wait_for_a_worker_to_settle_them(world):
    with world.main.transaction() as tx:
        for _ in range(201):
            tx.insert(a_job(status=Status.RUNNING, executor=Executor.SLURM, lease_expires_at=at(-60)))
    assert world.jobs.list(ADA, Status.RUNNING, 1, 0)[1] == 201


def test_a_store_that_did_not_answer_says_that_the_effect_is_unknown(world):
    world.main.faults = [lost_answer()]
    with fails(Code.UNAVAILABLE, Effect.UNKNOWN):
        world.accounts.set_paused(True)
