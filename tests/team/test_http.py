"""Four HTTP processes and a worker on PostgreSQL."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from forebay.domain.access import Caller, Role
from forebay.domain.errors import Code
from support.postgres import Server, free_port
from support.site import TOWN
from support.waiting import alive, until
from support.wire import HttpCaller

SCRAPER, KEY = "token-of-the-scraper", "key-of-the-routes"
ROUTES = [
    ("POST", "/mcp"),
    ("GET", "/metrics"),
    ("GET", "/whoami"),
    ("PUT", "/files?path=x"),
    ("GET", "/approvals?digest=x"),
    ("POST", "/approvals?digest=x"),
    ("GET", "/exports?kind=report&name=x"),
]


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.set(metrics_token=SCRAPER, secret_key=KEY, concurrency=4, allowed_hosts="forebay.example")
    shared_site.set(allowed_origins="https://console.example")
    shared_site.api = shared_site.http(workers=4)
    shared_site.worker()
    return shared_site


@pytest.fixture
def join(site, project):
    return lambda user="ada", role=Role.EDITOR: HttpCaller(site.api.url, site.member(user, project, role))


def metrics(caller):
    families = text_string_to_metric_families(caller.http.get("/metrics").raise_for_status().text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def status(caller, method, path, **headers):
    return caller.http.request(method, path, headers=headers).status_code


def test_each_process_alone_serves_a_job_that_another_took(site, join, project):
    ada, scraper = join(), HttpCaller(site.api.url, SCRAPER)
    processes = [child for child in site.api.children() if "spawn_main" in " ".join(child.cmdline())]
    assert len(processes) == 4
    job_id = ada.run("echo", value=[1, 2], request_id="once")
    for awake in processes:
        others = [process for process in processes if process != awake]
        for process in others:
            process.suspend()
        try:
            assert ada.submit("echo", value=[1, 2], request_id="once") == job_id
            assert ada.read(job_id, "/value") == [1, 2]
            assert metrics(scraper)["forebay_jobs", project, "succeeded"] == 1
            assert "mcp-session-id" not in ada.post("list_calculation_jobs").headers
        finally:
            for process in others:
                process.resume()


def test_racing_retries_over_http_start_one_process(site, join):
    ada, marks = join(), site.marks()
    marks.release()
    with ThreadPoolExecutor(16) as threads:
        (job_id,) = set(threads.map(lambda _: ada.submit("hold", marks=marks, request_id="once"), range(32)))
    assert (ada.ended(job_id)["status"], marks.starts()) == ("succeeded", 1)


def test_the_official_client_simulates_a_network(site, project):
    ada = site.remote(site.api.url, site.member("ada", project))
    (site.folder / project / "town.inp").write_bytes(TOWN.read_bytes())
    assert ada.read(ada.run("run_simulation", network="town.inp", duration=3600), "/times_s")[-1] == 3600


def test_every_route_but_the_probe_wants_a_token(site):
    for token in (None, "wrong"):
        stranger = HttpCaller(site.api.url, token)
        assert {status(stranger, *route) for route in ROUTES} == {401}
        assert stranger.http.get("/healthz").json() == {"status": "ok", "worker": True, "paused": False}
    scraper = HttpCaller(site.api.url, SCRAPER)
    assert [route for route in ROUTES if status(scraper, *route) != 401] == [("GET", "/metrics")]


def check_host_and_origin(caller):
    for route in [*ROUTES, ("GET", "/healthz")]:
        assert status(caller, *route, Host="elsewhere.example") == 421
        assert status(caller, *route, Host="localhost.elsewhere.example:80") == 421
        assert status(caller, *route, Origin="http://elsewhere.example") == 403
        assert status(caller, *route, Origin="null") == 403
    assert "ALLOWED_HOSTS" in caller.http.get("/healthz", headers={"Host": "elsewhere.example"}).text
    for headers in ({}, {"Host": "forebay.example"}, {"Origin": "https://console.example"}):
        assert caller.post("list_calculation_jobs", headers=headers).status_code == 200


def test_host_and_origin_are_checked_on_every_route(join):
    check_host_and_origin(join())


def test_a_probe_may_name_the_server_by_any_address(site, join):
    stranger, scraper = HttpCaller(site.api.url, None), HttpCaller(site.api.url, SCRAPER)
    for address in ("192.0.2.7:8000", "[2001:db8::7]:8000"):  # Only the Host header says so.
        assert status(stranger, "GET", "/healthz", Host=address) == 200
        assert [status(caller, "GET", "/metrics", Host=address) for caller in (scraper, stranger)] == [200, 401]
        assert status(join(), "POST", "/mcp", Host=address) == 421
    assert status(stranger, "GET", "/healthz", Host="192.0.2.7.elsewhere.example") == 421


def test_only_a_page_of_a_listed_origin_may_call_from_a_browser(site, join):
    stranger, listed = HttpCaller(site.api.url, None), "https://console.example"
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,mcp-name"}
    allowed = stranger.http.options("/mcp", headers=asked | {"Origin": listed})
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (200, listed)
    assert "authorization" in allowed.headers["access-control-allow-headers"]
    assert "access-control-allow-credentials" not in allowed.headers
    for caller, expected in ((join(), 200), (stranger, 401)):
        reply = caller.post("list_calculation_jobs", headers={"Origin": listed})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (expected, listed)
    for origin in ("https://elsewhere.example", f"{listed}.elsewhere.example"):
        refused = stranger.http.options("/mcp", headers=asked | {"Origin": origin})
        assert (refused.is_success, "access-control-allow-origin" in refused.headers) == (False, False)


def answering(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/healthz", timeout=30, verify=False)


def test_host_and_origin_are_checked_on_another_bind_address(site, project):
    port = free_port()
    server, url = site.spawn("serve", "--http", "--host", "127.0.0.2", "--port", port), f"http://127.0.0.2:{port}"
    until(lambda: answering(url), 240)
    check_host_and_origin(HttpCaller(url, site.member("ada", project)))
    server.terminate()


def test_it_runs_as_a_uvicorn_factory_and_leaves_no_process_when_killed(site, project):
    port = free_port()
    words = ["--factory", "forebay.entrypoints.http.app:create", "--workers", "2", "--port", str(port)]
    server = psutil.Popen([sys.executable, "-m", "uvicorn", *words], env=site.environment, stdout=subprocess.DEVNULL)
    until(lambda: answering(f"http://127.0.0.1:{port}"), 240)
    ada = HttpCaller(f"http://127.0.0.1:{port}", site.member("ada", project))
    check_host_and_origin(ada)
    ada.run("echo")
    children = server.children()
    server.kill()
    until(lambda: not any(map(alive, children)))


def test_a_token_is_listed_and_revoked_and_its_job_goes_on(site, project):
    site.cli("admin", "add-project", project, "--folder", site.folder / project)
    site.cli("admin", "grant", "eve", project, "Analyst")
    (token,) = site.cli("admin", "token", "eve", project, "--expires-in-days", 30).stdout.splitlines()
    eve, marks = HttpCaller(site.api.url, token), site.marks()
    job_id = eve.submit("hold", marks=marks)
    listing = site.cli("admin", "tokens").stdout
    (line,) = (line for line in listing.splitlines() if f" {project} " in line)
    assert (token in listing, "expires 2" in line) == (False, True)
    site.cli("admin", "revoke-token", line.split()[0])
    assert {status(eve, "GET", "/whoami") for _ in range(20)} == {401}
    until(marks.starts)
    marks.release()
    assert HttpCaller(site.api.url, site.member("eve", project)).ended(job_id)["status"] == "succeeded"


def test_a_token_expires_and_its_job_does_not(site, join, project):
    lasting, marks, accounts = join(), site.marks(), site.app().accounts
    accounts.issue_token(Caller("ada", project), "brief", timedelta(hours=1))
    brief = HttpCaller(site.api.url, "brief")
    job_id = brief.submit("hold", marks=marks)
    accounts.issue_token(Caller("ada", project), "brief", timedelta(seconds=0.5))
    until(lambda: status(brief, "GET", "/whoami") == 401)
    marks.release()
    assert lasting.ended(job_id)["status"] == "succeeded"


def test_a_revoked_membership_ends_reading_and_running_and_queued_jobs(site, join, project):
    ada, marks = join(), [site.marks() for _ in range(5)]
    done = ada.run("echo")
    ids = [ada.submit("hold", marks=one) for one in marks]
    processes = [process for one in marks[:4] for process in one.processes()]
    site.cli("admin", "revoke", "ada", project)
    for tool in ("get_calculation_job", "get_calculation_result", "get_calculation_log", "cancel_calculation_job"):
        assert ada.refusal(tool, job_id=done).code is Code.FORBIDDEN
    assert {ada.refusal(tool).code for tool in ("echo", "list_calculation_jobs")} == {Code.FORBIDDEN}
    assert {status(ada, *route) for route in ROUTES[1:]} == {403}
    until(lambda: metrics(HttpCaller(site.api.url, SCRAPER))["forebay_jobs", project, "failed"] == 5)
    assert (any(map(alive, processes)), marks[4].starts()) == (False, 0)
    assert {join().job(job_id)["error_code"] for job_id in ids} == {"FORBIDDEN"}


def test_each_role_does_its_part_and_no_more(site, join, project):

    viewer, analyst = join("vi", Role.VIEWER), join("an", Role.ANALYST)
    (site.folder / project / "town.inp").write_bytes(TOWN.read_bytes())
    assert viewer.data("describe_network", network="town.inp")["summary"]
    assert viewer.refusal("echo").code is Code.FORBIDDEN
    job_id = analyst.run("echo", value=7)
    write = {"network": "town.inp", "name": "dry", "changes": [{"demand_factor": 1.2}]}
    digest = analyst.data("save_simulation_scenario", **write)["preview_digest"]
    refusal = analyst.refusal("save_simulation_scenario", **write, dry_run=False, preview_digest=digest, request_id="w")
    assert (refusal.code, "editor" in refusal.message) == (Code.FORBIDDEN, True)
    assert status(analyst, "POST", f"/approvals?digest={digest}") == 403
    join("an", Role.VIEWER)
    assert analyst.refusal("echo").code is Code.FORBIDDEN
    assert analyst.read(job_id, "/value") == 7


def test_another_users_job_is_as_one_that_never_was(site, join, project):
    job_id = join("ada").run("echo")
    unknown = "0" * len(job_id)
    for other in (join("bob"), HttpCaller(site.api.url, site.member("ada", f"{project}-b"))):
        for tool in ("get_calculation_job", "get_calculation_result", "get_calculation_log", "cancel_calculation_job"):
            refusal = other.refusal(tool, job_id=job_id)
            assert refusal.code is Code.NOT_FOUND
            assert refusal.message.replace(job_id, unknown) == other.refusal(tool, job_id=unknown).message
        assert other.data("list_calculation_jobs") == []


def test_pause_refuses_new_jobs_only_until_resume(site, join):
    ada, marks = join(), site.marks()
    job_id = ada.submit("hold", marks=marks, request_id="before")
    site.cli("admin", "pause")
    try:
        refusal = ada.refusal("echo")
        assert (refusal.code, "paused" in refusal.message) == (Code.UNAVAILABLE, True)
        assert (ada.http.get("/healthz").json()["paused"], metrics(ada)["forebay_admission_paused",]) == (True, 1)
        assert ada.submit("hold", marks=marks, request_id="before") == job_id
        marks.release()
        assert ada.ended(job_id)["status"] == "succeeded"
    finally:
        site.cli("admin", "resume")
    ada.run("echo")


def test_metrics_tell_of_the_queue_and_show_a_member_one_project(site, join, project):
    ada, marks = join(), site.marks()
    ada.run("script", code="import time; time.sleep(0.3)")
    ids = [ada.submit("hold", marks=marks) for _ in range(5)]
    until(lambda: marks.starts() == 4)
    seen = metrics(ada)
    marks.release()
    assert [seen["forebay_jobs", project, status] for status in ("queued", "running", "succeeded")] == [1, 4, 1]
    assert seen["forebay_oldest_queued_age_seconds", project] > 0
    assert seen["forebay_job_run_seconds", "100", project] >= 0.3
    assert seen["forebay_job_wait_seconds", "50", project] > 0
    assert (seen["forebay_worker_alive",], seen["forebay_blocked_cleanups", project]) == (1, 0)
    assert seen["forebay_worker_last_heartbeat_timestamp_seconds",] > 1.7e9
    assert all(project in key for key in seen if len(key) > 1)
    ada.ended(ids[-1])
    stray = site.home / "jobs" / "stray"
    stray.mkdir()
    until(lambda: metrics(ada)["forebay_blocked_cleanups", project] == 1)
    stray.rmdir()


def test_no_secret_is_in_a_row_a_job_a_log_or_an_error(site, project):
    token = site.member("ada", project)
    ada, url = HttpCaller(site.api.url, token), site.environment["FOREBAY_DATABASE_URL"]
    code = (
        "import psutil; print(os.environ, psutil.Process().parent().environ(), Path('../task.json').read_text()); 1/0"
    )
    job = ada.ended(ada.submit("script", code=code))
    log = ada.data("get_calculation_log", job_id=job["job_id"])
    rows = Server(url).execute("SELECT body FROM jobs UNION ALL SELECT body FROM records")
    logs = "".join(file.read_text() for file in site.root.glob("*.log"))
    assert "PYTHONPATH" in log
    for secret in filter(None, (token, SCRAPER, KEY, urlsplit(url).password, urlsplit(url).path)):
        assert secret not in f"{job} {log} {rows} {logs}"

    def told():
        lines = (json.loads(line) for file in site.root.glob("*.log") for line in file.read_text().splitlines())
        return {line["message"] for line in lines if line.get("job_id") == job["job_id"]}

    until(lambda: told() == {"job submitted", "job taken", "job ended"})
