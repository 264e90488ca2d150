"""The controls, rules and speed patterns that act on links."""

from collections.abc import Callable, Iterable, Iterator
from ctypes import byref, c_double, c_int
from functools import cached_property
from typing import Any

from .. import inp
from ..network import LinkKind
from .model import Model

OPEN, CLOSED = 1e10, -1e10  # As a control's setting.
_MISSING = CLOSED
_TIMER = 2


class Controls(Model):
    def controlled_links(self) -> set[int]:
        """The links that a control, a rule or a speed pattern acts on."""
        found = {self._control(index)[1].value - 1 for index in range(1, self.count("controls") + 1)}
        found |= {action[3] - 1 for action in self._rule_actions()}
        return found | set(filter(self._speed_pattern, self.network.pumps.tolist()))

    def level_controls(self) -> Iterator[tuple[int, bool, int, float, int]]:
        """(link, whether it opens, tank, level in m, 1 if it acts above that level and -1 if below) of each."""
        for index in range(1, self.count("controls") + 1):
            kind, link, setting, node, level = (part.value for part in self._control(index))
            if kind < _TIMER and node - 1 in self.network.tanks and self._get(c_int, "getcontrolenabled", index):
                yield link - 1, setting > 0, node - 1, level * self.units.m, 2 * kind - 1

    def disable_controls(self, links: Iterable[int]) -> Callable[[], None]:
        """Free links of their controls, rule actions and speed patterns. Works in mid-run.

        A rule keeps its actions on other links. Calling the result puts everything back.
        """
        chosen = {int(link) for link in links}
        undo: list[tuple[Any, ...]] = []
        for index in range(1, self.count("controls") + 1):
            kind, link, setting, node, level = self._control(index)
            if link.value - 1 in chosen:
                if 0 < node.value <= len(self.network.junctions):
                    # EPANET obeys a disabled control on a junction's pressure, but not a disabled timer.
                    undo.append(("setcontrol", index, kind, link, setting, node, level))
                    self._call("setcontrol", index, _TIMER, link, c_double(_MISSING), 0, c_double(0))
                undo.append(("setcontrolenabled", index, self._get(c_int, "getcontrolenabled", index)))
                self._call("setcontrolenabled", index, 0)
        for branch, rule, action, link, status, setting in self._rule_actions():
            if link - 1 in chosen:  # An action with neither status nor setting does nothing.
                undo.append((f"set{branch}action", rule, action, link, status, c_double(setting)))
                self._call(f"set{branch}action", rule, action, link, -1, c_double(_MISSING))
        for pump in chosen.intersection(self.network.pumps.tolist()):
            undo.append(("setlinkvalue", pump + 1, 15, c_double(self._speed_pattern(pump))))
            self._call("setlinkvalue", pump + 1, 15, c_double(0))

        def restore() -> None:
            for call in undo:
                self._call(*call)

        return restore

    def _speed_pattern(self, pump: int) -> float:
        return self._get(c_double, "getlinkvalue", pump + 1, 15)

    def _control(self, index: int) -> tuple[Any, ...]:
        """(kind, link, setting, node, level), as C values."""
        parts = c_int(), c_int(), c_double(), c_int(), c_double()
        self._call("getcontrol", index, *map(byref, parts))
        if self.network.link_kinds[parts[1].value - 1] == LinkKind.GPV:  # EPANET gives its curve, open or closed.
            parts[2].value = OPEN if self._control_lines[index - 1][2].upper().startswith("OPEN") else CLOSED
        return parts

    @cached_property
    def _control_lines(self) -> list[list[str]]:
        return inp.rows(inp.for_engine(self._text).decode(), "[CONTROLS]")

    def _rule_actions(self) -> list[tuple[str, int, int, int, int, float]]:
        """(then or else, rule, action, link, status, setting), numbered as EPANET does."""
        found: list[tuple[str, int, int, int, int, float]] = []
        thens, elses, link, status, setting = c_int(), c_int(), c_int(), c_int(), c_double()
        for rule in range(1, self.count("rules") + 1):
            self._call("getrule", rule, byref(c_int()), byref(thens), byref(elses), byref(c_double()))
            for branch, count in (("then", thens.value), ("else", elses.value)):
                for action in range(1, count + 1):
                    self._call(f"get{branch}action", rule, action, byref(link), byref(status), byref(setting))
                    found.append((branch, rule, action, link.value, status.value, setting.value))
        return found
