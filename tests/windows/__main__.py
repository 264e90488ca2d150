"""Runs tests with Windows Python under Wine, beside a team server and a PostgreSQL that run on Linux.

Arguments go to pytest, in place of the usual choice of tests.
"""

import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from support import wine
from support.postgres import Cluster
from support.site import Site

TESTS = ["tests/windows", "tests/contract", "tests/domain", "tests/water"]


def main(arguments):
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
        chosen = arguments or ["--numprocesses", "2", *TESTS]
        return wine.run(wine.PYTHON, "-m", "pytest", "-p", "no:cacheprovider", *chosen, **variables)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
