"""Cases and views, over a toolkit that holds two small grids."""

import threading
import uuid
from pathlib import Path

import attrs
import pytest

from forebay.adapters.memory.application import MemoryApplications
from forebay.domain.errors import Code, Effect, Failure
from forebay.domain.results.reader import Result
from forebay.domain.results.writer import pack
from forebay.domain.services.sessions.cases import Cases
from forebay.domain.services.sessions.live import LiveSessions
from forebay.domain.services.sessions.service import Sessions
from forebay.domain.sessions.camera import Box
from forebay.domain.sessions.cases import Contents, Shown, Statistics, Vector, known_name, known_names, known_step
from forebay.domain.sessions.records import Owner
from forebay.domain.sessions.references import ObjectKind, ProjectObject
from support.failures import fails
from support.platforms import native, native_pattern
from support.values import at

DATES = [at(0), at(1), at(2)]
BOX = Box((0, 0, 2000), (500, 400, 2020))
STATIC, DYNAMIC = "STATIC_NATIVE", "DYNAMIC_NATIVE"
CELLS = {("SOIL", DYNAMIC): [0.9, 0.8, 0.7], ("PORO", STATIC): [0.25]}  # One cell's value at each step.


class FakeBackend:
    """Like ResInsight, it numbers cases and views apart, and finds them by number."""

    def __init__(self):
        self.shown = {}  # By view id: the property and the step.
        self.cameras = {}
        self.dropped = []
        self.summaries = {Path("/north/A.EGRID"): {"FOPT": (DATES, [0, 5, 9]), "FGOR": (DATES, [1, 1, 1])}}

    def add(self, project, kind, **details):
        number = sum(item.kind is kind for item in project.items)
        project.items.append(ProjectObject(kind, 100 + len(project.items), id=number, **details))
        return number

    def find(self, project, kind, number):
        (item,) = (item for item in project.items if (item.kind, item.id) == (kind, number))
        return item

    def view(self, project, case_id, view_id):
        assert (
            self.find(project, ObjectKind.VIEW, view_id).case_address
            == self.find(project, ObjectKind.CASE, case_id).address
        )
        return self.shown.setdefault(view_id, {})

    def load_case(self, project, path):
        return self.add(project, ObjectKind.CASE, path=str(path))

    def create_view(self, project, case_id):
        return self.add(project, ObjectKind.VIEW, case_address=self.find(project, ObjectKind.CASE, case_id).address)

    def drop_summary(self, summary):
        self.dropped.append(summary)

    def has_windows(self, project):
        return True

    def box(self, project, case_id):
        return BOX

    def whole_box(self, grid):
        return None

    def camera(self, project, view_id):
        return self.cameras[view_id]

    def set_camera(self, project, view_id, camera, restyle=False):
        self.cameras[view_id] = camera

    def time_steps(self, project, case_id):
        return self.find(project, ObjectKind.CASE, case_id) and DATES

    def properties(self, project, case_id):
        return self.find(project, ObjectKind.CASE, case_id) and dict(list(CELLS))

    def set_property(self, project, view, kind, name):
        assert view in project.items
        self.shown.setdefault(view.id, {})["cells"] = CELLS[name, kind]

    def set_time_step(self, project, case_id, view_id, step):
        self.view(project, case_id, view_id)["date"] = DATES[step]

    def picture(self, project, case_id, view_id, width, height):
        return self.view(project, case_id, view_id), width, height

    def statistics(self, project, case_id, kind, name, step):
        return self.find(project, ObjectKind.CASE, case_id) and Statistics(1, 0, mean=CELLS[name, kind][step])

    def summary_case(self, project, grid):
        return self.summaries.get(grid) if any(item.path == str(grid) for item in project.items) else None

    def vector_names(self, summary):
        return list(summary)

    def vector(self, summary, name):
        return summary[name]


@pytest.fixture
def world():
    world = MemoryApplications()
    for name in ("north/A.EGRID", "north/b.grdecl", "north/A.DATA", "south/C.EGRID"):
        world.files.write(Path("/", name), None)
    return world


@pytest.fixture
def cases(world, store):
    live_sessions = LiveSessions(world, world.files, lambda: uuid.uuid4().hex, threading.Lock)
    owner = Owner("north", "ann", Path("/north"), Path("/archive"), confined=True)
    return Cases(Sessions(live_sessions, owner, store, store), FakeBackend())


@pytest.fixture
def empty(cases):
    return cases.sessions.launch(cases.sessions.create("study").session_id).state.context


@pytest.fixture
def case(cases, empty):
    """The second of two."""
    return cases.load(cases.load(empty, "b.grdecl").state.context, "A.EGRID").value


@pytest.fixture
def view(cases, case):
    return cases.create_view(case).value


def refuse(*_):
    raise Failure(Code.INVALID_INPUT, "No.")


def test_a_new_case_or_view_comes_with_its_reference_and_the_new_state(cases, empty):
    loaded = cases.load(empty, "A.EGRID")
    case = loaded.state.resolve(loaded.value, ObjectKind.CASE)
    made = cases.create_view(loaded.value)
    assert (case.path, made.state) == (native("/north/A.EGRID"), cases.sessions.inspect(empty.session_id))
    assert made.state.case_of(made.state.resolve(made.value, ObjectKind.VIEW)) == case
    with fails(Code.STALE_REFERENCE):
        cases.create_view(loaded.value)


@pytest.mark.parametrize(
    ("path", "code", "words"),
    [
        ("A.DATA", Code.INVALID_ARGUMENT, r"A.DATA is not a grid file \(.EGRID, .GRID, "),
        ("none.EGRID", Code.NOT_FOUND, native_pattern("/north/none.EGRID")),
        ("/south/C.EGRID", Code.FORBIDDEN, "outside the project folder"),
    ],
)
def test_only_a_grid_within_reach_is_loaded(cases, empty, world, path, code, words):
    with fails(code, match=words):
        cases.load(empty, path)
    assert world.processes[0].items == []


def test_a_case_that_is_reported_but_not_listed_has_an_unknown_effect(cases, empty):
    cases.backend.load_case = lambda *_: 7
    with fails(Code.LOST_CONNECTION, Effect.UNKNOWN, match="new case 7"):
        cases.load(empty, "A.EGRID")


def test_a_case_is_no_view_and_a_view_no_case(cases, view):
    case = cases.sessions.inspect(view.context.session_id).find(ObjectKind.CASE, 1)
    for act in (cases.picture, lambda reference: cases.set_view(reference, "SOIL")):
        with fails(Code.INVALID_ARGUMENT, match="names a case. Give that of a view"):
            act(case)
    for act in (
        cases.contents,
        cases.create_view,
        lambda reference: cases.statistics(reference, "SOIL"),
        lambda reference: cases.vector(reference, "FOPT"),
    ):
        with fails(Code.INVALID_ARGUMENT, match="names a view. Give that of a case"):
            act(view)


@pytest.mark.parametrize(
    ("items", "code"),
    [
        ([ProjectObject(ObjectKind.VIEW, 2, id=0), ProjectObject(ObjectKind.CASE, 1, id=0)], Code.INVALID_ARGUMENT),
        (
            [ProjectObject(ObjectKind.VIEW, 2, id=0, case_address=1), ProjectObject(ObjectKind.CASE, 1)],
            Code.INVALID_ARGUMENT,
        ),
        (
            [
                ProjectObject(ObjectKind.VIEW, 2, id=0, case_address=1),
                ProjectObject(ObjectKind.CASE, 1, id=0, path="/south/C.EGRID"),
            ],
            Code.FORBIDDEN,
        ),
    ],
)
def test_a_view_of_no_grid_or_of_one_out_of_reach_is_not_drawn(cases, empty, world, items, code):
    world.processes[0].items = items
    with fails(code):
        cases.picture(cases.sessions.inspect(empty.session_id).find(ObjectKind.VIEW, 0))


def test_contents_are_sorted_and_a_case_may_have_no_summary(cases, case):
    assert cases.contents(case) == Contents(DATES, ["PORO", "SOIL"], ["FGOR", "FOPT"], BOX)
    other = cases.sessions.inspect(case.context.session_id).find(ObjectKind.CASE, 0)
    assert cases.contents(other).vectors == []
    with fails(Code.NOT_FOUND, match="Put b.SMSPEC"):
        cases.vector(other, "FOPT")


def test_a_view_changes_only_in_what_is_given_and_keeps_its_reference(cases, view):
    assert cases.set_view(view, time_step=0) == Shown(None, 0, DATES[0])
    assert cases.picture(view) == ({"date": DATES[0]}, 1024, 768)
    assert cases.set_view(view, "poro") == Shown("PORO", None, None)
    assert cases.picture(view, 30, 20) == ({"date": DATES[0], "cells": [0.25]}, 30, 20)
    assert cases.set_view(view, "SOIL", -1) == Shown("SOIL", 2, DATES[2])
    assert cases.picture(view)[0] == {"date": DATES[2], "cells": [0.9, 0.8, 0.7]}


@pytest.mark.parametrize(
    ("given", "code", "words"),
    [
        ((), Code.INVALID_ARGUMENT, "or a z_scale"),
        (("SWAT", 1), Code.NOT_FOUND, "no cell property 'SWAT'"),
        (("SOIL", 3), Code.INVALID_ARGUMENT, "no time step 3. Give 0 to 2,"),
    ],
)
def test_a_wrong_choice_changes_nothing_in_the_view(cases, view, given, code, words):
    with fails(code, match=words):
        cases.set_view(view, *given)
    assert cases.backend.shown == {}


@pytest.mark.parametrize(("step", "effect"), [(None, Effect.NOT_APPLIED), (1, Effect.APPLIED)])
def test_a_view_that_is_half_changed_says_so(cases, view, step, effect):
    cases.backend.set_property = refuse
    with fails(Code.INVALID_INPUT, effect, match="No."):
        cases.set_view(view, "SOIL", step)


def test_a_read_that_times_out_has_changed_nothing(cases, case):
    def slow(*_):
        raise TimeoutError

    cases.backend.time_steps = slow
    with fails(Code.BUSY, match="Try again"):
        cases.contents(case)


@pytest.mark.parametrize(
    ("given", "selected", "mean"),
    [
        (("soil",), ("SOIL", 2, DATES[2]), 0.7),
        (("SOIL", 0), ("SOIL", 0, DATES[0]), 0.9),
        (("PORO", 2), ("PORO", None, None), 0.25),
    ],
)
def test_statistics_are_of_the_last_step_unless_told_and_a_static_property_has_none(cases, case, given, selected, mean):
    chosen, statistics = cases.statistics(case, *given)
    assert (attrs.astuple(chosen), statistics.mean) == (selected, mean)
    with fails(Code.NOT_FOUND, match="no cell property 'SWAT'"):
        cases.statistics(case, "SWAT")


def test_a_vector_is_given_only_with_a_value_for_each_date(cases, case):
    assert cases.vector(case, " fopt") == Vector("FOPT", DATES, [0, 5, 9])
    with fails(Code.NOT_FOUND, match="no summary vector 'fopr'. The nearest names are FOPT, FGOR."):
        cases.vector(case, "fopr")
    for dates, values in ((DATES, [0, 5]), ([], [])):
        cases.backend.summaries[Path("/north/A.EGRID")]["FOPT"] = dates, values
        with fails(Code.INVALID_INPUT, match=f"{len(values)} values of FOPT for {len(dates)} dates"):
            cases.vector(case, "FOPT")


def test_a_name_is_guessed_only_where_there_is_one_like_it():
    assert known_name("Wbhp", ["WBHP", "Wbhp"], "vector") == "Wbhp"
    with fails(Code.NOT_FOUND, match="are WBHP, Wbhp"):
        known_name("wbhp", ["Wbhp", "WBHP"], "vector")
    with fails(Code.NOT_FOUND, match=r"are (W\d+, ){11}W\d+\.$"):
        known_name("other", [f"W{number}" for number in range(99)], "vector")
    with fails(Code.NOT_FOUND, match="none at all"):
        known_name("any", [], "vector")


def test_steps_count_from_either_end():
    assert [known_step(step, 3) for step in range(-3, 3)] == [0, 1, 2] * 2
    for step, count, words in ((-4, 3, "0 to 2"), (3, 3, "0 to 2"), (0, 0, "none at all")):
        with fails(Code.INVALID_ARGUMENT, match=words):
            known_step(step, count)


def test_a_jobs_output_is_copied_to_the_archive_once_and_loaded_from_there(cases, empty):
    root = pack({}, {"RUN.EGRID": {"bytes": 0}}, None)
    first = cases.load_output(empty, "job1", lambda: Result(lambda blob, offset, length: root))
    assert first.state.objects[first.value].path == native("/archive/cases/job1/RUN.EGRID")
    again = cases.load_output(first.state.context, "job1", lambda: pytest.fail("The result may have expired by now."))
    assert again.state.objects[again.value].path == native("/archive/cases/job1/RUN.EGRID")


@pytest.mark.parametrize("old", [False, True])
def test_a_loaded_summary_is_dropped_unless_its_files_are_older_than_the_application(cases, case, world, old):
    if old:
        world.files.old.add(Path("/north/A.EGRID"))
    cases.load(case.context, "A.EGRID")
    assert len(cases.backend.dropped) == (not old)


def test_a_load_that_fails_after_dropping_a_summary_says_so(cases, case):
    cases.backend.load_case = refuse
    with fails(Code.INVALID_INPUT, Effect.APPLIED):
        cases.load(case.context, "A.EGRID")


def test_cases_that_share_an_id_are_not_mistaken_for_each_other(cases, empty, world):
    def statistics_case(address):
        world.processes[0].items.append(ProjectObject(ObjectKind.CASE, address, id=-1))
        return cases.sessions.inspect(empty.session_id).find(ObjectKind.CASE, -1)

    assert cases.statistics(statistics_case(1), "PORO")[1].mean == 0.25
    with fails(Code.INVALID_ARGUMENT, match="Several cases have the id -1"):
        cases.statistics(statistics_case(2), "PORO")


def test_a_plot_takes_each_vector_once_and_not_too_many():
    known = ["FOPR", "WBHP:B", "WBHP:A", *(f"BPR:{number}" for number in range(21))]
    assert known_names(["wbhp:*", "fopr", "WBHP:A"], known) == ["WBHP:A", "WBHP:B", "FOPR"]
    for patterns in ([], ["BPR:*"]):
        with fails(Code.INVALID_ARGUMENT, match="1 to 20"):
            known_names(patterns, known)
