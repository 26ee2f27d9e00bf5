"""Market 9 pays the funding of market 3 (Hyperliquid ETH) minus that of market 8 (Gate)."""

import re
from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import MarketStatus
from boros_mcp.protocol.units import time_text
from boros_mcp.sandbox.default_world import WBTC, WETH, Blueprint
from tests.support.harness import exact
from tests.tools.jobs.conftest import confirm, funding_index, near

HL, GATE, SPREAD = 3, 8, 9
COSTS = {"notionalUsd": 50_000, "perpFee": "1bp", "perpSlippage": 0, "leverage": 5}
BOTH_VENUES = COSTS | {"venues": ["Hyperliquid", "Gate"]}


def pair(hyperliquid, gate, coin="ETH", **more):
    rows = f"Hyperliquid,{coin}-USD,{hyperliquid}\nGate,{coin}_USDT,{gate}"
    return {"csv": f"venue,symbol,size\n{rows}", **more}


def trades(plan):
    return [(row["marketId"], row.get("side"), row["size"]) for row in plan["items"]]


async def brief_markets(sandbox, spread_rate):
    """Hyperliquid, Gate and their spread again, with a few days left, just after a settlement."""
    hyperliquid = Blueprint("Hyperliquid", "ETH", WETH, 5, "0.11", hours=1)
    spread = Blueprint("Hyperliquid", "ETH", WETH, 5, spread_rate, minus="Gate ETHUSDT")
    gate = Blueprint("Gate", "ETHUSDT", WETH, 5, "0.085")
    market_ids = await sandbox.add_markets([hyperliquid, gate, spread])
    await sandbox.settle(GATE)
    return market_ids


async def funding_received(sandbox, perps):
    """Runs to maturity while both venues' funding swings, and adds up what the perps earn."""
    before = {i: await funding_index(sandbox, i) for i in perps}
    for rates in (("0.9", "-0.4"), ("-0.2", "0.1"), ("0.7", "0.1")):
        for market_id, rate in zip(perps, rates, strict=True):
            await sandbox.set_funding(market_id, rate)
        await sandbox.advance(days=1)
    await sandbox.advance(days=2)
    paid = [size * exact(await funding_index(sandbox, i) - before[i]) for i, size in perps.items()]
    assert abs(sum(paid)) > Decimal("0.03")
    return -sum(paid)


@pytest.mark.parametrize(
    ("spread_rate", "sides", "held"),
    [("0.06", ["short", "long"], -20), ("-0.06", ["long", "short"], 20)],
)
async def test_a_one_leg_arbitrage_earns_what_it_promised(
    client, sandbox, spread_rate, sides, held
):
    hyperliquid, gate, spread = market_ids = await brief_markets(sandbox, spread_rate)
    cash = await sandbox.cash()

    plan = await client.call("find_arbitrage", COSTS | {"marketIds": market_ids})
    await confirm(client, plan)

    orders = [(o["venue"], o["perp"], o["side"], o["coins"]) for o in plan["perpOrders"]]
    assert orders == [("Hyperliquid", "ETH", sides[0], "20"), ("Gate", "ETHUSDT", sides[1], "20")]
    assert (await sandbox.position(spread), await sandbox.position(hyperliquid)) == (held, 0)
    on_perps = await funding_received(sandbox, {hyperliquid: held, gate: -held})
    earned = (on_perps + await sandbox.cash() - cash) * 2500
    outside = Decimal(plan["costs"]["perpFeesUsd"]) + Decimal(plan["costs"]["gasUsd"])
    assert earned - outside == near(plan["netUsd"], 0.02)


async def test_hours_that_a_new_perp_has_missed_are_a_cost_of_the_spread(client, sandbox):
    await sandbox.settle(GATE)
    await sandbox.set_funding(HL, "0.3")
    await sandbox.advance(hours=6)
    plan = await client.call("find_arbitrage", COSTS | {"marketIds": [SPREAD]})
    assert Decimal(plan["costs"]["elapsedFundingUsd"]) == near(50_000 * 0.3 * 6 / 8760, 0.01)


@pytest.mark.parametrize(("spread_rate", "best"), [("0.015", [HL, GATE]), ("0.035", [SPREAD])])
async def test_the_two_routes_are_compared(client, sandbox, spread_rate, best):
    await sandbox.move_rate(SPREAD, spread_rate)
    plan = await client.call("find_arbitrage", BOTH_VENUES)
    chosen, other = plan["routes"]
    one_leg, two_legs = sorted(plan["routes"], key=lambda route: not route["isSpreadMarket"])
    assert [leg["marketId"] for leg in plan["borosLegs"]] == best
    assert chosen["netUsd"] == plan["netUsd"]
    assert chosen["onCapitalApr"] > other["onCapitalApr"]
    assert Decimal(one_leg["borosFeesUsd"]) == near(two_legs["borosFeesUsd"], 0.1)
    assert Decimal(one_leg["borosMarginUsd"]) < Decimal(two_legs["borosMarginUsd"])


async def test_a_spread_is_never_one_side_of_a_pair(client):
    plan = await client.call("find_arbitrage", COSTS | {"marketIds": [1, SPREAD]})
    elsewhere = await client.call("find_arbitrage", COSTS | {"venues": ["Binance", "Gate"]})
    assert [leg["marketId"] for leg in plan["borosLegs"]] == [SPREAD]
    assert [order["venue"] for order in plan["perpOrders"]] == ["Hyperliquid", "Gate"]
    assert "alternatives" not in plan.keys() | elsewhere.keys()


@pytest.mark.parametrize(
    ("perps", "spread_rate", "expected"),
    [
        ((-20, 20), "0.035", [("spread", "short", "20")]),
        ((-20, 12), "0.035", [("spread", "short", "12"), ("first", "short", "8")]),
        ((15, -20), "0.015", [("spread", "long", "15"), ("second", "short", "5")]),
    ],
)
async def test_a_covered_pair_costs_what_was_quoted_whatever_funding_does(
    client, sandbox, perps, spread_rate, expected
):
    first, second, spread = await brief_markets(sandbox, spread_rate)
    asked = pair(*perps, until=time_text(sandbox.world.markets[spread].maturity))
    cash = await sandbox.cash()

    plan = await client.call("plan_hedge", asked)
    await confirm(client, plan)
    again = await client.call("plan_hedge", asked)

    names = {first: "first", second: "second", spread: "spread"}
    assert [(names[market_id], *order) for market_id, *order in trades(plan)] == expected
    assert ({row["size"] for row in again["items"]}, "previewId" in again) == ({"0"}, False)
    on_perps = await funding_received(sandbox, dict(zip((first, second), perps, strict=True)))
    paid = (cash - await sandbox.cash() - on_perps) * 2500
    assert paid == near(plan["covers"][0]["netFixedCostUsd"], 0.01)


async def test_two_outrights_cover_a_pair_where_they_cost_less(client, sandbox):
    await sandbox.move_rate(SPREAD, "0.015")
    plan = await client.call("plan_hedge", pair(-20, 20))
    forced = await client.call("plan_hedge", pair(-20, 20, marketId=SPREAD))
    chosen, other = (Decimal(cover["netFixedCostUsd"]) for cover in plan["covers"])
    assert trades(plan) == [(HL, "short", "20"), (GATE, "long", "20")]
    assert chosen < other
    assert trades(forced) == [(SPREAD, "short", "20")]


async def test_a_closed_spread_or_perps_on_one_side_leave_the_outrights(client, sandbox):
    await sandbox.move_rate(SPREAD, "0.035")
    alike = await client.call("plan_hedge", pair(-20, -20))
    await sandbox.set_status(SPREAD, MarketStatus.CLOSE_ONLY)
    closed = await client.call("plan_hedge", pair(-20, 20))
    assert trades(alike) == [(HL, "short", "20"), (GATE, "short", "20")]
    assert trades(closed) == [(HL, "short", "20"), (GATE, "long", "20")]
    assert closed["gaps"] == ["The spread 9 is close-only."]


async def test_what_is_held_in_any_of_the_three_markets_counts(client, sandbox):
    await sandbox.move_rate(SPREAD, "0.035")
    await sandbox.owner.order(HL, "short", 5)
    await sandbox.owner.order(SPREAD, "long", 3)
    plan = await client.call("plan_hedge", pair(-20, 20))
    assert trades(plan) == [(SPREAD, "short", "18"), (HL, None, "0"), (GATE, "long", "5")]


async def test_a_spread_that_outgrew_one_perp_is_not_doubled_on_the_other(client, sandbox):
    await sandbox.owner.order(SPREAD, "short", 10)
    plan = await client.call("plan_hedge", pair(-10, 6))
    assert "previewId" not in plan
    assert re.search(
        r"\(market 8\): until \S+, under \$10 is uncovered, and 4 YU", plan["decision"]
    )


async def test_the_maturity_comes_before_the_price(client, sandbox):
    later = [
        Blueprint("Hyperliquid", "ETH", WETH, 140, "0.05"),
        Blueprint("Gate", "ETHUSDT", WETH, 140, "0.09"),
    ]
    first, second = await sandbox.add_markets(later)
    await sandbox.move_rate(SPREAD, "0.035")
    latest = await client.call("plan_hedge", pair(-5, 5))
    until = time_text(sandbox.world.markets[SPREAD].maturity)
    sooner = await client.call("plan_hedge", pair(-5, 5, until=until))
    assert trades(latest) == [(first, "short", "5"), (second, "long", "5")]
    assert trades(sooner) == [(SPREAD, "short", "5")]


async def test_a_spread_with_no_outrights_covers_the_matched_part(client, sandbox):
    bitcoin = Blueprint("Hyperliquid", "BTC", WBTC, 50, "0.06", minus="Gate BTCUSDT")
    (market_id,) = await sandbox.add_markets([bitcoin])
    plan = await client.call("plan_hedge", pair(0.3, -0.2, "BTC"))
    alone = {"venue": "Hyperliquid", "coin": "BTC", "side": "long", "size": 1}
    (left,) = plan["unhedged"]
    assert trades(plan) == [(market_id, "long", "0.2")]
    assert (left["venue"], "leaves $10,000" in left["reason"]) == ("Hyperliquid", True)
    assert (await client.fail("plan_hedge", alone))["code"] == "MARKET_NOT_FOUND"


@pytest.mark.parametrize(
    ("asked", "field"),
    [
        ({"marketId": SPREAD, "side": "long", "size": 10}, "marketId"),
        ({"marketId": SPREAD, "size": 10, "cashAndCarry": {}}, "marketId"),
        ({"venue": "HL-GATE", "coin": "ETH", "side": "long", "size": 10}, "venue"),
        ({"venue": "hyperliquid-gate", "coin": "ETH", "side": "long", "size": 10}, "venue"),
        (pair(10, 10, marketId=SPREAD), "marketId"),
    ],
)
async def test_a_spread_hedges_nothing_but_an_opposite_pair(client, asked, field):
    error = await client.fail("plan_hedge", asked)
    assert (error["details"]["field"], "opposite perps" in error["hint"]) == (field, True)


@pytest.mark.parametrize("coin", ["ETH-USD", "ETH", "ETHUSDC", "ETH/USDC:USDC", "ETH-PERP"])
async def test_hyperliquids_one_perp_is_found_by_any_name(client, sandbox, coin):
    sandbox.api.lie_about("/v1/markets", {"marketId": HL}, {"metadata.name": "ETHUSDC"})
    await sandbox.owner.order(SPREAD, "long", 3)
    perp = {"venue": "Hyperliquid", "coin": coin, "side": "long", "size": 10}
    plan = await client.call("plan_hedge", perp)
    assert trades(plan) == [(HL, "long", "10")]
    assert "spread market 9 are held, and not counted" in plan["gaps"][0]


async def test_a_coin_margined_perp_is_not_the_usdt_one(client):
    perp = {"venue": "Gate", "coin": "ETH_USD", "side": "long", "size": 10}
    assert (await client.fail("plan_hedge", perp))["code"] == "MARKET_NOT_FOUND"


@pytest.mark.parametrize(
    ("venue", "market_ids"), [("Hyperliquid", [HL]), ("Gate", [GATE]), ("HL-GATE", [SPREAD])]
)
async def test_a_screen_of_one_venue_has_no_spread(client, venue, market_ids):
    screen = await client.call("screen_markets", {"venue": venue, "coin": "ETH"})
    assert [row["marketId"] for row in screen["items"]] == market_ids


async def test_boros_own_pairs_are_shown_without_spreads(client, sandbox):
    def with_a_spread(reply):
        first = reply["strategies"][0]
        mixed = first | {"longMarket": first["longMarket"] | {"marketId": SPREAD}}
        return reply | {"strategies": [mixed, *reply["strategies"]]}

    sandbox.api.rewrite("/v1/strategies", with_a_spread)
    rows = (await client.call("get_strategies"))["items"]
    assert {row[leg]["marketId"] for row in rows for leg in ("longMarket", "shortMarket")} == {
        1,
        HL,
        GATE,
    }


async def test_a_spread_rolls_only_into_a_spread(client, sandbox):
    outright = Blueprint("Hyperliquid", "ETH", WETH, 112, "0.1")
    _, later = await sandbox.add_markets(
        [outright, outright._replace(days=140, minus="Gate ETHUSDT")]
    )
    plan = await client.call("roll_position", {"marketId": SPREAD, "side": "long", "size": 5})
    assert [leg["marketId"] for leg in plan["borosLegs"]] == [SPREAD, later]


@pytest.mark.parametrize("api_is_up", [True, False])
async def test_a_spread_offsets_no_outright_in_a_stress_test(client, sandbox, api_is_up):
    await sandbox.owner.order(GATE, "long", 100)
    await sandbox.owner.order(SPREAD, "short", 100)
    if not api_is_up:
        sandbox.api.fail("/v1/markets", 404)
    (account,) = (await client.call("assess_risk", {"rateMove": -0.05, "days": 0}))["items"]
    per_point = sum(Decimal(position["perPoint"]) for position in account["positions"])
    after = {row["movePoints"]: row["equity"] for row in account["stress"]}[-5]
    assert Decimal(account["equity"]) - Decimal(after) == near(5 * per_point, 0.00001)
    assert account["scenario"]["equityAfter"] == after


async def test_high_funding_everywhere_is_no_income_for_a_long_spread(client, sandbox):
    await sandbox.owner.order(SPREAD, "long", 100)
    (account,) = (await client.call("assess_risk", {"rateMove": 0, "fundingApr": 0.4}))["items"]
    assert Decimal(account["scenario"]["equityAfter"]) < Decimal(account["equity"])
