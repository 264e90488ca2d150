"""Joins the summary of a restarted run to that of the run before it, and mends what Flow forgets at a restart."""

import re
from collections.abc import Collection
from pathlib import Path

import attrs
import numpy as np

from .summary import Summary, read

_TOTAL = re.compile(r"[FGWCRS](?!U|MW)(?:[A-Z]{1,2}[PIF]|GS|GC|GIM)T")  # No UDQ, and no count of wells.
_ALWAYS_CARRIED_OVER = re.compile(r"[FGWC](?:[OWGLV]PT|[WGV]IT)[HSF]?\b")
_NEVER_CARRIED_OVER = re.compile(r"R|[WC]..TL\b|[FG]GST\b")  # Of regions, of completions, and of gas sales.
_RECOVERY = re.compile(r"[FR]OE")


def read_with_history(case: Path, later: Collection[str] = ()) -> Summary | None:
    """A case, after the cases in its folder that it goes on from. `later` are those that go on from it."""
    own = read(case, may_be_torn=True)
    if own is None or not re.fullmatch(r"[\w-]+", own.base) or own.base in later:
        return own
    history = read_with_history(case.with_name(own.base), [*later, case.name])
    return join(history.until(own.restart_step), own) if history else own


def join(history: Summary, own: Summary) -> Summary:
    """One after the other, with the vectors that both have in the same unit, and with totals that go on."""
    names = [name for name in own.vectors if history.units.get(name) == own.units[name] and not is_recovery(name)]
    later = own.vectors | {name: own.vectors[name] + history.vectors[name][-1] for name in reset_totals(history, own)}
    return attrs.evolve(
        history,
        days=np.concatenate([history.days, own.days]),
        steps=np.concatenate([history.steps, own.steps]),
        vectors={name: np.concatenate([history.vectors[name], later[name]]) for name in names},
        units={name: own.units[name] for name in names},
        may_stop_within_a_step=own.may_stop_within_a_step,
    )


def is_recovery(name: str) -> bool:
    """Whether a vector is a share of the oil that was in place at first, which Flow forgets at a restart."""
    return bool(_RECOVERY.match(name))


def reset_totals(history: Summary, own: Summary) -> list[str]:
    """The totals that Flow has started again from zero."""
    if not len(history.days):
        return []
    totals = (name for name in own.vectors if _TOTAL.match(name) and name in history.vectors)
    return [name for name in totals if history.vectors[name][-1] and _was_reset(name, history, own)]


def _was_reset(name: str, history: Summary, own: Summary) -> bool:
    if _NEVER_CARRIED_OVER.match(name):
        return True
    if _ALWAYS_CARRIED_OVER.match(name):
        return False
    # For the rest, such as a tracer's, it depends on the release. The first step is taken back at the next one's rate.
    before, values = history.vectors[name][-1], own.vectors[name]
    mean_rate = before / history.days[-1]
    rate = (values[1] - values[0]) / (own.days[1] - own.days[0]) if len(values) > 1 else mean_rate
    at_restart = values[0] - rate * (own.days[0] - history.days[-1])
    return abs(at_restart) < abs(at_restart - before)
