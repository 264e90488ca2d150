"""What is kept at submission and what Flow gets to see. No engine runs here."""

import re
from pathlib import Path

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forebay.adapters.flow.catalogue import CALCULATIONS, ReservoirSimulation
from forebay.adapters.flow.deck import DeckWalk
from forebay.adapters.flow.inputs import follow
from forebay.adapters.flow.parameters import Template
from forebay.adapters.flow.simulation import run_reservoir_simulation
from forebay.adapters.processes import job_folder, runner
from forebay.adapters.processes.workspace import FolderWorkspaces
from forebay.domain.errors import Code, Failure
from forebay.domain.files import hashed
from forebay.domain.jobs.attempt import Attempt
from forebay.domain.jobs.job import Request
from support.decks import Keeper, simulate, submitted, write
from support.failures import fails
from support.inputs import staged_inputs


def kept(tmp_path, text, confined=False):
    for name in ("a.inc", "b.inc", "act.py"):
        write(tmp_path / name, "")
    keeper = Keeper(confined)
    follow(ReservoirSimulation(deck=write(tmp_path / "CASE.DATA", text)), keeper)
    return {path.name for path in keeper.kept} - {"CASE.DATA"}


@pytest.mark.parametrize(
    "before",
    [
        "-- INCLUDE\n-- 'b.inc' /\n",
        "SKIP\nINCLUDE\n 'b.inc' /\nENDSKIP\n",
        "TITLE\nInclude faults\n",
        "TITLE\nEnd of life\n",
        "RPTSOL\n RESTART\n FIP=3 /\n",
        "GRUPTREE\n IMPORT FIELD /\n LOAD FIELD /\n/\n",
        "PYINPUT\nimport math\nPYEND\n",
    ],
)
def test_words_that_only_look_like_keywords_are_passed_over(tmp_path, before):
    assert kept(tmp_path, f"{before}INCLUDE\n 'a.inc' /\nEND\nINCLUDE\n 'b.inc' /\n") == {"a.inc"}


def test_an_include_is_found_far_into_a_large_file(tmp_path):
    numbers = "0.125 " * 20 + "\n"
    text = f"PORO\n{numbers * 30_000}/\nINCLUDE\n 'a.inc' /\nPERMX\n{numbers * 30_000}/\nINCLUDE\n 'gone' /\n"
    assert kept(tmp_path, text) == {"a.inc"}
    with fails(Code.INVALID_INPUT, match="line 60007:"):
        simulate(tmp_path / "CASE.DATA", tmp_path / "job")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nINCLUDE\n 'gone.inc' /\n", r"INCLUDE in .*CASE.DATA, line 2: the file 'gone.inc' does not exist"),
        ("INCLUDE\n '$LIB/a.inc' /\n", r"no PATHS keyword before it defines \$LIB"),
        ("INCLUDE\n './CASE.DATA' /\n", "includes itself"),
        ("INCLUDE\n 'a.inc'\nINCLUDE\n 'b.inc' /\n", "expected one file name"),
        ("INCLUDE\n 'a.inc'\n", "does not end with a slash"),
        ("RESTART\n 'BASE' 3 /\n", "BASE.UNRST"),
    ],
)
def test_a_fault_fails_the_job_and_says_where(tmp_path, text, message):
    arguments, context = submitted(write(tmp_path / "CASE.DATA", text), tmp_path / "job")
    write(tmp_path / "gone.inc", "-- It came too late.")
    with fails(Code.INVALID_INPUT, match=message):
        run_reservoir_simulation(arguments, context)


@pytest.mark.parametrize(
    "text",
    [
        "INCLUDE\n '../outside.inc' /\n",
        "INCLUDE\n 'OUT/outside.inc' /\n",
        "INCLUDE\n 'link.inc' /\n",
        "PATHS\n 'UP' '..' /\n/\nINCLUDE\n '$UP/outside.inc' /\n",
        "IMPORT\n '..\\outside.inc' /\n",
        "GDFILE\n '../absent.EGRID' /\n",
        "RESTART\n '../BASE' 1 /\n",
        "PYINPUT\nprint(1)\nPYEND\n",
        "pyaction\n A SINGLE /\n 'act.py' /\n",
        "SLAVES\n 'S' 'S' 1* '..' /\n/\n",
    ],
)
def test_a_team_s_deck_stays_inside_the_project_folder_and_runs_no_code(tmp_path, text):
    deck = write(tmp_path / "project/CASE.DATA", text.replace("OUT", str(tmp_path)))
    (tmp_path / "project/link.inc").symlink_to(write(tmp_path / "outside.inc", ""))
    with staged_inputs(deck.parent, confined=True) as keeper, fails(Code.FORBIDDEN):
        follow(ReservoirSimulation(deck=deck), keeper)


def test_a_personal_deck_keeps_its_python_action(tmp_path):
    assert kept(tmp_path, "PYACTION\n A SINGLE /\n 'act.py' /\n") == {"act.py"}


def test_a_job_refuses_code_in_a_file_that_was_too_big_to_store(tmp_path, monkeypatch):
    """Such a file is hashed and then vetted in place, so the two readings may have met different texts."""
    deck = write(tmp_path / "CASE.DATA", "PYINPUT\nprint(1)\nPYEND\n")
    unstored = attrs.evolve(hashed(str(deck), [deck.read_bytes()]), kept=False)
    (flow,) = CALCULATIONS
    workspace = FolderWorkspaces(tmp_path, {flow.name: flow.function}).of(Attempt("north", "job", 1))
    workspace.prepare(Request(tool=flow.name, arguments={"deck": str(deck)}, inputs=(unstored,)), [(unstored, ())])
    monkeypatch.chdir(tmp_path)  # The runner changes the working directory, and this restores it.
    runner.run(workspace.path)
    assert job_folder.read_outcome(workspace.path).problem.code is Code.FORBIDDEN


WORDS = [
    b"INCLUDE",
    b"iNcLuDe",
    b"IMPORT",
    b"GDFILE",
    b"RESTART",
    b"PATHS",
    b"PYACTIONS",
    b"PYINPUT",
    b"TITLE",
    b"SCHEDULE",
    b"<A>",
    b"IN<B>",
]
WORDS += [
    b"SKIP",
    b"ENDSKIP",
    b"END",
    b"ENDINC",
    b"RPTSOL",
    b"'a.inc' /",
    b"'a.inc' /",
    b"/",
    b"--",
    b"'",
    b"",
]
GAPS = st.sampled_from([b"", b"", b" ", b",", b"\xa0", b"\r", b"\x01"])
LINES = st.tuples(GAPS, st.sampled_from(WORDS), GAPS, st.sampled_from([b"", b"", b"", *WORDS])).map(b"".join)


@settings(max_examples=500)
@given(st.lists(LINES, max_size=8))
def test_whatever_the_text_flow_sees_no_path_but_ours(tmp_path_factory, lines):
    folder = tmp_path_factory.getbasetemp() / "walk"
    deck, empty = write(folder / "CASE.DATA", ""), write(folder / "empty", "")
    deck.write_bytes(b"\n".join(lines))
    stage = tmp_path_factory.mktemp("stage")
    try:
        values = {
            name: word for name, word in (("A", "INCLUDE"), ("B", "CLUDE")) if f"<{name}>".encode() in b"".join(lines)
        }
        name = DeckWalk(
            deck, lambda path: deck if path == deck else empty, lambda _: False, stage, Template(values)
        ).run()
    except Failure:
        return
    seen = Path(stage / name).read_bytes().split(b"\n")
    for line, following in zip(seen, [*seen[1:], b""], strict=True):
        # The first word, as Flow's parser cuts it.
        seven_bits = bytes(byte & 0x7F for byte in line.partition(b"--")[0])
        word = next(iter(re.findall(rb"[^\x01\t-\r ,]+", seven_bits)), b"").upper()
        assert word != b"PATHS"
        assert not word.startswith((b"PYACTION", b"PYINPUT"))
        if word == b"RESTART":
            assert re.match(rb"'[\w-]+' ", following)
        if word in (b"INCLUDE", b"IMPORT", b"GDFILE"):
            assert re.match(rb"'\d+/[\w.]*' ", following)
