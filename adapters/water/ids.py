"""The refusal of an id that the network does not have."""

import difflib
from collections.abc import Iterable

from ...domain.errors import Code, Failure


def unknown_id(kind: str, name: str, known: Iterable[str], other_kind: str = "") -> Failure:
    if not name.strip():
        return Failure(Code.INVALID_ARGUMENT, f"The {kind}'s id is empty. describe_network lists the ids.")
    spellings = {item.casefold(): item for item in known}
    wanted = name.strip().casefold()[:80]
    near = [item for item in spellings if item.endswith(wanted) and not item[: -len(wanted)][-1:].isdigit()]
    near = list(dict.fromkeys(sorted(near, key=len)[:2] + difflib.get_close_matches(wanted, spellings, 5)))
    message = f"The network has no {kind} {name[:80]!r}"
    message += f", though a {other_kind} has that id." if other_kind else "."
    if near:
        message += f" Near matches: {', '.join(spellings[item] for item in near[:5])}."
    return Failure(Code.INVALID_ARGUMENT, f"{message} describe_network lists the ids.")
