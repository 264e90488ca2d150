"""What a spare process must do besides the contract, also with no more help from the kernel than macOS gives."""

import os
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from forebay.adapters.processes.local import LocalProcesses
from forebay.adapters.processes.workspace import FolderWorkspaces
from forebay.domain.jobs.attempt import Attempt, End
from forebay.domain.jobs.job import Request
from forebay.entrypoints.settings import Settings
from support.platforms import on_linux
from support.site import Marks
from support.waiting import alive, until

AS_ON_MACOS = """
from forebay.adapters.system import linux
linux.ADOPTS_ORPHANS = False
linux.adopt_orphans = linux.signal_at_parents_death = linux.kill_group_when_closed = lambda *_: None
"""
WITH_A_CHILD = """
import subprocess
from support.samples import Hold, hold
Path(marks, f"pid-{subprocess.Popen(['sleep', '600'], env={}).pid}").touch()
hold(Hold(marks), context)
"""


def spares(folder, *preloads):
    paths = os.pathsep.join(map(str, [folder, Path(__file__).parents[1]]))
    environment = Settings().environment_of_jobs() | {"PYTHONPATH": paths}
    return closing(LocalProcesses(environment, lambda tool: preloads, forks=False))


def start(processes, folder, code):
    workspace = FolderWorkspaces(folder, {"script": "support.samples:script"}).of(Attempt("north", "1", 1))
    workspace.prepare(Request(tool="script", arguments={"code": code}), ())
    return processes.start(workspace, "script", 3600, 3600)


def test_an_import_that_crashes_fails_no_other_calculation(tmp_path):
    (tmp_path / "crashing.py").write_text("import os; os._exit(3)")
    with spares(tmp_path, "crashing:run") as processes:
        process = start(processes, tmp_path, "")
        assert until(lambda: process.wait(0.05)).end is End.COMPLETED


@on_linux("it takes Linux's own means away")
@pytest.mark.parametrize("ending", ["stop", "killed guard"])
def test_as_on_macos_a_child_without_the_jobs_variables_ends_with_the_job(tmp_path, ending):
    (tmp_path / "sitecustomize.py").write_text(AS_ON_MACOS)
    marks = Marks(tmp_path / "marks")
    with spares(tmp_path) as processes:
        process = start(processes, tmp_path, f"marks = {str(marks.path)!r}{WITH_A_CHILD}")
        job, child = marks.processes()
        if ending == "stop":
            process.stop()
        else:
            psutil.Process(job.ppid()).kill()
        until(lambda: not (alive(job) or alive(child)))  # The worker's side has not looked yet.
        assert until(lambda: process.wait(0.05)).end is (End.STOPPED if ending == "stop" else End.LOST)
