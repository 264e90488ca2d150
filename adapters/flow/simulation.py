"""The job: lay the deck out, run Flow on it, and read what it wrote."""

import shutil
from pathlib import Path
from typing import Any

import attrs

from ...domain.errors import Code, Failure
from ...domain.jobs.series import Axis
from ...domain.results.times import Timeline
from ...ports.calculation import Context
from . import misfit, observations, plot, restart, running, simulator, summary, watching
from .catalogue import ReservoirSimulation
from .deck import DeckWalk
from .inputs import SUMMARY_FILE, Copies
from .lines import DeckFault
from .models import PHASES
from .output_log import OutputLog
from .parameters import Template, as_text
from .restart import Restart
from .summary import Summary

VALUES_MAX = 10_000_000

_OUTPUTS = "*.*"
_PUBLISHED_VALUES_MAX = 250_000
_FINAL_VALUES_MAX = 40
_KEPT_FIRST = {"F": 0, "G": 1, "W": 2}  # Field, group and well vectors, should there be too many to keep all.


def run_reservoir_simulation(arguments: ReservoirSimulation, context: Context) -> dict[str, Any]:
    context.progress(None, "Reading the deck")
    observed = observations.read(arguments.observed) if arguments.observed else None
    copies = Copies(context.inputs)
    walk, deck = _lay_out(arguments, copies, context)
    flow = simulator.choose(walk.keywords, deck.parent, restarts_with=walk.seen if walk.is_restart else ())
    case = context.folder / deck.stem
    context.keep_partial(_OUTPUTS)
    restart.record_inputs(walk, case)
    base = None
    if arguments.restart_from:
        base = restart.prepare(arguments.restart_from, copies.of_job(arguments.restart_from), walk, case)
    elif walk.has_own_restart:
        restart.check_own(walk)
    for file in deck.parent.iterdir():  # The summary of a base run that the deck itself names.
        if SUMMARY_FILE.fullmatch(file.suffix):
            shutil.copyfile(file, context.folder / file.name)

    run = _Run(case, flow, base, walk.has_own_restart and base is None)
    with watching.publishing(case, lambda: run.publish(context)):
        log = running.run(flow, walk, arguments.options, base, context, run.new_log)
        own = summary.read(case)
        only_checks = "check_only" in arguments.options or "NOSIM" in walk.keywords
        if own is None and log.began:
            raise Failure(Code.CALCULATION_FAILED, "Flow ran but wrote no summary. See the job's log.")
        if own is None and not walk.keywords & PHASES:
            raise Failure(Code.INVALID_INPUT, "The deck names no phase. List OIL, GAS or WATER under RUNSPEC.")
        if own is None and base and not only_checks:
            message = f"The deck has no report step after day {base.day:g}, which job {base.job_id} has reached."
            raise Failure(Code.INVALID_INPUT, message)
        written, warnings = run.joined(own) if own else (None, [])

    for file in sorted(context.folder.glob(_OUTPUTS)):
        if file.suffix != ".DBG":
            context.keep(file)
    result = run.result(written, warnings, VALUES_MAX)
    result["cores"] = log.cores
    if written is None:
        result["warnings"].append("The deck was checked but not simulated: by check_only, NOSIM, or no report step.")
    else:
        if written.days[-1] < log.last_day * 0.9999:  # Flow prints six digits.
            result["warnings"].insert(
                0, f"The deck ended the run early, at day {written.days[-1]:g} of {log.last_day:g}."
            )
        if chart := plot.chart(case.name, written):
            context.picture("summary.png", chart)
        if observed:
            misfit.add(observed, written, result, context)
    result["warnings"] += log.warnings()
    context.progress(1, "Finished")
    return result


def _lay_out(arguments: ReservoirSimulation, copies: Copies, context: Context) -> tuple[DeckWalk, Path]:
    stage = context.folder.resolve() / "deck"
    walk = DeckWalk(
        deck=copies.original(arguments.deck),
        fetch=copies.find,
        # A stored file was vetted at submission. Any other was read in place, where its owner could swap it meanwhile.
        trusts=lambda source: source not in context.unstored_inputs,
        stage=stage,
        template=Template(as_text(arguments.parameters or {})),
        continues_a_job=bool(arguments.restart_from),
    )
    try:
        return walk, stage / walk.run()
    except DeckFault:
        if walk.has_read_runspec:
            simulator.choose(walk.keywords, stage)  # Mending the deck is no use if no Flow here can run it.
        raise


@attrs.define
class _Run:
    """Makes a whole or a partial result of what Flow has written."""

    case: Path  # The output files' path without an ending.
    flow: simulator.Simulator
    base: Restart | None
    begins_late: bool  # The deck itself restarts from another run.
    _log: OutputLog = attrs.field(init=False, factory=OutputLog)

    def new_log(self) -> OutputLog:
        """Flow may be started twice, and only the last start's warnings count."""
        self._log = OutputLog()
        return self._log

    def joined(self, own: Summary) -> tuple[Summary, list[str]]:
        return self.base.joined(own) if self.base else (own, [])

    def publish(self, context: Context) -> bool:
        own = summary.read(self.case, may_be_torn=True)
        if own is None:
            return False
        written, warnings = self.joined(own)
        values_max = _PUBLISHED_VALUES_MAX
        while values_max >= len(written.days):
            result = self.result(written, warnings, values_max)
            result["warnings"] += self._log.warnings()
            chart = plot.chart(f"{self.case.name}, partial", written.with_only(result["vectors"]))
            if context.publish(result, {"summary.png": chart} if chart else {}):
                break
            values_max //= 2
        return True

    def result(self, written: Summary | None, warnings: list[str], values_max: int) -> dict[str, Any]:
        result: dict[str, Any] = {
            "engine": self.flow.name,
            "summary": {"case": self.case.name},
            "warnings": [*warnings, *self.flow.remarks],
        }
        if self.base:
            result["summary"]["restart"] = {"job_id": self.base.job_id, "step": self.base.step, "day": self.base.day}
        if self.begins_late:
            result["warnings"].append(
                "This is a restarted run: its vectors begin after the restart. There Flow starts the totals of regions "
                "and completions again, and recovery factors such as FOE become wrong."
            )
        if written is None:
            return result | {"times_days": [], "dates": [], "report_steps": [], "vectors": {}, "units": {}}
        _add_vectors(written, values_max, result)
        return result


def _add_vectors(written: Summary, values_max: int, result: dict[str, Any]) -> None:
    names = sorted(written.vectors, key=lambda name: (_KEPT_FIRST.get(name[0], len(_KEPT_FIRST)), name))
    kept = names[: max(1, values_max // len(written.days))]
    vectors = {name: summary.as_float64(written.vectors[name]) for name in kept}
    axis = Axis(written.days, "days", start=written.start, holds="before")
    report_steps = written.report_steps()
    result |= {
        "times_days": written.days,
        "dates": list(map(Timeline(axis).label, written.days.tolist())),
        "report_steps": report_steps,
        "axis": axis,
        "vectors": vectors,
        "units": {name: written.units[name] for name in kept},
    }
    of_field = [name for name in kept if name[0] == "F"][:_FINAL_VALUES_MAX]
    result["summary"] |= {
        "start": written.start,
        "simulated_days": written.days[-1],
        "report_steps": sum(step is not None for step in report_steps),
        "vectors": len(kept),
        "final": {name: {"value": vectors[name][-1], "unit": written.units[name]} for name in of_field},
    }
    if len(kept) < len(names):
        result["warnings"].append(f"Only {len(kept)} of {len(names)} vectors fit the result. The files have all.")
    if set(names) <= {"YEARS"}:
        result["warnings"].append("The deck asks for no vectors. List some, such as FOPR, under SUMMARY.")
