import re
import shutil
from datetime import datetime

import numpy as np
import pytest

from forebay.adapters.flow import joining, simulation, summary
from forebay.domain.errors import Code
from support.calculations import shared
from support.decks import DECK, GRID, PORO, edited, simulate, submitted, write
from support.failures import fails

pytestmark = pytest.mark.usefixtures("engine")


def run(tmp_path, text=DECK, name="model/CASE.DATA"):
    return simulate(write(tmp_path / name, text), tmp_path / "job")


def check_waterflood(result):
    """The producer holds 100 Sm3/day for 180 days. The pressure depends on the grid and the porosity."""
    assert result["times_days"][-1] == 180
    assert result["vectors"]["FOPT"][-1] == pytest.approx(18000, rel=1e-4)
    assert result["vectors"]["FPR"][-1] == pytest.approx(190.68, abs=0.02)


def test_a_run_gives_vectors_units_progress_a_plot_and_files(tmp_path, engine):
    result, context = run(tmp_path, name="model/my case.v2.data")
    check_waterflood(result)
    assert engine in result["engine"]
    assert result["units"].items() >= {("FOPR", "SM3/DAY"), ("WBHP:INJ", "BARSA"), ("BPR:2,3,2", "BARSA")}
    assert (result["summary"]["report_steps"], result["warnings"]) == (6, [])
    assert result["summary"]["start"] == datetime(2020, 1, 1)
    assert result["summary"]["final"]["FOPR"] == {"value": pytest.approx(100), "unit": "SM3/DAY"}
    assert [fraction for fraction, _ in context.reports] == [None, *(step / 6 for step in range(6)), 1]
    assert {file.name for file in context.files} >= {f"MY_CASE_V2.{end}" for end in ("EGRID", "UNRST", "SMSPEC")}
    labels = [curve.label for panel in context.pictures["summary.png"].panels for curve in panel.curves]
    assert {"FOPR", "WBHP:PROD"} <= set(labels)
    assert [file.name for file in (tmp_path / "model").iterdir()] == ["my case.v2.data"]


def test_includes_of_every_kind_are_read_as_they_were_submitted(tmp_path):
    write(tmp_path / "lib/grid.inc", GRID + "INCLUDE\n 'sub\\poro.inc' / from the deck's folder\n")
    write(tmp_path / "model/sub/poro.inc", PORO.rstrip())
    write(tmp_path / "far/x.inc", "PERMX\n 40*200 /\n")
    write(tmp_path / "model/permy.inc", "PERMY\n 40*200 /\n")
    text = edited(
        ("UNIFIN", "PATHS\n 'LIB' '../lib' /\n/\nUNIFIN"),
        (GRID + PORO, "include -- the grid\n-- 'old.inc' /\n\n  '$LIB/grid.inc'\n/\n"),
        ("PERMX\n 40*200 /", f"INCLUDE\n '{tmp_path}/far/x.inc' /"),
        ("PERMY\n 40*200 /", "INCLUDE\n permy.inc /"),
    )
    arguments, context = submitted(write(tmp_path / "model/CASE.DATA", text), tmp_path / "job")
    for folder in ("lib", "model", "far"):
        shutil.rmtree(tmp_path / folder)
    check_waterflood(simulation.run_reservoir_simulation(arguments, context))


def test_a_deck_saved_on_windows_runs(tmp_path):
    deck = write(tmp_path / "CASE.DATA", "")
    text = edited((PORO, "INCLUDE\n 'poro.inc' /\n"), (" A small waterflood", "Restart of the Åsgard flood"))
    deck.write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "poro.inc").write_text("-- Porøsitet\n" + PORO, encoding="cp1252", newline="\r\n")
    check_waterflood(simulate(deck, tmp_path / "job")[0])


def test_a_restart_with_a_grid_file_and_an_import_continues_the_base_run(tmp_path):
    import resfo

    _, base = simulate(write(tmp_path / "base/BASE.DATA"), tmp_path / "first")
    for file in base.files:
        shutil.copy(file, tmp_path / "base")
    resfo.write(tmp_path / "base/poro.bin", [("PORO    ", np.repeat(np.float32([0.25, 0.15]), 20))])
    text = edited(
        (GRID + PORO, "GDFILE\n '../base/BASE.EGRID' /\nIMPORT\n '../base/poro.bin' /\n"),
        ("EQUIL\n 2000 200 2100 0 1900 0 1 /", "RESTART\n '../base/BASE' 3 /"),
        ("SCHEDULE\n", "SCHEDULE\nSKIPREST\n"),
    )
    arguments, context = submitted(write(tmp_path / "model/CASE.DATA", text), tmp_path / "job")
    shutil.rmtree(tmp_path / "base")
    result = simulation.run_reservoir_simulation(arguments, context)
    check_waterflood(result)
    assert list(result["times_days"]) == [120, 150, 180]
    assert any("restarted" in warning for warning in result["warnings"])
    assert result["report_steps"] == [4, 5, 6]
    assert joining.read_with_history(context.folder / "CASE").days[0] == 1


def test_formatted_output_in_many_files_reads_the_same(tmp_path):
    check_waterflood(run(tmp_path, edited(("UNIFOUT", "FMTOUT")))[0])


def test_vectors_are_named_as_opm_s_own_reader_names_them(tmp_path):
    ecl = pytest.importorskip("opm.io.ecl")
    asked = "GOPR\n/\nCOFR\n 'PROD' /\n/\nRPR\n/\nROFT\n 1 2 /\n/\nWOPRL\n 'PROD' 2 /\n/\nTCPU\nSCHEDULE\n"
    text = edited(
        ("UNIFIN", "REGDIMS\n 2 /\nUNIFIN"),
        ("SOLUTION", "REGIONS\nFIPNUM\n 20*1 20*2 /\nSOLUTION"),
        (
            "SCHEDULE\n",
            asked if shutil.which("flow") is None else asked.replace("WOPRL\n 'PROD' 2 /\n/\n", ""),
        ),
    )
    result, context = run(tmp_path, text)
    reference = ecl.ESmry(str(context.folder / "CASE.SMSPEC"))
    assert {"GOPR:G", "COFR:PROD:5,4,2", "RPR:2", "TCPU"} <= set(result["vectors"])
    assert set(reference.keys()) - {"TIME"} == set(result["vectors"])
    for name, values in result["vectors"].items():
        assert values == pytest.approx(reference[name], rel=1e-6), name


def test_a_bad_keyword_fails_with_the_parser_s_message(tmp_path):
    with fails(Code.INVALID_INPUT, match="Unknown keyword: PERMQ"):
        run(tmp_path, edited(("PERMY", "PERMQ")))


def test_the_parser_s_message_names_the_user_s_file_and_line(tmp_path):
    write(tmp_path / "model/poro.inc", PORO)
    write(tmp_path / "model/rock.inc", "INCLUDE\n\n 'poro.inc'\n/\nPERMX\n 40*abc /\n")
    with fails(Code.INVALID_INPUT, match=re.escape(f"{tmp_path}/model/rock.inc line 5")):
        run(tmp_path, edited((PORO + "PERMX\n 40*200 /", "INCLUDE\n 'rock.inc' /")))


def test_a_keyword_that_the_walk_takes_for_data_is_never_read_by_flow(tmp_path):
    outside = write(tmp_path / "outside.inc", "MARKER\n")
    with fails(Code.INVALID_INPUT) as caught:
        run(tmp_path, edited((PORO, f"{PORO}INCLUDE see a/b\n '{outside}' /\n")))
    assert "MARKER" not in caught.value.message


def test_an_action_that_exits_ends_the_run_with_a_warning(tmp_path):
    action = "ACTIONX\n A 1 /\n FOPT > 5000 /\n/\nEXIT\n 0 /\nENDACTIO\nTSTEP"
    result, _ = run(tmp_path, edited(("TSTEP", action)))
    assert result["times_days"][-1] == 60
    assert "The deck ended the run early, at day 60 of 180." in result["warnings"]


def test_an_ignored_keyword_is_a_warning_and_a_quiet_deck_has_not_ended_early(tmp_path):
    text = edited(("METRIC", "METRIC\nMESSAGES\n 90 /\nNSTACK\n 20 /"), ("INIT\n", "INIT\nNOECHO\n"), ("6*30", "60*3"))
    warnings = " ".join(run(tmp_path, text)[0]["warnings"])
    assert "Flow: NSTACK: keyword not supported" in warnings
    assert not re.search("ECHO|early", warnings)


def test_nosim_only_checks_the_deck(tmp_path):
    result, _ = run(tmp_path, edited(("METRIC", "METRIC\nNOSIM")))
    assert result["vectors"] == {}
    assert "not simulated" in result["warnings"][0]


def test_check_only_checks_a_deck_and_use_tuning_honours_its_time_steps(tmp_path):
    deck = write(tmp_path / "CASE.DATA", edited(("TSTEP", "TUNING\n 1 5 /\n/\n/\nTSTEP")))
    checked, _ = simulate(deck, tmp_path / "checked", options=("check_only",))
    assert (checked["vectors"], "not simulated" in checked["warnings"][0]) == ({}, True)
    assert np.diff(simulate(deck, tmp_path / "tuned", options=("use_tuning",))[0]["times_days"]).max() == 5


def test_lenient_parsing_runs_a_deck_with_unsupported_keywords_and_names_them(tmp_path, engine):
    deck = write(tmp_path / "CASE.DATA", edited(("METRIC", "METRIC\nPETOPTS\n INITNNC /\nOPTIONS\n 77* 1 /")))
    if engine == "wheel":
        with fails(Code.INVALID_INPUT, match=r'(?s)PETOPTS.*give options \["lenient_parsing"\]'):
            simulate(deck, tmp_path / "strict")
    write(deck, edited(("'INJ' 'G'", "'INJ ' 'G'"), deck=deck.read_text()))
    result, _ = simulate(deck, tmp_path / "job", options=("lenient_parsing",))
    check_waterflood(result)
    assert re.search("PETOPTS: keyword not supported.*OPTIONS: keyword not supported", " ".join(result["warnings"]))


def test_two_cores_are_threads_on_the_wheel_and_ranks_with_the_program(tmp_path, engine, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    arguments, context = submitted(write(tmp_path / "CASE.DATA"), tmp_path / "job")
    context.cpus = 2
    result = simulation.run_reservoir_simulation(arguments, context)
    check_waterflood(result)
    assert result["cores"] == ({"ranks": 1, "threads": 2} if engine == "wheel" else {"ranks": 2, "threads": 1})


@pytest.mark.parametrize("script", ["exit 1", 'shift 2; exec "$@"'])
def test_an_mpirun_that_fails_or_is_of_another_mpi_gives_way_to_threads(tmp_path, engine, monkeypatch, script):
    write(tmp_path / "bin/mpirun", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    arguments, context = submitted(write(tmp_path / "CASE.DATA"), tmp_path / "job")
    context.cpus = 2
    result = simulation.run_reservoir_simulation(arguments, context)
    check_waterflood(result)
    assert result["cores"] == {"ranks": 1, "threads": 2}
    assert any("used threads" in warning for warning in result["warnings"]) == (engine == "program")


def test_an_oil_water_deck_runs_on_the_program_and_is_refused_by_the_wheel(tmp_path, engine):
    text = edited(("GAS\nDISGAS\n", ""), ("RSVD\n 1900 50\n 2100 50 /\n", ""))
    text = re.sub(r"SGOF.*?SOLUTION", "PVDO\n 20 1.2 1\n 400 1.16 1.4 /\nSOLUTION", text, flags=re.S)
    if engine == "program":
        assert run(tmp_path, text)[0]["vectors"]["FOPT"][-1] == pytest.approx(18000, rel=1e-4)
    else:
        with fails(Code.INVALID_INPUT, match="phases are OIL and WATER. Install the `flow` program"):
            run(tmp_path, text)


@pytest.mark.parametrize(
    ("encoding", "output"), [("cp1252", "UNIFOUT"), ("cp1252", "FMTOUT"), ("utf-8", "UNIFOUT"), ("utf-8", "FMTOUT")]
)
def test_wells_keep_their_names_in_the_deck_s_encoding(tmp_path, encoding, output):
    text = edited(("UNIFOUT", output), ("WBHP", "WOPR\n/\nWBHP")).replace("'PROD'", "'Ø-1'").replace("'INJ'", "'Å-1'")
    (deck := tmp_path / "CASE.DATA").write_text(text, encoding=encoding)
    vectors = simulate(deck, tmp_path / "job")[0]["vectors"]
    assert [vectors["WOPR:Ø-1"][-1], vectors["WOPR:Å-1"][-1]] == pytest.approx([100, 0])


def test_the_plot_keeps_gas_apart_from_oil_and_draws_no_well_before_it_opens(tmp_path):
    late = "TSTEP\n 3*30 /\nWELOPEN\n 'PROD' 'OPEN' /\n/\nTSTEP\n 3*30 /"
    text = edited(("'OPEN' 'ORAT'", "'SHUT' 'ORAT'"), ("TSTEP\n 6*30 /", late), ("WBHP", "FGPR\nWOPR\n/\nWBHP"))
    panels = run(tmp_path, text)[1].pictures["summary.png"].panels
    assert [[curve.label for curve in panel.curves] for panel in panels[:2]] == [["FOPR", "FWIR"], ["FGPR"]]
    curves = {curve.label: curve for panel in panels for curve in panel.curves}
    for name in ("WBHP:PROD", "WOPR:PROD"):
        drawn = np.isfinite(curves[name].y)
        assert curves[name].x[drawn].min() >= 90
        assert curves[name].y[drawn].min() > 50


def test_output_that_flow_does_not_write_is_one_warning_after_the_others(tmp_path):
    text = edited(("WBHP", "ALL\nFOEW\nWOPR\n 'NOPE' /\nWBHP"), ("SCHEDULE\n", "SCHEDULE\nRPTSCHED\n CPU=2 NEWTON /\n"))
    missing_well, unhandled = run(tmp_path, text)[0]["warnings"]
    assert "missing well NOPE" in missing_well
    assert re.fullmatch(r"Flow does not write some output that the deck asks for: .*FOEW.*NEWTON.*", unhandled)


def test_hours_become_days_and_a_cut_summary_is_an_error(tmp_path):
    _, context = run(tmp_path)
    header, data = context.folder / "CASE.SMSPEC", context.folder / "CASE.UNSMRY"
    header.write_bytes(header.read_bytes().replace(b"DAYS    ", b"HOURS   "))
    assert summary.read(context.folder / "CASE").days[-1] == 7.5
    data.write_bytes(data.read_bytes()[:-10])
    with fails(Code.CALCULATION_FAILED, match="damaged"):
        summary.read(context.folder / "CASE")


def test_too_many_values_keep_the_field_vectors_and_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr(simulation, "VALUES_MAX", 40)
    result, _ = run(tmp_path)
    assert list(result["vectors"]) == ["FOPR", "FOPT", "FPR", "FWIR"]
    assert any("Only 4 of" in warning for warning in result["warnings"])


def test_spe1_matches_the_published_run(tmp_path):
    result, _ = simulate(shared("reservoir/spe1/SPE1CASE1.DATA"), tmp_path)
    final = [result["vectors"][name][-1] for name in ("FOPR", "FGOR", "WBHP:INJ")]
    assert final == pytest.approx([5558.12, 21.47, 4285], rel=0.002)
    assert (result["times_days"][-1], result["units"]["FOPR"]) == (3650, "STB/DAY")


def test_spe9_matches_the_published_run(tmp_path):
    result, _ = simulate(shared("reservoir/spe9/SPE9_CP.DATA"), tmp_path)
    gas_oil, water, oil = (result["vectors"][name][-1] for name in ("FGOR", "FWPR", "FOPR"))
    assert [gas_oil, water / (water + oil)] == pytest.approx([5.60, 0.227], rel=0.002)
