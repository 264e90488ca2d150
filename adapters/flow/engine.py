"""Starts Flow, and reads its progress, warnings and last words from what it prints."""

import os
import re
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Collection
from importlib import metadata
from pathlib import Path

import attrs

from ...domain.errors import Code, Failure
from ...ports.calculation import Context

_WHEEL_SIMULATORS = {
    frozenset({"OIL", "GAS", "WATER"}): "BlackOilSimulator",
    frozenset({"GAS", "WATER"}): "GasWaterSimulator",
    frozenset({"GASWAT"}): "GasWaterSimulator",
    frozenset({"WATER"}): "OnePhaseSimulator",
}
_INSTALL = "Install the `flow` program, which is used when it is on the PATH."
_STEP = re.compile(r"Report step\s+(\d+)/(\d+) at day (\S+)/(\S+),")
_FATAL = re.compile(r"Error|Simulation aborted|Program threw|\w+Error:|.*Assertion .* failed")
_NOTABLE = re.compile(r"(Warning|Problem|Error):")
_WARNINGS_MAX = 12


@attrs.frozen
class Engine:
    name: str
    command: tuple[str, ...]
    refusal: str | None = None  # Why it only checks the deck, when the deck asks for more.


@attrs.define
class Transcript:
    step: int | None = None  # The last report step that began, from 0.
    steps: int = 0
    _notes: list[list[str]] = attrs.field(factory=list[list[str]])
    _note_count: int = 0
    _in_note: bool = False
    _tail: deque[str] = attrs.field(factory=lambda: deque(maxlen=60))

    def hear(self, line: str, context: Context) -> None:
        context.log(line)
        line = line.strip()
        if found := _STEP.match(line):
            self.step, self.steps = int(found[1]), int(found[2])
            self._tail.clear()
            where = f"Report step {self.step + 1} of {self.steps}, day {found[3]} of {found[4]}"
            context.progress(self.step / self.steps, where)
        if _NOTABLE.match(line):
            self._note_count += 1
            self._in_note = len(self._notes) < _WARNINGS_MAX
            self._notes += [[]] * self._in_note
        self._in_note = self._in_note and bool(line)
        if self._in_note and len(self._notes[-1]) < 5:
            self._notes[-1].append(line)
        if line:
            self._tail.append(line)

    def warnings(self) -> list[str]:
        notes = dict.fromkeys(f"Flow: {' '.join(note):.400}" for note in self._notes)
        more = self._note_count - len(self._notes)
        return [*notes, *[f"Flow printed {more} more warnings; the PRT file has them all."] * (more > 0)]

    def last_words(self) -> str:
        lines = list(self._tail)
        start = next((at for at, line in enumerate(lines) if _FATAL.match(line)), max(0, len(lines) - 8))
        return "\n".join(line[:400] for line in dict.fromkeys(lines[start:]))[:2000]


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
    if status > 0 and transcript.step is None:
        lacking = "wheel" in engine.name and "while simulator has" in said
        advice = f"\nThe opm-simulators wheel lacks this model. {_INSTALL}" * lacking
        raise Failure(Code.INVALID_INPUT, f"Flow could not use the deck:\n{said}{advice}")
    if status != 0:
        how = f"was ended by signal {-status}" if status < 0 else f"stopped with status {status}"
        when = "before the first report step" if transcript.step is None else f"in report step {transcript.step + 1}"
        raise Failure(Code.CALCULATION_FAILED, f"Flow {how} {when}. The job's log has all it said. It ends:\n{said}")
    if engine.refusal:
        raise Failure(Code.CALCULATION_FAILED, engine.refusal)
    return transcript


def _environment(folder: Path) -> dict[str, str]:
    # Otherwise Open MPI starts a daemon, which needs ssh, and leaves files in /tmp after a cancel.
    return os.environ | {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_orte_tmpdir_base": str(folder)}
