"""Questions, pictures and exports as users get them: over MCP, from a terminal, and from a team server."""

import base64
import csv
import io
import json
import shutil
import zipfile
from xml.etree import ElementTree

import pytest
from PIL import Image

from forebay.domain.errors import Code
from support.site import TOWN, Site

EVENING = {"data_path": "/nodes", "quantity": "pressure_m", "at": "18:00", "below": 40, "group": "junction"}
TYPED = ["/nodes", "quantity=pressure_m", "at=18:00", "below=40", "group=junction"]
TEXTS = ["=1+1", "007", "http://example.org/", "<r><t>x</t></r>", "Grüße, 水"]
OWN = f"""
import attrs
import numpy as np
from forebay.domain.jobs.series import SeriesTable
from forebay.domain.results.layout import Elements, Layout

@attrs.frozen
class Arguments:
    notes: tuple[str, ...] = ()

def survey(arguments: Arguments, context):
    "A team's own calculation."
    ids = {TEXTS!r}
    lines = [[[n, 0], [n + 1, n]] for n in range(3)]
    return {{
        "times_h": [0, 1, 2],
        "gauges": SeriesTable(ids, {{"level_m": np.arange(15.0).reshape(5, 3)}}),
        "risks": {{name: {{"chance": n / 4}} for n, name in enumerate(ids)}},
        "stretches": [{{"cost": 5, "dykes": ["a", "b"], "loads": list(range(5000))}}, {{"cost": 1, "dykes": ["c"]}}],
        "layout": Layout({{
            "gauges": Elements(ids, points=[[0, 0], [1, 2], [2, 1], [3, 3], [np.nan, np.nan]]),
            "dykes": Elements(["a", "b", "c"], lines=lines),
        }}),
    }}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("results")) as site:
        shutil.copy(TOWN, site.folder)
        (site.root / "own.py").write_text(OWN)
        site.environment["PYTHONPATH"] += f":{site.root}"
        site.declare('[calculations.survey]\nfunction = "own:survey"\n')
        site.client = site.stdio()
        site.town = site.client.run("run_simulation", network="town.inp", request_id="base")
        site.survey = site.client.run("survey", notes=["x" * 50] * 2000)
        yield site


def table_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def cells_of(path, sheet=1):
    """A worksheet's rows, as text and numbers. A formula would be None."""

    def value(cell):
        if cell.find("{*}f") is not None:
            return None
        return "".join(cell.itertext()) if cell.get("t") == "inlineStr" else float(cell.findtext("{*}v"))

    with zipfile.ZipFile(path) as book:
        rows = ElementTree.fromstring(book.read(f"xl/worksheets/sheet{sheet}.xml")).iterfind(".//{*}row")
    return [[value(cell) for cell in row] for row in rows]


def picture(site, **arguments):
    """The reply's data, and how many pixels have each colour."""
    result = site.client.raw("plot_calculation_result", **arguments)
    assert not result.is_error, result.content[0].text
    image = Image.open(io.BytesIO(base64.b64decode(result.content[1].data)))
    colours = {bytes(colour).hex(): count for count, colour in image.getcolors(2**24)}
    return json.loads(result.content[0].text)["data"], colours


def test_one_call_finds_the_junctions_under_a_limit_and_pages_count_them_all(site):
    client = site.client
    reply = client.call("query_calculation_result", job_id=site.town, **EVENING)
    values = [row["value"] for row in reply["data"]]
    assert (values, reply["page"]["total"]) == (sorted(values), len(values))
    assert reply["query"]["at"] == {"time_s": 64800, "time": "day 1 18:00"}
    place = client.read(site.town, "/times_s").index(64800)
    assert client.read(site.town, f"/nodes/{reply['data'][5]['id']}/pressure_m")[place] == values[5]
    page = client.call("query_calculation_result", job_id=site.town, **EVENING, offset=3, limit=2)
    assert (page["data"], page["page"]["total"], page["page"]["next_offset"]) == (reply["data"][3:5], len(values), 5)
    assert json.loads(site.cli("jobs", "query", site.town, *TYPED, "--json").stdout) == reply["data"]


def test_a_quick_calculation_takes_two_calls_and_its_result_says_what_it_was_computed_from(site):
    receipt = site.client.data("run_simulation", network="town.inp", duration=3600, request_id="hour")
    assert (receipt["request_id"], receipt["arguments"]["duration"]) == ("hour", 3600)
    source = site.client.read(receipt["job_id"], wait_seconds=50)["computed_from"]
    assert (source["tool"], source["arguments"], source["files"]) == (
        "run_simulation",
        receipt["arguments"],
        receipt["files"],
    )
    assert [(file["path"], file["bytes"]) for file in source["files"]] == [
        (str(site.folder / "town.inp"), TOWN.stat().st_size)
    ]


def test_long_arguments_and_long_fields_are_cut_and_say_so(site):
    cut = {"notes": {"cut": "2000 items"}}
    assert site.client.job(site.survey)["arguments"] == cut
    assert cut in [job["arguments"] for job in site.client.data("list_calculation_jobs")]
    _, row = site.client.data("query_calculation_result", job_id=site.survey, data_path="/stretches")
    assert row["loads"] == {"cut": "5000 items", "data_path": "/stretches/0/loads"}


def test_a_queued_job_shows_its_place_and_has_no_answer_yet(tmp_path):
    with Site(tmp_path) as site:
        client = site.local_client()
        first, second, third = (client.data("run_simulation", network=TOWN) for _ in range(3))
        assert [job["queue_position"] for job in (first, second, third)] == [1, 2, 3]
        assert client.data("cancel_calculation_job", job_id=first["job_id"])["queue_position"] is None
        assert [job["queue_position"] for job in client.data("list_calculation_jobs")] == [2, 1, None]
        for tool in ("get_calculation_result", "query_calculation_result"):
            reply = client.call(tool, job_id=third["job_id"], wait_seconds=0.05)
            assert (reply["semantics"], reply["data"]["queue_position"]) == ("task", 2)


def test_a_question_makes_its_results_evidence_and_an_export_does_not(site):
    client = site.client
    started = client.data("start_investigation", question="Is the pressure kept?")
    run = {"run_id": started["run_id"]}
    job_id, other_id = (client.run("run_simulation", network="town.inp", duration=n, **run) for n in (0, 3600))
    finish = run | {"outcome": "report", "summary": "Yes."}
    finish["findings"] = [{"statement": "It is.", "evidence_ids": [job_id, other_id]}]
    asked = {"job_id": job_id, "minus_job_id": other_id, "data_path": "/nodes", "quantity": "pressure_m", "at": 0}
    client.data("export_calculation_result", path="unread.csv", **asked)
    client.refusal("finish_investigation", **finish)
    assert client.call("query_calculation_result", **asked)["evidence_id"] == job_id
    client.data("finish_investigation", **finish)


def test_a_map_has_its_fixed_bands_and_a_chart_a_curve_for_each_job(site):
    stressed = site.client.run("run_simulation", network="town.inp", changes=[{"demand_factor": 1.6}])
    lowest = {"data_path": "/nodes", "quantity": "pressure_m", "statistic": "min"}
    _, base = picture(site, job_id=site.town, **lowest)
    data, colours = picture(site, job_id=stressed, **lowest)
    assert data["title"] == "town.inp with demand_factor 1.6: lowest pressure (m), day 1 00:00 to day 3 00:00"
    assert colours["f59f00"] > 2 * base["f59f00"]  # The band from 14 to 20 m, which the base run has only in its key.

    _, colours = picture(
        site, job_id=site.town, data_path="/nodes/J221/pressure_m", other_job_ids=[stressed], limit_line=20
    )
    assert min(colours["0072b2"], colours["d55e00"]) > 300


@pytest.mark.parametrize(
    ("arguments", "title"),
    [
        ({"data_path": "/risks", "bands": [0.1, 0.5]}, "survey: chance"),
        ({"data_path": "/risks", "above": 5}, "survey: chance"),
        ({"data_path": "/risks", "kind": "series"}, "survey: chance"),
        ({"data_path": "/stretches"}, "survey: cost"),
        ({"data_path": "/gauges", "at": 1}, "survey: level (m) at 1 h"),
        ({"data_path": "/gauges", "ids": ["007"]}, "survey: level (m) at 007"),
    ],
)
def test_a_teams_own_tables_are_drawn(site, arguments, title):
    data, colours = picture(site, job_id=site.survey, **arguments)
    assert (data["title"], len(colours) > 50) == (title, True)


def test_tables_with_text_or_with_no_rows_are_drawn_too(site):
    for path, quantity in (("/summary", None), ("/nodes_without_supply", "pressure_m")):
        _, colours = picture(site, job_id=site.town, data_path=path, quantity=quantity)
        assert len(colours) > 50


def test_every_format_holds_the_rows_of_the_query(site):
    client = site.client
    expected = [
        (row["id"], row["value"]) for row in client.data("query_calculation_result", job_id=site.town, **EVENING)
    ]
    for ending in ("csv", "xlsx", "geojson"):
        made = client.data("export_calculation_result", job_id=site.town, path=f"out/low.{ending}", **EVENING)
        assert made["rows"] == len(expected)
    assert [(row["id"], float(row["value"])) for row in table_of(site.folder / "out/low.csv")] == expected
    assert [tuple(row[:2]) for row in cells_of(site.folder / "out/low.xlsx")[1:]] == expected
    assert ["job_id", site.town] in cells_of(site.folder / "out/low.xlsx", sheet=2)
    features = json.loads((site.folder / "out/low.geojson").read_text())["features"]
    assert [(one["properties"]["id"], one["properties"]["value"]) for one in features] == expected
    coordinates = TOWN.read_text().split("[COORDINATES]")[1].splitlines()
    place = next(line.split()[1:3] for line in coordinates if line.split()[:1] == [expected[0][0]])
    assert features[0]["geometry"] == {"type": "Point", "coordinates": list(map(float, place))}

    for asked, code in (
        (EVENING | {"path": "out/low.csv"}, Code.INVALID_ARGUMENT),
        (EVENING | {"path": "low.txt"}, Code.INVALID_ARGUMENT),
        (EVENING | {"path": "../low.csv"}, Code.FORBIDDEN),
        ({"path": "files", "quantity": "pressure_m"}, Code.INVALID_ARGUMENT),
    ):
        assert client.refusal("export_calculation_result", job_id=site.town, **asked).code == code


def test_a_table_that_is_not_reduced_is_exported_whole(site):
    def export(path, **selection):
        site.client.data("export_calculation_result", job_id=site.town, path=path, **selection)
        return site.folder / path

    rows = table_of(export("heads.csv", data_path="/nodes", ids=["J109"], start="day 1 01:00", end="day 1 02:00"))
    assert list(rows[0]) == [
        "times_s",
        "time",
        *(f"nodes/J109/{name}" for name in ("pressure_m", "demand_lps", "head_m")),
    ]
    assert [float(row["nodes/J109/head_m"]) for row in rows] == site.client.read(site.town, "/nodes/J109/head_m")[4:9]
    rows = table_of(export("losses.csv", data_path="/links", quantity="headloss_m_per_km", ids=["P1", "PUMP1"]))
    assert {row["links/PUMP1/headloss_m_per_km"] for row in rows} == {""}
    assert min(float(row["links/P1/headloss_m_per_km"]) for row in rows) >= 0
    links = json.loads(export("links.geojson", data_path="/links", crs="epsg:27700").read_text())
    assert links["crs"]["properties"]["name"] == "urn:ogc:def:crs:EPSG::27700"
    assert {one["geometry"]["type"] for one in links["features"]} == {"LineString"}
    fastest = max(
        one["properties"]["max_velocity_mps"] for one in links["features"] if one["properties"]["kind"] == "pipe"
    )
    assert round(fastest, 3) == site.client.read(site.town, "/summary/max_velocity_mps")
    summary = {row["id"]: row["value"] for row in table_of(export("summary.csv", data_path="/summary"))}
    assert (summary["start_time"], summary["junctions"]) == ("day 1 00:00", "322")


def test_users_text_stays_text(site):
    for name in ("risks.csv", "risks.xlsx", "risks.geojson", "stretches.geojson"):
        site.cli("jobs", "export", site.survey, f"/{name.split('.')[0]}", "-o", name)
    assert [row["id"] for row in table_of(site.folder / "risks.csv")] == ["'=1+1", *TEXTS[1:]]
    assert [row[0] for row in cells_of(site.folder / "risks.xlsx")[1:]] == TEXTS
    features = json.loads((site.folder / "risks.geojson").read_text())["features"]
    assert ([one["id"] for one in features], features[-1]["geometry"]) == (TEXTS, None)
    stretches = json.loads((site.folder / "stretches.geojson").read_text())["features"]
    assert [one["geometry"]["type"] for one in stretches] == ["LineString", "MultiLineString"]


def test_a_team_server_answers_draws_and_exports_for_its_members_only(team_site):
    site = team_site
    token, stranger = site.member(), site.member("bob")
    shutil.copy(TOWN, site.folder / "north")
    server = site.http()
    site.worker()
    client = site.remote(server.url, token)
    job_id = client.run("run_simulation", network="town.inp", duration=86400)
    assert client.job(job_id)["arguments"]["network"] == "town.inp"
    assert str(site.folder) not in json.dumps([client.read(job_id), client.data("list_calculation_jobs")])
    expected = [row["id"] for row in client.data("query_calculation_result", job_id=job_id, **EVENING)]

    site.set(url=server.url, token=token)
    site.cli("jobs", "export", job_id, *TYPED, "-o", "low.csv")
    assert [row["id"] for row in table_of(site.folder / "low.csv")] == expected
    done = site.cli("jobs", "export", job_id, "/nodes", "ids=J109,J221", "statistic=min", "-o", "two.geojson")
    assert len(json.loads((site.folder / "two.geojson").read_text())["features"]) == 2
    assert "Unless you give crs" in done.stderr
    site.cli("jobs", "plot", job_id, *TYPED, "-o", "low.png")
    assert Image.open(site.folder / "low.png").width == 1100
    assert site.cli("jobs", "result", job_id, "/nodes/J109", "--csv").stdout.startswith(
        "times_s,nodes/J109/pressure_m,"
    )

    site.set(token=stranger)
    assert "You have no job" in site.cli("jobs", "export", job_id, *TYPED, "-o", "theirs.csv", check=False).stderr
    assert not (site.folder / "theirs.csv").exists()
