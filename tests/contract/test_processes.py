"""What every adapter of process control promises. A rig supplies the set-up, and plays the job's part."""

import json
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from forebay.adapters.memory.processes import MemoryProcesses, MemoryWorkspaces
from forebay.adapters.processes.local import LocalProcesses
from forebay.adapters.processes.slurm.commands import Resources, Slurm
from forebay.adapters.processes.slurm.executor import SlurmProcesses
from forebay.adapters.processes.workspace import FolderWorkspaces
from forebay.domain.errors import Code
from forebay.domain.jobs.attempt import Attempt, End, Outcome
from forebay.domain.jobs.job import Executor, Progress, Request
from forebay.domain.results.reader import Result
from forebay.entrypoints.settings import Settings
from support.platforms import on_linux
from support.site import Marks
from support.waiting import alive, until

LONG_S = 3600
ENVIRONMENT = Settings().environment_of_jobs() | {"PYTHONPATH": str(Path(__file__).parents[1])}
FORKS = pytest.param("fork", marks=on_linux("only Linux forks its jobs"))
SLURM = pytest.param("slurm", marks=on_linux("Slurm needs Linux"))
JOB = """
from support.samples import Hold, hold
hold(Hold(marks, daemon="ignore" if stubborn else "obey", ignore_sigterm=stubborn), context)
import json
result = json.loads(Path(marks, "result").read_text())
if "fault" in result:
    raise RuntimeError(result["fault"])
"""


class Rig(ExitStack):
    def prepare(self, stubborn=False):
        workspace = self.workspaces.of(Attempt("north", uuid.uuid4().hex, 1))
        workspace.prepare(self.request(workspace, stubborn), ())
        return workspace

    def running(self, limit_s=LONG_S, stubborn=False):
        workspace = self.prepare(stubborn)
        process = self.processes.start(workspace, "script", limit_s, LONG_S)
        self.callback(lambda: process.stop() or self.outcome(process))
        self.begin(workspace, stubborn)
        return workspace, process

    def outcome(self, process):
        return until(lambda: self.pass_time() or process.wait(0.05))


class MemoryRig(Rig):
    def __init__(self, local):
        super().__init__()
        self.now_s = 0
        self.workspaces = MemoryWorkspaces()
        self.processes = MemoryProcesses(self.workspaces, lambda: self.now_s, local)

    def request(self, workspace, stubborn):
        return Request(tool="script", arguments={})

    def begin(self, workspace, stubborn):
        job = self._job(workspace)
        job.stubborn = stubborn
        job.folder.log = b"holding\n"
        job.folder.progress = Progress(0.5, "half way")

    def pass_time(self):
        self.now_s += 1

    def finish(self, workspace, result):
        job = self._job(workspace)
        job.fail(result["fault"]) if "fault" in result else job.complete(result)

    def starts(self, workspace):
        return self.processes.starts[workspace.attempt.job_id]

    def alive(self, workspace):
        return self._job(workspace).alive

    def successor(self):
        return self.processes

    def _job(self, workspace):
        return self.processes.processes[workspace.attempt.job_id]


class RealRig(Rig):
    def __init__(self, root, make):
        super().__init__()
        self._root = root
        self._make = make
        self._marks = {}
        self._processes = {}
        (root / "jobs").mkdir()
        self.workspaces = FolderWorkspaces(root / "jobs", {"script": "support.samples:script"})
        self.processes = self.successor()

    def request(self, workspace, stubborn):
        marks = self._marks[workspace.attempt] = Marks(self._root / workspace.attempt.job_id)
        return Request(tool="script", arguments={"code": f"marks, stubborn = {str(marks.path)!r}, {stubborn}{JOB}"})

    def begin(self, workspace, stubborn):
        self._processes[workspace.attempt] = self._marks[workspace.attempt].processes()

    def pass_time(self):
        pass

    def finish(self, workspace, result):
        marks = self._marks[workspace.attempt]
        (marks.path / "result").write_text(json.dumps(result))
        marks.release()

    def starts(self, workspace):
        return self._marks[workspace.attempt].starts()

    def alive(self, workspace):
        return any(map(alive, self._processes[workspace.attempt]))

    def successor(self):
        """Another worker's adapter, which shares only the folders."""
        processes = self._make()
        self.callback(processes.close)
        return processes


@pytest.fixture(scope="module")
def slurm():
    from support.slurm import running_slurm

    with running_slurm() as cluster:
        yield cluster


@pytest.fixture(params=["memory", "memory cluster", FORKS, "spare", SLURM])
def rig(request, tmp_path):
    def on_slurm():
        return SlurmProcesses(
            Slurm(request.getfixturevalue("slurm").environment),
            environment=ENVIRONMENT,
            resources=lambda tool: Resources(),
            poll_s=0.2,
        )

    def locally():
        return LocalProcesses(ENVIRONMENT, forks=request.param == "fork")

    if request.param.startswith("memory"):
        made = MemoryRig(local=request.param == "memory")
    else:
        made = RealRig(tmp_path, on_slurm if request.param == "slurm" else locally)
    with made:
        yield made


def test_a_job_runs_once_and_its_result_is_there_when_its_processes_are_gone(rig):
    workspace, process = rig.running()
    assert process.wait(0.05) is None
    assert rig.alive(workspace)
    assert workspace.progress() == Progress(0.5, "half way")
    assert until(lambda: workspace.log(4)) == b"ing\n"
    rig.finish(workspace, {"value": [1.5, "é"]})
    assert rig.outcome(process) == Outcome(End.COMPLETED)
    assert rig.starts(workspace) == 1
    assert not rig.alive(workspace)
    assert workspace.clean(keep_output=True) is None
    assert Result(workspace.read_output).get("value") == [1.5, "é"]
    assert [left.attempt for left in rig.workspaces.existing()] == [workspace.attempt]
    assert workspace.remove() is None
    assert rig.workspaces.existing() == []


def test_a_job_that_fails_says_why(rig):
    workspace, process = rig.running()
    rig.finish(workspace, {"fault": "no convergence"})
    outcome = rig.outcome(process)
    assert outcome.end is End.FAILED
    assert outcome.problem.code is Code.CALCULATION_FAILED
    assert "no convergence" in outcome.problem.message
    assert not rig.alive(workspace)


@pytest.mark.parametrize("stubborn", [False, True], ids=["obedient", "stubborn"])
def test_a_stop_is_reported_only_when_every_descendant_is_gone(rig, stubborn):
    workspace, process = rig.running(stubborn=stubborn)
    process.stop()
    process.stop()
    assert rig.outcome(process) == Outcome(End.STOPPED)
    assert not rig.alive(workspace)


def test_a_stop_leaves_other_jobs_alone(rig):
    (_, stopped) = rig.running()
    (workspace, other) = rig.running()
    stopped.stop()
    rig.outcome(stopped)
    stopped.stop()
    rig.finish(workspace, {})
    assert rig.outcome(other).end is End.COMPLETED


def test_a_job_can_be_stopped_the_moment_it_is_started(rig):
    process = rig.processes.start(rig.prepare(), "script", LONG_S, LONG_S)
    process.stop()
    assert rig.outcome(process) == Outcome(End.STOPPED)


def test_the_execution_limit_stops_a_job_however_its_lease_is_renewed(rig):
    process = rig.processes.start(rig.prepare(), "script", 0.5, LONG_S)
    if process.executor is Executor.LOCAL:
        process.renew(LONG_S)
    assert rig.outcome(process) == Outcome(End.LIMIT_REACHED)


def test_an_outcome_does_not_change(rig):
    workspace, process = rig.running()
    rig.finish(workspace, {})
    outcome = rig.outcome(process)
    for late in (process.stop, process.wake):
        late()
        assert process.wait(0) == outcome


@pytest.mark.parametrize("rig", ["memory cluster", SLURM], indirect=True)
def test_a_cluster_job_that_has_begun_waits_for_nothing_and_knows_for_how_long_it_has_run(rig):
    _, process = rig.running()
    assert process.waiting() is None
    assert process.ran_s() >= 0


@pytest.mark.parametrize("rig", ["memory", FORKS, "spare"], indirect=True)
def test_a_local_job_is_stopped_when_its_lease_runs_out_unless_that_is_renewed(rig):
    renewed = rig.processes.start(rig.prepare(), "script", 1.5, lease_s=1)
    renewed.renew(LONG_S)
    neglected = rig.processes.start(rig.prepare(), "script", 1.5, lease_s=1)
    assert rig.outcome(neglected) == Outcome(End.LOST)
    assert rig.outcome(renewed) == Outcome(End.LIMIT_REACHED)


def test_waking_ends_a_wait_without_an_outcome(rig):
    _, process = rig.running()
    process.wake()
    assert process.wait(LONG_S / 2) is None


def test_the_next_worker_finds_a_result_that_nobody_collected(rig):
    workspace, _ = rig.running()
    rig.finish(workspace, {"value": 7})
    until(lambda: not rig.alive(workspace))
    assert rig.outcome(rig.successor().recover(workspace)) == Outcome(End.COMPLETED)
    assert Result(workspace.read_output).get("value") == 7
    assert rig.starts(workspace) == 1


def test_the_next_worker_can_stop_what_is_left_and_starts_nothing(rig):
    workspace, _ = rig.running()
    recovered = rig.successor().recover(workspace)
    recovered.stop()
    assert rig.outcome(recovered).end in (End.STOPPED, End.LOST)
    assert rig.starts(workspace) == 1
    assert not rig.alive(workspace)


def test_a_job_that_was_prepared_and_never_started_is_lost(rig):
    workspace = rig.prepare()
    assert rig.outcome(rig.successor().recover(workspace)).end is End.LOST
    assert rig.starts(workspace) == 0
