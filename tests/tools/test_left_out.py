"""Calls that leave out what can be inferred, or give it in other words."""

import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from boros_mcp.protocol.units import DAY, time_text
from boros_mcp.sandbox.default_world import USDT, WBTC, WETH
from boros_mcp.strategies.hedge.horizon import read_horizon
from tests.support.trading import limit, market
from tests.trading.test_empty_gas import withdraw_all_but
from tests.wallet.helpers import done

NOW = {"mode": "execute"}
PERP = {"venue": "Binance", "coin": "ETH", "side": "long", "size": "10"}
COSTS = {"perpFee": "3bp", "perpSlippage": "1bp", "leverage": 10, "marketIds": [1, 3]}


async def candidates(client, tool, arguments, field="marketId"):
    refusal = await client.fail(tool, arguments)
    assert refusal["details"]["field"] == field
    return sorted(each[field] for each in refusal["details"]["candidates"])


async def test_the_only_position_needs_no_market(client, sandbox):
    assert (await client.fail("close_position", NOW))["code"] == "NO_POSITION"
    for market_id in (1, 3):  # The second close is no retry of the first.
        await client.call("place_order", market("1", "long", market_id))
        stop = {"type": "stop_loss", "stopApr": 0.02, "mode": "simulate"}
        assert (await client.call("place_stop_order", stop))["marketId"] == market_id
        await client.call("close_position", NOW)
        assert await sandbox.position(market_id) == 0

    await client.call("place_order", market("2", "long", 1))
    await client.call("place_order", market("2", "short", 3))
    assert await candidates(client, "close_position", NOW) == [1, 3]
    await client.call("close_position", NOW | {"side": "short"})
    assert (await sandbox.position(1), await sandbox.position(3)) == (2, 0)


async def test_a_cancel_finds_its_market_and_never_spans_two(client, sandbox):
    await client.call("place_order", limit())
    placed = await client.call("place_order", limit("1", "0.06", market_id=4))

    assert await candidates(client, "cancel_orders", {"cancelAll": True}) == [1, 4]
    await client.call("cancel_orders", {"orderIds": placed["orderIds"]})
    assert [len(await sandbox.open_orders(i)) for i in (1, 4)] == [1, 0]
    await client.call("cancel_orders", {"cancelAll": True})
    assert not await sandbox.open_orders(1)
    assert (await client.fail("cancel_orders", {"cancelAll": True}))["code"] == "ORDER_NOT_FOUND"


async def test_the_only_token_needs_no_name(client, sandbox):
    everything = {"all": True, "mode": "simulate"}
    assert await candidates(client, "withdraw", everything, "tokenId") == [WBTC, WETH, USDT]
    assert USDT in await candidates(client, "deposit", {"humanAmount": 1}, "tokenId")
    assert len(await candidates(client, "pay_gas", {"amount": 5})) == 3
    await withdraw_all_but(sandbox, WBTC)
    assert (await client.call("cancel_withdraw", {"mode": "simulate"}))["tokenId"] == WBTC
    await withdraw_all_but(sandbox, WETH)

    assert (await client.call("withdraw", everything))["tokenId"] == USDT
    await client.call("pay_gas", {"amount": 5})
    assert await sandbox.cash(USDT) == 49_995


async def test_amounts_of_cash_can_be_dollars(client, sandbox):
    before = await sandbox.cash()
    await done(client, "deposit", NOW | {"token": "WETH", "humanAmount": "$2000"})
    assert await sandbox.cash() == before + Decimal("0.8")

    moved = {"marketId": 1, "direction": "cross_to_isolated", "humanAmount": "$1k"}
    await client.call("cash_transfer", NOW | moved)
    assert await sandbox.cash(WETH, 1) == Decimal("0.4")
    await client.call("deposit", {"token": "WBTC", "humanAmount": "$33.3333333"})  # 8 decimals.
    refusal = await client.fail("deposit", {"token": "WETH", "humanAmount": "2000 USDT"})
    assert "not the token named" in refusal["message"]


async def test_a_refused_vault_deposit_names_the_largest_that_fits(client, sandbox):
    refusal = await client.fail("add_liquidity", {"marketId": 3, "humanCash": 20})

    most, fee = (refusal["details"][name] for name in ("largestAmount", "entranceFee"))
    assert Decimal(most) + Decimal(fee) == 20 and most in refusal["hint"]
    assert "entrance fee" in refusal["message"]
    await client.call("add_liquidity", {"marketId": 3, "humanCash": most})
    await client.call("add_liquidity", NOW | {"marketId": 3, "humanCash": "$500"})
    assert (await client.call("remove_liquidity", {"all": True}))["marketId"] == 3


async def test_a_later_expiry_renews_and_its_repeat_does_not(client, sandbox):
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 20 * DAY)
    for arguments in ({}, {"expiryDays": 10}):
        assert "unchanged" in (await client.call("setup_agent", arguments))["message"]

    renewed = await done(client, "setup_agent", {"expiryDays": 120})

    assert await sandbox.agent_expiry(renewed["agentAddress"]) > await sandbox.now() + 119 * DAY
    assert "url" not in await client.call("setup_agent", {"expiryDays": 120})
    await sandbox.advance(hours=1)
    status = await client.call("agent_status")
    assert f"Approved for {status['daysRemaining']} days" in str(status)


async def test_a_plain_call_renews_once_that_is_advised(client, sandbox):
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + DAY)
    assert (await client.call("agent_status"))["nextTool"] == "setup_agent"
    assert (await client.call("setup_agent"))["status"] == "waiting_for_wallet"


async def test_a_preview_warns_where_confirming_would_fail_for_gas(client, sandbox):
    await sandbox.owner.order(3, "long", "1")
    await sandbox.set_gas_balance(0)

    async def warns(tool, arguments):
        reply = await client.envelope(tool, arguments)
        assert reply["ok"]
        return "INSUFFICIENT_GAS" in str(reply.get("warnings"))

    assert await warns("plan_hedge", PERP)
    assert await warns("place_order", market(mode="simulate"))
    assert (await client.fail("place_order", market()))["code"] == "INSUFFICIENT_GAS"
    assert not await warns("close_position", {})
    top_up = {"amount": 5, "marketId": 1}
    assert not await warns("pay_gas", top_up | {"mode": "simulate"})
    await client.call("pay_gas", top_up)
    assert not await warns("plan_hedge", PERP)


@pytest.mark.parametrize(
    ("words", "end"),
    [("3 months", "2027-04-30"), ("a year", "2028-01-31"), ("for 2 Weeks", "2027-02-14")],
)
def test_a_horizon_can_be_a_span(words, end):
    now = int(datetime(2027, 1, 31, tzinfo=UTC).timestamp())
    assert time_text(read_horizon(words).end(now, []))[:10] == end


async def test_a_hedge_that_falls_short_leads_to_a_standing_roll(client, sandbox):
    assert "roll" not in (await client.call("plan_hedge", PERP | {"until": "1 week"}))["decision"]
    plan = await client.call("plan_hedge", PERP | {"until": "6 months"})
    await client.call("confirm_action", {"previewId": plan["previewId"]})

    days = int(re.search(r"ends (\d+) days before", plan["decision"])[1])
    assert days == pytest.approx(plan["items"][0]["uncoveredDays"], abs=0.51)
    assert "roll_position with marketId 1" in plan["decision"]
    roll = {"marketId": 1, "until": "6 months", "limitApr": 0.11}
    assert "rule" in await client.call("roll_position", roll)


async def test_an_arbitrage_fits_its_capital_and_can_be_worked(client):
    plan = await client.call("find_arbitrage", COSTS | {"capitalUsd": "$6k"})

    assert 5950 < Decimal(plan["capital"]["totalUsd"]) <= 6000
    assert 0 < plan["workOrder"]["limitApr"] <= plan["tradedSpread"]
    await client.call("work_order", plan["workOrder"])
    await client.call("confirm_action", {"previewId": plan["previewId"]})
    again = await client.call("find_arbitrage", COSTS | {"notionalUsd": 5000, "perpFee": "1%"})
    assert again["decision"].startswith(again["held"][0]["decision"])
    assert again["notPreviewed"]["hint"].startswith("No size pays")
    refusal = await client.fail("find_arbitrage", {"capitalUsd": 6000})
    assert refusal["details"]["field"] == "leverage"
