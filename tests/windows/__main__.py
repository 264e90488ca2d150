"""Runs the tests that are for Windows. On Linux it does so under Wine, beside a team server and a PostgreSQL.

Arguments go to pytest, in place of the usual choice of tests.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from support import wine
from support.platforms import WINDOWS
from support.postgres import Cluster
from support.site import Site

TESTS = ["tests/windows", "tests/contract", "tests/domain", "tests/water"]


def main(arguments):
    pytest = ["-m", "pytest", "-p", "no:cacheprovider", *(arguments or ["--numprocesses", "2", *TESTS])]
    if not WINDOWS:
        return under_wine(pytest)
    print(f"The tests for Windows are {', '.join(TESTS)}. The others need Linux, and are skipped.", flush=True)
    return subprocess.call([sys.executable, *pytest])


def under_wine(pytest):
    if lacking := wine.missing():
        print(f"The Windows tests are skipped: they need {lacking}.")
        return int(os.environ.get("CI") == "true")
    with (
        closing(Cluster()) as postgres,
        tempfile.TemporaryDirectory() as root,
        Site(Path(root), postgres.create_database()) as team,
        wine.running(),
    ):
        team.set(poll_seconds=2)
        variables = {
            "FOREBAY_TEST_DATABASE_URL": postgres.url,
            "FOREBAY_TEST_TEAM_TOKEN": team.member(),
            "FOREBAY_TEST_TEAM_URL": team.http().url,
            "OPENBLAS_NUM_THREADS": "1",
        }
        team.worker()
        return wine.run(wine.PYTHON, *pytest, **variables)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
