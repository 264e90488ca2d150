"""`make bench`, or `make bench ARGS="queues reads"` for some studies. Run it on an idle machine.

Names of tools, transports and sizes narrow the study `tools`: `make bench ARGS="tools describe_network stdio small"`.
"""

import os
import sys
import time
from contextlib import closing

from benchmarks.speed import (
    faults,
    files,
    history,
    protocol,
    questions,
    queues,
    reservoirs,
    scans,
    simulations,
    sweeps,
    tools,
    web,
)

from support.postgres import Cluster

STUDIES = {
    "tools": lambda postgres: tools.study(postgres, *narrowing),
    "queues": queues.study,
    "stopping": faults.stopping,
    "simulations": simulations.study,
    "reservoirs": reservoirs.study,
    "questions": questions.study,
    "sweeps": sweeps.study,
    "fire_flow": scans.fire_flow,
    "criticality": scans.criticality,
    "files": files.study,
    "reads": protocol.reads,
    "start": protocol.start,
    "history": history.study,
    "web": web.study,
    "idle": queues.idle,
    "crowd": protocol.crowd,
    "faults": faults.table,
}

chosen = [word for word in sys.argv[1:] if word in STUDIES]
narrowing = [word for word in sys.argv[1:] if word not in STUDIES]
if narrowing and "tools" not in chosen:
    sys.exit(f"There is no study {', '.join(narrowing)}. There are: {', '.join(STUDIES)}.")
with closing(Cluster()) as postgres:
    for name in chosen or STUDIES:
        print(f"\n{name} (load {os.getloadavg()[0]:.1f})", flush=True)
        began = time.monotonic()
        for row in STUDIES[name](postgres):
            print(f"  {row}", flush=True)
        print(f"  ({time.monotonic() - began:.0f} s)")
