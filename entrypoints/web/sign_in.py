"""Who a browser is, and the proof that a change comes from our own page.

Signing in makes a random key. The page keeps it in its own storage and sends it with each change, and the cookie is
its hash. A browser sends cookies to every port of a host, but it keeps storage apart by port, so a server on another
port that sees the cookie still cannot approve or cancel anything.
"""

import secrets
import threading
from typing import Protocol
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ...domain.access import LOCAL, Caller
from ...domain.errors import Code, Failure
from ...domain.services.accounts import digest_of
from ...domain.services.browser_sessions import LIFETIME

KEY_HEADER = "Forebay-Key"


class Sessions(Protocol):
    """The browsers that are signed in. A team server has `BrowserSessions`, and `forebay ui` has `LinkSessions`."""

    def start(self, secret: str, cookie: str, /) -> None:
        """Let a cookie in. Raises `Failure` unless the secret allows that."""

    def caller(self, cookie: str) -> Caller | None: ...

    def end(self, cookie: str) -> None: ...


class LinkSessions:
    """Signs in the local user by links that work once. It keeps all in memory, where no tool can read it."""

    def __init__(self) -> None:
        self._codes: set[str] = set()  # Both sets hold digests, so a look-up's time tells nothing.
        self._cookies: set[str] = set()
        self._lock = threading.Lock()

    def new_code(self) -> str:
        """The code of a new link. Any link before it stops working."""
        code = secrets.token_urlsafe(24)
        with self._lock:
            self._codes = {digest_of(code)}
        return code

    def start(self, secret: str, cookie: str, /) -> None:
        with self._lock:
            if digest_of(secret) not in self._codes:
                raise Failure(Code.FORBIDDEN, "That link has been used, or a newer one has replaced it.")
            self._codes.clear()
            self._cookies.add(digest_of(cookie))

    def caller(self, cookie: str) -> Caller | None:
        return LOCAL if digest_of(cookie) in self._cookies else None

    def end(self, cookie: str) -> None:
        self._cookies.discard(digest_of(cookie))


def cookie_of(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def session_name(request: Request) -> str:
    """It tells one signing in from the next, and lets nobody in."""
    return digest_of(f"name of {cookie_of(request)}")[:16]


def sign_in(sessions: Sessions, request: Request, secret: str, base: str, destination: str) -> Response:
    """Set the cookie, and hand the page its key in the fragment of its address, which is never sent anywhere."""
    key = secrets.token_urlsafe(32)
    sessions.start(secret, digest_of(key))
    response = RedirectResponse(f"{destination}#key={key}", 303)
    # Behind a proxy, only the browser knows that it speaks TLS.
    is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    lifetime_s = int(LIFETIME.total_seconds())
    name = _cookie_name(request)
    response.set_cookie(name, digest_of(key), lifetime_s, path=base, secure=is_secure, httponly=True, samesite="lax")
    return response


def sign_out(sessions: Sessions, request: Request, base: str) -> Response:
    sessions.end(cookie_of(request))
    response = Response(status_code=204)
    response.delete_cookie(_cookie_name(request), path=base)
    return response


def check_origin(request: Request) -> None:
    """Refuse a request that a browser has sent for another site, or for another port of this one."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    is_own = site == "same-origin" if site else origin is None or urlsplit(origin).netloc == request.headers.get("host")
    if not is_own:
        raise Failure(Code.FORBIDDEN, "Only Forebay's own page can ask for that.")


def check_key(request: Request) -> None:
    expected = cookie_of(request).encode()
    if not secrets.compare_digest(digest_of(request.headers.get(KEY_HEADER, "")).encode(), expected):
        raise Failure(Code.FORBIDDEN, "This browser has lost its key for changes. Sign out, and sign in again.")


def _cookie_name(request: Request) -> str:
    """Two servers on one machine must not overwrite each other's cookie."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"forebay-{port}" if port.isdecimal() else "forebay"
