"""Lets the pages of the origins in ALLOWED_ORIGINS call the server from a browser."""

import re
from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp


def with_cors(application: ASGIApp, origins: Sequence[str]) -> ASGIApp:
    """A preflight carries no token, so this goes outside the authentication. No other origin may send cookies."""
    if not origins:
        return application
    # As in the check of the Origin header, a port of * stands for any port.
    patterns = [re.escape(origin).replace(r":\*", r":\d+") for origin in origins]
    return CORSMiddleware(
        application,
        allow_origin_regex="|".join(patterns),
        allow_methods=["GET", "POST", "PUT", "DELETE"],
        allow_headers=["*"],
        expose_headers=["WWW-Authenticate", "Retry-After", "Content-Disposition", "Content-Range", "Forebay-File-Name"],
    )
