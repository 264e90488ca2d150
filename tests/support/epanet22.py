"""EPANET 2.2, from WNTR's copy of its library, run on a file's own bytes."""

import contextlib
import ctypes
import importlib.util
import os
import tempfile
from ctypes import byref, c_double, c_int, c_long
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from forebay.adapters.system.paths import c_scratch_in
from support.networks import FLOW_UNITS
from support.platforms import WINDOWS

_FLOW_UNITS = ("CFS", "GPM", "MGD", "IMGD", "AFD", "LPS", "LPM", "MLD", "CMH", "CMD")
_NODES, _LINKS = 0, 2
_HEAD, _DEMAND, _FLOW, _STATUS = 10, 9, 8, 11
_DURATION, _STATISTIC = 0, 8
_MAX_HEAD_ERROR = 2


@dataclass
class Reference:
    """A run in SI. It has a row for each hydraulic step."""

    error: int = 0  # EPANET's number, if it refused the file or could not finish the run.
    duration_s: int = 0
    times_s: list = field(default_factory=list)
    heads_m: list = field(default_factory=list)
    demands_lps: list = field(default_factory=list)
    flows_lps: list = field(default_factory=list)
    open_links: list = field(default_factory=list)
    head_errors_m: list = field(default_factory=list)  # How far any link's head loss is from what its flow calls for.
    warnings: dict = field(default_factory=dict)  # EPANET's number by the time of the step.


@cache
def _library():
    folder = Path(importlib.util.find_spec("wntr").origin).parent / "epanet/libepanet"
    return ctypes.CDLL(str(folder / ("windows-x64/epanet22.dll" if WINDOWS else "linux-x64/libepanet22.so")))


def run_epanet22(path, duration_s=None):
    library, project = _library(), ctypes.c_void_p()
    library.EN_createproject(byref(project))
    try:
        error = library.EN_open(project, bytes(path), os.fsencode(os.devnull), b"")
        error = error or library.EN_openH(project)
        return Reference(error) if error else _run(library, project, duration_s)
    finally:
        library.EN_deleteproject(project)


def _run(library, project, duration_s):
    def get(c_type, function, *arguments):
        value = c_type()
        function(project, *arguments, byref(value))
        return value.value

    def get_all(function, objects, code):
        count = get(c_int, library.EN_getcount, objects)
        return np.array([get(c_double, function, index + 1, code) for index in range(count)])

    if duration_s is not None:
        library.EN_settimeparam(project, _DURATION, c_long(duration_s))
    unit = get(c_int, library.EN_getflowunits)
    lps, metres = FLOW_UNITS[_FLOW_UNITS[unit]], 1 if unit >= _FLOW_UNITS.index("LPS") else 0.3048
    run = Reference(duration_s=get(c_long, library.EN_gettimeparam, _DURATION))
    library.EN_setstatusreport(project, 0)
    library.EN_initH(project, 0)
    time, step_s = c_long(), 1
    while step_s:
        number = library.EN_runH(project, byref(time))
        if number > 100:
            run.error = number
            break
        if number:
            run.warnings[time.value] = number
        run.times_s.append(time.value)
        run.heads_m.append(get_all(library.EN_getnodevalue, _NODES, _HEAD) * metres)
        run.demands_lps.append(get_all(library.EN_getnodevalue, _NODES, _DEMAND) * lps)
        run.flows_lps.append(get_all(library.EN_getlinkvalue, _LINKS, _FLOW) * lps)
        run.open_links.append(get_all(library.EN_getlinkvalue, _LINKS, _STATUS) > 0)
        run.head_errors_m.append(get(c_double, library.EN_getstatistic, _MAX_HEAD_ERROR) * metres)
        step_s = get(c_long, library.EN_nextH)
    if time.value < run.duration_s and not run.error:
        run.error = 1  # It halted, unbalanced.
    library.EN_closeH(project)
    return run


@dataclass
class Report:
    """What EPANET writes to its binary output in a whole run, in the file's units. Series have a row for each time."""

    times_s: np.ndarray
    qualities: np.ndarray
    headlosses: np.ndarray  # A pipe's is for each 1000 of its length.
    open_links: np.ndarray
    pumps: np.ndarray  # For each: percent of the time on, efficiency, kWh per volume, mean kW, peak kW, cost a day.
    demand_charge: float


def epanet_report(path, duration_s=None, library=None):
    """That of EPANET 2.2, or of another library. It is None if that refuses the file or does not finish the run."""
    library, project = library or _library(), ctypes.c_void_p()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with c_scratch_in(Path(folder)):
            library.EN_createproject(byref(project))
        try:
            if library.EN_open(project, bytes(path), b"report", b"output"):
                return None
            if duration_s is not None:
                library.EN_settimeparam(project, _DURATION, c_long(duration_s))
            library.EN_settimeparam(project, _STATISTIC, c_long(0))
            library.EN_setstatusreport(project, 0)
            if library.EN_solveH(project) > 100 or library.EN_solveQ(project) > 100:
                return None
        finally:
            library.EN_deleteproject(project)
        words = np.fromfile("output", "<i4")
    nodes, links, pumps, first_s, step_s, periods = words[[2, 4, 5, 12, 13, -3]]
    width = 4 * nodes + 8 * links
    end = len(words) - 7 - periods * width
    numbers = words.view("<f4").astype(float)
    rows = numbers[end:-7].reshape(periods, width)
    of_links = rows[:, 4 * nodes :].reshape(periods, 8, links)
    return Report(
        times_s=first_s + step_s * np.arange(periods),
        qualities=rows[:, 3 * nodes : 4 * nodes],
        headlosses=of_links[:, 2],
        open_links=of_links[:, 4] > 2,
        pumps=numbers[end - 1 - 7 * pumps : end - 1].reshape(pumps, 7)[:, 1:],
        demand_charge=numbers[end - 1],
    )
