"""How each host is pointed at the scripted model and run unattended, with its updates and telemetry off.

Each function writes the host's own settings, to which `forebay setup --write` then adds. It returns the command and
its variables.
"""

import json
from pathlib import Path

PACKAGES = Path(__file__).parents[2] / ".venv-hosts/node_modules"


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _native(pattern):
    return next(PACKAGES.glob(pattern))


def claude_code(home, url):
    program = _native("@anthropic-ai/claude-code-linux-*/claude")
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "none",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return [program, "--print", "Go.", "--permission-mode", "default", "--allowedTools", "mcp__forebay"], variables


def codex(home, url):
    """The model's name is one that Codex does not know, for which it cuts replies soonest."""
    _write(
        home / ".codex/config.toml",
        f"""
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false }}
model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", wire_api = "responses" }}

# Only the declared program is approved. Forebay's own tools must need no approval.
[mcp_servers.forebay.tools.licence]
approval_mode = "approve"
""",
    )
    return [_native("@openai/codex-linux-*/vendor/*/bin/codex"), "exec", "--skip-git-repo-check", "Go."], {}


def gemini(home, url):
    own = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    _write(home / ".gemini/settings.json", f"// A comment, which must do no harm.\n{json.dumps(own)}")
    variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "none"}
    variables |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
    return [PACKAGES / ".bin/gemini", "--model", "gemini-3-pro-preview", "--yolo", "--prompt", "Go."], variables


def opencode(home, url):
    model = {"attachment": True, "modalities": {"input": ["text", "image"], "output": ["text"]}}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1"}, "models": {"model": model}}
    own = {"autoupdate": False, "share": "disabled", "model": "scripted/model", "provider": {"scripted": provider}}
    _write(home / ".config/opencode/opencode.jsonc", json.dumps(own))
    variables = {f"OPENCODE_DISABLE_{name}": "1" for name in ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")}
    return [_native("opencode-linux-*/bin/opencode"), "run", "--pure", "--title", "Test", "Go."], variables


PROGRAMS = {"claude-code": claude_code, "codex": codex, "gemini": gemini, "opencode": opencode}
