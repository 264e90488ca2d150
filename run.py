"""`make demo` and `make test` for Windows, which has no make. Each first installs this checkout in .venv-windows.

py run.py demo [--network FILE]
py run.py test [PYTEST ARGUMENTS]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

CHECKOUT = Path(__file__).absolute().parent
ENVIRONMENT = CHECKOUT / ".venv-windows"
PYTHON = ENVIRONMENT / "Scripts" / "python.exe"


def install(requirement):
    print(f"Installing Forebay in {ENVIRONMENT}", flush=True)
    if not (ENVIRONMENT / "Scripts" / "pip.exe").exists():
        venv.create(ENVIRONMENT, with_pip=True)
    command = [PYTHON, "-m", "pip", "install", "--quiet", "--constraint", "versions.txt", requirement]
    if status := subprocess.call(command, cwd=CHECKOUT):
        sys.exit(status)


def main(target="", *arguments):
    if sys.platform != "win32":
        return "This script is for Windows. Use `make demo` or `make test`."
    if sys.version_info < (3, 11):  # noqa: UP036
        return "Forebay needs Python 3.11+: py -3.11 run.py"
    if target == "demo":
        install(".")
        return subprocess.call([PYTHON, "-m", "forebay.entrypoints", "demo", *arguments])
    if target == "test":
        install(".[all,test]")
        variables = os.environ | {"PYTHONPATH": str(CHECKOUT / "tests")}
        return subprocess.call([PYTHON, "-m", "windows", *arguments], cwd=CHECKOUT, env=variables)
    return __doc__


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
