"""Projects, users and tokens."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING

import attrs

from .. import access
from ..access import EVERYWHERE, LOCAL, PERSONAL, Caller, Grant, Pause, Project, Role, RoleTo, Token, User
from ..errors import Code, Failure, Unavailable
from ..jobs.job import Selection
from .file_storage import FileStorage

if TYPE_CHECKING:
    from ...ports.store import Store, Stores, Transaction

_TOKEN_NAME_LENGTH = 12


@attrs.frozen
class Accounts:
    """Projects, their members and their tokens, and the check of who may do what."""

    stores: Stores

    def authorise(self, caller: Caller, needed: Role) -> Grant:
        """Raise FORBIDDEN unless the caller has the role in the caller's project."""
        if caller == LOCAL:
            return Grant(PERSONAL, Role.EDITOR)
        with self.stores.main.transaction() as tx:
            user = tx.record(User, EVERYWHERE, caller.user)
            return access.grant(caller, user, tx.record(Project, EVERYWHERE, caller.project), needed)

    def store_for(self, caller: Caller, needed: Role) -> Store:
        """The store of the caller's project, if the caller has the role there."""
        return self.stores.of(self.authorise(caller, needed).project)

    def storage(self, store: Store, project: str) -> FileStorage:
        """The files of a project whose store has been found already."""
        return FileStorage(store, self.stores.folder, project)

    def authenticate(self, secret: str) -> Caller | None:
        """Whose token this is, or None if it is unknown, revoked or expired."""
        with self.stores.main.transaction() as tx:
            token = live_token(tx, digest_of(secret))
        return token.caller if token else None

    def projects(self) -> list[Project]:
        with self.stores.main.transaction() as tx:
            return [PERSONAL, *tx.records(Project, EVERYWHERE)]

    def project(self, name: str) -> Project:
        """A project that is known to exist, such as a job's."""
        if name == PERSONAL.name:
            return PERSONAL
        with self.stores.main.transaction() as tx:
            project = tx.record(Project, EVERYWHERE, name)
        assert project, "no project is ever removed"
        return project

    def add_project(self, project: Project) -> None:
        access.check_project_name(project.name)
        with self.stores.main.transaction() as tx:
            tx.lock_project(EVERYWHERE)
            if tx.record(Project, EVERYWHERE, project.name):
                raise Failure(Code.INVALID_ARGUMENT, f"Project {project.name} exists already. Choose another name.")
            tx.put(project)

    def reseal_addresses(self, reseal: Callable[[str], str]) -> int:
        """Encrypt the address of every project database anew, all or none. Returns how many there are."""
        resealed = {project.database: reseal(project.database) for project in self.projects() if project.database}
        with self.stores.main.transaction() as tx:
            tx.lock_project(EVERYWHERE)
            for project in tx.records(Project, EVERYWHERE):
                if project.database in resealed:
                    tx.put(attrs.evolve(project, database=resealed[project.database]))
        return len(resealed)

    def change_address(self, name: str, sealed: str, store: Store, force: bool) -> None:
        """Give a project's own database a new address, which leads to `store`."""
        project = next((project for project in self.projects() if project.name == name), None)
        if project is None or project.database is None:
            raise Failure(Code.NOT_FOUND, f"There is no project {name} with a database of its own.")
        store.check_schema()
        if not (force or self._holds_jobs_of(store, project)):
            raise Failure(
                Code.INVALID_ARGUMENT,
                f"That database lacks the latest jobs of project {name}, so a retry could run one of them again. "
                "Check the address. If the project has no jobs, or you mean to go back to a backup, add --force.",
            )
        with self.stores.main.transaction() as tx:
            tx.lock_project(EVERYWHERE)
            tx.put(attrs.evolve(project, database=sealed))

    def _holds_jobs_of(self, store: Store, project: Project) -> bool:
        """Whether a store has the project's newest job or, if the old address no longer works, any of its jobs."""
        try:
            with self.stores.of(project).transaction() as tx:
                newest = tx.jobs(Selection(project.name), 1)
        except Unavailable:
            with store.transaction() as tx:
                return tx.count(Selection(project.name), 1) > 0
        with store.transaction() as tx:
            return all(tx.job(job.id) for job in newest)

    def set_role(self, caller: Caller, role: Role | None) -> None:
        """Give a user a role in a project, or with None end the membership.

        A new membership begins with no tokens, so those of one that has ended never work again.
        """
        with self.stores.main.transaction() as tx:
            tx.lock_project(EVERYWHERE)
            if tx.record(Project, EVERYWHERE, caller.project) is None:
                raise Failure(Code.NOT_FOUND, f"There is no project {caller.project}. Add it first.")
            user = tx.record(User, EVERYWHERE, caller.user)
            roles = dict(user.roles) if user else {}
            if role and caller.project not in roles:
                for token in tx.records(Token, EVERYWHERE):
                    if token.caller == caller:
                        tx.delete(token)
            if role:
                roles[caller.project] = role
            elif not roles.pop(caller.project, None):
                raise Failure(Code.NOT_FOUND, f"{caller.user} is not a member of project {caller.project}.")
            tx.put(User(caller.user, roles))

    def users(self) -> list[User]:
        with self.stores.main.transaction() as tx:
            return tx.records(User, EVERYWHERE)

    def issue_token(self, caller: Caller, secret: str, lifetime: timedelta | None) -> None:
        if self.authorise(caller, RoleTo.READ).project == PERSONAL:
            raise Failure(Code.FORBIDDEN, "The personal project reaches every file, so it has no tokens.")
        digest = digest_of(secret)
        with self.stores.main.transaction() as tx:
            now = tx.now()
            expires_at = None if lifetime is None else now + lifetime
            tx.put(Token(digest[:_TOKEN_NAME_LENGTH], digest, caller, now, expires_at))

    def tokens(self) -> list[Token]:
        with self.stores.main.transaction() as tx:
            return tx.records(Token, EVERYWHERE)

    def revoke_token(self, name: str) -> None:
        with self.stores.main.transaction() as tx:
            token = tx.record(Token, EVERYWHERE, name)
            if token is None:
                raise Failure(Code.NOT_FOUND, "There is no token of that id. `forebay admin tokens` lists them.")
            tx.delete(token)

    def set_paused(self, paused: bool) -> None:
        with self.stores.main.transaction() as tx:
            if paused:
                tx.put(Pause())
            else:
                tx.delete(Pause())

    def paused(self) -> bool:
        with self.stores.main.transaction() as tx:
            return tx.record(Pause, EVERYWHERE, Pause().key) is not None


def live_token(tx: Transaction, digest: str) -> Token | None:
    """The token with this digest, unless it is revoked or has expired."""
    token = tx.record(Token, EVERYWHERE, digest[:_TOKEN_NAME_LENGTH])
    if token is None or token.digest != digest or (token.expires_at and token.expires_at <= tx.now()):
        return None
    return token


def digest_of(secret: str) -> str:
    # Tokens are long and random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
