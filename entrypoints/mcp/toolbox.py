"""Gathers the tools."""

from .. import catalogue
from .calculation_tools import CalculationTool
from .desk import Desk
from .front import Front
from .investigation_tools import investigation_tools
from .job_tools import job_tools
from .saved_tools import saved_tools
from .session_tools import session_tools


def open_desk(front: Front, long_lived: bool) -> Desk:
    """`long_lived`: this one process answers all of a client's calls, which tools that keep state need."""
    settings = front.app.settings
    tools = [*job_tools(front), *(CalculationTool(front, one).tool() for one in catalogue.calculations(settings))]
    tools += saved_tools(front) + investigation_tools(front)
    tools += session_tools(front) if long_lived else []
    return Desk(tools, settings)
