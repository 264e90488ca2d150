"""`forebay upload`, `jobs download`, `approve` and `export`: what a person does to a project, and no tool can."""

import os
import sys
from pathlib import Path
from urllib.parse import quote, unquote

import click

from ...domain.access import LOCAL
from ...domain.services.writes import Export
from ...domain.writes import describe
from .. import exports, job_files
from ..bootstrap.app import list_local_folder
from .client import local_app, token, url_option


@click.command()
@click.argument("source", metavar="FILE_OR_FOLDER", type=click.Path(exists=True, path_type=Path))
@click.option("--to", "name", help="Its path in the project folder.  [default: its own name]")
@click.option("--overwrite", is_flag=True, help="Replace files of the same names. Needs the editor role.")
@url_option
def upload(source: Path, name: str | None, overwrite: bool, url: str | None) -> None:
    """Put a file, or a folder with all that it holds, into a team project's folder."""
    from .. import folder_archive
    from ..remote import request

    if not url:
        raise click.UsageError("Give the team server's --url.")
    entries = list_local_folder(source) if source.is_dir() else None
    route = "/files" if entries is None else "/folders"
    size = source.stat().st_size if entries is None else sum(entry.size or 0 for entry in entries)
    path = name.replace(os.sep, "/") if name else Path(os.path.abspath(source)).name  # noqa: PTH100
    asked = {"path": path, "overwrite": overwrite, "bytes": size}
    request("PUT", url, route, token(), params=asked | {"dry_run": True})  # So that a refusal comes at once.
    with source.open("rb") if entries is None else folder_archive.packed(entries) as content:
        click.echo(request("PUT", url, route, token(), params=asked, content=content).json()["path"])


@click.command()
@click.argument("job_id", metavar="ID")
@click.argument("name", default="")
@click.option("--output", "-o", type=click.Path(file_okay=False, path_type=Path), default=".", show_default=True)
@url_option
def download(job_id: str, name: str, output: Path, url: str | None) -> None:
    """Copy a job's files, or the file or folder NAME among them, into a folder. No file is replaced."""
    names, content = _remote_files(url, job_id) if url else _local_files(job_id)
    name = name.removesuffix("/")
    name = "" if name == "/files" else name.removeprefix("/files/")  # It may be given as a result's paths show it.
    targets = {file: job_files.place_in(output, file) for file in job_files.chosen(names, name)}
    job_files.write_new(targets, content)
    click.echo("\n".join(map(str, targets.values())))


def _local_files(job_id: str) -> tuple[list[str], job_files.Content]:
    result = local_app().jobs.left_by(LOCAL, job_id)
    return result.names(), lambda name: job_files.open_file(result, name).whole()


def _remote_files(url: str, job_id: str) -> tuple[list[str], job_files.Content]:
    from .. import remote

    route = f"/jobs/{quote(job_id, safe='')}/files"
    names = remote.request("GET", url, route, token()).json()["files"]
    return names, lambda name: remote.download(url, f"{route}/{quote(name)}", token())


@click.command()
@click.argument("digest")
@url_option
def approve(digest: str, url: str | None) -> None:
    """See a previewed write, and approve it. It must be answered at a terminal."""
    if url:
        from ..remote import request

        _confirm(request("GET", url, "/approvals", token(), params={"digest": digest}).json()["text"])
        request("POST", url, "/approvals", token(), params={"digest": digest})
    else:
        writes = local_app().writes
        _confirm(describe(writes.pending(LOCAL, digest)))
        writes.approve(LOCAL, digest)
    click.echo("Approved. The write is made when the agent repeats its call with dry_run=false.")


def _confirm(preview: str) -> None:
    click.echo(preview)
    if not sys.stdin.isatty():  # An agent's shell tool has none.
        raise click.ClickException("Only a person can approve this: run the command yourself, in a terminal.")
    click.confirm("Approve this write?", default=False, abort=True)


@click.command()
@click.argument("kind", type=click.Choice(["scenario", "placement", "report"]))
@click.argument("name")
@click.option("--format", "file_format", help="For a placement: csv (the default) or geojson.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="[default: a name of its own]")
@url_option
def export(kind: str, name: str, file_format: str | None, output: Path | None, url: str | None) -> None:
    """Write a saved scenario, a placement or an investigation's report (by its id) to a new file."""
    if url:
        from ..remote import request

        asked = {"kind": kind, "name": name} | ({"format": file_format} if file_format else {})
        answer = request("GET", url, "/exports", token(), params=asked)
        made = Export(unquote(answer.headers["Forebay-File-Name"]), answer.content)
    else:
        made = exports.export(local_app(), LOCAL, kind, name, file_format)
    output = output or Path(Path(made.name).name)
    try:
        with output.open("xb") as stream:
            stream.write(made.content)
    except OSError as error:
        raise click.ClickException(f"{output} cannot be written: {error.strerror}. Choose another --output.") from None
    click.echo(output)
