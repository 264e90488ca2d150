"""Snapshots, generations and references: the rules that keep a caller off a stale object."""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from pathlib import Path

import attrs

from ..errors import Code, Failure


class Kind(StrEnum):
    CASE = "case"
    VIEW = "view"
    WELL = "well"


@attrs.frozen
class Item:
    """One object as observed. Addresses and ids are both reused, so neither proves identity alone."""

    kind: Kind
    address: int
    name: str = ""
    id: int | None = None
    path: str | None = None
    case_address: int | None = None  # The case that a view shows, if it shows one.


def _sorted(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(sorted(items, key=lambda item: (item.kind, item.id or 0, item.name, item.address)))


@attrs.frozen
class Snapshot:
    root: int
    items: tuple[Item, ...] = attrs.field(converter=_sorted)


@attrs.frozen
class Context:
    session_id: str
    connection_id: str
    generation: int


@attrs.frozen
class Reference:
    context: Context
    object_id: str


@attrs.frozen
class ProjectState:
    """A snapshot, and the references that were issued for it."""

    context: Context
    snapshot: Snapshot
    objects: Mapping[Reference, Item]
    last_saved_path: Path | None = None

    def require(self, context: Context) -> None:
        if context == self.context:
            return
        same = context.connection_id == self.context.connection_id
        cause = "The project has changed" if same else "The session has made a new connection"
        raise Failure(
            Code.STALE_REFERENCE,
            f"{cause} since this context or reference was issued. Inspect the project for current ones.",
        )

    def resolve(self, reference: Reference, kind: Kind | None = None) -> Item:
        self.require(reference.context)
        item = self.objects.get(reference)
        if item is None:
            raise Failure(
                Code.STALE_REFERENCE,
                "This reference was not issued for the current project. Inspect the project for current ones.",
            )
        if kind not in (None, item.kind):
            raise Failure(Code.INVALID_ARGUMENT, f"This reference names a {item.kind}. Give that of a {kind}.")
        return item

    def find(self, kind: Kind, id: int) -> Reference | None:
        return next((key for key, item in self.objects.items() if (item.kind, item.id) == (kind, id)), None)

    def case_of(self, view: Item) -> Item | None:
        cases = (item for item in self.snapshot.items if item.kind is Kind.CASE)
        return next((case for case in cases if case.address == view.case_address), None)


def issue(context: Context, snapshot: Snapshot, new_id: Callable[[], str]) -> ProjectState:
    return ProjectState(context, snapshot, {Reference(context, new_id()): item for item in snapshot.items})


def after_command(state: ProjectState, snapshot: Snapshot, new_id: Callable[[], str]) -> ProjectState:
    """A command may have replaced every object with one that looks the same, so nothing carries over."""
    return issue(attrs.evolve(state.context, generation=state.context.generation + 1), snapshot, new_id)


def after_observation(state: ProjectState, snapshot: Snapshot, new_id: Callable[[], str]) -> ProjectState:
    return state if snapshot == state.snapshot else after_command(state, snapshot, new_id)
