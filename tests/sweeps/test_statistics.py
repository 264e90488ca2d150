"""The arithmetic over the members: quantiles, common times and influence."""

import numpy as np
import pytest
from scipy import stats

from forebay.adapters.sweeps import statistics
from forebay.adapters.sweeps.alignment import TimeAxes, rounded
from forebay.adapters.sweeps.influence import Parameters, influence
from forebay.adapters.system.arrays import aligned


def test_statistics_in_blocks_agree_with_numpy(tmp_path, monkeypatch):
    monkeypatch.setattr(statistics, "_BLOCK_VALUES", 200)
    draw = np.random.default_rng(1)
    values = np.where(draw.random((37, 23)) < 0.2, np.nan, draw.normal(20, 3, (37, 23)))
    matrix = statistics.MatrixFile(tmp_path / "matrix", 23)
    for row in values:
        matrix.add(row)
    found = matrix.describe(below=19, above=24)
    count = np.isfinite(values).sum(axis=0)
    expected = {
        "count": count,
        "mean": np.nanmean(values, axis=0),
        "sd": np.nanstd(values, axis=0, ddof=1),
        "min": np.nanmin(values, axis=0),
        "max": np.nanmax(values, axis=0),
        "chance_below": (values < 19).sum(axis=0) / count,
        "chance_above": (values > 24).sum(axis=0) / count,
    } | {f"quantile_{percent}": np.nanpercentile(values, percent, axis=0) for percent in (10, 50, 90)}
    assert found.keys() == expected.keys()
    for name, column in expected.items():
        assert found[name] == pytest.approx(column), name


def test_a_value_that_no_member_has_is_null_and_never_a_chance_of_zero():
    found = statistics.as_lists(statistics.describe(np.array([[np.nan, 1.0]]), 20, None))
    assert (found["count"], found["chance_below"], found["quantile_50"]) == ([0, 1], [None, 1], [None, 1])


def common(*axes):
    known = TimeAxes()
    for times in axes:
        known.add(rounded(times))
    return known.common()


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_common_times_are_those_that_all_members_have_while_they_run(order):
    axes = [[1, 4, 30, 60], [1, 13, 30, 41, 60, 90, 120], [2, 30, 60, 75, 90, 100, 120]]
    assert common(*axes[order]) == ([1, 30, 60, 90, 120], False)


def test_rounding_errors_do_not_part_times():
    assert common([0, 0.1 + 0.2, 0.6], [0, 0.3, 0.6]) == ([0, 0.3, 0.6], False)


def test_members_with_no_schedule_in_common_are_interpolated():
    fine = [0, 0.001, *range(1, 101)]
    assert common([0, 0.001, *np.arange(0.5, 100, 2).tolist(), 100], fine) == (fine, True)


@pytest.mark.parametrize(("holds", "between"), [(None, [15, 35]), ("before", [20, 40]), ("after", [10, 20])])
def test_a_member_is_read_between_its_times_and_never_beyond_them(holds, between):
    found = aligned([1, 3, 7], np.array([10.0, 20, 40]), np.array([0.0, 1, 2, 6, 7, 8]), holds)
    np.testing.assert_array_equal(found, [np.nan, 10, *between, 40, np.nan])


def test_influence_ranks_parameters_and_finds_one_that_acts_both_ways():
    draw = np.random.default_rng(2)
    falling, bowl, idle = draw.uniform(-1, 1, (3, 1000))
    members = [
        {"fixed": 1, "p": {"falling": a, "bowl": b, "idle": c}} for a, b, c in zip(falling, bowl, idle, strict=True)
    ]
    response = -5 * falling + 3 * bowl**2
    reference, records = influence(Parameters.of(lambda: members), response)
    assert reference == pytest.approx(response.mean())
    assert [record["parameter"] for record in records] == ["/p/falling", "/p/bowl", "/p/idle"]
    assert records[0]["rank_correlation"] == pytest.approx(stats.spearmanr(falling, response).statistic, abs=1e-4)
    assert float(records[0]["high_at"].split()[0]) < -0.99, "high goes by the response"
    assert records[1]["high"] - records[1]["low"] > 1.5


def test_changes_of_one_parameter_at_a_time_are_measured_from_the_base_case():
    members = [
        {"a": 1, "b": 1},
        {"a": 0, "b": 1},
        {"a": 2, "b": 1},
        {"a": 1, "b": 0},
        {
            "a": 1,
            "b": 2,
        },
        {"a": 1, "b": 1, "c": "x"},
    ]
    reference, records = influence(Parameters.of(lambda: members), np.array([10, 110, 9, 10.5, 9.5, np.nan]))
    assert reference == 10
    assert [(one["parameter"], one["low"], one["low_at"], one["high"], one["high_at"]) for one in records] == [
        ("/a", 9, "2", 110, "0"),
        ("/b", 9.5, "2", 10.5, "0"),
    ]
