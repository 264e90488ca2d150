import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.flow_program import folder_of_flow

if not find_spec("resfo"):
    collect_ignore_glob = ["*.py"]


@pytest.fixture
def wheel(monkeypatch, tmp_path_factory):
    """Hides the `flow` program, so that the wheel runs."""
    if not find_spec("opm"):
        pytest.skip("the opm-simulators wheel is not installed")
    shadow, folders = tmp_path_factory.mktemp("path"), os.get_exec_path()
    for at, folder in enumerate(folders):
        if (Path(folder) / "flow").exists():  # Its neighbours are still needed.
            folders[at] = shutil.copytree(folder, shadow / str(at), True, shutil.ignore_patterns("flow"), os.symlink)
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))


@pytest.fixture(params=["wheel", "program"])
def engine(request, monkeypatch):
    if request.param == "wheel":
        request.getfixturevalue("wheel")
    elif folder := folder_of_flow():
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    else:
        assert not os.environ.get("CI"), "CI must be able to fetch the `flow` program"
        pytest.skip("no `flow` program on the PATH, and fetching Debian's takes root")
    return request.param
