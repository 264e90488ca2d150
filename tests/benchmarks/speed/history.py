"""Submit, claim and list, with a thousand finished jobs in the store and with a million."""

import time
from statistics import median

from benchmarks.speed.rig import Row, fresh_site

from forebay.domain.access import LOCAL, PERSONAL
from forebay.domain.jobs.job import Limits, Request, Status
from forebay.domain.services.jobs import Submission
from forebay.domain.services.worker.slots import Slots

# Copies of the one finished job, each with an id and an operation id of its own.
_COPIES = """
INSERT INTO jobs (id, project, submitter, operation_id, fingerprint, status, due_at, body)
WITH RECURSIVE numbers (n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})
SELECT 'copy' || n, project, submitter, 'copy' || n, fingerprint, status, due_at, body
FROM numbers, jobs WHERE id = '{id}'
"""


def copy_job(app, job_id, count, after=0):
    for first in range(after, count, 20_000):
        with app.stores.main.transaction() as tx:
            tx._write(_COPIES.format(first=first + 1, last=min(first + 20_000, count), id=job_id))


def study(postgres):
    for store, server in (("PostgreSQL", postgres), ("SQLite", None)):
        took = {}
        for count in (1000, 10**6):
            with fresh_site(server) as site:
                took[count] = _measure(site, count)
        for name, value in took[10**6].items():
            yield Row(
                f"{name} with a million jobs, {store}", value, "ms", "with a thousand", took[1000][name], at_most=2
            )


def _measure(site, count):
    worker = site.worker()
    model = site.local_client().run("work", kind="nothing", path=site.root / "starts")
    worker.terminate()
    worker.wait()
    site.set(concurrency=1000, max_open_jobs=1000)
    app = site.app()
    copy_job(app, model, count)
    supervision = app.stores.main.supervision()
    supervisor, numbers = app.supervisor(supervision, Slots(app.settings.slots(), lambda: None)), iter(range(1000))
    supervisor.maintain(PERSONAL, None)
    request, limits = Request(tool="work", arguments={}), Limits(3600, 3600, 3600)
    steps = {
        "Submit": lambda: app.jobs.submit(
            LOCAL, Submission(request=request, limits=limits, operation_id=f"new{next(numbers)}"), None
        ),
        "Claim": lambda: supervisor.claim().job,
        "List": lambda: app.jobs.list(LOCAL, None, 20, 0),
        "List by status": lambda: app.jobs.list(LOCAL, Status.SUCCEEDED, 20, 0),
    }
    took = {name: [] for name in steps}
    for _ in range(80):
        for name, step in steps.items():
            began = time.perf_counter()
            step()
            took[name].append((time.perf_counter() - began) * 1000)
    supervision.release()
    return {name: median(times) for name, times in took.items()}
