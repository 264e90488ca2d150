"""Builds a process's services from its settings."""

import os
import uuid
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path

from ...adapters.files.local import LocalInputFiles
from ...adapters.processes.direct import DirectRunner
from ...adapters.processes.local import LocalProcesses
from ...adapters.processes.setup_files import SetupFiles
from ...adapters.processes.slurm.commands import Resources, Slurm, SlurmError
from ...adapters.processes.slurm.executor import SlurmProcesses
from ...adapters.processes.worker_registry import WorkerRegistry
from ...adapters.processes.workspace import Databases, FolderWorkspaces
from ...adapters.system.uptime import awake_s
from ...domain.access import PERSONAL
from ...domain.errors import Code, Failure, Unavailable, WrongSchema
from ...domain.jobs.job import NO_LIMIT, OPEN, Executor, Selection
from ...domain.services.accounts import Accounts
from ...domain.services.calculations import Admitting, Calculations
from ...domain.services.files import Files, FolderEntry, list_folder
from ...domain.services.investigations import Investigations
from ...domain.services.jobs import Jobs
from ...domain.services.worker.context import WorkerContext
from ...domain.services.worker.slots import Slots
from ...domain.services.worker.supervisor import Supervisor
from ...domain.services.writes import Writes
from ...ports.store import Supervision
from ..settings import Settings
from . import catalogue
from .setups import Runtimes
from .stores import RoutedStores


class App:
    """The services of one process, wired to their adapters. Those that start processes are built at first use."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        _make_writable_folder(settings.home, "HOME")
        self.stores = RoutedStores(settings)
        self.accounts = Accounts(self.stores)
        self.writes = Writes(self.accounts)
        self.investigations = Investigations(self.accounts, new_id)
        self.jobs = Jobs(self.accounts, new_id, settings.max_open_jobs)
        self.setups = SetupFiles(settings.home / "setups")
        self._runtimes: Runtimes | None = None

    @classmethod
    def open(cls, settings: Settings, may_migrate: bool = True) -> "App":
        """Build the services, and refuse a store of another format.

        Only SQLite is migrated unasked. If PostgreSQL is down, the app opens anyway, and each call reports the outage.
        """
        app = cls(settings)
        on_sqlite = not settings.database_url
        try:
            if may_migrate and on_sqlite:
                app.stores.main.migrate()
            else:
                app.stores.main.check_schema()
        except Unavailable as failure:
            if on_sqlite or isinstance(failure, WrongSchema):
                raise
        return app

    def files(self, local_folder: Path | None) -> Files:
        """`local_folder` is where the local user's relative paths start. A team server has none."""
        return Files(self.accounts, LocalInputFiles(self.stores.folder.spools), local_folder)

    def calculations(self, files: Files, admitting: Admitting = nullcontext) -> Calculations:
        return Calculations(
            files=files,
            jobs=self.jobs,
            writes=self.writes,
            investigations=self.investigations,
            direct_runs=lambda: self.direct,
            admitting=admitting,
        )

    def expect_direct_calls(self) -> None:
        """Start the guard of the tools that answer within the call, if any is offered."""
        offered = self.settings.toolsets
        for calculation in catalogue.built_in():
            if not calculation.queued and (offered is None or calculation.toolset in offered):
                self.local_processes.expect(calculation.name)

    def check_slurm(self) -> None:
        """Ask Slurm whether it would take each queued calculation, and raise `Failure` if not. This submits nothing."""
        tools_by_request: dict[tuple[Resources, float], str] = {}
        for calculation in catalogue.calculations(self.settings):
            if calculation.queued:
                resources = Resources(**self.settings.slurm_resources(calculation.name))
                limit_s = self.settings.terms(calculation).limits.execution_s
                tools_by_request.setdefault((resources, limit_s), calculation.name)
        for (resources, limit_s), tool in tools_by_request.items():
            try:
                Slurm(os.environ).check_accepts(resources, limit_s)
            except SlurmError as error:
                options = " ".join(resources.options(limit_s))
                raise Failure(Code.UNAVAILABLE, f"{tool} cannot run with {options}: {error}") from error

    def folder(self, name: str) -> Path:
        """A private folder in Forebay's home, which is made if it is missing."""
        path = self.settings.home / name
        path.mkdir(0o700, exist_ok=True)
        return path

    @cached_property
    def local_processes(self) -> LocalProcesses:
        return LocalProcesses(self.settings.environment_of_jobs(), partial(catalogue.preloads, self.settings))

    @cached_property
    def slurm_processes(self) -> SlurmProcesses:
        """Runs no command until it has a job, so a worker always has it, for leftovers."""
        return SlurmProcesses(
            Slurm(os.environ),
            environment=self.settings.environment_of_jobs(),
            resources=lambda tool: Resources(**self.settings.slurm_resources(tool)),
            poll_s=self.settings.poll_seconds,
        )

    @cached_property
    def direct(self) -> DirectRunner:
        return DirectRunner(
            FolderWorkspaces(self.folder("calls"), catalogue.entry_points(self.settings)), self.local_processes
        )

    @cached_property
    def workers(self) -> WorkerRegistry:
        return WorkerRegistry(self.settings.home / "workers", self.settings.home / "worker.log")

    def remove_unused_setups(self) -> None:
        """They may hold secrets, so they stay only while an open job needs them."""

        def needed() -> set[str | None]:
            with self.stores.main.transaction() as tx:
                return {job.request.setup for job in tx.jobs(Selection(PERSONAL.name, statuses=OPEN), NO_LIMIT)}

        self.setups.remove_all_but(needed)

    def supervisor(self, supervision: Supervision, slots: Slots, on_demand: bool = False) -> Supervisor:
        settings = self.settings
        _make_writable_folder(self.stores.folder.root, "FILES_FOLDER")  # Found later, the fault would cost a result.
        workspaces = FolderWorkspaces(
            self.folder("jobs"), catalogue.entry_points(settings), self._temporary_databases(), settings.cpus_of
        )
        self._runtimes = Runtimes(
            settings,
            files=self.setups,
            workspaces=workspaces,
            local=self.local_processes,
            slurm=self.slurm_processes,
            on_demand=on_demand,
        )
        context = WorkerContext(
            accounts=self.accounts,
            supervision=supervision,
            workspaces=workspaces,
            executors={Executor.LOCAL: self.local_processes, Executor.SLURM: self.slurm_processes},
            runtime=self._runtimes.of,
            awake_s=awake_s,
            lease_s=settings.lease_seconds,
            heartbeat_s=settings.renewal_seconds(),
        )
        return Supervisor(context, settings.executor, slots, settings.worker_projects)

    def close(self) -> None:
        if self._runtimes:
            self._runtimes.close()
        if "local_processes" in vars(self):
            self.local_processes.close()
        self.stores.close()

    def _temporary_databases(self) -> Databases | None:
        if self.settings.database_url is None:
            return None
        from ...adapters.postgres.temporary import TemporaryDatabases

        return TemporaryDatabases(self.settings.database_url)


def _make_writable_folder(path: Path, setting: str) -> None:
    with suppress(OSError):
        path.mkdir(0o700, parents=True, exist_ok=True)
    if not (os.access(path, os.W_OK | os.X_OK) and path.is_dir()):
        message = f"{path} is no folder that Forebay can write to. Set FOREBAY_{setting} to one."
        raise Failure(Code.INVALID_ARGUMENT, message)


def new_id() -> str:
    return uuid.uuid4().hex


def list_local_folder(folder: Path) -> list[FolderEntry]:
    """What a folder on the caller's own machine holds. Its links may lead anywhere under the current folder."""
    disk = LocalInputFiles(spools=Path())  # It makes no copy.
    return list_folder(disk, disk.real(folder), reach=Path.cwd())
