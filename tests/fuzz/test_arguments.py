from hypothesis import strategies as st

from boros_mcp.tools.framework.catalog import catalog
from tests.fuzz.account import busy_account
from tests.fuzz.inputs import edits, examples, odd_values

_NUMBERS = [0, 1, 2, 3, 6, 7, 50, 200, -1, 0.001, 0.07, -0.5, 0.99, 10**9, 10**14]
_WORDS = ["1", "$5k", "$1e14", "1e-18", "1e14", "ETH", "Binance", "2027-03-26", "marketId", "all"]


def _fitting(schema):
    """Values of the declared type, which get past validation to the tool itself."""
    kind = schema.get("type")
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if kind == "array":
        return st.lists(_values(schema.get("items", {})), max_size=3)
    if kind == "object":
        fields = {name: _values(inner) for name, inner in schema.get("properties", {}).items()}
        needed = {name: fields.pop(name) for name in schema.get("required", ())}
        return st.fixed_dictionaries(needed, optional=fields)
    if kind == "boolean":
        return st.booleans()
    return st.sampled_from(_WORDS if kind == "string" else _NUMBERS)


def _values(schema):
    return st.sampled_from([_fitting(schema)] * 2 + [odd_values]).flatmap(lambda chosen: chosen)


def _arguments(tool, working):
    fields = tool.input_schema["properties"] or {"unknown": {}}
    one = st.one_of([st.tuples(st.just(name), _values(inner)) for name, inner in fields.items()])
    changed = st.lists(one, min_size=1, max_size=3).map(lambda pairs: working | dict(pairs))
    edited = edits.map(lambda edit: edit(working)).filter(lambda found: isinstance(found, dict))
    return changed | changed.map(dict) | edited


async def test_no_arguments_break_any_tool(sandbox, client, trials):
    app = await client.backend.app()
    for name, working in (await busy_account(sandbox, client)).items():
        for arguments in examples(_arguments(catalog()[name], working), 3, name):
            await trials.call(app, name, arguments)


async def test_half_a_character_is_refused(client, trials):
    got = await trials.call(await client.backend.app(), "get_action", {"actionId": "\ud800"})
    assert got["error"]["code"] == "INVALID_PARAMS"
