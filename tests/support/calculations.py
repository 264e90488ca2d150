"""Runs a calculation in the test's own process, with no queue."""

import contextlib
import pkgutil
from pathlib import Path

import pytest

from forebay.domain.arguments import parse

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


def shared(name):
    """A file of the public reference data, which is not part of the repository."""
    path = SHARED_DATA / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return path


class RecordingContext:
    cpus = 1
    may_use_idle_cpus = False

    def __init__(self, folder):
        self.folder = folder
        self.inputs = {}
        self.keeps_pictures = True
        self.unstored_inputs = set()
        self.published = []
        self.reports, self.lines, self.files, self.pictures = [], [], [], {}

    def progress(self, fraction, message=""):
        self.reports.append((fraction, message))

    def log(self, line):
        self.lines.append(line)

    def keep(self, file):
        self.files.append(file)

    def keep_partial(self, pattern):
        """Only a job has a partial result."""

    def publish(self, result, pictures=None):
        self.published.append(result)
        return True

    def picture(self, name, picture):
        self.pictures[name] = picture


def calculate(calculation, folder, **values):
    """The calculation's result, and the context that it was given."""
    context = RecordingContext(Path(folder))
    arguments = parse(calculation.arguments, {k: str(v) if isinstance(v, Path) else v for k, v in values.items()})
    with contextlib.chdir(folder):
        return pkgutil.resolve_name(calculation.function)(arguments, context), context
