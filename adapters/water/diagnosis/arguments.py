"""The arguments that the diagnosis tools share. Servers import this at start, so it stays free of NumPy."""

from pathlib import Path
from typing import Literal

import attrs

from ....domain.arguments import argument
from ..arguments import OnNetwork

PressureUnit = Literal["m", "kPa", "MPa", "bar", "psi", "ft"]
FlowUnit = Literal["L/s", "L/min", "m3/h", "m3/s", "m3/d", "ML/d", "gpm", "MGD", "cfs"]

TABLE_BYTES_MAX = 400_000_000  # Nearly two years at five minutes of 40 tags, with a row for each tag and time.


@attrs.frozen(kw_only=True)
class Measured(OnNetwork):
    """The arguments of any tool that works from sensor readings."""

    pressures: Path = argument(
        "CSV or workbook: time and a column per node id, or rows of tag, time, value. A tank's is its level."
    )
    flows: Path | None = argument("Likewise, by link id.", default=None)
    levels: Path | None = argument("A file of tank levels.", default=None)
    tags: Path | None = argument("Table of tag, id, kind, unit.", default=None)
    sheets: tuple[str, ...] = ()
    pressure_unit: PressureUnit | None = argument("Default: the header's, else m.", default=None)
    flow_unit: FlowUnit | None = argument("Likewise, else L/s.", default=None)
    model_start: str | None = argument("Date and time of the model's time 0. Needed for weekly patterns.", default=None)
    timezone: str | None = argument("Such as Europe/Berlin.", default=None)
    date_order: Literal["day_first", "month_first"] | None = None
    date_format: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    ignore_columns: tuple[str, ...] = ()
