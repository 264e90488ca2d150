"""`forebay serve`, through the official client."""

import base64
import json
import os
import re
import shutil
import signal
import sys
from subprocess import PIPE

import psutil
import pytest

from forebay.entrypoints import remote
from support.site import FOREBAY, TOWN, Site
from support.waiting import alive, until

FORMS = pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])


def workers(site):
    return site.processes("entrypoints.worker.on_demand")


@FORMS
def test_a_simulation_is_submitted_awaited_paged_and_drawn(site, mode):
    shutil.copy(TOWN, site.folder / "水 town.inp")
    client = site.stdio(mode=mode)
    receipt = client.raw("run_simulation", network="水 town.inp", duration=86400)
    assert receipt.structured_content == json.loads(receipt.content[0].text)
    assert receipt.structured_content["semantics"] == "task"
    job = client.ended(receipt.structured_content["data"]["job_id"])
    assert (job["status"], job["tool"], job["result_available"], job["error_code"]) == (
        "succeeded",
        "run_simulation",
        True,
        None,
    )
    stamps = [job[f"{name}_at"] for name in ("created", "started", "finished", "queue_expires", "result_expires")]
    assert stamps == sorted(stamps)
    assert all(re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{6}\+00:00", stamp) for stamp in stamps)

    overview = client.read(job["job_id"])
    path = f"/nodes/{overview['summary']['min_pressure_node']}/pressure_m"
    pressures = client.read(job["job_id"], path)
    assert 0 <= min(pressures) - overview["summary"]["min_pressure_m"] < 0.01  # The lowest falls between two reports.
    heads = client.read(job["job_id"], path.replace("pressure_m", "head_m"))
    elevation = client.data(
        "describe_network", network="水 town.inp", data_path=path.replace("pressure_m", "elevation_m")
    )
    assert heads == pytest.approx([pressure + elevation for pressure in pressures], abs=0.001)
    page = client.call("get_calculation_result", job_id=job["job_id"], data_path=path, limit=2, offset=1)
    assert (page["data"], page["page"]) == (
        pressures[1:3],
        {"offset": 1, "limit": 2, "total": len(pressures), "next_offset": 3},
    )
    cut = client.raw("get_calculation_result", job_id=job["job_id"], data_path="/nodes", limit=10**6)
    assert len(json.dumps(cut.model_dump(mode="json"))) <= 40_000
    assert "offset=" in cut.structured_content["hint"]
    picture = client.raw("get_calculation_result", job_id=job["job_id"], data_path="/files/pressure_map.png").content[1]
    assert (picture.mime_type, base64.b64decode(picture.data)[:4]) == ("image/png", b"\x89PNG")


def test_every_tool_publishes_the_contract_and_a_portable_schema(site):
    site.set(request_timeout_seconds=7, max_request_timeout_seconds=9)
    client = site.stdio()
    for tool in client.tools().values():
        assert tool.meta == {
            "io.tjwater/request-timeout": {"defaultSeconds": 7, "maxSeconds": 9},
            "io.forebay/contract": 1,
        }
        text = json.dumps(tool.input_schema)
        assert (tool.input_schema["type"], len(text.encode()) < 5000) == ("object", True), tool.name
        assert "timeout_seconds" in tool.input_schema["properties"]
        assert not re.search(r'"(anyOf|oneOf|allOf|\$ref)"', text)
        assert 0 < len(tool.description) < 2048
    assert "get_calculation_job" in client.client.instructions
    for timeout in (10, 0, "5"):
        assert client.refusal("list_calculation_jobs", timeout_seconds=timeout).code == "INVALID_ARGUMENT"
    refusal = client.raw("get_calculation_job")
    assert (refusal.is_error, refusal.structured_content) == (True, None)
    assert json.loads(refusal.content[0].text)["error"].keys() == {"code", "message", "effect"}


@FORMS
def test_the_operation_id_is_the_request_id_else_the_call_id(site, mode):
    site.set(autostart_worker=False)
    client = site.stdio(mode=mode)

    def job_of(meta=None, **arguments):
        return remote.read_reply(client.raw("echo", meta, **arguments))["data"]["job_id"]

    first = job_of(request_id="a", value={"x": 1, "y": 2})
    assert first == job_of(
        {"io.forebay/call-id": "b"}, request_id="a", value={"y": 2.0, "x": 1}, scale=1, timeout_seconds=5
    )
    for key in ("io.forebay/call-id", "claudecode/toolUseId", "callId"):
        assert job_of({key: key}) == job_of({key: key}) != first
    assert job_of({"vscode.requestId": "turn"}) != job_of({"vscode.requestId": "turn"})
    assert client.refusal("echo", request_id="a").code == "IDEMPOTENCY_CONFLICT"
    receipt = client.data("echo")
    assert ("same_as_open_job" in receipt, "No worker is running" in receipt["note"]) == (True, True)
    waited = client.data("get_calculation_job", job_id=first, wait_seconds=50, timeout_seconds=0.2)
    assert waited["status"] == "queued"
    assert client.call("get_calculation_result", job_id=first)["semantics"] == "task"


def test_a_job_outlives_a_host_that_kills_the_servers_group_and_tree(site):
    client, marks = site.stdio(), site.marks()
    job_id = client.submit("hold", marks=marks)
    (process,) = marks.processes()
    (server,), (worker,) = site.processes("serve --folder"), workers(site)
    for child in server.children(recursive=True):
        child.kill()
    os.killpg(os.getpgid(server.pid), signal.SIGKILL)
    until(lambda: not alive(server))
    second = site.stdio()
    assert (second.job(job_id)["status"], alive(process)) == ("running", True)
    marks.release()
    assert second.ended(job_id)["status"] == "succeeded"
    second.run("echo")
    assert (workers(site), marks.starts()) == ([worker], 1)


def test_the_worker_leaves_when_idle_and_comes_back_for_the_next_job(site):
    site.set(worker_idle_seconds=1)
    client = site.stdio()
    for _ in range(2):
        client.run("echo")
        until(lambda: not workers(site))


def test_a_killed_on_demand_worker_is_replaced_by_a_reader(site):
    site.set(lease_seconds=3, concurrency=1)
    client, marks = site.stdio(), site.marks()
    lost, waiting = client.submit("hold", marks=marks), client.submit("echo")
    until(marks.starts)
    workers(site)[0].kill()
    assert (client.ended(waiting)["status"], client.ended(lost)["status"]) == ("succeeded", "interrupted")


def test_a_worker_that_was_started_by_hand_is_used_and_a_disagreement_is_told(site):
    site.set(concurrency=1)
    worker = site.worker()
    site.set(concurrency=3)
    client, marks = site.stdio(), site.marks()
    client.submit("hold", marks=marks)
    assert worker in marks.processes()[0].parents()
    assert "other settings" in client.data("echo")["note"]
    assert not workers(site)


@pytest.mark.parametrize("end", ["SIGINT", "end of input"])
def test_the_server_ends_promptly_and_writes_only_protocol(site, end):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "raw", "version": "0"}}
    (site.root / "noisy.py").write_text("print('imported')\nfrom support.samples import echo\n")
    site.environment["PYTHONPATH"] += f"{os.pathsep}{site.root}"
    site.declare('[calculations.noisy]\nfunction = "noisy:echo"\n')
    with psutil.Popen([FOREBAY, "serve"], env=site.environment, stdin=PIPE, stdout=PIPE, text=True) as server:
        print(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
            file=server.stdin,
            flush=True,
        )
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "forebay"
        if hasattr(server, "memory_maps"):  # Heavy packages would double the time to the first reply.
            assert not re.search(r"site-packages/(numpy|matplotlib|grpc|psycopg)", str(server.memory_maps()))
        server.send_signal(signal.SIGINT) if end == "SIGINT" else server.stdin.close()
        server.wait(60)


# Starts a server and a bystander that holds the server's input open, and says when the server has answered.
HOST = """
import json, subprocess, sys
server = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
subprocess.Popen(["sleep", "600"], pass_fds=[server.stdin.fileno()])
server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode() + b"\\n")
server.stdin.flush()
print(server.stdout.readline(), flush=True)
server.wait()
"""


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; exit', "sh"]], ids=["direct", "behind a wrapper"])
def test_a_server_ends_when_its_host_dies_though_another_process_holds_its_input(tmp_path, wrapper):
    with Site(tmp_path) as site:
        command = [sys.executable, "-c", HOST, *wrapper, FOREBAY, "serve"]
        with psutil.Popen(command, env=site.environment, stdout=PIPE) as host:
            assert b"jsonrpc" in host.stdout.readline()
            host.kill()
            until(lambda: [process.name() for process in site.processes()] == ["sleep"])
