"""The job: lay the deck out, run Flow on it, and read what it wrote."""

import os
import re
from pathlib import Path
from typing import Any

from ...domain.errors import Code, Failure
from ...ports.calculation import Context
from . import engine, plot, summary
from .catalogue import ReservoirSimulation
from .deck import Walk

VALUES_MAX = 10_000_000


def run_reservoir_simulation(arguments: ReservoirSimulation, context: Context) -> dict[str, Any]:
    context.progress(None, "Reading the deck")
    stage = context.folder.resolve() / "deck"
    walk = Walk(
        next(original for original, copy in context.inputs.items() if copy == arguments.deck),
        lambda path: context.inputs.get(Path(os.path.normpath(path))),
        # A copy was vetted at submission. A link leads to a file that its owner may have changed since.
        lambda source: not source.is_symlink(),
        stage,
    )
    deck = stage / walk.run()
    staged = re.compile(re.escape(f"{stage}/") + r"((?:\d+/)?[\w.-]*\w)")
    flow = engine.choose(walk.features, stage)
    transcript = engine.run(
        flow, deck, context, lambda line: staged.sub(lambda at: str(walk.originals.get(at[1], at[0])), line)
    )

    files = [file for file in sorted(context.folder.glob(f"{deck.stem}.*")) if file.suffix != ".DBG"]
    for file in files:
        context.keep(file)
    result: dict[str, Any] = {"engine": flow.name, "summary": {"case": deck.stem}, "warnings": []}
    found = summary.read(context.folder / deck.stem)
    if found:
        _describe(found, transcript.last_day, result)
        if chart := plot.chart(deck.stem, found):
            context.picture("summary.png", chart)
    elif not transcript.began:
        result |= {"times_days": [], "vectors": {}, "units": {}}
        result["warnings"].append("The deck was checked but not simulated: it has NOSIM, or no report step.")
    else:
        raise Failure(Code.CALCULATION_FAILED, "Flow ran but wrote no summary. See the job's log.")
    if "RESTART" in walk.features:
        result["warnings"].append("This is a restarted run: its vectors begin after the restart.")
    result["warnings"] += transcript.warnings()
    context.progress(1, "Finished")
    return result


def _describe(found: summary.Summary, last_day: float, result: dict[str, Any]) -> None:
    # Field, group and well vectors first: they are the ones to keep, should there be too many.
    names = sorted(found.vectors, key=lambda name: ("FGW".find(name[0]) % 4, name))
    kept = names[: max(1, VALUES_MAX // len(found.days))]
    vectors = {name: summary.decimal(found.vectors[name]) for name in kept}
    result |= {
        "times_days": found.days,
        "vectors": vectors,
        "units": {name: found.units[name] for name in kept},
    }
    final = [name for name in kept if name[0] == "F"][:40]
    result["summary"] |= {
        "start": found.start,
        "simulated_days": found.days[-1],
        "report_steps": found.report_steps,
        "vectors": len(kept),
        "final": {name: {"value": vectors[name][-1], "unit": found.units[name]} for name in final},
    }
    if found.days[-1] < last_day * 0.9999:  # Flow prints six digits.
        result["warnings"].append(f"The deck ended the run early, at day {found.days[-1]:g} of {last_day:g}.")
    if len(kept) < len(names):
        result["warnings"].append(f"Only {len(kept)} of {len(names)} vectors fit the result. The files have all.")
    if set(names) <= {"YEARS"}:
        result["warnings"].append("The deck asks for no vectors. List some, such as FOPR, under SUMMARY.")
