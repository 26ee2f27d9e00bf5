"""Every report tells the same truth: vaults, stops, resting orders and what needs attention."""

import json
from decimal import Decimal

import pytest

from boros_mcp.protocol.units import DAY, HOUR, WAD
from boros_mcp.sandbox.default_world import USDT
from tests.support.stops import place_stop
from tests.support.trading import close, limit, market

REPORTS = (
    "get_portfolio_summary",
    "get_positions",
    "get_collateral",
    "assess_risk",
    "agent_status",
)
STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07, "mode": "execute"}
PERP = {"venue": "Binance", "coin": "ETH", "side": "long", "size": "10"}


async def in_every_report(client, field, reports=REPORTS):
    first, *others = [(await client.call(tool)).get(field) for tool in reports]
    assert all(other == first for other in others)
    return first


async def attention(client):
    items = await in_every_report(client, "attention", (*REPORTS, "get_orders"))
    return {item["kind"]: item for item in items or ()}


async def stop_states(client):
    stops = await in_every_report(client, "stops")
    rows = (await client.call("get_orders"))["items"]
    assert [row["state"] for row in rows] == [stop["state"] for stop in stops]
    return [stop["state"] for stop in stops]


async def confirm(client, plan):
    outcome = await client.call("confirm_action", {"previewId": plan["previewId"]})
    assert outcome["status"] == "succeeded"


@pytest.mark.fault("A1")
async def test_a1_a_vault_holding_is_listed_and_counted(client):
    before = (await client.call("get_portfolio_summary"))["summary"]["netBalanceUsd"]
    await client.call("add_liquidity", {"marketId": 7, "humanCash": "2000", "mode": "execute"})

    data = await client.call("get_portfolio_summary")

    assert float(data["summary"]["netBalanceUsd"]) == pytest.approx(float(before), abs=20)
    (vault,) = await in_every_report(client, "vaults")
    assert (vault["marketId"], float(vault["valueUsd"])) == (7, pytest.approx(2000, abs=20))
    token = next(row for row in data["summaryByToken"] if row["tokenId"] == USDT)
    assert token["inVaults"] == vault["value"]
    assert float(token["netBalance"]) == pytest.approx(50_000, abs=20)


@pytest.mark.fault("A4")
@pytest.mark.parametrize(("side", "apr"), [("long", "0.139"), ("short", "0.141")])
async def test_a4_a_resting_order_shows_its_health_and_liquidation_rate_if_filled(
    client, sandbox, side, apr
):
    await sandbox.owner.deposit(USDT, 2000, 6)
    order = limit("80000", apr, side, 6)
    preview = await client.call("place_order", order | {"mode": "simulate"})
    await confirm(client, preview)

    risk = await client.call("assess_risk")

    assert "nothing can be liquidated" not in risk["decision"]
    (foreseen,) = await in_every_report(client, "ifFilled", (*REPORTS, "get_orders"))
    for field in ("healthIfFilled", "liquidationAprIfFilled"):
        assert preview[field] == foreseen[field]
    assert risk["worstHealthIfFilled"] == foreseen["healthIfFilled"]

    await sandbox.move_rate(6, "0.138" if side == "long" else "0.142")
    await sandbox.move_rate(6, "0.14")
    filled = await client.call("get_portfolio_summary")
    assert filled["positions"][0]["size"] == "80000"
    rate = filled["positions"][0]["liquidationApr"]
    assert foreseen["liquidationAprIfFilled"] == pytest.approx(rate, abs=0.0002)
    assert 0.97 < foreseen["healthIfFilled"] / filled["summary"]["lowestHealth"] <= 1.001


@pytest.mark.fault("A4")
async def test_a4_a_quote_for_an_address_has_its_health_if_filled(client, sandbox):
    await client.call("place_order", market("10", market_id=3))
    order = limit("20", "0.075", mode="simulate")
    preview = await client.call("place_order", order)
    del order["mode"]

    quote = await client.call(
        "simulate_place_order", order | {"userAddress": sandbox.owner.address}
    )

    assert quote.get("healthIfFilled", quote["healthAfter"]) < quote["healthAfter"]
    assert quote["healthIfFilled"] == preview["healthIfFilled"]


@pytest.mark.fault("A4")
async def test_a4_orders_that_would_bring_liquidation_near_need_attention(client, sandbox):
    await sandbox.owner.deposit(USDT, 1000, 6)
    await sandbox.owner.order(6, "long", "40000", "0.139")
    assert await attention(client) == {}

    await sandbox.owner.order(6, "long", "57000", "0.139")

    assert (await attention(client))["low_health_if_filled"]["nextTool"] == "cancel_orders"


async def test_money_in_a_vault_that_has_ended_needs_attention(client, sandbox):
    await client.call("add_liquidity", {"marketId": 7, "humanCash": "2000", "mode": "execute"})
    await sandbox.advance(days=57)

    assert (await attention(client))["vault_matured"]["marketId"] == 7


@pytest.mark.fault("A5")
async def test_a5_a_hedge_says_when_its_cover_ends_and_that_it_has_lapsed(client, sandbox):
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 90 * DAY)
    await client.call("place_order", market("10", market_id=4))
    await client.call("place_order", market("1000", market_id=5))
    ends = sandbox.world.markets[4].maturity
    await sandbox.advance(ends - 2 * DAY - HOUR - await sandbox.now())

    plan = await client.call("plan_hedge", PERP)

    assert "market 4 ends in 2 days" in plan["decision"]
    near = await client.call("roll_position")
    assert plan["items"][0]["coverEnds"] == near["nearEnds"]
    assert (await attention(client))["maturing"]["nextTool"] == "roll_position"

    await sandbox.advance(days=3)
    assert "market 4 has lapsed" in (await client.call("plan_hedge", PERP))["decision"]
    assert (await attention(client))["matured"]["marketId"] == 4
    other = await client.call("roll_position")
    assert "(market 5) cannot be rolled" in other["decision"]
    assert "give marketId 4" in other["decision"]


@pytest.mark.fault("A6")
async def test_a6_every_report_shows_the_true_state_of_a_stop(client, sandbox):
    await client.call("place_order", market("10"))
    await place_stop(sandbox, client, STOP)
    await sandbox.owner.revoke_agent(sandbox.agent)

    assert "void" in json.dumps(await client.envelope("get_portfolio_summary"))
    assert await stop_states(client) == ["void"]
    assert (await attention(client))["void_stop"]["nextTool"] == "place_stop_order"

    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 30 * DAY)
    assert (await stop_states(client), await attention(client)) == (["live"], {})

    await sandbox.set_gas_balance(0)
    assert await stop_states(client) == ["no_gas"]
    assert (await attention(client))["low_gas"]["urgency"] == "urgent"


@pytest.mark.fault("A10")
async def test_a10_stops_that_cannot_be_read_are_unknown(client, sandbox):
    await client.call("place_order", market("10"))
    await place_stop(sandbox, client, STOP)
    sandbox.api.fail("/v1/stop-orders", 400)

    stops = await in_every_report(client, "stops", (*REPORTS, "get_orders"))

    assert [stop["state"] for stop in stops or ()] == ["unknown"]
    assert "stops_unknown" in await attention(client)


async def test_a_strangers_stops_are_unknown(client, sandbox):
    await sandbox.other.deposit(2, 1)
    await sandbox.other.order(1, "long", "1")

    data = await client.call("get_positions", {"userAddress": sandbox.other.address})

    assert (data["stops"], "attention" in data) == ("unknown", False)


@pytest.mark.fault("A11")
async def test_a11_low_health_comes_with_a_sentence_and_a_next_step(client, sandbox):
    await sandbox.owner.deposit(USDT, 1000, 6)
    await sandbox.owner.order(6, "long", "55000")
    await sandbox.move_rate(6, "0.05")
    assert WAD < (await sandbox.account(USDT, 6)).health < 3 * WAD // 2

    assert "Add collateral" in json.dumps(await client.envelope("get_positions"))
    assert (await attention(client))["low_health"]["marketId"] == 6
    assert (await client.call("agent_status"))["nextTool"] == "assess_risk"


@pytest.mark.fault("A11")
async def test_a11_an_agents_end_is_announced_and_claims_no_stop_that_is_not_there(client, sandbox):
    await client.call("place_order", market("10"))
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 2 * HOUR + 600)

    assert "expires in 2 hours" in json.dumps(await client.envelope("get_portfolio_summary"))
    assert (await attention(client))["agent_ending"]["nextTool"] == "setup_agent"

    await sandbox.advance(hours=3)
    assert "expired" in (await attention(client))["agent_ended"]["message"]
    assert "stop orders" not in json.dumps(await client.envelope("agent_status"))


async def test_an_expired_agents_stop_is_shown_live_and_fires(client, sandbox):
    await client.call("place_order", market("10"))
    await place_stop(sandbox, client, STOP)
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + HOUR)
    await sandbox.advance(hours=2)

    assert await stop_states(client) == ["live"]
    assert "stop orders are live" in (await client.call("agent_status"))["message"]
    await sandbox.move_rate(1, "0.069")
    assert await sandbox.position(1) == 0


@pytest.mark.fault("A12")
async def test_a12_a_ladder_just_after_a_move_is_around_the_new_mid(client, sandbox, monkeypatch):
    monkeypatch.setattr("boros_mcp.protocol.clock.Moment.age", 0.001)  # Nothing kept expires.
    ladder = {"marketId": 1, "margin": "0.2 ETH"}
    await client.call("quote_ladder", ladder)
    await sandbox.move_rate(1, "0.073")

    plan = await client.call("quote_ladder", ladder)

    assert plan["midApr"] == pytest.approx(0.073, abs=0.0002)
    assert all(abs(level["limitApr"] - 0.073) < 0.0032 for level in plan["levels"])


@pytest.mark.fault("A12")
async def test_a12_a_ladder_just_after_confirming_one_has_the_same_reward(client, monkeypatch):
    monkeypatch.setattr("boros_mcp.protocol.clock.Moment.age", 0.001)
    ladder = {"marketId": 1, "margin": "0.2 ETH"}
    first = await client.call("quote_ladder", ladder)
    await confirm(client, first)

    again = await client.call("quote_ladder", ladder)

    assert float(again["pendlePerDay"]) == pytest.approx(float(first["pendlePerDay"]), rel=0.01)


@pytest.mark.fault("A14")
@pytest.mark.parametrize(("side", "other"), [("long", "short"), ("short", "long")])
async def test_a14_a_closes_preview_has_the_pnl_that_it_realises(client, sandbox, side, other):
    opened = await client.call("place_order", market("10", side))
    await sandbox.move_rate(1, "0.09")

    preview = await client.call("close_position", close(side, size="4", mode="simulate"))

    years = (await sandbox.market(1)).time_to_maturity / (365 * DAY)
    gain = 4 * (preview["averageApr"] - opened["averageApr"]) * years
    expected = pytest.approx((gain if side == "long" else -gain) - float(preview["fee"]), abs=1e-7)
    assert float(preview.get("realisedPnl", 0)) == expected
    reversal = await client.call("place_order", market("15", other, mode="simulate"))
    before_fee = float(reversal["realisedPnl"]) + float(reversal["fee"])
    assert before_fee == pytest.approx(2.5 * (gain if side == "long" else -gain), rel=0.05)

    sandbox.api.fail("/v1/accounts/active-positions", 400)
    assert (await client.call("close_position", close(side, mode="simulate")))[
        "realisedPnl"
    ] is None


@pytest.mark.fault("A14")
async def test_a14_insufficient_margin_names_the_token(client):
    error = await client.fail("place_order", market("5000", market_id=6))

    assert error["code"] == "INSUFFICIENT_MARGIN"
    assert "USDT0" in error["message"]
    assert error["details"]["collateral"] == "USDT0"


@pytest.mark.fault("A14")
async def test_a14_no_position_says_that_the_entry_still_rests(client):
    await client.call("place_order", limit("3"))

    for tool, arguments in (("close_position", close()), ("place_stop_order", STOP)):
        error = await client.fail(tool, arguments)
        assert error["code"] == "NO_POSITION"
        assert "Orders for 3 YU rest there, and have not filled" in error["message"]


@pytest.mark.fault("A14")
@pytest.mark.parametrize("side", ["long", "short"])
async def test_a14_an_over_hedge_offers_the_orders_that_trim_it(client, sandbox, side):
    await client.call("place_order", market("12", side))
    await client.call("place_order", market("3", side, market_id=4))

    plan = await client.call("plan_hedge", PERP | {"side": side})

    assert "previewId" in plan
    assert [(t["marketId"], t["size"]) for t in plan["items"][0]["trim"]] == [(4, "3"), (1, "2")]
    await confirm(client, plan)
    assert (abs(await sandbox.position(1)), await sandbox.position(4)) == (Decimal(10), 0)


@pytest.mark.fault("A14")
async def test_a14_a_liquidation_rate_of_thousands_of_percent_is_none_in_reach(client):
    preview = await client.call("place_order", market("5", mode="simulate"))
    await confirm(client, preview)

    (position,) = (await client.call("get_positions"))["items"]
    risk = await client.call("assess_risk")

    assert (preview["liquidationApr"], position["liquidationApr"]) == (None, None)
    assert "no one mark in reach" in risk["decision"]
    assert (await client.call("place_stop_order", STOP))["liquidationApr"] is None


async def test_a_summary_says_what_its_total_and_its_pnl_leave_out(client, sandbox):
    before = (await client.call("get_portfolio_summary"))["summary"]
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", 3, 100 * 10**6))

    data = await client.call("get_portfolio_summary", {"includePnl": True})

    assert "totalValueUsd" not in before
    assert data["summary"]["beingWithdrawnUsd"] == "100"
    assert data["summary"]["totalValueUsd"] == before["netBalanceUsd"]
    assert "explain_pnl" in data["pnlBasis"]


async def test_a_stop_loss_that_covers_only_a_part_needs_attention(client, sandbox):
    await client.call("place_order", market("10"))
    await place_stop(sandbox, client, STOP | {"size": "10"})
    assert await attention(client) == {}

    await client.call("place_order", market("5"))
    assert "only 10 YU of the 15 YU" in (await attention(client))["partial_stop"]["message"]

    await place_stop(sandbox, client, STOP | {"stopApr": 0.06})
    assert await attention(client) == {}
