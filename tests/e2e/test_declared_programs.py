"""A declared program's folders, optional arguments, result file, progress and exit statuses, in real jobs."""

import json
import shutil
import sys

import pytest

from forebay.domain.errors import Code
from support.platforms import on_linux
from support.site import Site
from support.waiting import until

PYTHON = json.dumps(sys.executable)
SHOW = json.dumps("import json, sys; print(json.dumps(sys.argv[1:]))")
RUN = json.dumps("import os, sys, time; from pathlib import Path; exec(sys.argv[1])")
DECLARATIONS = f"""
[calculations.show]
command = [{PYTHON}, "-S", "-c", {SHOW}, "{{level}}", ["--from", "{{start}}"], ["--at", "{{x}}", "{{y}}"], "{{loud}}"]
[calculations.show.arguments]
level = {{ type = "string", description = "How hard to try.", choices = ["-O1", "-O2"], default = "-O1" }}
start = {{ type = "file", optional = true }}
x = {{ type = "number", optional = true, minimum = 0 }}
y = {{ type = "integer", default = 7 }}
loud = {{ type = "boolean", switch = "--verbose" }}

[calculations.in_case]
command = [{PYTHON}, "-S", "-c", {RUN}, "{{code}}"]
arguments = {{ code = "string", case = "folder" }}
working_folder = "{{case}}"

[calculations.solve]
command = [{PYTHON}, "-S", "-c", {RUN}, "{{code}}"]
working_folder = "{{case}}"
result = "out/result.*"
success_statuses = [0, 3]
progress = "Time = {{done}}"
progress_total = "{{end}}"
[calculations.solve.arguments]
code = "string"
case = {{ type = "folder", optional = true }}
end = {{ type = "number", default = 8 }}
"""
LIST = "print(sorted(p.as_posix() for p in Path().rglob('*')), Path('mesh/points').read_text(), end='')"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("declared")) as made:
        made.declare(DECLARATIONS)
        yield made


@pytest.fixture(scope="module")
def client(site):
    return site.stdio()


@pytest.fixture
def case(site, tmp_path):
    folder = site.folder / tmp_path.name
    for name in ("mesh", "out", ".git"):
        (folder / name).mkdir(parents=True)
    for name in ("mesh/points", ".settings", ".git/HEAD"):
        (folder / name).write_text("first")
    return folder


def writing(name, text):
    return f"os.makedirs('out', exist_ok=True); print('solved'); Path('out/{name}').write_text({text!r})"


def test_the_schema_has_descriptions_defaults_and_choices(client):
    schema = client.tools()["show"].input_schema
    level = schema["properties"]["level"]
    assert (level["description"], level["enum"]) == ("How hard to try. One of -O1, -O2. Default -O1.", ["-O1", "-O2"])
    assert not schema.get("required")
    assert "one of -O1, -O2" in client.refusal("show", level="-O3").message
    assert client.refusal("show", x=-1).code is Code.INVALID_ARGUMENT


def test_an_absent_argument_takes_its_whole_list_out_of_the_command(client, case):
    def passed(**arguments):
        return json.loads(client.read(client.run("show", **arguments), "/stdout"))

    assert passed() == passed(x=None, loud=False) == ["-O1"]
    assert passed(x=0, loud=True, level="-O2") == ["-O2", "--at", "0", "7", "--verbose"]
    assert passed(start=case / ".settings")[1] == "--from"


def test_a_folder_arrives_as_it_was_submitted_and_its_new_files_keep_their_paths(site, client, case):
    go = site.root / "go"
    wait = f"while not Path({str(go)!r}).exists(): time.sleep(0.01)"
    blockers = [client.submit("in_case", case=case, code=wait) for _ in range(2)]
    call = {"case": case.name, "code": f"{LIST}; Path('mesh/new').touch(); Path('mesh/points').write_text('moved')"}
    job_id = client.submit("in_case", request_id="case", **call)
    (case / "mesh/points").write_text("edited")
    (case / "later").touch()
    assert client.job(job_id)["status"] == "queued"
    go.touch()
    assert [client.ended(one)["status"] for one in (*blockers, job_id)] == ["succeeded"] * 3
    assert client.read(job_id, "/stdout") == "['.settings', 'mesh', 'mesh/points', 'out'] first"
    assert set(client.read(job_id, "/files")) == {"mesh/new", "mesh/points"}
    assert ((case / "mesh/points").read_text(), (case / "mesh/new").exists()) == ("edited", False)
    assert client.refusal("in_case", request_id="case", **call).code is Code.IDEMPOTENCY_CONFLICT

    later = client.run("in_case", case=f"job:{job_id}/files", code=LIST)
    assert client.read(later, "/stdout") == "['mesh', 'mesh/new', 'mesh/points'] moved"
    assert client.job(later)["arguments"]["case"] == f"job:{job_id}/files"
    inner = client.run("in_case", case=f"job:{job_id}/files/mesh", code="print(sorted(os.listdir()), end='')")
    assert client.read(inner, "/stdout") == "['new', 'points']"
    assert client.refusal("in_case", case=f"job:{job_id}/files/mes", code="").code is Code.NOT_FOUND


def test_a_result_tells_which_content_its_folder_had(client, case):
    def folder():
        return client.read(client.run("in_case", case=case, code=""))["computed_from"]["files"][0]

    first, again = folder(), folder()
    (case / "mesh/points").write_text("other")
    assert first == again != folder()
    assert first["bytes"] == 10


def test_a_json_result_is_queried_and_its_single_values_are_collected_unasked(client):
    def code(mass):
        parts = [{"id": "web", "stress": 3 * mass}, {"id": "flange", "stress": mass}]
        return writing("result.json", json.dumps({"mass": mass, "warnings": ["Coarse mesh."], "parts": parts}))

    job_id = client.run("solve", code=code(2))
    overview = client.read(job_id)
    assert (overview["summary"]["mass"], overview["warnings"]) == (2, ["Coarse mesh."])
    rows = client.data("query_calculation_result", job_id=job_id, data_path="/result/parts", above=5)
    assert [(row["id"], row["value"]) for row in rows] == [("web", 6)]
    sweep = client.run("run_sweep", tool="solve", grid={"/code": [code(2), code(4)]})
    assert client.read(sweep, "/statistics/mass/mean") == 3


def test_a_csv_result_over_time_is_queried_drawn_and_exported(site, client):
    job_id = client.run("solve", code=writing("result.csv", "Time (h);level;time_step\n0;1,5;7\n1;2,5;8\n3;0,5;9\n"))
    asked = {"job_id": job_id, "data_path": "/result", "quantity": "level"}
    assert client.data("query_calculation_result", at=1, **asked)[0]["value"] == 2.5
    assert client.data("query_calculation_result", statistic="mean", **asked)[0]["value"] == pytest.approx(5 / 3)
    assert "image" in [part.type for part in client.raw("plot_calculation_result", **asked).content]
    client.data("export_calculation_result", path="level.csv", **asked)
    assert (site.folder / "level.csv").read_text("utf-8-sig").splitlines()[-1] == "3,0.5"


@pytest.mark.parametrize(
    ("code", "words", "left"),
    [
        (writing("other.csv", "x\n1"), "did not write its result", ["out/other.csv"]),
        (writing("result.csv", "x,y\n1,2\n2,-nan\n"), "line 3 has '-nan' for y", ["out/result.csv"]),
        (writing("result.json", '{"a": [1, NaN]}'), "/a/1 is NaN", ["out/result.json"]),
        (writing("result.json", '{"a": [1, '), "not JSON", ["out/result.json"]),
        (writing("result.json", "") + "; os.truncate('out/result.json', 2**25 + 1)", "limit", ["out/result.json"]),
        (writing("result.a", "") + ";" + writing("result.b", ""), "2 of its files", ["out/result.a", "out/result.b"]),
        (writing("result.json", "1") + "; sys.exit(1)", "status 1", ["out/result.json"]),
    ],
    ids=["stale", "nan in CSV", "nan in JSON", "cut off", "huge", "two", "status"],
)
def test_a_result_that_cannot_be_used_fails_the_job_and_loses_no_output(client, case, code, words, left):
    (case / "out/result.csv").write_text("x,y\nfrom,yesterday\n")
    job = client.ended(client.submit("solve", case=case, code=code))
    assert (job["status"], job["error_code"]) == ("failed", "CALCULATION_FAILED")
    assert words in job["error_message"]
    assert list(client.read(job["job_id"], "/files", partial=True)) == left
    assert "solved" in client.data("get_calculation_log", job_id=job["job_id"])


def test_a_result_that_is_written_again_with_the_same_content_counts(client, case):
    (case / "out/result.csv").write_text("x,y\n1,2\n")
    job_id = client.run("solve", case=case, code=writing("result.csv", "x,y\n1,2\n") + "; sys.exit(3)")
    assert client.read(job_id, "/summary").items() >= {"x": 1, "y": 2, "exit_status": 3}.items()
    assert not client.read(job_id, "/warnings")


def test_a_result_that_starts_with_an_earlier_runs_rows_says_so(client, case):
    (case / "out/result.csv").write_text("x,y\n1,2\n")
    job_id = client.run("solve", case=case, code="print('3,4', file=open('out/result.csv', 'a'), flush=True)")
    assert "an earlier run's" in client.read(job_id, "/warnings/0")


@on_linux("it copies the program /bin/echo")
def test_the_scripts_and_programs_in_a_folder_can_be_started(client, case):
    (case / "Allrun").write_text("#!/bin/sh\nmesh/say meshed\ntest -x mesh/points || echo solved\n")
    shutil.copyfile("/bin/echo", case / "mesh/say")
    job_id = client.run("in_case", case=case, code="os.execv('./Allrun', ['./Allrun'])")
    assert client.read(job_id, "/stdout") == "meshed\nsolved\n"


def test_output_becomes_progress_while_the_program_runs(client):
    code = "os.write(2, b'\\rTime =  1\\rTime =  2.5'); time.sleep(600)"
    job_id = client.submit("solve", code=code, end=10)
    assert until(lambda: client.job(job_id)["progress"]) == {"fraction": 0.25, "message": "Time = 2.5"}
    client.data("cancel_calculation_job", job_id=job_id)
    assert client.ended(job_id)["status"] == "cancelled"
