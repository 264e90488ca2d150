"""The tool that runs many variants of a calculation as one job."""

from collections.abc import Sequence

from ...domain.jobs.idempotency import operation_id
from ...domain.services.sweeps import SweepCall, Sweeps
from ...domain.sweeps.design import MEMBERS_MAX, SweepArguments
from ...ports.calculation import Calculation
from .calculations import QueueOptions, receipt_reply
from .context import ToolContext
from .definition import Call, Reply, Tool, Toolset
from .dispatcher import ALWAYS_OFFERED


def sweep_tools(context: ToolContext, calculations: Sequence[Calculation]) -> list[Tool]:
    toolsets = context.app.settings.toolsets
    variable = {one.name: one for one in calculations if toolsets is None or one.toolset in toolsets}
    may_run_declared = any(one.is_declared for one in variable.values())
    sweeps = Sweeps(
        context.calculations,
        variable,
        lambda calculation: context.current_settings().terms(calculation),
    )
    offered = Toolset(ALWAYS_OFFERED)

    @offered.tool(
        f"Run up to {MEMBERS_MAX:,} variants of a queued tool as one job: listed members, a grid, or seeded samples "
        "for a Monte Carlo study. Queued: then get_calculation_result.",
        SweepArguments,
        options=QueueOptions,
        queued=True,
        destructive=may_run_declared,
        open_world=may_run_declared,
    )
    def run_sweep(arguments: SweepArguments, call: Call) -> Reply:
        operation = operation_id(call.options.request_id, call.origin.call_id)
        return receipt_reply(context, sweeps.submit(SweepCall(call.caller, arguments, operation, call.options.run_id)))

    return offered.tools
