"""The only package that talks to EPANET. Everything at its surface is SI and numbered from 0.

with Engine(path) as engine:
    engine.pressure_driven(required_m=20)
    for time_s in engine.steps():
        pressures = engine.nodes(Node.PRESSURE)
"""

from .demands import Demands
from .holds import Holds
from .hydraulics import clock
from .model import Tape
from .project import EngineError
from .quality import Quality
from .quantities import Alert, Demand, Link, Node, Option

__all__ = ["Alert", "Demand", "Engine", "EngineError", "Link", "Node", "Option", "Tape", "clock"]


class Engine(Demands, Holds, Quality):
    """One open model, good for any number of runs. Changes last until it is closed."""
