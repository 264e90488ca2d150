"""Flow through the queue, with a real worker."""

import base64
from contextlib import suppress
from datetime import datetime, timedelta

import psutil
import pytest

from forebay.adapters.flow import summary
from forebay.domain.errors import Code
from forebay.entrypoints.bootstrap import catalogue
from support.decks import PORO, edited, write
from support.waiting import alive, until

pytestmark = pytest.mark.usefixtures("engine")


def test_a_job_computes_on_its_includes_as_submitted_and_serves_pages_and_a_plot(site):
    include = write(site.folder / "rock/poro.inc", PORO)
    deck = write(site.folder / "model/CASE.DATA", edited((PORO, f"INCLUDE\n '{include}' /\n")))
    job_id = site.local_client().submit("run_reservoir_simulation", deck=deck)
    write(include, "PORO\n 40*0.05 /\n")
    agent = site.stdio()
    assert agent.ended(job_id)["status"] == "succeeded"
    assert agent.read(job_id)["summary"]["final"]["FPR"] == {"value": pytest.approx(190.68, abs=0.02), "unit": "BARSA"}
    assert agent.read(job_id, "/times_days", offset=0, limit=1) == [1]
    assert len(agent.read(job_id, "/vectors/WBHP:INJ")) == len(agent.read(job_id, "/times_days"))
    summary = agent.read(job_id)["summary"]
    end = datetime.fromisoformat(summary["start"]) + timedelta(days=summary["simulated_days"])
    asked = {"job_id": job_id, "data_path": "/vectors", "quantity": "FPR", "at": str(end.date())}
    assert agent.data("query_calculation_result", **asked) == [{"id": "FPR", **summary["final"]["FPR"]}]
    plot = agent.raw("get_calculation_result", job_id=job_id, data_path="/files/summary.png")
    assert base64.b64decode(plot.content[1].data).startswith(b"\x89PNG")
    assert list(deck.parent.iterdir()) == [deck]


def test_a_missing_include_fails_the_job_with_the_file_s_name(site):
    agent = site.local_client()
    site.worker()
    deck = write(site.folder / "CASE.DATA", edited((PORO, "INCLUDE\n 'poro.inc' /\n")))
    job = agent.ended(agent.submit("run_reservoir_simulation", deck=deck))
    assert (job["status"], job["error_code"]) == ("failed", "INVALID_INPUT")
    assert f"INCLUDE in {deck}, line 31: the file 'poro.inc' does not exist" in job["error_message"]


def test_a_running_simulation_shows_its_vectors_and_after_a_cancel_can_go_on(site):
    agent = site.local_client()
    worker = site.worker()
    deck = write(site.folder / "LONG.DATA", edited(("6*30", "9000*0.5"), ("UNIFIN", "OPTIONS\n 73* 1 /\nUNIFIN")))
    job_id = agent.submit("run_reservoir_simulation", deck=deck, options=["lenient_parsing"])
    until(lambda: " of 9000" in (agent.job(job_id)["progress"] or {}).get("message", ""))
    flows = [child for child in worker.children(recursive=True) if "--threads-per-process=1" in child.cmdline()]
    assert flows
    until(lambda: agent.job(job_id)["partial_available"])
    until(lambda: agent.read(job_id, "/summary/report_steps", partial=True) > 2)
    assert "Flow: OPTIONS: keyword not supported" in agent.read(job_id, "/warnings", partial=True)
    asked = {"job_id": job_id, "data_path": "/vectors", "quantity": "FOPT", "partial": True}
    (so_far,) = agent.data("query_calculation_result", **asked, statistic="max")
    assert so_far["value"] == pytest.approx(100 * so_far["time_days"], rel=1e-3)
    assert agent.read(job_id, "/files/summary.png", partial=True)["mime_type"] == "image/png"
    agent.data("cancel_calculation_job", job_id=job_id)
    assert agent.ended(job_id)["status"] == "cancelled"
    assert not any(map(alive, flows))
    assert {"LONG.EGRID", "LONG.PRT"} <= agent.read(job_id, "/files", partial=True).keys()
    agent.data("export_calculation_result", job_id=job_id, path="out")
    written = summary.read(site.folder / "out/LONG", may_be_torn=True)
    day = agent.read(job_id, "/summary/simulated_days", partial=True)
    assert day == written.days[-1] >= so_far["time_days"]

    write(deck, edited(("6*30", f"{int(2 * day) + 4}*0.5")))
    rest = agent.run("run_reservoir_simulation", deck=deck, restart_from=job_id)
    assert agent.read(rest, "/summary/final/FOPT/value") == pytest.approx(100 * (day + 2), rel=1e-3)
    assert agent.read(rest, "/times_days", limit=1) == [0.5]


def test_doctor_names_the_engine_and_what_it_cannot_run(engine):
    said = catalogue.flow_engine()
    assert f"{engine})" in said
    assert engine == "program" or "cannot run oil-water or oil-gas decks, nor DISGASW" in said


def test_a_run_on_two_cores_whose_processes_are_all_killed_keeps_its_vectors(site):
    site.set(cpus=2)
    agent = site.local_client()
    worker = site.worker()
    job_id = agent.submit(
        "run_reservoir_simulation", deck=write(site.folder / "LONG.DATA", edited(("6*30", "9000*0.5")))
    )
    until(lambda: agent.job(job_id)["partial_available"])
    seen = agent.read(job_id, "/summary/simulated_days", partial=True)
    flows = [child for child in worker.children(recursive=True) if "LONG.DATA" in child.cmdline()]
    for process in (flows[0].parent(), *flows):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert agent.ended(job_id)["status"] == "failed"
    day = agent.read(job_id, "/summary/simulated_days", partial=True)
    assert agent.read(job_id, "/summary/final/FOPT/value", partial=True) == pytest.approx(100 * day, rel=1e-3)
    assert day >= seen
    assert "LONG.UNRST" in agent.read(job_id, "/files", partial=True)


@pytest.mark.parametrize("engine", ["wheel"], indirect=True)
def test_a_team_member_watches_continues_and_maps_a_run(any_site):
    any_site.member("ada")
    any_site.member("bob")
    ada, bob = any_site.local_client("ada"), any_site.local_client("bob")
    any_site.worker()
    write(any_site.folder / "north/Rock/poro.inc", PORO)
    text = edited((PORO, "INCLUDE\n 'ROCK\\PORO.INC' /\n"), ("6*30", "<STEPS>*0.5"))
    write(any_site.folder / "north/LONG.DATA", text)
    job_id = ada.submit("run_reservoir_simulation", deck="LONG.DATA", parameters={"STEPS": 9000})
    until(lambda: ada.job(job_id)["partial_available"] and ada.read(job_id, "/summary/report_steps", partial=True) > 2)
    again = {"deck": "LONG.DATA", "restart_from": job_id}
    assert "Wait for it to end" in ada.refusal("run_reservoir_simulation", **again, parameters={"STEPS": 9}).message
    ada.data("cancel_calculation_job", job_id=job_id)
    ada.ended(job_id)
    asked = {"job_id": job_id, "data_path": "/cells", "quantity": "SOIL", "partial": True}
    assert ada.call("plot_calculation_result", **asked)["semantics"] == "partial"
    again["parameters"] = {"STEPS": ada.read(job_id, "/summary/report_steps", partial=True) + 3}
    assert bob.refusal("run_reservoir_simulation", **again).code is Code.NOT_FOUND
    rest = ada.run("run_reservoir_simulation", **again)
    assert ada.read(rest, "/summary/report_steps") == again["parameters"]["STEPS"]
