"""Jobs, approvals and investigations in a browser."""

import sqlite3
from contextlib import closing
from pathlib import Path

import attrs
from playwright.sync_api import expect

from forebay.domain.access import LOCAL
from forebay.domain.errors import Code
from forebay.domain.writes import PREVIEW_LIFETIME, Preview
from support.browser import start_ui
from support.waiting import until

MARKUP = "<img src=x onerror=alert(1)></script><b>bold</b>"
PRINTS_ON_REQUEST = """
import time
print("first line", flush=True)
while not Path({go!r}).exists():
    time.sleep(0.02)
print("second line", flush=True)
time.sleep(600)
"""


def test_an_empty_store_says_what_to_do_and_a_server_that_is_gone_is_noticed(site, browser):
    ui = start_ui(site)
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(ui.link)
        assert page.url == f"{ui.base}/"
        expect(page.get_by_text("No jobs yet")).to_be_visible()
        expect(page.get_by_text("No worker is needed now")).to_be_visible()
        page.get_by_role("link", name="Approvals").click()
        expect(page.get_by_text("Nothing waits for approval")).to_be_visible()
        page.get_by_role("link", name="Investigations").click()
        expect(page.get_by_text("No investigations yet")).to_be_visible()
        page.wait_for_load_state()  # It takes the script of the page to notice anything.
        ui.suspend()  # As behind a broken network, a request is neither answered nor refused.
        expect(page.get_by_role("alert")).to_contain_text("Forebay does not answer")
        ui.resume()
        expect(page.get_by_role("alert")).to_be_hidden()
        ui.terminate()
        expect(page.get_by_role("alert")).to_contain_text("Forebay does not answer")


def test_the_list_follows_the_queue_and_keeps_the_focus(page, client, shared_site):
    marks = shared_site.marks()
    running = [client.submit("hold", marks=marks) for _ in range(2)]
    page.goto("")
    row = page.locator(f"#job-{running[0]}")
    expect(row).to_contain_text("50%")
    expect(row).to_contain_text("half way")
    expect(page.locator(".health")).to_contain_text("The worker is running")
    expect(page.locator(".health")).to_contain_text("iB in use")
    row.get_by_role("link").focus()

    queued = [client.submit("echo", value=name) for name in ("needle", "hay")]
    expect(page.locator(f"#job-{queued[1]}")).to_contain_text("place 2")
    marks.release()
    expect(row).to_contain_text("Succeeded")
    expect(row.get_by_role("link")).to_be_focused()
    assert page.locator(".jobs tbody tr").evaluate_all("rows => rows.map(row => row.id)")[:4] == [
        f"job-{job_id}" for job_id in reversed(running + queued)
    ]

    page.get_by_label("Search jobs").fill("NEEDLE")
    page.keyboard.press("Enter")
    expect(page.locator(".jobs tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Failed").click()
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_a_log_grows_and_a_job_is_cancelled_by_keyboard(page, client, tmp_path):
    job_id = client.submit("script", code=PRINTS_ON_REQUEST.format(go=str(tmp_path / "go")))
    page.goto(f"jobs/{job_id}")
    expect(page.locator("#log")).to_have_text("first line")
    (tmp_path / "go").touch()
    expect(page.locator("#log")).to_have_text("first line\nsecond line")

    page.get_by_role("button", name="Cancel job").focus()
    for key in ("Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")
    assert client.job(job_id)["status"] == "cancelled"


def test_a_failure_shows_its_cause_and_the_end_of_a_long_log(page, client):
    code = f"print('é' * 99)\nfor n in range(20000): print('line', n)\nraise ValueError({MARKUP!r})"
    job_id = client.ended(client.submit("script", code=code))["job_id"]
    page.goto(f"jobs/{job_id}")
    expect(page.locator("#state .error")).to_contain_text(f"ValueError: {MARKUP}")
    expect(page.locator("#log")).to_contain_text("Earlier lines are left out")
    expect(page.locator("#log")).to_contain_text("line 19999")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download all of it").click()
    lines = Path(download.value.path()).read_text(encoding="utf-8").splitlines()
    assert lines[:20001] == ["é" * 99, *(f"line {number}" for number in range(20000))]


def test_users_text_stays_text_and_a_jobs_own_pages_are_only_downloads(page, client):
    code = f"""
for name in ("page.html", "drawing.svg", "50% #1?.txt"):
    Path(name).write_text("<script>alert(1)</script>")
    context.keep(Path(name))
text = {MARKUP!r}
print(text)
result = {{"summary": {{text: text}}, "warnings": [text], text: [{{"id": text, text: 1}}], "series": {{text: [1, 2]}}}}
"""
    job_id = client.run("script", code=code)
    page.goto(f"jobs/{job_id}")
    expect(page.locator(".chart .key")).to_contain_text(MARKUP)
    page.get_by_role("tab", name="Tables").click()
    for part in ("#warnings", "#summary dt", "#summary dd", "#log", ".rows td >> nth=0", ".rows th >> nth=1"):
        expect(page.locator(part)).to_have_text(MARKUP)
    assert page.locator("main img").count() == 0

    for name in ("page.html", "drawing.svg", "50% #1?.txt"):
        address = page.get_by_role("link", name=name).get_attribute("href")
        reply = page.request.get(address)
        assert reply.text() == "<script>alert(1)</script>"
        assert reply.headers["content-type"] == "application/octet-stream"
        assert reply.headers["content-disposition"].startswith("attachment")
        assert page.request.get(address.replace("/files/", "/pictures/")).status == 404


def test_a_sweep_fills_in(page, client, tmp_path):
    waits = f"import time\nwhile not Path({str(tmp_path / 'go')!r}).exists(): time.sleep(0.02)\n"
    gives = "result = {'summary': {'depth_m': 2.5}}"
    members = [{"code": code} for code in (gives, "1 / 0", waits + gives, waits + gives, gives)]
    page.goto(f"jobs/{client.submit('run_sweep', tool='script', arguments={}, members=members)}")
    expect(page.locator(".cell.running")).to_have_count(2)
    expect(page.locator("#members")).to_contain_text("2 of 5 members have ended")
    expect(page.locator(".rows tbody tr")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename.endswith("-members-partial.csv")

    (tmp_path / "go").touch()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Succeeded")
    expect(page.locator(".cell.succeeded")).to_have_count(4)
    expect(page.locator("#statistics thead th")).to_contain_text(["Figure", "Count", "Mean"])
    expect(page.locator("#statistics tbody tr > *")).to_contain_text(["Depth (m)", "4", "2.5"])
    page.locator(".cell.failed").click()
    expect(page.locator("#state")).to_contain_text("ZeroDivisionError")


def test_a_write_is_declined_and_then_approved(page, client):
    write = {"network": "town.inp", "name": "Peak", "description": MARKUP}
    write["changes"] = [{"demand_factor": 1.3}, {"link": "P120", "status": "closed"}]
    page.goto("")
    digest = client.data("save_simulation_scenario", **write)["preview_digest"]
    write |= {"dry_run": False, "preview_digest": digest, "request_id": "save"}
    page.get_by_role("link", name="Approvals 1").click()
    page.get_by_role("link", name="Save the scenario “Peak”").click()
    expect(page.locator(".write li")).to_have_text(["Demand factor 1.3", "Link P120; Status closed"])
    expect(page.locator(".write")).to_contain_text(MARKUP)

    page.wait_for_load_state()  # The buttons need the page's script.
    page.get_by_role("button", name="Decline").click()
    expect(page.locator("#decision")).to_contain_text("local has declined it")
    refusal = client.refusal("save_simulation_scenario", **write)
    assert (refusal.code, "declined" in refusal.message) == (Code.APPROVAL_REQUIRED, True)

    page.get_by_role("button", name="Approve it after all").click()
    expect(page.locator("#decision")).to_contain_text("local has approved it")
    client.run("save_simulation_scenario", **write)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Saved")


def test_an_approval_shows_every_digit_and_character_and_goes_when_it_lapses(page, client, shared_site):
    write = {"name": "Exact", "description": "P\u202e21", "changes": [{"demand_factor": 1.00000004}]}
    digest = client.data("save_simulation_scenario", network="town.inp", **write)["preview_digest"]
    page.goto(f"approvals/{digest}")
    expect(page.locator(".write li")).to_have_text("Demand factor 1.00000004")
    expect(page.locator(".write dt:text-is('Description') + dd")).to_have_text("P\\u202e21")

    with shared_site.app().stores.main.transaction() as tx:
        tx.lock_project(LOCAL.project)
        preview = tx.record(Preview, LOCAL.project, digest)
        tx.put(attrs.evolve(preview, made_at=preview.made_at - PREVIEW_LIFETIME))
    expect(page.get_by_text("A preview lasts 24 hours")).to_be_visible()


def test_durations_and_maps_of_ids_have_their_units(page, client):
    page.goto(f"jobs/{client.run('run_simulation', network='town.inp', duration=5400)}")
    expect(page.locator(".case")).to_have_text("duration 1 h 30 min")
    page.goto(f"jobs/{client.run('script', code='result = dict(levels_m=dict(T1=2.5))')}")
    expect(page.locator("#others dt")).to_have_text(["Levels (m)", "T1"])


def test_a_finding_leads_to_its_evidence_and_the_report_has_the_same_labels(page, client):
    started = client.data("start_investigation", question=MARKUP)
    job_id = client.run("run_simulation", network="town.inp", duration=3600, run_id=started["run_id"])
    lowest = client.read(job_id)["summary"]["min_consumer_pressure_m"]
    findings = [{"statement": MARKUP, "evidence_ids": [job_id]}]
    client.data("finish_investigation", run_id=started["run_id"], outcome="report", summary="Yes.", findings=findings)

    page.goto("investigations")
    page.get_by_role("link", name=MARKUP).click()
    page.locator(".findings").get_by_role("link", name="E1").click()
    figure = ".evidence dt:text-is('Minimum consumer pressure') + dd"
    expect(page.locator(".evidence:target")).to_be_in_viewport()
    expect(page.locator(figure)).to_have_text(f"{lowest} m")
    picture = page.request.get(page.locator(".evidence img").first.get_attribute("src"))
    assert picture.body().startswith(b"\x89PNG")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the report").click()
    page.get_by_role("link", name="Open the job").click()
    expect(page.locator("#state")).to_contain_text(job_id)

    page.goto("about:blank")
    page.set_content(Path(download.value.path()).read_text(encoding="utf-8"))
    expect(page.locator(figure)).to_have_text(f"{lowest} m")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)


def test_looking_changes_nothing_and_starts_no_worker(site, browser):
    worker, client = site.worker(), site.local_client()
    started = client.data("start_investigation", question="Why?", lease_seconds=600)
    code = "Path('a.txt').write_text('a'); context.keep(Path('a.txt')); result = {'rows': [{'id': 'a', 'x': 1}]}"
    done = client.run("script", code=code, run_id=started["run_id"])
    worker.terminate()
    worker.wait()
    site.set(queue_timeout_seconds=0.01)
    overdue = site.local_client().submit("echo", run_id=started["run_id"])
    ui = start_ui(site)

    with closing(sqlite3.connect(site.home / "forebay.sqlite")) as store, browser.new_context() as context:
        # The lease is made half used, so that any call about the investigation would renew it.
        with store:
            store.execute(
                "UPDATE records SET body = json_set(body, '$.runs[0].lease_s', 1200) WHERE kind = 'investigation'"
            )
        before = list(store.iterdump())
        page = context.new_page()
        page.goto(ui.link)
        expect(page.locator("#health")).to_contain_text("No worker is running")
        page.goto(f"{ui.base}/jobs/{done}")
        for link in ("CSV", "a.txt", "Download all of it"):
            with page.expect_download() as download:
                page.get_by_role("link", name=link).click()
            assert download.value.failure() is None
        investigation = f"investigations/{started['investigation_id']}"
        for path in (f"jobs/{overdue}", "approvals", "investigations", investigation):
            assert page.goto(f"{ui.base}/{path}").ok
        assert page.request.get(f"{ui.base}/{investigation}/report").status == 400
        assert list(store.iterdump()) == before
    until(lambda: site.processes() == [ui])


def test_no_heading_of_the_list_is_broken_in_a_small_window(page, runs):
    page.set_viewport_size({"width": 1000, "height": 700})
    page.goto("")
    lines = "th => { const range = new Range(); range.selectNodeContents(th); return range.getClientRects().length }"
    assert page.get_by_role("columnheader", name="Submitted").evaluate(lines) == 1


def test_no_page_is_wider_than_a_phone(page, client, runs):
    preview = client.data("create_sensor_placement", network="town.inp", name="Loggers", sensors=["J1", "J2"])
    page.set_viewport_size({"width": 360, "height": 740})

    def overflow():
        expect(page.locator(".is-loading, #viewer > .empty")).to_have_count(0)
        return page.evaluate("() => document.documentElement.scrollWidth - innerWidth")

    for path in ("", "approvals", f"approvals/{preview['preview_digest']}", "nowhere", f"jobs/{runs.peak}"):
        page.goto(path)
        assert overflow() <= 0, path
    page.locator("[data-element]").first.click()
    for name in ("Map", "Charts", "Tables"):
        page.get_by_role("tab", name=name).click()
        assert overflow() <= 0, name
