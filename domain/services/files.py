"""Confines the paths that callers name, and takes their input files as they are at the moment of a call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import attrs

from .. import files as rules
from .. import windows_paths
from ..access import Caller, Role, RoleTo, role_to_store_file
from ..arguments import Folder, map_files, plain
from ..errors import Code, Failure
from ..files import FileScope
from ..jobs.job import Input
from ..results.reader import Result
from .accounts import Accounts

if TYPE_CHECKING:
    from ...ports.calculation import Calculation
    from ...ports.files import InputFiles, Paths, Spool

_VERSION_CONTROL = (".git", ".hg", ".svn")


def lies_within(paths: Paths, real_path: Path, folders: Iterable[Path]) -> bool:
    """Whether a path whose links have been followed is inside one of the folders."""
    # At a loop of links, the rest of a path is left as it is, and may hold a further link that leads outside.
    if paths.real(real_path) != real_path:
        return False
    return any(real_path.is_relative_to(paths.real(folder)) for folder in folders)


def resolve(paths: Paths, scope: FileScope, given: str | Path) -> Path:
    """The real, absolute path that a caller means, whether or not anything is there."""
    path = Path(given) if scope.confined else paths.expand_home(Path(given))
    windows_paths.check(scope.folder / path, scope.folder)
    real_path = paths.real(scope.folder / path)
    if scope.confined and not lies_within(paths, real_path, [scope.folder]):
        raise Failure(
            Code.FORBIDDEN,
            f"{str(given)[:300]} is outside the project folder. Bring the file in with `forebay upload`, "
            "and name it by its path there.",
        )
    return real_path


@attrs.frozen
class FolderEntry:
    """A file in a folder, or an empty folder in it."""

    name: Path  # From the top folder.
    real_path: Path
    size: int | None  # None for a folder.


def list_folder(disk: InputFiles, top: Path, reach: Path) -> list[FolderEntry]:
    """All that a folder holds, given its real path. A link must stay within that folder or within `reach`.

    Nothing but version control's own data is passed over, since a solver might run without it and be wrong.
    """
    entries: list[FolderEntry] = []
    # Each folder's name, and the real paths of the folders on the way to it.
    waiting: list[tuple[Path, tuple[Path, ...]]] = [(Path(), (top,))]
    folders = 0
    while waiting:
        folder, way = waiting.pop()
        names = disk.names_in(way[-1])
        if names is None:
            raise Failure(Code.NOT_FOUND, f"The folder {top / folder!s:.300} cannot be read.")
        names = [name for name in names if name not in _VERSION_CONTROL]
        if not names and folder.parts:
            entries.append(FolderEntry(folder, way[-1], None))
        for name in (folder / name for name in names):
            real_path = disk.real(way[-1] / name.name)
            shown = f"{name.as_posix()!r:.200} in the folder {top.name:.100}"
            if real_path != way[-1] / name.name and not lies_within(disk, real_path, [top, reach]):
                raise Failure(Code.FORBIDDEN, f"{shown} is a link that leads outside. Put a copy in its place.")
            if not str(name).isprintable():
                raise Failure(Code.INVALID_ARGUMENT, f"{shown} has a name that is not printable. Rename it.")
            if (size := disk.size(real_path)) is not None:
                entries.append(FolderEntry(name, real_path, size))
            elif not disk.is_folder(real_path):
                raise Failure(Code.NOT_FOUND, f"{shown} is no readable file, or is a broken link. Remove it.")
            elif any(passed.is_relative_to(real_path) for passed in way):
                raise Failure(Code.INVALID_ARGUMENT, f"{shown} is a link to a folder that holds it. Remove it.")
            else:
                folders += 1
                waiting.append((name, (*way, real_path)))
            rules.check_folder_entry(name, max(len(entries), folders))
    return sorted(entries, key=lambda entry: entry.name)


@attrs.frozen
class Files:
    """Decides which files each caller can read and write."""

    accounts: Accounts
    disk: InputFiles
    local_folder: Path | None  # Where the local user's relative paths start. A team server has no local user.

    def scope(self, caller: Caller, needed: Role) -> FileScope:
        """The files that the caller can name, if the caller has the role."""
        project = self.accounts.authorise(caller, needed).project
        if project.folder:
            return FileScope(Path(project.folder), confined=True)
        assert self.local_folder, "the personal project has no tokens, so it is never reached over HTTP"
        return FileScope(self.local_folder, confined=False)

    def upload_target(self, caller: Caller, name: str, *, overwrite: bool) -> Path:
        """Where an upload of this name goes, if the caller may put it there."""
        if not name.isprintable():
            raise Failure(Code.INVALID_ARGUMENT, "A file's name must be printable.")
        return resolve(self.disk, self.scope(caller, role_to_store_file(overwrite=overwrite)), name)

    def upload_places(self, caller: Caller, folder: Path) -> Callable[[Path], Path]:
        """Says where each file goes that is uploaded into a folder. That folder may hold links already."""
        scope = self.scope(caller, RoleTo.ADD_FILE)
        return lambda name: resolve(self.disk, scope, folder / name)

    def export_target(self, caller: Caller, name: str) -> Path:
        """Where an export goes. Not even the local user's agent may write outside the project folder."""
        folder = self.scope(caller, RoleTo.ADD_FILE).folder
        if not (name and name.isprintable()):
            raise Failure(Code.INVALID_ARGUMENT, "Give a path, in printable characters.")
        target = resolve(self.disk, FileScope(folder, confined=False), name)
        if not lies_within(self.disk, target, [folder]):
            raise Failure(
                Code.FORBIDDEN,
                f"{name:.300} is outside the project folder. `forebay jobs download` can write anywhere.",
            )
        return target


@attrs.define
class StagedInputs:
    """Private copies of one call's input files. Calculations see this as their `InputCollector`.

    The copy is what gets hashed and stored, so no edit of the original can come between the two.
    """

    _disk: InputFiles
    _spool: Spool
    _scope: FileScope
    _read_scenario: Callable[[str], Iterable[bytes]]
    _left_by: Callable[[str], Result]  # The files of one of the caller's jobs, by its id.
    _inputs: dict[str, Input] = attrs.field(init=False, factory=dict[str, Input])  # Both are by the input's path.
    _copies: dict[str, Path] = attrs.field(init=False, factory=dict[str, Path])
    _taken: dict[str, Input] = attrs.field(init=False, factory=dict[str, Input])  # By the latest `take`.
    _folders: dict[Path, list[str]] = attrs.field(init=False, factory=dict[Path, list[str]])  # The inputs of each.
    notes: dict[Any, Any] = attrs.field(init=False, factory=dict[Any, Any])

    @property
    def confined(self) -> bool:
        return self._scope.confined

    @property
    def copies(self) -> Mapping[str, Path]:
        """Where the copy of each input lies, by the input's path."""
        return self._copies

    def absolute_arguments(self, arguments: Any) -> dict[str, Any]:
        """Parsed arguments as a job stores them: JSON values with absolute paths. No file is read."""
        return plain(map_files(arguments, self._absolute))

    def take(self, calculation: Calculation, arguments: Any) -> tuple[Input, ...]:
        """Keep the files among the arguments, and those that they refer to. No file is copied twice."""

        def keep_argument(given: Path) -> Path:
            path = self._absolute(given)
            if isinstance(given, Folder):
                self._keep_folder(path)
                return given
            scenario = rules.scenario_name(given)
            if scenario is not None and str(path) not in self._inputs:
                self.add(str(path), self._read_scenario(scenario))
            self.keep(path, calculation.input_bytes_max)
            return given

        self._taken.clear()
        map_files(arguments, keep_argument)
        if calculation.follow:
            calculation.follow(map_files(arguments, self._absolute), self)
        return tuple(self._taken.values())

    def add(self, path: str, content: Iterable[bytes]) -> Input:
        """Make an input of content that is no file of the caller's, under a made-up path."""
        self._record(path, self._spool.write(content))
        return self._inputs[path]

    def keep(self, path: Path, bytes_max: int | None = None) -> Path:
        """Make an absolute path an input, and return where to read exactly what was kept."""
        name = str(self._disk.normalise(path))
        if name not in self._inputs:
            rules.check_input_count(len(self._inputs) + 1)
            if source := rules.job_file(Path(name)):
                self._add_from_job(name, source, bytes_max)
            else:
                self._add(name, resolve(self._disk, self._scope, path), bytes_max)
        self._taken[name] = self._inputs[name]
        return self._copies[name]

    def names_in(self, folder: Path) -> list[str]:
        if source := rules.job_file(folder):
            files = (PurePosixPath(name) for name in self._left_by(source.job_id).files())
            below = (file.relative_to(source.name) for file in files if file.is_relative_to(source.name))
            return sorted({file.parts[0] for file in below if file.parts})
        real_path = self._disk.real(folder)
        if self.confined and not lies_within(self._disk, real_path, [self._scope.folder]):
            return []
        return self._disk.names_in(real_path) or []

    def content(self, file: Input) -> Iterator[bytes]:
        if file.path not in self._copies:  # It was to be taken over from an earlier sweep, which has just expired.
            raise Failure(Code.INPUT_CHANGED, f"The store no longer has {file.path:.300}. Submit the sweep anew.")
        return self._disk.read(self._copies[file.path])

    def _keep_folder(self, top: Path) -> None:
        """The folder is listed and copied once, so all members of a sweep see it alike."""
        if top not in self._folders:
            source = rules.job_file(top)
            sizes = self._sizes_in_job(source) if source else self._sizes_on_disk(top)
            rules.check_folder_size(top.name, sum(size or 0 for size in sizes.values()))
            names = [f"{top}/", *(f"{top / name}{'/' if size is None else ''}" for name, size in sizes.items())]
            rules.check_input_count(len(self._inputs.keys() | names))
            for name in names:
                if name.endswith("/"):
                    self._taken[name] = self.add(name, [])
                else:
                    self.keep(Path(name))
            self._folders[top] = names
        self._taken |= {name: self._inputs[name] for name in self._folders[top]}

    def _sizes_on_disk(self, top: Path) -> dict[Path, int | None]:
        if not self._disk.is_folder(top):
            raise self._not_found("folder", str(top))
        return {entry.name: entry.size for entry in list_folder(self._disk, top, self._scope.folder)}

    def _sizes_in_job(self, source: rules.JobFile) -> dict[Path, int | None]:
        result = self._left_by(source.job_id)
        below = [name for name in result.names() if Path(source.name) in Path(name).parents]
        files = [name for name in below if result.picture(name) is None]
        if not files:
            raise Failure(Code.NOT_FOUND, f"Job {source.job_id} left no folder /files/{source.name:.200}.")
        return {Path(name).relative_to(source.name): result.file_size(name) for name in files}

    def _not_found(self, kind: str, name: str) -> Failure:
        start = "the project folder" if self.confined else self._scope.folder
        return Failure(Code.NOT_FOUND, f"There is no readable {kind} {name:.300}. Relative paths start at {start}.")

    def _absolute(self, given: Path) -> Path:
        if source := rules.job_file(given):
            return source.path
        scenario = rules.scenario_name(given)
        return resolve(self._disk, self._scope, given) if scenario is None else rules.scenario_path(scenario)

    def _add(self, name: str, real_path: Path, bytes_max: int | None) -> None:
        size = self._disk.size(real_path)
        if size is None:
            raise self._not_found("file", name)
        rules.check_input_size(name, size, bytes_max)
        self._record(name, self._spool.write(self._disk.read(real_path)))

    def _add_from_job(self, name: str, source: rules.JobFile, bytes_max: int | None) -> None:
        result = self._left_by(source.job_id)
        rules.check_input_size(name, result.file_size(source.name), bytes_max)
        self._record(name, self._spool.write(result.file(source.name)))

    def _record(self, name: str, copy: Path) -> None:
        self._inputs[name] = rules.hashed(name, self._disk.read(copy))
        self._copies[name] = copy
