import math

import numpy as np
import pytest

from forebay.domain.errors import Failure
from support.networks import TOWN, area_m2, chain, library, series, use, wntr_model, wntr_run

FINE_STEPS = "[TIMES]\nQuality Timestep 0:00:30\nDuration 8:00"
TO_B_S = 500 * area_m2(200) / 0.007
TO_C_S = TO_B_S + 400 * area_m2(100) / 0.002


@pytest.fixture
def inject(tmp_path):
    return lambda network, node, rate=1020, **more: use(
        "run_contaminant_simulation", tmp_path, network, node=node, mass_rate_mg_per_min=rate, **more
    )


@pytest.mark.parametrize("units", ["LPS", "GPM"])
def test_a_pulse_arrives_after_the_travel_time_and_is_all_consumed(inject, units):
    result = inject(chain(units, FINE_STEPS), "A", start_s=1000, injection_s=5000)
    exposure = {row["node"]: row for row in result["exposure"]}
    assert list(exposure) == ["A", "B", "C"]
    assert exposure["B"]["arrival_s"] == pytest.approx(1000 + TO_B_S, abs=60)
    assert exposure["C"]["arrival_s"] == pytest.approx(1000 + TO_C_S, abs=60)
    assert exposure["C"]["peak_mg_per_l"] == pytest.approx(1, abs=0.001)  # 17 mg/s into 17 L/s.
    summary = result["summary"]
    assert summary["injected_mass_g"] == 85
    assert summary["consumed_mass_g"] == pytest.approx(85, rel=0.001)
    assert summary["contaminated_volume_consumed_m3"] == pytest.approx(85, rel=0.01)
    assert result["warnings"] == []


def test_an_injection_at_a_reservoir_stops_when_it_should(inject):
    summary = inject(chain(extra=FINE_STEPS), "R", injection_s=600)["summary"]
    assert summary["consumed_mass_g"] == pytest.approx(10.2, rel=0.001)


@pytest.mark.parametrize("node", ["R", "A"])
@pytest.mark.parametrize("units", ["LPS", "GPM"])
def test_a_concentration_holds_whatever_the_flow(inject, units, node):
    text = chain(units, FINE_STEPS + "\n[PATTERNS]\n1 1 2")
    result = inject(text, node, None, concentration_mg_per_l=3, injection_s=7200)
    assert [row["peak_mg_per_l"] for row in result["exposure"]][-3:] == pytest.approx([3, 3, 3], abs=0.001)
    grams = 3 * (17 + 34) * 3.6
    assert result["summary"]["injected_mass_g"] == pytest.approx(grams, rel=0.001)
    assert result["summary"]["consumed_mass_g"] == pytest.approx(grams, rel=0.005)


@pytest.mark.parametrize("given", [{"rate": None}, {"concentration_mg_per_l": 1}])
def test_an_injection_is_either_a_mass_rate_or_a_concentration(inject, given):
    with pytest.raises(Failure, match="exactly one of"):
        inject(chain(), "A", **given)


def test_decay_is_first_order_and_the_files_own_quality_is_set_aside(inject):
    own = "Quality Age\n[QUALITY]\nB 5\n[SOURCES]\nR CONCEN 9\n"
    own += "[REACTIONS]\nOrder Bulk 2\nGlobal Bulk -9\nGlobal Wall -1\n"
    result = inject(chain(extra=own + FINE_STEPS), "A", decay_per_day=10)
    at_c = series(result, "C", "concentration_mg_per_l")
    assert at_c[0] == at_c[1] == 0
    assert at_c[-1] == pytest.approx(math.exp(-10 * TO_C_S / 86400), abs=0.005)


def test_nothing_enters_where_no_water_flows(inject):
    result = inject(chain().replace("C 20.0 2.0", "C 20 0"), "C")
    assert result["summary"]["injected_mass_g"] == result["summary"]["nodes_reached"] == 0
    assert "No water leaves C" in result["warnings"][0]


def test_a_snapshot_is_refused(inject):
    with pytest.raises(Failure, match="Give a duration"):
        inject(chain(), "A", duration=0)


def test_the_town_consumes_all_that_is_injected_in_the_end(inject):
    summary = inject(TOWN, "J100", injection_s=7200, duration=12 * 86400, report_step_s=86400)["summary"]
    assert summary["consumed_mass_g"] == pytest.approx(summary["injected_mass_g"], rel=0.005)


@pytest.mark.parametrize(("name", "node"), [("Net1", "11"), ("Net3", "123")])
def test_wntr_agrees(inject, tmp_path, name, node):
    result = inject(library(name), node, 100_000, start_s=7200, injection_s=14400, duration=86400)
    model = wntr_model(library(name), 20)
    model.options.quality.parameter, model.options.quality.tolerance = "CHEMICAL", 1e-4
    model.options.reaction.bulk_coeff = model.options.reaction.wall_coeff = 0
    for _, each in model.nodes():
        each.initial_quality = 0
    step_s = model.options.time.pattern_timestep
    model.add_pattern("pulse", [7200 <= time_s < 21600 for time_s in range(0, 2 * 86400, step_s)])
    model.add_source("source", node, "MASS", 0.1 / 60, "pulse")  # kg/s
    expected = wntr_run(model, tmp_path).node["quality"].loc[result["times_s"], result["nodes"].ids].to_numpy().T
    found = result["nodes"].columns["concentration_mg_per_l"]
    assert found.max() > 1
    assert np.abs(1000 * expected - found).sum() < 0.02 * found.sum()


def test_the_peak_is_placed_where_it_first_occurs(inject):
    result = inject(library("Net3"), "123", 1e5, start_s=3600, injection_s=7200, duration=86400)
    assert result["summary"]["peak_concentration_node"] == "123"
