"""Chooses a Flow and runs it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection
from importlib import metadata
from pathlib import Path

import attrs

from ...domain.errors import Code, Failure
from ...ports.calculation import Context
from .transcript import Transcript

_WHEEL_SIMULATORS = {
    frozenset({"OIL", "GAS", "WATER"}): "BlackOilSimulator",
    frozenset({"GAS", "WATER"}): "GasWaterSimulator",
    frozenset({"GASWAT"}): "GasWaterSimulator",
    frozenset({"WATER"}): "OnePhaseSimulator",
}
_INSTALL = "Install the `flow` program, which is used when it is on the PATH."


@attrs.frozen
class Engine:
    name: str
    command: tuple[str, ...]
    refusal: str | None = None  # Why it only checks the deck, when the deck asks for more.


def choose(features: Collection[str], folder: Path) -> Engine:
    if program := shutil.which("flow"):
        said = subprocess.run([program, "--version"], capture_output=True, env=_environment(folder), check=False)
        # A JavaScript type checker has the same name.
        if version := re.search(rb"^flow (\d{4}\.\S+)", said.stdout, re.MULTILINE):
            return Engine(f"OPM Flow {version[1].decode()} (flow program)", (program,))
    try:
        name = f"OPM Flow {metadata.version('opm-simulators')} (opm-simulators wheel)"
    except metadata.PackageNotFoundError:
        raise Failure(
            Code.CALCULATION_FAILED,
            f"OPM Flow is not installed. {_INSTALL} On Linux, forebay[flow] also has it.",
        ) from None
    phases = frozenset(features) & {"OIL", "GAS", "WATER", "GASWAT"}
    simulator, refusal = _WHEEL_SIMULATORS.get(phases), None
    if simulator is None:
        listed = " and ".join(sorted(phases)) or "none"
        refusal = f"The opm-simulators wheel cannot run a deck whose phases are {listed}. {_INSTALL}"
    mode = "check" if refusal or "NOSIM" in features else "run"  # Stepping would crash on either.
    script = str(Path(__file__).with_name("wheel.py"))
    return Engine(name, (sys.executable, "-P", script, mode, simulator or "BlackOilSimulator"), refusal)


def run(engine: Engine, deck: Path, context: Context, translate: Callable[[str], str]) -> Transcript:
    """Flow stays in the job's process group, so that a cancel ends it."""
    transcript = Transcript()
    with subprocess.Popen(
        [*engine.command, str(deck), f"--output-dir={context.folder}", "--threads-per-process=1"],
        cwd=deck.parent,
        env=_environment(deck.parent),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            transcript.hear(translate(line.rstrip()), context)
    status, said = process.returncode, transcript.last_words()
    if status > 0 and not transcript.began:
        lacking = "wheel" in engine.name and "while simulator has" in said
        advice = f"\nThe opm-simulators wheel lacks this model. {_INSTALL}" * lacking
        raise Failure(Code.INVALID_INPUT, f"Flow could not use the deck:\n{said}{advice}")
    if status != 0:
        how = f"was ended by signal {-status}" if status < 0 else f"stopped with status {status}"
        raise Failure(Code.CALCULATION_FAILED, f"Flow {how}. The job's log has all it said. It ends:\n{said}")
    if engine.refusal:
        raise Failure(Code.CALCULATION_FAILED, engine.refusal)
    return transcript


def _environment(folder: Path) -> dict[str, str]:
    # Otherwise Open MPI starts a daemon, which needs ssh, and leaves files in /tmp after a cancel.
    return os.environ | {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_orte_tmpdir_base": str(folder)}
