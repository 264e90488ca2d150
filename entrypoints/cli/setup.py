"""`forebay setup`: prints the entry for a host's configuration, or writes it there."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...domain.errors import Code, Failure
from .host_entries import HOSTS, Entry, HostFormat, Server

if TYPE_CHECKING:
    from .config_files import ConfigFile

_NAME = "forebay"
# These say how to reach the server. A host may refuse an entry that has them for both kinds of server.
_OF_OWN_SERVER = {"type", "command", "args", "cwd", "env", "env_vars", "envFile", "environment"}
_OF_TEAM_SERVER = {
    *("type", "url", "httpUrl", "oauth", "headers"),
    *("http_headers", "env_http_headers", "bearer_token", "bearer_token_env_var"),
}
# Forebay only suggests a value for these, so one that is there already stays.
_SUGGESTED = ("required", "startup_timeout_sec", "timeout", "FOREBAY_TOOLSETS")


@click.command()
@click.argument("host", type=click.Choice(list(HOSTS), case_sensitive=False))
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    help="Where relative paths start.  [default: the working directory]",
)
@click.option("--url", help="A team server's address, in place of a server of your own.")
@click.option("--write", is_flag=True, help="Add the entry to the host's file, and keep the rest of it.")
@click.option("--file", type=click.Path(dir_okay=False, path_type=Path), help="Another file than the host's usual one.")
def setup(host: str, folder: Path, url: str | None, write: bool, file: Path | None) -> None:
    """Print the entry for a host's configuration, or with --write add it."""
    from .config_files import ConfigFile  # Its parsers would slow every server's start.

    form = HOSTS[host]
    path = file or form.file(folder)
    is_toml = form.file(folder).suffix == ".toml"
    withheld: dict[str, str] = {}
    if url:
        entry = _remote_entry(host, url)
    else:
        server = Server.here(folder)
        entry = form.local(server)
        if not form.passes_variables:
            withheld = {name: os.environ[name] for name in server.names if os.environ.get(name)}
    beside = form.beside_remote if url else {}

    if not write:
        printed = ConfigFile(path, is_toml)
        _add(printed, form, entry, beside)
        click.echo(f"Put this into {path}, or repeat with --write:", err=True)
        click.echo(printed.text.strip())
        if withheld:
            click.echo(f"Its env also needs {', '.join(withheld)}, whose values only --write puts in.", err=True)
        return
    if withheld:
        entry["env"] |= withheld
    try:
        stored = ConfigFile.read(path, is_toml)
        _add(stored, form, entry, beside)
        has_changed = stored.save(private=bool(withheld))
    except OSError as error:
        raise Failure(Code.INVALID_ARGUMENT, f"{path} was left as it is: {error.strerror}.") from None
    click.echo(f"Wrote the entry into {path}. Restart {host}." if has_changed else f"{path} has the entry already.")


def _remote_entry(host: str, url: str) -> Entry:
    from urllib.parse import urlsplit

    from ..remote import base_of

    remote = HOSTS[host].remote
    if remote is None:
        raise click.UsageError(f"{host} takes only servers that it starts itself. Leave out --url.")
    if "@" in urlsplit(url).netloc:
        raise click.UsageError("Leave the secret out of --url. The host reads the token from FOREBAY_TOKEN.")
    return remote(f"{base_of(url)}/mcp")


def _add(file: "ConfigFile", form: HostFormat, entry: Entry, beside: dict[str, Any]) -> None:
    """What the user has added to an earlier entry stays, except for how to reach the other kind of server."""
    section = file.values.get(form.section)
    earlier = section.get(_NAME) if isinstance(section, dict) else None
    if isinstance(earlier, dict):
        entry = _with_choices_of(earlier, entry)
        if ("command" in earlier) != ("command" in entry):
            file.remove((form.section, _NAME), _OF_OWN_SERVER if "command" in earlier else _OF_TEAM_SERVER)
    lists = {key: _joined(file.values.get(key), items) for key, items in beside.items()}
    file.merge({form.section: {_NAME: entry}} | lists)


def _with_choices_of(earlier: Entry, entry: Entry) -> Entry:
    chosen = dict(entry)
    for key in entry.keys() & earlier.keys():
        if key in _SUGGESTED and key not in os.environ:
            chosen[key] = earlier[key]
        elif key == "env_vars":
            chosen[key] = _joined(earlier[key], entry[key])
        elif key == "env" and isinstance(earlier[key], dict):
            chosen[key] = _with_choices_of(earlier[key], entry[key])
    return chosen


def _joined(present: Any, added: list[Any]) -> list[Any]:
    kept: list[Any] = present if isinstance(present, list) else []
    return kept + [item for item in added if item not in kept]
