"""`make bench`, or `make bench ARGS="queues reads"` for some studies. Run it on an idle machine."""

import os
import sys
from contextlib import closing

from benchmarks.speed import faults, history, protocol, queues, simulations

from support.postgres import Cluster

STUDIES = {
    "queues": queues.study,
    "stopping": faults.stopping,
    "simulations": simulations.study,
    "reads": protocol.reads,
    "start": protocol.start,
    "history": history.study,
    "idle": queues.idle,
    "crowd": protocol.crowd,
    "faults": faults.table,
}

if unknown := set(sys.argv[1:]) - set(STUDIES):
    sys.exit(f"There is no study {', '.join(unknown)}. There are: {', '.join(STUDIES)}.")
with closing(Cluster()) as postgres:
    for name in sys.argv[1:] or STUDIES:
        print(f"\n{name} (load {os.getloadavg()[0]:.1f})", flush=True)
        for row in STUDIES[name](postgres):
            print(f"  {row}", flush=True)
