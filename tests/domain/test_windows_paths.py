from pathlib import PurePosixPath, PureWindowsPath

import pytest

from forebay.domain import windows_paths
from forebay.domain.errors import Code
from support.failures import fails

LOCAL = PureWindowsPath(r"C:\Users\ada")
ON_A_SHARE = PureWindowsPath(r"\\files\models\north")


@pytest.mark.parametrize("folder", [LOCAL, ON_A_SHARE])
@pytest.mark.parametrize(
    "name", [r"\\other\models\a", "//other/models/a", r"\\files\other\a", r"\\?\UNC\other\models\a", r"\\.\pipe\a"]
)
def test_a_share_or_a_device_that_the_user_has_not_chosen_is_refused(folder, name):
    with fails(Code.FORBIDDEN, match="credentials"):
        windows_paths.check(folder / name, folder)


@pytest.mark.parametrize(
    "name", ["aux.inp", "NUL", r"com1\a", "Con .txt", "LPT¹.a.b", "CONIN$", "town.inp:stream", "a?", r"\??\UNC\host\a"]
)
def test_a_name_that_windows_reserves_is_refused_only_there(name):
    with fails(Code.INVALID_ARGUMENT, match="cannot name a file on Windows"):
        windows_paths.check(LOCAL / name, LOCAL)
    windows_paths.check(PurePosixPath("/home", name), PurePosixPath("/home"))


@pytest.mark.parametrize("name", ["auxiliary.inp", "com10", r"Z:\a.inp", r"..\Süd\a b", r"\\FILES\Models\south\a"])
def test_ordinary_files_and_those_of_the_projects_own_share_are_allowed(name):
    windows_paths.check(ON_A_SHARE / name, ON_A_SHARE)
