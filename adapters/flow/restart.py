"""Goes on from an earlier job: lays out its last whole restart step, and keeps its summary beside the new one."""

import hashlib
import json
import math
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from ...domain.errors import Code, Failure
from ...domain.wording import list_first
from . import joining, summary
from .deck import ADDED, DeckWalk
from .inputs import RECORD_OF_INPUTS, RESTART_FILE, SUMMARY_FILE, no_restart_step
from .models import UNIT_SYSTEMS
from .records import opened, read_records, write_records
from .restart_files import unit_system, whole_steps
from .summary import Summary

_SAME_DAY = 1e-6  # A summary keeps its times as 32-bit floats.


@attrs.frozen
class Restart:
    """Where a run goes on from."""

    job_id: str
    step: int
    history: Summary  # Up to that step, also from the runs that the base itself went on from.
    changes: list[str]  # What the base job had otherwise.

    @property
    def day(self) -> float:
        return float(self.history.days[-1])

    def check_first_day(self, day: float) -> None:
        """Flow finds the restart by its date, and would accept a deck that counts its days from another."""
        if not math.isclose(day, self.day, rel_tol=1e-5):  # Flow prints six digits.
            raise Failure(Code.INVALID_INPUT, f"The deck's START is not that of job {self.job_id}.")

    def joined(self, own: Summary) -> tuple[Summary, list[str]]:
        """The history and what this run has written, with the warnings that go with that."""
        warnings: list[str] = []
        if self.changes:
            warnings.append(
                f"The vectors up to day {self.day:g}, and the state on that day, are those of job {self.job_id}, which "
                f"differed in {list_first(self.changes):.500}. No change has any effect before then."
            )
        whole = joining.join(self.history, own)
        left_out = sorted((own.vectors.keys() | self.history.vectors.keys()) - whole.vectors.keys())
        if recoveries := list(filter(joining.is_recovery, left_out)):
            warnings.append(f"Flow gets these wrong after a restart, so they are left out: {list_first(recoveries)}.")
        if lost := [name for name in left_out if name not in recoveries]:
            warnings.append(f"Vectors that only one of the two runs has are only in the files: {list_first(lost)}.")
        if reset := joining.reset_totals(self.history, own):
            warnings.append(f"These totals go on in the result, but start again in Flow's files: {list_first(reset)}.")
        return whole, warnings


def record_inputs(walk: DeckWalk, case: Path) -> None:
    """Write what a later restart needs to know of this run. `case` is the output files' path without an ending."""
    case.with_suffix(RECORD_OF_INPUTS).write_text(json.dumps(_inputs(walk, case.name), indent=1))


def _inputs(walk: DeckWalk, case: str) -> dict[str, Any]:
    files: dict[str, str] = {}
    for path, source in walk.sources.items():
        with source.open("rb") as stream:
            files[hashlib.file_digest(stream, "sha256").hexdigest()] = path.name
    return {"case": case, "parameters": dict(walk.template.values), "files_by_sha256": files}


def prepare(job_id: str, files: Mapping[str, Path], walk: DeckWalk, case: Path) -> Restart:
    """`files` are those of the base job, by name, and the deck has been laid out."""
    assert walk.stage
    if walk.has_own_restart and "SKIPREST" not in walk.seen:
        message = "restart_from needs the whole schedule, from START on. This deck has RESTART, and no SKIPREST."
        raise Failure(Code.INVALID_INPUT, message)
    restart_files = {name: file for name, file in files.items() if RESTART_FILE.fullmatch(file.suffix)}
    base = Path(next(iter(restart_files))).stem
    name = _keep_summaries(files, base, case)
    history = joining.read_with_history(case.with_name(name))
    with ExitStack() as stack:
        steps = whole_steps({file.suffix: stack.enter_context(opened(file)) for file in restart_files.values()})
        last_day = history.days[-1] * (1 + _SAME_DAY) if history else 0
        steps = [step for step in steps if step.number and step.day <= last_day]
        if history is None or not steps:
            raise no_restart_step(job_id)
        step = next((step for step in reversed(steps) if step.can_be_continued), None)
        if step is None:
            message = f"Flow can go on only from a step that ends at midnight, and job {job_id} has written none."
            raise Failure(Code.INVALID_INPUT, f"{message} Run the deck from its start.")
        records = [(keyword, entry.read_array()) for keyword, entry in step.entries]
        units = unit_system(step.array("INTEHEAD"))
    if units != next((one for one in UNIT_SYSTEMS if one in walk.keywords), UNIT_SYSTEMS[0]):
        raise Failure(Code.INVALID_INPUT, f"Job {job_id} has {units} units, and this deck has others.")
    # Flow 2026.04 cannot go on from a file that is not unified, so the step is written anew, whatever its form was.
    ending = ".FUNRST" if "FMTIN" in walk.keywords else ".UNRST"
    write_records(walk.stage / f"{name}{ending}", [("SEQNUM", np.array([step.number], np.int32)), *records])
    (walk.stage / ADDED["RUNSPEC"]).write_text("UNIFIN\n")
    (walk.stage / ADDED["SOLUTION"]).write_text(f"RESTART\n '{name}' {step.number} /\n")
    before = files.get(base + RECORD_OF_INPUTS)
    changes = _changes(json.loads(before.read_bytes()), _inputs(walk, case.name)) if before else []
    return Restart(job_id, step.number, history.until(step.number), changes)


def check_own(walk: DeckWalk) -> None:
    """Refuse a deck whose own RESTART names a step from which Flow would go on wrongly."""
    assert walk.stage
    files = [file for file in walk.stage.iterdir() if RESTART_FILE.fullmatch(file.suffix)]
    with ExitStack() as stack:
        for step in whole_steps({file.suffix: stack.enter_context(opened(file)) for file in files}):
            if step.number == walk.own_restart_step and not step.can_be_continued:
                raise Failure(
                    Code.INVALID_INPUT,
                    f"The RESTART's step {step.number} ends at {step.moment}. Flow would go on from the midnight "
                    "before, and count those hours twice. Choose a step that ends at midnight.",
                )


def _keep_summaries(files: Mapping[str, Path], base: str, case: Path) -> str:
    """Copy the summaries of the base and of its own bases into the output. Returns the base's name there.

    Flow writes that name into the new SMSPEC, so other readers find the whole history in the same folder.
    """
    summaries = {name: file for name, file in files.items() if SUMMARY_FILE.fullmatch(file.suffix)}
    taken = {case.name, *(file.stem for file in summaries.values())}
    name = next(name for number in count(1) if (name := f"{case.name}_BASE{number}") not in taken)
    for file in summaries.values():
        if file.stem == base:  # Some readers misread a torn record without a word.
            write_records(case.with_name(name + file.suffix), summary.whole_rows(read_records(file, may_be_torn=True)))
        elif file.stem != case.name:
            shutil.copyfile(file, case.with_name(file.name))
    return name


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    old, new = before["parameters"], now["parameters"]
    values = [f"{name} ({old.get(name, 'none')})" for name in old | new if old.get(name) != new.get(name)]
    return values + [name for sha256, name in now["files_by_sha256"].items() if sha256 not in before["files_by_sha256"]]
