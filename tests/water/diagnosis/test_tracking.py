from types import SimpleNamespace

import numpy as np
import pytest

from forebay.adapters.water.diagnosis.example import Errors, simulate
from forebay.adapters.water.diagnosis.model import Model, Solver
from forebay.adapters.water.diagnosis.tracking import follow
from forebay.adapters.water.engine import Engine, Option

TIMES = np.arange(0, 2 * 86400, 900)
EXACT = Errors(roughness=0, hourly_demand=0, pressure_m=0.02, level_m=0)
BOOSTER = """
[JUNCTIONS]
A 0 2
B 40 {demand}
[RESERVOIRS]
R 50
[TANKS]
T 70 {level} 0 5 12 0
[PIPES]
RA R A 1000 250 100
TB T B 100 200 100
[PUMPS]
P A T HEAD C
[CURVES]
C 30 25
[STATUS]
P Closed
[CONTROLS]
LINK P OPEN IF NODE T BELOW {on}
LINK P CLOSED IF NODE T ABOVE {off}
[TIMES]
Duration 48:00
[OPTIONS]
Units LPS
"""


@pytest.fixture
def booster(tmp_path, monkeypatch):
    """Follows a real network that differs from the model. A's gauge shows the pump, and hardly the tank beyond."""
    monkeypatch.chdir(tmp_path)

    def track(nodes, links=(), *, modelled=(), **real):
        model = {"level": 3.5, "on": 2, "off": 4, "demand": 8} | dict(modelled)
        with Engine(BOOSTER.format(**model | real)) as engine:
            truth = simulate(engine, ["A", "B", "T"], ["P"], TIMES, {}, EXACT, np.random.default_rng(0))
            places = [
                np.array(list(map(*pair)), int) for pair in ((engine.network.node, nodes), (engine.network.link, links))
            ]
        (path := tmp_path / "model.inp").write_text(BOOSTER.format(**model))
        readings = SimpleNamespace(times_s=TIMES, values=truth[:, ["ABTP".index(name) for name in (*nodes, *links)]])
        with Model(path, *places) as model:
            found = follow(model, readings)
            return found, found.noise(model), truth[:, 2], truth[:, 3] > 0

    return track


def test_a_pump_that_starts_early_shows_the_level_of_a_tank_that_no_gauge_sees(booster):
    track, _, levels, running = booster("A", level=2.7)
    assert ((track.switches[:, 0] > 0) == running).all()
    assert track.levels_m[running.argmax() + 1 :, 0] == pytest.approx(levels[running.argmax() + 1 :], abs=0.2)


@pytest.mark.parametrize("gauges", ["AB", "AT"])
def test_a_tank_that_is_seen_keeps_its_level_when_the_real_controls_differ(booster, gauges):
    track, _, levels, running = booster(gauges, on=1, off=4.7)
    assert ((track.switches[:, 0] > 0) == running).all()
    assert track.levels_m[:, 0] == pytest.approx(levels, abs=0.3)


def test_the_meter_of_a_pump_that_seldom_runs_keeps_its_noise(booster):
    track, noise, _, running = booster("AT", "P", modelled={"demand": 2.5})
    assert running.mean() < 0.15
    assert noise[2] == pytest.approx(0.01 * track.outputs[:, 2].max(), rel=0.5)


def test_a_solution_that_runs_out_of_trials_is_carried_on(town, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = []
    for trials in (40, 2):
        solver = Solver(town, np.arange(5), np.arange(5))
        with solver.engine as engine:
            engine.set_option(Option.TRIALS, trials)
            engine.set_option(Option.UNBALANCED, 0)
            engine.start(warm=False)
            solver.step()
            found.append(solver.outputs())
    assert found[1] == pytest.approx(found[0], abs=0.02)
