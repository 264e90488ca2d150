"""Files by hash on every store: what keeps them, what frees them, and the collector's races with all who store them."""

from contextlib import contextmanager, suppress
from itertools import count

import attrs
import pytest

from forebay.domain import stored_files
from forebay.domain.errors import Code, StoreFull, Unavailable
from forebay.domain.files import hashed
from forebay.domain.jobs.job import Status
from forebay.domain.services.jobs import Submission
from forebay.domain.stored_files import PENDING_LIFETIME
from support.failures import fails
from support.values import ADA, LIMITS
from support.world import CAT, LEASE_S, Death, World, lost_answer, outage

SMALL, LARGE = b"small", b"large" * 20
PENDING_S = PENDING_LIFETIME.total_seconds()
either_size = pytest.mark.parametrize("content", [SMALL, LARGE], ids=["small", "large"])


@pytest.fixture
def new_world(open_store, monkeypatch):
    monkeypatch.setattr(stored_files, "LARGE_BYTES", 50)
    made = []

    def make(**options):
        if made:
            made[-1].close()
        made.append(World(open_store, **options))
        return made[-1]

    yield make
    made[-1].close()


@pytest.fixture
def world(new_world):
    return new_world()


def expire(world):
    world.wait(LIMITS.retention_s)
    world.jobs.list(ADA, None, 1, 0)


def output(world, job_id):
    return b"".join(world.jobs.result(ADA, job_id).result.file("out"))


@contextmanager
def meanwhile(world, step, happen):
    """Have something happen just before the given transaction or use of the folder. Yields whether it has."""
    steps, happened = count(), []

    def interrupted(function):
        def call(*arguments):
            if not happened and next(steps) == step:
                happened.append(True)
                happen()
            return function(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in ((world.main, "transaction"), (world.folder, "put"), (world.folder, "remove")):
            patch.setattr(owner, name, interrupted(getattr(owner, name)))
        yield happened


def test_the_many_small_files_of_a_folder_share_their_transactions(world, monkeypatch):
    contents = {f"/north/case/{number}": b"%d" % (number % 150) for number in range(200)}
    contents |= {"/north/case/empty": b"", "/north/case/mesh": LARGE, "/north/case/last": SMALL}
    inputs = tuple(hashed(path, [content]) for path, content in contents.items())
    submission = Submission(request=attrs.evolve(world.request(), inputs=inputs), limits=LIMITS)
    worker, transactions, begin = world.worker(), count(), world.main.transaction
    monkeypatch.setattr(world.main, "transaction", lambda: (next(transactions), begin())[1])
    job = world.jobs.submit(ADA, submission, lambda file: [contents[file.path]]).job
    worker.tick()
    assert world.processes[job.id].folder.inputs == contents
    assert next(transactions) < 50


@either_size
def test_an_input_is_stored_once_and_goes_with_the_last_job_that_needs_it(world, content):
    worker = world.worker()
    first = world.run(worker, world.submit(operation_id="op", file=content).job.id)
    world.wait(LIMITS.retention_s - 1)
    second = world.submit(file=content).job
    assert list(world.folder.files.values()) == ([LARGE] if content == LARGE else [])
    world.wait(1)
    assert world.jobs.get(ADA, first.id).purged
    world.collect()
    world.run(worker, second.id)
    assert world.processes[second.id].folder.inputs == {"/north/file": content}

    expire(world)
    world.collect()
    assert not world.has_file(content)
    assert world.submit(operation_id="op", file=content).job.id == first.id
    assert not world.has_file(content)


def test_a_job_that_never_ran_frees_its_input_and_not_that_of_another_project(world):
    world.submit(CAT, file=LARGE)
    world.jobs.cancel(ADA, world.submit(file=LARGE).job.id)
    world.collect()
    assert [project for project, _ in world.folder.files] == ["south"]


def test_a_large_output_lies_in_the_folder_until_its_result_expires(world):
    worker, job_id = world.running_job()
    world.run(worker, job_id, files={"out": LARGE, "same": LARGE, "note": SMALL})
    world.wait(PENDING_S)
    world.collect()
    result = world.jobs.result(ADA, job_id).result
    assert [b"".join(result.file(name)) for name in result.files()] == [LARGE, LARGE, SMALL]
    assert result.excerpt("/files/out", offset=95).data["text"] == "large"
    assert list(world.folder.files.values()) == [LARGE]
    expire(world)
    assert world.folder.files, "a reader leaves the removal to the collector"
    world.collect()
    assert not world.has_file(LARGE)


@either_size
def test_saved_data_and_evidence_keep_their_files_for_good(world, content):
    worker = world.worker()
    investigation, _ = world.investigations.start(ADA, "Why?", 500, None)
    cited = world.submit(file=content, run_id=investigation.run.id).job.id
    world.run(worker, cited, files={"map.png": content + b"picture"})
    assert world.jobs.result(ADA, cited).is_evidence
    files = {"plan.inp": content + b"saved"}
    digest = world.preview(files=files).key
    world.writes.approve(ADA, digest)
    assert world.run(worker, world.submit(value=["plan", 1], digest=digest).job.id, files=files).receipt
    world.wait(PENDING_S)
    expire(world)
    world.collect()
    for kept in (content, content + b"picture", content + b"saved"):
        assert b"".join(world.writes.content(ADA, hashed("", [kept]))) == kept


@either_size
def test_a_collection_at_any_point_of_a_submission_leaves_the_job_its_input(new_world, content):
    for step in count():
        world = new_world()
        world.jobs.cancel(ADA, world.submit(file=content).job.id)  # The same file is about to be collected.
        with meanwhile(world, step, world.collect) as happened:
            job = world.submit(file=content).job
        world.collect()
        assert b"".join(world.storage().read(job.request.inputs[0])) == content
        if not happened:
            break
    assert step > 2


@either_size
def test_a_submission_at_any_point_of_a_collection_keeps_its_input(new_world, content):
    for step in count():
        world = new_world()
        world.jobs.cancel(ADA, world.submit(file=content).job.id)
        with meanwhile(world, step, lambda world=world: (world.collect(), world.submit(file=content))) as happened:
            world.collect()  # It stands still while a second collector finishes, and the file is stored anew.
        if not happened:
            break
        world.collect()
        assert b"".join(world.storage().read(hashed("", [content]))) == content
    assert step > 4


@either_size
def test_a_submission_that_is_frozen_past_its_hold_gets_its_input_or_is_refused(new_world, content):
    refusals = 0
    for step in count():
        world = new_world()
        with meanwhile(world, step, lambda world=world: (world.wait(PENDING_S), world.collect())) as happened:
            try:
                world.submit(file=content)
            except Unavailable:
                refusals += 1
        world.collect()
        assert world.has_file(content) == bool(world.all_stored())
        for job in world.all_stored():
            assert b"".join(world.storage().read(job.request.inputs[0])) == content
        if not happened:
            break
    assert bool(refusals) == (content == LARGE)


def test_two_submissions_of_one_file_leave_one_copy_however_they_meet(new_world):
    for step in count():
        world = new_world()
        with meanwhile(world, step, lambda world=world: (world.submit(file=LARGE), world.collect())) as happened:
            world.submit(file=LARGE)
        world.collect()
        assert list(world.folder.files.values()) == [LARGE]
        assert b"".join(world.storage().read(hashed("", [LARGE]))) == LARGE
        if not happened:
            break


@either_size
def test_a_submission_that_is_killed_at_any_point_leaves_nothing(new_world, content):
    def die():
        raise Death

    for step in count():
        world = new_world()
        with meanwhile(world, step, die) as happened, suppress(Death):
            world.submit(file=content)
        if not happened:
            break
        world.wait(PENDING_S)
        world.collect()
        assert not world.all_stored()
        assert not world.has_file(content)


def test_a_submission_that_is_refused_after_storing_its_file_frees_it_at_once(new_world):
    for step in count():
        world = new_world(open_jobs_max=1)
        with meanwhile(world, step, world.submit) as happened:
            try:
                world.submit(file=LARGE)
            except Exception as refusal:
                assert refusal.code is Code.QUEUE_FULL  # noqa: PT017
        if not happened:
            break
        world.collect()
        assert not world.has_file(LARGE)


def test_a_collection_at_any_point_of_a_publication_leaves_the_job_its_output(new_world):
    for step in count():
        world = new_world()
        worker, job_id = world.running_job()
        world.jobs.cancel(ADA, world.submit(file=LARGE).job.id)
        world.finish(job_id, files={"out": LARGE})
        with meanwhile(world, step, world.collect) as happened:
            worker.step(worker.executions[job_id])
        world.collect()
        assert output(world, job_id) == LARGE
        if not happened:
            break
    assert step > 2


@pytest.mark.parametrize(
    "fault", [outage, lost_answer, lambda: ("after", Death())], ids=["outage", "lost answer", "death"]
)
def test_a_large_output_survives_a_fault_at_any_transaction(new_world, fault):
    for step in range(5):
        world = new_world()
        worker, job_id = world.running_job()
        world.finish(job_id, files={"out": LARGE})
        world.main.faults = [None] * step + [fault()]
        try:
            worker.step(worker.executions[job_id])
        except Death:
            world.kill(worker)
            world.wait(LEASE_S)
            worker = world.worker()
        world.main.faults = []
        for _ in range(2):
            world.collect()
            worker.tick()
        assert output(world, job_id) == LARGE
        assert list(world.folder.files.values()) == [LARGE]


def test_a_worker_that_has_lost_its_job_refers_to_nothing(world):
    worker, job_id = world.running_job()
    world.finish(job_id, files={"out": LARGE})
    with meanwhile(world, 1, lambda: world.change_stored(job_id, generation=2)):
        assert worker.executions[job_id].step(0)
    assert not world.has_file(LARGE)
    assert world.processes[job_id].folder.output


def test_a_full_folder_fails_the_job_and_keeps_nothing(world, monkeypatch):
    def refuse(*_):
        raise StoreFull("full")

    worker, job_id = world.running_job()
    monkeypatch.setattr(world.folder, "put", refuse)
    assert world.run(worker, job_id, files={"out": LARGE}).error.code is Code.DISK_FULL
    with fails(Code.UNAVAILABLE):
        world.submit(file=LARGE)
    world.collect()
    assert not world.has_file(LARGE)


def test_a_file_that_the_folder_has_lost_fails_its_job_and_comes_back_with_the_next_submission(world):
    worker, first = world.worker(), world.submit(file=LARGE).job
    world.folder.files.clear()
    worker.tick()
    assert (world.stored(first.id).status, world.starts(first.id)) == (Status.FAILED, 0)
    second = world.submit(file=LARGE).job
    worker.tick()
    assert world.processes[second.id].folder.inputs == {"/north/file": LARGE}
