"""What a job finds in its folder and leaves there, with the runner as a program of its own."""

import errno
import json
import subprocess
import sys

import attrs
import pytest

from forebay.adapters.processes import job_folder
from forebay.adapters.processes.local import LocalProcesses
from forebay.adapters.processes.program import Program
from forebay.adapters.processes.workspace import FolderWorkspaces
from forebay.domain.errors import Code
from forebay.domain.jobs.attempt import Attempt, End, Outcome
from forebay.domain.jobs.job import Request
from forebay.domain.results.blobs import ROOT, in_partial
from forebay.domain.results.reader import Result
from forebay.domain.results.writer import pack
from forebay.domain.writes import hashed
from support.failures import fails
from support.platforms import with_links

PRINT_AND_RUIN = "import sys; print(open(sys.argv[1]).read(), end=''); open(sys.argv[1], 'w').write('ruined')"
SAVE_IN_PLACE = Program((sys.executable, "-c", PRINT_AND_RUIN, "{model}"), {"model": "file"})


@pytest.fixture
def workspace(tmp_path):
    return FolderWorkspaces(tmp_path, {"save": SAVE_IN_PLACE}).of(Attempt("north", "1", 1))


def run(workspace):
    subprocess.run([sys.executable, "-m", "forebay.adapters.processes.runner", workspace.path], check=True)
    return job_folder.read_outcome(workspace.path)


def prepare_with_a_file_too_big_for_the_store(workspace, original):
    original.write_text("model")
    file = attrs.evolve(hashed(str(original), [b"model"]), kept=False)
    workspace.prepare(Request(tool="save", arguments={"model": str(original)}, inputs=(file,)), [(file, ())])


def write_task_as_release_0_1_0_did(workspace, function):
    (workspace.path / "scratch").mkdir(parents=True)
    task = {"recipe": function, "arguments": {"value": 7}, "inputs": []}
    (workspace.path / "task.json").write_text(json.dumps(task))


@pytest.mark.parametrize("linked_by_an_earlier_release", [False, pytest.param(True, marks=with_links)])
def test_a_program_that_saves_in_place_never_touches_the_users_file(workspace, tmp_path, linked_by_an_earlier_release):
    original = tmp_path / "model.txt"
    prepare_with_a_file_too_big_for_the_store(workspace, original)
    if linked_by_an_earlier_release:
        (link,) = job_folder.input_copies(workspace.path, [hashed(str(original), [])]).values()
        link.parent.mkdir(parents=True)
        link.symlink_to(original)
    assert run(workspace) == Outcome(End.COMPLETED)
    assert Result(workspace.read_output).get("stdout") == "model"
    assert original.read_text() == "model"


@with_links
@pytest.mark.parametrize("status", [0, 1])
def test_a_team_members_program_keeps_nothing_through_a_link_out_of_its_folder_or_too_deep_in_it(tmp_path, status):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/secret").write_text("not theirs")
    links = f"ln -s {tmp_path}/other/secret file; ln -s {tmp_path}/other folder; ln -s folder/secret chain"
    program = Program(("sh", "-c", f"{links}; mkdir -p {'d/' * 150}; echo 1 > own; exit {status}"), {})
    workspace = FolderWorkspaces(tmp_path, {"link": program}).of(Attempt("north", "1", 1))
    workspace.prepare(Request(tool="link", arguments={}), [])
    run(workspace)
    result = Result(workspace.read_output)
    if status:
        assert workspace.gather_partial(lambda: None)
        result = Result(lambda blob, *part: workspace.read_output(in_partial(blob), *part))
    assert result.files() == ["own"]
    assert "(4 in all)" in result.get("warnings")[-1]
    assert result.get("warnings")[-1].endswith("chain, file, folder")


def test_a_job_fails_if_a_file_that_was_too_big_for_the_store_is_gone(workspace, tmp_path):
    prepare_with_a_file_too_big_for_the_store(workspace, tmp_path / "model.txt")
    (tmp_path / "model.txt").unlink()
    assert run(workspace).problem.code is Code.INPUT_CHANGED


def test_a_task_that_release_0_1_0_wrote_still_runs(workspace, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "tests"))
    write_task_as_release_0_1_0_did(workspace, "support.samples:echo")
    assert run(workspace) == Outcome(End.COMPLETED)
    assert Result(workspace.read_output).get("value") == 7


def test_a_task_for_a_built_in_module_that_has_moved_says_that_it_never_ran(workspace):
    write_task_as_release_0_1_0_did(workspace, "forebay.adapters.water.moved_away:run")
    problem = run(workspace).problem
    assert problem.code is Code.START_FAILED
    assert "upgraded" in problem.message


def test_a_small_result_that_release_0_1_0_left_is_read(workspace):
    root = pack({"value": 7}, {}, None)
    workspace.path.mkdir()
    (workspace.path / "output").write_bytes(root)
    assert Result(workspace.read_output).get("value") == 7
    assert list(workspace.output()) == [(ROOT, 0, root)]


def test_a_tool_that_the_worker_lacks_is_not_the_calculations_fault(workspace):
    with fails(Code.START_FAILED, match="no tool other"):
        workspace.prepare(Request(tool="other", arguments={}), ())


def test_a_failed_fork_is_not_the_calculations_fault(workspace, monkeypatch):
    def refuse(*_, **__):
        raise BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(subprocess, "Popen", refuse)
    with fails(Code.START_FAILED, match="never ran"):
        LocalProcesses({}).start(workspace, "save", 60, 60)
