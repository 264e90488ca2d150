"""A query of a water result agrees with its summary, or says why not."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from forebay.adapters.pictures.maps import draw_map
from forebay.adapters.system.arrays import reduce
from forebay.adapters.water.catalogue import CALCULATIONS
from forebay.domain.errors import Failure
from forebay.domain.results import captions
from forebay.domain.results.maps import banded_map
from forebay.domain.results.reader import Result
from forebay.domain.results.selection import Query
from forebay.domain.results.sheets import features
from support.calculations import calculate
from support.networks import chain
from support.site import TOWN


def run(tool, folder, **arguments):
    calculation = next(one for one in CALCULATIONS if one.name == tool)
    values, _ = calculate(calculation, folder, **{"network": TOWN} | arguments)
    return values, Result.of(values)


def test_extremes_between_report_times_are_the_summarys(ask, tmp_path):
    values, result = run("run_simulation", tmp_path, report_step_s=6 * 3600, changes=[{"demand_factor": 1.4}])
    summary = values["summary"]
    low = ask(result, "/nodes", quantity="pressure_m", group="consumer", below=20)
    assert len(low.rows) == summary["consumers_below_20_m"] > 0
    worst = low.rows[0]
    assert (worst["id"], worst["time"]) == (
        summary["min_consumer_pressure_node"],
        summary["min_consumer_pressure_time"],
    )
    assert round(worst["value"], 3) == summary["min_consumer_pressure_m"]
    assert values["nodes"].columns["pressure_m"][values["nodes"].ids.index(worst["id"])].min() > 20

    for path, quantity, group, figure, where in (
        ("/nodes", "pressure_m", "junction", "max_pressure_m", "max_pressure_node"),
        ("/links", "velocity_mps", "pipe", "max_velocity_mps", "max_velocity_pipe"),
    ):
        top = ask(result, path, quantity=quantity, group=group, statistic="max", descending=True).rows[0]
        assert (top["id"], round(top["value"], 3)) == (summary[where], summary[figure])

    assert (
        "summary's extremes leave out: 2 (WORKS, HILL)"
        in ask(result, "/nodes", quantity="pressure_m", below=20).warnings
    )
    assert "only 20 of 324 ids" in ask(result, "/lowest_pressures", quantity="pressure_m", below=40).warnings
    assert "No other was tested" not in ask(result, "/tanks", quantity="min_level_m", below=40).warnings
    assert "series do not hold" in ask(result, "/nodes", quantity="demand_lps", statistic="max").warnings


def test_no_window_hides_a_consumer_that_finer_reports_show_under_the_limit(ask, tmp_path):
    changes = [{"demand_factor": 1.4}]
    _, coarse = run("run_simulation", tmp_path, report_step_s=6 * 3600, changes=changes)
    _, fine = run("run_simulation", tmp_path, report_step_s=900, changes=changes)
    seen = 0
    for start_s in range(0, 42 * 3600, 6 * 3600):
        window = {"quantity": "pressure_m", "group": "consumer", "below": 20, "start": start_s, "end": start_s + 21600}
        for name in ask(fine, "/nodes", **window).values:
            found = ask(coarse, "/nodes", ids=(name,), **window)
            assert name in found.values or f"stored times: 1 ({name})" in found.warnings
            seen += 1
    assert seen


def test_junctions_without_supply_say_so_even_where_they_do_not_match(ask, tmp_path):
    values, result = run("analyze_valve_closure", tmp_path, links=["PRV1"], start_s=25200)
    dry = ask(result, "/nodes", quantity="pressure_m", group="junction", at="day 1 08:00", below=1)
    assert set(dry.values) >= set(values["nodes_without_supply"]) != set()
    assert "No supply from day 1 07:00" in dry.rows[0]["note"]
    assert "Rows with a note" in ask(result, "/nodes", quantity="demand_lps", at=0, above=1000).warnings


def test_a_short_pulse_between_reports_has_the_summarys_peak(ask, tmp_path):
    pulse = {"node": "J151", "mass_rate_mg_per_min": 1000, "start_s": 4000, "injection_s": 600, "report_step_s": 21600}
    values, result = run("run_contaminant_simulation", tmp_path, duration=43200, **pulse)
    top = ask(result, "/nodes", statistic="max", descending=True).rows[0]
    assert top["value"] == pytest.approx(values["summary"]["peak_concentration_mg_per_l"], rel=1e-3)


def test_the_towns_map_has_the_scale_of_its_pipes(tmp_path):
    _, result = run("run_simulation", tmp_path, duration=0)
    layout = result.layout()
    pipe = layout.elements["links"].ids.index("P120")
    length_m = float(next(line for line in TOWN.read_text().splitlines() if line.split()[:1] == ["P120"]).split()[3])
    drawn = np.hypot(*np.diff(layout.elements["links"].lines[pipe], axis=0).T).sum()
    assert drawn * layout.metres_per_unit == pytest.approx(length_m, rel=0.1)


def test_made_up_coordinates_are_never_exported(tmp_path):
    (tmp_path / "bare.inp").write_text(TOWN.read_text().split("[COORDINATES]")[0] + "[END]\n")
    _, result = run("run_simulation", tmp_path, network=tmp_path / "bare.inp", duration=0)
    with pytest.raises(Failure, match="no coordinates"):
        features(result, Query(data_path="/nodes"), reduce)


def test_a_ranking_of_pipes_lies_on_the_pipes(tmp_path):
    values, result = run("analyze_flushing", tmp_path, node="J151", flow_lps=8, duration=14400)
    made, _, _ = features(result, Query(data_path="/pipes"), reduce)
    assert [(one["id"], one["geometry"]["type"]) for one in made] == [
        (pipe["pipe"], "LineString") for pipe in values["pipes"]
    ]


def test_a_query_of_chlorine_says_why_it_finds_more_than_the_summary(ask, tmp_path):
    changes = [{"node": "R", "dose_mg_per_l": 0.6}]
    (tmp_path / "chain.inp").write_text(chain())
    arguments = {"network": tmp_path / "chain.inp", "quality": "chemical", "duration": 172800, "changes": changes}
    values, result = run("run_simulation", tmp_path, **arguments)
    low = {"quantity": "concentration_mg_per_l", "below": 0.2}
    whole_run = ask(result, "/nodes", **low)
    assert (len(whole_run.rows), values["summary"]["consumers_below_min_concentration"]) == (3, 0)
    assert "give start=86400" in whole_run.warnings
    assert not ask(result, "/nodes", start=86400, **low).rows


def test_other_kinds_are_named_in_one_order_and_not_in_a_table_of_their_own(ask, tmp_path):
    _, result = run("run_simulation", tmp_path, duration=0)
    assert not ask(result, "/pumps", quantity="energy_kwh").warnings
    for descending in (False, True):
        assert "2 (PUMP1, PRV1)" in ask(result, "/links", quantity="flow_lps", at=0, descending=descending).warnings


def test_a_maps_key_counts_segments_and_not_their_pipes(tmp_path, monkeypatch):
    (tmp_path / "chain.inp").write_text(chain())
    (tmp_path / "valves.csv").write_text("link,node\nP1,R\nP3,B\n")
    _, result = run("analyze_criticality", tmp_path, network=tmp_path / "chain.inp", valves=tmp_path / "valves.csv")
    for caption in ("caveat", "credit", "title"):
        monkeypatch.setattr(captions, caption, lambda *_, **__: "")
    query = Query(data_path="/segments", quantity="unserved_volume_m3")
    picture, _ = banded_map(captions.Computed(None, result), query, reduce, [1000], None)
    figure = Figure(layout="constrained")
    draw_map(figure, picture)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["1000 and over (2)", "under 1000 (1)"]


def test_a_missing_file_of_a_result_with_none_is_refused_plainly():
    with pytest.raises(Failure, match=r"It is empty\.$"):
        Result.of({"files": {}}).at("/files/network.inp")
