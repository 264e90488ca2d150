"""`forebay doctor`: tries each part of the installation."""

import shutil
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import click

from ...adapters.system.children import find_program
from ...domain.access import LOCAL
from ...domain.arguments import parse
from ...domain.errors import Code, Failure
from ...domain.jobs.job import Executor
from ...domain.services.calculations import CalculationCall
from ...domain.services.deadlines import silent_worker
from .. import settings
from ..bootstrap import catalogue
from ..bootstrap.app import App
from ..bootstrap.sessions import matching_version
from ..tools.context import ToolContext
from ..tools.registry import build_dispatcher
from ..worker.on_demand import warning_if_tied


@click.command()
def doctor() -> None:
    """Check the installation. Exits with 1 if something is wrong."""
    current = settings.load()
    file = settings.config_file()
    source = file if file.exists() else f"defaults ({file} would change them)"
    click.echo(f"ok    settings: Forebay {settings.version()}, {source}")
    app = App.open(current)
    checks: dict[str, Callable[[App], str]] = {
        "store": _store,
        "worker": _worker,
        "tools": _tools,
        "EPANET": _epanet,
        "OPM Flow": _flow,
        "ResInsight": _resinsight,
    }
    if current.executor is Executor.SLURM:
        checks["Slurm"] = _slurm
    healthy = True
    for name, check in checks.items():
        try:
            click.echo(f"ok    {name}: {check(app)}")
        except Failure as failure:
            healthy = False
            click.echo(f"FAIL  {name}: {failure.message}")
    if warning := warning_if_tied(app):
        click.echo(f"WARN  worker: {warning}")
    app.close()
    sys.exit(0 if healthy else 1)


def _store(app: App) -> str:
    for project in app.accounts.projects():
        app.stores.of(project).check_schema()
    free_gib = shutil.disk_usage(app.settings.home).free / 2**30
    paused = "; new jobs are paused" if app.accounts.paused() else ""
    kind = "PostgreSQL" if app.settings.database_url else "SQLite"
    return f"{kind}; {app.settings.home} has {free_gib:.1f} GiB free{paused}"


def _worker(app: App) -> str:
    report = app.jobs.queries.worker()
    if report is None or not app.stores.main.supervised():
        if app.settings.autostart_worker:
            return "none is running; one starts with the first job over stdio"
        return "none is running; run `forebay worker`"
    if silence := silent_worker(app.stores.main):
        raise Failure(Code.UNAVAILABLE, silence)
    if trouble := [*report.blocked.values(), *report.unreachable.values()]:
        raise Failure(Code.CLEANUP_FAILED, " ".join(trouble))
    agrees = report.setup == app.settings.setup() or app.workers.is_any_alive()  # An on-demand one serves any host.
    other = "" if agrees else ", with another version or other settings than these"
    return f"process {report.pid} on {report.host}{other}"


def _tools(app: App) -> str:
    found = build_dispatcher(ToolContext(app, Path.cwd()), long_lived=True).tools.values()
    for name, program in catalogue.programs(app.settings).items():
        if not find_program(program):
            raise Failure(Code.NOT_FOUND, f"{name} runs {program}, which is not on PATH.")
    return f"{len(found)}, of which {sum(one.toolset == 'custom' for one in found)} are your own"


def _epanet(app: App) -> str:
    """Solve the example town for one instant, in a process of its own as a job would."""
    simulation = next(one for one in catalogue.built_in() if one.name == "run_simulation")
    arguments = parse(simulation.arguments, {"network": str(catalogue.EXAMPLES / "town.inp"), "duration": 0})
    calculations = app.calculations(app.files(Path.cwd()))
    call = CalculationCall(LOCAL, simulation, arguments)
    engine, _ = calculations.answer(call, time_left=lambda: 60, read=lambda result: result.get("engine"))
    return f"{engine} solved the example town"


def _slurm(app: App) -> str:
    app.check_slurm()
    return f"would take every calculation; its nodes must see {app.folder('jobs').resolve()} and {sys.executable}"


def _flow(app: App) -> str:
    if sys.platform == "win32":
        return f"not available (optional). {catalogue.FLOW_NEEDS_LINUX}"
    return catalogue.flow_engine() or "not installed (optional: the extra `flow`)"


def _resinsight(app: App) -> str:
    if not find_spec("rips"):
        return "not installed (optional: the extra `resinsight`)"
    executable = app.settings.resinsight_executable
    program = find_program(executable)
    if program is None:
        return f"can attach, but not launch: {executable} is not on PATH (optional)"
    return f"{program}, version {matching_version(program, app.settings)}"
