from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, Literal

import attrs
import jsonschema
import pytest

from forebay.domain.arguments import argument, has_converter, map_files, parse, plain, schema
from forebay.domain.errors import Code
from support.failures import fails


class Speed(Enum):
    SLOW = 1
    FAST = 2


@attrs.frozen
class Part:
    file: Path
    weight: float = argument("In kg.", default=1.5, above=0, maximum=10)


@attrs.frozen(kw_only=True)
class Everything:
    name: str = argument("Its name.")
    count: int | None = argument("How many.", default=None, minimum=0)
    flag: bool = False
    mode: Literal["a", "b"] = "a"
    speed: Speed = Speed.SLOW
    parts: tuple[Part, ...] = ()
    files: dict[str, list[Path]] = attrs.Factory(dict)
    words: Sequence[str] = ()
    loose: Mapping = attrs.Factory(dict)
    bare: list = attrs.Factory(list)
    anything: Any = None


def test_the_schema_describes_each_kind_of_field():
    anything = {"description": "Any JSON value."}
    weight = {"type": "number", "description": "In kg.", "maximum": 10, "exclusiveMinimum": 0, "default": 1.5}
    part = {"properties": {"file": {"type": "string"}, "weight": weight}, "required": ["file"]}
    closed = {"type": "object", "additionalProperties": False}
    assert schema(Everything) == closed | {
        "required": ["name"],
        "properties": {
            "name": {"type": "string", "description": "Its name."},
            "count": {"type": "integer", "description": "How many.", "minimum": 0},
            "flag": {"type": "boolean", "default": False},
            "mode": {"type": "string", "enum": ["a", "b"], "default": "a"},
            "speed": {"type": "integer", "enum": [1, 2]},
            "parts": {"type": "array", "items": closed | part},
            "files": {"type": "object", "additionalProperties": {"type": "array", "items": {"type": "string"}}},
            "words": {"type": "array", "items": {"type": "string"}},
            "loose": {"type": "object", "additionalProperties": anything},
            "bare": {"type": "array", "items": anything},
            "anything": anything,
        },
    }
    jsonschema.Draft202012Validator.check_schema(schema(Everything))


@pytest.mark.parametrize("kind", [bytes, int | str, set[int], dict[int, float], tuple[str, bytes]])
def test_a_type_that_json_cannot_hold_is_refused(kind):
    with pytest.raises(TypeError, match="cannot be the type"):
        schema(kind)


def test_equal_calls_have_one_plain_form():
    given = {
        "name": 10,
        "count": 2.0,
        "parts": [{"file": "a", "weight": 2}],
        "words": ["x"],
        "anything": {"k": [-0.0, "é"]},
    }
    parsed = parse(Everything, given | {"speed": 2, "flag": True, "loose": {"a": 1}, "bare": [True]})
    assert parsed == Everything(
        name="10",
        count=2,
        parts=(Part(Path("a"), 2.0),),
        words=("x",),
        anything={"k": [0.0, "é"]},
        speed=Speed.FAST,
        flag=True,
        loose={"a": 1},
        bare=[True],
    )
    assert repr((parsed.count, parsed.parts[0].weight, parsed.anything["k"][0])) == "(2, 2.0, 0.0)"
    assert plain(parsed)["parts"] == [{"file": "a", "weight": 2.0}]
    assert parse(Everything, plain(parsed)) == parsed
    assert plain(parse(Everything, {"name": ""})) == plain(parse(Everything, {"mode": "a", "name": "", "count": None}))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"count": 1.5}, "expected a whole number, got 1.5 in count"),
        ({"count": "1"}, "expected a finite number, got '1' in count"),
        ({"count": True}, "expected a finite number, got True"),
        ({"count": -1}, "'count' must be >= 0"),
        ({"count": 1e308}, "expected a finite number"),
        ({"parts": [{"file": "a", "weight": float("nan")}]}, r"finite number, got nan in parts\[0\].weight"),
        ({"parts": [{"file": "a", "weight": 0}]}, "'weight' must be > 0"),
        ({"parts": [{"file": "a", "weight": 11}]}, "'weight' must be <= 10"),
        ({"parts": [{"file": ""}]}, "expected a file's path"),
        ({"parts": [{}]}, r"required field missing in parts\[0\].file"),
        ({"parts": ["a"]}, "expected an object"),
        ({"words": "abc"}, "expected a list, got 'abc'"),
        ({"words": [1.5]}, "expected text, got 1.5"),
        ({"files": []}, "expected an object"),
        ({"files": {"a": "b"}}, "expected a list"),
        ({"name": "a\0b"}, "expected text"),
        ({"name": "\ud800"}, "surrogates"),
        ({"flag": 1}, "expected true or false, got 1"),
        ({"mode": "c"}, "expected one of a, b, got 'c'"),
        ({"speed": 3}, "expected one of 1, 2"),
        ({"anything": {"a": [float("inf")]}}, "finite number"),
        ({"anything": ["\0"]}, "expected text"),
        ({"anything": {"\0": 1}}, "expected text"),
        (
            {"nome": 1, "cont": 2},
            r"arguments: unknown name cont \(did you mean count\?\), nome .*known: name, .*anything\)\.$",
        ),
    ],
)
def test_a_bad_value_is_refused_by_name(values, words):
    with fails(Code.INVALID_ARGUMENT, match=words):
        parse(Everything, {"name": "x"} | values)


def test_at_most_ten_faults_are_told():
    with fails(Code.INVALID_ARGUMENT) as caught:
        parse(Everything, {"name": "x", "words": [None] * 50})
    assert caught.value.message.count("; expected text") == 9


def test_files_are_found_at_any_depth():
    parsed = parse(Everything, {"name": "a", "parts": [{"file": "a"}], "files": {"k": ["b"]}})
    moved = map_files(parsed, lambda file: "/copy" / file)
    assert (moved.name, moved.parts, moved.files) == ("a", (Part(Path("/copy/a")),), {"k": [Path("/copy/b")]})


def test_a_field_is_described_and_checked_by_the_same_bounds():
    fields = {"size": argument("Size.", minimum=1, maximum=3), "rate": argument("Rate.", default=0.5, above=0)}
    kind = attrs.make_class("Bounded", fields)
    kind.__annotations__ = {"size": int, "rate": float}
    assert schema(kind)["properties"] == {
        "size": {"type": "integer", "description": "Size.", "minimum": 1, "maximum": 3},
        "rate": {"type": "number", "description": "Rate.", "exclusiveMinimum": 0, "default": 0.5},
    }
    assert [plain(parse(kind, {"size": size})) for size in (1, 3)] == [{"size": size, "rate": 0.5} for size in (1, 3)]
    for values in ({}, {"size": 0}, {"size": 4}, {"size": 1, "rate": 0}):
        with fails(Code.INVALID_ARGUMENT):
            parse(kind, values)


def test_a_choice_of_one_is_a_choice():
    assert schema(Literal["only"]) == {"type": "string", "enum": ["only"]}


def test_a_whole_number_is_taken_as_far_as_json_keeps_it_exact():
    assert parse(Everything, {"name": "x", "count": 2**53}).count == 2**53
    with fails(Code.INVALID_ARGUMENT, match="a whole number"):
        parse(Everything, {"name": "x", "count": 2**53 + 1})


def test_a_converter_is_found_at_any_depth():
    @attrs.frozen
    class Doubled:
        size: int = attrs.field(converter=lambda size: 2 * size)

    @attrs.frozen
    class Nested:
        parts: dict[str, list[Doubled]] | None

    assert [has_converter(kind) for kind in (Doubled, Nested, Everything)] == [True, True, False]


@attrs.frozen
class Pairs:
    point: tuple[float, float] | None = None
    loads: tuple[tuple[str, float], ...] = ()
    source: tuple[Path, int] | None = None


def test_a_fixed_length_tuple_keeps_the_type_of_each_item():
    given = {"point": [1, 2], "loads": [["J1", 3], [7, 3.5]], "source": ["a.csv", 2]}
    parsed = parse(Pairs, given)
    assert repr((parsed.point, parsed.loads)) == "((1.0, 2.0), (('J1', 3.0), ('7', 3.5)))"
    assert map_files(parsed, lambda file: "/copy" / file).source == (Path("/copy/a.csv"), 2)
    assert parse(Pairs, plain(parsed)) == parsed

    validator = jsonschema.Draft202012Validator(schema(Pairs))
    assert validator.is_valid(plain(parsed))
    assert not validator.is_valid({"point": [1, 2, 3]})
    assert not validator.is_valid({"loads": [["J1", "much"]]})


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"point": [1, 2, 3]}, r"expected a list of 2 items, got \[1, 2, 3\] in point"),
        ({"point": [1]}, "expected a list of 2 items"),
        ({"point": "12"}, "expected a list of 2 items"),
        ({"loads": [["J1", "much"]]}, r"expected a finite number, got 'much' in loads\[0\]\[1\]"),
    ],
)
def test_a_fixed_length_tuple_refuses_another_length_or_type(values, words):
    with fails(Code.INVALID_ARGUMENT, match=words):
        parse(Pairs, values)
