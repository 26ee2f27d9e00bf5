import json

import pytest
from aiohttp import web

from boros_mcp.tools.framework.catalog import catalog
from tests.fuzz.account import busy_account
from tests.fuzz.inputs import SCALE, edits, examples, replaced
from tests.support import openapi

# A long run takes every tool.
_QUICK = ("get_markets", "get_positions", "get_transfer_logs", "place_stop_order")
_LISTS = (("results",), ("events",))


async def _honest_replies(sandbox, new_app, trials, name, arguments):
    sandbox.api.exchanges.clear()
    async with new_app() as app:
        envelope = await trials.call(app, name, arguments)
    read = (each for each in sandbox.api.exchanges if each.status == 200)
    return envelope, {each.path: json.loads(each.reply) for each in read}


async def _with_reply(sandbox, new_app, trials, name, arguments, path, reply, *given):
    async def answer(request, proceed):
        return web.json_response(reply) if request.path.endswith(path) else await proceed()

    sandbox.api.intercept(path, answer)
    async with new_app() as app:
        envelope = await trials.call(app, name, arguments, path, *given)
    sandbox.api.clear()
    return envelope


def _previews(calls):
    """Nothing is sent, so every call finds the same account."""
    for name, arguments in calls.items():
        writes = "mode" in catalog()[name].input_schema["properties"]
        yield name, arguments | ({"mode": "simulate"} if writes else {})


async def test_no_reply_breaks_a_tool_or_reads_as_an_empty_list(sandbox, client, new_app, trials):
    for name, arguments in _previews(await busy_account(sandbox, client)):
        if SCALE == 1 and name not in _QUICK:
            continue
        honest, replies = await _honest_replies(sandbox, new_app, trials, name, arguments)
        for path, reply in replies.items():
            for edit in examples(edits, 2, name + path):
                case = (name, arguments, path, edit(reply), edit)
                got = await _with_reply(sandbox, new_app, trials, *case)
                lost = edit.path in ((), *_LISTS) and edit.value != []
                silent = got["ok"] and got.get("warnings") == honest.get("warnings")
                if lost and silent and _rows(got) < _rows(honest):
                    trials.fail(f"{name} hides a failed read of {path}", edit)


async def test_text_for_a_bucket_is_not_repeated_a_tick_s_width_of_times(sandbox, client):
    sandbox.api.rewrite(
        "/v1/markets/order-book", lambda book: replaced(book, ("long", "ia", 0), "8")
    )
    assert (await client.fail("get_orderbook", {"marketId": 1}))["code"] == "API_UNAVAILABLE"


def _rows(envelope):
    return len(envelope.get("data", {}).get("items", ()))


@pytest.mark.skipif(not openapi.SPEC.exists(), reason="open-api.json is absent")
async def test_every_tool_works_on_the_least_that_boros_promises(sandbox, client, new_app, trials):
    calls = await busy_account(sandbox, client)

    async def least(request, proceed):
        response = await proceed()
        if response.status == 200:
            path = request.path[request.path.index("/v1/") :]
            spare = openapi.least_reply(request.method, path, json.loads(response.text))
            response.text = json.dumps(spare)
        return response

    sandbox.api.intercept("", least)
    async with new_app() as app:
        for name, arguments in _previews(calls):
            got = await trials.call(app, name, arguments)
            if "malformed" in json.dumps(got):
                trials.fail(f"{name} needs a field that Boros may leave out", got)


async def test_a_collateral_with_an_impossible_id_is_left_out(sandbox, client):
    sandbox.api.lie_about("/v1/assets", {"tokenId": 1}, {"tokenId": -1})
    order = {"marketId": 1, "side": "short", "size": "$5k", "orderType": "market"}
    assert (await client.call("simulate_place_order", order))["filledSize"] == "2"
