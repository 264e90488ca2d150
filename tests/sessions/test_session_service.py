"""The service's rules, on the in-memory backend."""

import subprocess
import sys
import threading
import uuid
from pathlib import Path

import attrs
import pytest

from forebay.adapters.memory.application import Fault, MemoryApplications
from forebay.adapters.memory.store import MemoryStore
from forebay.domain.errors import Code, Effect, Failure
from forebay.domain.services.session_binding import Bindings
from forebay.domain.services.session_checkpoints import Checkpoints
from forebay.domain.services.sessions import Sessions
from forebay.domain.sessions.connection import State
from forebay.domain.sessions.project import Kind
from forebay.domain.sessions.records import Owner
from support.failures import fails

ANN = Owner("north", "ann", Path("/"), Path("/archive"))


def new_service(world, store, owner=ANN):
    return Sessions(Bindings(world, world.files, lambda: uuid.uuid4().hex, threading.Lock), owner, store, store)


@pytest.fixture
def world():
    return MemoryApplications()


@pytest.fixture
def sessions(world):
    return new_service(world, MemoryStore())


@pytest.fixture
def state(sessions, world):
    """A launched application with one case."""
    session_id = sessions.create("study").session_id
    sessions.launch(session_id)
    world.processes[0].add(Kind.CASE)
    return sessions.inspect(session_id)


def connection_state(sessions, state):
    return sessions.connection(state.context.session_id).state


def raises(error):
    def callback(*_):
        raise error

    return callback


def test_a_new_service_finds_sessions_and_checkpoints_but_no_connection(world, store):
    first = new_service(world, store)
    session = first.create("Brønn 'A'")
    context = first.launch(session.session_id).state.context
    world.processes[0].add(Kind.WELL, "A-1")
    made = Checkpoints(first).create(first.inspect(session.session_id).context, "before")
    first.close_project(made.state.context)
    first.bindings.close()

    second = new_service(world, store)
    assert second.list() == [attrs.evolve(session, last_port=50051)]
    assert Checkpoints(second).list(session.session_id) == [made.value]
    with fails(Code.LOST_CONNECTION):
        second.close_project(context)
    context = second.attach(session.session_id, 50051).state.context
    restored = Checkpoints(second).restore(context, made.value.checkpoint_id)
    assert [item.name for item in restored.objects.values()] == ["A-1"]


@pytest.mark.parametrize("stranger", [{"user": "bob"}, {"project": "south"}])
def test_another_s_session_is_not_found(sessions, state, stranger):
    theirs = attrs.evolve(sessions, owner=attrs.evolve(ANN, **stranger))
    assert theirs.list() == []
    for call in (theirs.get, theirs.inspect, theirs.launch, Checkpoints(theirs).list):
        with fails(Code.NOT_FOUND):
            call(state.context.session_id)
    with fails(Code.NOT_FOUND):
        theirs.close_project(state.context)


def test_on_a_team_server_only_its_launcher_can_attach_to_a_detached_application(world, store):
    ann = new_service(world, store, attrs.evolve(ANN, confined=True))
    bob = attrs.evolve(ann, owner=attrs.evolve(ann.owner, user="bob"))
    context = ann.launch(ann.create("mine").session_id).state.context
    ann.detach(context.session_id, context.connection_id)
    with fails(Code.FORBIDDEN):
        bob.attach(bob.create("his").session_id, 50051)
    assert ann.attach(context.session_id, 50051).connection.state is State.READY


def test_a_changed_checkpoint_is_not_restored(sessions, state, world):
    made = Checkpoints(sessions).create(state.context, "first")
    world.files.write(Path(made.value.path), ())
    with fails(Code.INPUT_CHANGED):
        Checkpoints(sessions).restore(made.state.context, made.value.checkpoint_id)
    assert "open" not in world.processes[0].received


def test_an_overlapping_operation_is_busy_in_the_change_and_in_the_validation(sessions, state):
    def overlap(*_):
        with fails(Code.BUSY):
            sessions.inspect(state.context.session_id)
        return "checked"

    assert sessions.mutate_project(state.context, overlap, overlap).value == "checked"


def test_a_mutation_sees_an_empty_project_and_its_validation_the_fresh_references(sessions, state):
    empty, seen = sessions.close_project(state.context), []

    def change(access):
        assert access.objects == {}
        return access.project.add(Kind.VIEW)

    done = sessions.mutate_project(empty.context, change, lambda value, access: seen.append(access.objects))
    assert seen == [done.state.objects]
    assert list(done.state.objects.values()) == [done.value]


@pytest.mark.parametrize(
    ("error", "code", "effect", "after"),
    [
        (Failure(Code.INVALID_INPUT, "No."), Code.INVALID_INPUT, Effect.NOT_APPLIED, State.READY),
        (Failure(Code.INVALID_INPUT, "No.", Effect.APPLIED), Code.INVALID_INPUT, Effect.APPLIED, State.READY),
        (Failure(Code.INVALID_INPUT, "No.", Effect.UNKNOWN), Code.INVALID_INPUT, Effect.UNKNOWN, State.LOST),
        (TimeoutError(), Code.BUSY, Effect.UNKNOWN, State.LOST),
        (KeyError("bug"), Code.LOST_CONNECTION, Effect.UNKNOWN, State.LOST),
    ],
)
def test_a_failed_change_reports_its_effect(sessions, state, error, code, effect, after):
    with fails(code, effect):
        sessions.mutate_project(state.context, raises(error))
    assert connection_state(sessions, state) is after
    if after is State.READY:
        assert (sessions.inspect(state.context.session_id) == state) == (effect is Effect.NOT_APPLIED)


def test_a_failed_validation_claims_no_rollback(sessions, state):
    with fails(Code.INVALID_INPUT, Effect.APPLIED):
        sessions.mutate_project(state.context, lambda _: None, raises(Failure(Code.INVALID_INPUT, "Wrong.")))
    with fails(Code.STALE_REFERENCE):
        sessions.resolve_object(*state.objects)


def test_an_interrupted_mutation_retires_the_connection(sessions, state):
    with pytest.raises(KeyboardInterrupt):
        sessions.mutate_project(state.context, raises(KeyboardInterrupt()))
    assert connection_state(sessions, state) is State.LOST


def test_access_leaves_references_valid_and_a_slow_read_leaves_the_connection(sessions, state):
    references = list(state.objects)
    assert sessions.access_objects(references, lambda access: access.objects) == state.objects
    with fails(Code.BUSY):
        sessions.access_objects(references, raises(TimeoutError()), read_only=True)
    assert sessions.inspect(state.context.session_id) == state
    with fails(Code.BUSY, Effect.UNKNOWN):
        sessions.access_objects(references, raises(TimeoutError()))
    assert connection_state(sessions, state) is State.LOST


def test_what_was_read_while_the_project_changed_is_withheld(sessions, state):
    with fails(Code.STALE_REFERENCE):
        sessions.access_objects(list(state.objects), lambda access: access.project.items.clear(), read_only=True)


def test_terminating_checks_the_connection_id_and_who_launched(sessions, state, world):
    session_id, launch_id = state.context.session_id, state.context.connection_id
    sessions.detach(session_id, launch_id)
    attach_id = sessions.attach(session_id, 50051).connection.connection_id
    with fails(Code.STALE_REFERENCE):
        sessions.terminate(session_id, launch_id, attached_too=True)
    with fails(Code.FORBIDDEN):
        sessions.terminate(session_id, attach_id)
    assert world.processes[0].running
    assert sessions.terminate(session_id, attach_id, attached_too=True).state is State.TERMINATED
    assert not world.processes[0].running


def test_the_connection_is_retired_even_if_its_channel_will_not_close(sessions, state, monkeypatch):
    monkeypatch.setattr("forebay.adapters.memory.application.MemoryApplication.release", raises(OSError()))
    with pytest.raises(OSError):  # noqa: PT011
        sessions.detach(state.context.session_id, state.context.connection_id)
    assert connection_state(sessions, state) is State.DETACHED


def test_a_save_whose_observation_fails_sets_no_saved_path(sessions, state, world):
    world.processes[0].faults.extend([None, None, Fault.TIMEOUT_BEFORE])
    with fails(Code.BUSY, Effect.UNKNOWN, match="Attach to port 50051"):
        sessions.save_project(state.context, "a.rsp")
    assert sessions.attach(state.context.session_id, 50051).state.last_saved_path is None


def test_the_service_and_the_tools_import_without_rips_or_numpy():
    code = (
        "import sys; sys.modules.update(rips=None, grpc=None, numpy=None)\n"
        "import forebay.entrypoints.sessions, forebay.entrypoints.mcp.session_tools, forebay.adapters.flow.catalogue"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
