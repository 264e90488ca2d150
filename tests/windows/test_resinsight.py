"""ResInsight sessions, with the stand-in behind a batch file."""

import psutil
import pytest

from forebay.adapters.resinsight import discovery
from forebay.domain.errors import Code
from forebay.entrypoints.sessions import open_sessions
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


def test_a_session_is_launched_saved_guarded_against_a_second_user_and_ended(installation, tmp_path):
    folder = tmp_path / "Jörg Müller"
    folder.mkdir()
    settings = Settings(home=folder / "home", resinsight_executable=installation.executable)
    with open_sessions(settings, folder) as sessions, open_sessions(settings, folder) as others:
        connected = sessions.launch(sessions.create("study").session_id)
        endpoint = connected.connection.endpoint
        assert endpoint.process.pid in installation.pids()
        saved = sessions.save_project(connected.state.context, "study.rsp")
        assert (folder / "study.rsp").stat().st_size
        with fails(Code.FORBIDDEN, match="credentials"):
            sessions.open_project(saved.context, r"\\127.0.0.1\share\study.rsp")
        with fails(Code.BUSY):
            others.attach(others.create("second").session_id, endpoint.port)
        sessions.terminate(connected.state.context.session_id, connected.connection.connection_id)
        until(lambda: not running(endpoint.process.pid))
