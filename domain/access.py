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
    """What a member may do in a project. Each role includes those before it."""

    VIEWER = "viewer"
    ANALYST = "analyst"
    EDITOR = "editor"
    LEAD = "lead"


class RoleTo:
    """The least role that each action takes."""

    READ = Role.VIEWER  # Jobs, saved data, investigations and sessions. Cancelling one's own job takes no more.
    CALCULATE_DIRECTLY = Role.VIEWER
    SUBMIT = Role.ANALYST
    PREVIEW = Role.ANALYST
    INVESTIGATE = Role.ANALYST
    CHANGE_SESSION = Role.ANALYST
    ADD_FILE = Role.ANALYST
    REPLACE_FILE = Role.EDITOR
    WRITE = Role.EDITOR
    APPROVE = Role.EDITOR
    OVERSEE = Role.LEAD  # To see, read and cancel the jobs of the project's other users.


def role_to_submit(*, writes: bool) -> Role:
    return RoleTo.WRITE if writes else RoleTo.SUBMIT


def role_to_store_file(*, overwrite: bool) -> Role:
    return RoleTo.REPLACE_FILE if overwrite else RoleTo.ADD_FILE


@attrs.frozen
class Caller:
    """A user, acting in one project."""

    user: str
    project: str


class _Named:
    """A record that belongs to no project, and is stored under its name."""

    name: str
    scope = EVERYWHERE

    @property
    def key(self) -> str:
        return self.name


@attrs.frozen
class Project(_Named):
    """A team's folder, jobs and saved data."""

    KIND: ClassVar[str] = "project"
    name: str
    folder: str | None = None  # Its members reach no file outside. None only for the personal project.
    database: str | None = None  # The encrypted address of a database of its own.


@attrs.frozen
class User(_Named):
    """A person, with a role in each project of which they are a member."""

    KIND: ClassVar[str] = "user"
    name: str
    roles: Mapping[str, Role]  # By project.


@attrs.frozen
class Token(_Named):
    """A bearer token for one user in one project. Only its hash is stored."""

    KIND: ClassVar[str] = "token"
    name: str  # The start of the digest, by which an administrator lists and revokes it.
    digest: str
    caller: Caller
    created_at: datetime
    expires_at: datetime | None


@attrs.frozen
class BrowserSession(_Named):
    """A browser that has signed in to the web page with a token. Only hashes are stored."""

    KIND: ClassVar[str] = "browser_session"
    name: str  # The digest of its cookie.
    token_digest: str
    expires_at: datetime


@attrs.frozen
class Pause(_Named):
    """The administrator's pause: while this record exists, no new job is admitted."""

    KIND: ClassVar[str] = "pause"
    name: str = "admission"


# Whoever starts Forebay without HTTP can open the store anyway, and so needs no membership.
PERSONAL = Project("personal")
LOCAL = Caller("local", PERSONAL.name)


@attrs.frozen
class Grant:
    """The outcome of a successful authorisation: the caller's project, and the role held there."""

    project: Project
    role: Role

    def allows(self, needed: Role) -> bool:
        return _includes(self.role, needed)

    @property
    def oversees(self) -> bool:
        return self.allows(RoleTo.OVERSEE)

    def reaches(self, caller: Caller, owner: Caller) -> bool:
        """Whether the caller may see, read and cancel a job of this owner."""
        return owner == caller or (self.oversees and owner.project == caller.project)


def grant(caller: Caller, user: User | None, project: Project | None, needed: Role) -> Grant:
    """Authorise a caller, given the stored records of the user and the project."""
    role = user.roles.get(caller.project) if user else None
    if project is None or role is None:
        raise Failure(
            Code.FORBIDDEN,
            f"{caller.user} is not a member of project {caller.project}. Ask its administrator.",
        )
    check_role(caller, role, needed)
    return Grant(project, role)


def _includes(role: Role, other: Role) -> bool:
    ranks = list(Role)
    return ranks.index(role) >= ranks.index(other)


def check_role(caller: Caller, role: Role, needed: Role) -> None:
    if not _includes(role, needed):
        raise Failure(
            Code.FORBIDDEN,
            f"This needs the {needed} role in project {caller.project}, and {caller.user} has the {role} role. "
            "Ask its administrator.",
        )


def check_project_name(name: str) -> None:
    """Refuse a name that cannot be part of a job folder's name, or an item of a comma-separated setting."""
    if name == PERSONAL.name or not re.fullmatch(r"\w[\w.-]{0,49}", name):
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"{name!r} cannot name a project. Use up to 50 letters, digits, dots, dashes and underscores; "
            f"{PERSONAL.name!r} is taken.",
        )
