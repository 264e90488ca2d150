"""A sweep whose members are Slurm jobs."""

import json
import time
from collections import Counter

from support.slurm import NODES

POLL_S = 2  # The default.


def test_members_outlive_their_worker_and_each_is_one_slurm_job(site, slurm):
    site.set(lease_seconds=3, slurm_concurrency=1)
    worker, client = site.worker(), site.local_client()
    marks = [site.marks() for _ in range(2)]
    grid = {"/marks": [str(one.path) for one in marks]}
    sweep = client.submit("run_sweep", tool="hold", grid=grid, collect={"text": "/summary/text"})
    marks[0].processes()
    worker.kill()
    worker.wait()
    for one in marks:
        one.release()
    site.worker()
    assert client.ended(sweep)["status"] == "succeeded"
    rows = client.read(sweep, "/members")
    assert [(row["status"], len(slurm.jobs(row["job_id"]))) for row in rows] == [("succeeded", 1)] * 2
    assert [one.starts() for one in marks] == [1, 1]


def test_200_members_go_through_three_nodes_with_one_sbatch_each_and_few_other_commands(site, slurm):
    site.set(poll_seconds=POLL_S)
    calls, starts = site.root / "calls", site.root / "starts"
    for command in ("sbatch", "squeue", "scancel", "sinfo", "scontrol", "sacct"):
        site.wrap(command, f'echo {command} >> {calls}; real "$@"')
    command = json.dumps(["sh", "-c", f'echo "$0" >> {starts}; uname -n', "{number}"])
    site.declare(f'[calculations.where]\ncommand = {command}\narguments = {{ number = "integer" }}\n')
    site.worker()
    client = site.local_client()
    began = time.monotonic()
    sweep = client.submit("run_sweep", tool="where", grid={"/number": list(range(200))}, collect={"node": "/stdout"})
    assert client.ended(sweep, 500)["status"] == "succeeded"
    counts = Counter(calls.read_text().split())
    seconds = time.monotonic() - began
    print(f"{dict(counts)} in {seconds:.0f} s")
    assert sorted(map(int, starts.read_text().split())) == list(range(200))
    assert {row["node"].strip() for row in client.rows(sweep, "/members")} == set(NODES)
    assert counts.pop("squeue") <= 12 + 1.2 * seconds / POLL_S
    assert counts == {"sbatch": 201}  # The last job works out the statistics.
    assert slurm.open_jobs() == {}
