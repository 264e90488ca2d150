"""A run that goes on from an earlier job, and the vectors of one that has not ended."""

import shutil
from datetime import datetime

import numpy as np
import pytest
import resfo

from forebay.adapters.flow import joining, simulator, summary
from forebay.adapters.flow.restart_files import whole_steps
from forebay.domain.errors import Code
from support.calculations import shared
from support.decks import DECK, edited, simulate, write
from support.failures import fails

NO_RESTART_STEPS = DECK.replace("RPTRST\n BASIC=2 /\n", "")


def run(tmp_path, name, text=DECK, base=None, **arguments):
    deck = write(tmp_path / f"model-{name}/CASE.DATA", text)
    return simulate(deck, tmp_path / name, base=base and tmp_path / base, **arguments)[0]


def cut(file, share):
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * share) | 1])


def at_report_steps(result, name):
    return [value for value, step in zip(result["vectors"][name], result["report_steps"], strict=True) if step]


@pytest.mark.parametrize("formats", ["UNIFOUT", "FMTIN\nFMTOUT"])
def test_a_restart_of_a_restart_joins_all_three_runs(tmp_path, engine, formats):
    deck = edited(("UNIFIN\nUNIFOUT", formats), ("6*30", "<STEPS>*30"))
    run(tmp_path, "first", deck, parameters={"STEPS": 2})
    run(tmp_path, "second", deck, "first", parameters={"STEPS": 4})
    shutil.rmtree(tmp_path / "first")
    result = run(tmp_path, "third", deck, "second", parameters={"STEPS": 6})
    assert [step for step in result["report_steps"] if step] == [1, 2, 3, 4, 5, 6]
    assert (result["dates"][0], result["dates"][-1]) == ("2020-01-02", "2020-06-29")
    assert at_report_steps(result, "FOPT") == pytest.approx([3000 * step for step in range(1, 7)], rel=1e-4)
    assert result["vectors"]["FPR"][-1] == pytest.approx(190.68, abs=0.02)
    assert result["summary"]["restart"] == {"job_id": "second", "step": 4, "day": 120}
    assert "differed in STEPS (4)" in result["warnings"][0]
    if "UNIFOUT" in formats:  # OPM's own reader finds the history, wherever the files are put.
        exported = shutil.copytree(tmp_path / "third/scratch", tmp_path / "out", ignore=shutil.ignore_patterns("deck"))
        reader = pytest.importorskip("opm.io.ecl").ESmry(str(exported / "CASE.SMSPEC"), True)
        assert reader["TIME"] == pytest.approx(result["times_days"])


def test_spe1_cut_in_the_middle_of_a_record_ends_as_the_whole_run_does(tmp_path, engine):
    """It has DRSDT 0, which Debian's program would restart 5% low."""
    pytest.importorskip("opm")
    deck = shared("reservoir/spe1/SPE1CASE1.DATA").read_text()
    whole = run(tmp_path, "whole", deck)
    cut(tmp_path / "whole/scratch/CASE.UNRST", 0.5)
    cut(tmp_path / "whole/scratch/CASE.UNSMRY", 0.55)
    result = run(tmp_path, "rest", deck, "whole")
    assert 55 < result["summary"]["restart"]["step"] < 61
    for name in ("FOPR", "FGOR", "WOPT:PROD", "WBHP:INJ"):
        assert at_report_steps(result, name) == pytest.approx(at_report_steps(whole, name), rel=0.002)
    assert "wheel" in result["engine"]
    assert any("DRSDT" in warning for warning in result["warnings"]) == (engine == "program")


def test_an_old_program_alone_refuses_to_restart_a_deck_with_drsdt(tmp_path, monkeypatch):
    monkeypatch.setattr(simulator, "_program", lambda _: simulator.Simulator("2022.10", "flow"))
    with fails(Code.INVALID_INPUT, match="cannot be trusted to restart a deck with DRSDT"):
        simulator.choose({"OIL", "GAS"}, tmp_path, restarts_with={"DRSDT"})
    assert simulator.choose({"OIL", "GAS"}, tmp_path).program == "flow"


def test_a_deck_that_asks_for_no_restart_steps_writes_a_few_and_can_go_on(tmp_path, engine):
    dates = "DATES\n" + "".join(f" {day} JAN 2020 /\n" for day in range(2, 12)) + "/\nTSTEP\n 10 19*5 /"
    deck = edited(("TSTEP\n 6*30 /", dates), deck=NO_RESTART_STEPS)
    run(tmp_path, "first", deck)
    steps = [values[0] for keyword, values in resfo.read(tmp_path / "first/scratch/CASE.UNRST") if "SEQNUM" in keyword]
    assert [step for step in steps if step] == list(range(3, 31, 3))
    cut(tmp_path / "first/scratch/CASE.UNSMRY", 0.6)
    result = run(tmp_path, "second", deck, "first")
    assert (result["vectors"]["FOPT"][-1], result["warnings"]) == (pytest.approx(11500, rel=1e-4), [])


@pytest.mark.usefixtures("wheel")
@pytest.mark.parametrize(("controls", "interval"), [("1 1 1\n 3*0 2", 1), ("5*1 2*2", 1), ("1 1 6*0 1", 2)])
def test_restart_steps_that_rptsched_asks_for_by_number_are_all_written(tmp_path, controls, interval):
    run(tmp_path, "job", edited(("TSTEP\n 6*30", f"RPTSCHED\n {controls} /\nTSTEP\n 12*1"), deck=NO_RESTART_STEPS))
    with (tmp_path / "job/scratch/CASE.UNRST").open("rb") as stream:
        steps = [step.number for step in whole_steps({".UNRST": stream}) if step.number]
    assert steps == list(range(interval, 13, interval))


def test_only_a_step_that_ends_at_midnight_is_continued(tmp_path, engine):
    run(tmp_path, "first", edited(("6*30", "3*0.5")))
    result = run(tmp_path, "second", edited(("6*30", "6*0.5")), "first")
    assert result["summary"]["restart"]["day"] == 1
    assert at_report_steps(result, "FOPT") == pytest.approx([50, 100, 150, 200, 250, 300], rel=1e-4)
    own = edited(("SOLUTION\n", "SOLUTION\nRESTART\n '../first/scratch/CASE' 3 /\n"), ("6*30", "6*0.5"))
    with fails(Code.INVALID_INPUT, match="step 3 ends at 2020-01-02 12:00"):
        run(tmp_path, "own", own)


def test_a_restart_that_does_not_fit_its_base_is_refused(tmp_path, engine):
    run(tmp_path, "first", edited(("6*30", "3*30")))
    unfit = {
        "nothing left": ("6*30", "3*30"),
        "other steps": ("6*30", "6*25"),
        "other start": ("1 'JAN' 2020", "31 'JAN' 2020"),
        "other units": ("METRIC", "FIELD"),
    }
    for name, edit in unfit.items():
        with fails(Code.INVALID_INPUT):
            run(tmp_path, name, edited(edit), "first")
    cut(tmp_path / "first/scratch/CASE.UNRST", 0.2)
    with fails(Code.INVALID_INPUT, match="no whole restart step"):
        run(tmp_path, "too early", DECK, "first")


@pytest.mark.usefixtures("wheel")
def test_files_that_are_cut_anywhere_give_only_whole_steps(tmp_path):
    whole = run(tmp_path, "job")
    case = tmp_path / "job/scratch/CASE"
    data = case.with_suffix(".UNSMRY").read_bytes()
    for size in range(0, len(data), 7):
        case.with_suffix(".UNSMRY").write_bytes(data[:size])
        if part := summary.read(case, may_be_torn=True):
            assert part.vectors["FOPT"] == pytest.approx(whole["vectors"]["FOPT"][: len(part.days)])
            assert part.report_steps() == [*whole["report_steps"][: len(part.days) - 1], None]
    with case.with_suffix(".UNRST").open("r+b") as stream:
        starts = [entry.start for _, entry in whole_steps({".UNRST": stream})[-1].entries]
        for size in sorted({*starts, *(start + 30 for start in starts[:-1])}, reverse=True):
            stream.truncate(size)
            stream.seek(0)
            assert whole_steps({".UNRST": stream})[-1].number == 5


@pytest.mark.usefixtures("wheel")
def test_a_parser_s_message_cites_the_user_s_line_in_spite_of_what_is_added(tmp_path):
    run(tmp_path, "first", edited(("6*30", "30")))
    deck = edited(("'ORAT' 100", "'ORAT' abc"))
    with fails(Code.INVALID_INPUT, match=f"CASE.DATA line {deck.splitlines().index('WCONPROD') + 1}\\b"):
        run(tmp_path, "second", deck, "first")


def test_totals_that_flow_starts_again_go_on_and_recovery_factors_are_left_out(tmp_path, engine):
    deck = edited(
        ("UNIFIN", "REGDIMS\n 2 1 /\nUNIFIN"),
        ("SOLUTION", "REGIONS\nFIPNUM\n 20*1 20*2 /\nSOLUTION"),
        ("FOPR\n", "FOE\nFGST\nFMWPT\nROPT\n/\nRWIT\n/\nROFT\n 1 2 /\n/\nWOPTL\n PROD 1 /\n/\nCOPT\n PROD /\n/\n"),
        ("6*30", "<STEPS>*30"),
    )
    whole = run(tmp_path, "whole", deck, parameters={"STEPS": 6})
    run(tmp_path, "first", deck, parameters={"STEPS": 2})
    run(tmp_path, "second", deck, "first", parameters={"STEPS": 4})
    result = run(tmp_path, "third", deck, "second", parameters={"STEPS": 6})
    assert whole["vectors"].keys() - result["vectors"].keys() == {"FOE"}
    assert {"ROPT:1", "ROFT:1-2", "WOPTL:PROD:1"} <= result["vectors"].keys()
    for name in result["vectors"]:
        assert at_report_steps(result, name) == pytest.approx(at_report_steps(whole, name), rel=0.02), name
    assert any("left out: FOE" in warning for warning in result["warnings"])


@pytest.mark.parametrize("later", [[300, 400], [400, 500], [300], [400]])
def test_a_total_that_only_some_releases_carry_over_is_counted_once(later):
    def tracer(days, values):
        vectors, units = {"FTPTSEA": np.float32(values)}, {"FTPTSEA": "SM3"}
        days = np.array(days[: len(values)], float)
        return summary.Summary(start=datetime(2020, 1, 1), days=days, steps=days // 10, vectors=vectors, units=units)

    joined = joining.join(tracer([10], [100]), tracer([40, 50], later))
    assert joined.vectors["FTPTSEA"] == pytest.approx(10 * joined.days)


def test_a_schedule_that_ends_before_the_restart_is_told_how_far_it_must_reach(tmp_path, engine):
    run(tmp_path, "first", edited(("6*30", "4*30")))
    with fails(Code.INVALID_INPUT, match="report step 4 must end on day 120"):
        run(tmp_path, "second", edited(("6*30", "2*30")), "first")
