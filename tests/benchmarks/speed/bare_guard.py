"""The floor for stopping a job: a subreaper that kills its descendants when its input closes."""

import ctypes
import os
import sys
from contextlib import suppress

import psutil
from benchmarks.speed.work import work

ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
if os.fork() == 0:
    os.setsid()
    work("spin", sys.argv[1])
    os._exit(0)
sys.stdin.read()
with suppress(ChildProcessError):
    while True:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        os.wait()
