"""Observed values as users save them, against vectors whose misfit can be worked out by hand."""

from datetime import datetime

import attrs
import numpy as np
import pytest

from forebay.adapters.flow import misfit, observations
from forebay.adapters.flow.summary import Summary
from forebay.domain.errors import Code
from support.calculations import RecordingContext
from support.decks import write
from support.failures import fails

RUN = Summary(
    start=datetime(2020, 1, 1),
    days=np.array([10.0, 20, 40]),
    steps=np.array([1, 2, 3]),
    vectors={"FOPR": np.float32([100, 80, 60]), "WBHP:P-1": np.float32([200, 190, 150])},
    units={"FOPR": "SM3/DAY", "WBHP:P-1": "BARSA"},
)


def compared(tmp_path, text, run=RUN):
    result = {"summary": {"case": "CASE"}, "warnings": []}
    observed = observations.read(write(tmp_path / "observed.csv", text))
    misfit.add(observed, run, result, RecordingContext(tmp_path))
    return result


@pytest.mark.parametrize(
    "text",
    [
        "date,vector,value,error\n2020-01-21,FOPR,90,5\n2020-01-31,FOPR,65,5\n2020-01-31,WBHP:P-1,173,1.5\n",
        "History\n\nDate;Key;Well;Value;Std\n21.01.2020;foprh;;90;5\n31.01.2020;FOPR;;65;5\n31.01.2020;WBHP;P-1;173;1,5\n",
        "times_days,time,vectors/FOPR,vectors/WBHP:P-1,error\n20,2020-01-21,90,,5\n30,2020-01-31,65,,5\n30,,,173,1.5\n",
        "DAYS,FOPR (Sm3/d),FOPR error,WBHP:P-1 [bar],WBHP:P-1 error,note\n20,90,5,NaN,,ok\n30,65,5,173,1.5,\n",
        "DATE\tWELL\tWBHP\tFOPR\tFOPR_std\terror\n\t\tbarsa\tSM3/DAY\t\t\n21 JAN 2020\tP-1\t-999\t90\t5\t\n"
        "1/31/2020\tP-1\t173\t65\t5\t1.5\n",
    ],
)
def test_a_rate_holds_over_its_step_and_a_pressure_is_interpolated(tmp_path, text):
    result = compared(tmp_path, text)
    assert (result["summary"]["misfit"], result["summary"]["observations"], result["warnings"]) == (9, 3, [])
    assert result["misfit"]["WBHP:P-1"] == {"misfit": 4, "count": 1, "rmse": 3, "bias": -3, "unit": "BARSA"}


def test_what_is_left_out_or_assumed_is_said(tmp_path):
    result = compared(tmp_path, "days,FOPR,FWCT,WBHP:P-1 (psia)\n5,125,0.1,2900\n50,1,0.2,2800\n")
    assert result["summary"]["incomplete_misfit"] == 4
    _, lacking, units, outside, errors = result["warnings"]
    assert ("FWCT" in lacking, "psia, not BARSA" in units, "steps: 1." in outside, "10%" in errors) == (True,) * 4


@pytest.mark.parametrize(
    ("row", "changes"),
    [
        ("50,FOPR,1,1,", {}),
        ("20,WOPR:P-2,1,1,", {}),
        ("20,WBHP:P-1,1,1,psia", {}),
        ("5,FOPR,1,1,", {"restart_step": 1}),
    ],
)
def test_a_run_with_no_value_for_an_observed_one_has_no_total_to_rank_by(tmp_path, row, changes):
    result = compared(
        tmp_path, f"days,vector,value,error,unit\n10,FOPR,125,20%,\n{row}\n", attrs.evolve(RUN, **changes)
    )
    assert (result["summary"]["misfit"], result["summary"]["incomplete_misfit"]) == (None, 1)


def test_values_from_before_the_start_leave_the_total(tmp_path):
    result = compared(tmp_path, "days,FOPR,error\n-30,0,1\n0,0,1\n5,125,25\n")
    assert (result["summary"]["misfit"], result["summary"]["observations"]) == (1, 1)


def test_a_saturation_is_interpolated_and_a_water_cut_holds(tmp_path):
    vectors = dict.fromkeys(("BWSAT:1,1,1", "FWCT"), np.float32([0, 0.25, 0.75]))
    run = attrs.evolve(RUN, vectors=vectors, units=dict.fromkeys(vectors, ""))
    assert compared(tmp_path, 'days,"BWSAT:1,1,1",FWCT\n30,0.5,0.75\n', run)["summary"]["misfit"] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,FOPR\n01/02/2020,1\n01/03/2020,1\n", "line 2: 01/02/2020 could have the day or the month first"),
        ("date,FOPR\nJan 2020,1\n", "line 2: 'Jan 2020' is no whole date"),
        ("date,FOPR,error\n2020-01-21,1,0\n", "an error must be over zero"),
        ("date,FOPR\n2020-01-21,1\n2020-01-21,2\n", "line 3: FOPR has a second value"),
        ("date,FOPR\n2020-01-21,1\n2020-01-22,1O\n", "must be a number"),
        ("when,FOPR\n2020-01-21,1\n", "needs a header with date"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, message):
    with fails(Code.INVALID_INPUT, match=message):
        compared(tmp_path, text)
