"""The rules of sessions, on the in-memory backend."""

from pathlib import Path

import attrs
import pytest

from forebay.adapters.memory.application import Fault, MemoryApplication, MemoryApplications
from forebay.domain.errors import Code, Effect, Failure
from forebay.domain.services.sessions.checkpoints import Checkpoints
from forebay.domain.sessions.connection import Connection, ConnectionState, Endpoint
from forebay.domain.sessions.records import NAME_LENGTH_MAX, ProcessId, Session
from forebay.domain.sessions.references import ObjectKind, ProjectObject, ProjectSnapshot
from support.failures import fails
from support.platforms import native, native_pattern
from support.sessions import ANN, new_service
from support.values import at


@pytest.fixture
def world():
    return MemoryApplications()


@pytest.fixture
def sessions(world, store):
    return new_service(world, store)


@pytest.fixture
def state(sessions, world):
    """A launched application with one case."""
    session_id = sessions.create("study").session_id
    sessions.launch(session_id)
    world.processes[0].add(ObjectKind.CASE)
    return sessions.inspect(session_id)


def connection_state(sessions, state):
    return sessions.connection(state.context.session_id).state


def raises(error):
    def callback(*_):
        raise error

    return callback


@pytest.mark.parametrize("stranger", [{"user": "bob"}, {"project": "south"}])
def test_another_s_session_is_not_found(sessions, state, stranger):
    theirs = attrs.evolve(sessions, owner=attrs.evolve(ANN, **stranger))
    assert theirs.list() == []
    for call in (theirs.get, theirs.inspect, theirs.launch, Checkpoints(theirs).list):
        with fails(Code.NOT_FOUND):
            call(state.context.session_id)
    with fails(Code.NOT_FOUND):
        theirs.close_project(state.context)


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
        return access.project.add(ObjectKind.VIEW)

    done = sessions.mutate_project(empty.context, change, lambda value, access: seen.append(access.objects))
    assert seen == [done.state.objects]
    assert list(done.state.objects.values()) == [done.value]


@pytest.mark.parametrize(
    ("error", "code", "effect", "after"),
    [
        (Failure(Code.INVALID_INPUT, "No."), Code.INVALID_INPUT, Effect.NOT_APPLIED, ConnectionState.READY),
        (Failure(Code.INVALID_INPUT, "No.", Effect.APPLIED), Code.INVALID_INPUT, Effect.APPLIED, ConnectionState.READY),
        (Failure(Code.INVALID_INPUT, "No.", Effect.UNKNOWN), Code.INVALID_INPUT, Effect.UNKNOWN, ConnectionState.LOST),
        (TimeoutError(), Code.BUSY, Effect.UNKNOWN, ConnectionState.LOST),
        (KeyError("bug"), Code.LOST_CONNECTION, Effect.UNKNOWN, ConnectionState.LOST),
    ],
)
def test_a_failed_change_reports_its_effect(sessions, state, error, code, effect, after):
    with fails(code, effect):
        sessions.mutate_project(state.context, raises(error))
    assert connection_state(sessions, state) is after
    if after is ConnectionState.READY:
        assert (sessions.inspect(state.context.session_id) == state) == (effect is Effect.NOT_APPLIED)


def test_a_failed_validation_claims_no_rollback(sessions, state):
    with fails(Code.INVALID_INPUT, Effect.APPLIED):
        sessions.mutate_project(state.context, lambda _: None, raises(Failure(Code.INVALID_INPUT, "Wrong.")))
    with fails(Code.STALE_REFERENCE):
        sessions.resolve_object(*state.objects)


def test_an_interrupted_mutation_retires_the_connection(sessions, state):
    with pytest.raises(KeyboardInterrupt):
        sessions.mutate_project(state.context, raises(KeyboardInterrupt()))
    assert connection_state(sessions, state) is ConnectionState.LOST


def test_access_leaves_references_valid_and_a_slow_read_leaves_the_connection(sessions, state):
    references = list(state.objects)
    assert sessions.access_objects(references, lambda access: access.objects) == state.objects
    with fails(Code.BUSY):
        sessions.access_objects(references, raises(TimeoutError()), read_only=True)
    assert sessions.inspect(state.context.session_id) == state
    with fails(Code.BUSY, Effect.UNKNOWN):
        sessions.access_objects(references, raises(TimeoutError()))
    assert connection_state(sessions, state) is ConnectionState.LOST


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
    assert sessions.terminate(session_id, attach_id, attached_too=True).state is ConnectionState.TERMINATED
    assert not world.processes[0].running


def test_the_connection_is_retired_even_if_its_channel_will_not_close(sessions, state, monkeypatch):
    monkeypatch.setattr("forebay.adapters.memory.application.MemoryApplication.release", raises(OSError()))
    with pytest.raises(OSError):  # noqa: PT011
        sessions.detach(state.context.session_id, state.context.connection_id)
    assert connection_state(sessions, state) is ConnectionState.DETACHED


def test_a_save_whose_observation_fails_sets_no_saved_path(sessions, state, world):
    world.processes[0].faults.extend([None, None, Fault.TIMEOUT_BEFORE])
    with fails(Code.BUSY, Effect.UNKNOWN, match="Attach to port 50051"):
        sessions.save_project(state.context, "a.rsp")
    assert sessions.attach(state.context.session_id, 50051).state.last_saved_path is None


def test_sessions_and_checkpoints_are_dated_and_listed_newest_first(sessions, store):
    store.clock = lambda: at(0)
    old = sessions.create("x" * NAME_LENGTH_MAX)
    checkpoints = Checkpoints(sessions)
    first = checkpoints.create(sessions.launch(old.session_id).state.context, "first")
    store.clock = lambda: at(1)
    new, second = sessions.create("new"), checkpoints.create(first.state.context, "second").value
    assert sessions.list() == [Session(new.session_id, "north", "ann", "new", at(1)), sessions.get(old.session_id)]
    assert checkpoints.list(old.session_id) == [second, first.value]
    assert (second.name, second.created_at) == ("second", at(1))
    assert second.path == native(f"/archive/checkpoints/{second.checkpoint_id}.rsp")
    for name in (" ", "x" * (NAME_LENGTH_MAX + 1)):
        with fails(Code.INVALID_ARGUMENT):
            sessions.create(name)


def test_a_checkpoint_is_protected_and_restored_by_its_own_id(sessions, state, world):
    checkpoints = Checkpoints(sessions)
    full = checkpoints.create(state.context, "full")
    empty = checkpoints.create(sessions.close_project(full.state.context).context, "empty")
    assert world.files.read_only == {Path(full.value.path), Path(empty.value.path)}
    assert world.processes[0].current_file.parent == Path("/archive/working")
    with fails(Code.NOT_FOUND, match="no checkpoint 'full'"):
        checkpoints.restore(empty.state.context, "full")
    assert checkpoints.restore(empty.state.context, full.value.checkpoint_id).snapshot == state.snapshot
    assert world.processes[0].current_file.parent == Path("/archive/working")


def test_a_project_with_a_damaged_grid_is_refused_before_the_project_is_given_up(sessions, state, world):
    world.files.write(Path("/a.rsp"), (ProjectObject(ObjectKind.CASE, 1, id=0, path="/A.EGRID"),))
    world.files.damaged.add(Path("/A.EGRID"))
    with fails(Code.INVALID_INPUT, match="damaged"):
        sessions.open_project(state.context, "a.rsp")
    assert "open" not in world.processes[0].received


def test_a_session_has_one_connection_until_its_application_is_gone(sessions, world):
    session_id = sessions.create("study").session_id
    with fails(Code.LOST_CONNECTION, match="has no connection"):
        sessions.detach(session_id, "any")
    first = sessions.launch(session_id)
    assert first.connection == Connection(first.state.context.connection_id, world.processes[0].endpoint, True)
    assert first.state.context.generation == 0
    with fails(Code.BUSY, match=f"port 50051. Use or close connection {first.connection.connection_id}"):
        sessions.launch(session_id)
    world.processes[0].running = False
    second = sessions.attach(session_id, world.start().endpoint.port)
    assert (second.connection.launched, world.processes[0].reserved) == (False, False)
    with fails(Code.STALE_REFERENCE, match="new connection"):
        sessions.close_project(first.state.context)
    closed = sessions.close_project(second.state.context)
    assert closed.context == attrs.evolve(second.state.context, generation=1)
    with fails(Code.STALE_REFERENCE, match="project has changed"):
        sessions.close_project(second.state.context)


@pytest.mark.parametrize("port", [-1, 0, 1, 65535, 65536])
def test_only_a_port_is_tried(sessions, port):
    with fails(Code.LOST_CONNECTION if port in (1, 65535) else Code.INVALID_ARGUMENT):
        sessions.attach(sessions.create("study").session_id, port)


def test_an_application_that_does_not_answer_is_let_go_and_a_launched_one_is_named(sessions, world, monkeypatch):
    session_id = sessions.create("study").session_id
    monkeypatch.setattr(MemoryApplication, "observe", raises(TimeoutError()))
    monkeypatch.setattr(MemoryApplication, "endpoint", Endpoint(50051, ProcessId(7, "now"), "memory", Path("/log")))
    with fails(Code.BUSY, Effect.UNKNOWN, match="process 7 on port 50051, with its log in .log.* did not answer"):
        sessions.launch(session_id)
    with fails(Code.BUSY):
        sessions.attach(session_id, 50051)
    assert (sessions.connection(session_id).state, world.processes[0].reserved) == (ConnectionState.LOST, False)


@pytest.mark.parametrize(
    ("end", "after", "words"),
    [
        ("crash", ConnectionState.LOST, "is lost. Attach to port 50051"),
        ("detach", ConnectionState.DETACHED, "is detached. Attach to port 50051"),
        ("shut down", ConnectionState.DETACHED, "is detached"),
        ("terminate", ConnectionState.TERMINATED, "has no connection"),
    ],
)
def test_a_connection_that_has_ended_says_how_and_sends_nothing(sessions, state, world, end, after, words):
    names, process = (state.context.session_id, state.context.connection_id), world.processes[0]
    if end == "crash":
        process.running = False
    elif end == "shut down":
        sessions.live_sessions.close()
    else:
        assert getattr(sessions, end)(*names).state is after
    received = list(process.received)
    for act in (lambda: sessions.terminate(*names), lambda: sessions.close_project(state.context)):
        with fails(Code.LOST_CONNECTION, match=words):
            act()
    assert (connection_state(sessions, state), process.reserved, process.received) == (after, False, received)
    assert sessions.detach(*names).state is (after if end == "terminate" else ConnectionState.DETACHED)


@pytest.mark.parametrize(
    ("faults", "code", "effect", "words"),
    [
        ([Fault.TIMEOUT_BEFORE], Code.BUSY, Effect.NOT_APPLIED, r"Try again when it is free\.$"),
        ([Fault.CRASH_BEFORE], Code.LOST_CONNECTION, Effect.NOT_APPLIED, r"the connection\. Attach to port 50051"),
        ([None, Fault.REFUSED], Code.INVALID_ARGUMENT, Effect.NOT_APPLIED, "refused to close"),
        ([None, Fault.TIMEOUT_AFTER], Code.BUSY, Effect.UNKNOWN, r"dialog\. The command may have taken effect"),
        ([None, Fault.CRASH_AFTER], Code.LOST_CONNECTION, Effect.UNKNOWN, "may have taken effect"),
        ([None, None, Fault.REFUSED], Code.INVALID_ARGUMENT, Effect.UNKNOWN, "refused to observe"),
    ],
)
def test_a_command_is_in_doubt_only_once_it_has_been_sent(sessions, state, world, faults, code, effect, words):
    world.processes[0].faults.extend(faults)
    with fails(code, effect, match=words):
        sessions.close_project(state.context)
    lost = effect is Effect.UNKNOWN or code is Code.LOST_CONNECTION
    assert connection_state(sessions, state) is (ConnectionState.LOST if lost else ConnectionState.READY)


def test_an_unanswered_request_to_exit_or_a_broken_validation_is_in_doubt(sessions, state, world):
    world.processes[0].faults.append(Fault.TIMEOUT_BEFORE)
    with fails(Code.BUSY, Effect.UNKNOWN):
        sessions.terminate(state.context.session_id, state.context.connection_id)
    context = sessions.attach(state.context.session_id, 50051).state.context
    with fails(Code.BUSY, Effect.UNKNOWN):
        sessions.mutate_project(context, lambda _: None, raises(TimeoutError()))


def test_a_read_that_breaks_says_why_and_leaves_the_connection(sessions, state):
    with fails(Code.UNAVAILABLE, match=r"failed: ValueError: No such X\.$"):
        sessions.access_objects(list(state.objects), raises(ValueError("No such X.")), read_only=True)
    with pytest.raises(KeyboardInterrupt):
        sessions.access_objects(list(state.objects), raises(KeyboardInterrupt()), read_only=True)
    assert sessions.inspect(state.context.session_id) == state


def test_access_gives_only_the_objects_named_and_only_by_references_that_were_issued(sessions, state, world):
    well = world.processes[0].add(ObjectKind.WELL)
    fresh = sessions.inspect(state.context.session_id)
    reference = fresh.find(ObjectKind.WELL, None)
    assert sessions.resolve_object(reference) == well
    assert sessions.access_objects([reference], lambda access: (access.state, access.objects)) == (
        fresh,
        {reference: well},
    )
    with fails(Code.STALE_REFERENCE, match="was not issued"):
        sessions.access_objects([reference, attrs.evolve(*state.objects, context=fresh.context)], None)
    with fails(Code.INVALID_ARGUMENT):
        sessions.access_objects([], None)
    with fails(Code.STALE_REFERENCE, Effect.APPLIED):
        sessions.access_objects([reference], lambda access: access.project.items.clear())


@pytest.mark.parametrize(("read_only", "effect"), [(True, Effect.NOT_APPLIED), (False, Effect.UNKNOWN)])
def test_a_failed_look_after_an_access_puts_only_a_change_in_doubt(sessions, state, world, read_only, effect):
    world.processes[0].faults.extend([None, Fault.TIMEOUT_BEFORE])
    with fails(Code.BUSY, effect):
        sessions.access_objects(list(state.objects), lambda _: None, read_only=read_only)


def test_objects_are_listed_by_kind_and_id_whatever_order_they_come_in():
    cases = [
        ProjectObject(ObjectKind.CASE, 9, "z", 0),
        ProjectObject(ObjectKind.CASE, 8, "a", 1),
        ProjectObject(ObjectKind.CASE, 7, "b", 2),
    ]
    wells = [
        ProjectObject(ObjectKind.WELL, 3, "A"),
        ProjectObject(ObjectKind.WELL, 1, "B"),
        ProjectObject(ObjectKind.WELL, 2, "B"),
    ]
    assert ProjectSnapshot(1, reversed(cases + wells)).items == (*cases, *wells)


def test_a_save_replaces_a_file_only_if_told_to_and_needs_a_folder(sessions, state, world):
    saved = sessions.save_project(state.context, "a.rsp")
    assert saved.last_saved_path == Path("/a.rsp")
    assert sessions.inspect(state.context.session_id) == saved
    for path, words in (("a.rsp", "exists"), ("/", "existing folder"), ("none/a.rsp", "existing folder")):
        with fails(Code.INVALID_ARGUMENT, match=words):
            sessions.save_project(saved.context, path)
    saved = sessions.save_project(saved.context, "a.rsp", overwrite=True)
    world.processes[0].saves_nothing = True
    with fails(Code.LOST_CONNECTION, Effect.UNKNOWN, match=native_pattern("/a.rsp is missing, unchanged")):
        sessions.save_project(saved.context, "a.rsp", overwrite=True)


def test_a_project_that_was_edited_during_its_save_does_not_count_as_saved(sessions, state, monkeypatch):
    def save_and_edit(application, path, save=MemoryApplication.save_project):
        save(application, path)
        application.process.add(ObjectKind.WELL)

    monkeypatch.setattr(MemoryApplication, "save_project", save_and_edit)
    assert sessions.save_project(state.context, "a.rsp").last_saved_path is None


def test_a_file_that_is_no_project_is_refused_before_the_project_is_given_up(sessions, state, world):
    world.files.write(Path("/grid"), None)
    for path, code in (("grid", Code.INVALID_INPUT), ("none", Code.NOT_FOUND)):
        with fails(code, match=native_pattern(f"/{path}")):
            sessions.open_project(state.context, path)
    assert sessions.inspect(state.context.session_id) == state


def test_an_empty_project_with_a_new_root_is_a_rejected_file(sessions, state, world, monkeypatch):
    def with_a_root_for_each_opening(application, observe=MemoryApplication.observe):
        root = application.process.executed.count("open")
        return attrs.evolve(observe(application), snapshot=ProjectSnapshot(root, application.process.items))

    world.files.write(Path("/empty.rsp"), ())
    world.files.write(Path("/full.rsp"), state.snapshot.items)
    emptied = sessions.open_project(state.context, "empty.rsp")
    monkeypatch.setattr(MemoryApplication, "observe", with_a_root_for_each_opening)
    full = sessions.open_project(emptied.context, "full.rsp")
    with fails(Code.INVALID_INPUT, Effect.APPLIED, match="now empty"):
        sessions.open_project(full.context, "empty.rsp")


def test_a_confined_owner_reaches_its_folder_and_archive_and_nothing_else(sessions):
    free = attrs.evolve(sessions, owner=attrs.evolve(ANN, folder=Path("/north")))
    confined = attrs.evolve(free, owner=attrs.evolve(free.owner, confined=True))
    assert [confined.locate("a"), confined.locate_in_use("/archive/a")] == [Path("/north/a"), Path("/archive/a")]
    assert free.locate("/northern/a") == Path("/northern/a")
    with fails(Code.FORBIDDEN):
        confined.locate("/northern/a")


def test_a_launch_bars_others_from_that_process_alone(world, store):
    ann = new_service(world, store, attrs.evolve(ANN, confined=True))
    elsewhere = attrs.evolve(ann, owner=attrs.evolve(ann.owner, project="south"))
    mine = ann.create("mine").session_id
    for session_id in (mine, ann.create("another").session_id):
        ann.launch(session_id)
    ann.live_sessions.close()
    with fails(Code.FORBIDDEN):
        elsewhere.attach(elsewhere.create("hers").session_id, 50051)
    assert ann.attach(mine, 50051).connection.state is ConnectionState.READY
    world.processes[0].running = False
    for port in [world.start().endpoint.port for _ in range(2)]:
        for service in (elsewhere, ann):
            assert service.attach(service.create("shared").session_id, port).connection.endpoint.port == port
            service.live_sessions.close()


def test_each_session_has_its_own_connection_and_remembers_its_port(sessions, state):
    other = sessions.create("other").session_id

    def meanwhile(_):
        return sessions.launch(other).connection

    assert sessions.mutate_project(state.context, meanwhile).value == sessions.connection(other)
    assert [sessions.get(one).last_port for one in (state.context.session_id, other)] == [50051, 50052]
