"""analyze_valve_isolation: the valves that shut a pipe off, and who loses water."""

from pathlib import Path

import attrs

from .....domain.arguments import argument
from ...arguments import OnNetwork
from ...declaration import water_tool


@attrs.frozen(kw_only=True)
class IsolationValve:
    """An isolation valve, by the link that it is on and the node that it is next to."""

    link: str
    node: str = argument("The end of the link that it is at.")


@attrs.frozen(kw_only=True)
class IsolationArguments(OnNetwork):
    """The arguments of analyze_valve_isolation."""

    pipe: str
    valves: Path | None = argument("CSV or workbook of link, node. Default: at both ends of every link.", default=None)
    stuck_valves: tuple[IsolationValve, ...] = ()


CALCULATION = water_tool(
    "analyze_valve_isolation",
    IsolationArguments,
    "Which valves shut off a pipe, and who loses water. For pressures, pass its /links_to_close to "
    "analyze_valve_closure.",
    guide="This uses the layout only. /isolated_nodes includes those downstream.",
    queued=False,
)
