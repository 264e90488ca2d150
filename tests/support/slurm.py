"""A throwaway Slurm of three nodes and a controller, each with a network namespace and a host name of its own."""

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

from support.namespaces import Network, obstacle_to_namespaces
from support.postgres import apt_install
from support.waiting import until

_SEARCH = f"{os.environ.get('PATH', '')}:/usr/sbin"
_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "ip")
NODES = ("node1", "node2", "node3")
_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=head({controller})
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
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
SlurmdTimeout={silence_s}
GresTypes=gpu
NodeName=node1 NodeAddr={node1} CPUs=8 RealMemory=8000
NodeName=node2 NodeAddr={node2} CPUs=8 RealMemory=8000
NodeName=node3 NodeAddr={node3} CPUs=8 RealMemory=8000 Gres=gpu:fake:2
PartitionName=main Nodes=ALL Default=YES
PartitionName=short Nodes=ALL MaxTime=10
PartitionName=hidden Nodes=ALL Hidden=YES
"""
_GPUS = "NodeName=node3 Name=gpu Type=fake File={folder}/gpu[0-1]\n"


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
            apt_install("slurm-wlm", "munge", "iproute2")
        for unit in new:  # Nor at the next boot.
            Path(f"/etc/systemd/system/multi-user.target.wants/{unit}.service").unlink(missing_ok=True)


def _obstacle():
    if sys.platform != "linux":
        return "Slurm runs only on Linux."
    if os.geteuid() != 0:
        return f"Slurm's node daemon needs root, and the tests run as {getpass.getuser()}."
    _install()
    if not _installed():
        return "Slurm, munge or iproute2 is not installed, and there is no apt-get to install it."
    return obstacle_to_namespaces()


@contextmanager
def running_slurm():
    """For a fixture. Where Slurm cannot be had the test is skipped, but in CI it fails."""
    if obstacle := _obstacle():
        (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(obstacle)
    with Network("head", *NODES) as network:
        cluster = Cluster(network)
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.close()


class Cluster:
    """The machines share one file system and one list of processes, so a test sees all that they do."""

    def __init__(self, network):
        self.network = network
        self.folder = network.folder
        self.variables = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        self.environment = {"PATH": _SEARCH} | self.variables
        self.daemons = {}

    def start(self):
        (self.folder / "state").mkdir()
        for name in ("gpu0", "gpu1"):  # Slurm only counts such files, and tells a job which are its own.
            (self.folder / name).symlink_to("/dev/null")
        (self.folder / "gres.conf").write_text(_GPUS.format(folder=self.folder))
        key = self.folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = [f"--{option}={self.folder}/munge.{end}" for option, end in files.items()]
        self._spawn("munged", "head", "munged", "-F", *options)
        self._await(lambda: (self.folder / "munge.sock").exists())
        self._configure()
        self.start_controller()
        for node in NODES:
            (self.folder / f"spool-{node}").mkdir()
            self._spawn(node, node, "slurmd", "-D")
        self.await_nodes()

    def start_controller(self, forgetful=False):
        """A forgetful one knows no job, and gives out the same ids again."""
        if forgetful:
            shutil.rmtree(self.folder / "state")
            (self.folder / "state").mkdir()
        self._spawn("slurmctld", "head", "slurmctld", "-D")
        self._await(lambda: "UP" in self.run("scontrol", "ping", check=False))

    def await_nodes(self):
        self._await(lambda: self.run("sinfo", "-h", "-p", "main", "-o", "%T %D").split() == ["idle", str(len(NODES))])

    @contextmanager
    def impatient(self):
        """Meanwhile, a silent node counts as failed within seconds. Slurm's default is five minutes."""
        self._configure(silence_s=6)
        self.run("scontrol", "reconfigure")
        try:
            yield
        finally:
            self._configure()
            self.run("scontrol", "reconfigure")

    def node_of(self, job_id):
        return self.run("squeue", "-h", "--states=all", f"--name=forebay-{job_id}", "-o", "%N").strip()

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

    def close(self):
        try:
            if "slurmctld" in self.daemons:
                self.daemons["slurmctld"].resume()
                self.run("scancel", f"--user={os.getuid()}", check=False)
                with suppress(AssertionError):
                    until(lambda: not self.open_jobs(), 15)
        finally:
            for daemon in ("slurmctld", *NODES, "munged"):  # The network then kills what else is on its machines.
                if daemon in self.daemons:
                    self.daemons[daemon].kill()
                    self.daemons.pop(daemon).wait()

    def _configure(self, silence_s=300):
        addresses = self.network.addresses
        text = _CONFIGURATION.format(folder=self.folder, controller=addresses["head"], silence_s=silence_s, **addresses)
        (self.folder / "slurm.conf").write_text(text)

    def _spawn(self, daemon, machine, program, *options):
        with (self.folder / f"{daemon}.log").open("ab") as log:
            command = self.network.on(machine, shutil.which(program, path=_SEARCH), *options)
            self.daemons[daemon] = psutil.Popen(
                command, env=self.environment, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _await(self, condition):
        def met():
            for daemon, process in self.daemons.items():
                assert process.poll() is None, (self.folder / f"{daemon}.log").read_text()
            return condition()

        until(met)
