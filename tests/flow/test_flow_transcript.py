from forebay.adapters.flow.transcript import Transcript
from support.calculations import RecordingContext


def test_repeats_count_once_and_a_shut_well_is_never_crowded_out(tmp_path):
    lines = ["Warning: Keyword 'WELLS' is unhandled.", " Newton its= 4"] * 30
    lines += [f"Problem: Timestep chopped to {n} days" for n in range(20)]
    lines += ["Problem: Solver failed to converge", "Well P1 will be shut because it cannot get converged.", ""]
    transcript = Transcript()
    for line in lines:
        transcript.hear(line, RecordingContext(tmp_path))
    shut, repeated, chopped, *_, more = transcript.warnings()
    assert "Well P1 will be shut" in shut
    assert repeated == "Flow: Warning: Keyword 'WELLS' is unhandled."
    assert "chopped to 0 days" in chopped
    assert "more warnings" in more
