import pytest

from forebay.domain.errors import Failure
from support.networks import TOWN, chain, loss_m, series, use, wntr_model, wntr_run

# C lies 10 m above the valve's outlet, and so is the critical node.
DAY = "[PATTERNS]\n1 0.5 0.5 3 3 3\n"


def zone(units="LPS", extra=""):
    text = chain(units, extra, middle="prv")
    return text.replace("C 20.0", "C 40.0").replace(f"C {20 / 0.3048} ", f"C {40 / 0.3048} ")


@pytest.fixture
def regulate(tmp_path):
    return lambda network, **arguments: use("analyze_pressure_regulation", tmp_path, network, **arguments)


def settings(result):
    return [row["setting_m"] for row in result["settings"]]


@pytest.mark.parametrize("service_m", [20, 45])
@pytest.mark.parametrize("units", ["LPS", "GPM"])
def test_the_search_finds_the_lowest_setting_also_above_the_present_one(regulate, units, service_m):
    result = regulate(zone(units), service_pressure_m=service_m)
    assert 0 <= settings(result)[0] - (service_m + 10 + loss_m(2, 400, 100)) <= 0.1
    assert result["summary"]["critical_node"] == "C"
    assert result["summary"]["service_pressure_kept"]


def test_each_time_slot_gets_its_own_setting_by_the_clock(regulate):
    result = regulate(zone(extra=DAY + "[TIMES]\nStart ClockTime 11 pm"), slot_hours=[1, 22.5])
    assert settings(result) == pytest.approx([30.05 + loss_m(q, 400, 100) for q in (6, 1)], abs=0.051)
    day, night = settings(result)
    assert series(result, "B", "pressure_m") == pytest.approx([night, night, day, day, day], abs=0.001)


def test_no_setting_is_given_for_hours_that_the_run_never_reaches(regulate):
    with pytest.raises(Failure, match="ends before hour 6 of slot_hours"):
        regulate(zone(), slot_hours=[6, 23])
    given = [{"valve": "P2", "setting_m": 40, "from_hour": hour} for hour in (6, 23)]
    assert "before hour 6, so that setting of P2 is not checked" in regulate(zone(), settings=given)["warnings"][0]


def test_a_run_that_ends_before_the_peak_says_so(regulate):
    assert "duration=18000" in regulate(zone(extra=DAY), duration=3600)["warnings"][0]
    assert regulate(zone(extra=DAY))["warnings"] == []


def test_given_settings_are_evaluated_and_leakage_follows_the_pressure(regulate):
    result = regulate(zone(), settings=[{"valve": "P2", "setting_m": 25}], leakage_lps=2)
    # A has half of P1; B and C have half of P3 each, and both lose 25 m.
    before = 500 * (60 - loss_m(17, 1000, 300)) + 200 * 50 + 200 * (40 - loss_m(2, 400, 100))
    share = 400 * 25 / before
    assert result["summary"]["leakage_saved_percent"] == pytest.approx(100 * share, abs=0.01)
    assert result["summary"]["leakage_saved_m3_per_day"] == pytest.approx(2 * 86.4 * share, abs=0.01)
    assert result["nodes_below_service_pressure"] == ["C"]
    assert "take junction C below" in result["warnings"][0]


def test_the_models_own_leaks_give_the_saving_and_none_is_made_up(regulate):
    given = [{"valve": "P2", "setting_m": 32}]
    leaky = regulate(zone(extra="[EMITTERS]\nB 0.5"), settings=given)["summary"]
    assert leaky["leakage_saved_m3_per_day"] == pytest.approx(0.5 * (50**0.5 - 32**0.5) * 86.4, abs=0.05)
    assert regulate(zone(), settings=given)["summary"]["leakage_saved_m3_per_day"] is None


def test_two_inlets_of_one_zone_are_lowered_together(regulate):
    second = "[JUNCTIONS]\nD 30\n[PIPES]\nP4 D C 400 100 100\n[VALVES]\nV A D 200 PRV 50"
    assert settings(regulate(zone(extra=second))) == pytest.approx([30.05 + loss_m(1, 400, 100)] * 2, abs=0.21)


def test_a_consumer_that_no_valve_can_help_does_not_block_the_search(regulate):
    result = regulate(zone().replace("A 40.0", "A 90.0"))
    assert settings(result)[0] < 31
    assert "junction A cannot keep" in result["warnings"][0]


def test_wntr_confirms_the_towns_setting_and_that_a_lower_one_fails(regulate, tmp_path):
    (found,) = settings(regulate(TOWN, duration=86400))
    lowest = []
    for setting_m in (found, found - 0.15):
        model = wntr_model(TOWN)
        model.get_link("PRV1").initial_setting = setting_m
        lowest.append(wntr_run(model, tmp_path).node["pressure"].filter(regex="^J").min().min())
    assert lowest[0] > 19.995 > lowest[1]


@pytest.mark.parametrize(
    ("network", "arguments", "words"),
    [
        (chain(), {}, "has no PRV"),
        (zone(), {"valves": ["P1"]}, "not a PRV"),
        (zone(), {"max_setting_m": 10}, "No settings were found"),
        (zone(), {"settings": [{"valve": "P2", "setting_m": 30, "from_hour": 23}]}, "none that ends it"),
    ],
    ids=["no valve", "a pipe", "bounds", "one slot"],
)
def test_what_cannot_be_regulated_is_refused(regulate, network, arguments, words):
    with pytest.raises(Failure, match=words):
        regulate(network, **arguments)
