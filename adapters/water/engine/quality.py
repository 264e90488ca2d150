"""Carries a contaminant through saved hydraulics."""

from collections.abc import Iterable, Iterator
from ctypes import byref, c_double, c_long

from .hydraulics import Hydraulics
from .project import LIBRARY


class Quality(Hydraulics):
    def save_hydraulics(self) -> None:
        """Solve the whole run into a scratch file in the working directory. `steps(save=True)` does too."""
        for _ in self.steps(save=True):
            pass

    def prepare_contaminant(self, decay_per_day: float = 0.0, tolerance_mg_per_l: float = 1e-4) -> None:
        """Replace the file's quality model by clean water and one substance of first-order decay."""
        self._call("setqualtype", 1, b"Contaminant", b"mg/L", b"")
        for code, value in ((2, tolerance_mg_per_l), (19, 1), (21, 1), (22, 0)):  # Orders; no limit.
            self._call("setoption", code, c_double(value))
        source = c_double()
        for node in range(1, len(self.network.node_ids) + 1):
            self._call("setnodevalue", node, 4, c_double(0))
            if not LIBRARY.EN_getnodevalue(self._project, node, 5, byref(source)):
                self._call("setnodevalue", node, 5, c_double(0))
        for tank in self.network.tanks.tolist():
            self._call("setnodevalue", tank + 1, 23, c_double(-decay_per_day))
        for pipe in self.network.pipes.tolist():
            self._call("setlinkvalue", pipe + 1, 6, c_double(-decay_per_day))
            self._call("setlinkvalue", pipe + 1, 7, c_double(0))

    def contaminate(
        self,
        node: int,
        strength: float,
        start_s: int,
        injection_s: int,
        stops: Iterable[int] = (),
        *,
        flow_paced: bool = False,
    ) -> Iterator[int]:
        """One quality run on the saved hydraulics, after `prepare_contaminant`. Yields the time of each step.

        `strength` is in mg/min, or if `flow_paced` the mg/L added to all water that leaves the node.
        Steps fall on multiples of the quality step, on `stops`, and where the injection starts and ends.
        `Node.QUALITY`, `Node.DEMAND` and `Link.FLOW` can be read at each. Finish or close one run before
        starting the next.
        """
        self._stop_solving()
        source, usual, duration = int(node) + 1, self._time("quality_step_s"), self._time("duration_s")
        ends = {*range(usual, duration, usual), *map(int, stops), start_s, start_s + injection_s, duration}
        for code, value in ((7, 3 if flow_paced else 1), (6, 0)):  # The kind of source, without a pattern.
            self._call("setnodevalue", source, code, c_double(value))
        self._call("openQ")
        time, step, rate, scratch = 0, usual, 0.0, byref(c_long())
        try:
            self._call("initQ", 0)
            self._call("runQ", scratch)
            yield 0
            for end in sorted(end for end in ends if 0 < end <= duration):
                if rate != (wanted := strength * (start_s <= time < start_s + injection_s)):
                    # Never quite zero: EPANET would leave a reservoir at its last concentration for good.
                    self._call("setnodevalue", source, 5, c_double((rate := wanted) or 1e-300))
                if step != end - time:
                    self.set_times(quality_step_s=(step := end - time))
                self._call("stepQ", scratch)
                self._call("runQ", scratch)
                yield (time := end)
        finally:
            if self._project:
                self._call("closeQ")
                self._call("setnodevalue", source, 5, c_double(0))
                self.set_times(quality_step_s=usual)
