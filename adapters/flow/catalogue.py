"""The reservoir tools. Servers import this at start, so it imports no engine."""

from ...ports.calculation import Calculation

CALCULATIONS: tuple[Calculation, ...] = ()
