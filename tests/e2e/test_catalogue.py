"""The list of tools, which a model reads on every turn: its size, and that it is enough to work from."""

import json
import re

import pytest
from mcp import types

from forebay.entrypoints.bootstrap import catalogue
from support.site import TOWN, Site

CHARACTERS_MAX = 60_000


def listed(root, **settings):
    with Site(root) as site:
        site.config.write_text("")
        site.set(**settings)
        return site.stdio().tools()


@pytest.fixture(scope="module")
def tools(tmp_path_factory) -> dict[str, types.Tool]:
    return listed(tmp_path_factory.mktemp("catalogue"))


def test_the_whole_catalogue_stays_within_its_budget(tools):
    assert {"run_reservoir_simulation", "load_case", "start_investigation", "list_saved"} <= tools.keys()
    shown = [{"name": t.name, "description": t.description, "inputSchema": t.input_schema} for t in tools.values()]
    assert len(json.dumps(shown, separators=(",", ":"))) < CHARACTERS_MAX


def test_without_resinsight_there_are_fewer_than_forty_tools(tmp_path):
    offered = listed(tmp_path, toolsets="water,reservoir,scenarios,investigations,custom")
    assert len(offered) < 40
    assert {"start_investigation", "run_sweep", "run_reservoir_simulation"} <= offered.keys()


def test_every_argument_has_a_type(tools):
    untyped = {
        name for tool in tools.values() for name, one in tool.input_schema["properties"].items() if "type" not in one
    }
    assert untyped == {"at", "start", "end"}  # A number or text. Some hosts refuse a union of types.


def test_every_list_of_objects_in_a_water_tool_names_their_fields(tools):
    def fields(tool, argument="changes"):
        return tools[tool].input_schema["properties"][argument]["items"]["properties"].keys()

    assert fields("analyze_fire_flow") == fields("analyze_criticality") == fields("run_simulation")
    assert {"link", "status"} <= fields("calibrate_network")
    assert "tag" in fields("calibrate_network", "pipe_groups") & fields("calibrate_network", "demand_groups")


def test_no_tool_that_writes_a_file_is_called_read_only(tools):
    exports = {name for name, tool in tools.items() if name.startswith("export_") and tool.annotations.read_only_hint}
    assert exports == {"export_view"}  # Its picture is in the reply.


def test_the_tools_teach_the_pattern_where_the_instructions_are_dropped(tools):
    queued = [one.name for one in catalogue.built_in() if one.queued and not one.writes]
    assert [name for name in [*queued, "run_sweep"] if "get_calculation_result" not in tools[name].description] == []
    assert re.search("receipt.*wait_seconds=50.*warnings", tools["get_calculation_result"].description)


def test_a_refusal_gives_the_bound_that_the_schema_leaves_out(site):
    refusal = site.local_client().refusal("analyze_fire_flow", network=TOWN, min_pressure_m=5000)
    assert "'min_pressure_m' must be <= 1000" in refusal.message


def test_an_overview_says_how_to_read_the_result(site):
    client = site.stdio()
    assert "/nodes/ID/pressure_m" in client.read(client.run("run_simulation", network=TOWN, duration=0))["guide"]
    assert "/si_controls" in client.data("describe_network", network=TOWN)["guide"]
