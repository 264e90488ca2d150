import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

if not find_spec("resfo"):
    collect_ignore_glob = ["*.py"]


@pytest.fixture
def wheel(monkeypatch):
    """Hides the `flow` program, so that the wheel runs."""
    if not find_spec("opm"):
        pytest.skip("the opm-simulators wheel is not installed")
    folders = [folder for folder in os.get_exec_path() if not (Path(folder) / "flow").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))


@pytest.fixture(params=["wheel", "program"])
def engine(request):
    if request.param == "wheel":
        request.getfixturevalue("wheel")
    elif not shutil.which("flow"):
        pytest.skip("no `flow` program on the PATH")
    return request.param
