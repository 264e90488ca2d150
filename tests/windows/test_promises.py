"""No process of a job outlives it. Each job here leaves an orphan that has no console and none of its variables."""

import psutil
import pytest

from support.waiting import alive, until


@pytest.fixture
def running(site):
    """A client, its running job, the job's marks and its processes."""
    site.set(lease_seconds=8)
    site.worker()
    client, marks = site.local_client(), site.marks()
    job = client.submit("hold", marks=marks, daemon="ignore")
    processes = marks.processes()
    assert len(processes) == 2
    return client, job, marks, processes


def test_a_cancel_ends_every_process_before_it_is_reported(running):
    client, job, _, processes = running
    client.call("cancel_calculation_job", job_id=job)
    assert client.ended(job)["status"] == "cancelled"
    assert not any(map(alive, processes))


def test_a_limit_ends_every_process_before_it_is_reported(site):
    site.declare('[calculations.brief]\nfunction = "support.samples:hold"\nmax_calculation_timeout_seconds = 15\n')
    site.worker()
    client, marks = site.local_client(), site.marks()
    job = client.submit("brief", marks=marks, daemon="ignore")
    processes = marks.processes()
    assert client.ended(job)["status"] == "timed_out"
    assert not any(map(alive, processes))


@pytest.mark.parametrize("victims", [["worker"], ["guard"], ["guard", "worker"]], ids="+".join)
def test_a_job_dies_with_those_that_run_it_and_never_runs_again(site, running, victims):
    client, job, marks, processes = running
    guard = processes[0].parent()
    chosen = [{"guard": guard, "worker": guard.parent()}[name] for name in victims]
    for process in chosen:
        process.suspend()  # So that neither can tidy up after the other.
    for process in chosen:
        process.kill()
    until(lambda: not any(map(alive, [guard, *processes])))
    if "worker" in victims:
        site.worker()
    assert client.ended(job)["status"] == "interrupted"
    assert marks.starts() == 1
    until(lambda: not list((site.home / "jobs").iterdir()))


def test_a_frozen_workers_job_ends_with_its_lease(running):
    _, _, _, processes = running
    worker = processes[0].parent().parent()
    assert worker != psutil.Process()
    worker.suspend()
    until(lambda: not any(map(alive, processes)))


def test_a_cancel_ends_the_helpers_of_a_scan(site):
    site.set(cpus=2)
    site.worker()
    client, marks = site.local_client(), site.marks()
    code = (
        "from forebay.adapters.system.parallel import spread\nfrom support.shared_work import Squares\n"
        f"spread(context, Squares(Path({str(marks.path)!r}), helpers=2, in_helper='hang'), range(99))"
    )
    job = client.submit("script", code=code)
    (mark,) = until(lambda: list(marks.path.glob("pid-*")))
    helper = psutil.Process(int(mark.name.removeprefix("pid-")))
    client.call("cancel_calculation_job", job_id=job)
    assert client.ended(job)["status"] == "cancelled"
    assert not alive(helper)


def test_a_crash_is_told_by_its_code(site):
    site.worker()
    client = site.local_client()
    job = client.ended(client.submit("script", code="os._exit(0xC0000005 - 2**32)"))
    assert "crashed with the Windows error 0xC0000005" in job["error_message"]
