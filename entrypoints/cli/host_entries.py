"""What each host's configuration must say to reach Forebay, and which file holds it."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import click

from .. import settings
from ..own_command import own_command
from ..settings import Settings

Entry = dict[str, Any]

_CURSOR_TOOLSETS = "water,reservoir,scenarios,investigations,custom"  # Cursor takes about 40 tools.
_FOLDER_VARIABLES = ("XDG_CONFIG_HOME", "XDG_STATE_HOME")
_LIBRARY_PATHS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_DESKTOP_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR")  # ResInsight needs these.
_TOKEN = "FOREBAY_TOKEN"
_VSCODE_TOKEN_PROMPT = {"type": "promptString", "id": "forebay-token", "description": "Forebay token", "password": True}


@attrs.frozen
class Server:
    """A server of the user's own, as a terminal would start it."""

    command: list[str]
    values: dict[str, str]  # Variables that are no secret, and are written out.
    names: list[str]  # Variables that may be secrets or may change, and that a host must pass on.

    @classmethod
    def here(cls, folder: Path) -> "Server":
        current = settings.load()
        secrets = [name for name in _setting_variables(secret=True) if os.environ.get(name)]
        names = [*current.job_environment, *secrets]
        return cls([*own_command(), "serve", "--folder", str(folder)], _values(current), names)

    def entry(self, variables: dict[str, str]) -> Entry:
        return {"command": self.command[0], "args": self.command[1:], "env": self.values | variables}

    def references(self, form: str) -> dict[str, str]:
        """The named variables that are set, each in the form for which a host puts in its own value."""
        return {name: form.replace("NAME", name) for name in self.names if os.environ.get(name)}


def _setting_variables(secret: bool) -> list[str]:
    return [f"FOREBAY_{field.name.upper()}" for field in attrs.fields(Settings) if (field.repr is False) == secret]


def _values(current: Settings) -> dict[str, str]:
    values = {name: os.environ.get(name, "") for name in (*_setting_variables(secret=False), *_FOLDER_VARIABLES)}
    # The host starts the server in a folder of its own choice, so relative paths will not do.
    if values["FOREBAY_HOME"] or values["XDG_STATE_HOME"]:
        values["FOREBAY_HOME"] = str(current.home)
    if os.environ.get("FOREBAY_CONFIG"):
        values["FOREBAY_CONFIG"] = str(settings.config_file())
    if any(declared.function for declared in current.calculations.values()):
        values["PYTHONPATH"] = current.environment_of_jobs().get("PYTHONPATH", "")
    return {name: value for name, value in values.items() if value}


@attrs.frozen(kw_only=True)
class HostFormat:
    """How one host is configured."""

    file: Callable[[Path], Path]  # Of the project's folder.
    section: str = "mcpServers"
    local: Callable[[Server], Entry]
    remote: Callable[[str], Entry] | None  # Of the address of /mcp.
    beside_remote: dict[str, Any] = attrs.Factory(dict[str, Any])  # Further keys of the file.
    passes_variables: bool = True  # If false, it can be given only the values themselves.


def _bearer(reference: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {reference}"}


def _codex(server: Server) -> Entry:
    """Codex passes on only the variables that it is told to, and starts without a slow server unless it is required."""
    slurm = [name for name in os.environ if name in ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")]
    names = [*server.names, *slurm, "PYTHONPATH", *_LIBRARY_PATHS, *_DESKTOP_VARIABLES]
    passed = [name for name in dict.fromkeys(names) if name not in server.values]
    return server.entry({}) | {"env_vars": passed, "required": True, "startup_timeout_sec": 60}


def _cursor(server: Server) -> Entry:
    toolsets = {"FOREBAY_TOOLSETS": server.values.get("FOREBAY_TOOLSETS", _CURSOR_TOOLSETS)}
    return server.entry(toolsets | server.references("${env:NAME}"))


def _opencode(keys: Entry) -> Entry:
    return keys | {"timeout": 300_000}  # In milliseconds. It must outlast the longest wait of a call.


def _opencode_file(_: Path) -> Path:
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")
    with_comments = folder / "opencode.jsonc"
    return with_comments if with_comments.exists() else folder / "opencode.json"


def _claude_desktop_file(_: Path) -> Path:
    folder = Path(click.get_app_dir("Claude", roaming=True))
    if sys.platform == "win32":  # The packaged application keeps its own copy of that folder.
        packages = Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local", "Packages")
        folder = next(packages.glob("Claude_*/LocalCache/Roaming/Claude"), folder)
    elif sys.platform != "darwin":
        folder = folder.with_name("Claude")  # Here click puts the name into lower case.
    return folder / "claude_desktop_config.json"


HOSTS = {
    "claude-code": HostFormat(
        file=lambda folder: folder / ".mcp.json",
        local=lambda server: server.entry({}),  # It passes on its whole environment.
        remote=lambda url: {"type": "http", "url": url, "headers": _bearer(f"${{{_TOKEN}}}")},
    ),
    "claude-desktop": HostFormat(
        file=_claude_desktop_file,
        local=lambda server: server.entry({name: os.environ[name] for name in _LIBRARY_PATHS if os.environ.get(name)}),
        remote=None,
        passes_variables=False,
    ),
    "codex": HostFormat(
        file=lambda _: Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml"),
        section="mcp_servers",
        local=_codex,
        remote=lambda url: {"url": url, "bearer_token_env_var": _TOKEN},
    ),
    "cursor": HostFormat(
        file=lambda folder: folder / ".cursor/mcp.json",
        local=_cursor,
        remote=lambda url: {"type": "http", "url": url, "headers": _bearer(f"${{env:{_TOKEN}}}")},
    ),
    "gemini": HostFormat(
        file=lambda _: Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini/settings.json"),
        local=lambda server: server.entry(server.references("${NAME}")),  # It withholds names that look secret.
        remote=lambda url: {"type": "http", "url": url, "headers": _bearer(f"${{{_TOKEN}}}")},
    ),
    "opencode": HostFormat(
        file=_opencode_file,
        section="mcp",
        local=lambda server: _opencode({"type": "local", "command": server.command, "environment": server.values}),
        remote=lambda url: _opencode(
            {"type": "remote", "url": url, "oauth": False, "headers": _bearer(f"{{env:{_TOKEN}}}")}
        ),
    ),
    "vscode": HostFormat(
        file=lambda folder: folder / ".vscode/mcp.json",
        section="servers",
        local=lambda server: {"type": "stdio"} | server.entry(server.references("${env:NAME}")),
        remote=lambda url: {"type": "http", "url": url, "headers": _bearer("${input:forebay-token}")},
        beside_remote={"inputs": [_VSCODE_TOKEN_PROMPT]},
    ),
}
