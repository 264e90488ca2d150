"""Leak identification: a year of L-Town, scored by the BattLeDIM rule."""

import numpy as np
import pandas as pd

from forebay.adapters.water.diagnosis.example import Errors

from .cases import DATA, DAY, l_town, seconds

STEP = 300
TIMES = np.arange(0, 365 * DAY, STEP)
# 0.058 is the standard deviation of an error that is anywhere within 10%.
ERRORS = Errors(roughness=0.058, diameter=0.058, base_demand=0.058, hourly_demand=0.1, town_demand=0.03, season=0.1)


def contest_leaks():
    table = pd.read_csv(DATA / "battledim" / "leak_flows_2019_m3h.csv.gz", index_col=0)
    return {pipe: table[pipe].to_numpy() / 3.6 for pipe in table}


def random_leaks(town, seed):
    """Like the contest's: 4 small ones from before, 9 abrupt and 10 growing; those over 4.5 L/s get repaired."""
    random, days, leaks = np.random.default_rng(seed), TIMES / DAY, {}
    for number, pipe in enumerate(random.choice(town.network.pipes, 23, replace=False)):
        start, peak = (
            (-1, random.uniform(1.4, 2)) if number < 4 else (random.uniform(10, 325), random.uniform(1.4, 7.9))
        )
        growth = random.uniform(20, 80) if number >= 13 else 1e-9
        end = start + growth + random.uniform(14, 50) if peak > 4.5 else np.inf
        leaks[town.network.link_ids[pipe]] = peak * np.clip((days - start) / growth, 0, 1) ** 2 * (days < end)
    return leaks


def score(town, leaks, reports):
    """(found, false, euros) for reports of (time, pipe)."""
    found, false, euros = set(), 0, 0.0
    for time, pipe in sorted(reports):
        at = time // STEP
        near = {name: town.distance_m(pipe, name) for name, flows in leaks.items() if flows[at] > 0}
        near = {name: distance for name, distance in near.items() if distance <= 300}
        if not near:
            false, euros = false + 1, euros - 500
        elif new := near.keys() - found:
            found.add(name := min(new, key=near.get))
            euros += 0.8 * leaks[name][at:].sum() * STEP / 1000 - 500 * near[name] / 300
    return len(found), false, euros


def identify(town, leaks, key):
    flows = {pipe: lambda time, series=series: series[time // STEP] for pipe, series in leaks.items()}
    values = town.readings(key, TIMES, flows, ERRORS)
    return town.run("run_leakage_identification", TIMES, values, tanks=True, meters=town.meters)


def _study(town, leaks, key):
    result, cpu = identify(town, leaks, key)
    found, false, euros = score(town, leaks, [(seconds(leak["start"]), leak["pipe"]) for leak in result["leaks"]])
    text = f"{found} of {len(leaks)} found, {false} false, EUR {euros:,.0f}, {cpu:.0f} CPU s"
    yield text, found >= 16 and false <= 3 and cpu < 600


def leaks_battledim(seed, _share):
    return _study(l_town(), contest_leaks(), ("contest", seed))


def leaks_random(seed, _share):
    town = l_town()
    return _study(town, random_leaks(town, seed), ("random", seed))
