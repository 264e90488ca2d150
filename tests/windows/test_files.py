"""Paths, names and open files as Windows has them. Wine allows more than Windows, so some tests check our own rule."""

import json
import shutil
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from forebay.adapters.system import atomic, paths, uptime, windows
from forebay.adapters.system.children import command_line, find_program
from forebay.adapters.system.removal import remove
from forebay.domain.errors import Code
from forebay.entrypoints import job_files, settings
from support.failures import fails
from support.site import TOWN, Site
from support.waiting import until

TEXTS = ["plain", "x&echo.SECOND", "a b|c>d", "!PATH!", "^(a)", "Müller", "", "C:\\a b\\", "a,b;c=d"]


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    """One worker serves several tests, since it takes seconds to start."""
    with Site(tmp_path_factory.mktemp("site") / "Jörg Müller & 水 (new)") as site:
        (site.root / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
        (site.root / "show it.bat").write_text(f'@"{sys.executable}" "%~dp0show.py" %*\n')
        (site.root / "case.py").write_text(
            "import json, pathlib; print('Step 1 of 2'); text = pathlib.Path('mesh/size.txt').read_text();"
            "pathlib.Path('forces.json').write_text(json.dumps({'drag': 2 * int(text)}))"
        )
        site.declare(
            f"[calculations.show]\ncommand = ['{site.root / 'show it.bat'}', '{{text}}', 'last']\n"
            "arguments = {text = 'string'}\n"
            f"[calculations.solve]\ncommand = ['{sys.executable}', '{site.root / 'case.py'}']\n"
            "arguments = {case = 'folder'}\nworking_folder = '{case}'\nresult = 'forces.json'\n"
            "progress = 'Step {done} of {total}'\n"
        )
        site.worker()
        site.client = site.local_client()
        yield site


def test_water_quality_is_simulated_under_an_awkward_home_from_a_long_path(shared_site):
    network = shared_site.folder.joinpath(*["Wasserversorgung Süd " + "x" * 40] * 4, "réseau.inp")
    paths.unlimited(network.parent).mkdir(parents=True)
    shutil.copy(TOWN, paths.unlimited(network))
    client = shared_site.client
    job = client.run("run_simulation", network=network, duration=86400, quality="age")
    ages = [value for name, value in client.read(job)["summary"].items() if "age" in name and "node" not in name]
    assert max(ages) > 0
    assert not list((shared_site.home / "jobs").glob("*/scratch"))


def test_a_job_takes_an_earlier_jobs_file_although_its_name_has_a_colon(shared_site):
    client, marks = shared_site.client, shared_site.marks()
    marks.release()
    first = client.run("script", code="Path('a.txt').write_text('kept'); context.keep(Path('a.txt'))")
    assert client.read(client.run("hold", marks=marks, file=f"job:{first}/files/a.txt"), "/summary/text") == "kept"


def test_a_batch_files_arguments_stay_text(shared_site):
    client = shared_site.client
    assert json.loads(client.read(client.run("show", text="x&echo.SECOND"), "/stdout")) == ["x&echo.SECOND", "last"]
    job = client.ended(client.submit("show", text="%PATH%"))
    assert "could not be started: a batch file cannot be given" in job["error_message"]
    batch_file = str(shared_site.root / "show it.bat")
    assert json.loads(subprocess.check_output(command_line([batch_file, *TEXTS]))) == TEXTS
    for text in ('a" & echo SECOND & "', "a\necho SECOND"):
        with pytest.raises(OSError, match="cannot be given"):
            command_line([batch_file, text])


def test_a_file_in_the_working_folder_does_not_take_a_programs_place(tmp_path, monkeypatch):
    for file in ("case/solver.exe", "case/other.bat", "tools/solver.cmd"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    monkeypatch.chdir(tmp_path / "case")
    monkeypatch.setenv("PATH", f".;{tmp_path / 'tools'}")
    assert str(tmp_path / "tools/solver.cmd") in command_line(["solver"])
    assert str(tmp_path / "case/other.bat") in command_line([r".\other.bat"])
    with pytest.raises(FileNotFoundError, match="not on PATH"):
        command_line(["other"])


def test_a_program_is_found_as_cmd_would_find_it_and_a_batch_file_by_any_spelling(tmp_path, monkeypatch):
    file = tmp_path / "my tools/solver.bat"
    file.parent.mkdir()
    file.touch()
    monkeypatch.setenv("PATH", f'"{file.parent}";')
    monkeypatch.setenv("PATHEXT", ".EXE;.BAT;")
    assert find_program("solver") == find_program(str(file.with_suffix(""))) == str(file)
    for spelling in ("solver", "SOLVER.BAT", f"{file} ", f"{file}. "):
        with pytest.raises(OSError, match="cannot be given"):
            command_line([spelling, "%PATH%"])


def test_a_declared_program_works_in_the_copy_of_a_folder(shared_site):
    (shared_site.folder / "case/mesh").mkdir(parents=True)
    (shared_site.folder / "case/mesh/size.txt").write_text("21")
    client = shared_site.client
    assert client.read(client.run("solve", case="case"))["summary"]["drag"] == 42


def test_what_a_cancelled_job_has_published_and_written_is_kept(shared_site):
    client = shared_site.client
    code = (
        "import time; file = open('open.txt', 'w'); print(1, file=file, flush=True); context.keep(Path('open.txt'))\n"
        "while True: context.publish({'summary': {'step': 1}}); time.sleep(0.01)"
    )
    job = client.submit("script", code=code)
    until(lambda: client.job(job).get("partial_available"))
    client.call("cancel_calculation_job", job_id=job)
    assert client.ended(job)["status"] == "cancelled"
    assert client.read(job, "/summary/step", partial=True) == 1
    assert list(client.read(job, "/files", partial=True)) == ["open.txt"]


def test_kept_files_that_windows_would_confuse_stay_apart(shared_site):
    code = (
        "for name, text in [('Out.txt', '1'), ('out.txt', '2'), ('aux.txt', '3'), ('a:b%3A?', '4')]:\n"
        "    Path('file').write_text(text); context._kept.add(name, Path('file').absolute()); Path('file').unlink()"
    )
    job = shared_site.client.run("script", code=code)
    output = shared_site.folder / "kept"
    shared_site.cli("jobs", "download", job, "--output", output)
    assert set(shared_site.client.read(job, "/files")) == {"Out.txt", "_out.txt", "aux.txt", "a:b%3A?"}
    found = {file.name: file.read_text() for file in output.iterdir()}
    assert found == {"Out.txt": "1", "_out.txt": "2", "%61ux.txt": "3", "a%3Ab%3A%3F": "4"}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        (r"\\127.0.0.1\share\town.inp", Code.FORBIDDEN),
        ("aux.inp", Code.INVALID_ARGUMENT),
        ("ab:c", Code.INVALID_ARGUMENT),
    ],
)
def test_a_path_is_refused_before_it_is_touched(shared_site, monkeypatch, name, code):
    touched = []
    monkeypatch.setattr(paths, "real", lambda path: touched.append(path) or path)
    assert shared_site.client.refusal("run_simulation", network=name).code is code
    assert not [path for path in touched if path.name == Path(name).name]


def test_a_download_writes_nothing_outside_its_folder_or_over_a_twin(tmp_path):
    for name in ("..\\up", "C:drive", "C:\\root", "\\\\host\\share"):
        assert job_files.place_in(tmp_path, name).parent == tmp_path
    with fails(Code.INVALID_ARGUMENT, match="would be one file"):
        job_files.write_new({name: tmp_path / name for name in ("a.txt", "A.txt")}, lambda name: [b""])
    assert not list(tmp_path.iterdir())


def test_copies_of_inputs_have_short_paths_and_keep_their_places():
    top = Path(r"C:\Users\ada\.forebay\jobs\personal.0123456789abcdef0123456789abcdef.1\inputs")
    deep = "C:\\Users\\ada\\" + "OneDrive - Water Company\\" * 8
    model, include = deep + "run\\model.dat", deep + "common\\grid.inc"
    assert paths.places_of_copies([model, include, "D:\\model.dat", "\\scenario:a.inp"], top) == {
        "\\scenario:a.inp": top / "0/scenario_a.inp",
        model: top / "1/run/model.dat",
        include: top / "1/common/grid.inc",
        "D:\\model.dat": top / "2/model.dat",
    }
    far_apart = paths.places_of_copies([model, deep + "run\\sub\\a.inc", "C:\\Downloads\\model.dat"], top)
    assert [place.relative_to(top).as_posix() for place in far_apart.values()] == [
        "1/model.dat",
        "1/sub/a.inc",
        "0/model.dat",
    ]


def test_a_file_that_is_open_is_replaced_and_removed_once_it_is_closed(tmp_path):
    file = tmp_path / "file"
    file.write_bytes(b"old")
    threading.Timer(0.1, file.open("rb").close).start()
    atomic.write_bytes(file, b"new")
    assert file.read_bytes() == b"new"
    threading.Timer(0.1, file.open("rb").close).start()
    remove(file)
    assert not file.exists()


def test_a_deep_tree_of_read_only_files_is_removed(tmp_path):
    bottom = paths.unlimited(tmp_path.joinpath(*["folder"] * 60))
    bottom.mkdir(parents=True)
    (bottom / "file").touch()
    (bottom / "file").chmod(stat.S_IREAD)
    remove(tmp_path / "folder")
    assert not list(tmp_path.iterdir())


def test_a_file_that_is_written_over_counts_as_changed_although_it_was_created_earlier(tmp_path):
    file = tmp_path / "file"
    file.touch()
    created_at = paths.changed_at(file)
    until(lambda: file.write_text("new") and paths.changed_at(file) > created_at)


def test_leases_and_deadlines_go_by_the_clock_that_leaves_out_sleep():
    assert uptime.awake_s is windows.awake_s
    first = uptime.uptime()
    assert windows.awake_s() > 0
    assert first.boot == windows.boot_name()


def test_settings_saved_by_powershell_are_read_and_a_mangled_path_is_named(tmp_path):
    file = tmp_path / "forebay.toml"
    given = {"FOREBAY_CONFIG": str(file)}
    file.write_text("home = 'C:\\Müller'\n", "utf-16")
    assert settings.load(given).home == Path("C:\\Müller")
    for path in (r"C:\Users\ada", r"C:\tools\run.bat", r"D:\data"):
        file.write_text(f'home = "{path}"')
        with fails(Code.INVALID_ARGUMENT, match="single quotes"):
            settings.load(given)
    with fails(Code.INVALID_ARGUMENT, match="at most 150"):
        settings.load({"FOREBAY_HOME": "C:" + "\\folder" * 30})


def test_a_sync_keeps_a_last_byte_that_once_meant_the_end_of_a_text(tmp_path):
    file = tmp_path / "file"
    file.write_bytes(b"data\x1a")
    atomic.sync(file)
    assert file.read_bytes() == b"data\x1a"
