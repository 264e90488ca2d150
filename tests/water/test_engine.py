import numpy as np
import psutil
import pytest
from scipy.sparse import coo_array, csgraph

from forebay.adapters.water.epanet.codes import Link, Node
from forebay.adapters.water.epanet.engine import Engine
from forebay.adapters.water.network.model import components
from support.networks import TOWN, chain, loss_m


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("units", ["LPS", "CMD", "GPM"])
def test_values_are_set_and_read_in_si(units):
    with Engine(chain(units, "Pressure kPa", middle="prv")) as engine:
        network = engine.network
        a, b, first, valve = network.node("A"), network.node("B"), network.link("P1"), network.link("P2")
        engine.set_links(Link.DIAMETER, [first], 250)
        engine.set_link(Link.INITIAL_SETTING, valve, 25)
        engine.set_node(Node.EMITTER, b, 2)
        engine.solver.snapshot()
        assert network.lengths_m[first] == pytest.approx(1000)
        assert engine.node(Node.PRESSURE, b) == pytest.approx(25)
        assert engine.nodes(Node.EMITTER_FLOW)[b] == pytest.approx(10, abs=1e-3)
        assert engine.node(Node.HEAD, a) == pytest.approx(100 - loss_m(27, 1000, 250), abs=0.003)


def test_an_extra_demand_escapes_the_multiplier_and_snapshots_follow_the_pattern():
    with Engine(chain("GPM", "Demand Multiplier 3\n[PATTERNS]\n1 1 0.5")) as engine:
        engine.demands.add_extra(0, 3)
        engine.demands.add_extra(0, 1, [0, 4])
        engine.demands.scale(engine.demands.categories(), 2)
        for time_s, expected in ((3600, 30 + 3 + 4), (0, 60 + 3)):
            engine.solver.snapshot(time_s)
            assert engine.node(Node.DEMAND, 0) == pytest.approx(expected)


def test_splitting_a_pipe_changes_no_pressure():
    with Engine(TOWN) as engine:
        engine.solver.snapshot()
        before = engine.nodes(Node.HEAD)
        node, _ = engine.split_pipe(engine.network.link("P417"), 0.3)
        engine.solver.snapshot()
        assert np.delete(engine.nodes(Node.HEAD), node) == pytest.approx(before, abs=0.001)


def test_a_tank_level_can_be_set_in_mid_run():
    with Engine(TOWN) as engine:
        (tank,) = engine.network.tanks
        engine.set_times(duration_s=2000)
        steps = engine.solver.steps([1000], lambda t: engine.set_levels([tank], [99]) if t == 1000 else None)
        levels = {time_s: engine.node(Node.PRESSURE, tank) for time_s in steps}
    assert list(levels) == [0, 900, 1000, 1800, 2000]
    assert levels[1000] == pytest.approx(5.5)


def test_bulk_reads_do_not_leak():
    with Engine(TOWN) as engine:
        engine.solver.snapshot()
        before = psutil.Process().memory_info().rss
        for _ in range(10_000):  # Leaking would take 60 MB.
            engine.nodes(Node.HEAD), engine.links(Link.FLOW)
        assert psutil.Process().memory_info().rss - before < 10e6


@pytest.mark.parametrize("seed", range(20))
def test_components_match_scipys(seed):
    edges = np.random.default_rng(seed).integers(0, 300, (100 + 15 * seed, 2))
    _, expected = csgraph.connected_components(coo_array((np.ones(len(edges)), edges.T), (300, 300)))
    _, lowest = np.unique(expected, return_index=True)
    assert components(300, edges).tolist() == lowest[expected].tolist()


def test_distances_follow_the_pipes():
    with Engine(chain()) as engine:
        assert engine.network.distances_m([0], 950).tolist() == pytest.approx([0, 500, 900, np.inf])
