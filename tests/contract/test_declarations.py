"""What the settings may declare of a program, and how its output and its folders are read."""

import os
import tomllib
from pathlib import Path

import attrs
import pytest

from forebay.adapters.processes.declared.progress_pattern import ProgressPattern, ProgressReader
from forebay.adapters.processes.declared.result_table import read_table
from forebay.domain import files
from forebay.domain.arguments import Folder, parse
from forebay.domain.errors import Code, Failure
from forebay.domain.jobs.idempotency import digest
from forebay.entrypoints.bootstrap import catalogue
from forebay.entrypoints.settings import Settings
from forebay.ports.calculation import Calculation
from support.failures import fails
from support.inputs import staged_inputs
from support.platforms import with_links


def declared(toml):
    return parse(Settings, tomllib.loads(f"[calculations.a]\n{toml}"))


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ('command = ["s", "-t", "{t}"]\narguments.t = { type = "number", optional = true }', "into a list"),
        ('command = [["s"]]', "start with the program"),
        ('command = ["s", true]', "must be text"),
        ('command = ["s", "-{v}"]\narguments.v = { type = "boolean", switch = "v" }', "whole item"),
        ('command = ["s"]\narguments.t = { type = "number", default = "high" }', "default or choice 'high'"),
        ('command = ["s"]\narguments.t = { type = "integer", default = 3, choices = [1, 2] }', "one of 1, 2"),
        ('command = ["s"]\narguments.t = { type = "file", default = "x" }', "no default"),
        ('command = ["s"]\narguments.t = { type = "string", defualt = "x" }', "unknown name defualt"),
        ('command = ["s"]\narguments.t = "file"\nworking_folder = "{t}"', "is a folder"),
        ("command = [\"s\"]\nprogress = '(\\d+)%'", "no regular expression"),
        ('command = ["s"]\nprogress = "Step {done}"\nprogress_total = "{steps}"', "must be a number"),
        ('command = ["s"]\nresult = "{case}/x.csv"', "as /files lists it"),
        ('command = ["s"]\nsuccess_statuses = [-9]', "0 or more"),
        ('function = "m:f"\nresult = "x.csv"', "only be set with a command"),
        ('command = ["s"]\nslurm_nodes = 3\nslurm_tasks = 2', "all nodes together"),
    ],
)
def test_a_faulty_declaration_is_refused_with_its_fault(toml, words):
    with pytest.raises(Failure, match=words):
        catalogue.entry_points(declared(toml))


def test_a_declarations_digest_is_as_released_and_follows_all_but_descriptions():
    released = 'command = ["s", 4, "{x}"]\narguments = { x = "file" }\n'
    assert declared(released).declaration("a") == digest([["s", "4", "{x}"], {"x": "file"}, None])[:16]
    assert declared(released + 'result = "r.csv"').declaration("a") != declared(released).declaration("a")
    table = 'command = ["s"]\narguments.x = {{ type = "number", description = "{}", default = {} }}'
    first, reworded, changed = (declared(table.format(*pair)).declaration("a") for pair in ("A1", "B1", "A2"))
    assert first == reworded != changed


def reports(pattern, *reads, total=None):
    made = []
    reader = ProgressReader(ProgressPattern.of(pattern), total, lambda *report: made.append(report))
    for read in reads:
        reader.read(*(read if isinstance(read, tuple) else (1, read)))
    return made


def test_progress_is_the_latest_whole_line_of_either_stream():
    step = "Step {done} of {total}"
    assert reports(step, b"Step 1 of 4\r\nStep   2 of 4\r\nStep size\n") == [(0.5, "Step 2 of 4")]
    assert reports(step, b"Step 5 of 1", (2, b"0 warnings\n"), b"00\n") == [(0.05, "Step 5 of 100")]
    assert reports(step, b"Step 0 of 0\n") == [(None, "Step 0 of 0")]
    assert reports("[{percent}%]", b"\r[  7%]", b"\r[ 50%] \xff") == [(0.07, "[ 7%]"), (0.5, "[ 50%] \ufffd")]
    assert reports("it * t={done}", b"t=9 it 3 t= 0.2D+01\n", total=8) == [(0.25, "t=9 it 3 t= 0.2D+01")]


def test_no_output_makes_a_pattern_slow():
    """As a regular expression, this pattern would not finish with these lines within the test's time limit."""
    pattern = "1*" * 30 + "{done} {total} x"
    assert reports(pattern, *[b"1" * 2**20] * 20, (b"1" * 390 + b"\n") * 3000) == []


PROFILE = [{"part": "web", "mm": 1.5, "MPa": -1200}, {"part": "flange", "mm": 2.25, "MPa": None}]


@pytest.mark.parametrize(
    "text",
    [
        "part,mm,MPa\nweb,1.5,-1200\nflange,2.25,",
        '"part", "mm", "MPa",\r\n"web", 1.5, "-1,200",\r\n"flange", 2.25, N/A,\r\n\r\n',
        "sep=;\nBeam, run 3;;\n;;\npart;mm;MPa\nweb;1,5;-1.200\nflange;2,25;\n",
        "# Version 3\n# part\tmm\tMPa\nweb \t1.5\t-1.2e3\n# halfway\nflange\t2.25\t-\n",
        "part    mm   MPa\n-  [mm] [MPa]\n----------\n web 1.5 -0.12D+04\npart mm MPa\n flange 2.25 NA\n",
    ],
    ids=["plain", "quoted", "German spreadsheet", "commented", "Fortran"],
)
def test_a_table_is_read_as_solvers_and_spreadsheets_write_it(text):
    assert read_table(text, (), False) == {"result": PROFILE, "warnings": []}


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("0 1\n2 3\n", ["time_h", "u"], {"times_h": [0, 2], "result": {"u": [1, 3]}}),
        ("a b\n0 1\n2 3\n", ["t", "u"], {"times": [0, 2], "result": {"u": [1, 3]}}),
        ("% Model: x\n% Time (s)  U (m/s)\n0 1\n2 3\n", [], {"times_s": [0, 2], "result": {"U (m/s)": [1, 3]}}),
        ("time,1,2\n0,5,6\n1,7,8\n", [], {"times": [0, 1], "result": {"1": [5, 7], "2": [6, 8]}}),
        ("n,t,ok\n1,0,no\n2,4,yes\n", [], {"times": [0, 4], "result": {"n": [1, 2], "ok": ["no", "yes"]}}),
        ("case,time\na,1\nb,2\n", [], {"result": [{"case": "a", "time": 1}, {"case": "b", "time": 2}]}),
        ("T,k\n0.5,1\n1.5,3\n", [], {"result": [{"T": 0.5, "k": 1}, {"T": 1.5, "k": 3}]}),
        ("node,u\n7,1\n3,2\n", [], {"result": [{"id": "7", "node": 7, "u": 1}, {"id": "3", "node": 3, "u": 2}]}),
        ("tag,u,u\n007,1,2\n", [], {"result": [{"tag": "007", "u": 1, "u_3": 2}]}),
        (",u\n0,1.5\n", [], {"result": [{"column_1": 0, "u": 1.5}]}),
        ("peak\n1,5\n2,5\n", [], {"result": [{"peak": 1.5}, {"peak": 2.5}]}),
        ("4.5\n", ["peak"], {"result": [{"peak": 4.5}]}),
        # OpenFOAM's residuals, forces and probes.
        ("# Residuals\n# Time \tp\n0 \tN/A\n1 \t0.5\n", [], {"times": [0, 1], "result": {"p": [None, 0.5]}}),
        ("# Time \t(x y)\n1 \t(2 3)\n2 \t(4 5)\n", [], {"times": [1, 2], "result": {"x": [2, 4], "y": [3, 5]}}),
        ("# Time \tx y\n1 \t2 3\n2 \t4 5\n", [], {"times": [1, 2], "result": {"x": [2, 4], "y": [3, 5]}}),
        ("# Probe 0 (0.1 0 0)\n((1 2) (3 4))\n", list("abcd"), {"result": [{"a": 1, "b": 2, "c": 3, "d": 4}]}),
        # CalculiX's totals, and the row of units above the header that FDS writes.
        ("\n total force (fx,fy) for set A\n\n  1.0E+00 -3.0E-03\n", ["x", "y"], {"result": [{"x": 1, "y": -0.003}]}),
        ('s,kW\n"Time","HRR"\n0,0\n1,5\n', [], {"times": [0, 1], "result": {"HRR": [0, 5]}}),
        ("# time u\n# [h] [N]\n0 1\n2 3\n", [], {"times_h": [0, 2], "result": {"u": [1, 3]}}),
        ("case,u\na,0.5 2\n", [], {"result": [{"case": "a", "u": "0.5 2"}]}),
        ("case,u\na,(1 2)\n", [], {"result": [{"case": "a", "u": "(1 2)"}]}),
    ],
)
def test_a_table_is_series_if_it_has_times_and_else_records(text, names, expected):
    assert read_table(text, names, False) == expected | {"warnings": []}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0,1\n2,3\n", "result_columns"),
        ("# Probes\n0.1 100 200\n0.2 300 400\n", "result_columns"),
        ("x,y\n", "no rows"),
        ("x,y,z\n1,2,3\n4,5,6\n7,8", "line 4 has 2 cells for 3"),
        ("x,y\n1,2\n3,4\n5,6,5\n", "line 4 has 3 cells for 2"),
        ("x y\n1 2\n3 ********\n", "line 3 has '\\*+' for y"),
        ("x y\n1 NaN\n3 NaN\n", "line 2 has 'NaN' for y"),
        ("# t (x y)\n1 (2 3)\n2 (4 -nan)\n", "line 3 has '-nan' for y"),
        ("x y\n1 2\n3 1e999\n", "line 3"),
        ("x\ty\n1\t1,234\n", "1234 or 1.234"),
        ('x,y\n1,2\n3,"4\n', "quote"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(text, words):
    with pytest.raises(ValueError, match=words):
        read_table(text, (), False)


def test_what_is_doubtful_in_a_table_is_said():
    def warning(text):
        (only,) = read_table(text, (), True)["warnings"]
        return only

    assert "line 3 has 'failed'" in warning("x,y\n1,nan\n2,failed\n3,4\n")
    assert "End of run" in warning("x,y\n1,2\n3,4\nEnd of run\n")
    assert "cut off" in warning("x,y\n0,1.25E+03\n1,1.26E+03\n2,1.27E+03\n3,1.2")
    assert "named by line 2, but line 1 would fit too" in warning("Beam results\nx y\n1 2\n3 4\n")
    assert "named by line 2, but line 1 would fit too" in warning("# x y\n# made today\n1 2\n3 4\n")
    assert "records" in warning("time,node,u\n0,1,5\n0,2,6\n1,1,7\n1,2,8\n")


@attrs.frozen
class Case:
    case: Folder
    extra: Path | None = None


SOLVE = Calculation(name="solve", description="", arguments=Case, function="", toolset="custom")


@pytest.fixture
def case(tmp_path):
    folder = tmp_path / "project" / "case"
    folder.mkdir(parents=True)
    (folder / "deck").write_text("deck")
    return folder


def taken(case, confined=False):
    with staged_inputs(case.parent, confined=confined) as staged:
        inputs = staged.take(SOLVE, parse(Case, {"case": case.name}))
        return {file.path.removeprefix(str(case)): b"".join(staged.content(file)) for file in inputs}


@with_links
@pytest.mark.parametrize("confined", [False, True])
def test_a_link_in_a_folder_is_followed_only_within_the_project(case, tmp_path, confined):
    (case.parent / "mesh").mkdir()
    (case.parent / "mesh/points").write_text("points")
    (case / "mesh").symlink_to("../mesh")
    (case / "alias").symlink_to("deck")
    expected = {"/": b"", "/alias": b"deck", "/deck": b"deck", "/mesh/points": b"points"}
    assert list(taken(case, confined).items()) == list(expected.items())  # A picture's title names the first.
    (tmp_path / "secret").touch()
    for target, code in [
        (tmp_path / "secret", Code.FORBIDDEN),
        (tmp_path, Code.FORBIDDEN),
        (tmp_path / "absent", Code.FORBIDDEN),
        (case, Code.INVALID_ARGUMENT),
        (case.parent, Code.INVALID_ARGUMENT),
        ("absent", Code.NOT_FOUND),
    ]:
        (case / "mesh/link").symlink_to(target)
        with fails(code, match="mesh/link"):
            taken(case, confined)
        (case / "mesh/link").unlink()


def test_a_folder_past_a_limit_is_refused_before_it_is_copied(case, monkeypatch):
    os.truncate(case / "deck", files.FOLDER_BYTES_MAX + 1)
    with fails(Code.TOO_LARGE, match="earlier runs"):
        taken(case)
    (case / "second").touch()
    monkeypatch.setattr(files, "INPUT_FILES_MAX", 1)
    with fails(Code.TOO_LARGE, match="at most 1 files"):
        taken(case)
    with fails(Code.NOT_FOUND, match="no readable folder"):
        taken(case / "deck")


def test_the_members_of_a_sweep_share_one_copy_of_a_folder(case):
    with staged_inputs(case.parent, confined=True) as staged:
        first = set(staged.take(SOLVE, parse(Case, {"case": "case"})))
        copies = dict(staged.copies)
        (case / "deck").write_text("edited")
        (case / "later").touch()
        assert set(staged.take(SOLVE, parse(Case, {"case": "case/", "extra": "case/deck"}))) == first
        assert staged.copies == copies
