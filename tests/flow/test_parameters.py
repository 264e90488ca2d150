"""What a parameter can and cannot do to a deck. No engine runs here."""

import pytest

from forebay.adapters.flow import inputs
from forebay.adapters.flow.catalogue import CALCULATIONS, ReservoirSimulation
from forebay.adapters.flow.deck import DeckWalk
from forebay.adapters.flow.parameters import Template, as_text
from forebay.domain.arguments import parse
from forebay.domain.errors import Code
from support.decks import write
from support.failures import fails
from support.inputs import staged_inputs


def filled(tmp_path, text, **parameters):
    deck = write(tmp_path / "CASE.DATA", text)
    name = DeckWalk(deck, lambda path: path, lambda _: True, tmp_path / "stage", Template(as_text(parameters))).run()
    return (tmp_path / "stage" / name).read_text()


def taken(staged, **arguments):
    files = staged.take(CALCULATIONS[0], parse(ReservoirSimulation, {"deck": "CASE.DATA"} | arguments))
    return sorted(file.path.rpartition("/")[2] for file in files)


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("PORO\n 40*<X> /", 0.25, "PORO\n 40*0.25 /"),
        ("DIMENS\n <X> <X> 1 /", 5.0, "DIMENS\n 5 5 1 /"),
        ("ROCK\n<X>\n/", -1e-05, "ROCK\n-1e-05\n/"),
        ("WELOPEN\n <X> '<X>' <X> / -- <OTHER>", "P-1", "WELOPEN\n 'P-1' 'P-1' P-1 / -- <OTHER>"),
        ("WCONPROD\n P <X> / was <OLD>", "1*", "WCONPROD\n P 1* / was <OLD>"),
        ("ACTIONX\n A /\n FOPR < <X> AND /\n FWCT > 0.5 /", 7, "ACTIONX\n A /\n FOPR < 7 AND /\n FWCT > 0.5 /"),
        ("WELOPEN\n '<X>' /", "*LIST", "WELOPEN\n '*LIST' /"),
        ("UDQ\n DEFINE FU_A FOPR / <X> /", 2, "UDQ\n DEFINE FU_A FOPR / 2 /"),
        ("TITLE\nA <draft> of <X>\nOIL", "7", "TITLE\nA <draft> of 7\nOIL"),
        ("PYINPUT\na<X>b\nPYEND\nROCK\n <X> /\nEND\n<Y>", 1, "PYINPUT\na<X>b\nPYEND\nROCK\n 1 /\nEND\n<Y>"),
    ],
)
def test_a_value_becomes_an_item(tmp_path, text, value, expected):
    assert filled(tmp_path, text, X=value) == expected


def test_a_name_is_filled_far_into_a_large_file(tmp_path):
    numbers = ("0.125 " * 20 + "\n") * 30_000
    assert filled(tmp_path, f"PORO\n{numbers}<X> /\n", X=0.5).endswith("\n0.5 /\n")


@pytest.mark.parametrize(
    "value",
    ["1 /", "1\nEND", "1/", "a'b", "--", "1--", "..", "../x", "a\\b", "$LIB", "1,2", "", " 1", "<Y>", True, None, [1]],
)
def test_a_value_that_is_no_plain_item_is_refused(value):
    with fails(Code.INVALID_ARGUMENT, match="a number or one plain word"):
        parse(ReservoirSimulation, {"deck": "CASE.DATA", "parameters": {"X": value}})


@pytest.mark.parametrize(
    ("text", "parameters", "message"),
    [
        ("RUNSPEC\n<X>\n", {"X": "NOSIM"}, "line 2: a parameter cannot make the keyword NOSIM"),
        ("MULT<X> -- direction\n", {"X": "Z"}, "cannot make the keyword MULTZ"),
        ("ROCK\n -<X> 1 /\n", {"X": -5}, "-<X> would become --5"),
        ("ROCK\n <X>\n <Y> <Z> /\n", {"X": 1}, "line 3: <Y> has no value. Under parameters, give Y, Z"),
        ("ROCK\n 200 / was <X>\n", {"X": 1}, "the deck has no <X>"),
        ("ROCK\n <X> / -- <x>\n", {"X": 1, "x": 2}, "the deck has no <x>.* It has X"),
    ],
)
def test_what_would_change_the_deck_s_form_or_have_no_effect_is_refused(tmp_path, text, parameters, message):
    with fails(Code.INVALID_ARGUMENT, match=message):
        filled(tmp_path, text, **parameters)


@pytest.mark.parametrize("value", ["3*5", "2*", "11*", "*5"])
def test_a_repeat_that_would_move_the_items_after_it_is_refused(value):
    with fails(Code.INVALID_ARGUMENT, match="is a repeat"):
        parse(ReservoirSimulation, {"deck": "CASE.DATA", "parameters": {"X": value}})


def test_a_value_chooses_an_include_and_members_with_the_same_files_share_one_walk(tmp_path, monkeypatch):
    write(tmp_path / "CASE.DATA", "INCLUDE\n 'perm-<REAL>.inc' /\n")
    write(tmp_path / "perm-1.inc", "PERMX\n <K> /\n")
    write(tmp_path / "perm-2.inc", "PERMX\n <K> <MORE> /\n")
    walks = []
    monkeypatch.setattr(inputs, "DeckWalk", lambda *parts, **named: walks.append(1) or DeckWalk(*parts, **named))
    with staged_inputs(tmp_path, confined=True) as staged:
        for permeability in range(3):
            assert taken(staged, parameters={"REAL": 1, "K": permeability}) == ["CASE.DATA", "perm-1.inc"]
        assert len(walks) == 1
        with fails(Code.INVALID_ARGUMENT, match="perm-2.inc, line 2: <MORE> has no value"):
            taken(staged, parameters={"REAL": 2, "K": 1})
        with fails(Code.INVALID_ARGUMENT, match="<REAL> has no value"):
            taken(staged)


def test_an_include_in_another_letter_case_is_found_if_only_one_file_fits(tmp_path):
    write(tmp_path / "model/CASE.DATA", "INCLUDE\n '..\\INCLUDE\\Poro.INC' /\n")
    poro = write(tmp_path / "include/poro.inc", "")
    with staged_inputs(tmp_path, confined=True) as staged:
        assert taken(staged, deck="model/CASE.DATA") == ["CASE.DATA", "poro.inc"]
    assert inputs.Copies({poro: "copy"}).find(tmp_path / "model/../INCLUDE/Poro.INC") == "copy"
    write(tmp_path / "Include/PORO.inc", "")
    with (
        staged_inputs(tmp_path, confined=True) as staged,
        fails(Code.INVALID_INPUT, match="fits .*PORO.inc, .*poro.inc"),
    ):
        taken(staged, deck="model/CASE.DATA")
