"""Chooses between the `flow` program and the `opm-simulators` wheel."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

import attrs

from ...domain.errors import Code, Failure
from .catalogue import Option
from .models import PHASES, PROGRAM_ONLY_MODELS, RATE_LIMITS, WHEEL_SIMULATORS

_GET_THE_PROGRAM = (
    "Install the `flow` program, which is used when it is on the job's PATH: it is the package "
    "libopm-simulators-bin on Debian and Ubuntu, and opm-project.org has newer releases."
)
_NEEDS_A_NEW_PROGRAM = "DISGASW"
_FIRST_STRICT_RELEASE = "2023.04"  # Earlier ones only warn of an unsupported keyword.
_RESTARTS_RATE_LIMITS = "2026.04"  # The first that is known to. With DRSDT 0, 2022.10 ends SPE1 5% low.
# How Flow says that it was built without a model which the deck uses.
_MODEL_NOT_BUILT = re.compile(r"while simulator has|disabled at compile time|built without support")


@attrs.frozen
class Simulator:
    """One installation of OPM Flow."""

    release: str
    program: str | None  # None for the wheel.
    keywords: Collection[str] = ()  # Of RUNSPEC.
    remarks: tuple[str, ...] = ()  # Why it was chosen, if that is unusual.

    @property
    def is_wheel(self) -> bool:
        return self.program is None

    @property
    def name(self) -> str:
        return f"OPM Flow {self.release} ({'opm-simulators wheel' if self.is_wheel else 'flow program'})"

    def command(self, deck: str, options: Collection[Option]) -> list[str]:
        flags = {
            "lenient_parsing": "--parsing-strictness=low" if self.release >= _FIRST_STRICT_RELEASE else "",
            "use_tuning": "--enable-tuning=true",
            "check_only": "--enable-dry-run=true",
        }
        chosen = [flag for option, flag in flags.items() if flag and option in options]
        if self.program:
            return [self.program, deck, *chosen]
        phases = frozenset(self.keywords) & PHASES
        # Stepping would crash on a deck that is only to be checked. Of one without phases, the parser will speak.
        mode = "run" if phases and "NOSIM" not in self.keywords and "check_only" not in options else "check"
        script = str(Path(__file__).with_name("wheel_main.py"))
        return [
            sys.executable,
            "-P",
            script,
            mode,
            WHEEL_SIMULATORS.get(phases, "BlackOilSimulator"),
            deck,
            *chosen,
        ]

    def advice_on(self, error: str) -> str:
        """What to add to Flow's own words when it cannot use a deck."""
        if self.is_wheel and _MODEL_NOT_BUILT.search(error):
            return f"\nThe opm-simulators wheel lacks this model. {_GET_THE_PROGRAM}"
        if "Unsupported keywords" in error:
            return '\nTo run the deck without them, which may change its results, give options ["lenient_parsing"].'
        if "Illegal space" in error:
            return '\nRemove the space from that name, or give options ["lenient_parsing"].'
        return ""

    def limits(self) -> str:
        """What it cannot run."""
        if self.is_wheel:
            models = ", ".join(PROGRAM_ONLY_MODELS)
            return f"It cannot run oil-water or oil-gas decks, nor {models}, and has no MPI. The `flow` program can."
        limits = [] if shutil.which("mpirun") else ["use MPI ranks, since there is no mpirun"]
        if self.release < _FIRST_STRICT_RELEASE:
            limits.append(f"run {_NEEDS_A_NEW_PROGRAM}")
        if self.release < _RESTARTS_RATE_LIMITS:
            limits.append("restart a deck with DRSDT or DRVDT")
        return f"It cannot {', nor '.join(limits)}." if limits else ""


def choose(keywords: Collection[str], folder: Path, restarts_with: Collection[str] = ()) -> Simulator:
    """The Flow for a deck with these RUNSPEC `keywords`. Refuses a deck of which that would leave a part out.

    `restarts_with` has all the keywords of a deck that is restarted.
    """
    program = _program(folder)
    wheel = _wheel(keywords)
    if program is None:
        if wheel is None:
            message = f"OPM Flow is not installed. {_GET_THE_PROGRAM} On Linux, forebay[flow] also has it."
            raise Failure(Code.CALCULATION_FAILED, message)
        if lacking := _what_the_wheel_lacks(keywords):
            raise Failure(Code.INVALID_INPUT, lacking)
        return wheel
    limit = next((keyword for keyword in RATE_LIMITS if keyword in restarts_with), None)
    if limit is None or program.release >= _RESTARTS_RATE_LIMITS:
        return program
    reason = f"Flow {program.release} cannot be trusted to restart a deck with {limit}: 2022.10 ends SPE1 5% low."
    if wheel is None or _what_the_wheel_lacks(keywords):
        advice = f"Run it from its start, or install Flow {_RESTARTS_RATE_LIMITS} or later."
        raise Failure(Code.INVALID_INPUT, f"{reason} {advice}")
    return attrs.evolve(wheel, remarks=(f"{reason} So this run used the wheel, {wheel.release}.",))


def in_use() -> Simulator | None:
    with tempfile.TemporaryDirectory() as folder:
        return _program(Path(folder)) or _wheel(())


def _program(folder: Path) -> Simulator | None:
    if program := shutil.which("flow"):
        reply = subprocess.run([program, "--version"], capture_output=True, env=environment(folder), check=False)
        # A JavaScript type checker has the same name.
        if version := re.search(rb"^flow (\d{4}\.\S+)", reply.stdout, re.MULTILINE):
            return Simulator(version[1].decode(), program)
    return None


def _wheel(keywords: Collection[str]) -> Simulator | None:
    try:
        year, month, *_ = metadata.version("opm-simulators").split(".")
    except metadata.PackageNotFoundError:
        return None
    return Simulator(f"{year}.{month:0>2}", None, keywords)


def _what_the_wheel_lacks(keywords: Collection[str]) -> str | None:
    phases = frozenset(keywords) & PHASES
    lacking = [f"{keyword} ({model})" for keyword, model in PROGRAM_ONLY_MODELS.items() if keyword in keywords]
    problems = [f"simulate {', '.join(lacking)}"] if lacking else []
    if phases and phases not in WHEEL_SIMULATORS:
        problems.append(f"run a deck whose phases are {' and '.join(sorted(phases))}")
    if not problems:
        return None
    message = f"The opm-simulators wheel cannot {', nor '.join(problems)}. {_GET_THE_PROGRAM}"
    if _NEEDS_A_NEW_PROGRAM in keywords:
        message += f" Debian 12's release, 2022.10, is too old for {_NEEDS_A_NEW_PROGRAM}."
    return message


def environment(folder: Path) -> dict[str, str]:
    return os.environ | {
        # Otherwise Open MPI starts a daemon, which needs ssh, and leaves files in /tmp after a cancel.
        "OMPI_MCA_ess_singleton_isolated": "1",
        "OMPI_MCA_orte_tmpdir_base": str(folder),
        # One process needs no network, and looking for its hardware would add 0.4 s to each start.
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self",
    }
