"""Starts the stand-in for ResInsight, or the real one that FOREBAY_TEST_RESINSIGHT names."""

import contextlib
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.platforms import WINDOWS
from support.waiting import until

REAL = os.environ.get("FOREBAY_TEST_RESINSIGHT")
STANDIN = Path(__file__).with_name("resinsight_standin.py")

standin_only = pytest.mark.skipif(bool(REAL), reason="needs a fault that only the stand-in can show")


def running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def launch(sessions):
    return sessions.launch(sessions.create("study").session_id).state


def project_of_wells(names):
    """The text of a project file with a designed well of each name."""
    wells = "".join(f"<ModeledWellPath><Name>{name}</Name></ModeledWellPath>" for name in names)
    for tag in ("WellPaths", "WellPaths", "WellPathCollection", "ResInsightOilField", "OilFields", "ResInsightProject"):
        wells = f"<{tag}>{wells}</{tag}>"
    return wells


class Installation:
    """An executable that notes its processes, so that a test can end exactly those."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "faults").mkdir(parents=True)
        self.executable = self.script()

    def script(self, *flags, how="exec"):
        words = [*([REAL] if REAL else [sys.executable, str(STANDIN)]), *flags]
        file = self.folder / f"ResInsight{len(list(self.folder.iterdir()))}"
        if WINDOWS:
            batch = file.with_suffix(".bat")
            batch.write_text(f'@set "STANDIN_FOLDER={self.folder}"\n@{subprocess.list2cmdline(words)} %*\n')
            return str(batch)
        command = shlex.join(words)
        file.write_text(
            f"#!/bin/sh\nexport STANDIN_FOLDER={shlex.quote(str(self.folder))}\n"
            f'echo $$ >> "$STANDIN_FOLDER/pids"\n{how} {command} "$@"\n'
        )
        file.chmod(0o755)
        return str(file)

    def start(self, port=0, executable=None):
        """As its owner would. Returns the process and its port."""
        file = self.folder / f"port{time.monotonic_ns()}"
        process = subprocess.Popen([executable or self.executable, "--server", str(port), "--portnumberfile", file])
        return process, int(until(lambda: file.exists() and file.read_text()))

    def fault(self, call, kind):
        draft = self.folder / "fault"
        draft.write_text(kind)
        draft.rename(self.folder / "faults" / call)

    def mend(self, call):
        (self.folder / "faults" / call).unlink()

    def calls(self, name):
        file = self.folder / "calls"
        return file.read_text().split().count(name) if file.exists() else 0

    def pids(self):
        file = self.folder / "pids"
        return set(map(int, file.read_text().split())) if file.exists() else set()

    def end_all(self):
        for pid in self.pids():
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.environ().get("STANDIN_FOLDER") == str(self.folder):  # The pid is still ours.
                    process.kill()
