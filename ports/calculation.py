"""The public calculation interface. Water, Flow and a team's own solvers all come through it.

A calculation is `function(arguments: AnAttrsClass, context: Context) -> dict`, run in a process of its own.
A `Path` among the arguments is an input file, and arrives as a copy of the file as it was submitted.

The dict may hold JSON values, NumPy arrays and numbers, attrs values, dates and `SeriesTable`s. Callers see
its `summary` (a small map) and `warnings` (sentences) first, and `engine` names what computed it. To fail
with a code and a message of your choice, raise `Failure`.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Protocol

import attrs

from ..domain.pictures import Picture


class Context(Protocol):
    """What a running calculation can use: its folder, its inputs, and ways to report and to keep files."""

    @property
    def folder(self) -> Path:
        """The job's scratch folder and working directory. It is removed when the job ends."""
        ...

    @property
    def inputs(self) -> Mapping[Path, Path]:
        """Each input file's absolute path at submission, and its copy. The copies keep their relative layout."""
        ...

    @property
    def unstored_inputs(self) -> Collection[Path]:
        """Empty, except in a job that release 0.1.0 queued: there, the copies of inputs that it found too big to store.

        A `follow` function may have read other content than these have.
        """
        ...

    @property
    def cpus(self) -> int:
        """How many cores are the job's own: the setting CPUS, or else 1."""
        ...

    @property
    def may_use_idle_cpus(self) -> bool:
        """True for a local job without that setting. At the lowest priority, it may also use cores that are idle."""
        ...

    @property
    def keeps_pictures(self) -> bool:
        """False in a sweep that keeps no whole results. There, describing a picture is wasted time."""
        ...

    def progress(self, fraction: float | None, message: str = "") -> None:
        """Say how far the job is, from 0 to 1. Cheap enough to call in a loop."""

    def log(self, line: str) -> None:
        """Add to the job's log, as anything printed does."""

    def keep(self, file: Path) -> None:
        """Keep a file of the scratch folder with the result, under its path there.

        If the job does not succeed, the file is kept as it is by then, in a partial result. It need not exist yet.
        """

    def keep_partial(self, pattern: str) -> None:
        """If the job does not succeed, keep the files of the scratch folder that match a glob pattern by then."""

    def publish(self, result: Mapping[str, Any], pictures: Mapping[str, Picture] | None = None) -> bool:
        """Make this the job's partial result, in the place of the last one. It has the form of a whole result.

        Callers can read it within seconds, and it remains if the job does not succeed, however the job ends. Returns
        False, and leaves the last one, if it would take over 4 MiB.
        """
        ...

    def picture(self, name: str, picture: Picture) -> None:
        """Keep a picture with the result. It is drawn on request; `name` ends in `.png`."""

    def temporary_path(self, path: Path) -> Path:
        """Enter a path outside the scratch folder, not yet created, in the ledger: it goes when the job ends."""
        ...

    def temporary_database(self) -> str:
        """The address of a new, empty PostgreSQL database, which is dropped when the job ends."""
        ...


class InputCollector(Protocol):
    """Keeps a job's input files at submission. A calculation's `follow` function is given one."""

    @property
    def confined(self) -> bool:
        """True when the caller may reach nothing outside the project folder."""
        ...

    def keep(self, path: Path) -> Path:
        """Make an absolute path an input of the job, and return where to read exactly what was kept.

        Raises `Failure`: NOT_FOUND if it is no file, FORBIDDEN if it is out of the caller's reach.
        """
        ...

    def names_in(self, folder: Path) -> list[str]:
        """What an absolute folder holds. It is empty if there is no such folder within the caller's reach."""
        ...

    @property
    def notes(self) -> dict[Any, Any]:
        """Where `follow` can remember its work for the other members of a sweep. No kept file changes meanwhile."""
        ...


@attrs.frozen(kw_only=True)
class Calculation:
    """The description of a calculation: its name, its arguments, its function and how it is run."""

    name: str
    description: str
    arguments: type
    function: str  # "module:name". Only a job's process imports it, so servers start without NumPy.
    toolset: str
    guide: str = ""  # How to read its result. The overview shows this, so that the catalogue need not.
    queued: bool = True  # If false, it is answered within the call, though still in a process of its own.
    writes: bool = False  # It saves project data, after a preview and a person's approval: see `domain.writes`.
    limit_s: float | None = None  # Its default execution limit, in place of the general one.
    input_bytes_max: int | None = None  # A larger file argument is refused at submission.
    # Keeps the files that the arguments, whose paths are absolute, refer to. It may refuse them with `Failure`.
    follow: Callable[[Any, InputCollector], None] | None = None
    # The functions of one group are imported together and once, in a process that their jobs then fork from.
    preload_group: str | None = None

    @property
    def is_declared(self) -> bool:
        """Whether it is a team's own, so that Forebay does not know what it does."""
        return self.toolset == "custom"
