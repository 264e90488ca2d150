import pytest

from forebay.domain.labels import label, vector_words


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("min_consumer_pressure_m", "Minimum consumer pressure (m)"),
        ("max_headloss_m_per_km", "Maximum head loss (m/km)"),
        ("energy_kwh_per_m3", "Energy (kWh/m³)"),
        ("consumers_below_20_m", "Consumers below 20 m"),
        ("cost_per_km", "Cost per km"),
        ("quantile_10", "10th percentile"),
        ("our_own_index", "Our own index"),
        ("parameters/changes/0/level_m", "Changes 0 level (m)"),
        ("n111", "n111"),
        ("PUMP_1_m", "PUMP_1_m"),
        ("/changes/0/level_m", "/changes/0/level_m"),
        ("", ""),
    ],
)
def test_a_field_gets_words_and_a_unit_and_an_id_stays_as_it_is(name, expected):
    assert str(label(name)) == expected


def test_a_reservoir_vector_is_spelled_out_only_if_it_is_known():
    assert vector_words("FOPR") == "Field oil production rate"
    assert vector_words("WWITH:I1") == "Well water injection total, observed"
    assert vector_words("WBHP:P1") == "Well bottom-hole pressure"
    assert [vector_words(name) for name in ("YEARS", "FUXY", "")] == [None] * 3
