"""The command line, on this machine and against a team server on Linux, and what says that it needs Linux."""

import importlib
import json
import os
import pkgutil
import re

import httpx2
import pytest

import forebay
from support.site import TOWN
from support.waiting import until


def test_every_module_can_be_imported():
    names = [module.name for module in pkgutil.walk_packages(forebay.__path__, "forebay.")]
    assert len(names) > 300
    for name in names:
        if not name.endswith(("__main__", "wheel_main")):
            importlib.import_module(name)


def test_a_team_server_on_linux_takes_an_upload_and_gives_the_same_result_as_this_machine(site):
    if "FOREBAY_TEST_TEAM_URL" not in os.environ:
        pytest.skip("needs a team server on Linux, which `make windows` starts")
    local = json.loads(site.cli("run", "run_simulation", f"network={TOWN}", "--json").stdout)
    site.set(url=os.environ["FOREBAY_TEST_TEAM_URL"], token=os.environ["FOREBAY_TEST_TEAM_TOKEN"])
    assert site.cli("upload", TOWN, "--to", "Süd\\水.inp", "--overwrite").stdout == "Süd/水.inp\n"
    remote = json.loads(site.cli("run", "run_simulation", "network=Süd/水.inp", "--json").stdout)
    assert remote["summary"] == {
        name: pytest.approx(value, abs=0.002) if isinstance(value, float) else value
        for name, value in local["summary"].items()
    }
    site.cli("jobs", "download", remote["job_id"])
    assert (site.folder / "pressure_map.png").read_bytes().startswith(b"\x89PNG")


def test_the_web_page_signs_in_and_shows_a_job_with_its_picture(site):
    page = site.spawn("ui")
    site.worker()
    job = site.local_client().run("run_simulation", network=TOWN)
    link = until(lambda: re.search(r"(http://\S+)/sign-in\S+(?=\n)", page.log.read_text()), 240)
    with httpx2.Client(follow_redirects=True, timeout=240, trust_env=False) as browser:
        assert job in browser.get(link[0]).text
        assert "J221" in browser.get(f"{link[1]}/jobs/{job}").text
        assert browser.get(f"{link[1]}/jobs/{job}/pictures/pressure_map.png").content.startswith(b"\x89PNG")


def test_flow_slurm_and_the_team_server_say_that_they_need_linux(site):
    assert "needs Linux" in site.local_client().refusal("run_reservoir_simulation", deck=TOWN).message
    assert "The team server needs Linux" in site.cli("serve", "--http", check=False).stderr
    site.set(executor="slurm")
    assert "Slurm needs Linux" in site.cli("doctor", check=False).stderr
