"""The MCP App, in the official bridge of a host."""

import pytest
from mcp import MCPError
from mcp.server.apps import APP_MIME_TYPE
from playwright.sync_api import expect

from support.browser import APPS, PATIENCE_MS, app_bridge
from support.waiting import until

PRESSURES = {"data_path": "/nodes", "quantity": "pressure_m"}
# The policy is the one that the extension prescribes for an App that lists no origins.
HOST = """async ([html, args, result]) => {
  const frame = document.createElement("iframe");
  frame.sandbox = "allow-scripts";
  frame.width = 760;
  document.body.append(frame);
  const host = new Apps.AppBridge(null, { name: "host", version: "0" }, { serverTools: {} });
  host.oncalltool = (params) => callTool(params);
  host.onsizechange = ({ height }) => (frame.height = height);
  host.oninitialized = async () => {
    await host.sendToolInput({ arguments: args });
    await host.sendToolResult(result);
  };
  await host.connect(new Apps.PostMessageTransport(frame.contentWindow, frame.contentWindow));
  const policy = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";
  frame.srcdoc = html.replace("<head>", `<head><meta http-equiv="Content-Security-Policy" content="${policy}">`);
}"""


@pytest.fixture(scope="module")
def host(shared_site):
    return shared_site.stdio(extensions=APPS)


@pytest.fixture
def plot(browser, host):
    """Calls plot_calculation_result as a host would, and gives the App's frame."""
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    faults = []
    page.on("pageerror", lambda error: faults.append(error.stack))

    def call(name, arguments):
        return host.raw(name, **arguments).model_dump(mode="json", by_alias=True, exclude_none=True)

    def show(**arguments):
        uri = host.tools()["plot_calculation_result"].meta["ui"]["resourceUri"]
        (document,) = host.portal.call(host.client.read_resource, uri).contents
        assert document.mime_type == APP_MIME_TYPE
        page.expose_function("callTool", lambda params: call(params["name"], params["arguments"]))
        page.add_script_tag(content=app_bridge())
        page.evaluate(HOST, [document.text, arguments, call("plot_calculation_result", arguments)])
        return page.frame_locator("iframe")

    yield show
    page.close()
    assert faults == []


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_only_a_host_with_apps_sees_anything_of_the_app(shared_site, runs, mode):
    plain, with_apps = (shared_site.stdio(mode=mode, extensions=extensions) for extensions in ([], APPS))
    assert (
        plain.client.server_capabilities.resources is None,
        with_apps.client.server_capabilities.resources is None,
    ) == (True, False)
    assert not any("ui" in tool.meta for tool in plain.tools().values())
    (added,) = (tool for name, tool in with_apps.tools().items() if name not in plain.tools())
    assert (added.meta["ui"], added.annotations.read_only_hint) == ({"visibility": ["app"]}, True)
    with pytest.raises(MCPError):
        plain.raw(added.name, job_id=runs.base, show="shapes")
    with pytest.raises(MCPError):
        plain.portal.call(plain.client.list_resources)
    assert len(with_apps.portal.call(with_apps.client.list_resources).resources) == 1
    for caller in (plain, with_apps):
        reply = caller.raw("plot_calculation_result", job_id=runs.base, **PRESSURES, ids=["J1"])
        assert [part.type for part in reply.content] == ["text", "image"]
        caller.close()


def test_a_map_opens_as_it_was_plotted_and_can_be_explored(plot, client, runs):
    selection = {"job_id": runs.peak, **PRESSURES, "at": "day 2 07:15", "below": 20}
    frame = plot(**selection)
    low = client.data("query_calculation_result", **selection, group="junction")
    expect(frame.locator(".caption")).to_have_text("Pressure (m) at day 2 07:15")
    expect(frame.get_by_label("Key")).to_contain_text(f"14 to 20({len(low) - 1})20 to 40(0)")
    expect(frame.locator(".notice").first).to_contain_text(client.read(runs.peak)["warnings"][0])
    expect(frame.get_by_label("Key")).to_be_in_viewport()

    frame.get_by_role("button", name="Under 20").click()
    frame.get_by_role("slider").press("ArrowRight")
    expect(frame.locator(".caption")).to_have_text("Pressure (m) at day 2 07:30")
    frame.get_by_label("Find an id").fill("J221")
    frame.get_by_label("Find an id").press("Enter")
    (row,) = client.data("query_calculation_result", job_id=runs.peak, **PRESSURES, at="day 2 07:30", ids=["J221"])
    expect(frame.locator(".picked .key b")).to_have_text(str(row["value"]))


def test_a_chart_of_two_jobs_opens_as_a_chart(plot, runs):
    frame = plot(job_id=runs.peak, data_path="/nodes/J221/pressure_m", other_job_ids=[runs.base], limit_line=20)
    expect(frame.locator(".chart-heading span")).to_have_text("J221: Pressure (m)")
    expect(frame.locator(".chart .swatch")).to_have_count(2)
    expect(frame.get_by_role("checkbox", checked=True)).to_have_value("J221")


def test_a_plot_that_the_viewer_has_no_view_for_is_shown_as_its_picture(plot, runs):
    frame = plot(job_id=runs.peak, data_path="/lowest_pressures", quantity="pressure_m", kind="series")
    expect(frame.get_by_role("img")).to_have_js_property("naturalWidth", 1100)


def test_the_warnings_of_a_running_job_make_way_for_those_of_its_result(plot, client, tmp_path):
    code = f"""
import time
context.publish({{"times_s": [0, 1], "levels_m": [1.5, 2.5]}})
while not Path({str(tmp_path / "end")!r}).exists():
    time.sleep(0.02)
result = {{"times_s": [0, 1], "levels_m": [1.5, 9.5], "warnings": ["It overflows."]}}
"""
    job_id = client.submit("script", code=code)
    until(lambda: client.job(job_id).get("partial_available"))
    frame = plot(job_id=job_id, data_path="/levels_m", partial=True)
    expect(frame.get_by_role("tab", name="Charts")).to_be_visible()
    expect(frame.locator(".notice").first).to_contain_text("partial")
    (tmp_path / "end").touch()
    expect(frame.locator(".notice")).to_have_text(["The result warns: It overflows."])


def test_a_refused_plot_says_why(plot, runs):
    expect(plot(job_id=runs.peak, data_path="/nodes", quantity="colour").get_by_role("alert")).to_contain_text("colour")


def test_the_viewers_tool_makes_no_evidence_and_shows_a_model_no_data(host, client):
    started = client.data("start_investigation", question="Why?")
    job_id = client.run("echo", value=[{"id": "a", "depth_m": 1.5}], run_id=started["run_id"])
    reply = host.raw("view_calculation_result", job_id=job_id, data_path="/value")
    assert reply.meta["io.forebay/view"]["rows"] == [["a", "1.5"]]
    assert ("1.5" in reply.content[0].text, reply.structured_content) == (False, None)
    assert client.data("get_investigation", investigation_id=started["investigation_id"], data_path="/evidence") == {}
