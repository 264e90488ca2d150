"""Saving scenarios and placements, from preview to export."""

import csv
import json
import os
import pty
import shutil

import pytest
from mcp import types

from forebay.domain.access import Role
from support.site import TOWN

CHANGES = [{"link": "P140", "status": "closed"}, {"demand_factor": 1.5}]
SCENARIO = {"network": "town.inp", "name": "Summer peak", "changes": CHANGES}


@pytest.fixture(autouse=True)
def town(site):
    shutil.copy(TOWN, site.folder)


def previewed(client, tool, arguments):
    preview = client.call(tool, **arguments)
    assert preview["semantics"] == "preview"
    digest = preview["data"]["preview_digest"]
    return digest, arguments | {"dry_run": False, "preview_digest": digest, "request_id": digest}


def at_a_terminal(site, answer, *words):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer + b"\n")
    try:
        return site.cli(*words, stdin=terminal, check=False)
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_a_scenario_is_saved_after_approval_at_a_terminal_and_then_stands_for_a_file(site):
    site.worker()
    client, tool = site.local_client(), "save_simulation_scenario"
    digest, write = previewed(client, tool, SCENARIO)
    assert client.refusal(tool, **write | {"request_id": None}).code == "INVALID_ARGUMENT"
    assert site.cli("approve", digest, input="y\n", check=False).returncode == 1
    assert at_a_terminal(site, b"n", "approve", digest).returncode == 1
    assert (client.refusal(tool, **write).code, client.data("list_saved")) == ("APPROVAL_REQUIRED", [])
    assert '{"link": "P140", "status": "closed"}' in at_a_terminal(site, b"y", "approve", digest).stdout
    (site.folder / "town.inp").write_text(TOWN.read_text() + "\n")
    assert client.refusal(tool, **write).code == "PREVIEW_CHANGED"
    shutil.copy(TOWN, site.folder)
    job = client.job(client.run(tool, **write))
    assert (job["write"]["effect"], job["write"]["receipt"]["digest"]) == ("applied", digest)
    assert client.data(tool, **write)["write"] == job["write"]
    assert [one["name"] for one in client.data("list_saved")] == ["Summer peak"]
    assert client.data("get_saved", kind="scenario", name="Summer peak")["changes"] == CHANGES

    site.cli("export", "scenario", "Summer peak")
    assert site.cli("export", "scenario", "Summer peak", check=False).returncode == 1
    ways = [
        {"network": "scenario:Summer peak"},
        {"network": "Summer peak.inp"},
        {"network": "town.inp", "changes": CHANGES},
    ]
    saved, exported, changed = (
        client.read(client.run("run_simulation", duration=7200, **way), "/nodes/J109") for way in ways
    )
    assert saved == exported == changed
    assert "Summer peak" in client.refusal("describe_network", network="scenario:Sumer peak").message

    compared = client.run("compare_scenarios", network="town.inp", other="scenario:Summer peak", duration=7200)
    before, after = (
        client.read(
            client.run("run_simulation", network=network, duration=7200, demand_model="pressure_driven"),
            "/links/P140/flow_lps",
        )
        for network in ("town.inp", "scenario:Summer peak")
    )
    assert (any(before), any(after)) == (True, False)
    assert client.read(compared, "/links/P140/flow_change_lps") == pytest.approx([-flow for flow in before], abs=0.01)
    summary = client.read(compared, "/summary")
    assert summary["other"]["outflow_volume_m3"] == pytest.approx(
        1.5 * summary["network"]["outflow_volume_m3"], rel=0.02
    )
    assert summary["mean_pressure_change_m"] < 0 < summary["largest_pressure_drop_m"]


def test_the_second_files_report_step_does_not_change_a_comparison(site):
    busy = TOWN.read_text().replace("[END]", "[OPTIONS]\nDemand Multiplier 1.4\n[TIMES]\n")
    (site.folder / "usual.inp").write_text(busy)
    (site.folder / "daily.inp").write_text(busy + "Report Timestep 24:00\n")
    site.worker()
    client = site.local_client()
    usual, daily = (
        client.read(
            client.run("compare_scenarios", network="town.inp", other=other), "/summary/largest_pressure_drop_m"
        )
        for other in ("usual.inp", "daily.inp")
    )
    assert usual == daily > 5


def test_a_network_does_not_differ_from_itself_with_a_pipe_drawn_the_other_way(site):
    (site.folder / "turned.inp").write_text(TOWN.read_text().replace("P140   J109      J127", "P140 J127 J109"))
    site.worker()
    client = site.local_client()
    compared = client.run("compare_scenarios", network="town.inp", other="turned.inp", duration=3600)
    assert client.read(compared, "/largest_flow_changes/0/flow_change_lps") == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_a_host_with_elicitation_asks_the_person(site, mode):
    answers, questions = [("cancel", None), ("decline", None), ("accept", {"approve": False})], []
    answers.append(("accept", {"approve": True}))

    async def person(context, question):
        questions.append(question.message)
        action, content = answers.pop(0)
        return types.ElicitResult(action=action, content=content)

    (site.folder / "town.inp").write_text(TOWN.read_text().replace("J109", "=J109"))
    client, tool = site.stdio(mode=mode, elicitation_callback=person), "create_sensor_placement"
    assert not any("approve" in name for name in client.tools())
    assert "J12" in client.refusal(tool, network="town.inp", name="a", sensors=["J12x"]).message
    _, write = previewed(client, tool, {"network": "town.inp", "name": "Loggers", "sensors": ["=J109", "J127"]})
    refusals = [client.refusal(tool, **write) for _ in range(3)]
    assert [refusal.code for refusal in refusals] == ["APPROVAL_REQUIRED"] * 3
    assert ["forebay approve" in refusal.message for refusal in refusals] == [True, False, False]
    assert client.data("list_calculation_jobs") == []
    assert client.run(tool, **write) == client.submit(tool, **write)
    assert (len(questions), '"node": "J127"' in questions[0]) == (4, True)
    rows = list(csv.DictReader(client.data("export_saved", kind="placement", name="Loggers")["text"].splitlines()))
    features = json.loads(client.data("export_saved", kind="placement", name="Loggers", format="geojson")["text"])[
        "features"
    ]
    assert [row["node"] for row in rows] == ["'=J109", "J127"]
    assert [feature["geometry"]["coordinates"] for feature in features] == [
        [float(row["x"]), float(row["y"])] for row in rows
    ]
    assert client.refusal("export_saved", kind="placement", name="Loggers", format="inp").code == "INVALID_ARGUMENT"


def test_on_a_team_server_an_editor_approves_and_a_viewer_exports(site):
    roles = {"ada": Role.EDITOR, "bob": Role.ANALYST, "cat": Role.VIEWER}
    tokens = {user: site.member(user, role=role) for user, role in roles.items()}
    shutil.copy(TOWN, site.folder / "north")
    server, tool = site.http(), "save_simulation_scenario"
    site.worker()
    ada, bob = (site.remote(server.url, tokens[user]) for user in ("ada", "bob"))
    digest, write = previewed(bob, tool, SCENARIO)
    site.set(url=server.url, token=tokens["bob"])
    assert "FORBIDDEN" in at_a_terminal(site, b"y", "approve", digest).stderr
    site.set(token=tokens["ada"])
    assert at_a_terminal(site, b"y", "approve", digest).returncode == 0
    assert bob.refusal(tool, **write).code == "FORBIDDEN"
    ada.run(tool, **write)
    site.set(token=tokens["cat"])
    site.cli("export", "scenario", "Summer peak")
    assert "Multiplier" in (site.folder / "Summer peak.inp").read_text()
    assert [file.name for file in (site.folder / "north").iterdir()] == ["town.inp"]
