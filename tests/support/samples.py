"""Calculations for the tests. Each leaves its traces in a folder outside Forebay, `marks`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import attrs

STUBBORN = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN if sys.argv[2] == "ignore" else signal.SIG_DFL)
if sys.platform != "win32":
    if os.fork():
        os._exit(0)
    os.setsid()
elif os.environ.get("PATH"):  # It starts itself again, with no parent, no console and next to no variables.
    subprocess.Popen([sys._base_executable, *sys.orig_argv[1:]], creationflags=subprocess.DETACHED_PROCESS,
                     env={"SYSTEMROOT": os.environ["SYSTEMROOT"], "PATH": ""})
    os._exit(0)
open(sys.argv[1] + "/pid-%d" % os.getpid(), "w").close()
time.sleep(600)
"""


@attrs.frozen
class Echo:
    value: Any = None
    scale: float = 1.0


def echo(arguments: Echo, context):
    """Return the value."""
    return {"summary": {"scale": arguments.scale}, "value": arguments.value}


@attrs.frozen
class Hold:
    marks: str
    daemon: str = "none"  # "obey" or "ignore": a descendant that leaves the group, and what it does on SIGTERM.
    ignore_sigterm: bool = False
    temporary: str | None = None
    file: Path | None = None


def hold(arguments: Hold, context):
    """Run until the file `go` appears among the marks."""
    marks = Path(arguments.marks)
    if arguments.ignore_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if arguments.temporary:
        context.temporary_path(Path(arguments.temporary)).mkdir()
    if arguments.daemon != "none":
        subprocess.run([sys.executable, "-S", "-c", STUBBORN, marks, arguments.daemon], check=True)
        while not list(marks.glob("pid-*")):
            time.sleep(0.01)
    (marks / f"pid-{os.getpid()}").touch()
    context.log("holding")
    context.progress(0.5, "half way")
    with (marks / "starts").open("a") as starts:
        starts.write(f"{os.getpid()}\n")
    while not (marks / "go").exists():
        time.sleep(0.01)
    return {"summary": {"text": arguments.file and arguments.file.read_text()}}


@attrs.frozen
class Script:
    code: str


def script(arguments: Script, context):
    """Run Python code, which sets `result`."""
    names = {"context": context, "Path": Path, "os": os, "result": {}}
    exec(arguments.code, names)
    return names["result"]


@attrs.frozen
class Pipe:
    diameter: float = attrs.field(converter=lambda millimetres: millimetres / 1000)


@attrs.frozen
class Pipes:
    pipes: list[Pipe] | None = None


def converting(arguments: Pipes, context):
    return {}
