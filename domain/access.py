"""Who may do what. These records live in the main store and are read afresh for every decision."""

import re
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import ClassVar

import attrs

from .errors import Code, Failure

EVERYWHERE = ""  # The scope of records that belong to no project.


class Role(StrEnum):
    """Each role includes those before it."""

    VIEWER = "viewer"
    ANALYST = "analyst"
    EDITOR = "editor"


@attrs.frozen
class Caller:
    user: str
    project: str


class _Named:
    name: str
    scope = EVERYWHERE

    @property
    def key(self) -> str:
        return self.name


@attrs.frozen
class Project(_Named):
    KIND: ClassVar[str] = "project"
    name: str
    folder: str | None = None  # Its members reach no file outside. None only for the personal project.
    database: str | None = None  # The encrypted address of a database of its own.


@attrs.frozen
class User(_Named):
    KIND: ClassVar[str] = "user"
    name: str
    roles: Mapping[str, Role]  # By project.


@attrs.frozen
class Token(_Named):
    KIND: ClassVar[str] = "token"
    name: str  # The start of the digest, by which an administrator lists and revokes it.
    digest: str
    caller: Caller
    created_at: datetime
    expires_at: datetime | None


@attrs.frozen
class Pause(_Named):
    """While this record exists, no new job is admitted."""

    KIND: ClassVar[str] = "pause"
    name: str = "admission"


# Whoever starts Forebay without HTTP can open the store anyway, and so needs no membership.
PERSONAL = Project("personal")
LOCAL = Caller("local", PERSONAL.name)


@attrs.frozen
class Grant:
    project: Project
    role: Role


def grant(caller: Caller, user: User | None, project: Project | None, needed: Role) -> Grant:
    role = user.roles.get(caller.project) if user else None
    if project is None or role is None:
        raise Failure(
            Code.FORBIDDEN,
            f"{caller.user} is not a member of project {caller.project}. Ask its administrator.",
        )
    if list(Role).index(role) < list(Role).index(needed):
        raise Failure(
            Code.FORBIDDEN,
            f"This needs the {needed} role in project {project.name}, and {caller.user} has the {role} role. "
            "Ask its administrator.",
        )
    return Grant(project, role)


def check_project_name(name: str) -> None:
    """A project's name is part of its job folders' names, and an item of comma-separated settings."""
    if name == PERSONAL.name or not re.fullmatch(r"\w[\w.-]{0,49}", name):
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"{name!r} cannot name a project. Use up to 50 letters, digits, dots, dashes and underscores; "
            f"{PERSONAL.name!r} is taken.",
        )
