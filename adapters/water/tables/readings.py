"""Joins the tables of pressures, levels and flows into one array of SI readings on the model's time."""

from collections import defaultdict
from typing import Any

import attrs
import numpy as np
import pandas as pd

from ....domain.errors import Code, Failure
from ....domain.wording import list_first
from ...system.csv_table import CELLS_MAX
from ..diagnosis.arguments import Measured
from ..network.clock import DAY_S
from ..network.model import Floats, Indices, Network
from .clock import ReadingsClock
from .exports import read_exports
from .outages import without_outages
from .sensor_table import SENSORS_MAX, SensorTable
from .sensors import Kind, Sensor
from .series import flows_of_totaliser, held, stores_stops_once

STEP_S = 300  # Faster readings are merged.
DAYS_MAX = 800
SILENCE_S = 2 * 3600  # A silence is long from this on, if it is also four of the sensor's usual steps.


@attrs.frozen(eq=False)
class Readings:
    """All the sensors' readings, in SI, at the model's times."""

    times_s: Indices
    values: Floats  # [time, sensor]: metres for `nodes`, then L/s for `links`. NaN in gaps.
    nodes: Indices
    links: Indices
    names: list[str]
    clock: ReadingsClock
    warnings: list[str]
    gauge_heights_m: Floats  # Above each of `nodes`. It is the pressure shown by a gauge that is open to the air.
    matched: dict[str, str]  # What each name that is no plain id and no listed tag was taken for.

    def during(self, chosen: Any) -> "Readings":
        return attrs.evolve(self, times_s=self.times_s[chosen], values=self.values[chosen])

    def label(self, sensor: int) -> str:
        return f"{self.names[sensor]} ({'m' if sensor < len(self.nodes) else 'L/s'})"

    def extent(self) -> dict[str, Any]:
        """The period and the number of sensors, as a summary gives them."""
        return {
            "first_reading": self.clock.text(self.times_s[0]),
            "last_reading": self.clock.text(self.times_s[-1]),
            "model_start": self.clock.text(0),
            "sensors": len(self.names),
            **({"matched": self.matched} if self.matched else {}),
        }


def read_measurements(arguments: Measured, network: Network) -> Readings:
    notes: list[str] = []
    tables = read_exports(arguments, network, notes)
    sensors = _by_element(tables)
    if matched := {sensor.name: sensor.meaning for sensor in sensors.values() if sensor.guessed}:
        listed = list_first([f"{name} as the {meaning}" for name, meaning in matched.items()], 8)
        notes.append(f"These were matched by their names: {listed}. If one is wrong, say what it is in tags.")
    clock = _clock(tables, arguments, network.times.start_clock_s)
    frame = _joined(tables, network, clock, notes)
    extent_s = _to_minutes(frame.index[[0, -1]])
    frame = frame[sorted(frame.columns, key=lambda label: (label[0] == "link", label[1]))]
    frame = without_outages(frame, network, clock, STEP_S, notes).dropna(how="all")
    minutes = _to_minutes(frame.index)
    slots = _slots(frame.index)
    nodes = [index for noun, index in frame.columns if noun == "node"]
    links = [index for noun, index in frame.columns if noun == "link"]
    heights_m = np.array([sensors[element].height_m(network) for element in frame.columns])
    readings = Readings(
        times_s=pd.Series(minutes).groupby(slots).median().to_numpy(np.intp),
        values=frame.groupby(slots).median().to_numpy(float) + heights_m,
        nodes=np.array(nodes, dtype=np.intp),
        links=np.array(links, dtype=np.intp),
        names=[network.node_ids[node] for node in nodes] + [network.link_ids[link] for link in links],
        clock=clock,
        warnings=notes,
        gauge_heights_m=heights_m[: len(nodes)],
        matched=matched,
    )
    notes.extend(_silences(readings, extent_s))
    return readings


def _by_element(tables: list[SensorTable]) -> dict[tuple[str, int], Sensor]:
    sensors: dict[tuple[str, int], Sensor] = {}
    sources: dict[tuple[str, int], str] = {}
    for table in tables:
        for sensor in table.series:
            if sensor.element in sensors:
                raise Failure(
                    Code.INVALID_INPUT,
                    f"{sensor.id} is in both {sources[sensor.element]} and {table.name}. Keep it in one of them.",
                )
            sensors[sensor.element] = sensor
            sources[sensor.element] = table.name
    return sensors


def _joined(tables: list[SensorTable], network: Network, clock: ReadingsClock, notes: list[str]) -> Any:
    """One frame by the model's time, with a column for each sensor's element. Totalisers have become flows."""
    frames: list[Any] = []
    on_change: dict[Sensor, Any] = {}
    for table in tables:
        times_s = table.timestamps.wall_s - np.nan_to_num(table.timestamps.offsets_s) - clock.zero_s
        frame = _by_time(table, times_s, clock, notes)
        for place, (sensor, series) in enumerate(table.series.items()):
            is_pump = not sensor.at_node and sensor.index in network.pumps
            if sensor.kind is Kind.TOTALISER:
                flows = flows_of_totaliser(sensor, frame.pop(place), series.factor, STEP_S, is_pump, notes)
                frames.append((flows * sensor.sign).to_frame(sensor.element))
                continue
            frame[place] *= sensor.sign
            if sensor.stored_on_change or is_pump:
                entries = frame[place][frame.index.isin(times_s[series.entered])]
                if sensor.stored_on_change:
                    on_change[sensor] = entries
                elif stores_stops_once(entries):
                    on_change[sensor] = entries.where(entries == 0)
                    notes.append(f"{sensor.name} has one 0 for each stop, so that is held until its next reading.")
        elements = [sensor.element for sensor in table.series]
        if len(frame.columns):
            frames.append(frame.set_axis([elements[place] for place in frame.columns], axis=1))
    # Sensors with times of their own would each add a row for every reading.
    has_own_times = len(frames) > len({table.name for table in tables})
    if has_own_times:
        frames = [_by_minute(frame) for frame in frames]
    _refuse_too_many(frames, clock)
    frame = pd.concat(frames, axis=1).sort_index()
    if on_change:
        # Rows that will be merged get one value, so a pump is never half on. Half a minute makes up for rounding.
        merged_s: Any = pd.Series(_to_minutes(frame.index)).groupby(_slots(frame.index)).transform("median")
        for sensor, entries in on_change.items():
            values = held(entries, merged_s + 30).to_numpy()
            is_known = sensor.stored_on_change | np.isfinite(values)
            frame[sensor.element] = np.where(is_known, values, frame[sensor.element])
    return frame.dropna(axis=1, how="all")


def _by_minute(frame: Any) -> Any:
    frame = frame.set_axis(_to_minutes(frame.index))
    return frame if frame.index.is_unique else frame.groupby(level=0).median()


def _refuse_too_many(frames: list[Any], clock: ReadingsClock) -> None:
    sensors = sum(len(frame.columns) for frame in frames)
    times_s = pd.unique(np.concatenate([frame.index.to_numpy() for frame in frames]))
    if sensors > SENSORS_MAX or times_s.max() > DAYS_MAX * DAY_S or sensors * len(times_s) > CELLS_MAX:
        raise Failure(
            Code.TOO_LARGE,
            f"There are {sensors} sensors, read at {len(times_s)} times from {clock.text(0)} to "
            f"{clock.text(times_s.max())}. The limits are {SENSORS_MAX} sensors, {DAYS_MAX} days and "
            f"{CELLS_MAX // 10**6} million for sensors by times: export less, or mend a stray date.",
        )


def _to_minutes(times_s: Any) -> Floats:
    """The times rounded to whole minutes, since loggers' clocks are seconds apart."""
    return np.round(times_s.to_numpy() / 60) * 60


def _slots(times_s: Any) -> Floats:
    """The number of the step into which each time is merged."""
    return (_to_minutes(times_s) + STEP_S // 2) // STEP_S


def _silences(readings: Readings, extent_s: Floats) -> list[str]:
    """One warning at most. Silences that last to the end come first, since they hide what is happening now."""
    silent: dict[tuple[float, float], list[str]] = defaultdict(list)
    for name, present in zip(readings.names, np.isfinite(readings.values).T, strict=True):
        edges = np.concatenate([extent_s[:1], readings.times_s[present], extent_s[1:]])
        gaps = np.diff(edges)
        usual = np.quantile(gaps[1:-1], 0.5, method="lower") if len(gaps) > 2 else 0
        for at in np.flatnonzero(gaps >= max(SILENCE_S, 4 * usual)):
            silent[edges[at], edges[at + 1]].append(name)

    def rank(span: tuple[float, float]) -> tuple[bool, float]:
        start, end = span
        lost_s = (end - start) * len(silent[span])
        return end < extent_s[1], -lost_s

    spans = sorted(silent, key=rank)
    told = [
        f"{list_first(silent[start, end])} from {readings.clock.text(start)} to {readings.clock.text(end)}"
        for start, end in spans[:3]
    ]
    if spans[3:]:
        told.append(f"and {len(spans) - 3} more silences")
    return [f"Sensors were silent, so what happened then may be missed: {'; '.join(told)}."] if told else []


def _clock(tables: list[SensorTable], arguments: Measured, start_clock_s: int) -> ReadingsClock:
    offsets = np.concatenate([table.timestamps.offsets_s for table in tables])
    zoned = bool(np.isfinite(offsets).any())
    if zoned and np.isnan(offsets).any():
        raise Failure(Code.INVALID_INPUT, "Some timestamps have an offset from UTC and some have none. Set timezone.")
    offsets = np.nan_to_num(offsets)
    instants = np.concatenate([table.timestamps.wall_s for table in tables]) - offsets
    # Results are given on the clock of the pressures, whose tables come first.
    of_pressures = sum(len(table.timestamps.wall_s) for table in tables if table.name == tables[0].name)
    in_order, first = np.unique(instants[:of_pressures], return_index=True)
    clock = ReadingsClock(in_order, offsets[first], zoned, arguments.date_order)
    earliest = instants.min()
    if arguments.model_start is None:
        return attrs.evolve(clock, zero_s=earliest - (clock.wall_s(earliest) - start_clock_s) % DAY_S)
    zero_s = clock.time_s(arguments.model_start, "model_start")
    if zero_s > earliest:
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"model_start is after the first reading, {clock.text(earliest)}. Move it back by whole weeks.",
        )
    return attrs.evolve(clock, zero_s=zero_s)


def _by_time(table: SensorTable, times_s: Floats, clock: ReadingsClock, notes: list[str]) -> Any:
    """One row for each time, and a numbered column for each series. Repeats that disagree become gaps."""
    frame: Any = pd.DataFrame(np.column_stack([series.values for series in table.series.values()]), times_s)
    if frame.index.is_unique:
        return frame.sort_index()
    groups = frame.groupby(level=0)
    low = groups.min()
    high = groups.max()
    disagree = (high > low).any(axis=1)
    if disagree.any():
        message = (
            f"{table.name} has different readings for {disagree.sum()} times, first {clock.text(disagree.idxmax())}"
        )
        if disagree.mean() > 0.5:
            raise Failure(Code.INVALID_INPUT, f"{message}. Export full timestamps, with a 24-hour clock.")
        if not any(note.startswith(f"{table.name} has different") for note in notes):  # Each tag would repeat it.
            notes.append(f"{message}; they are left out. If the clocks went back then, set timezone.")
    return low.mask(high > low)
