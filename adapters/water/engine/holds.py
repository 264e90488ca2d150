"""Holds a link shut in mid-run, without losing what its controls and rules ask of it meanwhile.

They are turned onto a stand-in: a throttle valve to a dead end, which carries no water. So EPANET itself
works out what fell due, and the link takes over the stand-in's state when it is let go.
"""

from collections.abc import Callable, Iterator
from ctypes import byref, c_double, c_int
from typing import Any

from ..network import LinkKind
from .controls import CLOSED, OPEN, Controls
from .quantities import Link

_SHUT, _REGULATING = 2, 4
_IS_OPEN, _IS_CLOSED = 1, 2  # In rules.
_SHIFT = 1.0  # Added to a stand-in's settings, since a setting of 0 reads like none.
_UNSET = (LinkKind.PIPE, LinkKind.GPV)  # These are only ever open or closed.

_Call = tuple[Any, ...]


class Holds(Controls):
    def add_stand_in(self) -> int:
        """Ends any run, and replaces `network` as `split_pipe` does."""
        self._stop_solving()
        network = self.network
        name, source = f"~hold{len(network.link_ids)}".encode(), [*network.reservoirs, *network.tanks][0]
        self._get(c_int, "addnode", name, 0)
        link = self._get(c_int, "addlink", name, LinkKind.TCV, network.node_ids[source].encode(), name)
        self.network = self._read_network()
        return link - 1

    def hold(self, link: int, stand_in: int | None) -> Callable[[], None]:
        """Close a link until the result is called. It needs a stand-in if it is among `controlled_links`."""
        earlier = self._command(link)
        turns = [] if stand_in is None else [*self._control_turns(link, stand_in), *self._rule_turns(link, stand_in)]
        for turn, _ in turns:
            self._call(*turn)
        if stand_in is not None:
            self._obey(stand_in, self._shifted(link, earlier))
        restore_speed_pattern = self.disable_controls([link])
        self._obey(link, CLOSED)

        def release() -> None:
            restore_speed_pattern()
            for _, back in turns:
                self._call(*back)
            if stand_in is None:
                self._obey(link, earlier)
            else:
                command = self._command(stand_in)
                self._obey(link, command if command in (OPEN, CLOSED) else command - _SHIFT)

        return release

    def _command(self, link: int) -> float:
        """What the link was last told, as a control would put it: OPEN, CLOSED or a setting in the file's units."""
        setting, state = self._get(c_double, "getlinkvalue", link + 1, Link.SETTING), self.link(Link.STATE, link)
        if (setting or state == _REGULATING) and self.network.link_kinds[link] not in _UNSET:
            return setting
        return CLOSED if state == _SHUT else OPEN

    def _obey(self, link: int, command: float) -> None:
        if command in (OPEN, CLOSED):
            self.set_link(Link.STATUS, link, command == OPEN)
        else:
            self._call("setlinkvalue", link + 1, Link.SETTING, c_double(command))

    def _shifted(self, link: int, command: float) -> float:
        """A command to the link, for its stand-in."""
        kind = self.network.link_kinds[link]
        if command in (OPEN, CLOSED) or kind in _UNSET or (kind == LinkKind.PUMP and not command):
            return OPEN if command > 0 else CLOSED
        return command + _SHIFT

    def _control_turns(self, link: int, stand_in: int) -> Iterator[tuple[_Call, _Call]]:
        """The calls that turn each control onto the stand-in, and back."""
        for index in range(1, self.count("controls") + 1):
            kind, target, setting, *when = self._control(index)
            if target.value == link + 1:
                shifted = c_double(self._shifted(link, setting.value))
                yield (
                    ("setcontrol", index, kind, stand_in + 1, shifted, *when),
                    ("setcontrol", index, kind, target, setting, *when),
                )

    def _rule_turns(self, link: int, stand_in: int) -> Iterator[tuple[_Call, _Call]]:
        """Likewise for rules. One that acts on the link asks the stand-in for its status; others see it shut."""
        actions = [action for action in self._rule_actions() if action[3] == link + 1]
        for branch, rule, action, target, status, setting in actions:
            shifted, call = self._shifted(link, setting), (f"set{branch}action", rule, action)
            stops = setting == 0 and shifted == CLOSED
            yield (
                (*call, stand_in + 1, _IS_CLOSED if stops else status, c_double(shifted)),
                (*call, target, status, c_double(setting)),
            )
        for rule in {action[1] for action in actions}:
            count = c_int()
            self._call("getrule", rule, byref(count), byref(c_int()), byref(c_int()), byref(c_double()))
            for premise in range(1, count.value + 1):
                parts: list[Any] = [*(c_int() for _ in range(6)), c_double()]
                self._call("getpremise", rule, premise, *map(byref, parts))
                logic, noun, target, variable, unequal, status = (part.value for part in parts[:6])
                if status > 0 and target == link + 1:
                    if status == _IS_OPEN and self.network.link_kinds[link] == LinkKind.PUMP:
                        unequal, status = not unequal, _IS_CLOSED  # A valve with a setting is not "open".
                    turned = logic, noun, stand_in + 1, variable, unequal, status, parts[6]
                    yield ("setpremise", rule, premise, *turned), ("setpremise", rule, premise, *parts)
