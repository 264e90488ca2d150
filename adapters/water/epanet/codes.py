"""EPANET's numeric codes by name (its `epanet2_enums.h`), with the units that `Engine` gives the values."""

from enum import IntEnum


class Node(IntEnum):
    """What can be read or set at a node."""

    ELEVATION = 0  # m
    EMITTER = 3  # L/s at 1 m of pressure. If it is set to 0 in mid-run, it goes on showing its last flow.
    INITIAL_QUALITY = 4
    SOURCE_STRENGTH = 5
    SOURCE_PATTERN = 6
    SOURCE_KIND = 7
    TANK_LEVEL = 8  # m. It reads the initial level. Setting it moves the present level too.
    DEMAND = 9  # L/s leaving the network, with emitters and leakage. For a tank it is the inflow.
    HEAD = 10  # m
    PRESSURE = 11  # m. For a tank it is the present level.
    QUALITY = 12  # Hours, percent or the file's unit of concentration
    TANK_DIAMETER = 17  # m
    MIN_VOLUME = 18  # m3
    VOLUME_CURVE = 19
    MIN_LEVEL = 20  # m
    MAX_LEVEL = 21  # m
    TANK_REACTION_RATE = 23  # Per day
    TANK_VOLUME = 24  # m3
    MAX_VOLUME = 25  # m3
    CAN_OVERFLOW = 26
    DEMAND_DEFICIT = 27  # L/s
    EMITTER_FLOW = 29  # L/s
    LEAKAGE_FLOW = 30  # L/s
    DELIVERED_DEMAND = 31  # L/s that consumers get
    FULL_DEMAND = 32  # L/s that consumers ask for


class Link(IntEnum):
    """What can be read or set on a link."""

    DIAMETER = 0  # mm
    LENGTH = 1  # m
    ROUGHNESS = 2  # Hazen-Williams C, Darcy-Weisbach mm or Manning n, as the file has it
    MINOR_LOSS = 3
    INITIAL_STATUS = 4  # A `LinkStatus`
    INITIAL_SETTING = 5  # m for a PRV, PSV or PBV; L/s for an FCV; relative speed for a pump
    BULK_REACTION_RATE = 6  # Per day
    WALL_REACTION_RATE = 7
    FLOW = 8  # L/s
    STATUS = 11  # The present `LinkStatus`
    SETTING = 12  # The present setting. It reads 0 for a valve that is fixed open or closed.
    QUALITY = 14  # mg/L, as a mean over the link
    SPEED_PATTERN = 15
    STATE = 16  # The present `LinkState`
    PUMP_POWER = 18  # hp, or 0 if the pump has a head curve
    HEAD_CURVE = 19
    EFFICIENCY_CURVE = 20
    PRICE = 21  # For each kWh, or 0 if the pump has the global price
    PRICE_PATTERN = 22
    LEAK_AREA = 26
    LEAK_EXPANSION = 27


class LinkStatus(IntEnum):
    """Whether a link passes water."""

    CLOSED = 0
    OPEN = 1
    REGULATING = 2


class LinkState(IntEnum):
    """A link's status together with its reason."""

    CANNOT_LIFT = 0  # A pump that faces more than its shut-off head.
    HELD_SHUT = 1  # By a full or empty tank.
    CLOSED = 2
    OPEN = 3
    REGULATING = 4
    BEYOND_CURVE = 5  # A pump that passes more than its curve's greatest flow.
    SHORT_OF_FLOW = 6  # An FCV that is wide open.
    SHORT_OF_PRESSURE = 7  # A PRV or PSV that is wide open, because it cannot regulate.


class Option(IntEnum):
    """The analysis options."""

    TRIALS = 0
    ACCURACY = 1
    QUALITY_TOLERANCE = 2
    EMITTER_EXPONENT = 3
    DEMAND_MULTIPLIER = 4
    HEAD_ERROR_LIMIT = 5  # In the file's unit of length
    FLOW_CHANGE = 6  # The most by which a converged flow may still change, in the file's unit; 0 for no limit
    HEADLOSS_FORMULA = 7
    EFFICIENCY = 8  # Percent, for the pumps that have no curve of it
    PRICE = 9
    PRICE_PATTERN = 10
    DEMAND_CHARGE = 11  # For each kW of the peak
    SPECIFIC_GRAVITY = 12
    UNBALANCED = 14  # -1 stops the run; n continues after n more trials.
    CHECK_FREQUENCY = 15
    CHECK_LIMIT = 16
    DAMP_LIMIT = 17
    BULK_ORDER = 19
    TANK_ORDER = 21
    CONCENTRATION_LIMIT = 22
    DEFAULT_PATTERN = 23
    EMITTER_BACKFLOW = 24
    PRESSURE_UNIT = 25


class Time(IntEnum):
    """The time parameters, in seconds.

    They stand in the order in which they must be set: the hydraulic step comes after the steps that bound it, and
    the report start after the duration.
    """

    DURATION = 0
    PATTERN_STEP = 3
    REPORT_STEP = 5
    HYDRAULIC_STEP = 1
    QUALITY_STEP = 2
    PATTERN_START = 4
    REPORT_START = 6
    START_CLOCK = 10
    PRESENT = 11


class Count(IntEnum):
    """The kinds of object that can be counted."""

    NODES = 0
    LINKS = 2
    PATTERNS = 3
    CONTROLS = 5
    RULES = 6


class Statistic(IntEnum):
    """Figures on how the latest solution converged."""

    TRIALS = 0
    MAX_HEAD_ERROR = 2
    MAX_FLOW_CHANGE = 3


class Start(IntEnum):
    """How a hydraulic run starts. The values add up."""

    WARM = 0
    SAVE = 1
    RESET_FLOWS = 10


class ControlKind(IntEnum):
    """What sets off a simple control."""

    BELOW = 0
    ABOVE = 1
    TIMER = 2
    TIME_OF_DAY = 3


class RuleStatus(IntEnum):
    """A link's status as a rule asks for it, or tests it."""

    NONE = -1
    OPEN = 1
    CLOSED = 2


class SourceKind(IntEnum):
    """How a source adds a substance."""

    MASS = 1
    FLOW_PACED = 3


class DemandModel(IntEnum):
    """Whether pressure limits the demand."""

    DEMAND_DRIVEN = 0
    PRESSURE_DRIVEN = 1


class Alert(IntEnum):
    """The warning of one solution. EPANET gives one at most."""

    NONE = 0
    UNBALANCED = 1
    UNSTABLE = 2
    DISCONNECTED = 3
    PUMP_CANNOT_DELIVER = 4
    VALVE_CANNOT_DELIVER = 5
    NEGATIVE_PRESSURE = 6


LAST_WARNING = 100  # A function's result is an error if it is greater.
PROJECT_CLOSED = 102
CANNOT_SOLVE = 110
CHEMICAL_QUALITY = 1
NO_REPORT = 0

# A control's setting can also open or close its link.
SET_OPEN = 1e10
SET_CLOSED = -1e10
NO_SETTING = -1e10
