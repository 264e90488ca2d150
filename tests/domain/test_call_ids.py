"""A model's call id may come again with a new question. Only a true retry gets the first job."""

import pytest

from forebay.domain.investigations.investigation import Conclusion
from forebay.domain.jobs.idempotency import CallId
from support.values import ADA

AN_HOUR_S = 3600
CALL_IDS = pytest.mark.parametrize("call_id", [CallId("call_0"), CallId("call_0", "monday")])


@CALL_IDS
def test_each_question_under_one_id_has_one_job(world, call_id):
    questions = [{}, {"value": 2}, {"tool": "other"}, {"file": b"old"}, {"file": b"edited"}, {"host": "new program"}]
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


def test_a_host_that_may_send_a_call_again_at_any_time_gets_the_first_job(world):
    call_id = CallId("call_0", lapses=False)
    worker, first = world.worker(), world.submit(operation_id="call_0").job
    world.run(worker, first.id)
    world.wait(AN_HOUR_S)
    assert world.submit(operation_id=call_id).job.id == first.id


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
