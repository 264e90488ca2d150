"""Jobs on a real Slurm, through `forebay worker`."""

import shutil
from datetime import UTC, datetime
from importlib.util import find_spec

import pytest

from support.flow_program import folder_of_flow
from support.site import TOWN
from support.waiting import alive, until


def message(client, job_id):
    return (client.job(job_id)["progress"] or {}).get("message", "")


def on_both_executors(site, slurm, tool, path, **arguments):
    worker = site.worker()
    client = site.local_client()
    job_id = client.run(tool, **arguments)
    assert list(slurm.jobs(job_id).values()) == ["COMPLETED"]
    worker.terminate()
    worker.wait()
    site.set(executor="local")
    site.worker()
    local_id = client.run(tool, **arguments)
    assert not slurm.jobs(local_id)
    return client.read(job_id, path), client.read(local_id, path)


def test_epanet_gives_the_same_result_as_on_this_machine(site, slurm):
    remote, local = on_both_executors(site, slurm, "run_simulation", "/summary", network=TOWN)
    assert (remote["min_pressure_m"], remote["min_pressure_node"]) == (
        local["min_pressure_m"],
        local["min_pressure_node"],
    )


@pytest.mark.skipif(not (find_spec("resfo") and (find_spec("opm") or shutil.which("flow"))), reason="no OPM Flow")
def test_flow_gives_the_same_result_as_on_this_machine(site, slurm):
    from support import decks

    deck = decks.write(site.folder / "CASE.DATA")
    remote, local = on_both_executors(site, slurm, "run_reservoir_simulation", "/vectors/FPR", deck=deck)
    assert remote == local
    assert remote[-1] == pytest.approx(190.68, abs=0.02)


@pytest.mark.skipif(not find_spec("resfo"), reason="no OPM Flow")
def test_flow_on_two_ranks_shows_its_vectors_as_it_runs_and_keeps_them_after_a_cancel(site, slurm):
    from support import decks

    site.environment["PATH"] = f"{folder_of_flow()}:{site.environment['PATH']}"
    site.set(cpus=2)
    site.worker()
    client = site.local_client()
    deck = decks.write(site.folder / "LONG.DATA", decks.edited(("6*30", "9000*0.5")))
    job_id = client.submit("run_reservoir_simulation", deck=deck)
    until(lambda: client.job(job_id)["partial_available"])
    assert client.job(job_id)["status"] == "running"
    seen = client.read(job_id, "/summary/simulated_days", partial=True)
    assert "Using 2 MPI processes" in str(client.data("get_calculation_log", job_id=job_id))
    client.data("cancel_calculation_job", job_id=job_id)
    assert client.ended(job_id)["status"] == "cancelled"
    assert client.read(job_id, "/summary/final/FOPT/value", partial=True) >= 99.9 * seen


def test_a_calculations_own_resources_come_before_the_general_ones(site, slurm):
    site.set(slurm_partition="hidden", slurm_account="water", slurm_cpus=2, slurm_memory_mb=700)
    site.set(max_calculation_timeout_seconds=90)
    site.declare('[calculations.run_simulation]\nslurm_partition = "short"\nslurm_memory_mb = 900\n')
    site.declare('[calculations.cores]\nfunction = "support.samples:script"\ncpus = 3\n')
    site.worker()
    client = site.local_client()
    ids = client.run("echo"), client.run("run_simulation", network=TOWN, duration=0)
    general, own = (set(slurm.run("scontrol", "show", "job", slurm.id_of(job_id)).split()) for job_id in ids)
    both = {"Account=water", "CPUs/Task=2", "Requeue=0", "TimeLimit=00:03:00"}
    assert general >= both | {"Partition=hidden", "MinMemoryNode=700M"}
    assert own >= both | {"Partition=short", "MinMemoryNode=900M"}
    job_id = client.run("cores", code="result = {'cpus': [context.cpus, os.environ['SLURM_CPUS_PER_TASK']]}")
    assert client.read(job_id, "/cpus") == [3, "3"]


def test_a_waiting_job_says_so_and_its_start_and_limit_count_from_the_real_start(site, slurm):
    site.set(max_calculation_timeout_seconds=4)
    slurm.admit("DOWN")
    site.worker()
    client = site.local_client()
    job_id = client.submit("echo")
    until(lambda: message(client, job_id) == f"Waiting in Slurm as job {slurm.id_of(job_id)}: PartitionDown.")
    submitted = datetime.now(UTC)
    until(lambda: (datetime.now(UTC) - submitted).total_seconds() > 5)
    assert (client.job(job_id)["status"], client.job(job_id)["started_at"]) == ("running", None)
    slurm.admit("UP")
    job = client.ended(job_id)
    assert (job["status"], job["progress"]) == ("succeeded", None)
    assert (datetime.fromisoformat(job["started_at"]) - submitted).total_seconds() > 4


def test_slurm_has_its_own_concurrency_and_one_poll_covers_all_jobs(site, slurm):
    site.set(concurrency=1, slurm_concurrency=3)
    calls = site.root / "calls"
    site.wrap("squeue", f'echo "$@" >> {calls}; real "$@"')
    slurm.admit("DOWN")
    site.worker()
    client = site.local_client()
    ids = [client.submit("echo") for _ in range(4)]
    until(lambda: all("as job" in message(client, job_id) for job_id in ids[:3]))
    assert all(job_id in calls.read_text().splitlines()[-1] for job_id in ids[:3])
    assert client.job(ids[3])["status"] == "queued"
    slurm.admit("UP")
    assert [client.ended(job_id)["status"] for job_id in ids] == ["succeeded"] * 4


def test_a_cancel_withdraws_a_waiting_job(site, slurm):
    slurm.admit("DOWN")
    site.worker()
    client = site.local_client()
    job_id = client.submit("echo")
    number = slurm.id_of(job_id)
    client.data("cancel_calculation_job", job_id=job_id)
    job = client.ended(job_id)
    assert job["status"] == "cancelled"
    assert job["error_code"] is None
    assert job["started_at"] is None
    assert slurm.jobs(job_id) == {number: "CANCELLED"}


def test_a_cancel_ends_stubborn_descendants_and_the_allocation_first(site, slurm):
    site.worker()
    client = site.local_client()
    marks = site.marks()
    temporary = site.root / "temporary"
    job_id = client.submit("hold", marks=marks, daemon="ignore", ignore_sigterm=True, temporary=temporary)
    processes = marks.processes()
    until(lambda: message(client, job_id) == "half way")
    client.data("cancel_calculation_job", job_id=job_id)
    assert client.ended(job_id)["status"] == "cancelled"
    assert not any(map(alive, processes))
    assert slurm.open_jobs() == {}
    assert not temporary.exists()
    assert client.data("get_calculation_log", job_id=job_id) == "holding\n"


def test_a_temporary_path_is_removed_on_the_node_and_not_on_the_workers_machine(site):
    worker = site.worker()
    client = site.local_client()
    marks = site.marks()
    temporary = site.root / "temporary"
    job_id = client.submit("hold", marks=marks, temporary=temporary)
    until(marks.starts)
    with site.app().stores.main.transaction() as tx:  # The worker is not to freeze holding the store's lock.
        tx.lock_project("personal")
        worker.suspend()
    marks.release()
    until(lambda: list(site.home.glob("jobs/*/ended")))
    temporary.mkdir()  # Which fails unless the node has removed it. This one stands for a stranger's.
    worker.resume()
    job = client.ended(job_id)
    assert job["status"] == "succeeded"
    assert job["error_code"] is None
    assert temporary.exists()


def test_no_secret_reaches_the_job_or_slurms_records(tmp_path, site_at, slurm, database_url):
    with site_at(tmp_path, database_url) as site:
        site.environment |= {"CLOUD_KEY": "hush-cloud", "LICENCE": "hush-licence '$x\n"}
        site.environment |= {"SBATCH_ARRAY_INX": "1-3", "SQUEUE_PARTITION": "short", "SCANCEL_STATE": "PENDING"}
        site.set(secret_key="hush-key", job_environment="LICENCE")
        site.worker()
        client = site.local_client()
        marks = site.marks()
        job_id = client.submit("hold", marks=marks)
        (process,) = marks.processes()
        environment = process.environ()
        assert environment.pop("LICENCE") == "hush-licence '$x\n"
        assert process.net_connections("all") == []
        records = b"".join(file.read_bytes() for file in (slurm.folder / "state").glob("hash.*/*/*"))
        assert job_id.encode() in records
        for secret in ("hush-", database_url):
            assert secret not in repr(environment)
            assert secret.encode() not in records
        assert list(slurm.jobs(job_id).values()) == ["RUNNING"]
        marks.release()
        assert client.ended(job_id)["status"] == "succeeded"


@pytest.mark.parametrize("name", ["100%j of Ada's $HOME é", "back\\slash %j"])
def test_the_jobs_folder_may_be_a_link_to_a_shared_one_of_any_name(site, slurm, name):
    for folder in (site.home, site.root / name):
        folder.mkdir()
    (site.home / "jobs").symlink_to(site.root / name)
    site.worker()
    client = site.local_client()
    marks = site.marks()
    job_id = client.submit("hold", marks=marks)
    until(marks.starts)
    assert list(site.home.glob("jobs/*/slurm.out"))
    assert str(site.home) not in slurm.run("scontrol", "show", "job", slurm.id_of(job_id))
    marks.release()
    assert client.ended(job_id)["status"] == "succeeded"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"slurm_partition": "nowhere"}, "Invalid partition name"),
        ({"slurm_memory_mb": 10**6}, "Memory specification can not be satisfied"),
        ({"slurm_partition": "short"}, "(PartitionTimeLimit)"),
    ],
    ids=["partition", "memory", "time"],
)
def test_a_job_that_slurm_will_never_run_fails_with_the_reason_and_doctor_foresees_it(site, slurm, settings, words):
    site.set(**settings)
    site.worker()
    client = site.local_client()
    job = client.ended(client.submit("echo"))
    assert job["status"] == "failed"
    assert job["started_at"] is None
    assert job["error_code"] == "START_FAILED"
    assert slurm.open_jobs() == {}
    assert words in job["error_message"]
    assert "FAIL  Slurm" in site.cli("doctor", check=False).stdout


def test_doctor_submits_nothing(site, slurm):
    before = set(slurm.jobs())
    assert "ok    Slurm" in site.cli("doctor").stdout
    assert set(slurm.jobs()) <= before


def test_a_node_that_cannot_run_the_guard_fails_the_job_with_advice(site):
    site.wrap("sbatch", f'sed -i "s|^exec /|exec /not/mounted/|" {site.home}/jobs/*/slurm.sh; real "$@"')
    site.worker()
    client = site.local_client()
    job = client.ended(client.submit("echo"))
    assert (job["status"], job["error_code"]) == ("failed", "START_FAILED")
    assert all(words in job["error_message"] for words in ("never ran", "same paths", "/not/mounted/"))


def test_a_large_input_and_output_pass_through_the_files_folder(site, slurm):
    site.declare(
        '[calculations.tac]\ncommand = ["sh", "-c", \'tac "$0" > out\', "{lines}"]\narguments = { lines = "file" }\n'
    )
    (site.folder / "lines").write_text("a\nb\n" * 2**19)
    site.worker()
    client = site.local_client()
    job_id = client.run("tac", lines="lines")
    client.data("export_calculation_result", job_id=job_id, data_path="/files/out", path="reversed")
    assert (site.folder / "reversed").read_text() == "b\na\n" * 2**19
    assert (list(slurm.jobs(job_id).values()), len(list(site.home.glob("files/personal/*")))) == (["COMPLETED"], 2)
