"""The command tree, and the commands that start a long-lived process."""

import importlib
import os
import sys
from pathlib import Path

import click
import psutil

from ...adapters.system.host_process import end_with_host
from .. import logs, settings
from ..bootstrap import images
from ..bootstrap.app import App
from . import admin, doctor, files, jobs, questions, setup, ui


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="forebay")
def forebay() -> None:
    """Run long engineering calculations for AI agents, at most once."""


@forebay.command()
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Where relative paths start, over stdio.  [default: the working directory]",
)
@click.option("--http", is_flag=True, help="Serve a team over HTTP, with bearer tokens.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to bind.")
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True)
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True, help="HTTP processes.")
def serve(folder: Path | None, http: bool, host: str, port: int, workers: int) -> None:
    """Serve MCP over stdio, or over HTTP at /mcp."""
    logs.start()
    if http:
        if sys.platform == "win32":
            raise click.UsageError("The team server needs Linux. Its clients can run on Windows.")
        if folder:
            raise click.UsageError("Over HTTP each project has its own folder: see `forebay admin add-project`.")
        from ..http.app import serve_http

        serve_http(host, port, workers)
    else:
        _serve_stdio(folder or Path.cwd())


def _serve_stdio(folder: Path) -> None:
    """Most of the start goes on importing the MCP SDK. The helper processes start meanwhile, if a core is free."""
    from ..tools.context import ToolContext

    end_with_host()
    context = ToolContext(App.open(settings.load()), folder)
    idle_cores = (os.cpu_count() or 1) * (1 - psutil.cpu_percent(interval=0.03) / 100)
    if idle_cores < 1.5:  # One of them is this process's own. The first reply must not wait for the helpers.
        importlib.import_module("mcp")
    context.app.expect_direct_calls()
    with images.drawing_ahead():
        from ..mcp.server import serve_stdio

        serve_stdio(context)


@forebay.command()
def worker() -> None:
    """Run jobs, in the foreground. Ctrl+C or SIGTERM lets the running ones finish first."""
    from ..worker.loop import run_in_foreground

    logs.start()
    run_in_foreground(App.open(settings.load()))


@forebay.group(invoke_without_command=True)
@click.option("--network", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="An EPANET .inp file.")
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), default="forebay-demo", show_default=True)
@click.pass_context
def demo(context: click.Context, network: Path | None, output: Path) -> None:
    """Watch a simulation outlive its server. The demo has a store of its own."""
    context.obj = output
    if context.invoked_subcommand is None:
        from ..demos.restart import play

        play(network, output)


@demo.command()
@click.pass_obj
def investigation(output: Path) -> None:
    """Watch a scripted model investigate a burst in the example town, and write its report."""
    from ..demos.investigation import play

    play(output)


@demo.command()
@click.option("--members", type=click.IntRange(2, 10_000), default=200, show_default=True)
@click.pass_obj
def risk(output: Path, members: int) -> None:
    """Run a Monte Carlo study of the example town, and draw the map of each junction's risk."""
    from ..demos.risk import play

    play(members, output)


for _command in (files.download, questions.query, questions.plot, questions.export):
    jobs.jobs.add_command(_command)
for _command in (
    jobs.run,
    jobs.jobs,
    files.upload,
    files.approve,
    files.export,
    ui.ui,
    setup.setup,
    doctor.doctor,
    admin.migrate,
    admin.admin,
):
    forebay.add_command(_command)
