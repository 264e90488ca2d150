"""Lets a job run with its submitter's declarations, Python and variables, whichever host has started the worker."""

import json
import os
import sys
import threading
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import attrs

from ...adapters.processes.local import LocalProcesses
from ...adapters.processes.setup_files import SetupFiles
from ...adapters.processes.slurm.commands import Resources
from ...adapters.processes.slurm.executor import BatchSettings, SlurmProcesses
from ...adapters.processes.workspace import FolderWorkspaces
from ...domain.arguments import parse, plain
from ...domain.errors import Code, Failure
from ...domain.jobs.job import Executor, Request
from ...domain.services.worker.context import Runtime
from ..settings import SLURM_RESOURCES, Declared, Settings, version
from . import catalogue

_WARM_SETUPS = 4  # Idle guards are kept for this many of the set-ups that were used last.
_SEARCH_PATHS = ("PATH", "PYTHONPATH")


@attrs.frozen(kw_only=True)
class _Setup:
    """What a server says about how its jobs are to run. It outlasts an upgrade, so give a new field a default."""

    version: str
    python: str
    installed_ns: int  # Guards that were started before a new installation have the old code.
    environment: Mapping[str, str]
    calculations: Mapping[str, Any]
    slurm: Mapping[str, Any]
    cpus: int | None = None


def installed_ns() -> int:
    return Path(__file__).stat().st_mtime_ns


def describe(current: Settings) -> bytes:
    """This process's set-up, as the content of its file."""
    setup = _Setup(
        version=version(),
        python=sys.executable,
        installed_ns=installed_ns(),
        environment=current.environment_of_jobs(),
        calculations=plain(current.calculations),
        slurm=current.slurm_resources(),
        cpus=current.cpus,
    )
    return json.dumps(attrs.asdict(setup, recurse=False)).encode()


class Runtimes:
    """Finds the runtime of each job: that of the set-up which it names, or else the worker's own."""

    def __init__(
        self,
        settings: Settings,
        *,
        files: SetupFiles,
        workspaces: FolderWorkspaces,
        local: LocalProcesses,
        slurm: SlurmProcesses,
        on_demand: bool,
    ) -> None:
        """A worker that starts `on_demand` has the settings of whichever host came first, so it adds none of them."""
        self._settings = settings
        self._files = files
        self._workspaces = workspaces
        self._slurm = slurm
        self._on_demand = on_demand
        self._own = Runtime(cache(settings.declaration), workspaces, {Executor.LOCAL: local, Executor.SLURM: slurm})
        self._built: dict[bytes, tuple[Runtime, LocalProcesses]] = {}  # By set-up, with the last used last.
        self._lock = threading.Lock()

    def of(self, request: Request) -> Runtime:
        if request.setup is None:
            return self._own
        try:
            content = self._files.read(request.setup)
            if content is not None:
                return self._runtime(content)
        except (OSError, ValueError, TypeError) as error:
            message = f"The job's set-up cannot be read ({error}), so it never ran. Restart the host, and submit again."
            raise Failure(Code.START_FAILED, message) from error
        starts_no_program = any(one.name == request.tool and one.toolset == "water" for one in catalogue.built_in())
        if self._on_demand and not starts_no_program:
            raise Failure(
                Code.START_FAILED,
                f"The job's PATH and variables are not in the worker's home, {self._settings.home}, so it never ran. "
                "Give all hosts one FOREBAY_HOME, or run `forebay worker`, then submit again.",
            )
        return self._own

    def close(self) -> None:
        with self._lock:
            for _, local in self._built.values():
                local.close()

    def _runtime(self, content: bytes) -> Runtime:
        with self._lock:
            built = self._built.pop(content, None) or self._build(_Setup(**json.loads(content)))
            self._built[content] = built
            for _, local in list(self._built.values())[:-_WARM_SETUPS]:
                local.close()
        return built[0]

    def _build(self, setup: _Setup) -> tuple[Runtime, LocalProcesses]:
        own_resources = {} if self._on_demand else self._settings.slurm_resources()
        resources = {f"slurm_{name}": setup.slurm.get(name) or own_resources.get(name) for name in SLURM_RESOURCES}
        calculations = {name: parse(Declared, table) for name, table in setup.calculations.items()}
        cpus = setup.cpus
        if not self._on_demand:
            calculations = self._settings.calculations | calculations
            cpus = cpus or self._settings.cpus
        settings = attrs.evolve(self._settings, calculations=calculations, cpus=cpus, **resources)
        environment = self._environment(setup)
        # A guard of another version might not understand this worker.
        python = setup.python if setup.version == version() and Path(setup.python).exists() else sys.executable
        local = LocalProcesses(environment, partial(catalogue.preloads, settings), python)
        batch = BatchSettings(environment, lambda tool: Resources(**settings.slurm_resources(tool)), python)
        runtime = Runtime(
            cache(settings.declaration),
            attrs.evolve(self._workspaces, entry_points=catalogue.entry_points(settings), cpus=settings.cpus_of),
            {Executor.LOCAL: local, Executor.SLURM: self._slurm.starting_with(batch)},
        )
        return runtime, local

    def _environment(self, setup: _Setup) -> dict[str, str]:
        """What a person has given `forebay worker` is meant for every job, so it fills the submitter's gaps."""
        own = {} if self._on_demand else self._settings.environment_of_jobs()
        environment = {**own, **setup.environment}
        for name in _SEARCH_PATHS:
            if own.get(name) and own[name] != environment[name]:
                environment[name] += os.pathsep + own[name]
        return environment
