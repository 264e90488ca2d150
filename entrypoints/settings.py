"""Loads the settings. A `FOREBAY_…` variable wins over a key of the TOML file, which wins over the default here."""

import codecs
import os
import re
import sys
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import attrs

from ..adapters.system import folders
from ..domain.arguments import parse, plain, schema
from ..domain.errors import Code, Failure
from ..domain.jobs.admission import Terms, declaration_digest, execution_limit_s, queue_limit_s
from ..domain.jobs.idempotency import digest
from ..domain.jobs.job import Executor, Limits
from ..ports.calculation import Calculation
from .typed_text import from_text

_PREFIX = "FOREBAY_"
_PATH_HINT = r"Put a Windows path in single quotes, as in 'C:\tools\run.bat'."
_POSITIVE: Any = [attrs.validators.gt(0), attrs.validators.le(10**10)]
_PASSED_TO_JOBS = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
    *("PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERNAME", "USERPROFILE"),
    *("HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)"),
    *("NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE"),
)
SLURM_RESOURCES = ("partition", "account", "qos", "cpus", "memory_mb")
_OWN_SLURM_RESOURCES = ("nodes", "tasks", "gpus", "gpu_type")  # Only a calculation that can use them asks for them.
_PROGRAM_OPTIONS = (
    *("working_folder", "success_statuses", "progress", "progress_total"),
    *("result", "result_columns", "result_allows_nan"),
)


def _positive(default: float | None) -> Any:
    return attrs.field(default=default, validator=attrs.validators.optional(_POSITIVE))


def _with_numbers_as_text(command: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    """A whole number may stand in a command without quotes, also in an inner list."""

    def text(item: Any) -> Any:
        if isinstance(item, list):
            return list(map(text, item))
        return str(item) if type(item) is int else item

    return command and tuple(map(text, command))


@attrs.frozen(kw_only=True)
class Declared:
    """A table `[calculations.NAME]` of the settings file: a team's own calculation, or limits for a built-in one."""

    description: str | None = None
    command: tuple[Any, ...] | None = attrs.field(default=None, converter=_with_numbers_as_text)
    arguments: dict[str, Any] = attrs.Factory(dict[str, Any])
    working_folder: str | None = None
    success_statuses: tuple[int, ...] | None = None
    progress: str | None = None
    progress_total: Any = None
    result: str | None = None
    result_columns: tuple[str, ...] | None = None
    result_allows_nan: bool | None = None
    function: str | None = None
    preload: bool = False
    max_calculation_timeout_seconds: float | None = _positive(None)
    cpus: int | None = _positive(None)
    slurm_partition: str | None = None
    slurm_account: str | None = None
    slurm_qos: str | None = None
    slurm_cpus: int | None = _positive(None)
    slurm_memory_mb: int | None = _positive(None)
    slurm_nodes: int | None = _positive(None)
    slurm_tasks: int | None = _positive(None)
    slurm_gpus: int | None = _positive(None)
    slurm_gpu_type: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.program_options() and not self.command:
            raise ValueError(f"{', '.join(self.program_options())} can only be set with a command")
        if self.slurm_tasks and self.slurm_tasks < (self.slurm_nodes or 1):
            raise ValueError("slurm_tasks counts the tasks of all nodes together, so it cannot be under slurm_nodes")
        if self.slurm_gpu_type and not self.slurm_gpus:
            raise ValueError("slurm_gpu_type needs slurm_gpus")

    def program_options(self) -> dict[str, Any]:
        """What is declared of a program beyond its command and its arguments."""
        return {name: value for name in _PROGRAM_OPTIONS if (value := getattr(self, name)) is not None}


@attrs.frozen(kw_only=True)
class Settings:
    """Every setting of an installation. docs/settings.md explains them."""

    home: Path = attrs.field(
        factory=folders.default_home,
        converter=lambda path: Path(path).expanduser().absolute(),
    )
    files_folder: Path | None = None
    database_url: str | None = attrs.field(default=None, repr=False)
    secret_key: str | None = attrs.field(default=None, repr=False)
    old_secret_key: str | None = attrs.field(default=None, repr=False)
    autostart_worker: bool = True
    worker_projects: tuple[str, ...] | None = None
    toolsets: tuple[str, ...] | None = None
    executor: Executor = Executor.LOCAL
    concurrency: int = _positive(2)
    cpus: int | None = _positive(None)
    slurm_concurrency: int = _positive(20)
    slurm_partition: str | None = None
    slurm_account: str | None = None
    slurm_qos: str | None = None
    slurm_cpus: int | None = _positive(None)
    slurm_memory_mb: int | None = _positive(None)
    max_open_jobs: int = _positive(100)
    queue_timeout_seconds: float | None = _positive(None)
    max_calculation_timeout_seconds: float = _positive(3600.0)
    request_timeout_seconds: float = _positive(120.0)
    max_request_timeout_seconds: float = _positive(240.0)
    result_retention_seconds: float = _positive(604800.0)
    lease_seconds: float = _positive(30.0)
    heartbeat_seconds: float = _positive(5.0)
    poll_seconds: float = _positive(2.0)
    drain_seconds: float = attrs.field(default=60.0, validator=attrs.validators.ge(0))
    worker_idle_seconds: float = _positive(600.0)
    job_environment: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    metrics_token: str | None = attrs.field(default=None, repr=False)
    max_upload_bytes: int = _positive(2**30)
    resinsight_executable: str = "ResInsight"
    resinsight_launch_timeout_seconds: float = _positive(120.0)
    resinsight_call_timeout_seconds: float = _positive(30.0)
    resinsight_terminate_attached: bool = False
    calculations: dict[str, Declared] = attrs.Factory(dict[str, Declared])

    def __attrs_post_init__(self) -> None:
        if self.database_url and not self.database_url.startswith(("postgresql://", "postgres://")):
            raise ValueError("database_url must start with postgresql://, or be left unset for SQLite")
        if sys.platform == "win32" and self.executor is Executor.SLURM:
            raise ValueError("Slurm needs Linux. Leave executor unset, or use a team server")
        if len(str(self.home)) > folders.HOME_CHARACTERS_MAX:
            raise ValueError(f"home can have at most {folders.HOME_CHARACTERS_MAX} characters, to leave room for jobs")
        if secret := next((name for name in self.job_environment if name.startswith(_PREFIX)), None):
            raise ValueError(f"job_environment cannot pass {secret} to jobs")

    def terms(self, calculation: Calculation) -> Terms:
        """The limits and the declaration under which a job of this calculation is submitted."""
        configured_s = self.calculations.get(calculation.name, Declared()).max_calculation_timeout_seconds
        execution_s = execution_limit_s(
            configured_s=configured_s,
            built_in_s=calculation.limit_s,
            general_s=self.max_calculation_timeout_seconds,
        )
        queue_s = queue_limit_s(
            configured_s=self.queue_timeout_seconds,
            own_execution_s=configured_s or calculation.limit_s,
            general_execution_s=self.max_calculation_timeout_seconds,
        )
        limits = Limits(queue_s, execution_s, self.result_retention_seconds)
        return Terms(limits, self.declaration(calculation.name))

    def declaration(self, tool: str) -> str | None:
        declared = self.calculations.get(tool, Declared())
        return declaration_digest(declared.command, declared.arguments, declared.function, declared.program_options())

    def slots(self) -> int:
        """How many jobs a worker runs at once."""
        return self.slurm_concurrency if self.executor is Executor.SLURM else self.concurrency

    def renewal_seconds(self) -> float:
        """How often a worker reports and renews its leases. That also finds a cancel whose announcement was lost."""
        return min(self.heartbeat_seconds, self.poll_seconds, self.lease_seconds / 3)

    def slurm_resources(self, tool: str | None = None) -> dict[str, Any]:
        """What a calculation asks of Slurm: its own settings, over the general ones."""
        own = self.calculations.get(tool or "", Declared())
        asked = {name: getattr(own, f"slurm_{name}") or getattr(self, f"slurm_{name}") for name in SLURM_RESOURCES}
        asked |= {name: value for name in _OWN_SLURM_RESOURCES if (value := getattr(own, f"slurm_{name}"))}
        return asked | {"cpus": own.slurm_cpus or own.cpus or self.slurm_cpus or self.cpus}

    def cpus_of(self, tool: str) -> int | None:
        """The cores of a calculation's jobs. With None a job has one, and may also use those that are idle."""
        if self.executor is Executor.SLURM:  # A node's idle cores are not the job's to take.
            return self.slurm_resources(tool)["cpus"] or 1
        return self.calculations.get(tool, Declared()).cpus or self.cpus

    def environment_of_jobs(self) -> dict[str, str]:
        """The variables that jobs get. Only named ones are passed, since any other may hold a secret."""
        passed = {name: os.environ[name] for name in (*_PASSED_TO_JOBS, *self.job_environment) if name in os.environ}
        if paths := passed.get("PYTHONPATH"):
            passed["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in paths.split(os.pathsep))
        return passed

    def setup(self) -> str:
        """A digest of all that decides how a job runs, by which servers and workers see that they disagree."""
        running = (self.executor, self.concurrency, self.cpus, self.job_environment, self.calculations)
        slurm = (self.slurm_concurrency, self.slurm_resources())
        return digest([version(), plain(running), slurm, str(self.files_folder)])[:16]


@cache
def version() -> str:
    return metadata.version("forebay")


def config_file(environment: Mapping[str, str] = os.environ) -> Path:
    named = environment.get(f"{_PREFIX}CONFIG")
    return Path(named).expanduser().absolute() if named else folders.of_settings() / "forebay.toml"


def load(environment: Mapping[str, str] = os.environ) -> Settings:
    file = config_file(environment)
    try:
        data = file.read_bytes() if environment.get(f"{_PREFIX}CONFIG") or file.exists() else b""
        table = tomllib.loads(data.decode("utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig"))
        _refuse_escaped_paths(table)
    except (OSError, ValueError) as error:
        hint = f". {_PATH_HINT}" if re.search(r"hex value|Unescaped '\\'|has a drive", str(error)) else ""
        raise Failure(Code.INVALID_ARGUMENT, f"The settings file {file} cannot be read: {error}{hint}") from error
    values = _by_setting(table)
    if isinstance(home := values.get("home"), str):
        values["home"] = str(file.parent / Path(home).expanduser())
    for name in _json_types(Settings):
        if given := environment.get(_PREFIX + name.upper()):
            values[name] = given
    if isinstance(declared := values.get("calculations"), dict):
        values["calculations"] = {
            name: _typed(_by_setting(own), Declared) if isinstance(own, dict) else own for name, own in declared.items()
        }
    try:
        return parse(Settings, _typed(values, Settings))
    except Failure as failure:
        faults = failure.message.removeprefix("Invalid arguments: ")
        raise Failure(Code.INVALID_ARGUMENT, f"Invalid settings, in {_PREFIX}… or {file}: {faults}") from None


def _refuse_escaped_paths(value: Any) -> None:
    """Between double quotes, TOML reads the `\\t` of `C:\\tools` as a tab."""
    if isinstance(value, str) and re.match(r"[A-Za-z]:[\b\t\n\f\r]", value):
        raise ValueError(f"{value!r} has a drive with an escape after it")
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            _refuse_escaped_paths(part)


def _by_setting(table: dict[str, Any]) -> dict[str, Any]:
    """A TOML table by the names of its settings. A key may be spelled as its variable is, and empty text is unset."""
    names = [key.upper().removeprefix(_PREFIX).lower() for key in table]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise Failure(Code.INVALID_ARGUMENT, f"The settings file gives {twice} in two spellings. Keep one.")
    return {name: value for name, value in zip(names, table.values(), strict=True) if value != ""}


@cache
def _json_types(table: type) -> dict[str, str | None]:
    return {name: described.get("type") for name, described in schema(table)["properties"].items()}


def _typed(values: dict[str, Any], table: type) -> dict[str, Any]:
    """The table's values, with those that were given as text turned into the types of their settings."""
    typed = dict(values)
    for name, value in values.items():
        json_type = _json_types(table).get(name)
        # A command must be given as a list: at commas, its text would split in the wrong places.
        if not isinstance(value, str) or json_type is None or name == "command":
            continue
        if json_type == "array":
            typed[name] = [part.strip() for part in value.split(",") if part.strip()]
        elif json_type != "object":
            typed[name] = from_text(value, json_type)
    return typed
