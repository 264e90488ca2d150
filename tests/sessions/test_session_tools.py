"""The tools, through the official MCP client."""

import base64
import io
import json

import pytest
from PIL import Image

from forebay.domain.access import Role
from forebay.domain.errors import Code
from support.decks import edited, write
from support.failures import fails
from support.resinsight import project_of_wells, running
from support.waiting import until


@pytest.fixture
def site(site, installation):
    site.set(resinsight_executable=installation.executable)
    return site


def launch(agent):
    return agent.data("launch_application", session_id=agent.data("create_session", name="study")["session_id"])


def close(agent, context, **more):
    return agent.data(
        "close_application", session_id=context["session_id"], connection_id=context["connection_id"], **more
    )


@pytest.mark.usefixtures("flow_output")
def test_an_agent_runs_a_deck_pictures_it_saves_and_leaves_the_application_running(site):
    agent = site.stdio()
    job_id = agent.run("run_reservoir_simulation", deck=write(site.folder / "FLOOD.DATA").name)
    launched = launch(agent)
    case = agent.data("load_case", context=launched["context"], job_id=job_id)["case"]
    made = agent.data("create_view", case=case)
    with fails(Code.STALE_REFERENCE):
        agent.data("resolve_object", reference=case)
    view, case = made["view"], made["objects"][0]["reference"]
    assert agent.data("resolve_object", reference=view).items() >= {("kind", "view"), ("case_id", 0)}

    assert agent.data("describe_case", case=case)["totals"]["time_steps"] == 7
    assert agent.data("set_view", view=view, property="SWAT", time_step=-1)["date"] == "2020-06-29T00:00:00"
    picture = agent.raw("export_view", view=view, width=400, height=300)
    size = Image.open(io.BytesIO(base64.b64decode(picture.content[1].data))).size
    assert json.loads(picture.content[0].text)["data"] == dict(zip(("width", "height"), size, strict=True))
    page = agent.call("read_summary_vector", case=case, vector="FPR", offset=2, limit=3)
    assert [row["value"] for row in page["data"]] == pytest.approx(agent.read(job_id, "/vectors/FPR")[2:5], rel=1e-6)
    assert page["page"]["next_offset"] == 5
    assert agent.data("read_property_statistics", case=case, property="PERMX")["mean"] == pytest.approx(200)

    checkpoint = agent.data("create_checkpoint", context=made["context"], name="water")
    emptied = agent.data("close_project", context=checkpoint["context"])
    restored = agent.data("restore_checkpoint", context=emptied["context"], checkpoint_id=checkpoint["checkpoint_id"])
    saved = agent.data("save_project", context=restored["context"], path="flood.rsp")
    assert saved["last_saved_path"] == str(site.folder / "flood.rsp")
    agent.close()
    assert running(launched["pid"])

    later = site.stdio()
    (session,) = later.data("list_sessions")
    assert session["connection"] is None
    assert [one["name"] for one in later.data("list_checkpoints", session_id=session["session_id"])] == ["water"]
    attached = later.data("attach_application", session_id=session["session_id"], port=session["last_port"])
    assert [one["kind"] for one in attached["objects"]] == ["case", "view"]
    with fails(Code.FORBIDDEN):
        close(later, attached["context"], action="terminate")
    assert close(later, attached["context"])["state"] == "detached"
    assert running(launched["pid"])


@pytest.mark.usefixtures("flow_output")
@pytest.mark.parametrize("units", ["METRIC", "FIELD"])
def test_an_agent_runs_a_deck_designs_a_well_and_runs_again_with_that_well_producing(site, units):
    agent = site.stdio()
    deck = edited(("METRIC", units), (" 2 2 1 2 /", " 3 4 2 2 /"), ("WBHP\n/\n", "WBHP\n/\nWOPT\n/\n"))
    first = agent.run("run_reservoir_simulation", deck=write(site.folder / "FLOOD.DATA", deck).name)
    case = agent.data("load_case", context=launch(agent)["context"], job_id=first)["case"]
    assert agent.data("describe_case", case=case)["extent"] == {"low": [0, 0, 2000], "high": [500, 400, 2020]}

    added = agent.data("add_well_path", case=case, name="NEW-1", targets=[[245, 140, 1900], [245, 140, 2030]])
    (new,) = added["wells"]
    well, case = new["reference"], added["objects"][0]["reference"]
    assert new["target_mds"] == pytest.approx([1900, 2030], abs=0.05)
    last = agent.data("read_well_trajectory", well=well, step=500)[-1]
    assert last == pytest.approx({"x": 245, "y": 140, "tvd": 2030, "md": 2030}, abs=0.05)
    with fails(Code.INVALID_INPUT, match="no perforations"):
        agent.data("export_completions", case=case, wells=[well], path="new.sch")
    agent.data("perforate_well", well=well, start_md=1990, end_md=2025, diameter=0.2)
    exported = agent.data("export_completions", case=case, wells=[well], path="new.sch")
    assert [connection["cell"] for connection in exported["connections"]] == [[3, 2, 1], [3, 2, 2]]

    # Flow works out the factors itself for the same well, and must then produce the same.
    control = "WCONPROD\n 'NEW-1' 'OPEN' 'BHP' 5* 190 /\n/\nTSTEP"
    by_hand = "WELSPECS\n 'NEW-1' 'NEW' 3 2 1* 'OIL' /\n/\nCOMPDAT\n 'NEW-1' 3 2 1 2 'OPEN' 2* 0.2 /\n/\n"
    jobs = [
        agent.run(
            "run_reservoir_simulation",
            deck=write(site.folder / name, edited(("TSTEP", text + control), deck=deck)).name,
        )
        for name, text in (("NEXT.DATA", "INCLUDE\n 'new.sch' /\n"), ("HAND.DATA", by_hand))
    ]
    produced, expected = (agent.read(job_id, "/vectors/WOPT:NEW-1")[-1] for job_id in jobs)
    assert produced > 1
    assert produced == pytest.approx(expected, rel=2e-3)

    case = agent.data("load_case", context=added["context"], job_id=jobs[0])["case"]
    plot = agent.raw("plot_summary", case=case, vectors=["WOPT:*"])
    assert json.loads(plot.content[0].text)["data"]["vectors"] == ["WOPT:INJ", "WOPT:NEW-1", "WOPT:PROD"]
    assert Image.open(io.BytesIO(base64.b64decode(plot.content[1].data))).size == (1024, 768)


@pytest.mark.usefixtures("flow_output")
def test_a_loaded_case_outlives_its_job_s_result(site):
    site.set(result_retention_seconds=5)
    agent = site.local_client()
    context = launch(agent)["context"]
    job_id = agent.submit("run_reservoir_simulation", deck=write(site.folder / "FLOOD.DATA"))
    with fails(Code.INVALID_ARGUMENT, match="queued"):
        agent.data("load_case", context=context, job_id=job_id)
    site.worker()
    agent.ended(job_id)
    context = agent.data("load_case", context=context, job_id=job_id)["context"]
    until(lambda: not agent.job(job_id)["result_available"])
    case = agent.data("load_case", context=context, job_id=job_id)["case"]
    assert agent.data("read_summary_vector", case=case, vector="FOPT")[-1]["value"] == pytest.approx(18000, rel=1e-4)


def test_the_administrator_can_allow_ending_an_attached_application(site, installation):
    site.set(resinsight_terminate_attached="true")
    process, port = installation.start()
    agent = site.local_client()
    attached = agent.data(
        "attach_application", session_id=agent.data("create_session", name="a")["session_id"], port=port
    )
    assert close(agent, attached["context"], action="terminate")["state"] == "terminated"
    assert process.wait(60) == 0


def test_a_large_project_is_listed_in_parts(site):
    write(site.folder / "wells.rsp", project_of_wells(f"W-{n:03}" for n in range(200)))
    agent = site.local_client()
    part = agent.data("open_project", context=launch(agent)["context"], path="wells.rsp")
    objects = part["objects"]
    assert "more_objects" in part
    while "more_objects" in part:
        part = agent.data("inspect_project", session_id=part["context"]["session_id"], offset=len(objects))
        objects += part["objects"]
    assert [one["name"] for one in objects] == [f"W-{n:03}" for n in range(200)]


def test_over_http_roles_and_the_project_folder_hold(site):
    tokens = {role: site.member(role.value, "north", role) for role in Role}
    url = site.http().url
    viewer, analyst = site.remote(url, tokens[Role.VIEWER]), site.remote(url, tokens[Role.ANALYST])
    context = launch(analyst)["context"]
    with fails(Code.FORBIDDEN):
        launch(viewer)
    with fails(Code.NOT_FOUND):
        viewer.data("inspect_project", session_id=context["session_id"])
    for tool in ("open_project", "save_project", "load_case"):
        with fails(Code.FORBIDDEN, match="outside the project folder"):
            analyst.data(tool, context=context, path="../a.rsp")
    context = analyst.data("save_project", context=context, path="a.rsp", overwrite=True)["context"]
    with fails(Code.FORBIDDEN, match="editor"):
        analyst.data("save_project", context=context, path="a.rsp", overwrite=True)

    site.member("analyst", "north", Role.EDITOR)
    context = analyst.data("save_project", context=context, path="a.rsp", overwrite=True)["context"]
    site.member("analyst", "north", Role.VIEWER)
    assert analyst.data("inspect_project", session_id=context["session_id"])["context"] == context
    with fails(Code.FORBIDDEN):
        analyst.data("close_project", context=context)


def test_a_team_members_file_cannot_lead_the_application_into_another_project(site):
    site.member("ada", "north")
    theirs, ada = write(site.folder / "south/THEIRS.GRDECL", ""), site.local_client("ada")
    case = f"<EclipseCase><Name>A</Name><Id>0</Id><FilePath>{theirs}</FilePath></EclipseCase>"
    write(site.folder / "north/a.rsp", f"<ResInsightProject>{case}</ResInsightProject>")
    write(site.folder / "north/a.GRDECL", f"INCLUDE\n'{theirs}' /\n")
    context = launch(ada)["context"]
    for tool, path in (("open_project", "a.rsp"), ("load_case", "a.GRDECL")):
        with fails(Code.FORBIDDEN, match="names a file outside"):
            ada.data(tool, context=context, path=path)
    assert ada.data("inspect_project", session_id=context["session_id"])["context"] == context


def test_several_http_workers_offer_no_session_tools(site):
    token = site.member()
    offered = site.remote(site.http(workers=2).url, token).tools()
    assert "get_calculation_job" in offered
    assert "create_session" not in offered
