"""The worked examples of tests/analysis, traded through the tools.

Their round rates lie between ticks, so figures that depend on a rate agree to about one tick.
"""

from decimal import Decimal

import pytest

from tests.tools.jobs.conftest import confirm, near

pytestmark = pytest.mark.usefixtures("raised_limits")
TICK = 0.00012


async def market_order(client, market_id, side, size, **more):
    order = {"marketId": market_id, "side": side, "size": size, "orderType": "market"}
    return await client.call("place_order", order | more)


@pytest.mark.parametrize(
    ("side", "break_even", "liquidation"), [("long", 0.0715, 0.00593), ("short", 0.0685, 0.120563)]
)
async def test_a_view_and_its_liquidation(
    client, sandbox, list_markets, side, break_even, liquidation
):
    (market_id,) = await list_markets(("Gate", 60, "0.07"))
    await sandbox.owner.deposit(2, "1.50004", market_id)  # With the entrance fee.

    preview = await market_order(client, market_id, side, 100, marginMode="isolated")
    await confirm(client, preview)
    (account,) = (await client.call("assess_risk"))["items"]

    (position,) = account["positions"]
    assert Decimal(preview["fee"]) == near(0.008219, 0.0000005)
    assert Decimal(preview["marginRequired"]) == near(0.626536, 0.0000005)
    assert preview["breakEvenApr"] == pytest.approx(break_even, abs=TICK)
    assert Decimal(position["perPoint"]) == near(0.164384, 0.0000005)
    assert Decimal(account["maintenanceMargin"]) == near(0.438575, 0.0000005)
    assert account["health"] == pytest.approx(3.4014, abs=0.005)
    assert position["liquidationApr"] == pytest.approx(liquidation, abs=TICK)


async def test_arbitrage(client, sandbox, list_markets):
    dear, cheap = await list_markets(("Gate", 60, "0.09"), ("Bybit", 60, "0.05"))
    costs = {"perpFee": "5bp", "perpSlippage": "1bp", "leverage": 5}

    plan = await client.call(
        "find_arbitrage", {"notionalUsd": "$100k", "marketIds": [dear, cheap]} | costs
    )
    await confirm(client, plan)

    assert (await sandbox.position(dear), await sandbox.position(cheap)) == (-40, 40)
    assert plan["costs"]["borosFeesUsd"] == "49.32"
    assert Decimal(plan["netUsd"]) == near(368.22, 4)
    assert Decimal(plan["capital"]["totalUsd"]) == near(41_331.04, 1)
    assert plan["onCapitalApr"] == pytest.approx(0.0542, abs=0.0006)
    assert plan["breakEvenDays"] == pytest.approx(23.7, abs=0.2)


async def test_hedges_and_cash_and_carry(client, sandbox, list_markets):
    markets = await list_markets(("Gate", 90, "0.06"), ("Bybit", 90, "0.05"), ("OKX", 90, "0.08"))
    terms = {"cost": "0.3%", "leverage": 5, "futurePrice": 2550, "futureCost": "0.2%"}
    perps = [
        {"side": "long", "size": 100},
        {"side": "short", "size": 50},
        {"size": 10, "cashAndCarry": terms},
    ]
    plans = []
    for market_id, perp in zip(markets, perps, strict=True):
        plans.append(await client.call("plan_hedge", {"marketId": market_id} | perp))
        await confirm(client, plans[-1])

    long, short, _ = (plan["items"][0] for plan in plans)
    fixed, _, future = plans[2]["cashAndCarry"]["ways"]
    assert [await sandbox.position(market_id) for market_id in markets] == [100, -50, -10]
    assert (long["allInApr"], short["allInApr"]) == pytest.approx((0.0615, 0.0485), abs=TICK)
    assert Decimal(long["fixedCost"]) == near(1.516438, 0.003)
    assert Decimal(short["fixedIncome"]) == near(0.597945, 0.0015)
    assert fixed["onNotionalApr"] == pytest.approx(0.06633, abs=TICK)
    assert fixed["onCapitalApr"] == pytest.approx(0.05485, abs=TICK)
    assert future["onNotionalApr"] == pytest.approx(0.018 * 365 / 90)


async def test_a_stop_for_a_loss(client, list_markets):
    (market_id,) = await list_markets(("Gate", 60, "0.07"))
    await market_order(client, market_id, "long", 100, mode="execute")
    stop = {"marketId": market_id, "type": "stop_loss", "pnl": "0.5", "mode": "simulate"}
    preview = await client.call("place_stop_order", stop)
    assert preview["stopApr"] == pytest.approx(0.039583, abs=2 * TICK)


async def test_a_roll(client, sandbox, list_markets):
    near_id, far_id = await list_markets(("Bybit", 30, "0.05"), ("Bybit", 90, "0.06"))
    await market_order(client, near_id, "long", 100, mode="execute")

    plan = await client.call("roll_position", {"marketId": near_id})
    await confirm(client, plan)

    assert plan["rollNow"]["forwardApr"] == pytest.approx(0.065, abs=2 * TICK)
    assert (await sandbox.position(near_id), await sandbox.position(far_id)) == (0, 100)


async def test_o19_a_forgotten_closing_order_reverses_the_position(client, sandbox):
    await market_order(client, 5, "long", 1000, mode="execute")
    await sandbox.owner.order(5, "short", 1000, "0.0752")

    refusal = await client.fail("close_position", {"marketId": 5, "side": "long", "size": 250})
    await sandbox.owner.order(5, "short", 250)
    await sandbox.taker.order(5, "long", 1000)

    assert refusal["code"] == "CLOSE_TOO_LARGE"
    assert await sandbox.position(5) == -250
