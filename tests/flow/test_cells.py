"""Maps and queries of a run's cells, on a sheared corner-point grid with a hole in it."""

import attrs
import numpy as np
import pytest

from forebay.adapters.flow import cells
from forebay.adapters.pictures.drawing import draw
from forebay.domain.access import LOCAL
from forebay.domain.results.captions import Computed
from forebay.domain.results.selection import Query
from support.decks import GRID, edited, write

pytestmark = pytest.mark.usefixtures("engine")

# Each pillar leans 40 m in x over the 20 m of the two layers. The cell 2,1,1 is inactive.
PILLARS = "".join(f" {100 * i} {100 * j} 2000 {100 * i + 40} {100 * j} 2020\n" for j in range(5) for i in range(6))
CORNERS = f"COORD\n{PILLARS}/\nZCORN\n 80*2000 160*2010 80*2020 /\nACTNUM\n 1 0 38*1 /\n"
DECK = edited((GRID, CORNERS), ("'ORAT' 100", "'ORAT' <RATE>"), ("BPR", "BOSAT\n 2 3 2 /\n/\nBPR"))


def test_the_cells_agree_with_the_summary_and_are_mapped_compared_and_exported(site):
    site.worker()
    client = site.local_client()

    def run(rate, *edits):
        deck = write(site.folder / "CASE.DATA", edited(*edits, deck=DECK))
        return client.run("run_reservoir_simulation", deck=deck, parameters={"RATE": rate})

    def ask(job_id, quantity, **arguments):
        return client.data(
            "query_calculation_result", job_id=job_id, data_path="/cells", quantity=quantity, **arguments
        )

    def refusal(**arguments):
        asked = {"job_id": base, "data_path": "/cells", "quantity": "PRESSURE"} | arguments
        return client.refusal("plot_calculation_result", **asked).message

    base, slow = run(100), run(90, ("UNIFOUT", "MULTOUT"), ("6*30", "5*30"))
    pressures = [client.read(job_id, "/vectors/BPR:2,3,2") for job_id in (base, slow)]
    (row,) = ask(base, "pressure", ids=["2,3,2"], at="2020-06-29")
    assert row == {"id": "2,3,2", "value": pytest.approx(pressures[0][-1]), "unit": "BARSA"}
    oil = client.read(base, "/vectors/BOSAT:2,3,2")[-1]
    assert ask(base, "SOIL", ids=["2,3,2"], at=180)[0]["value"] == pytest.approx(oil, abs=1e-6)
    (row,) = ask(base, "PRESSURE", ids=["2,3,2"], at=150, minus_job_id=slow)
    assert row["value"] == pytest.approx(pressures[0][-2] - pressures[1][-1], abs=1e-3)
    assert [row["value"] for row in ask(base, "PORO", group="layer 1")] == [0.25] * 19
    assert [row["value"] for row in ask(base, "PORV", group="2")] == pytest.approx([15000] * 20)

    jobs = site.app().jobs
    source = Computed(jobs.get(LOCAL, base), jobs.left_by(LOCAL, base))
    picture, _ = cells.cell_map(source, Query(data_path="/cells", quantity="SWAT"), None, None)
    assert picture.title == "CASE.DATA: SWAT at 2020-06-29, layer 1 of 2"
    assert picture.outlines[1] == pytest.approx(np.array([[210, 0], [310, 0], [310, 100], [210, 100]]))
    assert picture.points == {"INJ": pytest.approx([60, 50]), "PROD": pytest.approx([460, 350])}
    assert (len(picture.values), np.argmax(picture.values)) == (19, 0)

    for arguments in ({"minus_job_id": slow, "at": 150, "bands": [0]}, {"ids": ["1,1,1"]}):
        reply = client.data("plot_calculation_result", job_id=base, data_path="/cells", quantity="SWAT", **arguments)
        assert "SWAT" in reply["title"]
    for bands in ([], [0.3], [0, 0.3]):
        assert draw(attrs.evolve(picture, bands=bands)).startswith(b"\x89PNG")
    client.data("export_calculation_result", job_id=base, data_path="/cells", quantity="SWAT", at=30, path="swat.csv")
    assert len((site.folder / "swat.csv").read_text().splitlines()) == 40

    assert "no restart step on 2020-06-29" in refusal(minus_job_id=slow)
    assert "another grid" in refusal(minus_job_id=run(100, ("1 0 38*1", "1 1 0 37*1")))
    assert "The nearest times are 2020-01-31" in refusal(at="2020-02-01")
    assert "is inactive" in refusal(ids=["2,1,1"])
    assert '"layer 1" to "layer 2"' in refusal(group="layer 3")
    assert "SOIL" in refusal(quantity="OIL")
