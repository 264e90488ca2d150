"""SPE9 from submission to stored result on one core and on more, beside the same Flow run directly."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.speed.rig import Row, fresh_site

from forebay.adapters.flow import wheel_main
from support.calculations import SHARED_DATA
from support.decks import write
from support.flow_program import folder_of_flow

_SPE9 = SHARED_DATA / "reservoir/spe9/SPE9_CP.DATA"
_FOR_MPI = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OMPI_MCA_plm_rsh_agent": ""}


def study(postgres, deck=_SPE9, rounds=3):
    if not deck.exists():
        yield "The reservoirs need the decks in ../shared/data, and are left out."
        return
    without_flow = [folder for folder in os.get_exec_path() if not os.access(f"{folder}/flow", os.X_OK)]
    paths = {"wheel": without_flow}
    if folder := folder_of_flow():
        paths["program"] = [str(folder), *without_flow]
    for engine, path in paths.items():
        on_one = None
        for cpus in sorted({1, 2, min(os.cpu_count() or 1, 4)}):
            queued_s, direct_s = _times(engine, os.pathsep.join(path), cpus, deck, rounds)
            on_one = on_one or queued_s
            yield Row(f"{engine}, CPUS={cpus}", queued_s, "s", "Flow run directly", direct_s, at_most=1.05)
            if cpus > 1:
                yield Row(f"{engine}, CPUS={cpus}", queued_s, "s", "one core", on_one)


def _times(engine, path, cpus, deck, rounds):
    """The medians through the queue and directly, which take turns."""
    with fresh_site() as site:
        site.environment["PATH"] = path
        site.set(cpus=cpus)
        site.worker()
        client = site.local_client()
        client.run("run_reservoir_simulation", deck=write(site.folder / "WARM.DATA"))
        queued, direct = [], []
        for _ in range(rounds):
            began = time.perf_counter()
            job_id = client.submit("run_reservoir_simulation", deck=deck)
            job = client.ended(job_id, seconds=1200)
            queued.append(time.perf_counter() - began)
            assert job["status"] == "succeeded", job
            assert client.read(job_id, "/cores/threads" if engine == "wheel" else "/cores/ranks") == cpus
            direct.append(_direct_s(engine, path, cpus, deck))
        return median(queued), median(direct)


def _direct_s(engine, path, cpus, deck):
    variables = os.environ | {"PATH": path, "OPENBLAS_NUM_THREADS": "1"} | _FOR_MPI
    if engine == "wheel":
        command = [sys.executable, "-P", wheel_main.__file__, "run", "BlackOilSimulator", deck]
    elif cpus == 1:
        command = ["flow", deck]
        variables["OMPI_MCA_ess_singleton_isolated"] = "1"
    else:
        command = ["mpirun", "--oversubscribe", "-np", str(cpus), "flow", deck]
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--output-dir={folder}", f"--threads-per-process={cpus if engine == 'wheel' else 1}"]
        began = time.perf_counter()
        subprocess.run([*command, *options], env=variables, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began
