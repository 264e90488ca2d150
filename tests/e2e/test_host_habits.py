"""What real hosts send and expect, played by the official client. `make hosts` runs the hosts themselves."""

import base64
import json
import shutil

import pytest
from mcp import MCPError, types

from forebay.domain.errors import Failure
from forebay.entrypoints.remote import read_reply
from support.site import TOWN, Site

CODEX = {"callId": "call_0", "threadId": "monday"}
CODEX_CUT = 12_000


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("habits")) as site:
        yield site


@pytest.fixture(scope="module")
def client(site):
    return site.stdio()


@pytest.fixture(scope="module")
def simulation(client):
    return client.run("run_simulation", network=TOWN)


def test_a_reused_call_id_finds_a_job_only_for_a_true_retry_even_on_another_server(site, client):
    network = shutil.copy(TOWN, site.folder / "reused.inp")

    def job_of(server, meta=CODEX, duration=0):
        return read_reply(server.raw("run_simulation", meta, network=network, duration=duration))["data"]["job_id"]

    first = job_of(client)
    assert job_of(site.stdio()) == first
    others = [job_of(client, duration=60), job_of(client, CODEX | {"threadId": "tuesday"})]
    of_claude = {"claudecode/toolUseId": "toolu_01Qx7mKp2VbN9cRt4LsW8yZd"}
    claudes = job_of(client, of_claude)
    assert len({first, *others, claudes}) == 4
    network.write_text(f"; Edited.\n{TOWN.read_text()}")
    for meta, job_id in ((CODEX, first), (of_claude, claudes)):
        with pytest.raises(Failure, match=f"{job_id}, which read an input file that has been edited"):
            job_of(client, meta)
    network.unlink()
    assert job_of(client, of_claude) == claudes
    with pytest.raises(Failure, match=f"it has job {first}"):
        job_of(client)


def test_a_reused_call_id_tells_sweeps_apart(client):
    def sweep(scale):
        return read_reply(client.raw("run_sweep", CODEX, tool="echo", members=[{"scale": scale}]))["data"]["job_id"]

    assert sweep(1) == sweep(1) != sweep(2)


def test_an_argument_that_a_host_adds_is_ignored_but_a_misspelt_one_is_not(client):
    first = client.submit("echo", request_id="ordered", wait_for_previous=True)
    assert client.submit("echo", request_id="ordered", wait_for_previous=False) == first
    assert "durration (did you mean duration?)" in client.refusal("run_simulation", network=TOWN, durration=0).message
    refusal = client.refusal("analyze_fire_flow", network=TOWN, changes=[{"demand_facter": 2}])
    assert "did you mean demand_factor?" in refusal.message


def test_a_null_stands_for_the_default_of_any_optional_argument(client):
    nulls = dict.fromkeys(client.tools()["run_simulation"].input_schema["properties"])
    changes = [{"demand_factor": 1.1}]
    given = {"network": TOWN, "duration": 0, "request_id": "nulls", "changes": changes}
    first = client.submit("run_simulation", **given)
    changes[0] |= {"keep_controls": None, "node": None}
    assert client.submit("run_simulation", **nulls | given) == first
    assert client.data("list_calculation_jobs", offset=None, limit=None)
    assert "network" in client.refusal("run_simulation", network=None).message


def test_an_unknown_tool_is_an_error_of_the_protocol(client):
    with pytest.raises(MCPError, match=r"did you mean run_simulation\?") as raised:
        client.raw("run_simulaton")
    assert raised.value.error.code == types.INVALID_PARAMS


def test_progress_is_reported_only_when_it_has_risen(site, client):
    marks, reported = site.marks(), []
    job_id = client.submit("hold", marks=marks)
    marks.processes()

    async def note(progress, total, message):
        reported.append(progress)

    while not reported:  # Each wait looks at the job several times.
        asked = {"job_id": job_id, "wait_seconds": 1}
        client.portal.call(lambda asked=asked: client.client.call_tool("get_calculation_job", asked, None, note))
    marks.release()
    assert reported == [0.5]


def test_the_hints_say_what_may_destroy_and_what_forebay_does_not_know(client):
    hints = {name: tool.annotations for name, tool in client.tools().items()}
    assert not any(None in (hint.destructive_hint, hint.open_world_hint) for hint in hints.values())
    declared = {"echo", "hold", "script", "run_sweep"}
    assert {name for name, hint in hints.items() if hint.open_world_hint} == declared
    assert {name for name, hint in hints.items() if hint.destructive_hint} - declared == {
        *("cancel_calculation_job", "close_application", "close_project", "open_project", "restore_checkpoint"),
        *("save_project", "export_completions"),
    }


def test_a_picture_is_never_hidden_behind_structured_content(client, simulation):
    asked = client.raw("get_calculation_result", job_id=simulation, data_path="/files/pressure_map.png")
    for_codex = client.raw("describe_network", CODEX, network=TOWN)
    for reply in (asked, for_codex):
        assert (reply.structured_content, reply.content[1].type) == (None, "image")
    assert client.raw("describe_network", network=TOWN).structured_content == read_reply(for_codex)


def pages(client, meta, **arguments):
    offset = 0
    while offset is not None:
        result = client.raw("get_calculation_result", meta, offset=offset, **arguments)
        assert meta is None or len(result.content[0].text.encode()) < CODEX_CUT
        reply = read_reply(result)
        yield reply["data"]
        offset = reply["page"]["next_offset"]


def test_codex_gets_pages_under_its_cut_and_misses_nothing(client, simulation):
    small, full = (list(pages(client, meta, job_id=simulation, data_path="/nodes")) for meta in (CODEX, None))
    assert len(small) > len(full)
    assert [item for page in small for item in page.items()] == [item for page in full for item in page.items()]
    overview = client.raw("get_calculation_result", CODEX, job_id=simulation)
    assert read_reply(overview)["data"] == client.read(simulation)


def test_codex_gets_long_texts_and_binary_files_under_its_cut_too(client):
    text = "x" * 30_000 + "水" * 5000
    job_id = client.run("echo", value=text)
    assert "".join(pages(client, CODEX, job_id=job_id, data_path="/value")) == text
    code = "file = context.folder / 'b.bin'; file.write_bytes(bytes(range(256)) * 100); context.keep(file)"
    job_id = client.run("script", code=code)
    parts = pages(client, CODEX, job_id=job_id, data_path="/files/b.bin")
    assert b"".join(base64.b64decode(part["base64"]) for part in parts) == bytes(range(256)) * 100
    assert len(json.dumps(client.raw("list_calculation_jobs", CODEX, limit=100).structured_content)) < CODEX_CUT
