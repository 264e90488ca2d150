"""The files that a Slurm job adds to its folder."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ....domain.jobs.attempt import Outcome
from ...system import atomic
from .. import job_folder
from ..job_folder import BEGUN, ENDED, RECALL, STEPS, STOP

T = TypeVar("T")

_UNSENT = "slurm.unsent"  # The options for sbatch, until it runs.
_SENT = "slurm.sent"  # The same file, renamed just before sbatch runs, so that only one worker can send the job.
_CONCLUDED = "slurm.concluded"  # The job's final outcome, because Slurm forgets an ended job within minutes.


class BatchFolder:
    """A Slurm job's state in its folder. All that a later worker needs to know is here, and none of it in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()  # A link that leads to the shared file system may not be on it.
        self.script = self.path / "slurm.sh"
        self.output = self.path / "slurm.out"  # What Slurm and the guard say. The job's own output is in its log.

    def prepare(self, command: Sequence[str], environment: Mapping[str, str], options: list[str]) -> None:
        exports = [f"export {shlex.quote(f'{name}={value}')}\n" for name, value in environment.items()]
        # sbatch passes every SLURM_ variable on, and the job must not get the worker's token.
        lines = ["unset SLURM_JWT\n", *exports, f"exec {shlex.join(command)}\n"]
        self.script.write_bytes(os.fsencode("".join(lines)))
        atomic.write_bytes(self.path / _UNSENT, job_folder.encode(options))

    def unsent(self) -> bool:
        return (self.path / _UNSENT).exists()

    def sent(self) -> bool:
        return (self.path / _SENT).exists()

    def take_options(self) -> list[str] | None:
        """The options for sbatch. From now on the job counts as sent. Returns None if another worker was quicker."""
        try:
            (self.path / _UNSENT).rename(self.path / _SENT)
        except FileNotFoundError:
            return None
        atomic.sync(self.path)
        return self._read(_SENT, list[str])

    def may_have_steps(self) -> bool:
        """Whether a job that has `ended` may have left tasks that Slurm started, and that its guard cannot see."""
        return "--ntasks=1" not in (self._read(_SENT, list[str]) or []) or (self.path / STEPS).exists()

    def return_options(self) -> None:
        """Count the job as unsent again, because it is certain that sbatch did not reach the controller."""
        (self.path / _SENT).rename(self.path / _UNSENT)

    def withdraw(self) -> bool:
        """Keep the job from beginning. Returns True if it never has, and so never will.

        The file server decides this, so no client's cache can make the answer wrong.
        """
        with suppress(FileExistsError):
            (self.path / BEGUN).mkdir()
            atomic.sync(self.path)
        return (self.path / BEGUN).is_dir()

    def ran_s(self) -> float | None:
        """How long ago the guard began, if it has."""
        with suppress(OSError):
            if (self.path / BEGUN).is_file():
                return max(time.time() - (self.path / BEGUN).stat().st_mtime, 0.0)
        return None

    def ask_to_stop(self) -> None:
        with suppress(OSError):  # If the file cannot be made, scancel still stops the job.
            (self.path / STOP).touch()

    def recall(self) -> None:
        """Stop a guard that Slurm has lost sight of, should it still run. It reports that as a loss."""
        with suppress(OSError):
            (self.path / RECALL).touch()

    def asked_to_stop(self) -> bool:
        return (self.path / STOP).exists()

    def ended(self) -> bool:
        """Whether the guard has said that its outcome is final, and that no process of the job is left."""
        # Opening the folder makes an NFS client drop what it has cached of it, such as that a file is missing.
        with suppress(OSError):
            return ENDED in {file.name for file in self.path.iterdir()}
        return False

    def outcome(self) -> Outcome | None:
        """What the job or its guard reported."""
        return job_folder.read_outcome(self.path)

    def output_end(self) -> str:
        with suppress(FileNotFoundError):
            return self.output.read_text("utf-8", "replace")[-4000:].strip()
        return ""

    def conclude(self, outcome: Outcome) -> None:
        """Record how the job ended, all things considered."""
        with suppress(OSError):  # A full disk must not keep the job open.
            atomic.write_bytes(self.path / _CONCLUDED, job_folder.encode(outcome))

    def conclusion(self) -> Outcome | None:
        return self._read(_CONCLUDED, Outcome)

    def _read(self, name: str, cls: type[T]) -> T | None:
        """Returns None if there is no such file. Any other fault of the file server raises, to be tried again."""
        return job_folder.decode(job_folder.read_bytes(self.path / name), cls)
