"""analyze_fire_flow against cases worked by hand, a plain bisection and WNTR."""

import pickle
from contextlib import closing

import numpy as np
import pytest
from scipy.optimize import brentq

from forebay.adapters.water.analyses import scan
from forebay.adapters.water.analyses.fire_flow.search import Guess, Trial, search
from forebay.adapters.water.simulation.held_state import HeldNetwork
from forebay.adapters.water.simulation.verification import PhysicsCheck
from forebay.domain.errors import Code
from support.bisection import Bisection
from support.failures import fails
from support.networks import TOWN, chain, library, loss_m, use, wntr_model, wntr_run
from support.wheel_networks import wheel_networks

TOOL = "analyze_fire_flow"


def flows(result):
    return {name: row["available_flow_lps"] for name, row in result["hydrants"].items()}


def by_hand(loss, spare_m):
    return brentq(lambda flow: loss(flow) - spare_m, 0, 1000)


@pytest.mark.parametrize("units", ["LPS", "CMH", "GPM", "MGD"])
def test_a_chain_of_pipes_gives_the_flows_of_hazen_and_williams(tmp_path, units):
    result = use(TOOL, tmp_path, chain(units), needed_flow_lps=80)
    at_a = by_hand(lambda flow: loss_m(17 + flow, 1000, 300), 100 - 40 - 14)
    at_b = by_hand(lambda flow: loss_m(17 + flow, 1000, 300) + loss_m(7 + flow, 500, 200), 100 - 30 - 14)
    at_c = by_hand(
        lambda flow: loss_m(17 + flow, 1000, 300) + loss_m(7 + flow, 500, 200) + loss_m(2 + flow, 400, 100), 66
    )
    assert flows(result) == pytest.approx({"A": at_a, "B": at_b, "C": at_c}, rel=0.002)
    assert result["hydrants"]["A"] == {
        "static_pressure_m": pytest.approx(60 - loss_m(17, 1000, 300), abs=0.01),
        "available_flow_lps": pytest.approx(at_a, rel=0.002),
        "residual_pressure_m": 14,
        "limited_by": "hydrant_pressure",
        "limiting_node": "A",
        "sound": True,
        "passes": True,
        "residual_at_needed_flow_m": pytest.approx(60 - loss_m(97, 1000, 300), abs=0.02),
    }
    assert [row["passes"] for row in result["hydrants"].values()] == [True, True, False]
    assert (result["summary"]["failing"], result["summary"]["all_clear"]) == (1, False)


def test_a_high_consumer_limits_a_hydrant_and_a_junction_without_demand_does_not(tmp_path):
    raised = [{"node": "C", "elevation_m": 80}]
    row = use(TOOL, tmp_path, chain(), nodes=["A"], changes=raised)["hydrants"]["A"]
    expected = by_hand(lambda flow: loss_m(17 + flow, 1000, 300) + loss_m(7, 500, 200) + loss_m(2, 400, 100), 6)
    assert (row["limited_by"], row["limiting_node"]) == ("consumer_pressure", "C")
    assert row["available_flow_lps"] == pytest.approx(expected, rel=0.002)
    result = use(TOOL, tmp_path, chain(), nodes=["A"], changes=[*raised, {"node": "C", "base_demand_lps": 0}])
    assert result["hydrants"]["A"]["limiting_node"] == "A"
    assert "pressure turns negative at junction C" in result["warnings"][0]


def test_the_fire_is_free_of_patterns_and_the_multiplier_and_comes_at_the_peak(tmp_path):
    extra = "Demand Multiplier 2\nDemand Model PDA\nRequired Pressure 50\n[PATTERNS]\n1 1 0.5 3 1"
    result = use(TOOL, tmp_path, chain(extra=extra), nodes=["A"], min_pressure_m=20)
    assert result["summary"]["at_s"] == 7200
    beyond_m = loss_m(42, 500, 200) + loss_m(12, 400, 100)
    assert result["hydrants"]["A"]["limiting_node"] == "C"
    assert flows(result)["A"] == pytest.approx(by_hand(lambda q: loss_m(102 + q, 1000, 300), 60 - beyond_m), rel=0.002)


def test_the_verdict_is_exact_at_the_needed_flow(tmp_path):
    limit = by_hand(lambda flow: loss_m(17 + flow, 1000, 300), 46)
    for factor, passes in ((0.999, True), (1.001, False)):
        row = use(TOOL, tmp_path, chain(), nodes=["A"], needed_flow_lps=limit * factor)["hydrants"]["A"]
        assert row["passes"] is passes is (row["residual_at_needed_flow_m"] >= 14)


def test_the_cap_is_reported(tmp_path):
    row = use(TOOL, tmp_path, chain(), max_flow_lps=50, needed_flow_lps=50)["hydrants"]["A"]
    assert (row["available_flow_lps"], row["limited_by"], row["passes"]) == (50, "max_flow", True)


@pytest.mark.parametrize("demand_lps", [0, 2])
def test_a_hydrant_that_is_cut_off_fails(tmp_path, demand_lps):
    changes = [{"link": "P3", "status": "closed"}, {"node": "C", "base_demand_lps": demand_lps}]
    result = use(TOOL, tmp_path, chain(), changes=changes, needed_flow_lps=1)
    row = result["hydrants"]["C"]
    assert (row["available_flow_lps"], row["static_pressure_m"], row["limited_by"]) == (0, None, "cut_off")
    assert not row["passes"]
    assert flows(result)["A"] == pytest.approx(by_hand(lambda flow: loss_m(15 + flow, 1000, 300), 46), rel=0.002)


def test_a_consumer_that_is_already_low_fails_limits_no_other_and_spoils_the_all_clear(tmp_path):
    arguments = {"changes": [{"node": "C", "elevation_m": 90}], "needed_flow_lps": 1}
    row = use(TOOL, tmp_path, chain(), **arguments)["hydrants"]["C"]
    assert (row["available_flow_lps"], row["limited_by"], row["passes"]) == (0, "static_pressure", False)
    result = use(TOOL, tmp_path, chain(), nodes=["A"], **arguments)
    assert (result["hydrants"]["A"]["limiting_node"], result["summary"]["all_clear"]) == ("A", False)
    assert list(result["consumers_already_below"]) == ["C"]
    assert "Even without a fire" in result["warnings"][0]


def test_a_fire_cannot_draw_more_than_a_valve_lets_through(tmp_path):
    prv = chain(middle="prv")
    psv = use(TOOL, tmp_path, prv.replace("PRV 50.0", "PSV 50.0"), nodes=["B"])["hydrants"]["B"]
    assert psv["available_flow_lps"] == pytest.approx(by_hand(lambda q: loss_m(17 + q, 1000, 300), 10), rel=0.005)
    assert psv["limited_by"] == "supply"
    fcv = use(TOOL, tmp_path, prv.replace("PRV 50.0", "FCV 30"), nodes=["B"])["hydrants"]["B"]
    assert fcv["available_flow_lps"] == pytest.approx(30 - 7, rel=0.005)


def test_a_fire_may_not_make_a_psv_starve_the_consumers_beyond_it(tmp_path):
    row = use(TOOL, tmp_path, chain(middle="prv").replace("PRV", "PSV"), nodes=["A"])["hydrants"]["A"]
    assert row["available_flow_lps"] == pytest.approx(by_hand(lambda q: loss_m(17 + q, 1000, 300), 10), rel=0.005)
    assert row["limiting_node"] == "B"


def test_nothing_passes_in_a_network_that_is_not_sound(tmp_path):
    text = chain(extra="[JUNCTIONS]\nD 0 0.1\n[PUMPS]\nU A D POWER 50")  # So little cannot take up the power.
    result = use(TOOL, tmp_path, text, needed_flow_lps=1)
    assert max(flow or 0 for flow in flows(result).values()) > 1
    assert (result["summary"]["sound"], result["summary"]["passing"]) == (False, 0)
    assert "not sound" in result["warnings"][0]


def test_only_the_hydrant_whose_solution_breaks_a_law_gets_no_flow(tmp_path, monkeypatch):
    monkeypatch.setattr(PhysicsCheck, "_unbalanced", lambda _, rows: rows.outflows_lps[:, :3] > [1000, 6, 1000])
    result = use(TOOL, tmp_path, chain(), needed_flow_lps=1)
    assert [row["passes"] for row in result["hydrants"].values()] == [True, False, True]
    assert (flows(result)["B"], result["summary"]["sound"]) == (None, False)


def test_a_hydrant_whose_solutions_do_not_balance_gets_no_flow(tmp_path, monkeypatch):
    solve = HeldNetwork.solve
    monkeypatch.setattr(HeldNetwork, "solve", lambda held: solve(held) and not held.engine.demands._extras)
    result = use(TOOL, tmp_path, chain(), needed_flow_lps=1)
    assert {(row["available_flow_lps"], row["limited_by"], row["passes"]) for row in result["hydrants"].values()} == {
        (None, "unsound", False)
    }
    assert not result["summary"]["sound"]


@pytest.mark.parametrize("start_lps", [0.01, 20, 1000])
@pytest.mark.parametrize(
    "used", [lambda q: q / 37, lambda q: (q / 37) ** 4, lambda q: max(q - 36, 0), lambda q: 9 * (q > 37)]
)
def test_the_search_finds_the_limit_of_any_rising_loss(used, start_lps):
    found = search(lambda flow: Trial(flow, np.array([used(flow)], float), 0, 0), Guess(start_lps), 1000)
    assert found.flow_lps == pytest.approx(37, rel=0.005)


def test_the_town_gives_the_flows_of_epanet_2_2_in_any_process(tmp_path, monkeypatch):
    result = use(TOOL, tmp_path, TOWN)
    expected = {"J60": 42.86, "J221": 8.19, "J151": 35.29, "J300": 25.94}
    assert {name: flows(result)[name] for name in expected} == pytest.approx(expected, abs=0.02)
    assert [result["hydrants"][name]["limiting_node"] for name in expected] == ["J221", "J221", "J221", "J300"]
    assert (result["summary"]["time"], result["summary"]["most_limiting_node"]) == ("day 1 07:00", "J221")

    def each_in_a_copy(context, work, tasks, progress):
        return [pickle.loads(pickle.dumps(work))(task) for task in tasks]

    monkeypatch.setattr(scan, "spread", each_in_a_copy)
    assert use(TOOL, tmp_path, TOWN)["hydrants"] == result["hydrants"]


@pytest.mark.parametrize("name", ["wntr/Net3", "epyt/BWSN_Network_1", "epyt/Richmond_skeleton", "epyt/foss_poly_1"])
def test_public_networks_agree_with_a_plain_bisection(tmp_path, name):
    result = use(TOOL, tmp_path, wheel_networks()[name])
    with closing(Bisection(wheel_networks()[name], result["summary"]["at_s"], tmp_path, accuracy=1e-5)) as bisection:
        expected = {node: bisection.available_lps(node, steps=18) for node in list(result["hydrants"])[::3]}
    assert {node: flows(result)[node] for node in expected} == pytest.approx(expected, rel=0.005, abs=0.01)


@pytest.mark.parametrize(
    "path", [library("Net2"), library("Net3"), wheel_networks()["epyt/Balerma"]], ids=lambda p: p.stem
)
def test_wntr_finds_the_limiting_node_at_the_limit_when_the_available_flow_is_drawn(tmp_path, path):
    hydrants = use(TOOL, tmp_path, path, at_s=0)["hydrants"]
    limited = [(name, row) for name, row in hydrants.items() if row["limited_by"][:4] in ("hydr", "cons")]
    for name, row in limited[:: len(limited) // 2][:2]:
        model = wntr_model(path)
        model.options.time.duration = 0
        model.add_pattern("fire", [1])
        flow = row["available_flow_lps"] / 1000 / model.options.hydraulic.demand_multiplier
        model.get_node(name).add_demand(flow, "fire")
        pressures = wntr_run(model, tmp_path).node["pressure"].iloc[0]
        assert pressures[row["limiting_node"]] == pytest.approx(14, abs=0.05)
        assert pressures[name] == pytest.approx(row["residual_pressure_m"], abs=0.1)


def test_bad_arguments_are_refused(tmp_path):
    for arguments, words in (
        ({"nodes": ["R"]}, "is a reservoir"),
        ({"nodes": []}, "at least one"),
        ({"needed_flow_lps": 60, "max_flow_lps": 50}, "cannot be above"),
    ):
        with fails(Code.INVALID_ARGUMENT, match=words):
            use(TOOL, tmp_path, chain(), **arguments)


def test_the_map_names_its_changes(tmp_path):
    result = use("analyze_fire_flow", tmp_path, chain(), changes=[{"link": "P3", "diameter_mm": 150}])
    assert result["pictures"]["fire_flow_map.png"].title.startswith("network.inp with P3 150 mm: ")


def test_a_fire_gets_the_surplus_of_an_inflow_that_was_cut_back(tmp_path):
    def hydrants(network, *changes):
        result = use("analyze_fire_flow", tmp_path, network, at_s=0, needed_flow_lps=5, changes=list(changes))
        return result["hydrants"]

    shut_in = hydrants(chain(), {"node": "B", "base_demand_lps": -20}, {"link": "P1", "status": "closed"})["A"]
    assert shut_in["available_flow_lps"] == pytest.approx(20 - 12, rel=0.01)
    assert shut_in["residual_at_needed_flow_m"] <= shut_in["static_pressure_m"]

    full, nearly_full = (hydrants(library("Net2"), {"node": "26", "level_m": level_m}) for level_m in (21.336, 21.33))
    for name, row in nearly_full.items():
        assert full[name]["available_flow_lps"] == pytest.approx(row["available_flow_lps"], rel=0.01)
