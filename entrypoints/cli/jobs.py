"""`forebay run` and `forebay jobs`: the tools, from a terminal."""

import base64
import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, urlencode

import click

from ...domain.access import LOCAL
from ...domain.errors import Code, Failure
from ...domain.jobs.job import OPEN, Status
from .. import table_files
from ..typed_text import from_text
from . import output
from .client import ToolClient, local_app, token, with_client

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_job_argument = click.argument("job_id", metavar="ID")


@click.command()
@click.argument("tool")
@click.argument("assignments", metavar="[NAME=VALUE]...", nargs=-1)
@_json_option
@with_client(calculates=True)
async def run(client: ToolClient, tool: str, assignments: tuple[str, ...], as_json: bool) -> None:
    """Submit a calculation, wait for it, and print its summary. Ctrl-C leaves the job running.

    Give lists as a,b,c or as JSON, and objects as JSON.
    """
    properties = (await client.schemas()).get(tool, {}).get("properties", {})
    reply, _ = await client.call(tool, assigned(assignments, properties))
    if reply["semantics"] == "task":
        job = await _await_job(client, reply["data"])
        reply, _ = await client.call("get_calculation_result", {"job_id": succeeded(job)})
    _print(reply["data"], as_json)
    if "hint" in reply:
        click.echo(reply["hint"], err=True)


@click.group()
def jobs() -> None:
    """List and cancel your jobs, and read, ask, draw and export their results."""


@jobs.command("list")
@click.option("--status", type=click.Choice([status.value for status in Status]))
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@_json_option
@with_client()
async def list_jobs(client: ToolClient, status: str | None, limit: int, as_json: bool) -> None:
    """List your jobs, newest first."""
    found: list[dict[str, Any]] = []
    offset = 0
    while offset is not None and offset < limit:
        reply, _ = await client.call(
            "list_calculation_jobs", {"status": status, "limit": limit - offset, "offset": offset}
        )
        found += reply["data"]
        offset = reply["page"]["next_offset"]
    if as_json:
        _print(found, as_json)
        return
    rows = (f"{job['job_id']}  {job['status']:<16}  {job['created_at'][:19]}Z  {_summary(job)}" for job in found)
    click.echo("\n".join(rows) or "No jobs.")


@jobs.command()
@_job_argument
@_json_option
@with_client()
async def show(client: ToolClient, job_id: str, as_json: bool) -> None:
    """A job's status."""
    reply, _ = await client.call("get_calculation_job", {"job_id": job_id})
    _print(reply["data"], as_json)


@jobs.command()
@_job_argument
@_json_option
@with_client()
async def cancel(client: ToolClient, job_id: str, as_json: bool) -> None:
    """Cancel a job."""
    reply, _ = await client.call("cancel_calculation_job", {"job_id": job_id})
    _print(reply["data"], as_json)


@jobs.command()
@_job_argument
@_json_option
@with_client()
async def logs(client: ToolClient, job_id: str, as_json: bool) -> None:
    """What a job has printed so far."""
    text = "".join([page["data"] async for page in output.pages(client, "get_calculation_log", {"job_id": job_id})])
    if as_json:
        _print({"job_id": job_id, "log": text}, as_json)
    else:
        click.echo(text, nl=False)


@jobs.command()
@_job_argument
@click.argument("path", default="")
@_json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print a table: the series or the records under PATH.")
@with_client()
async def result(client: ToolClient, job_id: str, path: str, as_json: bool, as_csv: bool) -> None:
    """A job's summary, or all that lies at PATH, a JSON Pointer. Redirect /files/NAME to save a file."""
    reply, pictures = await client.call("get_calculation_result", {"job_id": job_id, "data_path": path})
    if reply["semantics"] == "task":
        succeeded(reply["data"])
    if picture := next(pictures, None):
        _print_bytes(picture)
    elif path.startswith("/files/") and isinstance(reply["data"], dict) and {"text", "base64"} & reply["data"].keys():
        async for page in output.pages(client, "get_calculation_result", {"job_id": job_id, "data_path": path}):
            part = page["data"]
            _print_bytes(part["text"].encode() if "text" in part else base64.b64decode(part["base64"]))
    elif as_csv:
        sys.stdout.buffer.writelines(_stored_csv(job_id, path))
    else:
        _print(await output.fetch(client, job_id, path) if path else reply["data"], as_json)


def _summary(job: dict[str, Any]) -> str:
    """A job's tool, its request_id and the start of its arguments. An older server gives only the first of these."""
    given = " ".join(f"{name}={value}" for name, value in job.get("arguments", {}).items() if value)
    return "  ".join(filter(None, [job["tool"], job.get("request_id"), " ".join(given.split())[:100]]))


def _stored_csv(job_id: str, path: str) -> Iterator[bytes]:
    if url := click.get_current_context().params["url"]:
        from ..remote import download

        return download(url, f"/jobs/{quote(job_id, safe='')}/values.csv?{urlencode({'data_path': path})}", token())
    return table_files.stored_csv(local_app(), LOCAL, job_id, path).content()


def assigned(assignments: Iterable[str], properties: dict[str, Any]) -> dict[str, Any]:
    """Arguments that were typed as NAME=VALUE, given the properties of their schema."""
    return dict(_assignment(text, properties) for text in assignments)


def _assignment(text: str, properties: dict[str, Any]) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise click.UsageError(f"Write {text!r} as name=value.")
    return name, _typed(value, properties.get(name, {}))


def _typed(text: str, described: dict[str, Any]) -> Any:
    """A list may be typed as JSON, as JSON objects with no brackets around them, or as items with commas between."""
    json_type = described.get("type")
    if json_type == "array" and text.lstrip().startswith("{"):
        text = f"[{text}]"
    if json_type == "array" and not text.lstrip().startswith("["):
        return [_typed(part.strip(), described["items"]) for part in text.split(",")]
    return from_text(text, json_type)


async def _await_job(client: ToolClient, job: dict[str, Any]) -> dict[str, Any]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    click.echo(f"job {job['job_id']}", err=True)
    if "warning" in job:
        click.echo(job["warning"], err=True)
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(job["status"], total=1)
        while job["status"] in OPEN:
            reply, _ = await client.call("get_calculation_job", {"job_id": job["job_id"], "wait_seconds": 0.5})
            job = reply["data"]
            progress = job["progress"] or {}
            words = job.get("note") or progress.get("message") or job["status"]
            bar.update(task, completed=progress.get("fraction"), description=words)
        bar.update(task, completed=1 if job["status"] == Status.SUCCEEDED else None, description=job["status"])
    return job


def succeeded(job: dict[str, Any]) -> str:
    """The id of a job that has succeeded. For any other job, the command ends with the reason."""
    if job["status"] == Status.SUCCEEDED:
        return job["job_id"]
    if job.get("partial_available"):  # An older server does not say.
        click.echo(f"The job left partial files. To get them: forebay jobs download {job['job_id']}", err=True)
    if job["error_code"]:
        raise Failure(Code(job["error_code"]), job["error_message"])
    raise click.ClickException(f"Job {job['job_id']} is {job['status']}, and has no result.")


def _print(value: Any, as_json: bool) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False) if as_json else "\n".join(output.outline(value)))


def _print_bytes(data: bytes) -> None:
    if sys.stdout.isatty() and b"\0" in data:
        raise click.UsageError("That is not text. Redirect it into a file.")
    sys.stdout.buffer.write(data)
