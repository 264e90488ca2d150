"""A model's call id may come again with a new question. Only a true retry gets the first job."""

import pytest

from forebay.domain.errors import Code, Failure
from forebay.domain.investigations.investigation import Conclusion
from forebay.domain.jobs.idempotency import CallId
from forebay.domain.services.jobs import Submission
from support.values import ADA, LIMITS

AN_HOUR_S = 3600
CALL_IDS = pytest.mark.parametrize("call_id", [CallId("call_0"), CallId("call_0", "monday")])
LASTING = [
    CallId("call_0", lapses=False),
    CallId.of_model("toolu_01Qx7mKp2VbN9cRt4LsW8yZd", ""),
    CallId.of_model("toolu_bdrk_01Qx7mKp2VbN9cRt4LsW8yZd", ""),
    CallId.of_model("call_hT3vXq8LmZr5KcWn2PbYdF7s", "monday"),
]


def without_its_file(world, call_id):
    submission = Submission(request=world.request(), limits=LIMITS, operation_id=call_id)
    return world.jobs.repeat_or_raise(ADA, submission, Failure(Code.NOT_FOUND, "No file."))


@CALL_IDS
def test_each_question_under_one_id_has_one_job(world, call_id):
    questions = [{}, {"value": 2}, {"tool": "other"}, {"value": 3, "file": b"old"}]
    first = [world.submit(operation_id=call_id, **question) for question in questions]
    again = [world.submit(operation_id=call_id, **question) for question in questions]
    assert len({receipt.job.id for receipt in first}) == len(questions)
    assert [(receipt.job.id, receipt.repeated) for receipt in again] == [(receipt.job.id, True) for receipt in first]


def test_the_same_question_in_another_conversation_is_a_new_job(world):
    jobs = {world.submit(operation_id=CallId("call_0", name)).job.id for name in ("", "monday", "tuesday")}
    assert len(jobs) == 3


@CALL_IDS
def test_the_same_question_long_after_its_job_ended_is_a_new_job(world, call_id):
    worker, first = world.worker(), world.submit(operation_id=call_id).job
    world.run(worker, first.id)
    world.wait(60)
    assert world.submit(operation_id=call_id).job.id == first.id
    world.wait(AN_HOUR_S)
    second = world.submit(operation_id=call_id).job
    assert first.id != second.id == world.submit(operation_id=call_id).job.id


@pytest.mark.parametrize("call_id", LASTING, ids=repr)
def test_an_id_that_belongs_to_one_call_always_finds_its_job_even_under_the_bare_id(world, call_id):
    worker, first = world.worker(), world.submit(operation_id=call_id.text, file=b"old").job
    world.run(worker, first.id)
    world.wait(AN_HOUR_S)
    assert world.submit(operation_id=call_id, file=b"old", host="another declaration").job.id == first.id
    assert without_its_file(world, call_id).job.id == first.id
    assert world.submit(operation_id=call_id, value=2).job.id != first.id


@pytest.mark.parametrize("text", ["call_7", "toolu_01", f"call_{7:024}", "functions.run_leakage_identification:0"])
def test_a_counted_id_is_not_taken_for_a_random_one(text):
    assert CallId.of_model(text, "monday") == CallId(text, "monday")


@pytest.mark.parametrize("call_id", [*LASTING, CallId("call_0", "monday")], ids=repr)
def test_a_retry_with_an_edited_file_neither_runs_again_nor_gets_the_old_answer(world, call_id):
    first = world.submit(operation_id=call_id, file=b"old").job
    with pytest.raises(Failure, match=f"{first.id}, which read an input file that has been edited"):
        world.submit(operation_id=call_id, file=b"edited")


def test_an_edited_file_is_a_new_question_if_only_a_counted_id_ties_the_calls(world):
    old, edited, again = (world.submit(operation_id=CallId("call_0"), file=file) for file in (b"old", b"new", b"new"))
    assert old.job.id != edited.job.id == again.job.id


@CALL_IDS
def test_a_counted_id_whose_file_or_declaration_is_gone_is_told_of_its_job(world, call_id):
    first = world.submit(operation_id=call_id, file=b"old").job
    with pytest.raises(Failure, match=f"No file. If this call is a retry, it has job {first.id}"):
        without_its_file(world, call_id)
    with pytest.raises(Failure, match=f"{first.id}, which ran under another declaration"):
        world.submit(operation_id=call_id, file=b"old", host="new program")


@CALL_IDS
def test_a_retry_after_a_long_sleep_finds_a_job_that_is_stored_under_the_bare_id(world, call_id):
    worker, first = world.worker(), world.submit(operation_id="call_0").job
    world.run(worker, first.id)
    world.wall_s += 8 * AN_HOUR_S
    assert world.submit(operation_id=call_id).job.id == first.id


def test_an_id_that_belongs_to_one_call_finds_its_investigation_after_the_end(world):
    first, _ = world.investigations.start(ADA, "Why?", AN_HOUR_S, LASTING[0])
    world.investigations.conclude(ADA, first.run.id, Conclusion(outcome="insufficient_data", summary="No data."))
    world.wait(AN_HOUR_S)
    assert world.investigations.start(ADA, "Why?", AN_HOUR_S, LASTING[0])[0].id == first.id


@CALL_IDS
def test_an_investigation_is_started_again_only_by_a_true_retry(world, call_id):
    def start(question="Why?"):
        return world.investigations.start(ADA, question, 2 * AN_HOUR_S, call_id)[0]

    first, other = start(), start("How?")
    assert (start().id, start("How?").id) == (first.id, other.id)
    world.investigations.conclude(ADA, first.run.id, Conclusion(outcome="insufficient_data", summary="No data."))
    second = start()
    world.wait(AN_HOUR_S)
    assert len({first.id, other.id, second.id, start().id}) == 4
