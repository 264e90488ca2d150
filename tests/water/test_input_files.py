import pytest

from forebay.domain.errors import Code, Failure
from support.networks import TOWN, chain, loss_m, series, use

PRESSURE_A = 60 - loss_m(17, 1000, 300)
OPTIONS_FIRST = "[OPTIONS]\nUnits LPS\n" + chain().replace("Units LPS", "")
CHINESE = "; 这是供水管网模型的说明文字，包含节点和管道的数据。\n"  # noqa: RUF001


@pytest.fixture
def simulate(tmp_path):
    return lambda network, **arguments: use("run_simulation", tmp_path, network, **arguments)


SAVED = {
    "BOM before the options": OPTIONS_FIRST.encode("utf-8-sig"),
    "UTF-16": OPTIONS_FIRST.encode("utf-16"),
    "CRLF": chain().replace("\n", "\r\n"),
    "CR": chain().replace("\n", "\r"),
    "tabs": chain().replace(" ", "\t"),
    "no-break spaces": chain().replace(" ", "\xa0"),
    "lower case": chain().replace("[PIPES]", "  [pipes] ;x").replace("Units LPS", "units lps"),
    "no end": chain().replace("[END]\n", "").rstrip(),
    "notes before and after": "Our model\n\n" + chain() + "[notes]\nanything",
    "GBK comments": (CHINESE + chain()).encode("gbk"),
    "Latin-1 comments": ("; Réseau d'été à Besançon\n" + chain()).encode("latin-1"),
    "a very long comment": chain().replace("[PIPES]", "[PIPES]\n;" + "long " * 500),
    "a node called Inf": chain().replace(" C ", " Inf ").replace("\nC ", "\nInf "),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_result(simulate, form):
    assert series(simulate(SAVED[form]), "A", "pressure_m") == pytest.approx(PRESSURE_A, abs=0.002)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_ids_in_chinese_come_back_as_they_were(simulate, encoding):
    text = CHINESE + chain().replace(" A ", " 水厂节点 ").replace("\nA ", "\n水厂节点 ")
    assert simulate(text.encode(encoding))["summary"]["min_pressure_node"] == "水厂节点"


def test_a_pattern_on_one_long_line_keeps_all_its_factors(simulate):
    factors = [1 + hour / 1000 for hour in range(300)]
    result = simulate(chain(extra="[PATTERNS]\n1 " + " ".join(map(str, factors))), duration=299 * 3600)
    assert series(result, "A", "demand_lps") == pytest.approx([10 * factor for factor in factors])


def test_a_file_without_units_says_what_was_assumed(simulate):
    assert "gallons per minute" in simulate(chain("GPM").replace("Units GPM", ""))["warnings"][0]


def test_a_disabled_control_on_a_junction_stays_disabled(simulate):
    result = simulate(chain(extra="[CONTROLS]\nLINK P3 CLOSED IF NODE A ABOVE 10 DISABLED"))
    assert series(result, "P3", "flow_lps") == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize(
    ("extra", "culprit", "fault"),
    [
        ("[JUNCTIONS]\nD 12,5 1", "D 12,5 1", "decimal mark must be a point"),
        ("[PIPES]\n  P9\tC   Nowhere 10 100 100 ; new", "P9 C Nowhere 10 100 100", "undefined node Nowhere"),
        ("[PIPES]\nP9 A C 10", "P9 A C 10", "needs an id, two nodes, a length"),
        ("[VALVES]\nV A C", "V A C", "needs an id, two nodes, a diameter"),
        ("[PIPES]\nP9 A C NaN 100 100", "P9 A C NaN 100 100", "not finite"),
        ('[JUNCTIONS]\n"Old Mill" 1', "Old Mill 1", "must not hold a space"),
        ("[Hydrants]", "[Hydrants]", "invalid section"),
        ("[JUNCTIONS]\nLonely 1 1", "Lonely", "unconnected node"),
        ("[JUNCTIONS]\n" + "节" * 11 + " 1", "节" * 11, "error 252"),
        ("[JUNCTIONS]\nD " + "x" * 400, "D xxx", "bytes long"),
        ("[PATTERNS]\n1 " + "1.0 " * 50 + "high", "1 1.0 1.0", "high"),
        (
            "[RULES]\nRULE 1\nIF SYSTEM TIME > 1\nTHEN PIPE P7 STATUS IS OPEN",
            "THEN PIPE P7",
            "undefined link",
        ),
    ],
)
def test_a_bad_line_is_reported_with_its_number_and_text(simulate, extra, culprit, fault):
    text = "[TITLE]\nOne\nTwo\n" + chain(extra=extra)
    with pytest.raises(Failure) as refusal:
        simulate(text)
    assert refusal.value.code == Code.INVALID_INPUT
    assert f"line {len(text.splitlines()) - 1}, `{culprit}" in refusal.value.message
    assert fault in refusal.value.message


@pytest.mark.parametrize("content", [b"", b"link,node\nP1,J1\n", b"\x89PNG\r\n\x1a\n\0\0\0[", b"[TITLE]\nOnly"])
def test_a_file_that_is_no_network_is_refused(simulate, content):
    with pytest.raises(Failure) as refusal:
        simulate(content)
    assert refusal.value.code == Code.INVALID_INPUT


@pytest.mark.parametrize(
    "lines",
    [
        "HYDRAULICS SAVE {}",
        "hydr save {}",
        '\t"Hydraulically" Saved {}',
        '" HYDR" SAVE {}',
        "HYDRAULICS USE {}",
        "MAP {}",
        "[REPORT]\nFile {}\nNodes All",
        "[BACKDROP]\nFILE {}",
        '[TITLE]\n"[options]x\nHYDRAULICS SAVE {}',
        "[TITLE]\r[OPTIONS]\rHYDRAULICS SAVE {}",
        ";" + "x" * 1022 + "HYDRAULICS SAVE {}",
        ";" + "é" * 511 + "HYDRAULICS SAVE {}",
    ],
)
def test_files_that_the_model_names_are_never_touched(tmp_path, lines):
    precious = tmp_path / "precious"
    precious.write_text("as it was")
    # Only a contaminant run saves its hydraulics.
    text = chain(extra=lines.format("precious"))
    result = use("run_contaminant_simulation", tmp_path, text, node="A", mass_rate_mg_per_min=60)
    assert result["summary"]["nodes_reached"] == 3
    assert precious.read_text() == "as it was"
    assert {path.name for path in tmp_path.iterdir()} == {"precious", "network.inp"}


@pytest.mark.parametrize("disguise", ['""[OPTIONS]', '"\t[OPTIONS]"'])
def test_a_pattern_line_cannot_be_turned_into_a_section_header(simulate, disguise):
    with pytest.raises(Failure, match=r"SAVE in \[PATTERNS\]|must not hold a space"):
        simulate(chain(extra=f"[PATTERNS]\n{disguise}{' 1' * 7}{' ' * 80}\nHYDRAULICS SAVE precious"))


def test_the_engine_prints_nothing(simulate, capfd):
    simulate(TOWN.read_text().replace("[END]", "[REPORT]\nStatus Full"), changes=[{"demand_factor": 9}])
    assert capfd.readouterr() == ("", "")
