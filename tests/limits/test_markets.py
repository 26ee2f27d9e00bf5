"""A profile touches no market outside its list."""

import json

import pytest

from boros_mcp.sandbox.owner import complete_link
from tests.support.stops import give_api_key, stops_at_boros
from tests.support.trading import close, entry, limit, market, preview_id
from tests.wallet.helpers import done

STOP = {"type": "stop_loss", "stopApr": 0.01}


async def keep_to(client, markets):
    changed = await client.call("change_limits", {"markets": markets})
    assert changed["status"] == "succeeded"


async def markets_of(client):
    return (await client.call("get_limits"))["markets"]


async def test_one_profile_cannot_close_what_another_holds(client, connect, sandbox):
    second = await connect(BOROS_PROFILE="second")
    await done(second, "setup_agent", form={"orderNotional": "20000", "markets": "4"})
    await client.call("place_order", market("40"))

    error = await second.fail("close_position", close())

    assert (error["code"], error["details"]["limit"]) == ("LIMIT_EXCEEDED", "markets")
    assert await sandbox.position(1) == 40
    await second.call("place_order", market(market_id=4))
    await done(second, "change_limits", {"markets": error["details"]["marketsNeeded"]})
    await second.call("close_position", close())


async def test_no_tool_reaches_outside_the_list(client, sandbox):
    await give_api_key(sandbox, client)
    await client.call("place_order", market("2"))
    await client.call("place_order", limit())
    stop = await client.call("place_stop_order", STOP | {"marketId": 1})
    earlier = await preview_id(client, "place_order", market())
    await keep_to(client, [4])
    sent, here = len(sandbox.relay.submissions), {"marketId": 1, "mode": "execute"}

    for tool, arguments in [
        ("place_order", market()),
        ("place_order", market(mode="simulate")),
        ("confirm_action", earlier),
        ("place_orders", {"entries": [entry(market_id=4), entry()], "atomic": False}),
        ("close_position", close()),
        ("cancel_orders", here | {"cancelAll": True}),
        ("cash_transfer", here | {"direction": "cross_to_isolated", "humanAmount": 1}),
        ("enter_exit_markets", {"action": "enter", "marketIds": [4, 5]}),
        ("add_liquidity", here | {"humanCash": 1}),
        ("remove_liquidity", here | {"humanLp": 1}),
        ("pay_gas", here | {"amount": 2}),
        ("place_stop_order", STOP | {"marketId": 1, "stopApr": 0.02}),
        ("cancel_stop_orders", {"orderIds": [stop["orderId"]]}),
        ("cancel_stop_orders", {"cancelAll": True, "marketId": 1}),
        ("cancel_stop_orders", {"cancelAll": True}),
    ]:
        error = await client.fail(tool, arguments)
        assert error["details"].get("limit") == "markets", (tool, error)

    assert len(sandbox.relay.submissions) == sent
    assert stops_at_boros(sandbox) == {stop["orderId"]: "pending"}


async def test_cancelling_all_stops_ends_only_those_in_the_list(client, sandbox):
    await give_api_key(sandbox, client)
    stops = {}
    for market_id in (1, 4):
        await client.call("place_order", market(market_id=market_id))
        placed = await client.call("place_stop_order", STOP | {"marketId": market_id})
        stops[market_id] = placed["orderId"]
    await keep_to(client, [4])

    reply = await client.envelope("cancel_stop_orders", {"cancelAll": True})

    assert stops_at_boros(sandbox) == {stops[1]: "pending", stops[4]: "cancelled"}
    assert any("market 1" in warning for warning in reply["warnings"])


async def test_the_fence_and_the_automatic_top_up_still_work(client, sandbox):
    await keep_to(client, [4])
    assert (await (await client.backend.app()).engine.probe()).status == "succeeded"
    await client.call("place_order", market(market_id=4))
    await sandbox.set_gas_balance(0)

    closed = await client.call("close_position", close(market_id=4))

    assert closed["gasTopUp"] and await sandbox.position(4) == 0


async def test_the_emergency_exit_is_not_bound(client, sandbox):
    await client.call("place_order", market())
    narrowed = await client.envelope("change_limits", {"markets": [4]})
    assert any("market 1" in warning for warning in narrowed["warnings"])

    await done(client, "emergency_exit", {"mode": "execute"})

    assert await sandbox.position(1) == 0


async def test_only_a_subset_needs_no_signature(client):
    assert await markets_of(client) == "all"
    listed = (await client.call("get_markets"))["items"]
    symbol = next(row["symbol"] for row in listed if row["marketId"] == 4)
    await keep_to(client, f"1 5, {symbol}")
    assert await markets_of(client) == [1, 4, 5]

    for wider, after in [([4, 2], [2, 4]), ("All", "all")]:
        before = await markets_of(client)
        started = await client.call("change_limits", {"markets": wider})
        assert await markets_of(client) == before
        await complete_link(started["url"])
        assert await markets_of(client) == after


@pytest.mark.parametrize(
    "given", [[0], [999], ["no such thing"], ["all", 1], [True], [1.5], "[" * 1020]
)
async def test_a_list_that_makes_no_sense_changes_nothing(client, given):
    error = await client.fail("change_limits", {"markets": given, "dailyCost": 1})

    assert error["code"] in ("INVALID_PARAMS", "MARKET_NOT_FOUND")
    limits = await client.call("get_limits")
    assert (limits["markets"], limits["items"][4]["value"]) == ("all", "500")


@pytest.mark.parametrize("harm", ["edit", "delete"])
async def test_harm_to_the_limits_file_widens_no_list(client, sandbox, harm):
    await client.call("place_order", market())
    await done(client, "change_limits", form={"markets": "4"})
    path = next(sandbox.home.rglob("limits.json"))
    stored = json.loads(path.read_text())
    stored["limits"]["markets"] = None
    path.write_text(json.dumps(stored)) if harm == "edit" else path.unlink()

    assert (await client.fail("close_position", close()))["details"]["limit"] == "markets"
    await done(client, "change_limits")
    assert await markets_of(client) == [4]


async def test_planners_propose_only_markets_in_the_list(client):
    await keep_to(client, [4])
    perp = {"venue": "Binance", "coin": "ETH", "side": "long", "size": "1"}

    screened = await client.call("screen_markets")
    ladder = await client.call("quote_ladder", {"margin": "$200"})
    hedge = await client.call("plan_hedge", perp)

    assert [row["marketId"] for row in screened["items"]] == [4]
    assert ladder["marketId"] == 4 and ladder["previewId"] and hedge["previewId"]
    for tool, arguments in [
        ("find_arbitrage", {"notionalUsd": 5000}),
        ("plan_hedge", perp | {"marketId": 1}),
        ("roll_position", {"marketId": 1, "side": "long", "size": "1"}),
    ]:
        reply = await client.envelope(tool, arguments)
        assert not reply["ok"] and "change_limits" in json.dumps(reply)


async def test_the_command_line_takes_ids_and_words(cli, client):
    run = await cli("change-limits", "--markets", "4, Hyperliquid HYPE", "--yes")
    assert run.code == 0, run.stderr

    assert await markets_of(client) == [4, 6]
    assert "Total exposure" in (await cli("get-limits")).stdout
