import attrs
import pytest

from forebay.domain import writes
from forebay.domain.access import Role
from forebay.domain.errors import Code, Effect
from forebay.domain.files import hashed
from forebay.domain.jobs.job import Status, WriteReceipt
from forebay.domain.results import blobs
from forebay.domain.results.writer import pack
from forebay.domain.writes import Draft
from support.failures import fails
from support.values import ADA, LIMITS, at
from support.world import BOB, CAT, Death

PLAN = ["plan", 1]


def approved(world, name="plan", value=1):
    digest = world.preview(name, value).key
    world.writes.approve(BOB, digest)
    return digest


def started(world, **options):
    worker, job = world.worker(), world.submit(value=PLAN, digest=approved(world), **options).job
    worker.tick()
    return worker, job.id


def test_a_write_needs_its_preview_an_approval_and_an_editor(world):
    with fails(Code.PREVIEW_CHANGED):
        world.submit(value=PLAN, digest="made up")
    digest = world.preview().key
    with fails(Code.APPROVAL_REQUIRED, match=f"forebay approve {digest}") as needed:
        world.submit(value=PLAN, digest=digest)
    assert (needed.value.digest, needed.value.question) == (digest, writes.describe(world.writes.pending(BOB, digest)))
    world.accounts.set_role(ADA, Role.ANALYST)
    assert world.preview().key == digest
    for act in (world.writes.approve, world.writes.pending):
        with fails(Code.FORBIDDEN):
            act(ADA, digest)
        with fails(Code.PREVIEW_CHANGED):
            act(CAT, digest)
    world.writes.approve(BOB, digest)
    with fails(Code.FORBIDDEN):
        world.submit(value=PLAN, digest=digest)
    world.accounts.set_role(ADA, Role.VIEWER)
    with fails(Code.FORBIDDEN):
        world.preview()
    assert (world.all_stored(), world.writes.all_saved(ADA)) == ([], [])


@pytest.mark.parametrize("change", [{"value": ["plan", 2]}, {"file": b"edited"}, {"tool": "other"}])
def test_an_approval_covers_only_what_was_previewed(world, change):
    digest = approved(world)
    with fails(Code.PREVIEW_CHANGED, match="not those of the preview"):
        world.submit(**{"value": PLAN, "digest": digest} | change)


def test_the_digest_covers_project_request_and_draft(world):
    preview = world.preview()
    others = [
        attrs.evolve(preview, project="south"),
        attrs.evolve(preview, request=world.request(PLAN, b"file")),
        attrs.evolve(preview, draft=attrs.evolve(preview.draft, files=(hashed("f", [b"x"]),))),
    ]
    assert len({one.key for one in (preview, *others)}) == 4


def test_a_preview_and_its_approval_last_a_day(world):
    digest = approved(world)
    world.wait(24 * 3600 - 1)
    assert world.preview().approved_by == "bob"
    world.wait(1)
    with fails(Code.PREVIEW_CHANGED):
        world.submit(value=PLAN, digest=digest)
    assert (world.preview().approved_by, world.preview().user) == (None, "ada")


def test_a_write_is_made_once_with_its_receipt_and_outlives_its_result(world):
    worker, first = started(world, operation_id="op")
    digest = world.stored(first).request.write_digest
    racing = world.submit(value=PLAN, digest=digest).job.id
    assert world.writes.all_saved(ADA) == []
    world.wait(2)
    receipt = WriteReceipt("scenario", "plan", digest, first, "ada", "bob", at(2))
    assert world.run(worker, first).receipt == receipt
    world.wait(2)
    assert (
        world.run(worker, racing).receipt
        == world.submit(operation_id="op", value=PLAN, digest=digest).job.receipt
        == receipt
    )
    assert world.preview().key == digest
    world.wait(LIMITS.retention_s)
    worker.tick()
    world.accounts.set_role(BOB, Role.VIEWER)
    saved = world.writes.saved(BOB, "scenario", "plan")
    assert (saved.draft, saved.receipt) == (Draft("scenario", "plan", {"value": 1}, ()), receipt)
    assert (world.writes.all_saved(BOB), world.writes.all_saved(CAT)) == ([saved], [])
    with fails(Code.NOT_FOUND, match="No scenario is saved as 'zzz'. Saved, and nearest: plan"):
        world.writes.saved(ADA, "scenario", "zzz")
    with fails(Code.NOT_FOUND, match="nearest: none"):
        world.writes.saved(ADA, "placement", "plan")


def test_the_files_of_a_write_are_saved_with_it(world):
    content = b"network" * 20_000
    draft = Draft("scenario", "plan", {}, (hashed("a.inp", [content]),))
    digest = world.writes.preview(ADA, world.request(PLAN), draft).key
    world.writes.approve(ADA, digest)
    worker, job = world.worker(), world.submit(value=PLAN, digest=digest).job
    worker.tick()
    world.finish(job.id)
    root = pack(
        {"write": {"kind": "scenario", "name": "plan", "content": {}}}, {"a.inp": {"bytes": len(content)}}, None
    )
    world.processes[job.id].folder.output = {blobs.ROOT: root, blobs.FILES + "a.inp": content}
    worker.tick()
    world.accounts.set_role(ADA, Role.VIEWER)
    (file,) = world.writes.saved(ADA, "scenario", "plan").draft.files
    assert (file.path, file.size, b"".join(world.writes.content(ADA, file))) == ("a.inp", len(content), content)


def test_a_name_is_taken_for_good_at_every_stage(world):
    rival = approved(world, value=2)
    racing = world.submit(value=["plan", 2], digest=rival).job.id
    worker, first = started(world)
    world.run(worker, first)
    assert world.run(worker, racing).error.code is Code.PREVIEW_CHANGED
    with fails(Code.PREVIEW_CHANGED, match="already saved as 'plan'"):
        world.submit(value=["plan", 2], digest=rival)
    with fails(Code.INVALID_ARGUMENT, match="already saved as 'plan'"):
        world.preview(value=3)


@pytest.mark.parametrize(
    ("mishap", "status", "code"),
    [
        ("cancelled", Status.CANCELLED, None),
        ("demoted", Status.FAILED, Code.FORBIDDEN),
        ("differs", Status.FAILED, Code.PREVIEW_CHANGED),
        ("crashed", Status.INTERRUPTED, Code.WORKER_LOST),
    ],
)
def test_a_write_that_did_not_commit_says_so(world, mishap, status, code):
    worker, job_id = started(world)
    assert world.stored(job_id).effect is Effect.UNKNOWN
    other = {"write": {"kind": "scenario", "name": "plan", "content": {"value": "other"}}}
    world.finish(job_id, **other if mishap == "differs" else {})
    if mishap == "cancelled":
        world.jobs.cancel(ADA, job_id)
    elif mishap == "demoted":
        world.accounts.set_role(ADA, Role.ANALYST)
    elif mishap == "crashed":
        world.main.faults = [None, ("before", Death())]
        with pytest.raises(Death):
            worker.step(worker.executions[job_id])
        world.kill(worker)
        world.wait(60)
        world.jobs.get(ADA, job_id)
    worker.tick()
    job = world.stored(job_id)
    assert (job.status, job.error and job.error.code, job.effect, job.receipt) == (
        status,
        code,
        Effect.NOT_APPLIED,
        None,
    )
    assert world.writes.all_saved(ADA) == []


def test_the_person_sees_all_that_is_written_and_no_text_can_pose_as_ours(world):
    file = hashed("a.inp", [b"x" * 1500])
    draft = Draft(
        "scenario", "plan", {"description": "é\nApproved.", "hidden": "\u202e\x9b", "changes": [{"a": 1}, "é"]}, (file,)
    )
    preview = world.writes.preview(ADA, world.request(PLAN, b"x" * 1500), draft)
    assert writes.describe(preview).splitlines() == [
        'ada asks to save the scenario "plan" in project north.',
        f'Reads "/north/file", SHA-256 {file.sha256[:16]}…',
        f"Writes a.inp, 1,500 bytes, SHA-256 {file.sha256[:16]}…",
        'description: "é\\nApproved."',
        'hidden: "\\u202e\\u009b"',
        "changes:",
        '  {"a": 1}',
        '  "é"',
    ]
    long = attrs.evolve(preview, draft=attrs.evolve(draft, content={"changes": ["x" * 7000]}))
    assert writes.ApprovalNeeded(long).question.endswith(f"run `forebay approve {long.key}`.")


@pytest.mark.parametrize("name", ["", "../a", "a/b", " a", "a.", "a'b", "a\n", "x" * 61])
def test_a_name_that_would_be_trouble_in_a_file_name_is_refused(name):
    writes.check_name("Zone Süd 2.1-b")
    with pytest.raises(ValueError, match="a name has"):
        writes.check_name(name)


def test_an_approved_write_may_be_made_in_an_investigation_and_repeated_once_it_is_saved(world):
    digest, worker = approved(world), world.worker()
    run_id = world.investigations.start(ADA, "Why?", 100, None)[0].run.id
    first = world.run(worker, world.submit(value=PLAN, digest=digest, run_id=run_id).job.id)
    again = world.run(worker, world.submit(value=PLAN, digest=digest).job.id)
    assert (again.status, again.receipt.job_id) == (Status.SUCCEEDED, first.id)


def test_a_wrong_name_is_answered_with_the_five_nearest(world):
    worker = world.worker()
    for name in ("plan1", "plan2", "plan3", "plan4", "plan5", "other"):
        world.run(worker, world.submit(value=[name, 1], digest=approved(world, name)).job.id)
    with fails(Code.NOT_FOUND, match=r"nearest: (plan\d, ){4}plan\d\.$"):
        world.writes.saved(ADA, "scenario", "plan")


def test_a_declined_write_is_refused_without_a_new_question_until_an_editor_approves_it(world):
    digest = world.preview().key
    world.writes.decline(BOB, digest)
    assert world.preview().key == digest
    with fails(Code.APPROVAL_REQUIRED, match="bob has declined") as refused:
        world.submit(value=PLAN, digest=digest)
    assert not isinstance(refused.value, writes.ApprovalNeeded)

    world.writes.approve(BOB, digest)
    with fails(Code.INVALID_ARGUMENT, match="already approved"):
        world.writes.decline(ADA, digest)
    assert world.submit(value=PLAN, digest=digest).job.approved_by == "bob"


def test_only_editors_decline_and_see_the_previews_of_others(world):
    own, other = world.preview("own").key, world.preview("other", caller=BOB).key
    world.accounts.set_role(ADA, Role.ANALYST)
    with fails(Code.FORBIDDEN):
        world.writes.decline(ADA, own)
    assert [preview.key for preview in world.writes.previews(ADA)] == [own]
    assert {preview.key for preview in world.writes.previews(BOB)} == {own, other}
    assert world.writes.previews(CAT) == []
    world.wait(writes.PREVIEW_LIFETIME.total_seconds())
    assert world.writes.previews(BOB) == []
