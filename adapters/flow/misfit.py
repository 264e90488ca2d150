"""How far a run is from observed values: the sum of the squared differences, each divided by its error."""

import re
from datetime import datetime
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from ...domain.pictures import Chart, Curve, Panel
from ...domain.results.times import DAY_S, holding
from ...domain.wording import list_first
from ...ports.calculation import Context
from ..system.arrays import aligned
from . import plot
from .observations import Observation, Observations
from .summary import Summary

_DEFAULT_SHARE = 0.1  # Of a value, as its error.
_DEFAULT_FLOOR = 0.01  # Of the vector's largest observed value. Without it, an observed zero would have no error.
_PANELS_MAX = 6
_SAME_DAY = 2e-7  # A summary keeps its times as 32-bit floats.
_SPELLINGS = {"M3": "SM3", "BBL": "STB", "D": "DAY", "BAR": "BARSA", "BARA": "BARSA", "PSI": "PSIA", "MCF": "MSCF"}
_NO_UNIT = ("FRACTION", "FRAC", "SM3/SM3", "STB/STB")


@attrs.frozen
class _Match:
    """The observed values of one vector that lie within the run."""

    name: str
    days: NDArray[np.float64]
    observed: NDArray[np.float64]
    errors: NDArray[np.float64]
    simulated: NDArray[np.float64]

    @property
    def misfit(self) -> float:
        return float((((self.simulated - self.observed) / self.errors) ** 2).sum())


def add(observed: Observations, written: Summary, result: dict[str, Any], context: Context) -> None:
    """Add the misfit, its warnings and its picture to a result."""
    by_folded_name = {name.casefold(): name for name in written.vectors}
    matches: dict[str, _Match] = {}
    unknown: list[str] = []
    other_units: list[str] = []
    outside = at_start = 0
    for given, values in observed.items():
        name = given if given in written.vectors else by_folded_name.get(given.casefold())
        if name is None or name in matches:
            unknown.append(given)
        elif unit := next((one.unit for one in values if not _is_same_unit(one.unit, written.units[name])), None):
            other_units.append(f"{name} ({unit:.20}, not {written.units[name] or 'a fraction'})")
        else:
            match, days = _matched(name, values, written)
            # No run from this START has a value then.
            early = int((days <= 0).sum())
            at_start += early
            outside += len(days) - len(match.days) - early
            if len(match.days):
                matches[name] = match
    worst_first = sorted(matches.values(), key=lambda match: -match.misfit)
    total = _rounded(sum(match.misfit for match in worst_first))
    result["summary"] |= {"misfit": total, "observations": sum(len(match.days) for match in worst_first)}
    result["misfit"] = {match.name: _figures(match, written) for match in worst_first}

    warnings: list[str] = []
    if not matches:
        result["summary"]["misfit"] = None
        warnings.append("There is no misfit, since the run has a value for no observed one.")
    elif unknown or other_units or outside:  # With fewer terms, the run would rank better than one that has them all.
        result["summary"] |= {"misfit": None, "incomplete_misfit": total}
        warnings.append(
            "There is no total misfit, since observed values are left out. incomplete_misfit sums the rest: compare it "
            "only between runs that leave out the same."
        )
    if unknown:
        warnings.append(f"The misfit leaves out vectors that the deck's SUMMARY lacks: {list_first(unknown):.400}.")
    if other_units:
        warnings.append(f"The misfit leaves out vectors in other units than the deck's: {list_first(other_units)}.")
    if outside:
        warnings.append(f"The misfit leaves out values from before or after the run's time steps: {outside}.")
    if at_start:
        warnings.append(f"Values that were observed at or before the deck's START do not count: {at_start}.")
    if shut := [one.name for one in worst_first if one.name.startswith("WBHP:") and (one.simulated == 0).any()]:
        warnings.append(f"A well is shut where its pressure was observed, which counts as 0: {list_first(shut)}.")
    if any(one.error is None for values in observed.values() for one in values):
        warnings.append(
            f"Where the table gives no error, it is taken as {_DEFAULT_SHARE:.0%} of the value, and at least "
            f"{_DEFAULT_FLOOR:.0%} of the vector's largest."
        )
    result["warnings"] += warnings
    if matches:
        context.picture("misfit.png", _chart(result["summary"]["case"], worst_first, written))


def _matched(name: str, values: list[Observation], written: Summary) -> tuple[_Match, NDArray[np.float64]]:
    """The match, and the days of all the observed values."""
    days = np.array([_day(one.when, written) for one in values])
    observed = np.array([one.value for one in values])
    usual = np.maximum(_DEFAULT_SHARE * abs(observed), _DEFAULT_FLOOR * (abs(observed).max() or 1))
    errors = np.array([one.error or default for one, default in zip(values, usual, strict=True)])
    holds = holding("before", name, written.units[name])
    own = written.vectors[name].astype(float)
    simulated = aligned(written.days.tolist(), own, days, holds)
    if holds and not written.restart_step:  # A rate also holds over the first time step.
        simulated[(days > 0) & (days < written.days[0])] = own[0]
    if name.startswith("WBHP:"):  # Flow writes 0 for a shut well, which is no pressure to interpolate from.
        ending = aligned(written.days.tolist(), own, days, "before")
        beginning = aligned(written.days.tolist(), own, days, "after")
        simulated = np.where(ending * beginning == 0, ending, simulated)
    within = ~np.isnan(simulated)
    return _Match(name, days[within], observed[within], errors[within], simulated[within]), days


def _day(when: datetime | float, written: Summary) -> float:
    """A time that is within rounding of a time step's end is that end, since a rate may jump there."""
    day = (when - written.start).total_seconds() / DAY_S if isinstance(when, datetime) else when
    nearest = float(written.days[abs(written.days - day).argmin()])
    return nearest if abs(nearest - day) <= max(_SAME_DAY * day, 1 / DAY_S) else day


def _is_same_unit(given: str, own: str) -> bool:
    def spelled(unit: str) -> str:
        parts = re.sub(r"\s|\^", "", unit.upper().replace("³", "3")).split("/")
        return "/".join(_SPELLINGS.get(part, part) for part in parts)

    return given in ("", "-") or spelled(given) == spelled(own) or (not own and spelled(given) in _NO_UNIT)


def _figures(match: _Match, written: Summary) -> dict[str, Any]:
    differences = match.simulated - match.observed
    return {
        "misfit": _rounded(match.misfit),
        "count": len(differences),
        "rmse": _rounded(np.sqrt((differences**2).mean())),
        "bias": _rounded(differences.mean()),
        "unit": written.units[match.name],
    }


def _rounded(number: float) -> float:
    return float(f"{number:.7g}")


def _chart(case: str, worst_first: list[_Match], written: Summary) -> Chart:
    panels: list[Panel] = []
    for match in worst_first[:_PANELS_MAX]:
        unit = written.units[match.name]
        curve = plot.curve(match.name, written, is_rate=holding("before", match.name, unit) is not None)
        dots = Curve(f"Observed, misfit {match.misfit:.4g}", match.days, match.observed, "dots", errors=match.errors)
        label = f"{match.name} ({unit})" if unit else match.name
        panels.append(Panel(label, [attrs.evolve(curve, label="Simulated"), dots]))
    note = "A bar reaches one error to each side."
    if len(worst_first) > len(panels):
        note += f" These are the {len(panels)} of {len(worst_first)} vectors with the largest misfit."
    return Chart(f"{case}: simulated and observed", f"Days since {written.start.date()}", panels, note=note)
