import subprocess
import sys

import pytest

from forebay.adapters.system import csv_table
from forebay.adapters.system.csv_table import read_table
from forebay.domain.errors import Code, Failure


def read(folder, content, encoding="utf-8"):
    path = folder / "meters.csv"
    path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
    return read_table(path, ["node", "demand_lps"], ["note"])


@pytest.mark.parametrize(
    "content",
    [
        "node,demand_lps\n007,1.5\nNA,1200\n",
        "\ufeffnode;demand_lps\r\n007;1,5\r\nNA;1.200\r\n",
        "node\tdemand_lps\r007\t1.5\rNA\t1,200",
        "sep=;\nMeters, north, 2024\n\n Demand (LPS) ;NODE;;\n1,5;007;;\n;;;\n\n1 200,0; NA ;;\n",
        'node, demand_lps, owner\n"007", "1,5", "Smith, J"\nnode,demand_lps,owner\nNA,1.2e3\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    rows = read(tmp_path, content)
    assert [(r.text("node"), r.number("demand_lps"), r.text("note")) for r in rows] == [
        ("007", 1.5, ""),
        ("NA", 1200, ""),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_ids_keep_their_letters(tmp_path, encoding):
    assert read(tmp_path, "node,demand_lps\n水厂1,2\n", encoding)[0].text("node") == "水厂1"


def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path):
    (row,) = read(tmp_path, "node,demand_lps,note\nJ1,\uff11.5,Lime \U0001f469\u200d\U0001f3a8 \u2705\n")
    assert (row.number("demand_lps"), row.text("note")[5]) == (1.5, "\U0001f469")


def test_a_row_knows_its_line_in_the_file(tmp_path):
    assert [row.line for row in read(tmp_path, "Title\n\nnode,demand_lps\na,1\n\nb,2\n")] == [4, 6]


def test_three_decimals_after_a_comma_are_decimals_among_semicolons(tmp_path):
    assert read(tmp_path, "node;demand_lps\na;1,234\n")[0].number("demand_lps") == 1.234


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('node,demand_lps\na,"1,234"\n', "line 2: demand_lps 1,234 could mean 1234 or 1.234"),
        ("node,demand_lps\na,1,5\n", "line 2: it has more cells"),
        ("node,demand_lps\na,lots\n", "line 2: demand_lps must be a number, but is 'lots'"),
        ("node,demand_lps\na,inf\n", "must be a number"),
        ("node,demand_lps\na,1e999\n", "must be a number"),
        ("node,demand_lps\na,.\n", "must be a number"),
        ("node,flow\na,1\n", "no column named demand_lps"),
        ("node,Node,demand_lps\na,b,1\n", "more than one column named node"),
        ("a,1\nb,2\n", "no header that names node, demand_lps"),
        ('node,demand_lps\n"a,1\nb,2\n', "unclosed quote"),
        ("", "is empty"),
        (b"PK\x03\x04" + bytes(range(256)), "Export it as CSV"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused_with_the_cause(tmp_path, content, words):
    with pytest.raises(Failure, match=words) as refusal:
        [row.number("demand_lps") for row in read(tmp_path, content)]
    assert refusal.value.code is Code.INVALID_INPUT


def test_a_table_over_the_limit_is_refused_unread(tmp_path):
    path = tmp_path / "huge.csv"
    with path.open("wb") as file:
        file.truncate(csv_table.TABLE_BYTES_MAX + 1)
    with pytest.raises(Failure, match="over 100 MB") as refusal:
        read_table(path, ["node"])
    assert refusal.value.code is Code.TOO_LARGE


def test_a_minus_sign_may_follow_its_number(tmp_path):
    assert read(tmp_path, "node;demand_lps\na;1,5-\n")[0].number("demand_lps") == -1.5


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["Caño", "Süd", "Ås", "Straße", "São João", "Sjö", "Réservoir", "m³/h", "°C"])
def test_a_western_european_letter_among_numbers_is_not_taken_for_chinese(tmp_path, name, encoding):
    others = "".join(f"{at};{at / 7:.2f}\n" for at in range(200))
    assert read(tmp_path, f"node;demand_lps\n{name};2\n{others}", encoding)[0].text("node") == name


METERS = "node,demand_lps\n" + "".join(f"J{at},{at / 4:.2f}\n" for at in range(100, 130))


@pytest.mark.parametrize("lost", range(2, 11))
def test_a_table_whose_last_line_is_cut_is_refused(tmp_path, lost):
    with pytest.raises(Failure, match=r"line 31: (the file seems to be cut off|demand_lps must be a number)"):
        [row.number("demand_lps") for row in read(tmp_path, METERS[:-lost])]


def test_a_cut_id_is_not_taken_for_another(tmp_path):
    with pytest.raises(Failure, match=r"line 31: the file seems to be cut off.*'J12'"):
        read(tmp_path, "demand_lps,node\n" + "".join(f"1,J{at}\n" for at in range(100, 130))[:-2])


@pytest.mark.parametrize(
    ("content", "last"),
    [(METERS, 32.25), ("node,demand_lps\na,1.5\nb,2.25\nc,0.5\nd,3\n", 3), ("node,demand_lps,note\na,1,x\nb,2\n", 2)],
)
def test_a_whole_table_needs_no_final_line_end(tmp_path, content, last):
    assert read(tmp_path, content.rstrip())[-1].number("demand_lps") == last


@pytest.mark.parametrize(
    "content",
    [
        "node,demand_lps,year\na,1.5,2024\nb,2024\nc,2,2024\n",
        "node,demand_lps,count,owner\na,1.5,300,Lee\nb,200,Kim\n",
        "note,node,demand_lps\nx,a,1.5\nb,2\n",
    ],
)
def test_a_row_whose_cells_may_have_shifted_is_refused(tmp_path, content):
    with pytest.raises(Failure, match=r"line 3: it has only \d of the header's \d cells"):
        read(tmp_path, content)


def test_a_meter_at_a_node_may_leave_out_its_coordinates(tmp_path):
    rows = read(tmp_path, "node,demand_lps,x,y\n,2,10,20\na,1.5\n")
    assert [row.number("demand_lps") for row in rows] == [2, 1.5]


def test_valves_and_meters_are_read_without_pandas():
    program = f"import sys, {csv_table.__name__}; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
