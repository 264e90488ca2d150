"""Slurm's commands. A job is only ever addressed by its name, because a controller that crashes repeats ids."""

import math
import os
import re
import shlex
import subprocess
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import attrs

# The commands get only these variables. sbatch hands its whole environment to the controller, and a variable such as
# SBATCH_PARTITION or SQUEUE_STATES would change what is asked.
_PASSED_VARIABLES = (
    "PATH",
    "HOME",
    "LD_LIBRARY_PATH",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTERS",
    "SLURM_JWT",
)
_COMMAND_TIMEOUT_S = 150  # sbatch itself tries a full queue for two minutes.
_LIMIT_MARGIN_S = 60  # The guard's limit is the one that counts. Slurm's, this much later, bounds a guard that hangs.
_TIME_LIMIT = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+")  # Days, hours, minutes and seconds.
_NOT_SENT = "(connect failure)"
_NO_ANSWER = re.compile(r"contact slurm controller|timed out|zero bytes|communication|connection|standby", re.I)


@attrs.frozen(kw_only=True)
class Resources:
    """What a job asks Slurm for. The cluster's defaults fill in the rest."""

    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    cpus: int | None = None
    memory_mb: int | None = None
    nodes: int | None = None
    tasks: int | None = None
    gpus: int | None = None  # On each node, as the memory is.
    gpu_type: str | None = None

    def options(self, limit_s: float) -> list[str]:
        """The options for sbatch."""
        asked = {
            "nodes": self.nodes or (None if self.tasks else 1),  # Given only tasks, Slurm finds the nodes for them.
            "ntasks": self.tasks or self.nodes or 1,
            "gres": ":".join(filter(None, ["gpu", self.gpu_type, str(self.gpus)])) if self.gpus else None,
            "partition": self.partition,
            "account": self.account,
            "qos": self.qos,
            "cpus-per-task": self.cpus,
            "mem": f"{self.memory_mb}M" if self.memory_mb else None,
            "time": _minutes(limit_s),
        }
        return [f"--{name}={value}" for name, value in asked.items() if value]

    def variables(self) -> dict[str, str]:
        """What a job needs in its environment. In Slurm 22.05 and 23.02, srun does not inherit the CPUs of a task."""
        return {"SRUN_CPUS_PER_TASK": str(self.cpus)} if self.cpus else {}


@attrs.frozen
class ListedJob:
    """A job as squeue lists it."""

    id: str
    state: str
    reason: str


class SlurmError(Exception):
    """The failure of a Slurm command. Its text is what Slurm said."""

    @property
    def not_sent(self) -> bool:
        """Whether it is certain that the request never reached the controller."""
        return _NOT_SENT in str(self)

    @property
    def unanswered(self) -> bool:
        """Whether no answer came, so that the controller may or may not have acted."""
        return bool(_NO_ANSWER.search(str(self)))


class Slurm:
    """A client of the cluster's controller, through sbatch, squeue, scancel and sinfo."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = {name: environment[name] for name in _PASSED_VARIABLES if name in environment}

    @property
    def _own_jobs(self) -> str:
        return f"--user={os.getuid()}"  # Every worker makes this class, and Windows has no such number.

    def submit(self, name: str, options: Sequence[str], script: Path, output: Path) -> None:
        """Submit a batch job. The script stays where it is, so Slurm's records hold only its path."""
        self._run(
            "sbatch",
            *options,
            f"--job-name={name}",
            "--no-requeue",
            "--export=ALL",
            "--chdir=/",
            f"--output={_as_file_pattern(output)}",
            "--open-mode=append",
            f"--wrap=exec /bin/sh {shlex.quote(str(script))}",
        )

    def check_accepts(self, resources: Resources, limit_s: float) -> None:
        """Raise if Slurm would refuse such a job, or keep it waiting for ever because of its time limit."""
        self._run("sbatch", *resources.options(limit_s), "--test-only", "--chdir=/", "--wrap=true")
        for line in self._run("sinfo", "--all", "--noheader", "--format=%P|%l").splitlines():
            marked_name, _, time_limit = line.partition("|")
            name = marked_name.rstrip("*")  # A star marks the default partition.
            chosen = name == resources.partition if resources.partition else marked_name.endswith("*")
            if chosen and (parts := _TIME_LIMIT.fullmatch(time_limit)):
                days, hours, minutes = (int(part or 0) for part in parts.groups())
                if _minutes(limit_s) > (days * 24 + hours) * 60 + minutes:
                    raise SlurmError(
                        f"the partition {name} allows {time_limit}. Choose another, or lower the "
                        "calculation's max_calculation_timeout_seconds to a minute less than that."
                    )

    def jobs(self, names: Collection[str]) -> dict[str, list[ListedJob]]:
        """The jobs of these names that the controller still knows, including ended ones, by name."""
        asked = ["--all", "--states=all", self._own_jobs, f"--name={','.join(names)}"]
        if "SLURM_CLUSTERS" not in self._environment:
            asked.append("--sibling")  # In a federation, another cluster may have taken the job.
        found: dict[str, list[ListedJob]] = {}
        for line in self._run("squeue", *asked, "--noheader", "--format=%j|%i|%T|%r").splitlines():
            name, *fields = line.split("|", 3)
            if len(fields) == 3:
                found.setdefault(name, []).append(ListedJob(*fields))
        return found

    def cancel(self, name: str) -> None:
        self._run("scancel", self._own_jobs, f"--name={name}")

    def _run(self, *command: str) -> str:
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env=self._environment,
                cwd="/",
                start_new_session=True,  # A Ctrl-C that is meant for the worker must not cut a submission short.
                timeout=_COMMAND_TIMEOUT_S,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise SlurmError(f"{command[0]} timed out") from None
        except OSError as error:
            raise SlurmError(f"{command[0]} could not be run: {error.strerror}") from error
        if done.returncode < 0:
            raise SlurmError(f"{command[0]} was killed, and its connection lost")
        if done.returncode:
            raise SlurmError(" ".join(done.stderr.split())[-500:] or f"{command[0]} failed")
        return done.stdout


def _minutes(limit_s: float) -> int:
    return math.ceil((limit_s + _LIMIT_MARGIN_S) / 60)


def _as_file_pattern(path: Path) -> str:
    """Escape a path for sbatch, where one backslash anywhere turns off the meaning of `%`, and is itself dropped."""
    text = str(path)
    return text.replace("\\", "\\\\") if "\\" in text else text.replace("%", "%%")
