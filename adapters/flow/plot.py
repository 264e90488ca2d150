"""The picture of a run: whichever of the usual vectors the deck asked for."""

from collections import defaultdict

import numpy as np

from ...domain.pictures import Chart, Curve, Panel
from .summary import Summary

# A heading, and its keywords in order of preference. Vectors share a panel only if they share a unit.
_TOPICS = (
    ("Field rate", ("FOPR", "FWPR", "FWIR", "FGPR", "FGIR")),
    ("Pressure", ("FPR", "WBHP")),
    ("Ratio", ("FWCT", "FGOR")),
    ("Well rate", ("WOPR", "WWPR", "WGPR")),
    ("Field total", ("FOPT", "FWPT", "FGPT")),
)
_PANELS_MAX = 4
_CURVES_MAX = 7


def chart(case: str, summary: Summary) -> Chart | None:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for heading, keywords in _TOPICS:
        for keyword in keywords:
            for name, values in summary.vectors.items():
                if name.partition(":")[0] == keyword and np.any(values):
                    groups[heading, summary.units[name]].append(name)
    groups = groups or {(name, summary.units[name]): [name] for name in summary.vectors if name != "YEARS"}
    panels = [
        Panel(
            heading + f" ({unit})" * bool(unit) + f", {_CURVES_MAX} of {len(names)}" * (len(names) > _CURVES_MAX),
            [Curve(name, summary.days, summary.vectors[name].astype(float)) for name in names[:_CURVES_MAX]],
        )
        for (heading, unit), names in list(groups.items())[:_PANELS_MAX]
    ]
    return Chart(case, f"Days since {summary.start.date()}", panels) if panels else None
