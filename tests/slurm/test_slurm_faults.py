"""What Slurm, its nodes and its administrators do to a running job."""

import tempfile
from pathlib import Path

import pytest

from support.waiting import alive, until


class Held:
    """A running job with a descendant that has left its group."""

    def __init__(self, site, slurm, **arguments):
        self.worker = site.worker()
        self.client = site.local_client()
        self.marks = site.marks()
        self.id = self.client.submit("hold", marks=self.marks, **{"daemon": "obey"} | arguments)
        self.processes = self.marks.processes()
        self.number = slurm.id_of(self.id)

    def ending(self):
        job = self.client.ended(self.id)
        assert not any(map(alive, self.processes))
        assert self.marks.starts() == 1
        self.message = job["error_message"]
        return job["status"], job["error_code"]


def test_an_outside_scancel_is_a_cancel_that_says_where_it_came_from(site, slurm):
    job = Held(site, slurm, daemon="ignore")
    slurm.run("scancel", job.number)
    assert job.ending() == ("cancelled", "CANCELLED_OUTSIDE")
    assert f"Slurm job {job.number} was cancelled outside Forebay" in job.message


def test_a_solver_that_answers_sigterm_with_a_partial_result_has_not_succeeded(site, slurm):
    site.worker()
    client = site.local_client()
    code = "import signal; signal.signal(15, lambda *_: None); print('ready'); signal.pause(); result = {'half': 1}"
    job_id = client.submit("script", code=f"Path('half').write_text('done'); context.keep(Path('half')); {code}")
    until(lambda: client.data("get_calculation_log", job_id=job_id))
    slurm.run("scancel", slurm.id_of(job_id))
    job = client.ended(job_id)
    assert (job["status"], job["result_available"]) == ("cancelled", False)
    assert client.read(job_id, "/files/half", partial=True)["text"] == "done"


def test_slurms_time_limit_is_a_timeout(site, slurm):
    job = Held(site, slurm)
    slurm.run("scontrol", "update", f"JobId={job.number}", "EndTime=now+1")
    assert job.ending() == ("timed_out", "EXECUTION_TIMEOUT")
    assert "Slurm's time limit" in job.message


def test_a_node_failure_interrupts_the_job(site, slurm):
    job = Held(site, slurm)
    slurm.run("scontrol", "update", f"NodeName={slurm.node_of(job.id)}", "State=DOWN", "Reason=test")
    assert job.ending() == ("interrupted", "WORKER_LOST")
    assert "node failure" in job.message
    assert "effects may have happened" in job.message
    assert slurm.jobs(job.id) == {job.number: "NODE_FAIL"}


def test_a_job_that_outgrows_its_memory_fails_and_names_the_setting(site):
    site.set(slurm_memory_mb=150)
    site.worker()
    client = site.local_client()
    job = client.ended(client.submit("script", code="import signal; ballast = b'x' * 300 * 2**20; signal.pause()"))
    assert (job["status"], job["error_code"]) == ("failed", "CALCULATION_FAILED")
    assert "ran out of memory" in job["error_message"]
    assert "slurm_memory_mb" in job["error_message"]


def test_a_killed_guard_leaves_no_orphan_on_the_workers_machine(site, slurm):
    job = Held(site, slurm, daemon="ignore")
    job.processes[0].parent().kill()
    assert job.ending() == ("interrupted", "WORKER_LOST")


def test_a_killed_guards_path_on_another_nodes_own_disk_is_reported_and_a_shared_one_is_removed(site, slurm):
    site.worker()
    client = site.local_client()
    shared = site.root / "temporary"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:  # Another file system than the job's folder is on.
        code = (
            f"[context.temporary_path(Path(path)).mkdir() for path in ('{disk}/own', '{shared}')];"
            "os.kill(os.getppid(), 9); import signal; signal.pause()"
        )
        job_id = client.submit("script", code=code)
        job = client.ended(job_id)
        assert (job["status"], job["error_code"]) == ("interrupted", "CLEANUP_FAILED")
        assert f"{disk}/own may be left on {slurm.node_of(job_id)}," in job["error_message"]
        assert (Path(disk, "own").exists(), shared.exists()) == (True, False)  # Here that name may be a stranger's.
    (ledger,) = site.home.glob("jobs/*/ledger")
    ledger.write_text("".join(line for line in ledger.read_text().splitlines(keepends=True) if disk not in line))
    client.run("echo")
    assert client.job(job_id)["error_code"] == "WORKER_LOST"


def test_a_job_that_slurm_no_longer_lists_is_stopped_before_it_is_called_lost(site, slurm):
    job = Held(site, slurm)
    slurm.run("scontrol", "update", f"JobId={job.number}", "JobName=another")
    assert job.ending() == ("interrupted", "WORKER_LOST")


def requeue(slurm, number):
    slurm.run("scontrol", "update", f"JobId={number}", "Requeue=1")
    slurm.run("scontrol", "requeue", number)


def test_a_job_that_an_administrator_requeues_is_withdrawn(site, slurm):
    job = Held(site, slurm)
    requeue(slurm, job.number)
    assert job.ending() == ("interrupted", "WORKER_LOST")
    assert "requeued" in job.message
    assert slurm.open_jobs() == {}


def test_the_guard_refuses_a_second_run_while_no_worker_watches(site, slurm):
    job = Held(site, slurm)
    job.worker.kill()
    requeue(slurm, job.number)
    until(lambda: slurm.jobs(job.id) == {job.number: "PENDING"})
    # slurmd drops a launch that comes within the second in which the job was killed.
    slurm.run("scontrol", "update", f"JobId={job.number}", "StartTime=now+3")
    (output,) = site.home.glob("jobs/*/slurm.out")
    until(lambda: "has been started before" in output.read_text())
    site.worker()
    assert job.ending() == ("interrupted", "WORKER_LOST")
    assert "requeued" in job.message


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_a_controller_that_does_not_answer_is_not_a_dead_job(site, slurm, outage):
    site.set(lease_seconds=2)
    job = Held(site, slurm)
    slurm.stop("slurmctld") if outage == "stopped" else slurm.daemons["slurmctld"].suspend()
    waiting = job.client.submit("echo")
    until(lambda: "cannot be reached" in (job.client.job(waiting)["progress"] or {}).get("message", ""))
    with site.app().stores.main.transaction() as tx:
        until(lambda: tx.job(job.id).lease_expires_at > tx.now())  # The worker still renews it.
    assert job.client.job(job.id)["status"] == "running"
    assert all(map(alive, job.processes))
    slurm.start_controller() if outage == "stopped" else slurm.daemons["slurmctld"].resume()
    assert job.client.ended(waiting)["status"] == "succeeded"
    job.marks.release()
    assert job.ending() == ("succeeded", None)


def test_jobs_finish_and_are_cancelled_without_the_controller(site, slurm):
    job = Held(site, slurm)
    marks = site.marks()
    finishing = job.client.submit("hold", marks=marks)
    until(marks.starts)
    slurm.daemons["slurmctld"].suspend()
    unsent = job.client.submit("echo")
    until(lambda: job.client.job(unsent)["progress"])
    marks.release()
    for job_id in (job.id, unsent):
        job.client.data("cancel_calculation_job", job_id=job_id)
    assert job.ending() == ("cancelled", None)
    assert [job.client.ended(job_id)["status"] for job_id in (finishing, unsent)] == ["succeeded", "cancelled"]


def test_what_slurm_has_forgotten_is_read_from_the_folder_and_a_repeated_id_is_left_alone(site, slurm):
    slurm.stop("slurmctld")
    slurm.start_controller(forgetful=True)
    cancelled = Held(site, slurm)
    marks = site.marks()
    finished = cancelled.client.submit("hold", marks=marks)
    until(marks.starts)
    slurm.admit("DOWN")
    dropped = cancelled.client.submit("echo")
    numbers = [cancelled.number, slurm.id_of(finished), slurm.id_of(dropped)]
    cancelled.worker.kill()
    marks.release()
    slurm.run("scancel", cancelled.number)
    until(lambda: list(slurm.open_jobs()) == numbers[2:])
    slurm.stop("slurmctld")
    slurm.start_controller(forgetful=True)
    strangers = [slurm.run("sbatch", "--parsable", "--hold", "--wrap=true").strip() for _ in numbers]
    assert strangers == numbers
    cancelled.client.data("cancel_calculation_job", job_id=dropped)
    site.worker()
    assert cancelled.ending()[0] == "cancelled"
    assert "outside Forebay" in cancelled.message
    assert [cancelled.client.ended(job_id)["status"] for job_id in (finished, dropped)] == ["succeeded", "cancelled"]
    assert slurm.jobs() == dict.fromkeys(strangers, "PENDING")
