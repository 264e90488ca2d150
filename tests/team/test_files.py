"""Files and the command line, against a team server."""

import io
import json
import os
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

from forebay.domain.access import Role
from forebay.domain.errors import Code, Failure, Unavailable
from forebay.entrypoints import remote
from support.postgres import free_port
from support.site import TOWN
from support.waiting import until
from support.wire import HttpCaller

UPLOAD_BYTES_MAX = 500_000


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.set(max_upload_bytes=UPLOAD_BYTES_MAX)
    shared_site.url = shared_site.http().url
    shared_site.worker()
    return shared_site


@pytest.fixture
def ada(site, project):
    return HttpCaller(site.url, site.member("ada", project))


@pytest.fixture
def folder(site, ada, project):
    return site.folder / project


@pytest.fixture
def outside(folder):
    """Its name starts with the project folder's, which a comparison of text would fall for."""
    made = folder.with_name(f"{folder.name}-outside")
    made.mkdir()
    (made / "town.inp").write_bytes(TOWN.read_bytes())
    return made


def put(caller, path, content=b"new", **asked):
    return caller.http.put("/files", params={"path": path, **asked}, content=content)


def test_no_path_or_link_leads_out_of_the_project_folder(ada, folder, outside):
    (folder / "file.inp").symlink_to(outside / "town.inp")
    (folder / "way").symlink_to(outside)
    (folder / "dangling.inp").symlink_to(outside / "new.inp")
    (folder / "loop").symlink_to("loop")
    paths = ["file.inp", "way/town.inp", "way/new.inp", "dangling.inp", "loop/../way/town.inp"]
    for path in [*paths, f"../{outside.name}/town.inp", str(outside / "town.inp")]:
        for tool in ("run_simulation", "describe_network"):
            assert ada.refusal(tool, network=path).code is Code.FORBIDDEN, path
        assert put(ada, path, overwrite=True).status_code == 403, path
    assert ada.refusal("run_simulation", network="~/town.inp").code is Code.NOT_FOUND
    assert {file.name: file.read_bytes() for file in outside.iterdir()} == {"town.inp": TOWN.read_bytes()}


def test_a_link_within_the_folder_works_and_turning_it_later_changes_nothing(site, ada, folder, outside):
    (folder / "own.txt").write_text("own")
    (folder / "link").symlink_to("own.txt")
    marks = site.marks()
    job_id = ada.submit("hold", marks=marks, file="link")
    (folder / "own.txt").unlink()
    (folder / "own.txt").symlink_to(outside / "town.inp")
    marks.release()
    ada.ended(job_id)
    assert ada.read(job_id, "/summary/text") == "own"


def test_a_network_cannot_have_files_read_or_written(ada, folder, outside):
    (folder / "plain.inp").write_bytes(TOWN.read_bytes())
    expected = ada.read(ada.run("run_simulation", network="plain.inp", duration=3600), "/summary")
    os.mkfifo(outside / "pipe")  # Whoever opened it would never return.
    for lines in (
        f"[OPTIONS]\nHYDRAULICS SAVE {outside}/saved\nMap {outside}/map\n[REPORT]\nFILE {outside}/report\nNODES ALL",
        f"[options]\n hydraulics\tuse {outside}/pipe\n[BACKDROP]\nFILE {outside}/pipe",
    ):
        (folder / "naming.inp").write_text(TOWN.read_text().replace("[END]", "") + f"\n{lines}\n[END]\n")
        assert ada.read(ada.run("run_simulation", network="naming.inp", duration=3600), "/summary") == expected
    assert {file.name for file in outside.iterdir()} == {"town.inp", "pipe"}


def test_a_deck_cannot_include_a_file_from_outside(ada, folder, outside):
    (folder / "way").symlink_to(outside)
    for included in ("way/town.inp", f"../{outside.name}/town.inp", outside / "town.inp"):
        (folder / "A.DATA").write_text(f"RUNSPEC\nINCLUDE\n'{included}' /\n")
        assert ada.refusal("run_reservoir_simulation", deck="A.DATA").code is Code.FORBIDDEN


def test_an_upload_overwrites_only_when_an_editor_asks(site, ada, folder, project):
    analyst = HttpCaller(site.url, site.member("an", project, Role.ANALYST))
    assert put(HttpCaller(site.url, site.member("vi", project, Role.VIEWER)), "x").status_code == 403
    assert put(analyst, "März/a b%.csv", b"first").status_code == 200
    assert "--overwrite" in put(ada, "März/a b%.csv").json()["error"]["message"]
    assert put(analyst, "März/a b%.csv", overwrite=True).status_code == 403
    assert (folder / "März/a b%.csv").read_bytes() == b"first"
    assert put(ada, "März/a b%.csv", overwrite=True).status_code == 200
    assert {file.name: file.read_bytes() for file in (folder / "März").iterdir()} == {"a b%.csv": b"new"}
    for path in ("", "März", "März/a b%.csv/x", "a\0b", "a\nb", "x" * 5000):
        assert put(ada, path).status_code == 400, path


def is_being_written(site, folder):
    """Whether a server has a file open in the folder. Until it is whole, it may have no name there."""
    descriptors = (link for server in site.processes() for link in Path(f"/proc/{server.pid}/fd").glob("*"))
    return any(os.path.realpath(link).startswith(f"{folder}/") for link in descriptors)


def test_an_upload_loses_to_a_file_that_appears_meanwhile(site, ada, folder):
    def content():
        yield b"late"
        until(lambda: is_being_written(site, folder))
        (folder / "a.txt").write_text("early")

    assert put(ada, "a.txt", content()).status_code == 400
    assert (folder / "a.txt").read_text() == "early"


def test_an_upload_that_is_too_large_or_breaks_off_leaves_nothing(site, ada, folder):
    def broken():
        yield b"half"
        until(lambda: is_being_written(site, folder))
        assert not list(folder.iterdir()), "a server that is killed now would leave this"
        raise InterruptedError

    assert put(ada, "big", bytes(UPLOAD_BYTES_MAX + 1)).status_code == 413
    assert put(ada, "big", iter([bytes(UPLOAD_BYTES_MAX), b"x"])).status_code == 413
    with pytest.raises(InterruptedError):
        put(ada, "half", broken())
    until(lambda: not is_being_written(site, folder))
    assert not list(folder.iterdir())
    assert put(ada, "big", bytes(UPLOAD_BYTES_MAX)).status_code == 200


def test_an_engineer_with_only_a_token_uploads_runs_and_reads(site, project, tmp_path):
    laptop = {"FOREBAY_TOKEN": site.member("ada", project), "FOREBAY_HOME": str(tmp_path / "home")}

    def forebay(*words, url=site.url, check=True, **more):
        return site.cli(*words, "--url", url, env=laptop | more, cwd=tmp_path, check=check)

    assert forebay("upload", TOWN, "--to", "models/town.inp").stdout == "models/town.inp\n"
    assert "exists" in forebay("upload", TOWN, "--to", "models/town.inp", check=False).stderr
    result = json.loads(forebay("run", "run_simulation", "network=models/town.inp", "duration=3600", "--json").stdout)
    (job,) = json.loads(forebay("jobs", "list", "--json", url=f"{site.url}/mcp").stdout)
    assert json.loads(forebay("jobs", "result", job["job_id"], "/summary", "--json").stdout) == result["summary"]
    refused = forebay("jobs", "list", check=False, FOREBAY_TOKEN="wrong")
    assert (refused.returncode, refused.stderr.split(":")[0]) == (1, "FORBIDDEN")
    assert forebay("jobs", "list", url=f"http://127.0.0.1:{free_port()}", check=False).stderr.startswith("UNAVAILABLE")
    assert not (tmp_path / "home").exists()


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_text() for path in folder.rglob("*")}


def test_a_folder_is_uploaded_with_all_that_it_holds_and_overwrites_only_when_asked(site, project, tmp_path):
    laptop = {"FOREBAY_TOKEN": site.member("ada", project), "FOREBAY_URL": site.url}
    case, there = tmp_path / "case", site.folder / project / "case"
    (case / "out").mkdir(parents=True)
    (case / "mesh").mkdir()
    (case / "mesh/pünkte").write_text("first")
    (case / "alias").symlink_to("mesh/pünkte")

    def upload(*words, check=True):
        return site.cli("upload", ".", *words, env=laptop, cwd=case, check=check)

    assert upload().stdout == "case\n"
    assert tree(there) == {"alias": "first", "mesh": False, "mesh/pünkte": "first", "out": False}
    (case / "mesh/pünkte").write_text("second")
    (there / "note").write_text("a colleague's")
    assert "exists" in upload(check=False).stderr
    upload("--overwrite")
    assert tree(there) == tree(case) | {"note": "a colleague's"}
    (case / "secret").symlink_to(site.config)
    assert "'secret' in the folder case is a link that leads outside" in upload("--to", "other", check=False).stderr
    assert list(tree(there.parent)) == ["case", *(f"case/{name}" for name in tree(there))]


def archive(*names, kind=tarfile.REGTYPE):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as packing:
        for name in ("good", *names):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (tarfile.REGTYPE, "") if name == "good" else (kind, "..")
            member.size = 3 if member.isfile() else 0
            packing.addfile(member, io.BytesIO(b"new"))
    return data.getvalue()


def test_a_faulty_folder_leaves_nothing_and_none_is_written_through_a_link(ada, folder, outside):
    def put_folder(path, content, **asked):
        return ada.http.put("/folders", params={"path": path, **asked}, content=content).status_code

    faulty = [archive("../up"), archive(f"{outside}/abs"), archive("link", kind=tarfile.SYMTYPE), archive("good/in")]
    for content in [*faulty, archive("second")[:1024], archive("second")[:1537], b"no archive"]:
        assert put_folder("case", content) == 400
    assert put_folder("case", archive(*map(str, range(UPLOAD_BYTES_MAX // 1000)))) == 413
    assert tree(folder) == {}
    (folder / "case/taken").mkdir(parents=True)
    (folder / "case/way").symlink_to(outside)
    assert put_folder("case", archive("way/new"), overwrite=True) == 403
    assert put_folder("case", archive("taken"), overwrite=True) == 400
    assert (set(tree(folder)), list(tree(outside))) == ({"case", "case/taken", "case/way"}, ["town.inp"])


LEAVE = "Path('ü %#?.html').write_bytes(bytes(range(256)) * 20_000); context.keep(Path('ü %#?.html'))"
LEFT = bytes(range(256)) * 20_000


def test_a_jobs_file_is_sent_whole_or_in_a_range_and_only_to_its_owner(site, ada, project):
    route = f"/jobs/{ada.run('script', code=LEAVE)}/files"
    assert ada.http.get(route).json() == {"files": ["ü %#?.html"]}
    file = f"{route}/{quote('ü %#?.html')}"
    whole = ada.http.get(file)
    assert (whole.status_code, whole.content) == (200, LEFT)
    assert whole.headers["content-disposition"].startswith("attachment")
    assert ada.http.head(file).headers["content-length"] == str(len(LEFT))
    ranges = {"3-5": (3, 6), "7-": (7, len(LEFT)), "-4": (len(LEFT) - 4, len(LEFT)), "0-99999999": (0, len(LEFT))}
    for asked, (start, stop) in ranges.items():
        part = ada.http.get(file, headers={"Range": f"bytes={asked}"})
        assert (part.status_code, part.content) == (206, LEFT[start:stop])
        assert part.headers["content-range"] == f"bytes {start}-{stop - 1}/{len(LEFT)}"
    for asked, status in {f"{len(LEFT)}-": 416, "-0": 416, "5-3": 200, "0-1,4-5": 200}.items():
        assert ada.http.get(file, headers={"Range": f"bytes={asked}"}).status_code == status

    bob = HttpCaller(site.url, site.member("bob", project))
    assert [bob.http.get(path).status_code for path in (route, file)] == [404, 404]
    with pytest.raises(Failure, match="has nothing named"):
        list(remote.download(site.url, f"{route}/nothing", site.member("ada", project)))
    assert (
        bob.refusal("describe_network", network=f"job:{route.removeprefix('/jobs/')}/ü %#?.html").code is Code.NOT_FOUND
    )


def test_a_member_downloads_and_exports_a_jobs_files(site, ada, project, folder, outside, tmp_path):
    job_id = ada.run("script", code=LEAVE)
    laptop = {"FOREBAY_TOKEN": site.member("ada", project), "FOREBAY_HOME": str(tmp_path / "home")}
    site.cli("jobs", "download", job_id, "--url", site.url, env=laptop, cwd=tmp_path)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"ü %#?.html": LEFT}

    assert ada.data("export_calculation_result", job_id=job_id, path="out")["path"] == "out"
    assert (folder / "out/ü %#?.html").read_bytes() == LEFT
    (folder / "way").symlink_to(outside)
    assert ada.refusal("export_calculation_result", job_id=job_id, path="way/out").code is Code.FORBIDDEN
    site.member("ada", project, Role.VIEWER)
    assert ada.refusal("export_calculation_result", job_id=job_id, path="again").code is Code.FORBIDDEN


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_download_goes_on_after_a_break_and_never_joins_the_wrong_parts(honours_ranges):
    content = b"0123456789"

    class Breaking(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if honours_ranges else 0
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(content) - start)
            if start:
                self.send_header("Content-Range", f"bytes {start}-9/10")
            self.end_headers()
            self.wfile.write(content[start : start + 4])

    with HTTPServer(("127.0.0.1", 0), Breaking) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        parts = remote.download(f"http://127.0.0.1:{server.server_port}", "/file", "token")
        try:
            if honours_ranges:
                assert b"".join(parts) == content
            else:
                with pytest.raises(Unavailable, match="could not be resumed"):
                    list(parts)
        finally:
            server.shutdown()
