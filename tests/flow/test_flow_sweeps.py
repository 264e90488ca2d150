"""An ensemble of decks, each of which Flow solves with time steps of its own."""

import numpy as np
import pytest

from support.decks import PORO, edited, write


@pytest.mark.usefixtures("wheel")
def test_an_ensemble_has_its_statistics_on_the_report_dates(site):
    decks = {
        "BASE.DATA": edited(),
        "FAST.DATA": edited(("'RATE' 110", "'RATE' 160"), ("6*30", "7 23 5*30")),
        "SHORT.DATA": edited(("'RATE' 110", "'RATE' 70"), ("6*30", "4*30")),
    }
    for name, text in decks.items():
        write(site.folder / name, text)
    site.worker()
    client = site.local_client()
    collect = {"pressure": "/vectors/FPR", "rate": "/vectors/FWIR", "oil": "/summary/final/FOPT/value"}
    sweep = client.run("run_sweep", tool="run_reservoir_simulation", grid={"/deck": list(decks)}, collect=collect)
    members = [client.read(row["job_id"], "/collected/pressure") for row in client.read(sweep, "/members")]
    assert len({len(member["times_days"]) for member in members}) == 3
    found = client.read(sweep, "/statistics/pressure")
    assert found["times_days"][-6:] == [30, 60, 90, 120, 150, 180]
    assert found["count"][-6:] == [3, 3, 3, 3, 2, 2]
    at_day_90 = [member["values"][member["times_days"].index(90)] for member in members]
    assert found["quantile_50"][-4] == pytest.approx(np.median(at_day_90))
    median = {"job_id": sweep, "data_path": "/statistics/pressure", "quantity": "quantile_50"}
    date = client.call("query_calculation_result", **median, at=90)["query"]["at"]["time"]
    assert client.data("query_calculation_result", **median, at=date)[0]["value"] == found["quantile_50"][-4]
    assert client.read(sweep, "/statistics/rate/min")[-3:] == pytest.approx([70, 110, 110], rel=1e-3)


@pytest.mark.usefixtures("wheel")
def test_a_sweep_of_parameters_ranks_its_members_by_their_history_match(site):
    edits = (PORO, "INCLUDE\n 'Poro-<REAL>.inc' /\n"), ("'ORAT' 100", "'ORAT' <RATE>"), ("6*30", "<STEPS>*30")
    write(site.folder / "CASE.DATA", edited(*edits))
    write(site.folder / "poro-1.inc", PORO)
    write(site.folder / "seen.csv", "date,vector,value,error\n2020-01-15,FOPR,90,5\n2020-02-15,FOPT,4050,450\n")
    site.worker()
    client = site.local_client()
    shared = {"deck": "CASE.DATA", "observed": "seen.csv", "parameters": {"REAL": 1}}
    grid = {"/parameters/STEPS": [2, 1], "/parameters/RATE": [100, 70, 90]}  # One step ends before the second value.
    sweep = {"tool": "run_reservoir_simulation", "arguments": shared, "grid": grid}
    assert "<RATE> has no value" in client.refusal("run_reservoir_simulation", **shared).message
    job_id = client.run("run_sweep", **sweep)
    rows = client.data("query_calculation_result", job_id=job_id, data_path="/members", quantity="misfit")
    assert [(row["index"], round(row["value"], 2)) for row in rows[:3]] == [(2, 0), (0, 5), (1, 20)]
    assert client.read(job_id, "/statistics/misfit/count") == 3
