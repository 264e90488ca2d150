"""The map, the charts and the tables in a browser, held against what the tools say."""

import csv
import io
import json
import re
import zipfile
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from support import decks
from support.waiting import until

PRESSURES = {"data_path": "/nodes", "quantity": "pressure_m"}
COLOUR_AT_THE_MIDDLE = """canvas => {
  const [red, green, blue] = canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data;
  return `rgb(${red}, ${green}, ${blue})`;
}"""
BESIDE_A_RESERVOIR = """
[RESERVOIRS]
R 50
[JUNCTIONS]
J 45 1
K 0 1
[PIPES]
P R J 10 100 100
Q J K 900 100 100
[COORDINATES]
R 0 0
J 0 1
K 900 0
[OPTIONS]
Units LPS
"""
PUBLISHES = """
import time
from datetime import datetime
from forebay.domain.jobs.series import Axis

def so_far(count):
    days = [30.0 * step for step in range(count)]
    axis = Axis(days, "days", start=datetime(2020, 1, 1))
    return {{"summary": {{"steps": count}}, "axis": axis, "vectors": {{"FOPT": days}}, "units": {{"FOPT": "SM3"}}}}

for count, name in ((2, "more"), (3, "end")):
    context.publish(so_far(count))
    while not Path({folder!r}, name).exists():
        time.sleep(0.02)
result = so_far(4)
"""


def rows(client, job_id, **selection):
    return client.data("query_calculation_result", job_id=job_id, **selection)


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    return list(csv.DictReader(Path(download.value.path()).read_text(encoding="utf-8").splitlines()))


def find(page, name):
    page.get_by_label("Find an id").fill(name)
    page.keyboard.press("Enter")


def test_the_summary_is_in_words_and_units_and_comes_after_the_warnings(page, client, runs):
    overview = client.read(runs.peak)
    summary = overview["summary"]
    held = []
    page.route("**/viewer.js", lambda route: held.append(route))  # The click below comes before the viewer is there.
    page.goto(f"jobs/{runs.peak}")
    expect(page.locator("#warnings p")).to_have_text(overview["warnings"])
    expect(page.locator("#summary dl > div").first.locator("> *")).to_have_text(
        [
            "Minimum consumer pressure",
            f"{summary['min_consumer_pressure_m']} m",
            f"at {summary['min_consumer_pressure_node']}, {summary['min_consumer_pressure_time']}",
        ]
    )
    assert not any("_" in words for words in page.locator("#summary dt").all_text_contents())
    page.locator("[data-element]").first.click()
    until(lambda: page.title() and held)[0].continue_()
    expect(page.locator(".picked h2")).to_have_text(f"Junction {summary['min_consumer_pressure_node']}")


def test_the_map_has_the_querys_values_at_each_time_and_fetches_its_shapes_once(page, client, runs):
    asked = []
    page.on("request", lambda request: asked.extend(parse_qs(urlsplit(request.url).query).get("question", ())))
    page.goto(f"jobs/{runs.peak}")
    key, canvas = page.get_by_label("Key"), page.get_by_role("application", name="Map")
    low = rows(client, runs.peak, **PRESSURES, group="junction", statistic="min", above=14, below=20)
    expect(key).to_contain_text(f"14 to 20({len(low)})")

    def colour_of(band):
        return key.locator("li", has_text=band).locator(".swatch").evaluate("swatch => swatch.style.background")

    find(page, low[0]["id"].lower())
    expect(page.locator(".picked .chart")).to_contain_text(low[0]["id"])
    until(lambda: canvas.evaluate(COLOUR_AT_THE_MIDDLE) == colour_of("14 to 20"))

    page.get_by_role("slider").fill("71")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".caption")).to_have_text("Pressure (m) at day 1 18:00")
    (then,) = rows(client, runs.peak, **PRESSURES, at="18:00", ids=[low[0]["id"]])
    assert 20 <= then["value"] < 40
    assert canvas.evaluate(COLOUR_AT_THE_MIDDLE) == colour_of("20 to 40")
    expect(page.locator(".picked .key b")).to_have_text(str(then["value"]))
    canvas.hover()
    expect(page.locator(".tip")).to_have_text(f"Junction {then['id']}: {then['value']} m")
    assert [json.loads(question)["show"] for question in asked].count("shapes") == 1

    page.wait_for_url(re.compile("step%22%3A72"))
    page.reload()
    expect(page.locator(".picked .key b")).to_have_text(str(then["value"]))


def test_the_map_pans_zooms_and_picks_by_mouse_and_by_keyboard(page, runs):
    page.goto(f"jobs/{runs.base}")
    canvas, picked = page.get_by_role("application", name="Map"), page.locator(".picked h2")
    expect(page.get_by_label("Key")).to_contain_text("tank")
    find(page, "J151")
    expect(picked).to_have_text("Junction J151")
    page.get_by_role("button", name="Close").click()
    canvas.hover()
    box = canvas.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.down()
    page.mouse.move(x - 120, y - 60, steps=3)
    page.mouse.up()
    expect(picked).to_be_hidden()
    page.mouse.wheel(0, -300)
    page.mouse.click(x - 120, y - 60)
    expect(picked).to_have_text("Junction J151")

    for key in ("Escape", "ArrowLeft", "ArrowLeft", "ArrowUp", "+", "Enter"):
        page.keyboard.press(key)
    expect(picked).to_have_text("Junction J151")
    expect(picked).to_be_visible()


def test_a_quantity_with_no_usual_bands_keeps_its_colours_over_time(page, runs):
    page.goto(f"jobs/{runs.base}")
    page.get_by_label("Colour by").select_option(label="Flow (L/s)")
    limits = set()
    for step, time in (("12", "03:00"), ("28", "07:00")):
        page.get_by_role("slider").fill(step)
        expect(page.locator(".caption")).to_have_text(f"Flow (L/s) at day 1 {time}")
        limits.add(page.get_by_label("Limits of the colours").get_attribute("placeholder"))
    assert len(limits) == 1

    page.get_by_label("Limits of the colours").fill("0,5")
    page.keyboard.press("Enter")
    expect(page.locator("[name=bands]:invalid")).to_have_count(1)
    page.get_by_label("Limits of the colours").fill("0.5, 2")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Key")).to_contain_text("0.5 to 2")


def test_a_table_filters_sorts_and_exports_as_the_query_does(page, client, runs):
    page.goto(f"jobs/{runs.peak}")
    page.get_by_role("tab", name="Map").press("ArrowLeft")
    expect(page.get_by_role("status").last).to_have_text("1 to 100 of 324")
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("status").last).to_have_text("101 to 200 of 324")

    page.get_by_label("Kind").select_option("consumer")
    page.get_by_label("Under").fill("23")
    page.get_by_label("Id contains").fill("j1")
    page.get_by_role("button", name="Pressure (m)").click()
    expected = rows(client, runs.peak, **PRESSURES, group="consumer", statistic="min", below=23, descending=True)
    expected = {row["id"]: row["value"] for row in expected if "J1" in row["id"]}
    assert len(expected) > 2
    ids = page.locator(".rows td:first-child")
    expect(ids).to_have_text(list(expected))
    assert [(row["id"], float(row["value"])) for row in exported(page)] == list(expected.items())

    page.get_by_role("button", name="Id", exact=True).click()
    expect(ids).to_have_text(sorted(expected, key=lambda name: int(name[1:])))
    assert [row["id"] for row in exported(page)] == ids.all_text_contents()
    page.get_by_label("Id contains").fill("nothing")
    expect(page.get_by_text("No row matches")).to_be_visible()


def test_records_are_sorted_by_the_column_that_was_clicked_also_beside_a_difference(page, client):
    first, second = (
        client.run("echo", value=[{"id": name, "depth_m": depth} for name, depth in zip("abc", depths, strict=True)])
        for depths in ([1, 2, 3], [0, 5, 3])
    )
    page.goto(f"jobs/{first}")
    page.get_by_label("Subtract").select_option(second)
    ids = page.locator(".rows td:first-child")
    expect(ids).to_have_text(list("bca"))
    for order in ("abc", "cba"):
        page.get_by_role("button", name="Depth (m)").click()
        expect(ids).to_have_text(list(order))
        assert [row["id"] for row in exported(page)] == list(order)


def test_thousands_of_rows_that_were_found_by_id_go_into_a_workbook(page, client):
    job_id = client.run("script", code="result = {'rows': [{'id': f'JUNCTION-{n}', 'x': n} for n in range(3000)]}")
    question = json.dumps({"data_path": "/rows", "find": "junction"})
    reply = page.request.get(f"jobs/{job_id}/export", params={"question": question, "format": "xlsx"})
    with zipfile.ZipFile(io.BytesIO(reply.body())) as workbook:
        assert b"JUNCTION-2999" in workbook.read("xl/worksheets/sheet1.xml")
        assert b'"id_contains": "junction"' in workbook.read("xl/worksheets/sheet2.xml")


def test_a_reservoir_does_not_hide_the_low_pressure_beside_it(page, client, shared_site):
    (shared_site.folder / "beside.inp").write_text(BESIDE_A_RESERVOIR)
    page.goto(f"jobs/{client.run('run_simulation', network='beside.inp')}")
    expect(page.get_by_label("Key")).to_contain_text("under 14(1)")
    find(page, "J")
    canvas = page.get_by_role("application", name="Map")
    expect(page.locator(".picked h2")).to_have_text("Junction J")
    until(lambda: canvas.evaluate(COLOUR_AT_THE_MIDDLE) == "rgb(193, 18, 31)")


def test_a_refused_selection_hides_the_rows_of_the_one_before(page, runs):
    page.goto(f"jobs/{runs.peak}")
    page.get_by_role("tab", name="Tables").click()
    page.get_by_label("Under").fill("20")
    expect(page.locator(".rows td").first).to_be_visible()
    page.get_by_label("Over", exact=True).fill("30")
    expect(page.locator("#viewer .error")).to_contain_text("no value is both under")
    expect(page.locator(".rows")).to_be_hidden()


def test_a_map_subtracts_another_job(page, client, runs):
    page.goto(f"jobs/{runs.peak}")
    page.get_by_label("Subtract").select_option(runs.base)
    expect(page.locator(".caption")).to_contain_text(f"less job {runs.base[:8]}")
    find(page, "J221")
    (row,) = rows(client, runs.peak, **PRESSURES, statistic="min", ids=["J221"], minus_job_id=runs.base)
    expect(page.locator(".picked .key .swatch")).to_have_count(2)
    page.get_by_role("application", name="Map").hover()
    expect(page.locator(".tip")).to_have_text(f"Junction J221: {row['value']} m")


def test_records_are_mapped_and_a_picked_one_shows_its_row(page, client):
    job_id = client.run("analyze_fire_flow", network="town.inp", needed_flow_lps=25)
    page.goto(f"jobs/{job_id}")
    expect(page.locator(".caption")).to_have_text("Available flow (L/s)")
    # No hydrant that fails has the colour of one that passes.
    key = page.get_by_label("Key").locator("li")
    expect(key).to_contain_text(["under 12.5", "12.5 to 25", "25 to 37.5"])
    short = sum(int(count.strip("()")) for count in key.locator(".aside").all_text_contents()[:2])
    assert short == len(rows(client, job_id, data_path="/hydrants", quantity="available_flow_lps", below=25)) > 0
    page.get_by_label("Colour by").select_option(label="Passes")
    expect(page.get_by_label("Key")).to_contain_text(f"no({client.read(job_id)['summary']['failing']})")
    find(page, "J221")
    available = client.read(job_id, "/hydrants/J221/available_flow_lps")
    expect(page.locator(".picked dt:text-is('Available flow (L/s)') + dd")).to_have_text(str(available))
    find(page, "HILL")
    expect(page.locator(".picked")).to_contain_text("It has no row in Hydrants.")


def test_a_contaminant_is_mapped_at_its_highest_with_clean_water_in_the_calm_colour(page, client):
    source = {"node": "J151", "mass_rate_mg_per_min": 1000, "threshold_mg_per_l": 0.05, "duration": 7200}
    page.goto(f"jobs/{client.run('run_contaminant_simulation', network='town.inp', **source)}")
    expect(page.locator(".caption")).to_contain_text("Highest concentration (mg/L)")
    clean = page.get_by_label("Key").locator("li", has_text="under 0.05").locator(".swatch")
    expect(clean).to_have_css("background-color", "rgb(27, 42, 107)")


def test_the_vectors_of_two_flow_runs_are_overlaid_against_dates(page, client, shared_site):
    pytest.importorskip("opm")
    decks.write(shared_site.folder / "SHORT.DATA")
    decks.write(shared_site.folder / "LONG.DATA", decks.edited(("6*30", "12*30")))
    short, long = (client.run("run_reservoir_simulation", deck=deck) for deck in ("SHORT.DATA", "LONG.DATA"))
    page.goto(f"jobs/{short}")
    page.get_by_label("Overlay").select_option(long)
    page.get_by_role("checkbox", name="WBHP:PROD").check()
    panel = page.locator(".chart > div", has_text="Well bottom-hole pressure, WBHP:PROD (BARSA)")
    panel.locator("canvas").press("End")
    expect(panel.locator("output")).to_have_text("2020-06-29")
    values = [
        rows(client, job_id, data_path="/vectors", ids=["WBHP:PROD"], at="2020-06-29")[0]["value"]
        for job_id in (short, long)
    ]
    expect(panel.locator(".key li")).to_have_text([f"SHORT.DATA{values[0]}", f"LONG.DATA{values[1]}"])


def test_a_layer_of_cells_is_chosen_by_property_and_date(page, client, shared_site):
    pytest.importorskip("opm")
    decks.write(shared_site.folder / "CELLS.DATA")
    job_id = client.run("run_reservoir_simulation", deck="CELLS.DATA")
    page.goto(f"jobs/{job_id}")
    page.get_by_role("tab", name="Cells").click()
    picture = page.locator(".grid img")

    def shows(**selection):
        title = client.data("plot_calculation_result", job_id=job_id, data_path="/cells", **selection)["title"]
        expect(picture).to_have_attribute("alt", title)

    shows(quantity="PRESSURE")
    page.get_by_label("Property").select_option("SWAT")
    page.get_by_label("Layer").select_option("layer 2")
    page.get_by_role("slider").press("Home")
    shows(quantity="SWAT", group="layer 2", at=0)
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    page.get_by_label("Property").select_option("PORO")
    shows(quantity="PORO", group="layer 2")
    expect(page.get_by_role("slider")).to_be_hidden()


def test_a_chart_grows_while_its_job_runs(page, client, tmp_path):
    page.goto(f"jobs/{client.submit('script', code=PUBLISHES.format(folder=str(tmp_path)))}")

    def last_date():
        page.locator(".chart canvas").press("End")
        return page.locator(".chart output").text_content()

    expect(page.locator("#warnings")).to_contain_text("partial result")
    until(lambda: last_date() == "2020-01-31")
    (tmp_path / "more").touch()
    until(lambda: last_date() == "2020-03-01")
    (tmp_path / "end").touch()
    expect(page.locator("#warnings p")).to_have_count(0)
    until(lambda: last_date() == "2020-03-31")


def test_a_running_job_is_followed_when_it_is_laid_over_one_that_has_ended(page, client, tmp_path):
    code = PUBLISHES.format(folder=str(tmp_path))
    ended = client.run("script", code=code.replace('((2, "more"), (3, "end"))', "()").replace("so_far(4)", "so_far(2)"))
    running = client.submit("script", code=code)
    until(lambda: client.job(running).get("partial_available"))
    page.goto(f"jobs/{ended}")
    page.get_by_label("Overlay").select_option(running)
    expect(page.locator("#viewer .warning", has_text="is running")).to_be_visible()
    for name in ("more", "end"):
        (tmp_path / name).touch()
    expect(page.locator("#viewer .warning", has_text="is running")).to_be_hidden()


def test_ten_years_have_several_dates_on_a_phone(page, client):
    code = PUBLISHES.format(folder="").replace('((2, "more"), (3, "end"))', "()").replace("so_far(4)", "so_far(120)")
    job_id = client.run("script", code=code.replace("2020, 1, 1", "2015, 1, 2"))
    page.set_viewport_size({"width": 360, "height": 740})
    page.add_init_script(
        "written = new Set(); CanvasRenderingContext2D.prototype.fillText = (text) => written.add(text)"
    )
    page.goto(f"jobs/{job_id}")
    until(lambda: {"2016", "2020", "2024"} <= set(page.evaluate("() => [...written]")))
