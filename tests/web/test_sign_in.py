"""Who gets in, and what keeps other sites out."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx2
import pytest
from playwright.sync_api import expect

from forebay.domain.access import Caller, Role
from support.browser import APPS, PATIENCE_MS, start_ui
from support.site import TOWN, Site


class Visitor(httpx2.Client):
    """A browser without scripts, which keeps the key that signing in hands over."""

    def __init__(self, base):
        super().__init__(base_url=f"{base}/", timeout=120)

    def took(self, reply):
        assert reply.status_code == 303, reply.text
        self.key = reply.headers["location"].partition("#key=")[2]
        self.cookie = reply.headers["set-cookie"]
        return self

    def change(self, path, **headers):
        return self.post(path, headers={"Forebay-Key": self.key, "Accept": "application/json"} | headers)


@pytest.fixture(scope="module")
def team(tmp_path_factory, postgres):
    """A server with two processes, and no worker."""
    url = postgres.create_database()
    with Site(tmp_path_factory.mktemp("team"), url) as site:
        site.member()
        shutil.copy(TOWN, site.folder / "north")
        site.base = f"{site.http(workers=2).url}/ui"
        yield site
    postgres.drop_database(url)


def member(team, user, role):
    visitor = team.enter_context(Visitor(team.base))
    visitor.token = team.member(user, role=role)
    return visitor.took(visitor.post("sign-in", data={"token": f" {visitor.token}\n"}))


def test_a_link_works_once_and_a_change_needs_the_pages_own_key(site):
    job_id = site.local_client().submit("echo")
    ui = start_ui(site)
    with Visitor(ui.base) as person, Visitor(ui.base) as stranger:
        assert stranger.get("").status_code == stranger.get("sign-in?code=").status_code == 401
        assert urlsplit(ui.base).path not in stranger.get(ui.base.rpartition("/")[0]).text
        person.took(person.get(ui.link))
        assert {"HttpOnly", "SameSite=lax", f"Path={urlsplit(ui.base).path}"} <= set(person.cookie.split("; "))
        assert "has been used" in stranger.get(ui.link).text
        assert stranger.get(f"jobs/{job_id}").status_code == 401
        assert person.get(ui.link, follow_redirects=True).status_code == 200

        shown = person.get(f"jobs/{job_id}")
        assert "frame-ancestors 'none'" in shown.headers["content-security-policy"]
        assert person.key not in shown.text
        assert person.get("", headers={"Host": "rebound.example"}).status_code == 400

        cancel = f"jobs/{job_id}/cancel"
        (cookie,) = person.cookies.values()
        for headers in (
            {"Forebay-Key": ""},
            {"Forebay-Key": cookie},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert person.change(cancel, **headers).status_code == 403
        assert person.get(cancel).status_code == 404
        assert site.local_client().job(job_id)["status"] == "queued"
        assert person.change(cancel).json() == {"status": "cancelled"}

        # The local user's tools can read any file, so none may hold what signs in.
        secrets = [ui.link.partition("code=")[2], person.key, cookie]
        stored = b"".join(file.read_bytes() for file in site.root.rglob("*") if file.is_file() and file != ui.log)
        assert not any(secret.encode() in stored for secret in secrets)

        assert person.change("sign-out").status_code == 204
        assert stranger.get("", headers={"Cookie": person.cookie.partition(";")[0]}).status_code == 401


def test_a_server_on_another_port_gets_no_cookie(page, signed_in):
    seen = []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers.get("Cookie"))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as server, signed_in.new_page() as other:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for path in ("/", "/ui", "/ui/"):
            other.goto(f"http://127.0.0.1:{server.server_port}{path}")
        server.shutdown()
    assert set(seen) == {None}
    assert page.goto("").ok


def test_a_link_from_elsewhere_cannot_replace_the_key(page, client, shared_site):
    job_id = client.submit("hold", marks=shared_site.marks())
    page.goto(f"jobs/{job_id}#key=wrong")
    page.get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")


@pytest.mark.parametrize(
    "path",
    [
        "jobs/x/view?question=[",
        "jobs/x/view?question=[1]",
        'jobs/x/view?question={"show":"all"}',
        "jobs/x/export?format=exe",
        "jobs/x/log",
        "approvals/x",
        "investigations/x",
        "static/missing.js",
    ],
)
def test_a_bad_address_gets_a_plain_refusal(page, path):
    assert page.request.get(path).status in (400, 404)


def test_a_token_signs_in_and_leads_to_the_page_that_was_asked_for(team, browser):
    token = team.member("eve")
    job_id = team.local_client("eve").submit("echo")
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.goto(f"{team.base}/jobs/{job_id}")
        page.get_by_label("Your token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("wrong, expired or revoked")
        page.get_by_label("Your token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator(".account")).to_contain_text("eve, editor in north")
        expect(page).to_have_url(f"{team.base}/jobs/{job_id}")
        assert page.evaluate("() => document.cookie") == ""
        page.get_by_role("button", name="Cancel job").click()
        page.get_by_role("button", name="Yes, cancel it").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")

        team.app().accounts.set_role(Caller("eve", "north"), None)
        expect(page.get_by_label("Your token")).to_be_visible()


def test_a_cookie_works_in_every_process_until_its_token_is_revoked(team):
    visitor = member(team, "fay", Role.VIEWER)

    def statuses():
        return {visitor.get("", headers={"Connection": "close"}).status_code for _ in range(12)}

    assert statuses() == {200}
    server = team.base.removesuffix("/ui")
    assert httpx2.get(team.base, headers={"Authorization": f"Bearer {visitor.token}"}).status_code == 401
    assert httpx2.get(f"{server}/whoami", headers={"Cookie": visitor.cookie.partition(";")[0]}).status_code == 401
    assert visitor.get("", headers={"Host": "rebound.example"}).status_code == 421
    accounts = team.app().accounts
    accounts.revoke_token(next(token.name for token in accounts.tokens() if token.caller.user == "fay"))
    assert statuses() == {401}


def test_signing_in_takes_a_form_of_our_own_and_leads_nowhere_else(team):
    token = team.member("gus")
    with Visitor(team.base) as visitor:
        assert visitor.get("sign-in", params={"token": token, "code": token}).status_code == 401
        assert (
            visitor.post("sign-in", data={"token": token}, headers={"Origin": "http://localhost:1"}).status_code == 401
        )
        assert not visitor.cookies
        behind_tls = {"Origin": team.base.removesuffix("/ui").replace("http:", "https:")}
        reply = visitor.post("sign-in", data={"token": token, "destination": "//other.example"}, headers=behind_tls)
        assert reply.headers["location"].startswith("/ui/#key=")
        assert "Secure" in reply.headers["set-cookie"]


def test_roles_and_ownership_are_those_of_the_tools(team):
    analyst, editor, lead = (member(team, role.value, role) for role in (Role.ANALYST, Role.EDITOR, Role.LEAD))
    viewer = member(team, "viewer", Role.VIEWER)
    client = team.local_client("analyst")
    job_id = client.submit("echo")
    for visitor, may_see in ((analyst, True), (editor, False), (lead, True)):
        assert (job_id in visitor.get("", params={"user": "analyst"}).text) == may_see
        for path in ("", "/log", "/log.txt"):
            assert visitor.get(f"jobs/{job_id}{path}").status_code == (200 if may_see else 404)
    for path in ("/view", "/files/a", "/pictures/a", "/export?format=csv"):
        assert editor.get(f"jobs/{job_id}{path}").status_code == 404
    assert editor.change(f"jobs/{job_id}/cancel").status_code == 404
    assert lead.change(f"jobs/{job_id}/cancel").status_code == 200

    investigation_id = client.data("start_investigation", question="Why?")["investigation_id"]
    assert [one.get(f"investigations/{investigation_id}").status_code for one in (analyst, lead)] == [200, 404]

    digest = client.data("create_sensor_placement", network="town.inp", name="One", sensors=["J1"])["preview_digest"]
    write = f"approvals/{digest}"
    assert viewer.get(write).status_code == 404
    assert "Only an editor" in analyst.get(write).text
    assert str(team.folder) not in editor.get(write).text
    assert [analyst.change(f"{write}/{answer}").status_code for answer in ("approve", "decline")] == [403, 403]
    assert editor.change(f"{write}/approve").status_code == 200
    assert "editor has approved it" in analyst.get(write).text


def test_the_app_works_over_http_and_shows_only_what_its_user_may_read(team):
    url = team.base.removesuffix("/ui")
    owner, other = (team.remote(url, team.member(user), extensions=APPS) for user in ("hal", "ida"))
    worker = team.worker()
    job_id = owner.run("echo", value=[{"id": "a", "depth_m": 1.5}])
    worker.terminate()
    worker.wait()

    uri = owner.tools()["plot_calculation_result"].meta["ui"]["resourceUri"]
    assert 'id="viewer"' in owner.portal.call(owner.client.read_resource, uri).contents[0].text
    question = {"job_id": job_id, "data_path": "/value"}
    assert owner.raw("view_calculation_result", **question).meta["io.forebay/view"]["rows"] == [["a", "1.5"]]
    assert other.refusal("view_calculation_result", **question).code == "NOT_FOUND"
    assert "view_calculation_result" not in team.remote(url, team.member("jo")).tools()
