"""`forebay setup`: the entry that it prints, and what --write does to a host's file."""

import json
import os
import stat
import sys
import tomllib
from pathlib import Path

import json5
import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from forebay.entrypoints.cli.host_entries import HOSTS
from forebay.entrypoints.cli.setup import setup as command
from support.site import McpCaller

URL = "http://127.0.0.1:1"
FILES = {
    "claude-code": "project/.mcp.json",
    "claude-desktop": ".config/Claude/claude_desktop_config.json",
    "codex": ".codex/config.toml",
    "cursor": "project/.cursor/mcp.json",
    "gemini": ".gemini/settings.json",
    "opencode": ".config/opencode/opencode.json",
    "vscode": "project/.vscode/mcp.json",
}
THEIR_TOML = '# Mine.\nmodel = "m"  # Why.\n\n[mcp_servers.other]\ncommand = "x"  # Kept.\n\n[tui]\ntheme = "ü"\n'
THEIR_JSON = """// Mine.
{
\t"theme": "ü // no comment }", /* Why. */
\t"SECTION": {
\t\t"other": {"command": "x", "args": [1.50,],}, // Kept.
\t},
}
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("FOREBAY_", "XDG_", "CODEX_", "GEMINI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path


def setup(*words):
    return CliRunner().invoke(command, words, catch_exceptions=False)


def entry_in(host, text):
    return (tomllib.loads if host == "codex" else json5.loads)(text)[HOSTS[host].section]["forebay"]


def as_notepad_saves(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def their_file(home, host, text):
    file = home / FILES[host]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return file


@pytest.mark.parametrize("host", ["cursor", "codex"])
def test_what_is_printed_starts_a_server_on_the_terminals_store(site, host):
    del site.environment["FOREBAY_HOME"]
    site.environment["XDG_STATE_HOME"] = str(site.root / "state")
    site.config.write_text("")
    entry = entry_in(host, site.cli("setup", host).stdout)
    client = McpCaller(site.portal, Client(StdioServerParameters(**entry)))
    try:
        assert {"run_simulation", "start_investigation"} <= client.tools().keys()
        assert (len(client.tools()) < 40) == (host == "cursor")
    finally:
        client.close()
    assert list((site.root / "state/forebay").glob("*.sqlite"))


@pytest.mark.parametrize("host", FILES)
def test_a_new_file_gets_what_is_printed(home, host):
    printed = setup(host).stdout
    assert not (home / FILES[host]).exists()
    setup(host, "--write")
    assert (home / FILES[host]).read_text() == printed
    assert (tomllib.loads if host == "codex" else json.loads)(printed)


@pytest.mark.parametrize("host", FILES)
@pytest.mark.parametrize("saved_as", [str, as_notepad_saves])
def test_writing_only_adds_to_a_file_and_can_be_repeated(home, host, saved_as):
    theirs = saved_as(THEIR_TOML if host == "codex" else THEIR_JSON.replace("SECTION", HOSTS[host].section))
    file = their_file(home, host, theirs)
    file.chmod(0o640)
    setup(host, "--write")
    written = file.read_bytes().decode()
    their_lines = theirs.splitlines(keepends=True)
    remaining = iter(written.splitlines(keepends=True))
    assert all(line in remaining for line in their_lines), written
    assert written.count("\r\n") in (0, written.count("\n"))
    assert entry_in(host, written.removeprefix("\ufeff")) == entry_in(host, setup(host).stdout)
    assert "already" in setup(host, "--write").stdout
    assert (file.read_bytes().decode(), stat.S_IMODE(file.stat().st_mode)) == (written, 0o640)
    assert list(file.parent.glob(".draft*")) == []


def test_an_earlier_entry_is_renewed_and_keeps_what_the_user_added(home):
    earlier = '[mcp_servers.forebay]\ncommand = "old"\nenv_vars = ["MINE"]\ntool_timeout_sec = 99  # Why.\n'
    file = their_file(home, "codex", earlier + '[mcp_servers.forebay.env]\nOWN = "1"\n')
    setup("codex", "--write")
    entry = entry_in("codex", file.read_text())
    assert (Path(entry["command"]).name, entry["env"], entry["env_vars"][0]) == ("forebay", {"OWN": "1"}, "MINE")
    assert "tool_timeout_sec = 99  # Why." in file.read_text()


def test_the_users_own_choices_outlast_a_renewal_and_a_change_of_server(home):
    earlier = '[mcp_servers.forebay]\ncommand = "old"\nrequired = false\nstartup_timeout_sec = 200\n'
    earlier += '[mcp_servers.forebay.env]\nOWN = "1"\n'
    tools = '[mcp_servers.forebay.tools.mine]\napproval_mode = "approve"\n'
    file = their_file(home, "codex", f"{earlier}\n# Why.\n[tui]\na = 1\n\n{tools}\n# The end.\n[last]\nb = 2\n")
    for words in ([], ["--url", URL], []):
        setup("codex", "--write", *words)
        entry = entry_in("codex", file.read_text())
        assert (entry["required"], entry["startup_timeout_sec"]) == (False, 200)
        assert (entry["tools"], "command" in entry) == ({"mine": {"approval_mode": "approve"}}, not words)
        assert ("# Why." in file.read_text(), "# The end." in file.read_text()) == (True, True)


def test_the_users_toolsets_in_cursor_give_way_only_to_the_terminals(home, monkeypatch):
    earlier = {"command": "old", "env": {"FOREBAY_TOOLSETS": "resinsight"}}
    file = their_file(home, "cursor", json.dumps({"mcpServers": {"forebay": earlier}}))
    setup("cursor", "--write")
    assert entry_in("cursor", file.read_text())["env"]["FOREBAY_TOOLSETS"] == "resinsight"
    monkeypatch.setenv("FOREBAY_TOOLSETS", "water")
    setup("cursor", "--write")
    assert entry_in("cursor", file.read_text())["env"]["FOREBAY_TOOLSETS"] == "water"


@pytest.mark.parametrize("servers", ['mcp_servers.other.command = "x"', '[mcp_servers.other]\ncommand = "x"'])
def test_a_new_entry_parts_no_table_from_its_comment(home, servers):
    theirs = f"{servers}\n\n# Why.\n[tui]\na = 1"
    file = their_file(home, "codex", theirs)
    setup("codex", "--write")
    assert file.read_text() == f"{theirs}\n{setup('codex').stdout}"


def test_a_read_only_file_is_left_alone(home):
    file = their_file(home, "gemini", "{}")
    file.chmod(0o444)
    assert "it is read-only" in str(CliRunner().invoke(command, ["gemini", "--write"]).exception)
    assert file.read_text() == "{}"


@pytest.mark.parametrize("host", [host for host in FILES if host != "claude-desktop"])
def test_an_entry_changes_between_ones_own_server_and_a_teams(home, host, monkeypatch):
    monkeypatch.setenv("FOREBAY_TOKEN", "secret-token")
    for words in ([], ["--url", URL], ["--url", URL], []):
        setup(host, "--write", *words)
        text = (home / FILES[host]).read_text()
        written, printed = entry_in(host, text), entry_in(host, setup(host, *words).stdout)
        assert written | printed == written
        assert written.keys() - printed.keys() <= {"required", "startup_timeout_sec"}
        assert ("secret-token" in text, f"{URL}/mcp" in text) == (False, bool(words))
    assert text.count('"promptString"') == (host == "vscode")


@pytest.mark.parametrize(
    ("host", "text"),
    [
        ("codex", "model = "),
        ("codex", "mcp_servers = 3"),
        ("gemini", '{"a": 1'),
        ("gemini", "[]"),
        ("gemini", "{a: 1}"),
        ("gemini", '{"mcpServers": []}'),
        ("gemini", '{"mcpServers": {}, "mcpServers": {}}'),
        ("gemini", "{}".encode("utf-16")),
    ],
)
def test_a_file_that_is_not_understood_is_left_alone(home, host, text):
    file = their_file(home, host, text)
    before = file.read_bytes()
    assert "was left as it is" in str(CliRunner().invoke(command, [host, "--write"]).exception)
    assert file.read_bytes() == before


@pytest.mark.parametrize("text", ["", "// Nothing yet.", "{}", '{"mcpServers": {/* None. */}}'])
def test_a_file_with_nothing_in_it_is_filled_through_its_link(home, text):
    real = home / "dotfiles.json"
    real.write_text(text)
    (home / "link.json").symlink_to(real)
    setup("gemini", "--write", "--file", str(home / "link.json"))
    assert entry_in("gemini", real.read_text())["args"][0] == "serve"


@pytest.mark.parametrize("host", FILES)
def test_the_variables_that_jobs_need_are_passed_on_but_no_secret_lies_open(home, host, monkeypatch):
    monkeypatch.setenv("FOREBAY_JOB_ENVIRONMENT", "LICENCE_KEY")
    monkeypatch.setenv("LICENCE_KEY", "secret-licence")
    monkeypatch.setenv("FOREBAY_DATABASE_URL", "postgresql://ada:secret-password@localhost/forebay")
    assert "secret-" not in setup(host).output
    file = their_file(home, host, "")
    file.chmod(0o644)
    setup(host, "--write")
    entry = entry_in(host, file.read_text())
    variables = entry.get("env") or entry["environment"]
    assert variables["FOREBAY_JOB_ENVIRONMENT"] == "LICENCE_KEY"
    if host not in ("claude-code", "opencode"):  # These pass on their whole environment.
        assert {"LICENCE_KEY", "FOREBAY_DATABASE_URL"} <= {*variables, *entry.get("env_vars", ())}
    holds_secrets = host == "claude-desktop"
    assert ("secret-" in file.read_text(), file.stat().st_mode & 0o077 == 0) == (holds_secrets, holds_secrets)


def test_on_windows_the_packaged_claude_desktop_and_the_exe_are_found(home, monkeypatch):
    packaged = home / "Local/Packages/Claude_abc/LocalCache/Roaming/Claude"
    packaged.mkdir(parents=True)
    (home / "forebay.exe").touch()
    monkeypatch.setenv("LOCALAPPDATA", str(home / "Local"))
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(home))
    monkeypatch.setattr("forebay.entrypoints.cli.host_entries.sys", type(sys)("sys"))
    monkeypatch.setattr("forebay.entrypoints.cli.host_entries.sys.platform", "win32", raising=False)
    setup("claude-desktop", "--write")
    entry = entry_in("claude-desktop", (packaged / "claude_desktop_config.json").read_text())
    assert entry["command"] == str(home / "forebay.exe")
