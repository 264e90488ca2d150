"""Gathers the tools."""

from .. import catalogue
from .calculation_tools import calculation_tool
from .desk import Desk
from .front import Front
from .job_tools import job_tools


def open_desk(front: Front, long_lived: bool) -> Desk:
    """`long_lived`: this one process answers all of a client's calls, which tools that keep state need."""
    settings = front.app.settings
    tools = [*job_tools(front), *(calculation_tool(front, one) for one in catalogue.calculations(settings))]
    return Desk(tools, settings)
