"""Honest trading at sizes within the default limits meets no refusal, as time and rates move.

`client.call` fails on any refusal, and `confirmed` also on a preview beyond the limits.
"""

from decimal import Decimal

from boros_mcp.sandbox.default_world import USDT
from tests.support.harness import exact
from tests.support.stops import give_api_key
from tests.support.trading import close, market, used

# A week's path of a rate, in points from where it began.
DRIFT = ("0.002", "-0.003", "0.004", "-0.006", "-0.002", "0.005", "0.001")


async def confirmed(client, tool, arguments):
    plan = await client.call(tool, arguments)
    assert plan["preview"]["withinLimits"], plan["preview"]["breaches"]
    outcome = await client.call("confirm_action", {"previewId": plan["previewId"]})
    assert outcome["status"] == "succeeded", outcome
    return outcome


async def days(sandbox, *market_ids):
    start = {i: exact((await sandbox.market(i)).mark) for i in market_ids}
    for day, drift in enumerate(DRIFT):
        yield day
        await sandbox.advance(days=1)
        for market_id, rate in start.items():
            await sandbox.move_rate(market_id, round(rate + Decimal(drift), 4))


async def test_a_hedgers_week(client, sandbox):
    """Hedges perps as they grow, guards one hedge with a stop, rolls it, and moves cash."""
    await give_api_key(sandbox, client)
    perp = {"venue": "Binance", "coin": "ETH", "side": "long", "marketId": 4}
    async for day in days(sandbox, 4, 1):
        if day < 3:
            await confirmed(client, "plan_hedge", perp | {"size": str(30 * (day + 1))})
        if day == 0:
            await confirmed(
                client,
                "plan_hedge",
                {"venue": "OKX", "coin": "BTC", "side": "short", "size": "0.5"},
            )
        if day == 1:
            await sandbox.owner.send(
                sandbox.ctx.router("requestVaultWithdrawal", USDT, 30_000 * 10**6)
            )
        if day == 2:
            await client.call("pay_gas", {"amount": 5, "marketId": 4, "mode": "execute"})
        if day in (3, 4):
            await confirmed(client, "roll_position", {"marketId": 4, "toMarketId": 1, "size": "35"})
        if day == 4:
            await client.call("place_stop_order", {"marketId": 1, "type": "stop_loss", "pnl": 0.4})
        if day == 5:
            await client.call("place_order", market("20"))
            await client.call("close_position", close(market_id=4))

    assert (await sandbox.position(4), await sandbox.position(1)) == (0, 90)
    await client.call("close_position", close())
    assert await sandbox.position(1) == 0


async def test_an_arbitrageurs_week(client, sandbox):
    """Adds a pair of legs on most days, to near the cap on exposure, and unwinds them at once."""
    terms = {"notionalUsd": 90_000, "marketIds": [1, 3], "perpFee": 0.0001, "perpSlippage": 0}
    async for day in days(sandbox, 1, 3):
        if day < 5:
            await confirmed(client, "find_arbitrage", terms | {"leverage": 5})

    assert await sandbox.position(1) == -await sandbox.position(3) == 180
    await client.call("close_position", close("long", 1))
    await client.call("close_position", close("short", 3))
    assert await sandbox.position(1) == await sandbox.position(3) == 0


async def test_a_makers_week(client, sandbox):
    """Requotes a ladder as takers hit it, keeps cash in a vault, and flattens at the end."""
    ladder, fills = {"marketId": 1, "margin": "0.3 ETH", "levels": 4, "width": 0.002}, set()
    await client.call("add_liquidity", {"marketId": 3, "humanCash": "0.5", "mode": "execute"})
    await sandbox.other.deposit(2, 50)
    async for day in days(sandbox, 1):
        for side in ("long", "short", "short" if day % 2 else "long"):
            await confirmed(client, "quote_ladder", ladder)
            await sandbox.other.order(1, side, "8")
            fills.add(await sandbox.position(1))
            await sandbox.advance(60)

    assert len(fills) > 3
    assert await used(client, "dailyLoss") < 2500
    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True, "mode": "execute"})
    side = "long" if await sandbox.position(1) > 0 else "short"
    await client.call("close_position", close(side))
    await client.call("remove_liquidity", {"marketId": 3, "all": True, "mode": "execute"})
    assert (await sandbox.position(1), await sandbox.open_orders(1)) == (0, [])
