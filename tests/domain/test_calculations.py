"""From a call to a job or an answer: roles, input files, saved scenarios and retries."""

from contextlib import contextmanager
from pathlib import Path

import attrs
import pytest

from forebay.adapters.memory.files import MemoryInputFiles
from forebay.domain import files as file_rules
from forebay.domain.access import LOCAL, Role
from forebay.domain.errors import Code
from forebay.domain.files import check_upload_size, hashed
from forebay.domain.jobs.admission import Terms, declaration_digest, execution_limit_s
from forebay.domain.jobs.idempotency import operation_id
from forebay.domain.jobs.job import WriteReceipt
from forebay.domain.results.reader import Result
from forebay.domain.services.calculations import CalculationCall, Calculations
from forebay.domain.services.files import Files
from forebay.domain.writes import Draft, Saved
from forebay.ports.calculation import Calculation
from support.failures import fails
from support.platforms import native, native_pattern
from support.values import ADA, LIMITS, at

TERMS = Terms(LIMITS)


@attrs.frozen
class Arguments:
    files: tuple[Path, ...]


READ = Calculation(name="read", description="Reads files.", arguments=Arguments, function="", toolset="custom")


class EchoingRuns:
    """Answers with the text of each input file, and with a draft of a write."""

    def __init__(self):
        self.limits_s = []

    @contextmanager
    def run(self, request, content, limit_s):
        self.limits_s.append(limit_s)
        texts = {file.path: b"".join(content(file)).decode() for file in request.inputs}
        write = {"kind": "scenario", "name": "plan", "content": {"files": len(texts)}}
        yield Result.of({"texts": texts, "warnings": ["Mind the gap."], "write": write})


@pytest.fixture
def disk():
    disk = MemoryInputFiles()
    disk.files |= {Path("/north/a.csv"): b"aaa", Path("/north/b.csv"): b"bb", Path("/south/secret.csv"): b"s"}
    return disk


@pytest.fixture
def runs():
    return EchoingRuns()


@pytest.fixture
def calculations(world, disk, runs):
    return Calculations(
        files=Files(world.accounts, disk, local_folder=Path("/north")),
        jobs=world.jobs,
        writes=world.writes,
        investigations=world.investigations,
        direct_runs=lambda: runs,
    )


def call(*files, caller=ADA, run_id=None, **traits):
    return CalculationCall(caller, attrs.evolve(READ, **traits), Arguments(tuple(map(Path, files))), run_id)


def answer(calculations, call):
    return calculations.answer(call, lambda: 9, lambda result: result.get("texts"))


def save_scenario(world, name, content):
    file = hashed("network.inp", [content])
    world.storage().put(file, [content], world.storage().pending("test"))
    receipt = WriteReceipt("scenario", name, "digest", "job", "ada", "ada", at(0))
    with world.main.transaction() as tx:
        tx.put(Saved("north", Draft("scenario", name, {}, (file,)), receipt))


def test_a_job_is_stored_with_absolute_paths_its_terms_and_its_files_as_they_were(world, calculations, disk):
    job = calculations.submit(call("a.csv", "x/../a.csv"), TERMS, "op").job
    disk.files[Path(native("/north/a.csv"))] = b"edited"
    world.worker().tick()

    assert job.request.arguments == {"files": [native("/north/a.csv"), native("/north/a.csv")]}
    assert (job.request.tool, job.operation_id) == ("read", "op")
    assert Terms(job.limits, job.request.declaration) == TERMS
    assert world.processes[job.id].folder.inputs == {native("/north/a.csv"): b"aaa"}
    assert not any(path.is_relative_to(native("/spool")) for path in disk.files)


def test_a_job_is_stored_with_the_declaration_that_it_was_submitted_under(calculations):
    job = calculations.submit(call("a.csv"), Terms(LIMITS, "declared"), None).job
    assert job.request.declaration == "declared"


def test_a_retry_finds_its_job_after_the_file_has_gone_and_a_new_call_does_not(calculations, disk):
    first = calculations.submit(call("a.csv"), TERMS, "op").job
    del disk.files[Path("/north/a.csv")]
    again = calculations.submit(call("a.csv"), TERMS, "op")
    assert (again.job, again.repeated) == (first, True)
    with fails(
        Code.NOT_FOUND, match=native_pattern("no readable file /north/a.csv. Relative paths start at the project")
    ):
        calculations.submit(call("a.csv"), TERMS, "another")


def test_a_retry_is_recognised_after_its_tool_has_gained_an_argument(calculations):
    @attrs.frozen
    class Later(Arguments):
        added: int = 3

    first = calculations.submit(call("a.csv"), TERMS, "op").job
    later = CalculationCall(ADA, attrs.evolve(READ, arguments=Later), Later((Path("a.csv"),)))
    assert calculations.submit(later, TERMS, "op").job == first


def test_a_worker_is_asked_for_before_the_job_exists_and_not_for_a_missing_file(world, calculations):
    jobs_when_asked = []

    @contextmanager
    def admitting():
        jobs_when_asked.append(world.all_stored())
        yield "the host's"
        jobs_when_asked.append(world.all_stored())

    calculations = attrs.evolve(calculations, admitting=admitting)
    with fails(Code.NOT_FOUND):
        calculations.submit(call("missing.csv"), TERMS, None)
    job = calculations.submit(call("a.csv"), TERMS, None).job
    assert (jobs_when_asked, job.request.setup) == ([[], [job]], "the host's")


@pytest.mark.parametrize("path", ["/south/secret.csv", "../south/secret.csv", "link", "chain", "/northern/a.csv"])
def test_a_member_reaches_nothing_outside_the_project_folder(calculations, disk, path):
    disk.links = {Path("/north/link"): Path("/south/secret.csv"), Path("/north/chain"): Path("/north/link")}
    with fails(Code.FORBIDDEN, match=f"{native_pattern(path)} is outside the project folder"):
        answer(calculations, call(path))


def test_only_the_local_user_reaches_every_file_and_has_a_home_folder(calculations, disk):
    disk.files[Path("/home/own.csv")] = b"own"
    texts, _ = answer(calculations, call("a.csv", "/south/secret.csv", "~/own.csv", caller=LOCAL))
    assert texts == {native("/north/a.csv"): "aaa", native("/south/secret.csv"): "s", native("/home/own.csv"): "own"}
    with fails(Code.NOT_FOUND, match=native_pattern("Relative paths start at /north")):
        answer(calculations, call("missing.csv", caller=LOCAL))
    with fails(Code.NOT_FOUND, match=native_pattern("/north/~/own.csv")):
        answer(calculations, call("~/own.csv"))


def test_a_scenario_that_is_named_twice_keeps_its_own_content(world, calculations):
    save_scenario(world, "A", b"network")
    texts, _ = answer(calculations, call("scenario:A", "scenario:A", "a.csv"))
    assert texts == {native("/scenario:A.inp"): "network", native("/north/a.csv"): "aaa"}
    with fails(Code.NOT_FOUND, match="No scenario is saved as 'B'"):
        answer(calculations, call("scenario:B"))


def test_a_job_gets_a_copy_of_the_scenario_that_it_names(world, calculations):
    save_scenario(world, "A", b"network")
    job = calculations.submit(call("scenario:A"), TERMS, None).job
    world.worker().tick()
    assert world.processes[job.id].folder.inputs == {native("/scenario:A.inp"): b"network"}


def test_the_files_that_a_file_refers_to_are_kept_under_the_same_confinement(calculations, disk):
    def including(name):
        def follow(arguments, collector):
            (path,) = arguments.files
            assert collector.confined
            assert disk.files[collector.keep(path)] == b"aaa"
            collector.keep(path.parent / name)

        return call("a.csv", follow=follow)

    assert answer(calculations, including("b.csv"))[0] == {native("/north/a.csv"): "aaa", native("/north/b.csv"): "bb"}
    with fails(Code.FORBIDDEN):
        answer(calculations, including("../south/secret.csv"))


def test_too_large_a_file_or_too_many_are_refused(calculations, monkeypatch):
    assert answer(calculations, call("a.csv", input_bytes_max=3))
    with fails(Code.TOO_LARGE, match="has 3 bytes, and this tool takes at most 2"):
        answer(calculations, call("a.csv", input_bytes_max=2))
    monkeypatch.setattr(file_rules, "INPUT_FILES_MAX", 1)
    assert answer(calculations, call("a.csv", "a.csv"))
    with fails(Code.TOO_LARGE, match="at most 1 input files"):
        answer(calculations, call("a.csv", "b.csv"))


@pytest.mark.parametrize(
    ("role", "allowed"),
    [
        (Role.VIEWER, {"answer"}),
        (Role.ANALYST, {"answer", "submit", "preview", "upload"}),
        (Role.EDITOR, {"answer", "submit", "preview", "upload", "write", "overwrite"}),
    ],
)
def test_each_role_may_do_its_own_share(world, calculations, role, allowed):
    digest = calculations.preview(call("a.csv"), lambda: 9)[0].key
    world.writes.approve(ADA, digest)
    world.accounts.set_role(ADA, role)
    actions = {
        "answer": lambda: answer(calculations, call("a.csv")),
        "submit": lambda: calculations.submit(call("a.csv"), TERMS, None),
        "preview": lambda: calculations.preview(call("a.csv"), lambda: 9),
        "write": lambda: calculations.submit_write(call("a.csv"), TERMS, "op", digest),
        "upload": lambda: calculations.files.upload_target(ADA, "new.csv", overwrite=False),
        "overwrite": lambda: calculations.files.upload_target(ADA, "a.csv", overwrite=True),
    }
    for name, action in actions.items():
        if name in allowed:
            assert action()
        else:
            with fails(Code.FORBIDDEN, match=f"ada has the {role} role"):
                action()


def test_a_write_needs_both_its_previews_digest_and_a_request_id(world, calculations):
    preview, warnings = calculations.preview(call("a.csv"), lambda: 9)
    assert (preview.draft.content, warnings) == ({"files": 1}, ["Mind the gap."])
    world.writes.approve(ADA, preview.key)
    for request_id, digest in (("op", None), (None, preview.key)):
        with fails(Code.INVALID_ARGUMENT, match="needs the preview's preview_digest and a request_id"):
            calculations.submit_write(call("a.csv"), TERMS, request_id, digest)
    job = calculations.submit_write(call("a.csv"), TERMS, "op", preview.key).job
    assert (job.request.write_digest, job.operation_id, job.approved_by) == (preview.key, "op", "ada")


def test_calls_with_a_run_id_belong_to_its_investigation(world, calculations, runs):
    investigation, _ = world.investigations.start(ADA, "Why?", 100, None)
    in_run = call("a.csv", run_id=investigation.run.id)
    assert calculations.submit(in_run, TERMS, None).job.request.investigation_id == investigation.id
    with fails(Code.NOT_FOUND, match="no run"):
        calculations.submit(call("a.csv", run_id=f"{investigation.id}-9"), TERMS, None)

    assert answer(calculations, call("a.csv"))[1] is None
    _, evidence_id = answer(calculations, in_run)
    (evidence,) = world.investigations.get(ADA, investigation.id)[1]
    assert (evidence.id, evidence.request.arguments) == (evidence_id, {"files": [native("/north/a.csv")]})
    assert runs.limits_s == [9, 9]


def test_an_upload_needs_a_printable_name_within_the_folder_and_the_size_limit(calculations):
    assert calculations.files.upload_target(ADA, "in/new.csv", overwrite=False) == Path("/north/in/new.csv")
    for name, code in (("a\nb", Code.INVALID_ARGUMENT), ("../south/new.csv", Code.FORBIDDEN)):
        with fails(code):
            calculations.files.upload_target(ADA, name, overwrite=False)
    check_upload_size(10, 10)
    with fails(Code.TOO_LARGE, match="at most 10 bytes"):
        check_upload_size(11, 10)


def test_a_request_id_wins_over_the_hosts_call_id_and_both_are_bounded():
    assert [operation_id("own", "host"), operation_id("", "host"), operation_id(None)] == ["own", "host", None]
    assert operation_id("x" * 200)
    for refused in ("x" * 201, "a\nb"):
        with fails(Code.INVALID_ARGUMENT, match="at most 200 characters"):
            operation_id(None, refused)


def test_a_configured_limit_wins_over_a_tools_own_which_wins_over_the_general_one():
    assert execution_limit_s(configured_s=1, built_in_s=2, general_s=3) == 1
    assert execution_limit_s(configured_s=None, built_in_s=2, general_s=3) == 2
    assert execution_limit_s(configured_s=None, built_in_s=None, general_s=3) == 3


def test_any_change_to_a_declaration_changes_its_digest():
    declarations = [(["cp"], {}, None), (["mv"], {}, None), (["cp"], {"a": "file"}, None), (None, {}, "m:f")]
    assert len({declaration_digest(*declaration) for declaration in declarations}) == 4
    assert declaration_digest(None, {}, None) is None


def test_saved_data_exports_in_the_formats_of_its_files(world):
    save_scenario(world, "A", b"network")
    for file_format in (None, "inp", ".INP"):
        assert attrs.astuple(world.writes.export(ADA, "scenario", "A", file_format)) == ("A.inp", b"network")
    with fails(Code.INVALID_ARGUMENT, match="exports as inp, not as csv"):
        world.writes.export(ADA, "scenario", "A", "csv")
