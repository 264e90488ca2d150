"""That job as a Forebay calculation."""

import attrs
from benchmarks.speed.work import work


@attrs.frozen
class Work:
    kind: str
    path: str


def run(arguments: Work, context):
    work(arguments.kind, arguments.path)
    return {}
