"""What the engine can read and set, under EPANET's codes, with the units that `Engine` gives them."""

from enum import IntEnum

import attrs


class Node(IntEnum):
    ELEVATION = 0  # m
    EMITTER = 3  # L/s at 1 m of pressure. Set to 0 in mid-run, it goes on showing its last flow.
    TANK_LEVEL = 8  # m. Reads the initial level; setting it moves the present level too.
    DEMAND = 9  # L/s leaving the network, with emitters and leakage. For a tank, its inflow.
    HEAD = 10  # m
    PRESSURE = 11  # m. For a tank, its present level.
    QUALITY = 12  # mg/L
    TANK_DIAMETER = 17  # m
    MIN_LEVEL = 20  # m
    MAX_LEVEL = 21  # m
    TANK_VOLUME = 24  # m3
    MAX_VOLUME = 25  # m3
    DEMAND_DEFICIT = 27  # L/s
    EMITTER_FLOW = 29  # L/s
    LEAKAGE_FLOW = 30  # L/s
    DELIVERED_DEMAND = 31  # L/s that consumers get
    FULL_DEMAND = 32  # L/s that consumers ask for


class Link(IntEnum):
    DIAMETER = 0  # mm
    LENGTH = 1  # m
    ROUGHNESS = 2  # Hazen-Williams C, Darcy-Weisbach mm or Manning n, as the file has it.
    INITIAL_STATUS = 4  # 0 closed, 1 open; reads 2 for a valve that is regulating.
    INITIAL_SETTING = 5  # m for PRV, PSV and PBV; L/s for FCV; relative speed for a pump.
    FLOW = 8  # L/s
    STATUS = 11  # Now, in a run.
    SETTING = 12  # Now, in a run.
    QUALITY = 14  # mg/L
    STATE = 16  # 2 if it is shut; 0 and 1 if only the heads keep it closed just now; 4 if it regulates.
    LEAKAGE_FLOW = 28  # L/s


class Option(IntEnum):
    TRIALS = 0
    ACCURACY = 1
    EMITTER_EXPONENT = 3
    DEMAND_MULTIPLIER = 4
    UNBALANCED = 14  # -1 stops the run; n continues after n more trials.
    CHECK_FREQUENCY = 15
    DAMP_LIMIT = 17
    EMITTER_BACKFLOW = 24


class Alert(IntEnum):
    """The warning of one solution. EPANET gives one at most."""

    NONE = 0
    UNBALANCED = 1
    UNSTABLE = 2
    DISCONNECTED = 3
    PUMP_CANNOT_DELIVER = 4
    VALVE_CANNOT_DELIVER = 5
    NEGATIVE_PRESSURE = 6


@attrs.frozen
class Demand:
    """One category of a junction's demand: base x pattern x the global multiplier."""

    node: int
    category: int
    base_lps: float
    pattern: str | None  # The default pattern is filled in; None means constant.
