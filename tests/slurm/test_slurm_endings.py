"""Endings that a cluster without cgroups or a network file system cannot produce. Slurm's answers are made up here."""

import subprocess
from types import SimpleNamespace

import pytest

from forebay.adapters.processes import job_folder, ledger
from forebay.adapters.processes.slurm import polling
from forebay.adapters.processes.slurm.batch_folder import BatchFolder
from forebay.adapters.processes.slurm.commands import ListedJob, Slurm
from forebay.adapters.processes.slurm.job import SlurmJob, Timeouts
from forebay.adapters.processes.workspace import FolderWorkspaces
from forebay.domain.jobs.attempt import Attempt, End, Outcome

KILLED = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2027-01-01T00:00:00{} ***"


@pytest.fixture
def workspace(tmp_path):
    """Of a job that has begun."""
    made = FolderWorkspaces(tmp_path, {}).of(Attempt("north", "1", 1))
    made.path.mkdir()
    for name in ("slurm.sent", "begun"):
        (made.path / name).touch()
    return made


def follow(workspace):
    return SlurmJob(workspace, Timeouts(guard_s=0, first_reason_s=0), lambda: None)


def told(job, *states):
    job.advance(None, [ListedJob("7", state, "None") for state in states if state])
    return job.wait(0)


def finish(workspace):
    job_folder.write_outcome(workspace.path, Outcome(End.COMPLETED))
    (workspace.path / "ended").touch()


@pytest.mark.parametrize(
    ("state", "output", "end", "words"),
    [
        ("OUT_OF_MEMORY", "", End.FAILED, "out of memory"),
        ("PREEMPTED", "", End.LOST, "preempted"),
        ("BOOT_FAIL", "", End.LOST, "failed to boot"),
        ("DEADLINE", "", End.LIMIT_REACHED, "deadline"),
        (None, "slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.batch.", End.FAILED, "out of memory"),
        (None, "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.", End.FAILED, "out of memory"),
        (None, KILLED.format(" DUE TO TIME LIMIT"), End.LIMIT_REACHED, "time limit"),
        (None, KILLED.format(" DUE TO PREEMPTION"), End.LOST, "preempted"),
        (None, KILLED.format(" DUE TO NODE FAILURE"), End.LOST, "node failure"),
        (None, KILLED.format(" DUE TO TASK FAILURE"), End.FAILED, "tasks failed"),
        ("CANCELLED", KILLED.format(" DUE TO TASK FAILURE"), End.FAILED, "tasks failed"),
        (None, KILLED.format(""), End.STOPPED, "scancel"),
        (None, KILLED.format(" DUE to SIGNAL Terminated"), End.STOPPED, "scancel"),
    ],
)
def test_what_slurm_did_counts_over_what_the_job_reported(workspace, state, output, end, words):
    (workspace.path / "slurm.out").write_text(output)
    finish(workspace)
    outcome = told(follow(workspace), state)
    assert outcome.end is end
    assert words in outcome.problem.message


def test_a_result_that_the_file_system_shows_late_is_waited_for(workspace):
    job = follow(workspace)
    assert told(job, "COMPLETED") is None
    finish(workspace)
    assert told(job, "COMPLETED") == Outcome(End.COMPLETED)


@pytest.mark.parametrize("state", ["SUSPENDED", "COMPLETING", "A_STATE_OF_A_LATER_RELEASE"])
def test_a_job_is_not_over_while_slurm_may_hold_its_processes(workspace, state):
    finish(workspace)
    assert told(follow(workspace), state) is None


def test_a_cause_that_is_new_to_forebay_is_quoted_and_not_taken_for_scancel(workspace):
    (workspace.path / "slurm.out").write_text(KILLED.format(" DUE TO SOMETHING NEW"))
    outcome = told(follow(workspace), None)
    assert outcome.end is End.LOST
    assert "SOMETHING NEW" in outcome.problem.message


def test_a_job_that_another_cluster_of_a_federation_runs_ends_when_it_ends_there(workspace):
    job = follow(workspace)
    assert told(job, "REVOKED") is None
    finish(workspace)
    assert told(job, "REVOKED", "COMPLETING") is None
    assert told(job, "REVOKED", "COMPLETED") == Outcome(End.COMPLETED)


def test_a_revoked_record_alone_does_not_hold_up_a_job_whose_guard_has_finished(workspace):
    finish(workspace)
    assert told(follow(workspace), "REVOKED") == Outcome(End.COMPLETED)


@pytest.mark.parametrize(
    ("reason", "hopeless"),
    [
        ("QOSMaxCpuPerJobLimit", True),
        ("QOSMaxMemoryPerJob", True),
        ("AssocMaxCpuPerJobLimit", True),
        ("QOSMaxWallDurationPerJobLimit", True),
        ("QOSMinCpuNotSatisfied", True),
        ("PartitionConfig", True),
        ("PartitionNodeLimit", True),
        ("QOSMaxCpuPerUserLimit", False),
        ("QOSMaxJobsPerUserLimit", False),
        ("AssocGrpCpuLimit", False),
        ("PartitionDown", False),
        ("Resources", False),
    ],
)
def test_a_job_is_given_up_only_if_no_wait_would_let_it_start(workspace, reason, hopeless):
    (workspace.path / "begun").unlink()
    cancelled = []
    job = follow(workspace)
    job.advance(SimpleNamespace(cancel=cancelled.append), [ListedJob("7", "PENDING", reason)])
    assert bool(cancelled) is hopeless
    assert (reason in told(job, "CANCELLED").problem.message) is hopeless


def test_the_reason_that_slurm_gives_a_new_job_for_any_trouble_with_its_partition_is_not_final(workspace):
    (workspace.path / "begun").unlink()
    job = SlurmJob(workspace, Timeouts(), lambda: None)
    job.advance(None, [ListedJob("7", "PENDING", "PartitionConfig")])
    assert job.waiting().message == "Waiting in Slurm as job 7: PartitionConfig."
    assert not (workspace.path / "begun").exists()


def test_the_cluster_and_the_token_reach_slurms_commands_and_the_token_never_reaches_the_job(tmp_path):
    squeue = tmp_path / "squeue"
    squeue.write_text('#!/bin/sh\necho "CLUSTER: far"; echo "name|7|$SLURM_CLUSTERS|$SLURM_JWT$SQUEUE_STATES"')
    squeue.chmod(0o755)
    environment = {"PATH": str(tmp_path), "SLURM_CLUSTERS": "far", "SLURM_JWT": "token", "SQUEUE_STATES": "R"}
    assert Slurm(environment).jobs(["name"]) == {"name": [ListedJob("7", "far", "token")]}
    folder = BatchFolder(tmp_path)
    folder.prepare(["/usr/bin/env"], {}, [])
    seen_by_job = subprocess.check_output(["/bin/sh", folder.script], env=environment, text=True)
    assert "SLURM_CLUSTERS=far" in seen_by_job
    assert "SLURM_JWT" not in seen_by_job


def test_the_next_worker_knows_an_ending_without_asking_slurm(workspace):
    outcome = told(follow(workspace), "NODE_FAIL")
    assert outcome.end is End.LOST
    assert follow(workspace).wait(0) == outcome


def test_a_path_that_the_node_cannot_remove_fails_the_clean_up_until_its_line_is_deleted(workspace, tmp_path):
    stuck, removed = tmp_path / ("x" * 300), tmp_path / "removed"  # Too long a name, so that even root is refused.
    for path in (stuck, removed):
        ledger.add_path(workspace.path, path)
    ledger.release_local_paths(workspace.path)
    removed.touch()  # A stranger's, from now on.
    assert f"{stuck} could not be removed" in workspace.clean(keep_output=True)
    file = workspace.path / "ledger"
    file.write_text("".join(line for line in file.read_text().splitlines(keepends=True) if stuck.name not in line))
    assert workspace.clean(keep_output=True) is None
    assert removed.exists()


def test_jobs_that_end_all_the_time_get_a_few_quick_polls_and_then_little_over_the_regular_ones(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(polling, "time", SimpleNamespace(monotonic=lambda: clock.now))
    schedule = polling.PollSchedule(2)

    def polls_in(seconds, hurried):
        polls = 0
        for _ in range(seconds * 4):
            clock.now += 0.25
            if hurried:
                schedule.hurry()
            if schedule.take_turn():
                schedule.polled()
                polls += 1
        return polls

    assert polls_in(2, hurried=True) == 8
    assert 55 <= polls_in(100, hurried=True) <= 63
    assert polls_in(100, hurried=False) == 50
    assert polls_in(2, hurried=True) == 8
