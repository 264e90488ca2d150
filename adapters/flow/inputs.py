"""Which files a run reads: kept at submission, and found again in the job."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from ...domain.errors import Code, Failure
from ...domain.files import JobFile, job_file
from ...domain.wording import list_first
from ...ports.calculation import InputCollector
from .deck import DeckWalk
from .lines import DeckFault
from .parameters import Template, as_text

if TYPE_CHECKING:
    from .catalogue import ReservoirSimulation

RESTART_FILE = re.compile(r"\.(F?UNRST|[XF]\d{4})")
SUMMARY_FILE = re.compile(r"\.(F?SMSPEC|F?UNSMRY|[SA]\d{4})")
RECORD_OF_INPUTS = ".json"


def follow(arguments: "ReservoirSimulation", collector: InputCollector) -> None:
    """Keep what a run refers to. A file that cannot be followed is left for the job, whose walk stops there too."""
    if arguments.restart_from:
        _keep_base(arguments.restart_from, collector)
    values = as_text(arguments.parameters or {})
    key = (arguments.deck, frozenset(values), bool(arguments.restart_from))
    walks: list[tuple[dict[str, str], list[Path]]] = collector.notes.setdefault(key, [])
    # Most members of a sweep read the same files as the one before, and a large deck takes seconds to walk.
    for deciding, kept in walks:
        if deciding.items() <= values.items():
            for path in kept:
                collector.keep(path)
            return
    template = Template(values)
    kept = _walk(arguments, template, collector)
    walks.append(({name: values[name] for name in template.deciding & values.keys()}, kept))


def _walk(arguments: "ReservoirSimulation", template: Template, collector: InputCollector) -> list[Path]:
    kept: list[Path] = []

    def fetch(path: Path) -> Path | None:
        try:
            copy = collector.keep(path)
        except Failure as failure:
            if failure.code is not Code.NOT_FOUND:
                raise
            found = _spellings(Path(os.path.normpath(path)), arguments.deck.parent, collector)
            if len(found) > 1:
                listed = list_first([str(one) for one in found])
                message = f"The deck names {path.name}, which in other letter cases fits {listed:.1000}. Spell out one."
                raise Failure(Code.INVALID_INPUT, message) from None
            return fetch(found[0]) if found and str(found[0]) != os.path.normpath(path) else None
        kept.append(path)
        return copy

    try:
        DeckWalk(
            arguments.deck, fetch, lambda _: not collector.confined, None, template, bool(arguments.restart_from)
        ).run()
    except DeckFault:
        template.refuse_unfilled()
    return kept


def _spellings(path: Path, decks_folder: Path, collector: InputCollector) -> list[Path]:
    """The paths that exist and differ from this one at most in letter case, which Windows ignores."""
    if decks_folder.is_relative_to(path) or path == path.parent:
        return [path]
    folders = _spellings(path.parent, decks_folder, collector)
    wanted = path.name.casefold()
    return [folder / name for folder in folders for name in collector.names_in(folder) if name.casefold() == wanted]


def _keep_base(job_id: str, collector: InputCollector) -> None:
    folder = JobFile(job_id, "").path
    if job_file(folder) != JobFile(job_id, ""):
        raise Failure(Code.INVALID_ARGUMENT, "restart_from is the id of a job.")
    files = [folder / name for name in collector.names_in(folder)]
    if not any(RESTART_FILE.fullmatch(file.suffix) for file in files):
        raise no_restart_step(job_id)
    for file in files:
        if (
            RESTART_FILE.fullmatch(file.suffix)
            or SUMMARY_FILE.fullmatch(file.suffix)
            or file.suffix == RECORD_OF_INPUTS
        ):
            collector.keep(file)


def no_restart_step(job_id: str) -> Failure:
    return Failure(
        Code.INVALID_INPUT,
        f"Job {job_id} left no whole restart step after its start. It stopped too early, or its deck's RPTRST asks for "
        "none, or it was a member of a sweep without keep_results. Run the deck as that job did.",
    )


@attrs.frozen
class Copies:
    """A job's copies of its inputs."""

    by_original: Mapping[Path, Path]

    def find(self, path: Path) -> Path | None:
        """The copy of a file, or else of the only one that differs from it in letter case."""
        plain = Path(os.path.normpath(path))
        if plain in self.by_original:
            return self.by_original[plain]
        wanted = str(plain).casefold()
        fitting = [copy for original, copy in self.by_original.items() if str(original).casefold() == wanted]
        return fitting[0] if len(fitting) == 1 else None

    def original(self, copy: Path) -> Path:
        return next(original for original, one in self.by_original.items() if one == copy)

    def of_job(self, job_id: str) -> dict[str, Path]:
        """By name, the files that were kept of an earlier job."""
        folder = JobFile(job_id, "").path
        return {original.name: copy for original, copy in self.by_original.items() if original.parent == folder}
