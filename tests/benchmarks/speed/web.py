"""The web page in headless Chromium, with no GPU: the map of BWSN 2, and the list of 10,000 jobs."""

import time
from statistics import median

from benchmarks.speed.history import copy_job
from benchmarks.speed.rig import Row, fresh_site

from support.browser import PATIENCE_MS, chromium, start_ui
from support.wheel_networks import wheel_networks

_JOBS = 10_000
_UNTIL_CAPTION_CHANGES = """
  const caption = () => document.querySelector(".caption")?.textContent ?? "";
  const frame = () => new Promise(requestAnimationFrame);
  const shown = async (before) => {
    while (caption() === before) await frame();
    await frame();
  };
"""
_FIRST_MAP = f"async () => {{ {_UNTIL_CAPTION_CHANGES} await shown(''); return performance.now(); }}"
_SLIDER_STEP = f"""async (step) => {{ {_UNTIL_CAPTION_CHANGES}
  const [slider, before, began] = [document.querySelector("[type=range]"), caption(), performance.now()];
  slider.value = step;
  slider.dispatchEvent(new Event("input"));
  await shown(before);
  const replies = performance.getEntriesByType("resource").filter((entry) => entry.name.includes("step"));
  return [performance.now() - began, replies.at(-1).encodedBodySize];
}}"""
_PANNING = """async () => {
  const canvas = document.querySelector(".map canvas");
  const frames = [];
  for (let count = 0; count < 120; count++) {
    canvas.dispatchEvent(new KeyboardEvent("keydown", { key: count % 4 < 2 ? "ArrowLeft" : "ArrowRight" }));
    frames.push(await new Promise(requestAnimationFrame));
  }
  return frames.slice(1).map((time, place) => time - frames[place]);
}"""
_BYTES = "() => performance.getEntriesByType('resource').reduce((sum, entry) => sum + entry.encodedBodySize, 0)"


def study(postgres):
    with fresh_site() as site, chromium() as browser:
        site.set(max_open_jobs=200)
        worker, client = site.worker(), site.local_client()
        job_id = client.run("run_simulation", network=wheel_networks()["epyt/BWSN_Network_2"])
        worker.terminate()
        worker.wait()
        ui = start_ui(site)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        page.goto(ui.link)
        yield from _map(page, f"{ui.base}/jobs/{job_id}")

        copy_job(site.app(), job_id, 100)
        few = _list_ms(page, f"{ui.base}/")
        copy_job(site.app(), job_id, _JOBS, after=100)
        yield Row("The list of 10,000 jobs", _list_ms(page, f"{ui.base}/"), "ms", "with 100", few, at_most=2)
        yield Row("A search in it that finds nothing", _list_ms(page, f"{ui.base}/?text=nothing"), "ms")
        for _ in range(100):
            client.submit("work", kind="nothing", path=site.root / "starts")
        yield Row("The list, with 100 more jobs queued", _list_ms(page, f"{ui.base}/"), "ms")


def _map(page, address):
    def first_map_ms():
        page.goto(address, wait_until="commit")
        return page.evaluate(_FIRST_MAP)

    yield Row("BWSN 2, the first map of a new server", first_map_ms() / 1000, "s")
    yield Row("BWSN 2, the first map of a later visit", median(first_map_ms() for _ in range(3)) / 1000, "s")
    yield Row("BWSN 2, fetched until then", page.evaluate(_BYTES) / 1000, "kB")
    steps = [page.evaluate(_SLIDER_STEP, step) for step in range(1, 16)]
    yield Row("BWSN 2, a step of the slider until it is painted", median(took for took, _ in steps), "ms")
    yield Row("BWSN 2, fetched for a step", median(size for _, size in steps) / 1000, "kB")
    frames = sorted(page.evaluate(_PANNING))
    yield Row("BWSN 2, a frame while panning, median", median(frames), "ms")
    yield Row("BWSN 2, a frame while panning, 95th percentile", frames[len(frames) * 95 // 100], "ms")


def _list_ms(page, address):
    """The server's answer, which a live list asks for again and again."""
    times = []
    for _ in range(15):
        began = time.perf_counter()
        assert page.request.get(address).ok
        times.append((time.perf_counter() - began) * 1000)
    return median(times)
