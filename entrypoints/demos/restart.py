"""`forebay demo`: a real client submits a simulation, its server is killed, and a new server has the result."""

from pathlib import Path
from typing import Any

import click
import psutil
from mcp import Client, StdioServerParameters

from ...domain.jobs.job import Status
from ..bootstrap.catalogue import EXAMPLES
from .calls import connected, data, run_async, save_picture, wait_for_success
from .sandbox import sandbox

_TOWN_DURATION_S = 90 * 86400  # Long enough for the kill to land while EPANET is running.


def play(network: Path | None, output: Path) -> None:
    arguments: dict[str, Any] = {
        "network": str(network.resolve()) if network else "town.inp",
        "request_id": "demo",
    }
    if network is None:
        arguments["duration"] = _TOWN_DURATION_S
    with sandbox(EXAMPLES) as server:
        run_async(_play, server, arguments, output)


async def _play(server: StdioServerParameters, arguments: dict[str, Any], output: Path) -> None:
    async with connected(server) as client:
        job = await data(client, "run_simulation", arguments)
        click.echo(f"1. Submitted {arguments['network']} to `forebay serve`: job {job['job_id']} is {job['status']}.")
        while job["status"] == Status.QUEUED:
            job = await data(client, "get_calculation_job", {"job_id": job["job_id"], "wait_seconds": 0.02})
        for process in psutil.Process().children():
            if "serve" in process.cmdline():
                process.kill()
                click.echo(f"2. Killed the server (process {process.pid}) outright. The job's status: {job['status']}.")
    async with connected(server) as client:
        again = await data(client, "run_simulation", arguments)
        same = "the same job" if again["job_id"] == job["job_id"] else "ANOTHER job"
        click.echo(f"3. Repeated the call to a new server, and got {same}: {again['job_id']}.")
        await wait_for_success(client, job)
        await _show(client, job["job_id"], output)


async def _show(client: Client, job_id: str, output: Path) -> None:
    overview = await data(client, "get_calculation_result", {"job_id": job_id})
    node = overview["summary"]["min_consumer_pressure_node"]
    lowest = overview["summary"]["min_consumer_pressure_m"]
    path = "/nodes/{}/pressure_m".format(node.replace("~", "~0").replace("/", "~1"))
    pressures = await data(client, "get_calculation_result", {"job_id": job_id, "data_path": path, "limit": 8})
    click.echo(f"4. It succeeded. The lowest pressure at a consumer is {lowest:.2f} m, at junction {node}.")
    click.echo(f"   {path} begins {', '.join(f'{pressure:.2f}' for pressure in pressures)}")
    for warning in overview["warnings"]:
        click.echo(f"   Warning: {warning}")
    for path in overview["paths"]:
        if path.startswith("/files/"):
            picture = {"job_id": job_id, "data_path": path}
            await save_picture(client, "get_calculation_result", picture, output / Path(path).name)
