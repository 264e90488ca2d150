"""This machine's own clock."""

import socket
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from ...domain.clock import Uptime

if sys.platform == "win32":
    from . import windows

    awake_s = windows.awake_s  # There the monotonic clock counts sleep.
else:
    awake_s = time.monotonic  # It is the same in every process, and does not count sleep.


def uptime() -> Uptime:
    return Uptime(socket.gethostname(), _boot(), awake_s())


@cache
def _boot() -> str:
    """The time of the boot would not do as its name, because it moves whenever the clock is set."""
    if sys.platform == "win32":
        return windows.boot_name()
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
