"""A throwaway Slurm of one node on loopback."""

import fcntl
import getpass
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from support.postgres import apt_install, free_port
from support.waiting import alive, until

_SEARCH = f"{os.environ.get('PATH', '')}:/usr/sbin"
_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
KillWait=5
MessageTimeout=4
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES
PartitionName=short Nodes=ALL MaxTime=10
PartitionName=hidden Nodes=ALL Hidden=YES
"""


def _installed():
    return all(shutil.which(program, path=_SEARCH) for program in _PROGRAMS)


@contextmanager
def _no_daemon_starts():
    """Debian starts the services that it installs, unless this file forbids it."""
    policy = Path("/usr/sbin/policy-rc.d")
    ours = not policy.exists()
    if ours:
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
    try:
        yield
    finally:
        if ours:
            policy.unlink()


def _install():
    with Path(tempfile.gettempdir(), "forebay-test-slurm.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if _installed() or not shutil.which("apt-get"):
            return
        units = ("munge", "slurmctld", "slurmd")
        new = [unit for unit in units if not Path(f"/lib/systemd/system/{unit}.service").exists()]
        with _no_daemon_starts():
            apt_install("slurm-wlm", "munge")
        for unit in new:  # Nor at the next boot.
            Path(f"/etc/systemd/system/multi-user.target.wants/{unit}.service").unlink(missing_ok=True)


def _obstacle():
    if sys.platform != "linux":
        return "Slurm runs only on Linux."
    if os.geteuid() != 0:
        return f"Slurm's node daemon needs root, and the tests run as {getpass.getuser()}."
    _install()
    return None if _installed() else "Slurm and munge are not installed, and there is no apt-get to install them."


@contextmanager
def running_slurm():
    """For a fixture. Where Slurm cannot be had the test is skipped, but in CI it fails."""
    if obstacle := _obstacle():
        (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(obstacle)
    cluster = OneNode()
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.close()


class OneNode:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="forebay-slurm-", dir="/tmp"))  # A socket's path must be short.
        self.folder.chmod(0o755)
        self.variables = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self.environment = {"PATH": _SEARCH} | self.variables
        self.daemons = {}

    def start(self):
        for name in ("state", "spool"):
            (self.folder / name).mkdir()
        key = self.folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        self._spawn("munged", "-F", *(f"--{option}={self.folder}/munge.{end}" for option, end in files.items()))
        self._await(lambda: (self.folder / "munge.sock").exists())
        ports = set()
        until(lambda: ports.add(free_port()) or len(ports) == 2)
        text = _CONFIGURATION.format(folder=self.folder, controller_port=ports.pop(), node_port=ports.pop())
        (self.folder / "slurm.conf").write_text(text)
        self.start_controller()
        self.start_node()

    def start_controller(self, forgetful=False):
        """A forgetful one knows no job, and gives out the same ids again."""
        if forgetful:
            shutil.rmtree(self.folder / "state")
            (self.folder / "state").mkdir()
        self._spawn("slurmctld", "-D")
        self._await(lambda: "UP" in self.run("scontrol", "ping", check=False))

    def start_node(self):
        self._spawn("slurmd", "-D", "-N", "localhost")
        self._await(lambda: self.run("sinfo", "-h", "-p", "main", "-o", "%T").strip() in ("idle", "mixed"))

    def stop(self, daemon):
        process = self.daemons.pop(daemon)
        with suppress(psutil.NoSuchProcess):
            helpers = process.children()
            process.resume()
            process.terminate()
            try:
                process.wait(20)
            except psutil.TimeoutExpired:
                process.kill()
                process.wait()
            for helper in helpers:
                with suppress(psutil.NoSuchProcess):
                    helper.kill()

    def run(self, *command, check=True):
        done = subprocess.run(command, env=self.environment, cwd="/", capture_output=True, text=True, check=False)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def jobs(self, job_id=None, states="all"):
        """Slurm's id and state for each of its jobs, or for those of one Forebay job."""
        named = [f"--name=forebay-{job_id}"] if job_id else []
        lines = self.run("squeue", "-h", "--all", f"--states={states}", "-o", "%i %T", *named).splitlines()
        return dict(map(str.split, lines))

    def id_of(self, job_id):
        (number,) = until(lambda: self.jobs(job_id))
        return number

    def open_jobs(self):
        return self.jobs(states="PENDING,RUNNING,COMPLETING,SUSPENDED")

    def admit(self, state):
        """While the partition is DOWN it takes jobs and starts none."""
        self.run("scontrol", "update", "PartitionName=main", f"State={state}")

    def processes(self):
        """All that this cluster has started and that still runs: daemons, job steps and jobs."""
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SLURM_CONF") == self.variables["SLURM_CONF"]:
                    found |= {process, *process.children(recursive=True)}
        return set(filter(alive, found))

    def close(self):
        try:
            if "slurmctld" in self.daemons:
                self.daemons["slurmctld"].resume()
                self.run("scancel", f"--user={os.getuid()}", check=False)
                with suppress(AssertionError):
                    until(lambda: not self.open_jobs(), 15)
        finally:
            left = self.processes()
            for daemon in reversed(list(self.daemons)):
                self.stop(daemon)
            for process in left | self.processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            shutil.rmtree(self.folder)

    def _spawn(self, daemon, *options):
        with (self.folder / f"{daemon}.log").open("ab") as log:
            command = [shutil.which(daemon, path=_SEARCH), *options]
            self.daemons[daemon] = psutil.Popen(
                command, env=self.environment, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _await(self, condition):
        def met():
            for daemon, process in self.daemons.items():
                assert process.poll() is None, (self.folder / f"{daemon}.log").read_text()
            return condition()

        until(met)
