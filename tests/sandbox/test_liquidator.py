"""A paper trader whose account falls below its maintenance margin."""

import time
from decimal import Decimal
from unittest import mock

import pytest

from boros_mcp.protocol.ids import MarketStatus, Side, Trade
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.sandbox.actors import OWNER
from boros_mcp.sandbox.default_world import USDT, WETH
from boros_mcp.sandbox.persistent import Folder
from boros_mcp.sandbox.runtime import run_sandbox
from boros_mcp.sandbox.saving import Saver, reopen
from tests.support.harness import exact
from tests.support.trader import Trader


@pytest.fixture
def paper(sandbox):
    sandbox.running.automatic = True
    return sandbox


async def lever(sandbox, side: str):
    """Opens a position, and withdraws nearly all the collateral that it does not need."""
    await sandbox.owner.order(1, side, "10")
    await strip(sandbox)


async def strip(sandbox):
    spare = (await sandbox.account()).free_margin * 9999 // 10_000
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", WETH, spare))


async def pass_liquidation_rate(sandbox) -> Decimal:
    position = (await sandbox.account()).position(1)
    apr = exact(position.liquidation_rate) - Side.of(position.size).sign * Decimal("0.001")
    await sandbox.move_rate(1, apr)
    return apr


async def taken(sandbox) -> list[Decimal]:
    events = await sandbox.events("Liquidate")
    return [exact(Trade.unpack(event.args["liqTrade"]).size) for event in events]


@pytest.mark.parametrize("side", ["long", "short"])
async def test_a_move_against_the_position_costs_part_of_it(paper, client, side):
    await paper.owner.order(1, side, "10")
    await paper.owner.order(1, side, "0.1", "0.03" if side == "long" else "0.2")
    await strip(paper)
    opened, before = await paper.position(1), (await paper.account()).equity
    pnl_before = Decimal((await client.call("explain_pnl"))["byToken"][1]["totalPnl"])

    apr = await pass_liquidation_rate(paper)

    left, sizes = await paper.position(1), await taken(paper)
    assert 0 < left / opened < 1
    assert sum(sizes) == opened - left
    assert 1 < (await paper.account()).health / WAD < 1.201
    assert await paper.open_orders(1) == []
    (position,) = (await client.call("get_positions"))["items"]
    assert Decimal(position["size"]) == abs(left)
    newest, *_ = rows = (await client.call("get_liquidation_events"))["items"]
    assert len(rows) == len(sizes)
    assert (newest["violator"], newest["side"]) == (paper.owner.address, side)
    assert float(newest["sizeLeft"]) == pytest.approx(float(abs(left)))
    assert newest["rate"] == pytest.approx(float(apr), abs=0.0015)
    assert (newest["tradeRate"] < newest["rate"]) is (side == "long")
    *forced, _ = (await client.call("get_transaction_history", {"marketId": 1}))["items"]
    assert sum(Decimal(row["tradeSize"]) for row in forced) == abs(opened - left)
    ether = (await client.call("explain_pnl"))["byToken"][1]
    lost = exact(before - (await paper.account()).equity)
    assert float(ether["totalPnl"]) == pytest.approx(float(pnl_before - lost), abs=1e-7)
    assert ether["remainder"] == "0"


async def test_a_crash_is_met_on_the_way_down_and_leaves_no_debt(paper):
    await lever(paper, "long")

    await paper.move_rate(1, "-0.05")

    account = await paper.account()
    assert len(await taken(paper)) > 1
    assert account.equity > 0
    assert account.health is None or account.health >= WAD


async def test_weeks_of_bad_funding_are_met_when_they_fall_due(paper):
    await lever(paper, "long")
    await paper.set_funding(1, "-0.2")

    await paper.advance(days=25)

    first, *_ = (await paper.get("/v1/events/liquidation-events"))["liquidationEvents"][::-1]
    assert (await paper.account()).equity > 0
    assert await paper.position(1) < 1
    assert await paper.now() - first["timestamp"] > 10 * DAY


async def test_a_stop_loss_fires_before_the_rate_reaches_liquidation(paper, client):
    await lever(paper, "long")
    stop = {"marketId": 1, "type": "stop_loss", "stopApr": 0.075}
    await client.call("place_stop_order", stop | {"mode": "execute"})

    await paper.move_rate(1, "0.03")

    assert (await paper.position(1), await taken(paper)) == (0, [])


async def test_the_largest_position_goes_first(paper):
    await paper.owner.order(4, "long", "2")
    await lever(paper, "long")

    await pass_liquidation_rate(paper)

    assert await paper.position(1) < 10
    assert await paper.position(4) == 2


async def test_a_small_isolated_account_is_closed_whole_and_cross_margin_is_spared(paper):
    await paper.owner.deposit(USDT, "12.5", 6)
    await paper.owner.order(6, "long", "800")
    cross = await paper.cash(USDT)

    await paper.move_rate(6, "0.04")

    assert await taken(paper) == [800]
    assert await paper.cash(USDT) == cross
    assert await paper.cash(USDT, 6) >= 0


async def test_a_healthy_account_is_left_alone(paper):
    await lever(paper, "long")
    await paper.move_rate(1, "0.074")
    await paper.set_funding(1, "0.08")

    await paper.advance(days=1)

    assert WAD < (await paper.account()).health < 2 * WAD
    assert await paper.position(1) == 10


async def test_a_paused_market_is_liquidated_once_it_reopens(sandbox):
    await lever(sandbox, "long")
    await pass_liquidation_rate(sandbox)
    await sandbox.set_status(1, MarketStatus.PAUSED)
    sandbox.running.automatic = True

    await sandbox.advance(hours=9)
    assert await sandbox.position(1) == 10
    await sandbox.set_status(1, MarketStatus.GOOD)
    await sandbox.advance()

    assert await sandbox.position(1) < 10
    assert (await sandbox.account()).health / WAD == pytest.approx(1.2, abs=1e-6)


async def test_a_paper_account_is_liquidated_for_the_weeks_that_it_was_closed(tmp_path):
    folder = Folder(tmp_path)
    async with reopen(folder) as opened, run_sandbox(opened, 1000) as running:
        await running.owner.deposit(WETH, "0.1")
        await Trader(opened.ctx, OWNER).order(1, "long", "10")
        await running.set_funding(1, "-0.2")
        await Saver(folder, opened).save()
    later = time.time() + 25 * DAY

    with mock.patch("boros_mcp.sandbox.saving.time", time=lambda: later):
        async with reopen(folder) as opened:
            account = await Trader(opened.ctx, OWNER).account(WETH)

    assert account.position(1).size < WAD
    assert account.equity > 0
