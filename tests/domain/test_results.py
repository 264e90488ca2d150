"""Packing a result, and reading it back by pointer and page."""

import base64
import json
from datetime import date
from enum import Enum
from pathlib import Path

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forebay.adapters.system.csv import as_csv
from forebay.domain.errors import Code
from forebay.domain.jobs.series import Derived, SeriesTable
from forebay.domain.results import blobs, paging
from forebay.domain.results.nodes import materialise
from forebay.domain.results.paging import Page
from forebay.domain.results.reader import IMAGE_BYTES_MAX, Image, Result
from forebay.domain.results.writer import escape, pack
from support.failures import fails
from support.platforms import native


class Packed(Result):
    def __init__(self, value, files=None, pictures=None):
        files, pictures, data = files or {}, pictures or {}, bytearray()
        entries = {name: {"bytes": len(content)} for name, content in files.items()}
        entries |= {name: {"bytes": len(content), "picture": True} for name, content in pictures.items()}
        self.blobs = {blobs.ROOT: pack(value, entries, data.extend), blobs.DATA: bytes(data)}
        self.blobs |= {blobs.FILES + name: content for name, content in files.items()}
        self.blobs |= {blobs.PICTURES + name: content for name, content in pictures.items()}
        self.bytes_read = 0
        super().__init__(self.read)

    def read(self, blob, offset, length):
        data = self.blobs.get(blob, b"")[offset : offset + length]
        self.bytes_read += len(data)
        return data


def reply_length(data):
    """As a host counts it: the text block and the structured content, in one JSON message."""
    body = {"semantics": "result", "data": data, "page": attrs.asdict(Page(10**6, 10**6, 10**6, 10**6))}
    return len(json.dumps({"content": [{"type": "text", "text": json.dumps(body)}], "structuredContent": body}))


def gather(result, path, limit=None):
    """Follows every next_offset and every note of a cut, as a client would."""
    found, offset = None, 0
    while offset is not None:
        excerpt = result.excerpt(path, offset, limit)
        data = excerpt.data
        assert reply_length(data) <= paging.REPLY_CHARACTERS_MAX
        if isinstance(data, dict):
            data = {key: resolved(result, part, limit) for key, part in data.items()}
        elif isinstance(data, list):
            data = [resolved(result, part, limit) for part in data]
        found = data if found is None else found | data if isinstance(data, dict) else found + data
        offset = excerpt.page and excerpt.page.next_offset
    return found


def resolved(result, part, limit):
    return gather(result, part["data_path"], limit) if isinstance(part, dict) and "cut" in part else part


keys = st.text("ab~/0é", max_size=3)
leaves = st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(allow_nan=False, allow_infinity=False)
texts = st.builds(lambda word, times: word * times, st.text('a"水\n😀', max_size=4), st.sampled_from([1, 300, 9000]))


def containers(parts):
    times = st.sampled_from([1, 1, 2, 70, 3000])
    lists = st.builds(lambda items, n: items * n, st.lists(parts, max_size=3), times)
    maps = st.builds(
        lambda entries, n: {f"{key}{i or ''}": part for i in range(n) for key, part in entries.items()},
        st.dictionaries(keys, parts, max_size=3),
        times,
    )
    return lists | maps


def small_enough(value, budget):
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    budget[0] -= 1 + (len(value) // 20 if isinstance(value, str) else 0)
    return budget[0] > 0 and all(small_enough(part, budget) for part in parts)


values = st.recursive(leaves | texts, containers, max_leaves=5).filter(lambda value: small_enough(value, [20_000]))


@given(values, st.sampled_from([None, 777, 10**6]))
def test_any_result_can_be_read_whole_in_replies_that_fit(value, limit):
    result = Packed({"value": value})
    assert json.dumps(gather(result, "/value", limit)) == json.dumps(value)
    assert materialise(result.get("value")) == value
    assert reply_length(result.overview()) <= paging.REPLY_CHARACTERS_MAX


LONG = {
    "list": [n + 0.5 for n in range(30_000)],
    "map": {f"k/{n}~".ljust(50, "."): [n] for n in range(1500)},
    "text": "".join(f"{n}水" for n in range(20_000)),
    "few": [[0.5] * 9000, "x", None],
}


@pytest.fixture
def long():
    return Packed(LONG)


@pytest.mark.parametrize("name", LONG)
def test_long_values_come_back_whole(name):
    long = Packed({name: LONG[name]})
    assert materialise(long.get(name)) == LONG[name] == gather(long, f"/{name}", 10**6)


@pytest.mark.parametrize(
    ("path", "offset", "limit", "data", "page"),
    [
        ("/list", 0, 2, [0.5, 1.5], Page(0, 2, 30_000, 2)),
        ("/list", 468, 3, [468.5, 469.5, 470.5], Page(468, 3, 30_000, 471)),
        ("/list", 29_998, None, [29_998.5, 29_999.5], Page(29_998, 500, 30_000, None)),
        ("/list", 400_000, 5, [], Page(400_000, 5, 30_000, None)),
        ("/list/12345", 0, None, 12_345.5, None),
        ("/map", 1499, 5, {"k/1499~".ljust(50, "."): [1499]}, Page(1499, 5, 1500, None)),
        (f"/map/k~117~0{45 * '.'}/0", 0, None, 17, None),
        ("/text", 8190, 5, LONG["text"][8190:8195], Page(8190, 5, len(LONG["text"]), 8195)),
        ("/text", 4094, 5, LONG["text"][4094:4099], Page(4094, 5, len(LONG["text"]), 4099)),
        ("/few", 0, None, [{"cut": "9000 items", "data_path": "/few/0"}, "x", None], Page(0, 500, 3, None)),
        ("/few/1", 0, None, "x", None),
        ("/few/1", 1, 9, "", Page(1, 9, 1, None)),
        ("/", 1, 1, {"map": {"cut": "1500 entries", "data_path": "/map"}}, Page(1, 1, 4, 2)),
        ("", 2, 1, {"text": {"cut": f"{len(LONG['text'])} characters", "data_path": "/text"}}, Page(2, 1, 4, 3)),
    ],
)
def test_a_page_reads_little_of_a_long_result(long, path, offset, limit, data, page):
    long.bytes_read = 0
    excerpt = long.excerpt(path, offset, limit)
    assert (excerpt.data, excerpt.page) == (data, page)
    assert long.bytes_read < 30_000


def test_a_page_is_filled_to_near_the_size_of_a_reply(long):
    for path in ("/list", "/map", "/text"):
        assert reply_length(long.excerpt(path, 0, 10**6).data) > 0.7 * paging.REPLY_CHARACTERS_MAX


@pytest.mark.parametrize(
    ("path", "code", "words"),
    [
        ("list", Code.INVALID_ARGUMENT, "write /list"),
        ("/lust", Code.NOT_FOUND, "The result has nothing named 'lust'. It has 4 entries, such as list"),
        ("/zzz", Code.NOT_FOUND, "such as list, map, text, few"),
        ("/list/30000", Code.NOT_FOUND, "/list has nothing named '30000'. It has 30000 items"),
        ("/list/-1", Code.NOT_FOUND, "counted from 0"),
        ("/map/other", Code.NOT_FOUND, "1500 entries"),
        ("/few/1/0", Code.NOT_FOUND, "/few/1 has nothing named '0'. It is a single value"),
        ("/few/files", Code.NOT_FOUND, "nothing named 'files'"),
        ("/files/none", Code.NOT_FOUND, "/files has nothing named 'none'"),
    ],
)
def test_a_wrong_path_says_what_is_there(long, path, code, words):
    with fails(code, match=words):
        long.excerpt(path)


@pytest.mark.parametrize(
    ("path", "words", "value"),
    [
        ("/vectors/WBHP:15/9-F-4", "Ask for /vectors/WBHP:15~19-F-4", [200]),
        ("/vectors/WBHP:15/9-F-4/0", "Ask for /vectors/WBHP:15~19-F-4/0", 200),
        ("/nodes/A/1/level", "Ask for /nodes/A~11/level", 3),
    ],
)
def test_a_path_with_a_slash_in_a_name_gets_a_suggestion_that_works(path, words, value):
    result = Packed({"vectors": {"WBHP:15/9-F-4": [200]}, "nodes": {"A": {"level": 2}, "A/1": {"level": 3}}})
    with fails(Code.NOT_FOUND, match=f"{words}$"):
        result.excerpt(path)
    assert result.excerpt(words.split()[-1]).data == value
    with fails(Code.NOT_FOUND, match="such as WBHP:15~19-F-4"):
        result.excerpt("/vectors/WBHP:15/9-F-5")


@pytest.mark.parametrize(("ids", "width"), [(3, 4), (130, 2), (2, 2500), (1, 0)])
def test_a_table_reads_as_maps_of_series_to_seven_digits(ids, width):
    numbers = np.arange(ids * width).reshape(ids, width) + 0.1
    names = [f"n/{n}" for n in range(ids)]
    result = Packed({"nodes": SeriesTable(names, {"up": numbers, "down": np.asfortranarray(-numbers)})})
    expected = {name: {"up": row.tolist(), "down": (-row).tolist()} for name, row in zip(names, numbers, strict=True)}
    assert gather(result, "/nodes") == materialise(result.get("nodes")) == expected
    last = result.excerpt(f"/nodes{escape(names[-1])}/down", 1, 2)
    assert (last.data, last.page.total) == (expected[names[-1]]["down"][1:3], width)
    assert result.overview()["paths"] == ["/nodes", "/nodes/n~10/up", "/nodes/n~10/down"]


@pytest.mark.parametrize(
    ("value", "path", "spelled"),
    [
        ([1.0, float("nan")], "/a/1", "NaN"),
        ({"b": np.float32("inf")}, "/a/b", "Infinity"),
        (np.array([[0, -np.inf]]), "/a/0/1", "-Infinity"),
        (Enum("Bound", {"NONE": np.inf}).NONE, "/a", "Infinity"),
        (attrs.make_class("Point", ["x"])(np.inf), "/a/x", "Infinity"),
        ({"~1/": np.inf}, "/a/~01~1", "Infinity"),
        (SeriesTable(["x", "y"], {"c": np.array([[1.0], [np.nan]])}), "/a/y/c", ["NaN"]),
        (SeriesTable(["x"], {"c": np.array([[1.0, np.inf]])}), "/a/x/c", [1.0, "Infinity"]),
        (SeriesTable(["x"], {"c": np.array([[1.0, -np.inf]])}), "/a/x/c", [1.0, "-Infinity"]),
    ],
)
@pytest.mark.parametrize("own", [{}, {"warnings": ["Mind."]}, {"warnings": "Mind."}])
def test_a_number_that_is_not_finite_is_spelled_out_and_warned_of(value, path, spelled, own):
    result = Packed({"a": value} | own)
    first, *rest = result.overview()["warnings"]
    assert (result.excerpt(path).data, rest) == (spelled, ["Mind."] if own else [])
    assert f"first at {path}." in first
    assert first.endswith(' "NaN", "Infinity" or "-Infinity".')


def test_a_derived_column_is_worked_out_row_by_row_as_it_is_read():
    rules = {"head": Derived("p", [1, 1], [100, 200.5]), "speed": Derived("p", [2, 0.5], [0, 0], absolute=True)}
    result = Packed({"nodes": SeriesTable(["a", "b"], {"p": np.array([[1.0, -2.0], [3.0, -4.0]])}, rules)})
    assert result.excerpt("/nodes").data == {
        "a": {"p": [1, -2], "head": [101, 98], "speed": [2, 4]},
        "b": {"p": [3, -4], "head": [203.5, 196.5], "speed": [1.5, 2]},
    }
    assert result.excerpt("/nodes/b/head", offset=1).data == [196.5]


def test_common_python_values_become_json():
    point = attrs.make_class("Point", ["x"])
    given = {
        1: (
            Path("/a"),
            date(2027, 1, 2),
            Enum("E", {"A": "a"}).A,
            np.int8(3),
            point([2**63]),
            "\udc80",
            True,
            2**63 - 1,
        )
    }
    result = Packed(given)
    assert result.get("1") == [native("/a"), "2027-01-02", "a", 3, {"x": [str(2**63)]}, "\\udc80", True, 2**63 - 1]
    assert result.overview() == {"summary": {}, "warnings": [], "paths": ["/1"]}


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (object(), "holds a object at /, which"),
        ([1], "must return a dict, not list"),
        ({"a": SeriesTable(["x"], {"c": np.zeros((1, 1))}, {"d": Derived("c", [1], [np.nan])})}, "d of /a has a term"),
        ({"a": [object()]}, "holds a object at /a/0"),
        ({"a": SeriesTable(["x"], {"c": np.zeros((2, 2))})}, "column c of /a needs one row for each id"),
        ({"a": SeriesTable(["x"], {"c": np.zeros(1)})}, "needs one row for each id"),
        ({"a": SeriesTable(["x", "y"], {"c": np.ones((2, 1))}, {"d": Derived("c", [1], [0])})}, "d of /a needs a"),
        ({"a": SeriesTable(["x"], {"c": np.ones((1, 1))}, {"d": Derived("c", [1, 1], [0])})}, "d of /a needs a"),
    ],
)
def test_what_is_not_json_fails_the_calculation(value, words):
    with fails(Code.CALCULATION_FAILED, match=words):
        Packed(value)


def test_the_overview_has_summary_warnings_and_example_paths():
    value = {"summary": {"a": {"b": 1}}, "warnings": ["w"], "vectors": {"FOPR": [1], "FGOR": [2]}, "none": {}}
    assert Packed(value, {"out/a.txt": b"a"}).overview() == {
        "summary": {"a": {"b": 1}},
        "warnings": ["w"],
        "paths": ["/summary", "/warnings", "/vectors", "/none", "/files/out/a.txt", "/vectors/FOPR"],
    }


@pytest.mark.parametrize("length", [4500, 9000, 18_000])
def test_a_long_overview_fits_and_says_where_the_rest_is(length):
    value = {"summary": {"s": "x" * length}, "warnings": ["w" * (length // 2)]} | {f"{n}" * 200: 0 for n in range(99)}
    overview = Packed(value).overview()
    assert reply_length(overview) <= paging.REPLY_CHARACTERS_MAX
    assert overview["summary"] == (
        value["summary"] if length < 18_000 else {"cut": "1 entries", "data_path": "/summary"}
    )
    assert overview["warnings"] == (
        value["warnings"] if length < 18_000 else {"cut": "1 items", "data_path": "/warnings"}
    )


@pytest.mark.parametrize(
    "content", [b"", 'a"é水'.encode() * 9000, bytes(range(256)) * 200, b"a" * 20_000 + b"\xff"], ids=len
)
def test_a_file_comes_back_whole_as_text_or_base64(content):
    result, found, offset = Packed({}, {"out/a": content}), b"", 0
    while offset is not None:
        excerpt = result.excerpt("/files/out/a", offset)
        assert reply_length(excerpt.data) <= paging.REPLY_CHARACTERS_MAX
        assert (excerpt.data["name"], excerpt.page.offset, excerpt.page.total) == ("out/a", offset, len(content))
        assert excerpt.page.limit >= (excerpt.page.next_offset or len(content)) - offset
        assert "text" in excerpt.data or b"\xff" in content
        found += excerpt.data["text"].encode() if "text" in excerpt.data else base64.b64decode(excerpt.data["base64"])
        offset = excerpt.page.next_offset
    assert found == content == b"".join(result.file("out/a"))
    assert result.excerpt("/files").data == {"out/a": {"bytes": len(content)}}
    assert result.excerpt("/files/out~1a", len(content) + 5).data["text"] == ""


@pytest.mark.usefixtures("short_transactions")
def test_pictures_come_back_as_images():
    largest = b"x" * IMAGE_BYTES_MAX
    files = {"a.b.JPG": largest, "huge.png": largest + b"x", "a.txt": b""}
    result = Packed({}, files, {"map.png": b"{}".center(200_000)})
    described = Image("image/png", b"{}".center(200_000), drawn=False)
    assert dict(result.images()) == {"a.b.JPG": Image("image/jpeg", largest), "map.png": described}
    excerpt = result.excerpt("/files/map.png")
    assert (excerpt.data, excerpt.images) == ({"name": "map.png", "mime_type": "image/png"}, (described,))
    assert result.files() == list(files)
    assert b"".join(result.file("huge.png")) == files["huge.png"]


@pytest.mark.parametrize("blob", [blobs.ROOT, blobs.DATA])
def test_a_result_that_is_deleted_under_its_reader_has_expired(blob):
    result = Packed({"a": "x" * 1000})
    del result.blobs[blob]
    with fails(Code.RESULT_EXPIRED):
        result.overview()


def test_a_result_in_the_first_stored_form_still_opens():
    data = b'{"n":0}' + np.float32([1.5, 2]).tobytes()
    table = {"keys": {"value": ["n"]}, "buckets": {"value": [[0, 7]]}, "columns": {"p": [7, 2]}}
    parts = {"count": 1, "span": 64, "parts": [{"count": 1, "items": [table]}]}
    stored = {"format": 1, "result": table | {"values": parts}, "files": {"value": {}}}
    result = Packed({})
    result.blobs = {"root": json.dumps(stored).encode(), "data": data}
    assert result.excerpt("/n/n/p").data == [1.5, 2]
    assert json.loads(Packed({"a": 1}).blobs["root"]) == {
        "format": 1,
        "result": {"value": {"a": 1}},
        "files": {"value": {}},
    }


def test_a_spreadsheet_takes_text_for_text():
    assert (
        as_csv([["=1+1", " +x", "-x", "@x", "a,b"], [-1.5, None, "X1"]]) == "'=1+1,' +x,'-x,'@x,\"a,b\"\r\n-1.5,,X1\r\n"
    )


def test_the_path_that_the_overview_gives_for_a_file_leads_to_it():
    result = Packed({}, {"out/a~1.txt": b"said"})
    (path,) = result.overview()["paths"]
    assert result.excerpt(path).data == {"name": "out/a~1.txt", "text": "said"}


@pytest.mark.parametrize(
    "values",
    [
        1_700_000_000 + 60 * np.arange(5),
        1_700_000_000.25 + np.arange(5),
        2024 + np.arange(5) / 8784,
        np.array([3.4e38, 1e40, -3.5e38]),
        np.array([16_777_216, 16_777_218, 16_777_220], np.float32),
    ],
)
def test_a_series_of_large_numbers_keeps_its_values_apart(values):
    table = SeriesTable(["a", "b"], {"large": np.array([values, values]), "small": np.full((2, len(values)), 1 / 3)})
    result = Packed({"table": table})
    assert result.excerpt("/table/b").data == {"large": values.tolist(), "small": [0.3333333] * len(values)}
    assert result.excerpt("/table/b/large", 1, 2).data == values[1:3].tolist()


def test_a_large_shift_takes_no_digits_of_a_derived_series():
    since = {"since_s": np.array([[0.1, 60, 120]], np.float32)}
    result = Packed({"table": SeriesTable(["a"], since, {"unix_s": Derived("since_s", [1], [1.7e9])})})
    assert result.excerpt("/table/a/unix_s").data == [1_700_000_000.1, 1_700_000_060, 1_700_000_120]
