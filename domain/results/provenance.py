"""Says what a job is, and so what its result was computed from, in a bounded number of characters."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from .. import files
from ..jobs.idempotency import digest
from ..jobs.job import Input, Request
from ..sweeps.state import OWN_FILES
from . import paging

_SHORT_COST = 100


def as_given(path: str, folder: str | None) -> str:
    """An input's stored path as its caller would write it. A team's members count from the project's `folder`."""
    stored = Path(path)
    if source := files.job_file(stored):
        return f"job:{source.job_id}/files/{source.name}".removesuffix("/")
    name = files.scenario_name(Path(stored.stem))
    if name is not None and files.scenario_path(name) == stored:
        return stored.stem
    return stored.relative_to(folder).as_posix() if folder and stored.is_relative_to(folder) else path


def arguments_of(request: Request, folder: str | None, budget: int) -> dict[str, Any]:
    """A request's arguments. If they do not fit, those that are null go first, and then the longest are cut."""
    paths = {file.path.removesuffix("/") for file in request.inputs}

    def renamed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: renamed(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [renamed(part) for part in value]
        return as_given(value, folder) if isinstance(value, str) and value in paths else value

    # Every status read comes here, so a list that cannot fit is cut before anything walks through it.
    arguments = {
        name: _cut(value) if isinstance(value, list) and len(value) > budget // 6 else renamed(value)
        for name, value in request.arguments.items()
    }
    if paging.cost(arguments) <= budget:
        return arguments
    arguments = without_nulls(arguments)
    costs = {name: paging.cost({name: value}) for name, value in arguments.items()}
    for name in sorted(costs, key=costs.__getitem__, reverse=True):
        if sum(costs.values()) > budget and costs[name] > _SHORT_COST:
            arguments[name] = _cut(arguments[name])
            costs[name] = paging.cost({name: arguments[name]})
    return dict(paging.fitting(arguments.items(), budget))


def given_files(request: Request) -> list[Input]:
    """The inputs that a caller has named. A sweep's plan and rows are stored as inputs too."""
    return [file for file in request.inputs if not file.path.startswith(OWN_FILES)]


def files_of(request: Request, folder: str | None, budget: int) -> list[dict[str, Any]]:
    """A request's input files. If they do not fit, the last entry says how many are left out."""
    inputs = given_files(request)
    listed: list[dict[str, Any]] = [
        {"path": as_given(file.path, folder)[-300:], "sha256": file.sha256, "bytes": file.size}
        for file in (_with_content(one, inputs) for one in inputs[: budget // _SHORT_COST])
    ]
    shown = paging.fitting(listed, budget)
    more = len(inputs) - len(shown)
    return [*shown, {"cut": f"{more} more files"}] if more else shown


def _with_content(file: Input, inputs: list[Input]) -> Input:
    """A folder's own input has no bytes. It is shown with the size and a hash of all that it holds."""
    if not file.is_folder:
        return file
    held = {one.path.removeprefix(file.path): one for one in inputs if one.path.startswith(file.path)}
    hashes = {name: one.sha256 for name, one in held.items()}
    return attrs.evolve(file, sha256=digest(hashes), size=sum(one.size for one in held.values()))


def without_nulls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: without_nulls(part) for key, part in value.items() if part is not None}
    return [without_nulls(part) for part in value] if isinstance(value, list | tuple) else value


def _cut(value: Any) -> Any:
    if isinstance(value, str):
        return value if len(value) <= 60 else f"{value[:20]}…{value[-39:]}"
    if isinstance(value, list | dict):
        return {"cut": f"{len(value)} {'items' if isinstance(value, list) else 'entries'}"}
    return value
