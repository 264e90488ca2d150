"""How quickly Forebay stops a job, and what each queue does under four faults. Needs Linux."""

import os
import select
import subprocess
import sys
import time
from statistics import median

import psutil
from benchmarks.speed.rig import PEERS, Rig, Row

from support.waiting import alive, until

_SETTLE_S = 2


def _until_gone_ms(start, deed):
    handles = [os.pidfd_open(pid) for pid in (start.pid, start.child)]
    began = time.perf_counter()
    deed()
    for handle in handles:
        select.select([handle], [], [])
        os.close(handle)
    return (time.perf_counter() - began) * 1000


def stopping(postgres):
    bare, cancelled, orphaned = [], [], []
    with Rig("forebay", postgres) as rig:
        for _ in range(7):
            before = len(rig.starts())
            command = [sys.executable, "-m", "benchmarks.speed.bare_guard", rig.record]
            with subprocess.Popen(command, env=rig.site.environment, stdin=subprocess.PIPE) as guard:
                bare.append(_until_gone_ms(until(lambda n=before: rig.starts()[n:])[0], guard.stdin.close))
            (worker,) = rig.workers()
            for _ in range(3):
                _, job, start = rig.started("spin")
                cancelled.append(_until_gone_ms(start, lambda job=job: rig.ask("cancel", job)))
            orphaned.append(_until_gone_ms(rig.started("spin")[2], worker.kill))
    yield Row("Cancel to all processes gone", median(cancelled), "ms", "the bare guard", median(bare), at_most=10)
    yield Row("SIGKILL of the worker to all gone", median(orphaned), "ms", "the bare guard", median(bare), at_most=10)


def table(postgres):
    for name in ("forebay", *PEERS):
        for fault in (_cancel, _killed_worker, _crash, _reused_key):
            with Rig(name, postgres) as rig:
                yield f"{name}, {fault.__name__[1:].replace('_', ' ')}: {fault(rig)}"


def _left(start):
    there = {
        what: psutil.pid_exists(pid) and alive(psutil.Process(pid))
        for what, pid in (("job", start.pid), ("child", start.child))
    }
    return f"{' and '.join(what for what in there if there[what]) or 'nothing'} left running"


def _cancel(rig):
    rig.workers()
    _, job, start = rig.started("spin")
    rig.ask("cancel", job)
    time.sleep(_SETTLE_S)
    seen = f"after {_SETTLE_S} s {rig.status(job)}, {_left(start)}"
    time.sleep(0 if "nothing" in seen else 5)
    return f"{seen}; in the end {rig.status(job)}"


def _killed_worker(rig):
    workers = rig.workers()
    _, job, start = rig.started("spin")
    for worker in workers:
        worker.kill()
    time.sleep(_SETTLE_S)
    left = _left(start)
    rig.workers()
    deadline = time.monotonic() + 36  # Past the 30 s leases.
    while time.monotonic() < deadline and len(rig.starts()) == 1:
        time.sleep(1)
    return f"{left}; 36 s after a restart {rig.status(job)}, started {len(rig.starts())} times"


def _crash(rig):
    workers = rig.workers()
    _, job, _ = rig.started("crash")
    time.sleep(_SETTLE_S)
    return f"the worker {'lives' if all(map(alive, workers)) else 'dies'}; {rig.status(job)}"


def _reused_key(rig):
    rig.submit("first", "key")
    queued = rig.submit("second", "key")[1]
    rig.workers()
    until(rig.starts)
    time.sleep(_SETTLE_S)
    ended = rig.submit("third", "key")[1]
    time.sleep(_SETTLE_S)
    fates = ["refused" if isinstance(value, dict) else "accepted" for value in (queued, ended)]
    return f"{fates[0]} while queued, {fates[1]} after the end; ran {[start.kind for start in rig.starts()]}"
