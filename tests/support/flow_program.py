"""Debian's `flow`, unpacked beside the tests' Python. Installed, it would displace the wheel for all of the machine."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from support.postgres import apt_install

_HOME = Path(sys.prefix, "flow")


def folder_of_flow():
    """A folder for the PATH, or None if the program cannot be had."""
    if found := shutil.which("flow"):
        return Path(found).parent
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        return None
    (_HOME / "bin").mkdir(parents=True, exist_ok=True)
    with (_HOME / "turn").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not (_HOME / "bin/mpirun").exists():
            _unpack()
    return _HOME / "bin"


def _unpack():
    packages, root = _HOME / "packages", _HOME / "root"
    (packages / "partial").mkdir(parents=True, exist_ok=True)
    # Open MPI finds its parts under one prefix, so all are unpacked even if another program has installed some.
    wanted = ("libopm-simulators-bin", "libopenmpi3", "openmpi-bin", "openmpi-common")
    apt_install("--download-only", "--reinstall", "-o", f"Dir::Cache::archives={packages}", *wanted)
    for package in packages.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    shutil.rmtree(packages)
    libraries = os.pathsep.join(sorted({str(file.parent) for file in root.rglob("lib*.so.*")}))
    script = f"export LD_LIBRARY_PATH={shlex.quote(libraries)} OPAL_PREFIX={shlex.quote(f'{root}/usr')}"
    for name, program in (("flow", "flow"), ("mpirun", "orterun")):
        (_HOME / "draft").write_text(f'#!/bin/sh\n{script}\nexec {shlex.quote(f"{root}/usr/bin/{program}")} "$@"\n')
        (_HOME / "draft").chmod(0o755)
        (_HOME / "draft").rename(_HOME / "bin" / name)
