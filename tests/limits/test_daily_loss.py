"""Beyond a day's fall in the account's value no risk is added, whatever caused the fall."""

import asyncio
from decimal import Decimal

import pytest

from boros_mcp.execution import readings
from boros_mcp.protocol.ids import CROSS
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.default_world import USDT, WETH
from tests.support.trading import close, limit, market, tighten, used

# A long of 40 ETH in market 1 loses about $230 for each point that the mark falls.
SMALL = market("0.1", mode="simulate")


async def breaches(client):
    verdict = await client.call("place_order", SMALL)
    return [breach["limit"] for breach in verdict.get("breaches", ())]


async def withdraw(sandbox, usdt):
    await sandbox.owner.send(sandbox.ctx.router("requestVaultWithdrawal", USDT, usdt * 10**6))
    await sandbox.advance(hours=2)


@pytest.fixture
async def long(client):
    await tighten(client, daily_loss=300)
    await client.call("place_order", market("39"))


@pytest.fixture
async def losing(long, sandbox):
    await sandbox.move_rate(1, "0.06")


async def test_a_loss_stops_new_risk_but_not_the_ways_out(losing, client, sandbox):
    await sandbox.owner.order(1, "long", "1", "0.058")

    error = await client.fail("place_order", market("0.1"))

    assert (error["code"], error["details"]["limit"]) == ("LIMIT_EXCEEDED", "dailyLoss")
    assert await used(client, "dailyLoss") == pytest.approx(480, abs=30)
    await client.call("cancel_orders", {"marketId": 1, "cancelAll": True, "mode": "execute"})
    await client.call("close_position", close())
    assert await sandbox.position(1) == 0
    assert await breaches(client) == ["dailyLoss"]


async def test_it_holds_after_a_restart_and_ends_after_a_day(long, client, connect, sandbox):
    await connect.close(client)
    await sandbox.move_rate(1, "0.06")
    client = await connect()
    assert await breaches(client) == ["dailyLoss"]

    await sandbox.advance(hours=23)
    assert await breaches(client) == ["dailyLoss"]
    await sandbox.advance(hours=1.1)
    assert await breaches(client) == []


async def test_a_deposit_hides_no_loss(losing, client, sandbox):
    await sandbox.owner.deposit(USDT, 5000)
    await sandbox.owner.deposit(WETH, 1, 1)
    await sandbox.other.deposit(USDT, 7000)

    assert await used(client, "dailyLoss") == pytest.approx(480, abs=30)


async def test_what_the_owner_moves_out_is_no_loss(long, client, sandbox):
    before, paid = await used(client, "dailyLoss"), await sandbox.owner.wallet_balance(USDT)

    await withdraw(sandbox, 20_000)
    transfer = sandbox.ctx.router("subaccountTransfer", 1, USDT, CROSS, 9000 * WAD, True)
    await sandbox.owner.send(transfer)
    await client.call("add_liquidity", {"marketId": 7, "humanCash": "500", "mode": "execute"})

    assert await sandbox.owner.wallet_balance(USDT) == paid + 20_000
    assert await sandbox.cash(USDT) == pytest.approx(Decimal(20_500), abs=5)
    assert await used(client, "dailyLoss") == pytest.approx(before, abs=10)


@pytest.mark.parametrize(("price", "factor"), [("1250", 1), ("5000", 2)])
async def test_the_collaterals_price_only_prices_the_loss(long, client, sandbox, price, factor):
    before = await used(client, "dailyLoss")

    sandbox.api.lie_about("/v1/assets", {"tokenId": WETH}, {"usdPrice": price})
    (await client.backend.app()).venue.directory._assets._kept.clear()

    assert before > 0
    assert await used(client, "dailyLoss") == pytest.approx(before * factor, rel=0.02)


async def test_a_pushed_mark_hides_no_loss_that_was_made_by_trading(long, client, sandbox):
    await client.call("place_order", market("0.9", market_id=2))
    await sandbox.move_rate(2, "0.045")
    await client.call("close_position", close(market_id=2))

    await sandbox.move_rate(1, "0.11")

    assert await breaches(client) == ["dailyLoss"]
    await client.call("close_position", close())  # Now the gain is real.
    assert await breaches(client) == []


async def test_the_legs_of_a_spread_offset_each_other(long, client, sandbox):
    await client.call("place_order", market("39", "short", market_id=3))

    await sandbox.move_rate(1, "0.06")
    await sandbox.move_rate(3, "0.09")

    assert await used(client, "dailyLoss") < 100


@pytest.mark.parametrize("days", [2, 20])
@pytest.mark.parametrize("recent", [True, False])
async def test_after_an_absence_only_the_last_day_counts(long, client, sandbox, days, recent):
    await sandbox.set_funding(1, "0.08")
    if not recent:
        await sandbox.move_rate(1, "0.05")
    await withdraw(sandbox, 20_000)
    await sandbox.advance(days=days)
    if recent:
        await sandbox.move_rate(1, "0.05")

    assert await breaches(client) == (["dailyLoss"] if recent else [])


async def test_without_candles_a_fall_is_spread_over_the_absence(losing, client, sandbox):
    sandbox.api.fail("/v1/markets/ohlcv", 404)
    await withdraw(sandbox, 20_000)
    await sandbox.set_funding(1, "0.06")
    await sandbox.advance(hours=58)

    assert await used(client, "dailyLoss") == pytest.approx(480 * 24 / 60, rel=0.1)


async def test_an_rpc_that_searches_no_logs_stops_neither_orders_nor_the_limit(
    long, client, sandbox
):
    sandbox.rpc.fail("eth_getLogs")
    await client.call("place_order", market("0.2"))
    await sandbox.move_rate(1, "0.06")

    refused = await client.envelope("place_order", market("0.1"))

    assert refused["error"]["details"]["limit"] == "dailyLoss"
    assert any("withdrawals" in warning for warning in refused["warnings"])


async def test_transfers_cost_a_warm_order_no_round_trip(connect, sandbox, proxy):
    client = await connect(**proxy.env)
    await client.call("place_order", limit("1"))
    await withdraw(sandbox, 20_000)
    await sandbox.owner.deposit(WETH, 1)
    proxy.reset()

    await client.call("place_order", limit("2"))

    assert (proxy.round_trips_before_relay, len(proxy.trips), proxy.compute_units) == (1, 3, 5)


async def test_a_running_server_reads_the_value_by_itself(connect, sandbox, monkeypatch):
    monkeypatch.setattr(readings, "READING_SECONDS", 0.01)
    await sandbox.owner.order(1, "long", "39")
    client = await connect()
    app = await client.backend.app()
    app.engine.start()
    async with asyncio.timeout(30):
        while not app.profile.journal.fact(f"values:{sandbox.owner.address}"):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    await connect.close(client)

    await sandbox.move_rate(1, "0.06")

    assert await used(await connect(), "dailyLoss") == pytest.approx(450, abs=30)


async def test_an_absence_too_long_to_search_hides_no_later_transfer(long, client, sandbox):
    await withdraw(sandbox, 200)
    await sandbox.ctx.rpc.call("anvil_mine", hex(500), "0x0")
    sandbox.rpc.limit_logs(4)
    await client.call("get_limits")
    await withdraw(sandbox, 20_000)

    limits = await client.envelope("get_limits")

    assert any("withdrawals" in warning for warning in limits["warnings"])
    assert 200 <= await used(client, "dailyLoss") < 290
    sandbox.clear_faults()
    (await client.backend.app()).profile.policy.watch._search_failed = None
    assert await used(client, "dailyLoss") < 90
    assert not any("withdrawals" in w for w in (await client.envelope("get_limits"))["warnings"])
