"""The manual's examples run, and its pages agree with the product."""

import json
import math
import os
import re
import shutil
from pathlib import Path

import attrs
import pytest

from forebay.domain.errors import Code
from forebay.entrypoints.settings import Settings
from support.postgres import apt_install
from support.site import TOWN

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("ADR/*.md")])


def page(name):
    return (ROOT / "docs" / name).read_text()


def example(name):
    return re.search(r"```python\n(.*?)```", page(name), re.DOTALL)[1]


def test_the_example_function_becomes_a_tool_with_a_picture(site):
    (site.root / "studies.py").write_text(example("calculations.md"))
    (site.folder / "stresses.txt").write_text("71\n142\n")
    site.environment["PYTHONPATH"] += f"{os.pathsep}{site.root}"
    site.declare('[calculations.fatigue]\nfunction = "studies:fatigue"\npreload = true\n')
    client = site.stdio()
    job_id = client.run("fatigue", stresses="stresses.txt")
    assert client.read(job_id)["summary"] == {"damage": pytest.approx(9 / 2e6)}
    assert client.raw("get_calculation_result", job_id=job_id, data_path="/files/damage.png").content[1].type == "image"


def test_the_example_solver_is_swept_and_gives_the_analytical_answer(site):
    if not (shutil.which("ngspice") or apt_install("ngspice")):
        (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)("ngspice cannot be installed.")
    section = page("calculations.md").partition("## An example")[2].partition("\n## ")[0]
    site.declare(re.search(r"```toml\n(.*?)```", section, re.DOTALL)[1])
    (site.folder / "filter/parts").mkdir(parents=True)
    for text, name in re.findall(r"```spice\n(\* ([\w/.-]+).*?)```", section, re.DOTALL):
        (site.folder / "filter" / name).write_text(text)
    client = site.stdio()
    sweep = client.run("run_sweep", **json.loads(re.search(r"run_sweep +(.*?)```", section, re.DOTALL)[1]))
    volts = [row["at_1_ms"] for row in client.rows(sweep, "/members")]
    assert volts == pytest.approx([1 - math.exp(-1e-3 / (ohms * 1e-6)) for ohms in (500, 1000, 2000)], abs=1e-5)
    assert "{:.3f}, {:.3f} and {:.3f} V".format(*volts) in section
    assert client.read(sweep, "/statistics/curve/quantile_50/2000") == pytest.approx(1 - math.exp(-2), abs=1e-5)
    assert "curve_fan.png" in client.read(sweep, "/files")


def test_the_example_agent_reads_a_result(site, capsys):
    token, names = site.member(), {}
    shutil.copy(TOWN, site.folder / "north")
    site.worker()
    exec(example("hosts.md"), names)
    site.portal.call(names["main"], site.http().url, token)
    client = site.local_client("ada")
    (job,) = client.data("list_calculation_jobs")
    assert float(capsys.readouterr().out) == client.read(job["job_id"], "/summary/min_pressure_m")


def test_the_first_steps_give_the_reply_that_the_page_shows(site):
    call = re.search(r"run_simulation (.*)", page("first-steps.md"))[1]
    shown = json.loads(re.search(r"```json\n(.*?)```", page("first-steps.md"), re.DOTALL)[1])["data"]
    shutil.copy(TOWN, site.folder)
    client = site.stdio()
    reply = client.read(client.run("run_simulation", **json.loads(call)))
    assert reply["summary"] == {
        name: pytest.approx(value, rel=1e-3) if isinstance(value, float) else value
        for name, value in shown["summary"].items()
    }
    assert (reply["warnings"], reply["paths"]) == (shown["warnings"], shown["paths"])
    assert shown["warnings"][0] in (ROOT / "README.md").read_text()


def test_a_new_estate_is_compared_with_the_town_as_the_page_shows(site):
    example = re.search(r"run_simulation +(.*?)compare_scenarios +(.*?)\n(.*?)\n", page("water-changes.md"), re.DOTALL)
    shutil.copy(TOWN, site.folder)
    client = site.stdio()
    estate = client.run("run_simulation", **json.loads(example[1]))
    summary = client.read(
        client.run("compare_scenarios", **json.loads(example[2].replace("JOB_ID", estate))), "/summary"
    )
    before_m, after_m = (summary[side]["min_consumer_pressure_m"] for side in ("network", "other"))
    assert f"from {before_m:.2f} m to {after_m:.2f} m" in example[3]


def test_every_setting_error_code_and_tool_is_in_the_manual(site):
    settings = page("settings.md") + page("slurm.md")
    assert [name for name in attrs.fields_dict(Settings) if name.upper() not in settings.upper()] == []
    assert [code for code in Code if code not in page("troubleshooting.md")] == []
    site.config.write_text("")
    manual = "".join(file.read_text() for file in PAGES)
    assert [name for name in site.stdio().tools() if name not in manual] == []


def test_every_link_leads_somewhere():
    links = ((file, link) for file in PAGES for link in re.findall(r"\]\((?!https?:)([^)#]+)", file.read_text()))
    assert [(file.name, link) for file, link in links if not (file.parent / link).exists()] == []


def test_every_source_file_that_the_architecture_page_names_exists():
    paths = re.findall(r"`((?:domain|ports|adapters|entrypoints)/[\w/.]*)`", page("architecture.md"))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
