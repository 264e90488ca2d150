"""Which rips goes with which ResInsight: they must be of the same year and month."""

import re
import subprocess
import sys
from importlib.metadata import version

from ...domain.errors import Code, Failure
from ..system.children import as_typed

OLDEST = (2024, 12)

Release = tuple[int, int]


def installed_rips() -> Release:
    year, month, *_ = version("rips").split(".")
    return int(year), int(month)


def check_match(application: Release, client: Release, described: str) -> None:
    """Raise VERSION_MISMATCH, with the command that mends it. `described` names the application and its version."""
    if application == client:
        return
    year, month = application
    if application < OLDEST:
        remedy = f"Forebay needs ResInsight {OLDEST[0]}.{OLDEST[1]:02} or later."
    else:
        remedy = f'Run `{as_typed([sys.executable])} -m pip install "rips=={year}.{month}.*"`, and restart Forebay.'
    message = f"{described}, and the installed rips speaks {client[0]}.{client[1]:02}. {remedy}"
    raise Failure(Code.VERSION_MISMATCH, message)


def check_program(program: str, timeout_s: float) -> str:
    """Ask an executable for its version, without opening a window, and return it if the installed rips matches."""
    try:
        done = subprocess.run(
            [program, "--console", "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout_s,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(Code.LAUNCH_FAILED, f"{program} does not tell its version: {error}.") from None
    found = re.search(r"^(20\d\d)\.(\d\d)\.\S+", done.stdout.decode(errors="replace"), re.MULTILINE)
    if found is None:
        said = (done.stdout + done.stderr).decode(errors="replace").strip()[-300:]
        raise Failure(Code.LAUNCH_FAILED, f"{program} does not tell its version. It says: {said or 'nothing.'}")
    check_match((int(found[1]), int(found[2])), installed_rips(), f"{program} is version {found[0]}")
    return found[0]
