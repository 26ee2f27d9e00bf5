"""A guarded account trades through its guard, and is told why when it cannot."""

import json
from decimal import Decimal

import pytest

from boros_mcp.portfolio.attention import needs_attention
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import DAY, WAD
from tests.support.trading import close, entry, grant, limit, market, preview_id, tighten, used

pytestmark = pytest.mark.newcomer


async def corridor(client, market_id=1):
    markets = (await client.call("get_limits"))["onChain"]["markets"]
    return next(row for row in markets if row["marketId"] == market_id)


async def attention(client):
    app = await client.backend.app()
    return {item.kind: item for item in needs_attention(await app.pictures.read(app.owner()))}


async def test_a_warm_order_takes_two_round_trips_and_no_units(sandbox, connect, proxy):
    client = await connect(**proxy.env)
    await client.call("place_order", market("0.4"))
    await client.call("place_order", market("0.5"))

    for tool, arguments in [
        ("place_order", market("0.6")),
        ("place_order", limit("0.7")),
        ("cancel_orders", {"marketId": 1, "cancelAll": True}),
        ("close_position", close(size="0.5")),
    ]:
        proxy.reset()
        done = await client.call(tool, arguments)

        assert (done["status"], done["final"]) == ("succeeded", True)
        assert (proxy.round_trips, proxy.compute_units) == (2, 0), tool
    assert Decimal(done["positionAfter"]) == await sandbox.position(1) == 1


@pytest.mark.parametrize("outage", ["drop", "hang"])
async def test_trading_goes_on_with_the_api_down_from_a_cold_start(sandbox, connect, outage):
    getattr(sandbox.api, outage)()
    client = await connect()

    confirmed = await client.call(
        "confirm_action", await preview_id(client, "place_order", market("2"))
    )
    rested = await client.call("place_order", limit("1"))
    entries = [entry("0.5", tif="GTC", rate=0.071), entry("0.5", market_id=3)]
    batch = await client.call("place_orders", {"entries": entries, "mode": "execute"})
    isolated = await client.call("place_order", market("100", market_id=6))
    client = await connect()
    cancelled = await client.call("cancel_orders", {"marketId": 1, "cancelAll": True})
    closed = await client.call("close_position", close())

    outcomes = [confirmed, rested, batch, isolated, cancelled, closed]
    assert [each["status"] for each in outcomes] == ["succeeded"] * 6
    assert [await sandbox.position(i) for i in (1, 3, 6)] == [0, Decimal("0.5"), 100]
    assert not await sandbox.open_orders(1)
    assert await sandbox.sent() == 6


async def test_the_preview_has_the_guards_verdict_and_nothing_is_sent(sandbox, client):
    await sandbox.change_guard(1, daily_size=3 * WAD, cap=4 * WAD)
    await client.call("place_order", market("2"))
    edges = await corridor(client)
    assert (edges["cap"], edges["longRoom"], edges["shortRoom"]) == ("4", "2", "6")
    assert 1 <= float(edges["dailySizeLeft"]) < 1.1

    async def refused(order):
        preview = await client.call("place_order", order | {"mode": "simulate"})
        error = await client.fail("confirm_action", {"previewId": preview["previewId"]})
        assert not preview["withinLimits"]
        assert preview["blocked"]["code"] == error["code"]
        return error

    beyond = await refused(market("0.5", orderType="limit", limitApr="0.0975", timeInForce="FOK"))
    assert beyond["details"]["corridorEdgeApr"] == edges["highApr"]
    assert "it is 9.74" in beyond["message"]
    assert 1 <= float((await refused(market("1.5")))["details"]["dailySizeLeft"]) < 1.1
    assert (await refused(limit("2.5")))["details"]["beyondCap"] == "0.5"
    await sandbox.set_ether(0)
    no_gas = await refused(market("0.6"))
    assert no_gas["code"] == "INSUFFICIENT_GAS"
    assert sandbox.agent in no_gas["hint"]
    await sandbox.safe.execute(sandbox.guard.set_limits([]))
    assert "does not list" in (await refused(market("0.7")))["message"]
    await sandbox.safe.execute(sandbox.guard.set_key(sandbox.agent, await sandbox.now()))
    assert (await refused(market("0.8")))["code"] == "AGENT_EXPIRED"
    assert await sandbox.sent() == 1


async def test_slippage_ends_at_the_corridor_and_a_close_gets_the_wider_one(sandbox, client):
    book = await sandbox.market(1)
    ask = limit_tick(book.asks[0].rate, Side.LONG, book.tick_step)
    bid = limit_tick(book.bids[0].rate, Side.SHORT, book.tick_step)
    await sandbox.change_guard(1, low=ask, high=ask, close_low=bid, daily_size=WAD)

    opened = await client.envelope("place_order", market("1"))
    short = await client.fail("place_order", market("2", "short"))
    closed = await client.call("close_position", close())

    assert opened["data"]["worstApr"] == (await corridor(client))["highApr"]
    assert any("edge of the guard's corridor" in each for each in opened["warnings"])
    assert short["details"]["contractError"] == "GuardOutsideCorridor"
    assert (closed["status"], await sandbox.position(1)) == ("succeeded", 0)


async def test_the_keys_eth_is_its_gas_balance(sandbox, client):
    await sandbox.set_base_fee(10**9)
    before = await sandbox.ether()
    await client.call("place_order", market("2"))
    paid = (before - await sandbox.ether()) / WAD * sandbox.world.token_price(2)
    assert await used(client, "dailyGas") == pytest.approx(paid, abs=0.011)
    assert paid > 0.1

    await tighten(client, daily_gas="0.1")
    assert (await client.fail("place_order", market("1")))["details"]["limit"] == "dailyGas"
    assert (await client.call("close_position", close(size="1")))["status"] == "succeeded"

    await grant(client, sandbox, daily_gas="25")
    await sandbox.set_base_fee(0)
    assert not await attention(client)
    await sandbox.set_ether(int(0.12 / sandbox.world.token_price(2) * WAD))
    assert sandbox.agent in (await attention(client))["low_gas"].next_step
    assert (await client.call("get_gas_info", {"scope": "balance"}))["low"]
    assert "kept for closing" in (await client.fail("place_order", market("1.1")))["message"]
    assert (await client.call("close_position", close()))["status"] == "succeeded"


async def test_the_owner_is_warned_before_a_rate_leaves_its_corridor(sandbox, client):
    await client.call("place_order", market("1", "short"))
    await sandbox.move_rate(1, "0.093")
    nearing = (await attention(client))["corridor_drift"]
    await sandbox.move_rate(1, "0.1")
    outside = (await attention(client))["corridor_drift"]

    assert (nearing.urgency, nearing.market_id, outside.urgency) == ("soon", 1, "urgent")
    assert "drifting out of" in nearing.message
    assert "the close of a short" in outside.message
    assert (await corridor(client))["isDrifting"]
    assert (await client.fail("place_order", market("2")))["code"] == "GUARD_REFUSED"
    assert (await client.call("close_position", close("short")))["status"] == "succeeded"


async def test_a_close_beyond_its_corridor_is_told_what_works(sandbox, client):
    await client.call("place_order", market("1", "short"))
    await sandbox.move_rate(1, "0.12")

    hint = (await client.fail("close_position", close("short")))["hint"]

    assert "setup_agent with marketIds [1]" in hint and "emergency_exit" in hint
    assert "slippage" not in hint


async def test_what_the_guard_bars_is_refused_with_the_reason(sandbox, client):
    await client.call("place_order", market("1"))
    transfer = {"marketId": 6, "direction": "cross_to_isolated", "humanAmount": 100}

    for tool, arguments, reason in [
        ("add_liquidity", {"marketId": 3, "humanCash": 0.2}, "vaults"),
        ("remove_liquidity", {"marketId": 3, "humanLp": 0.1}, "vaults"),
        ("cash_transfer", transfer, "cannot move cash"),
        ("pay_gas", {"marketId": 1, "amount": 2}, "no gas balance"),
        ("vault_pay_treasury", {"tokenId": 3, "humanAmount": 2}, "no gas balance"),
    ]:
        error = await client.fail(tool, arguments)
        assert (error["code"], reason in error["message"]) == ("GUARD_REFUSED", True), error
    for report in ("get_orders", "get_portfolio_summary", "assess_risk"):
        assert "pay_gas" not in json.dumps(await client.envelope(report))
    assert await sandbox.sent() == 1


async def test_the_status_names_the_safe_and_follows_the_guard(sandbox, client):
    status = await client.call("agent_status")
    await sandbox.safe.execute(sandbox.guard.revoke())
    revoked = await client.call("agent_status")

    assert (status["mode"], status["rootAddress"]) == ("guarded", sandbox.safe.address)
    assert (status["ready"], status["moduleAddress"]) == (True, sandbox.guard.address)
    assert status["secondsRemaining"] > 29 * DAY
    assert (revoked["ready"], revoked["isApproved"]) == (False, False)


async def test_a_key_file_that_names_another_module_does_not_open(sandbox, connect):
    (path,) = sandbox.home.rglob("agent.key")
    path.write_text(path.read_text().replace(sandbox.guard.address, "0x" + "12" * 20))

    error = await (await connect()).fail("place_order", market())

    assert error["code"] == "KEY_FILE_DAMAGED"
