"""The diagnosis tools' arguments. Servers import this at start, so it stays free of NumPy."""

from pathlib import Path
from typing import Literal

import attrs

from ....domain.arguments import argument

PressureUnit = Literal["m", "kPa", "MPa", "bar", "psi", "ft"]
FlowUnit = Literal["L/s", "L/min", "m3/h", "m3/s", "m3/d", "ML/d", "gpm", "MGD", "cfs"]

_NETWORK = "Path of the EPANET .inp file."


@attrs.frozen(kw_only=True)
class Measured:
    network: Path = argument(_NETWORK)
    pressures: Path = argument(
        "CSV: a timestamp column, then one column per sensor, headed by its node id. "
        "A tank's column is its level. Gaps are fine."
    )
    flows: Path | None = argument(
        "CSV likewise, headed by link ids, positive in the link's direction. A pump's column also tells when it ran.",
        default=None,
    )
    levels: Path | None = argument("CSV of tank levels in metres, if not in pressures.", default=None)
    pressure_unit: PressureUnit | None = argument("Default: m, or what a header says.", default=None)
    flow_unit: FlowUnit | None = argument("Default: L/s, or what a header says.", default=None)
    model_start: str | None = argument(
        "The model's time zero, such as 2024-03-04T00:00. Default: the last moment, at or before the first "
        "reading, when the clock showed the model's start time. Give it if the model has weekly patterns.",
        default=None,
    )
    timezone: str | None = argument(
        "The network's time zone, such as Europe/Berlin. Settles clock changes and UTC timestamps.",
        default=None,
    )
    date_order: Literal["day_first", "month_first"] | None = argument(
        "Only needed if dates such as 01/02/2024 or 13/03/24 could be read two ways.", default=None
    )
    decimal_mark: Literal[".", ","] | None = argument(
        "Only needed if numbers such as 1,234 could be either.", default=None
    )
    ignore_columns: tuple[str, ...] = argument("Columns to leave out, such as a faulty sensor.", default=())


@attrs.frozen(kw_only=True)
class BurstDetection(Measured):
    threshold: float = argument(
        "Alarm level in standard deviations, 3 to 50 (default 5.5). Lower finds smaller bursts, "
        "with more false alarms.",
        default=5.5,
        minimum=3,
        maximum=50,
    )


@attrs.frozen(kw_only=True)
class BurstLocation(Measured):
    burst_start: str = argument(
        "When the burst began, such as 2024-03-11T02:15, on the readings' clock: an event's start from "
        "run_burst_detection."
    )
    burst_end: str | None = argument(
        "When it was shut off, or another began. Later readings are left out.", default=None
    )


@attrs.frozen(kw_only=True)
class LeakageIdentification(Measured):
    min_flow_lps: float | None = argument(
        "The smallest leak to report, above 0. Default: a flow of 0.08 m/s in the median pipe size.",
        default=None,
        above=0,
    )


@attrs.frozen(kw_only=True)
class SensorPlacement:
    network: Path = argument(_NETWORK)
    count: int = argument("How many sensors in all, existing ones included; 1 to 200.", minimum=1, maximum=200)
    objective: Literal["burst_location", "contamination"] = argument(
        "burst_location places pressure sensors; contamination places water quality sensors."
    )
    existing: tuple[str, ...] = argument("Node ids of sensors that stay.", default=())
    candidates: tuple[str, ...] = argument("Node ids where one may go. Default: any junction.", default=())
    burst_flow_lps: float | None = argument(
        "burst_location: the burst to design for. Default: 0.5 m/s in the median pipe size.",
        default=None,
        above=0,
    )
    noise_m: float = argument("burst_location: a reading's standard deviation (default 0.05).", default=0.05, above=0)
    goal: Literal["volume", "detection"] = argument(
        "contamination: least contaminated water consumed before detection (volume, the default), or most "
        "events detected. The other goal's design comes as /alternative.",
        default="volume",
    )
    duration: int | None = argument(
        "contamination: simulated seconds, 1 hour to 30 days. Default: the file's, but 1 to 7 days.",
        default=None,
        minimum=3600,
        maximum=30 * 86400,
    )
    mass_rate_mg_per_min: float = argument(
        "contamination: the injection (default 479167, as in the BWSN contest).", default=479167.0, above=0
    )
    injection_s: int = argument("contamination: how long it lasts (default 7200).", default=7200, minimum=300)
    harmful_mg_per_l: float = argument(
        "contamination: water counts as contaminated from this level (default 0.3).", default=0.3, above=0
    )
    detection_mg_per_l: float = argument(
        "contamination: a sensor sees anything above this (default 0).", default=0.0, minimum=0
    )
