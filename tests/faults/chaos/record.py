"""The outside record: a file in which jobs note their starts and processes, and which Forebay never reads."""

import os
import signal
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import attrs
import psutil

from support.waiting import alive

DECLARATION = f'[calculations.traced]\nfunction = "{__name__}:traced"\n'


@attrs.frozen
class Traced:
    record: str
    name: str
    seconds: float = 0.0
    daemon: str = "none"  # "obey" or "ignore": a descendant that leaves the group, and what it does on SIGTERM.


def traced(arguments: Traced, context):
    """Note the start, take some time and return the name."""
    record = Record(Path(arguments.record))
    record.note("start", arguments.name, os.getpid())
    record.note("guard", arguments.name, os.getppid())
    if arguments.daemon != "none":
        if (daemon := os.fork()) == 0:
            os.setsid()
            signal.signal(signal.SIGTERM, signal.SIG_IGN if arguments.daemon == "ignore" else signal.SIG_DFL)
            record.note("daemon", arguments.name, os.getpid())
            time.sleep(3600)
            os._exit(0)
        record.note("daemon", arguments.name, daemon)  # Either of the two may be killed before it writes.
    context.log(arguments.name)
    time.sleep(arguments.seconds)
    record.note("end", arguments.name, os.getpid())
    return {"summary": {"name": arguments.name}}


@attrs.frozen
class Record:
    file: Path

    def note(self, kind, name, pid):
        with self.file.open("a") as stream:
            stream.write(f"{kind} {name} {pid} {_born(pid)}\n")

    def entries(self, *kinds, name=None):
        """By job name, the (pid, start marker) of each line of those kinds."""
        found = defaultdict(list)
        lines = self.file.read_text().split("\n")[:-1] if self.file.exists() else []
        for kind, owner, pid, born in (line.split() for line in lines if name is None or name in line):
            if kind in kinds and name in (None, owner):
                found[owner].append((int(pid), born))
        return found

    def living(self, *kinds, name=None):
        processes = []
        for pid, born in {entry for entries in self.entries(*kinds, name=name).values() for entry in entries}:
            with suppress(psutil.NoSuchProcess):
                if _born(pid) == born and alive(process := psutil.Process(pid)):
                    processes.append(process)
        return processes


def _born(pid):
    return f"{psutil.Process(pid).create_time() - psutil.boot_time():.2f}"
