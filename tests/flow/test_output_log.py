from forebay.adapters.flow.output_log import OutputLog
from support.calculations import RecordingContext


def warnings_of(lines, folder):
    log = OutputLog()
    for line in lines:
        log.add(line, RecordingContext(folder))
    return log.warnings()


def test_repeats_count_once_and_the_gravest_comes_first(tmp_path):
    lines = [f"Warning: Keyword 'K{n % 15}' is unhandled for output to file." for n in range(30)]
    lines += ["Warning: Request for missing well P9 in WOPR", " Newton its= 4"] * 2
    lines += [f"Problem: Timestep chopped to {n}.5 days" for n in range(20)]
    lines += ["Problem: Solver failed to converge", "Well P1 will be shut because it cannot get converged.", ""]
    shut, chopped, missing, unhandled = warnings_of(lines, tmp_path)
    assert "Well P1 will be shut" in shut
    assert chopped == "Flow: Problem: Timestep chopped to 0.5 days (and 19 more like it)"
    assert missing == "Flow: Warning: Request for missing well P9 in WOPR"
    assert unhandled.endswith("K13, K14.")


def test_a_shut_well_is_never_among_the_warnings_that_are_left_out(tmp_path):
    lines = [f"Warning: Request for missing well P{n} in WOPR" for n in range(20)] + ["Warning: Well A is shut"]
    first, *_, last = warnings = warnings_of(lines, tmp_path)
    assert (len(warnings), first) == (13, "Flow: Warning: Well A is shut")
    assert "more warnings" in last


def test_the_colours_that_flow_prints_under_mpirun_change_no_warning(tmp_path):
    lines = ["\x1b[34;1m", "Warning: Unsupported keywords or keyword items:", "", "  OPTIONS: keyword not supported"]
    lines += ["", "  ECHO: keyword not supported", "  In file: M.DATA, line 9", "  Will continue\x1b[0m", ""]
    lines += ["\x1b[35;1mProblem: Well P1 will be shut\x1b[0m"]
    assert warnings_of(lines, tmp_path) == [
        "Flow: Problem: Well P1 will be shut",
        "Flow: OPTIONS: keyword not supported",
    ]
