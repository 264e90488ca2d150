import pytest

from forebay.domain.results.arrangement import Arrangement

DEPTHS = {"P10": "Infinity", "P9": None, "Q1": 2.5, "p2": -1, "Q2": "-Infinity", "Q3": "NaN"}
ROWS = [{"id": name, "inner": {"depth_m": depth}} for name, depth in DEPTHS.items()]


@pytest.mark.parametrize(
    ("arrangement", "expected"),
    [
        (Arrangement(), "P10 P9 Q1 p2 Q2 Q3"),
        (Arrangement("p", "id"), "p2 P9 P10"),
        (Arrangement(sort_by="inner/depth_m"), "Q2 p2 Q1 P10 P9 Q3"),
        (Arrangement(sort_by="inner/depth_m", descending=True), "P10 Q1 p2 Q2 P9 Q3"),
    ],
)
def test_rows_are_found_and_sorted_as_a_reader_expects(arrangement, expected):
    assert [row["id"] for row in arrangement.of(ROWS)] == expected.split()
