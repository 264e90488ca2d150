from datetime import timedelta

import pytest

from forebay.domain.access import EVERYWHERE, BrowserSession, Role
from forebay.domain.errors import Code
from forebay.domain.services.browser_sessions import LIFETIME, BrowserSessions
from support.failures import fails
from support.values import ADA


@pytest.fixture
def sessions(world):
    world.accounts.issue_token(ADA, "token", None)
    made = BrowserSessions(world.accounts)
    made.start("token", "cookie")
    return made


def test_a_cookie_and_a_token_do_not_stand_for_each_other(world, sessions):
    assert sessions.caller("cookie") == ADA
    assert sessions.caller("token") is None
    assert world.accounts.authenticate("cookie") is None
    with fails(Code.FORBIDDEN):
        sessions.start("cookie", "another")


def test_a_cookie_ends_with_its_token(world, sessions):
    world.accounts.issue_token(ADA, "brief", timedelta(seconds=5))
    sessions.start("brief", "second")
    world.wait(5)
    assert (sessions.caller("cookie"), sessions.caller("second")) == (ADA, None)
    for token in world.accounts.tokens():
        world.accounts.revoke_token(token.name)
    assert sessions.caller("cookie") is None


def test_a_new_membership_does_not_revive_a_cookie(world, sessions):
    world.accounts.set_role(ADA, None)
    with fails(Code.FORBIDDEN):
        sessions.start("token", "second")
    world.accounts.set_role(ADA, Role.EDITOR)
    assert sessions.caller("cookie") is None


def test_sessions_end_on_request_or_by_age_and_do_not_pile_up(world, sessions):
    world.wait(LIFETIME.total_seconds())
    assert sessions.caller("cookie") is None
    sessions.start("token", "second")
    sessions.end("second")
    assert sessions.caller("second") is None
    with world.main.transaction() as tx:
        assert tx.records(BrowserSession, EVERYWHERE) == []
