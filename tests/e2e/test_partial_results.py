"""What a program or a function has computed is kept, under its own path, however its job ends."""

import base64
import json
import sys

import pytest

from forebay.domain.errors import Code
from forebay.domain.jobs.log import HEAD_BYTES
from forebay.domain.stored_files import LARGE_BYTES
from support.site import Site
from support.waiting import until

PROGRAM = f"""
[calculations.program]
command = [{json.dumps(sys.executable)}, "-c", "{{code}}", "{{model}}"]
arguments = {{ code = "string", model = "file" }}
"""
PRELUDE = "import os, sys, time; from pathlib import Path; model = Path(sys.argv[1])\n"
CHECKPOINT = f"""
Path('restart').write_bytes(b'r' * {LARGE_BYTES})
(model.parent / '10').mkdir()
(model.parent / '10/U').write_text('ten')
model.write_text('after!')
print('saved', flush=True)
"""
SAVED = {"restart": {"bytes": LARGE_BYTES}, "10/U": {"bytes": 3}, "model.txt": {"bytes": 6}}


def with_program(site):
    site.declare(PROGRAM)
    (site.folder / "model.txt").write_text("before")
    return site.worker(), site.local_client()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("partial")) as site:
        yield site, with_program(site)[1]


def submit(client, code):
    return client.submit("program", code=PRELUDE + code, model="model.txt")


def succeeded(client, code):
    return client.run("program", code=PRELUDE + code, model="model.txt")


def await_log(client, job_id):
    until(lambda: client.data("get_calculation_log", job_id=job_id))


def test_a_failed_programs_files_are_marked_partial_and_can_be_taken_out(shared):
    site, client = shared
    job = client.ended(job_id := submit(client, CHECKPOINT + "sys.exit(1)"))
    assert (job["status"], job["result_available"], job["partial_available"]) == ("failed", False, True)
    assert job["result_expires_at"]
    assert client.call("get_calculation_result", job_id=job_id)["semantics"] == "task"
    overview = client.call("get_calculation_result", job_id=job_id, partial=True)
    assert (overview["semantics"], overview["data"]["status"]) == ("partial", "failed")
    assert "did not succeed" in overview["data"]["warnings"][0]
    listing = client.call("get_calculation_result", job_id=job_id, partial=True, data_path="/files")
    assert (listing["semantics"], listing["data"]) == ("partial", SAVED)

    assert client.call("export_calculation_result", job_id=job_id, path="exported")["semantics"] == "partial"
    assert (site.folder / "exported/restart").read_bytes() == b"r" * LARGE_BYTES
    site.cli("jobs", "download", job_id, "10/U", "--output", str(site.folder / "down"))
    assert (site.folder / "down/10/U").read_text() == "ten"
    resumed = client.run("program", code=PRELUDE + "print(model.read_text())", model=f"job:{job_id}/files/model.txt")
    assert client.read(resumed, "/stdout") == "after!\n"
    assert client.read(resumed, "/files") == {}
    assert (site.folder / "model.txt").read_text() == "before"


def test_a_cancelled_program_keeps_what_it_saves_as_it_is_stopped(shared):
    _, client = shared
    on_stop = "import signal; signal.signal(15, lambda *_: sys.exit(Path('last').write_text('x')))\n"
    await_log(client, job_id := submit(client, on_stop + CHECKPOINT + "time.sleep(600)"))
    assert client.call("get_calculation_result", job_id=job_id, partial=True)["semantics"] == "task"
    client.data("cancel_calculation_job", job_id=job_id)
    assert client.ended(job_id)["status"] == "cancelled"
    assert client.read(job_id, "/files", partial=True) == SAVED | {"last": {"bytes": 1}}


def test_the_next_worker_keeps_the_files_of_an_interrupted_program(site):
    site.set(lease_seconds=3, heartbeat_seconds=0.5)
    worker, client = with_program(site)
    await_log(client, job_id := submit(client, CHECKPOINT + "time.sleep(600)"))
    worker.kill()
    assert client.ended(job_id)["status"] == "interrupted"
    site.worker()
    until(lambda: client.job(job_id)["partial_available"])
    assert client.read(job_id, "/files", partial=True) == SAVED


def test_a_function_that_crashes_leaves_what_it_has_kept_and_that_is_no_evidence(shared):
    _, client = shared
    run_id = client.data("start_investigation", question="Why?")["run_id"]
    code = (
        "context.keep(Path('a')); context.keep(Path('never')); context.keep_partial('*.chk')\n"
        "for name in ('a', 'b', '1.chk'): Path(name).write_text(name)\nos.kill(os.getpid(), 9)"
    )
    client.ended(job_id := client.submit("script", code=code, run_id=run_id))
    assert list(client.read(job_id, "/files", partial=True)) == ["a", "1.chk"]
    assert "evidence_id" not in client.read(job_id, partial=True)
    findings = [{"statement": "So.", "evidence_ids": [job_id]}]
    refusal = client.refusal("finish_investigation", run_id=run_id, outcome="report", summary=".", findings=findings)
    assert refusal.code is Code.INVALID_ARGUMENT
    assert job_id in refusal.message


@pytest.mark.parametrize("code", ["sys.exit(1)", "Path('a').touch(); Path('../keep').write_text('?\\n'); sys.exit(1)"])
def test_a_job_with_no_files_or_with_broken_notes_ends_without_a_partial_result(shared, code):
    _, client = shared
    job = client.ended(submit(client, code))
    assert (job["status"], job["partial_available"], job["result_expires_at"]) == ("failed", False, None)
    assert client.call("get_calculation_result", job_id=job["job_id"], partial=True)["semantics"] == "task"


def test_three_hundred_folders_beside_an_input_keep_their_paths(shared):
    _, client = shared
    code = "for n in range(300): (model.parent / str(n)).mkdir(); (model.parent / f'{n}/U').write_text(str(n))"
    job_id = succeeded(client, code + "\nPath('7').write_text('a file')")
    assert set(client.read(job_id, "/files")) == {"7", "_7/U", *(f"{n}/U" for n in range(300) if n != 7)}
    assert client.read(job_id, "/files/10/U")["text"] == "10"


def test_links_and_bytes_that_are_not_utf_8_are_kept(shared):
    site, client = shared
    code = (
        f"Path('9').write_text('nine'); os.symlink('9', 'latest'); os.symlink('{site.folder}/model.txt', 'outside')\n"
        "os.symlink('.', 'here'); os.symlink('loop', 'loop'); os.mkfifo('pipe'); os.write(1, b'20 \\xb0C')"
    )
    job_id = succeeded(client, code)
    assert set(client.read(job_id, "/files")) == {"9", "latest", "outside", "stdout.bin"}
    assert client.read(job_id, "/files/latest")["text"] == "nine"
    assert base64.b64decode(client.read(job_id, "/files/stdout.bin")["base64"]) == b"20 \xb0C"
    assert "stdout.bin" in client.read(job_id)["warnings"][0]


def test_a_long_log_shows_its_end_while_the_job_runs_and_can_be_followed(shared):
    site, client = shared
    go = site.root / "go"
    code = f"print('x' * {2 * HEAD_BYTES}, 'one', flush=True)\nwhile not Path('{go}').exists(): time.sleep(0.05)\n"
    job_id = submit(client, code + "print('two', flush=True); time.sleep(600)")
    total = 2 * HEAD_BYTES + len(" one\n")
    until(lambda: client.data("get_calculation_log", job_id=job_id, offset=total - 4) == "one\n")
    assert client.call("get_calculation_log", job_id=job_id)["page"]["total"] == total
    go.touch()
    assert until(lambda: client.data("get_calculation_log", job_id=job_id, offset=total)) == "two\n"
    client.data("cancel_calculation_job", job_id=job_id)
    client.ended(job_id)


def test_what_a_function_publishes_is_read_as_it_runs_and_survives_its_crash(shared):
    site, client = shared
    code = f"""
import time
from forebay.domain.pictures import Chart
so_far = {{"times_s": [0, 1], "level_m": [3.0, 2.0], "warnings": ["Own."]}}
assert context.publish(so_far, {{"a.png": Chart("A", "", [])}})
assert not context.publish({{"text": "x" * 5_000_000}})
Path("state").write_text("s"); context.keep(Path("state"))
while not Path({str(site.folder / "crash")!r}).exists(): time.sleep(0.02)
os.kill(os.getpid(), 9)
"""
    job_id = client.submit("script", code=code)
    until(lambda: client.job(job_id)["partial_available"])
    asked = {"job_id": job_id, "data_path": "/level_m"}
    answer = client.call("query_calculation_result", **asked, statistic="min", partial=True)
    assert (answer["semantics"], answer["data"]) == ("partial", [{"id": "level_m", "value": 2, "time_s": 1}])
    assert client.call("plot_calculation_result", **asked)["semantics"] == "task"
    assert client.call("plot_calculation_result", **asked, partial=True)["semantics"] == "partial"
    assert "partial=true" in client.refusal("export_calculation_result", **asked, path="live.csv").message
    assert client.call("export_calculation_result", **asked, path="live.csv", partial=True)["semantics"] == "partial"
    (site.folder / "crash").touch()
    assert client.ended(job_id)["status"] == "failed"
    assert client.read(job_id, "/level_m", partial=True) == [3, 2]
    assert client.read(job_id, "/warnings", partial=True)[1:] == ["Own."]
    assert list(client.read(job_id, "/files", partial=True)) == ["state", "a.png"]
    assert client.read(job_id, "/files/a.png", partial=True)["mime_type"] == "image/png"
