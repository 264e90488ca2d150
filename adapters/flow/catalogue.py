"""The reservoir tools. Servers import this at start, so it imports no engine."""

from pathlib import Path
from typing import Any, Literal

import attrs

from ...domain.arguments import argument
from ...ports.calculation import Calculation
from .inputs import follow
from .parameters import as_text

Option = Literal["lenient_parsing", "use_tuning", "check_only"]


@attrs.frozen(kw_only=True)
class ReservoirSimulation:
    """The arguments of `run_reservoir_simulation`."""

    deck: Path = argument("A .DATA file. Its includes are taken along.")
    parameters: dict[str, Any] | None = argument('{"RATE": 5000} fills <RATE> in the deck and includes.', default=None)
    observed: Path | None = argument("A table of date, vector, value, error. Gives /summary/misfit.", default=None)
    restart_from: str | None = argument("A job's id: go on from its last restart step.", default=None)
    options: tuple[Option, ...] = ()

    def __attrs_post_init__(self) -> None:
        as_text(self.parameters or {})


CALCULATIONS: tuple[Calculation, ...] = (
    Calculation(
        name="run_reservoir_simulation",
        description="Run an Eclipse-format reservoir deck with OPM Flow. For an ensemble, use run_sweep on "
        "/parameters/NAME, and collect /vectors/FOPR or the like.",
        guide="Vectors such as /vectors/FOPR and /vectors/WBHP:INJ are in the deck's /units, at /times_days and "
        '/dates. For a map, plot /cells with a quantity such as SOIL, a group such as "layer 1", and a date as at. '
        "load_case takes the job's output to ResInsight.",
        arguments=ReservoirSimulation,
        function="forebay.adapters.flow.simulation:run_reservoir_simulation",
        toolset="reservoir",
        limit_s=24 * 3600,
        follow=follow,
        preload_group="reservoir",
    ),
)
