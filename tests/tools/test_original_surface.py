"""Whatever a user of @pendle/boros-mcp sends is accepted, and every client can list our tools.

original_surface.json holds that server's parameters, as read from its source at 0.1.7.
"""

import json
import re
from pathlib import Path

import pytest

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import CROSS
from boros_mcp.tools import guidance
from boros_mcp.tools.framework.arguments import parse_arguments
from boros_mcp.tools.framework.catalog import catalog
from boros_mcp.tools.framework.definition import load

ORIGINAL = json.loads(Path(__file__).with_name("original_surface.json").read_text())
ADDED = """confirm_action get_action get_limits change_limits place_stop_order cancel_stop_orders
    set_alert get_rules cancel_rules resume_rules protect_account
emergency_exit screen_markets assess_risk find_arbitrage plan_hedge explain_pnl export_history
get_events get_statement work_order quote_ladder roll_position backtest open_dashboard"""

WALLET = "0x" + "Ab" * 20
# By a word in the parameter's name, where its type alone does not give a sensible value.
SAMPLES = {
    "Address|maker": WALLET,
    "marketAcc": WALLET + "000002ffffff",
    "[oO]rderId|^ids": "9259267792966778895",
    "Timestamp": 1_790_000_000,
    "Apr|[rR]ate$|slippage": 0.01,
}
OF_TYPE = {"string": "1", "number": 1, "integer": 1, "boolean": True, "boolean|null": True}
OPERATORS = ("=", "!=", ">", "<", ">=", "<=", "LIKE")


def element_type(facts):
    return facts["type"].removeprefix("array<").removesuffix(">")


def single_values(name, facts):
    if "variants" in facts:
        return [call for variant in facts["variants"] for call in calls(variant)]
    if "enum" in facts:
        return facts["enum"]
    if facts["type"].startswith("boolean"):
        return [True, False] + [None] * facts["type"].endswith("null")
    named = [sample for words, sample in SAMPLES.items() if re.search(words, name)]
    if named:
        return named[:1]
    # The original's schema lets through the id that stands for cross margin, which is no market.
    bounds = [facts[edge] for edge in ("min", "max") if facts.get(edge, CROSS) != CROSS]
    return bounds or [OF_TYPE[element_type(facts)]]


def values(name, facts):
    """The first is the plainest."""
    fields = facts.get("fields", "").split()
    if facts["type"] == "include":
        return [["all"], *([field] for field in fields)]
    if facts["type"] == "sort":
        ways = ({}, {"direction": "asc"}, {"direction": "desc"})
        return [{"field": field, **way} for field in fields for way in ways]
    if facts["type"] == "filter":
        conditions = [{"field": field, "op": op} for field in fields for op in OPERATORS]
        return [[condition | {"value": value}] for condition in conditions for value in (1, "1")]
    singles = single_values(name, facts)
    found = [[value] for value in singles] if facts["type"].startswith("array") else singles
    return found + ([facts["default"]] if "default" in facts else [])


def calls(parameters):
    """The required arguments alone, and with each value of each parameter."""
    required = {name: values(name, f)[0] for name, f in parameters.items() if f.get("required")}
    varied = ({name: value} for name, facts in parameters.items() for value in values(name, facts))
    return [required, *(required | change for change in varied)]


def departures(parameters, schema, path=""):
    for name, facts in parameters.items():
        if (ours := schema["properties"].get(name)) is None:
            yield f"{path}{name} is not listed"
            continue
        if "default" in facts and ours.get("default") != facts["default"]:
            yield f"{path}{name} defaults to {ours.get('default')!r}, not {facts['default']!r}"
        if name in schema.get("required", []) and not facts.get("required"):
            yield f"{path}{name} has become required"
        element = ours.get("items", ours)
        if lost := [v for v in facts.get("enum", []) if v not in element.get("enum", [v])]:
            yield f"{path}{name} does not list {lost}"
        for variant in facts.get("variants", []):
            yield from departures(variant, element, f"{path}{name}.")
    if new := set(schema.get("required", [])) - parameters.keys():
        yield f"{path}{new} is new and required"


@pytest.mark.parametrize("tool", ORIGINAL)
async def test_every_parameter_value_and_default_is_kept(tool):
    found = list(departures(ORIGINAL[tool], catalog()[tool].input_schema))
    for arguments in calls(ORIGINAL[tool]):
        try:
            await parse_arguments(None, load(tool).params, arguments)
        except BorosError as refusal:
            found.append(f"{arguments}: {refusal.message}")
    assert not found, "\n".join(found[:8])


@pytest.mark.parametrize(
    "tool", [name for name, facts in ORIGINAL.items() if {"filter", "include"} & facts.keys()]
)
async def test_every_field_can_be_asked_for_at_once(client, sandbox, tool):
    await sandbox.owner.order(3, "long", "1")
    parameters = ORIGINAL[tool]
    arguments = calls(parameters)[0]
    known = {"userAddress": sandbox.owner.address, "marketAcc": f"0x{sandbox.owner.acc(3).hex()}"}
    arguments |= {k: v for k, v in known.items() if k in arguments}
    arguments |= {k: v for k, v in {"marketId": 3, "tokenId": 2}.items() if k in parameters}
    if "include" in parameters:
        arguments["include"] = parameters["include"]["fields"].split()
    if "filter" in parameters:
        fields = parameters["filter"]["fields"].split()
        arguments["filter"] = [{"field": field, "op": "LIKE", "value": "%"} for field in fields]

    filtered = await client.call(tool, arguments)

    arguments.pop("filter", None)
    assert len(filtered.get("items", [])) == len(
        (await client.call(tool, arguments)).get("items", [])
    )


def nodes(schema):
    yield schema
    for child in [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]:
        yield from nodes(child)


@pytest.mark.fault("R12")
@pytest.mark.parametrize(
    ("toolset", "most_tools", "characters"), [("full", 70, 55_000), ("core", 40, 35_000)]
)
async def test_the_tool_list_is_plain_and_small(connect, toolset, most_tools, characters):
    tools = (await (await connect(BOROS_TOOLSET=toolset)).mcp.list_tools()).tools

    listed = [
        {"name": t.name, "description": t.description, "inputSchema": t.input_schema} for t in tools
    ]
    assert len(json.dumps(listed, separators=(",", ":"))) <= characters
    assert 20 < len(tools) <= most_tools
    for tool in tools:
        assert len(f"mcp__boros-mcp__{tool.name}") < 60
        assert tool.description
        assert (tool.input_schema["type"], "properties" in tool.input_schema) == ("object", True)
        for node in nodes(tool.input_schema):
            assert isinstance(node.get("type"), str), (tool.name, node)
            assert node["type"] != "array" or "items" in node, (tool.name, node)
            assert not node.keys() & {"$ref", "anyOf", "oneOf", "allOf"}, (tool.name, node)


def test_core_can_follow_up_on_the_rules_that_it_starts():
    core = {name for name, tool in catalog().items() if tool.core}
    assert {"get_rules", "cancel_rules", "resume_rules", "get_events"} <= core


def test_the_tools_are_the_originals_and_ours():
    assert len(ORIGINAL) == 45
    assert catalog().keys() == {*ORIGINAL, *ADDED.split()}


def test_descriptions_and_guidance_name_only_tools_that_exist():
    texts = [guidance.INSTRUCTIONS, *(resource.read() for resource in guidance.RESOURCES)]
    texts += [prompt.template for prompt in guidance.PROMPTS]
    texts += [tool.description for tool in catalog().values()]
    named = set(re.findall(r"\b[a-z]+(?:_[a-z]+)+\b", " ".join(texts)))
    schemas = (node for tool in catalog().values() for node in nodes(tool.input_schema))
    choices = {choice for node in schemas for choice in node.get("enum", [])}
    assert named - choices - {"waiting_for_wallet"} <= catalog().keys()
