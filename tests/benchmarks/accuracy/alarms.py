"""Burst detection on L-Town, beside a night-flow rule."""

import numpy as np

from forebay.adapters.water.diagnosis.example import Errors

from .cases import DAY, l_town, seconds

STEP = 300
ERRORS = Errors(town_demand=0.03)


def detect(town, times, values, flows):
    """The times of burst alarms, and of alarms that were put down to something else."""
    result, _ = town.run("run_burst_detection", times, values, tanks=flows, meters=town.meters if flows else ())
    return ([seconds(change["alarm"]) for change in result[kind]] for kind in ("events", "other_changes"))


def night_flow(town, times, values):
    """LeakDB's rule: an alarm at 4:00 if the inflow since 2:00 is 20% over its lowest of ten nights."""
    pump, *inlets = values[:, -len(town.meters) :].T
    inflow, ends = sum(inlets) - pump, np.arange(4 * 3600, times[-1], DAY)
    nights = [inflow[(times >= end - 7200) & (times < end)].mean() for end in ends]
    return [end for at, end in enumerate(ends) if at and nights[at] > 1.2 * min(nights[max(at - 10, 0) : at])]


def detection(seed, share):
    town, random = l_town(), np.random.default_rng(seed)
    names = ("pressures, tank and flows", "pressures alone", "night-flow rule")
    delays, false, clean_days = {name: [] for name in names}, dict.fromkeys(names, 0), 0

    def observe(times, values, start):
        for name in names:
            alarms, others = (
                (night_flow(town, times, values), [])
                if name == names[2]
                else detect(town, times, values, name == names[0])
            )
            false[name] += sum(alarm < start for alarm in [*alarms, *others])
            if np.isfinite(start):
                delays[name].append(min((alarm - start for alarm in alarms if alarm >= start), default=np.inf))

    for _ in range(round(60 * share)):
        pipe, flow, start = town.random_pipe(random), random.uniform(3, 15), 2 * DAY + STEP * int(random.integers(288))
        times = np.arange(0, start + 4 * 3600, STEP)
        burst = {pipe: lambda time, flow=flow, start=start: flow * (time >= start)}
        observe(times, town.readings((pipe, flow, start), times, burst, ERRORS), start)
        clean_days += start / DAY
    times = np.arange(0, 30 * DAY, STEP)
    observe(times, town.readings(("clean", seed), times, {}, ERRORS), np.inf)
    clean_days += 30
    for name in names:
        found = np.array(delays[name])
        text = (
            f"{name}: {(found <= 3600).sum()} of {len(found)} within 1 h, {np.isfinite(found).sum()} within 4 h, "
            f"median {np.median(found) / 60:.0f} min, {false[name]} false alarms in {clean_days:.0f} clean days"
        )
        yield text, None if name == names[2] else (found <= 3600).mean() >= 0.95 and false[name] <= clean_days / 30
