"""The RUNSPEC keywords that decide which of Flow's models a deck needs.

The `flow` program holds some thirty compiled models, and picks one by these keywords (`MainDispatchDynamic.cpp` in
OPM/opm-simulators). The `opm-simulators` wheel holds three, and runs whichever it is told to.
"""

PHASES = frozenset({"OIL", "GAS", "WATER", "GASWAT"})

# The wheel's classes, by a deck's phases.
WHEEL_SIMULATORS = {
    frozenset({"OIL", "GAS", "WATER"}): "BlackOilSimulator",
    frozenset({"GAS", "WATER"}): "GasWaterSimulator",
    frozenset({"GASWAT"}): "GasWaterSimulator",
    frozenset({"WATER"}): "OnePhaseSimulator",
}

# The wheel has none of these. It ignores VAPWAT, TEMP and PRECSALT without a word, and fails to converge on DISGASW.
PROGRAM_ONLY_MODELS = {
    "DISGASW": "gas dissolved in water",
    "VAPWAT": "water vapour in gas",
    "TEMP": "temperature",
    "THERMAL": "heat transport",
    "BRINE": "salt transport",
    "PRECSALT": "salt precipitation",
    "POLYMER": "polymer",
    "POLYMW": "polymer's molecular weight",
    "FOAM": "foam",
    "SOLVENT": "solvent",
    "CO2SOL": "CO2 as a solvent",
    "H2SOL": "hydrogen as a solvent",
    "MICP": "calcite precipitation",
    "BIOFILM": "biofilm",
    "MECH": "geomechanics",
}

# These limit how fast gas dissolves or oil vaporises, so a restart must carry over more than the cells' state.
RATE_LIMITS = ("DRSDT", "DRSDTR", "DRSDTCON", "DRVDT", "DRVDTR")

UNIT_SYSTEMS = ("METRIC", "FIELD", "LAB", "PVT-M")  # Output files number them from 1. The first is the default.
