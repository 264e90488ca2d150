"""The calculations on offer: the built-in ones that are installed, and a team's own from the settings file."""

import inspect
import re
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import attrs

from ...adapters.flow import catalogue as flow
from ...adapters.processes import runner
from ...adapters.processes.job_folder import EntryPoint
from ...adapters.processes.program import Program
from ...adapters.water import catalogue as water
from ...domain.arguments import has_converter, schema
from ...domain.errors import Code, Failure
from ...domain.sweeps import design
from ...ports.calculation import Calculation
from ..settings import Declared, Settings

EXAMPLES = Path(water.__file__).with_name("example")
FLOW_NEEDS_LINUX = "OPM Flow needs Linux. Run Forebay in WSL2, or use a team server."
_SWEEP_SUMMARY = "forebay.adapters.sweeps.summary:run_sweep"  # The job with which every sweep ends.


@cache
def built_in() -> tuple[Calculation, ...]:
    return (
        *water.CALCULATIONS,
        *(map(_unless_on_windows, flow.CALCULATIONS) if find_spec("resfo") else ()),
    )


def _unless_on_windows(calculation: Calculation) -> Calculation:
    """On Windows a Flow tool is still listed, so that whoever looks for it learns what it needs."""
    if sys.platform == "win32":
        return attrs.evolve(calculation, description=FLOW_NEEDS_LINUX, follow=_refuse_flow)
    return calculation


def _refuse_flow(*_: object) -> None:
    raise Failure(Code.INVALID_ARGUMENT, FLOW_NEEDS_LINUX)


def entry_points(settings: Settings) -> dict[str, EntryPoint]:
    """How to run each calculation. This imports none of them, so the worker may call it."""
    known: dict[str, EntryPoint] = {calculation.name: calculation.function for calculation in built_in()}
    known[design.TOOL] = _SWEEP_SUMMARY
    for name, declared in settings.calculations.items():
        if name not in known:
            known[name] = _entry_point(name, declared)
        elif declared.command or declared.function:
            raise _refused(name, "that name belongs to a built-in tool")
    return known


def calculations(settings: Settings) -> list[Calculation]:
    """Every calculation on offer. This imports a team's own functions, to learn their arguments."""
    known = {calculation.name: calculation for calculation in built_in()}
    own = [
        _own(name, settings.calculations[name], entry_point)
        for name, entry_point in entry_points(settings).items()
        if name not in known and name != design.TOOL
    ]
    return [*known.values(), *own]


def programs(settings: Settings) -> dict[str, str]:
    """The executable that each declared command runs, by tool."""
    return {
        name: entry_point.command[0]
        for name, entry_point in entry_points(settings).items()
        if isinstance(entry_point, Program)
    }


def flow_engine() -> str | None:
    """Which Flow a job would run here, and what that cannot do."""
    from ...adapters.flow.simulator import in_use

    engine = in_use() if find_spec("resfo") else None
    return engine and f"uses {engine.name}. {engine.limits()}".strip()


def write_example_readings(folder: Path, burst_pipe: str) -> None:
    """Make up a week of readings, ending in a burst, for the copy of the example town in this folder."""
    from ...adapters.water.diagnosis.example import write_burst_readings

    write_burst_readings(folder / "town.inp", folder, burst_pipe)


def preloads(settings: Settings, tool: str) -> list[str]:
    """The functions that a guard imports before it runs a tool. A team's own jobs need not fork with NumPy."""
    if group := next((one.preload_group for one in built_in() if one.name == tool), None):
        return [one.function for one in built_in() if one.preload_group == group]
    return [declared.function for declared in settings.calculations.values() if declared.function and declared.preload]


def _entry_point(name: str, declared: Declared) -> EntryPoint:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,50}", name):
        raise _refused(name, "a name has up to 50 letters, digits, underscores and dashes")
    if bool(declared.command) == bool(declared.function):
        raise _refused(name, "give either a command or a function")
    if declared.function:
        return declared.function
    program = Program(declared.command or (), declared.arguments, **declared.program_options())
    try:
        program.check()
    except ValueError as error:
        raise _refused(name, f"{error}.") from None
    return program


def _own(name: str, declared: Declared, entry_point: EntryPoint) -> Calculation:
    if isinstance(entry_point, Program):
        arguments_class = entry_point.arguments_class()
        description = f"Run {entry_point.command[0]}."
    else:
        try:
            with redirect_stdout(sys.stderr):  # Over stdio, what it prints would corrupt the protocol.
                function, arguments_class = runner.load(entry_point)
            schema(arguments_class)
        except Exception as error:
            raise _refused(name, f"{type(error).__name__}: {error}") from error
        if has_converter(arguments_class):
            raise _refused(name, "its arguments cannot have converters. Convert in the function, or in a property")
        description = inspect.getdoc(function) or f"Run {name}."
    return Calculation(
        name=name,
        description=declared.description or description,
        arguments=arguments_class,
        function=str(entry_point),
        toolset="custom",
    )


def _refused(name: str, reason: str) -> Failure:
    return Failure(Code.INVALID_ARGUMENT, f"[calculations.{name}] in the settings file cannot be used: {reason}")
