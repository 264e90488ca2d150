"""Jobs that need more of a cluster than one task on one node, and nodes that are cut off."""

import json
import subprocess
import sys

import psutil
import pytest

from support.namespaces import Network
from support.site import FOREBAY
from support.slurm import NODES
from support.waiting import alive, until


def declare_script(site, script, resources, *before):
    command = json.dumps([*before, "sh", "-c", script])
    site.declare(f"[calculations.spread]\ncommand = {command}\n{resources}\n")


def of_job(slurm, job_id):
    """The processes that a job has on any node."""
    number, found = slurm.id_of(job_id), []
    for process in (process for node in NODES for process in slurm.network.processes(node)):
        try:
            found += [process] if process.environ().get("SLURM_JOB_ID") == number else []
        except psutil.Error:
            continue
    return found


def test_a_calculation_gets_its_tasks_on_its_nodes_with_their_cores(site):
    declare_script(site, "echo $(hostname) $SLURM_CPUS_ON_NODE", "slurm_nodes = 3\nslurm_tasks = 6\ncpus = 4", "srun")
    site.worker()
    client = site.local_client()
    lines = client.read(client.run("spread"), "/stdout").splitlines()
    assert sorted(lines) == sorted(f"{node} 8" for node in NODES * 2)


def test_a_calculation_gets_its_gpus_and_no_other_does(site):
    script = "echo $(hostname) $CUDA_VISIBLE_DEVICES"
    declare_script(site, script, 'slurm_gpus = 2\nslurm_gpu_type = "fake"')
    site.declare('[calculations.greedy]\ncommand = ["true"]\nslurm_gpus = 3\n')
    site.worker()
    client = site.local_client()
    plain = client.submit("script", code="result = {'gpus': os.environ.get('SLURM_JOB_GPUS')}")
    assert client.read(client.run("spread"), "/stdout") == "node3 0,1\n"
    assert client.ended(client.submit("greedy"))["error_code"] == "START_FAILED"
    assert "greedy cannot run with" in site.cli("doctor", check=False).stdout
    assert client.read(client.ended(plain)["job_id"], "/gpus") is None


@pytest.mark.parametrize(("controller", "nodes"), [("up", 3), ("frozen", 3), ("frozen", 1)])
def test_a_job_that_uses_srun_is_cancelled_only_once_all_its_steps_are_gone(site, slurm, controller, nodes):
    marks = site.marks().path
    declare_script(site, f"trap '' TERM; echo $$ >> {marks}/starts; sleep 600", f"slurm_nodes = {nodes}", "srun")
    site.worker()
    client = site.local_client()
    job_id = client.submit("spread")
    until(lambda: (marks / "starts").exists() and len((marks / "starts").read_text().split()) == nodes)
    tasks = [psutil.Process(int(pid)) for pid in (marks / "starts").read_text().split()]
    processes = of_job(slurm, job_id)
    assert set(tasks) < set(processes)
    if controller == "frozen":
        slurm.daemons["slurmctld"].suspend()
    client.data("cancel_calculation_job", job_id=job_id)
    if controller == "frozen":
        until(lambda: list(site.home.glob("jobs/*/ended")) or client.job(job_id)["status"] == "cancelled")
        # This job is looked after behind the first, in a poll that starts after the guard has ended.
        other = client.submit("echo")
        until(lambda: "cannot be reached" in str(client.job(other)["progress"]))
        assert client.job(job_id)["status"] == "cancel_requested"
        slurm.daemons["slurmctld"].resume()
    assert client.ended(job_id)["status"] == "cancelled"
    assert not any(map(alive, processes))
    assert slurm.jobs(job_id, states="PENDING,RUNNING,COMPLETING") == {}


def start_worker_elsewhere(site):
    """A worker that sees none of the nodes' processes, and so cannot stop one itself."""
    command = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", FOREBAY, "worker"]
    with (site.root / "worker.log").open("w") as log:
        subprocess.Popen(command, env=site.environment, cwd=site.folder, stdout=log, stderr=log)


def test_a_node_that_is_cut_off_loses_its_job_which_is_not_run_again_and_stops_when_the_node_is_back(site, slurm):
    site.set(cpus=8)  # So that each job has a node to itself.
    start_worker_elsewhere(site)
    client = site.local_client()
    marks = [site.marks() for _ in NODES]
    lost, *others = [client.submit("hold", marks=one, daemon="ignore") for one in marks]
    processes, *_ = [one.processes() for one in marks]
    node, guard = slurm.node_of(lost), processes[0].parent()
    assert {slurm.node_of(job_id) for job_id in (lost, *others)} == set(NODES)
    with slurm.impatient():
        slurm.network.cut_off(node)
        guard.suspend()  # As a network file system would hold it, at its next look into the job's folder.
        for one in marks[1:]:
            one.release()
        assert [client.ended(job_id)["status"] for job_id in others] == ["succeeded"] * 2
        job = client.ended(lost)
    assert (job["status"], job["error_code"], job["effect"]) == ("interrupted", "WORKER_LOST", "unknown")
    assert all(words in job["error_message"] for words in ("node failure", "may have happened", "may still be running"))
    assert all(map(alive, processes))
    assert slurm.node_of(client.run("echo")) != node

    slurm.network.connect(node)
    guard.resume()
    until(lambda: not any(map(alive, [guard, *processes])))
    assert [one.starts() for one in marks] == [1, 1, 1]
    assert list(slurm.jobs(lost).values()) == ["NODE_FAIL"]
    assert client.job(lost)["status"] == "interrupted"
    until(lambda: not list((site.home / "jobs").iterdir()))


LEAVE_A_NETWORK = """
import os, subprocess
from support.namespaces import Network
network = Network("switch1").__enter__()
left = subprocess.Popen(network.on("switch1", "sleep", "600"), stdout=subprocess.DEVNULL)
while not network.processes("switch1"): pass
print(left.pid, flush=True)
os.kill(os.getpid(), 9)
"""


def test_the_next_run_removes_what_a_killed_one_left_and_spares_a_live_one(site, slurm):
    killed = subprocess.run([sys.executable, "-c", LEAVE_A_NETWORK], env=site.environment, stdout=subprocess.PIPE)
    pid = int(killed.stdout)
    with Network("switch2"):
        until(lambda: not (psutil.pid_exists(pid) and alive(psutil.Process(pid))))
    assert "UP" in slurm.run("scontrol", "ping")
