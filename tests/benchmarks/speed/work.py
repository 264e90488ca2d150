"""The job that every queue is given. It needs only the standard library."""

import os
import subprocess
import time


def work(kind, path):
    """Leaves a line in `path`: when it started, its pid and, for "spin", its child's."""
    began = time.monotonic()
    child = subprocess.Popen(["sleep", "300"]).pid if kind == "spin" else 0
    with open(path, "a") as record:  # noqa: PTH123
        record.write(f"{began} {os.getpid()} {child} {kind}\n")
    if kind == "crash":
        os.abort()
    while kind == "spin" and time.monotonic() < began + 6:  # It never checks for cancellation.
        time.sleep(0.01)
