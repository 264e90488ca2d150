"""The browsers that have signed in to a team server. They are stored, so that every process of it knows them."""

from datetime import timedelta

import attrs

from ..access import EVERYWHERE, BrowserSession, Caller, RoleTo
from ..errors import Code, Failure
from .accounts import Accounts, digest_of, live_token

LIFETIME = timedelta(days=14)


@attrs.frozen
class BrowserSessions:
    """Exchanges a token for a cookie, which works for no longer than the token and its user's membership."""

    accounts: Accounts

    def start(self, token_secret: str, cookie: str) -> None:
        """Raises `Failure` unless the token is a member's."""
        caller = self.accounts.authenticate(token_secret)
        if caller is None:
            raise Failure(Code.FORBIDDEN, "That token is wrong, expired or revoked.")
        self.accounts.authorise(caller, RoleTo.READ)
        with self.accounts.stores.main.transaction() as tx:
            tx.lock_project(EVERYWHERE)
            now = tx.now()
            for old in tx.records(BrowserSession, EVERYWHERE):
                if old.expires_at <= now:
                    tx.delete(old)
            tx.put(BrowserSession(digest_of(cookie), digest_of(token_secret), now + LIFETIME))

    def caller(self, cookie: str) -> Caller | None:
        """Whose cookie this is, while its token lasts. What they may do is checked afresh, as for any call."""
        with self.accounts.stores.main.transaction() as tx:
            session = tx.record(BrowserSession, EVERYWHERE, digest_of(cookie))
            if session is None or session.expires_at <= tx.now():
                return None
            token = live_token(tx, session.token_digest)
        return token.caller if token else None

    def end(self, cookie: str) -> None:
        with self.accounts.stores.main.transaction() as tx:
            tx.lock_project(EVERYWHERE)
            if session := tx.record(BrowserSession, EVERYWHERE, digest_of(cookie)):
                tx.delete(session)
