"""Runs a deck on the job's cores: as MPI ranks with the `flow` program, and otherwise as threads."""

import shutil
import subprocess
from collections.abc import Callable, Collection

from ...domain.errors import Code, Failure
from ...ports.calculation import Context
from ..system.text import decode
from .catalogue import Option
from .deck import DeckWalk
from .output_log import OutputLog
from .restart import Restart
from .simulator import Simulator, environment

# The job's cores are its own, and all on this machine, whatever Open MPI would make of the machine or of Slurm.
_FOR_RANKS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",  # The ranks talk through shared memory.
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",  # Local cores are not reserved, and a rank that spins would hold up the rest.
    "OMPI_MCA_plm_rsh_agent": "",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",  # Release 5 has other names.
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def run(
    flow: Simulator,
    walk: DeckWalk,
    options: Collection[Option],
    base: Restart | None,
    context: Context,
    new_log: Callable[[], OutputLog],
) -> OutputLog:
    """Run a laid-out deck to its end. Flow's processes descend from the job's, so a cancel ends them."""
    stage = walk.stage
    assert stage
    # Given a path, Flow 2022.10 would write the stage's path into the SMSPEC of a restart.
    command = [*flow.command(f"{walk.case}.DATA", options), f"--output-dir={context.folder}"]
    if walk.is_restart:  # Readers prefer this copy of the summary, and would look for one of the base run too.
        command.append("--enable-esmry=false")

    def attempt(launcher: list[str], ranks: int, threads: int) -> tuple[int, OutputLog]:
        log = new_log()
        variables = environment(stage)
        variables.pop("OMP_NUM_THREADS", None)  # It would win over the option.
        if "lenient_parsing" in options:  # Flow has no option for this. It drops the spaces around a well's name.
            variables["OPM_ERRORS_WARN"] = "PARSE_WGNAME_SPACE"
        if launcher:
            variables = {name: value for name, value in variables.items() if not name.startswith("SLURM_")} | _FOR_RANKS
            variables["OMPI_MCA_btl_vader_backing_directory"] = str(stage)  # A kill would leave it in /dev/shm.
        with subprocess.Popen(
            [*launcher, *command, f"--threads-per-process={threads}"],
            cwd=stage,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            try:
                for line in process.stdout or ():
                    # Flow prints names in the deck's own encoding.
                    log.add(walk.with_users_paths(decode(line).rstrip()), context)
                    if base and log.began:
                        base.check_first_day(log.first_day)
                    if log.cores and log.cores["ranks"] != ranks:
                        process.terminate()  # Under the mpirun of another MPI, each rank would run the whole deck.
            except BaseException:
                process.terminate()
                raise
        return process.returncode, log

    mpirun = None if flow.is_wheel or context.cpus == 1 or "check_only" in options else shutil.which("mpirun")
    if mpirun:
        status, log = attempt([mpirun, "-np", str(context.cpus)], context.cpus, 1)
        if log.cores and log.cores["ranks"] == context.cpus and (status == 0 or log.began):
            return _checked(flow, base, status, log)
        context.log(f"Flow did not get going on {context.cpus} MPI ranks, so it is started with threads.")
    status, log = attempt([], 1, context.cpus)
    if mpirun:
        log.remarks.append("Flow could not start this deck on MPI ranks, and used threads. The job's log says why.")
    return _checked(flow, base, status, log)


def _checked(flow: Simulator, base: Restart | None, status: int, log: OutputLog) -> OutputLog:
    if status == 0:
        return log
    error = log.final_error()
    if status > 0 and not log.began:
        advice = flow.advice_on(error)
        if base:
            advice += f"\nFor this restart, report step {base.step} must end on day {base.day:g}, and more must follow."
        raise Failure(Code.INVALID_INPUT, f"Flow could not use the deck:\n{error}{advice}")
    how = f"was ended by signal {-status}" if status < 0 else f"stopped with status {status}"
    raise Failure(Code.CALCULATION_FAILED, f"Flow {how}. The job's log has all it said. It ends:\n{error}")
