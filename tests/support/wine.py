"""A Windows Python under Wine, with Forebay in a virtual environment as a user would have it. It is kept in .venv."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.postgres import apt_install

CHECKOUT = Path(__file__).parents[2]
PREFIX = Path(sys.prefix, "wine")
DRIVE = PREFIX / "drive_c"
PYTHON = r"C:\venv\Scripts\python.exe"
_LEFT_OUT = (
    "DISPLAY",
    "PYTHONPATH",
    "PYTHONDONTWRITEBYTECODE",
)  # A package is compiled at its first use.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in _LEFT_OUT} | {
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    "LANG": "C.UTF-8",
    # NumPy needs functions that Wine's C runtime lacks, so conda's copy of Microsoft's is preferred.
    "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b;winedbg.exe=d",
}

_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_PACKAGES = DRIVE / "venv/Lib/site-packages"
_FOR_TESTS = ("epyt", "hypothesis", "pytest", "pytest-timeout", "pytest-xdist", "six", "wntr")
_WINDOWS = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt", "platform_machine": "AMD64"}
_SOURCE = ("domain", "ports", "adapters", "entrypoints")


def missing():
    """What this machine lacks and cannot install, or None."""
    if sys.platform != "linux" or os.uname().machine != "x86_64":
        return "Linux on x86-64"
    if not all(map(shutil.which, ("wine", "ld"))) and not apt_install("wine64", "wine", "binutils"):
        return "Wine and binutils, or root on Debian to install them"
    if not (DRIVE / "py/python.exe").exists() and not _conda():
        return "micromamba, with which Windows Python is installed"
    return None


@contextmanager
def running():
    """Wine, with today's source installed and the tests in C:\\checkout. No process of it outlives the block."""
    PREFIX.mkdir(exist_ok=True)
    _quietly("wineserver", "--persistent")
    try:
        _quietly("wine", "wineboot")  # Started later, its services would inherit a test's pipes and keep them open.
        _install()
        _copy_checkout()
        yield
    finally:
        subprocess.run(["wineserver", "--kill"], env=ENVIRONMENT, check=False)
        subprocess.run(["wineserver", "--wait"], env=ENVIRONMENT, check=False)


def run(*command, **variables):
    """Run a Windows program in C:\\checkout, and return its exit status. Python there takes no output but a pipe."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    folder = DRIVE / "checkout"
    folder.mkdir(exist_ok=True)
    with subprocess.Popen(
        [*_fixed_addresses(), "wine", *command], env=ENVIRONMENT | variables, cwd=folder, **options
    ) as process:
        while data := process.stdout.read1():
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
    return process.returncode


@cache
def _fixed_addresses():
    """Wine needs certain addresses, and now and then cannot start a process whose heap has been put there at random."""
    prefix = ["setarch", "--addr-no-randomize"]
    is_allowed = shutil.which("setarch") and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if is_allowed else []


def _install():
    stamp = PREFIX / "installed"
    wanted = "\n".join([_VERSION, *_requirements()])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing Windows Python {_VERSION} in {PREFIX}", flush=True)
    _install_python()
    shutil.rmtree(DRIVE / "venv", ignore_errors=True)
    assert run(r"C:\py\python.exe", "-m", "venv", "--without-pip", r"C:\venv") == 0
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    for_windows = ["--platform", "win_amd64", "--only-binary", ":all:", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "install", *for_windows, "--target", _PACKAGES, *_requirements()], check=True)
    with tempfile.TemporaryDirectory() as folder:  # Only a pip that runs on Windows makes forebay.exe.
        source = shutil.copytree(CHECKOUT, Path(folder, "source"), ignore=shutil.ignore_patterns(".*", "tests"))
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
        own_pip = metadata.distribution("pip").locate_file("pip")
        (wheel,) = Path(folder).glob("*.whl")
        options = ["--quiet", "--isolated", "--no-deps", "--no-index", "--no-compile"]
        assert run(PYTHON, f"Z:{own_pip}", "install", *options, f"Z:{wheel}") == 0
    stamp.write_text(wanted)


def _install_python():
    _quietly("wine", "winecfg", "-v", "win10")
    shutil.rmtree(DRIVE / "py", ignore_errors=True)
    create = [_conda(), "create", "--quiet", "--yes", "--prefix", DRIVE / "py", "--override-channels"]
    command = [*create, "--channel", "conda-forge", f"python={_VERSION}"]
    subprocess.run(command, env=os.environ | {"CONDA_SUBDIR": "win-64"}, check=True)
    shutil.rmtree(DRIVE / "py/lib", ignore_errors=True)  # It holds pip, and to Windows it is the same folder as Lib.
    # Extensions written in Rust import this one function, from a library that Wine 8 lacks.
    exports = PREFIX / "prng.def"
    exports.write_text("LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    library = DRIVE / "windows/system32/bcryptprimitives.dll"
    if not library.exists():
        subprocess.run(["ld", "-m", "i386pep", "--shared", "-e", "0", "-o", library, exports], check=True)


def _requirements():
    """What the tests need on Windows, in the versions installed here. pip would judge the markers for Linux."""
    found, seen = set(), set()
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    optional = project["optional-dependencies"]
    wanted = [*project["dependencies"], *optional["postgres"], *optional["resinsight"], *_FOR_TESTS]
    waiting = list(map(Requirement, wanted))
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        if (name, *requirement.extras) in seen:
            continue
        seen.add((name, *requirement.extras))
        try:
            installed = metadata.distribution(name)
        except metadata.PackageNotFoundError:  # Only Windows needs it.
            found.add(name)
            continue
        found.add(f"{name}=={installed.version}")
        for needed in map(Requirement, installed.requires or ()):
            extras = ("", *requirement.extras)
            if not needed.marker or any(needed.marker.evaluate(_WINDOWS | {"extra": extra}) for extra in extras):
                waiting.append(needed)
    return sorted(found)


def _copy_checkout():
    """The tests' compiled files name their source by a path, so the two systems cannot share them."""
    for name in _SOURCE:
        shutil.rmtree(_PACKAGES / "forebay" / name)
        shutil.copytree(CHECKOUT / name, _PACKAGES / "forebay" / name)
    subprocess.run([sys.executable, "-m", "compileall", "-q", _PACKAGES / "forebay"], check=True)
    shutil.rmtree(DRIVE / "checkout", ignore_errors=True)
    shutil.copytree(CHECKOUT, DRIVE / "checkout", ignore=shutil.ignore_patterns(".*", "__pycache__", *_SOURCE[1:]))
    if not (DRIVE / "shared").is_symlink():
        (DRIVE / "shared").symlink_to(CHECKOUT.parent / "shared")


def _conda():
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def _quietly(*command):
    nothing = subprocess.DEVNULL
    subprocess.run(command, env=ENVIRONMENT, stdin=nothing, stdout=nothing, stderr=nothing, check=True)
