"""The worker that starts on demand, under each way in which a host ends its server."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
import win32job

from forebay.adapters.processes.worker_registry import WorkerRegistry
from forebay.adapters.system import detach, folders, task_scheduler
from forebay.entrypoints import settings
from forebay.entrypoints.worker.on_demand import warning_if_tied
from support.site import FOREBAY
from support.waiting import alive, until

# It waits until it has been put into a Job Object, and then runs a command.
IN_JOB = "import subprocess, sys; sys.stdin.read(); subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL)"


def workers(site):
    return site.processes("entrypoints.worker.on_demand")


def test_the_worker_breaks_away_from_a_job_object_that_allows_it(site):
    marks = site.marks()
    job = win32job.CreateJobObject(None, "")
    limits = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
    flags = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | win32job.JOB_OBJECT_LIMIT_BREAKAWAY_OK
    limits["BasicLimitInformation"]["LimitFlags"] = flags
    win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, limits)
    command = [sys._base_executable, "-c", IN_JOB, FOREBAY, "run", "hold", f"marks={marks.path}"]
    with subprocess.Popen(command, env=site.environment, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as host:
        win32job.AssignProcessToJobObject(job, int(host._handle))
        host.stdin.close()
        marks.processes()
        (worker,) = workers(site)
        tree = psutil.Process(host.pid).children(recursive=True)
        assert worker not in tree  # A host that kills its server's tree does not find it either.
        job.Close()
        until(lambda: not any(map(alive, tree)))
    client = site.local_client()
    (listed,) = client.data("list_calculation_jobs")
    marks.release()
    assert client.ended(listed["job_id"])["status"] == "succeeded"
    assert (workers(site), marks.starts()) == ([worker], 1)
    assert not site.app().workers.is_tied_to_host()


def test_a_worker_that_cannot_leave_its_host_says_so_and_makes_way_for_one_that_lasts(site):
    """The MCP SDK's client lets nothing go, and Wine's Task Scheduler runs nothing."""
    client, marks = site.stdio(), site.marks()
    receipt = client.data("hold", marks=marks)
    if "warning" not in receipt:
        pytest.skip("Task Scheduler has set the worker free, as it does on a real Windows")
    assert f"`{subprocess.list2cmdline([FOREBAY, 'worker'])}`".lower() in receipt["warning"].lower()
    marks.processes()
    report = site.cli("doctor").stdout
    assert f"WARN  worker: {receipt['warning']}" in report
    assert "OPM Flow needs Linux" in report
    assert "solved the example town" in report
    lasting = site.spawn("worker")
    until(lambda: "waiting for the worker" in lasting.log.read_text())
    marks.release()
    assert client.ended(receipt["job_id"])["status"] == "succeeded"
    until(lambda: "worker started" in lasting.log.read_text() and not workers(site))
    later = site.marks()
    receipt = client.data("hold", marks=later)
    assert "warning" not in receipt
    later.processes()
    client.close()
    later.release()
    assert site.local_client().ended(receipt["job_id"])["status"] == "succeeded"


def test_the_command_for_a_worker_that_lasts_can_be_typed_under_a_home_with_spaces(site, monkeypatch):
    (site.root / "forebay.exe").touch()
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(site.root))
    monkeypatch.setattr(WorkerRegistry, "is_tied_to_host", lambda _: True)
    warning = warning_if_tied(site.app())
    assert f'`"{site.root / "forebay.exe"}" worker`' in warning
    assert "In PowerShell, put `& ` before" in warning


def test_racing_commands_start_one_worker(site):
    commands = [site.spawn("run", "echo", f"value={number}") for number in range(3)]
    assert [command.wait() for command in commands] == [0, 0, 0]
    assert len(workers(site)) == 1
    assert (site.home / "worker.log").read_text().count("worker started") == 1


class Scheduler:
    """Stands in for schtasks.exe. It runs a task's action with none of the caller's variables."""

    def __init__(self, runs):
        self.runs, self.tasks, self.actions = runs, {}, []

    def __call__(self, verb, _, name, *rest):
        if verb == "/Create":
            task = self.tasks[name] = ElementTree.parse(rest[1])
            assert task.findtext(".//{*}DisallowStartIfOnBatteries") == "false"
            self.actions.append(f"{task.findtext('.//{*}Command')} {task.findtext('.//{*}Arguments')}")
        elif verb == "/Run" and self.runs:
            subprocess.Popen(self.actions[-1], env={"SYSTEMROOT": r"C:\Windows"})
        elif verb == "/Delete":
            del self.tasks[name]
        return True


@pytest.mark.parametrize("runs", [True, False])
def test_a_command_starts_once_whether_or_not_task_scheduler_runs_it(site, monkeypatch, runs):
    scheduler = Scheduler(runs)
    monkeypatch.setattr(detach.windows, "is_in_a_job", lambda pid: True)
    monkeypatch.setattr(task_scheduler, "_schtasks", scheduler)
    monkeypatch.setattr(task_scheduler, "_START_S", 60 if runs else 0)
    log = site.folder / "log"
    code = "import os, sys; print(os.getpid(), ascii(os.environ['WORD']), ascii(sys.prefix), end=';')"
    environment = site.environment | {"WORD": "Grüße"}
    started = detach.start_detached([sys.executable, "-c", code], log=log, folder=site.folder, environment=environment)
    assert started.tied_to_host is not runs
    until(lambda: log.read_text().endswith(";"))
    assert subprocess.run(scheduler.actions[0], capture_output=True, check=False).returncode != 0  # It comes late.
    assert log.read_text() == f"{started.pid} {'Grüße'!a} {sys.prefix!a};"
    assert (scheduler.tasks, list(site.folder.iterdir())) == ({}, [log])


def test_a_start_that_is_killed_leaves_no_secret_and_the_next_one_removes_its_task(site, monkeypatch):
    code = (
        "import os, pathlib; from forebay.adapters.system import task_scheduler as tasks\n"
        "tasks._schtasks = lambda *_: os.kill(os.getpid(), 9); tasks.run_once([], 'SECRET', pathlib.Path())"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=site.folder, check=False).returncode == 9
    (left,) = site.folder.iterdir()
    until(lambda: sorted(file.name for file in left.iterdir()) == ["task.xml", "ticket"])
    scheduler = Scheduler(runs=False)
    scheduler.tasks[left.name] = "left behind"
    monkeypatch.setattr(task_scheduler, "_schtasks", scheduler)
    monkeypatch.setattr(task_scheduler, "_START_S", 0)
    os.utime(left, (0, 0))
    with pytest.raises(task_scheduler.NotRun):
        task_scheduler.run_once([], "", site.folder)
    assert (scheduler.tasks, list(site.folder.iterdir())) == ({}, [])


def test_a_packaged_host_and_a_terminal_share_a_store(monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", r"C:\Packages\Claude\LocalCache")
    assert settings.Settings().home == folders.of_settings() == Path.home() / ".forebay"
    assert settings.config_file({}) == Path.home() / ".forebay" / "forebay.toml"


def test_the_demo_runs_and_leaves_nothing(site):
    temporary = site.root / "temporary"
    temporary.mkdir()
    said = site.cli("demo", env=site.environment | {"TEMP": str(temporary), "TMP": str(temporary)}).stdout
    assert "2. Killed the server" in said
    assert "got the same job" in said
    assert "4. It succeeded" in said
    assert (site.folder / "forebay-demo" / "pressure_map.png").read_bytes().startswith(b"\x89PNG")
    assert list(temporary.iterdir()) == []
