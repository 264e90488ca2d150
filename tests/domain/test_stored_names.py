"""Names that are stored or sent. If one changes, stores and clients of an earlier release no longer understand it."""

import pytest

from forebay.domain import access, stored_files, writes
from forebay.domain.clock import ClockHistory
from forebay.domain.errors import Code, Effect
from forebay.domain.investigations.evidence import Evidence
from forebay.domain.investigations.investigation import Investigation
from forebay.domain.jobs.attempt import End
from forebay.domain.jobs.job import Executor, Status
from forebay.domain.jobs.worker_status import WorkerReport
from forebay.domain.results import blobs
from forebay.domain.results.writer import bucket
from forebay.domain.sessions.connection import ConnectionState
from forebay.domain.sessions.records import Checkpoint, Launch, ProcessId, Session
from forebay.domain.sessions.references import ObjectKind


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        (access.Project, "project"),
        (access.User, "user"),
        (access.Token, "token"),
        (access.BrowserSession, "browser_session"),
        (access.Pause, "pause"),
        (WorkerReport, "worker"),
        (ClockHistory, "clock"),
        (writes.Preview, "preview"),
        (writes.Saved, "saved"),
        (Investigation, "investigation"),
        (Evidence, "evidence"),
        (Session, "session"),
        (Launch, "application_launch"),
        (Checkpoint, "checkpoint"),
        (stored_files.ExpiredJob, "expired_job"),
    ],
)
def test_each_record_keeps_its_kind(record, kind):
    assert kind == record.KIND


@pytest.mark.parametrize(
    ("record", "scope", "key"),
    [
        (access.Pause(), "", "admission"),
        (WorkerReport, "", "supervisor"),
        (Launch(50051, ProcessId(7, "now"), "north", "ann"), "localhost", "50051"),
    ],
)
def test_a_record_that_belongs_to_no_project_keeps_its_place(record, scope, key):
    assert (record.scope, record.key) == (scope, key)


def test_the_local_users_jobs_stay_theirs():
    assert access.Caller("local", "personal") == access.LOCAL


def test_an_error_code_is_sent_as_its_name():
    assert [code.value for code in Code] == list(Code.__members__)


@pytest.mark.parametrize(
    "enum", [Effect, Status, Executor, End, access.Role, ConnectionState, ObjectKind, stored_files.CopyState]
)
def test_a_state_is_stored_as_its_name_in_lower_case(enum):
    assert [member.value for member in enum] == [name.lower() for name in enum.__members__]


def test_blobs_keep_their_owners_names_and_size_of_piece():
    assert (blobs.files_of("p"), blobs.result_of("j"), blobs.log_of("j")) == ("files/p", "result/j", "log/j")
    assert (blobs.LOG, blobs.ROOT, blobs.DATA) == ("log", "root", "data")
    assert (blobs.FILES, blobs.PICTURES) == ("files/", "pictures/")
    assert blobs.PIECE_BYTES == 65536


def test_the_keys_of_a_stored_map_are_still_found_by_crc_32():
    assert bucket("123456789", 2**32) == 0xCBF43926  # This is the standard's check value.
