"""Forebay as users get it: installed, and away from its checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_bundle_and_the_registrys_entry_name_this_version():
    deploy = ROOT / "entrypoints/deploy"
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    server, manifest = (json.loads((deploy / name).read_text()) for name in ("server.json", "bundle/manifest.json"))
    assert {server["version"], server["packages"][0]["version"], manifest["version"]} == {version}
    assert f"forebay-{version}-py3-none-any.whl" in (deploy / "bundle/pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("source", "demo", "words"), [("wheel", [], "the same job"), ("git", ["investigation"], "report.html")]
)
def test_an_installed_forebay_plays_its_demos(site, source, demo, words):
    tree, home = site.root / "tree", site.root / "venv"
    for name in ("domain", "ports", "adapters", "entrypoints"):
        shutil.copytree(ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tree)
    pip = (sys.executable, "-m", "pip")
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", site.root, tree)
        (package,) = site.root.glob("*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "."],
        ):
            run("git", *step, cwd=tree)
        package = f"git+{tree.as_uri()}"
    venv.create(home)
    run(*pip, "--python", home / "bin/python", "install", "--no-deps", package)
    # The dependencies are borrowed. A folder that a .pth file names has its own .pth files ignored, so not Forebay.
    (next(home.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(tree)
    environment = {name: value for name, value in site.environment.items() if name != "PYTHONPATH"}
    assert str(home) in run(home / "bin/python", "-c", "import forebay.domain as d; print(d.__file__)", cwd=site.folder)
    assert words in run(home / "bin/forebay", "demo", *demo, cwd=site.folder, env=environment)
    assert any((site.folder / "forebay-demo").iterdir())
    assert not site.home.exists()
