"""ResInsight sessions, with the stand-in behind a batch file."""

import psutil
import pytest

from forebay.adapters.resinsight import discovery
from forebay.adapters.resinsight.launcher import Launcher
from forebay.domain.errors import Code
from forebay.entrypoints.sessions import cases_of, open_sessions
from forebay.entrypoints.settings import Settings
from support.failures import fails
from support.resinsight import Installation, running
from support.waiting import until


@pytest.fixture
def installation(tmp_path, monkeypatch):
    """Wine does not tell which process has a socket. There, it is the stand-in that has started last."""
    made = Installation(tmp_path / "installation")
    real_sockets = discovery._sockets

    def sockets():
        latest = max(map(psutil.Process, filter(running, made.pids())), key=psutil.Process.create_time, default=None)
        return [(pid or (latest and latest.pid), status, address) for pid, status, address in real_sockets()]

    monkeypatch.setattr(discovery, "_sockets", sockets)
    yield made
    made.end_all()


def test_a_session_is_launched_given_a_case_saved_guarded_against_a_second_user_and_ended(installation, tmp_path):
    folder = tmp_path / "Jörg Müller"
    folder.mkdir()
    settings = Settings(home=folder / "home", resinsight_executable=installation.executable)
    with open_sessions(settings, folder) as sessions, open_sessions(settings, folder) as others:
        connected = sessions.launch(sessions.create("study").session_id)
        endpoint = connected.connection.endpoint
        assert endpoint.process.pid in installation.pids()
        (folder / "FLOOD.GRDECL").write_text("SPECGRID\n 1 1 1 1 F /\n")
        loaded = cases_of(sessions).load(connected.state.context, "FLOOD.GRDECL")
        assert [item.name for item in loaded.state.snapshot.items] == ["FLOOD"]
        saved = sessions.save_project(loaded.state.context, "study.rsp")
        assert b"FLOOD.GRDECL" in (folder / "study.rsp").read_bytes()
        with fails(Code.FORBIDDEN, match="credentials"):
            sessions.open_project(saved.context, r"\\127.0.0.1\share\study.rsp")
        with fails(Code.BUSY):
            others.attach(others.create("second").session_id, endpoint.port)
        sessions.terminate(connected.state.context.session_id, connected.connection.connection_id)
        until(lambda: not running(endpoint.process.pid))


def test_a_file_in_the_project_folder_is_not_launched_for_resinsight(tmp_path, monkeypatch):
    (tmp_path / "ResInsight.bat").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "tools"))
    with fails(Code.LAUNCH_FAILED, match="There is no program"):
        Launcher("ResInsight", tmp_path / "logs").launch()
