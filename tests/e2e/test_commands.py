"""The command line."""

import csv
import json

import pytest

from forebay.domain.errors import Code
from forebay.entrypoints import settings
from support.calculations import shared
from support.failures import fails
from support.site import TOWN


def test_run_prints_the_summary_and_jobs_finds_the_same_job(site):
    done = site.cli(
        "run", "run_simulation", f"network={TOWN}", "duration=7200", 'changes={"node": "J9", "demand_factor": 2}'
    )
    assert "min_pressure_m: " in done.stdout
    assert "100%" in done.stderr
    (job,) = json.loads(site.cli("jobs", "list", "--json").stdout)
    assert job["job_id"] in site.cli("jobs", "list").stdout
    assert json.loads(site.cli("jobs", "cancel", job["job_id"], "--json").stdout)["status"] == job["status"]
    assert "status: succeeded" in site.cli("jobs", "show", job["job_id"]).stdout
    rows = list(csv.DictReader(site.cli("jobs", "result", job["job_id"], "--csv").stdout.splitlines()))
    node = json.loads(site.cli("jobs", "result", job["job_id"], "/nodes/J109", "--json").stdout)
    assert (rows[0]["times_s"], rows[-1]["times_s"]) == ("0", "7200")
    assert [float(row["nodes/J109/pressure_m"]) for row in rows] == node["pressure_m"]
    assert site.cli("jobs", "result", job["job_id"], "/tanks", "--csv").stdout.startswith("tank,start_level_m")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "script", "code=1/0"], "CALCULATION_FAILED: ZeroDivisionError"),
        (["run", "echo", "scale=much"], "INVALID_ARGUMENT"),
        (["run", "run_simulaton"], "There is no tool"),
        (["run", "echo", "requestid=a"], "It takes value, scale, run_id, request_id, timeout_seconds"),
        (["run", "list_saved", "offset=1e20"], "expected a whole number"),
        (["jobs", "result", "unknown"], "NOT_FOUND"),
    ],
)
def test_a_failure_is_one_message_and_a_non_zero_exit(site, words, message):
    done = site.cli(*words, check=False)
    assert (done.returncode, done.stdout, message in done.stderr, "Traceback" in done.stderr) == (1, "", True, False)


def test_setup_for_a_team_server_names_the_token_without_holding_it(site):
    site.set(token="secret-token")
    entry = json.loads(site.cli("setup", "vscode", "--url", "http://127.0.0.1:1/").stdout)["servers"]["forebay"]
    assert entry == {
        "type": "http",
        "url": "http://127.0.0.1:1/mcp",
        "headers": {"Authorization": "Bearer ${input:forebay-token}"},
    }


def test_doctor_passes_a_sound_installation(site):
    assert "solved the example town" in site.cli("doctor").stdout


def test_a_home_that_cannot_be_used_is_named(site):
    site.set(home=site.config)
    assert f"{site.config} is no folder" in site.cli("doctor", check=False).stderr


def test_the_demo_takes_another_network(site):
    assert "got the same job" in site.cli("demo", "--network", shared("water/networks/Net3.inp")).stdout
    assert (site.folder / "forebay-demo" / "pressure_map.png").read_bytes().startswith(b"\x89PNG")


def test_variables_override_the_file_whose_keys_may_be_spelled_like_them(tmp_path):
    file = tmp_path / "forebay.toml"
    file.write_text(
        '\ufeffCONCURRENCY = 3\nFOREBAY_MAX_OPEN_JOBS = 4\nhome = "state"\ntoolsets = ["water"]\nlease_seconds = 9'
    )
    given = {
        "CONFIG": str(file),
        "LEASE_SECONDS": "0.5",
        "WORKER_PROJECTS": "a, b,",
        "AUTOSTART_WORKER": "False",
        "POLL_SECONDS": "",
    }
    loaded = settings.load({f"FOREBAY_{name}": value for name, value in given.items()})
    assert (loaded.concurrency, loaded.max_open_jobs, loaded.home, loaded.toolsets) == (
        3,
        4,
        tmp_path / "state",
        ("water",),
    )
    assert (loaded.lease_seconds, loaded.worker_projects, loaded.autostart_worker, loaded.poll_seconds) == (
        0.5,
        ("a", "b"),
        False,
        2,
    )


def test_a_calculations_table_is_read_as_the_rest_of_the_file_is(tmp_path):
    file = tmp_path / "forebay.toml"
    given = {"FOREBAY_CONFIG": str(file)}
    file.write_text('home = ""\n[calculations.Mesh]\nSLURM_CPUS = "4"\npreload = "yes"\narguments = {Size = "number"}')
    loaded = settings.load(given)
    assert loaded.calculations == {"Mesh": settings.Declared(slurm_cpus=4, preload=True, arguments={"Size": "number"})}
    assert loaded.home == settings.Settings().home
    for text, words in (
        ("concurrency = 2\nCONCURRENCY = 8", "two spellings"),
        ('calculations.a.command = "a b"', "list"),
    ):
        file.write_text(text)
        with fails(Code.INVALID_ARGUMENT, match=words):
            settings.load(given)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CONCURRENCY", "0"),
        ("POLL_SECONDS", "nan"),
        ("EXECUTOR", "cloud"),
        ("DATABASE_URL", "mysql://u:hunter2@db"),
        ("CONFIG", "/none"),
    ],
)
def test_a_wrong_setting_is_refused_by_name_without_its_secret(site, name, value):
    with fails(Code.INVALID_ARGUMENT, match=f"(?i){name}|/none") as caught:
        settings.load(site.environment | {f"FOREBAY_{name}": value})
    assert "hunter2" not in caught.value.message
