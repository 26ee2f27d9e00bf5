"""The default world, and the owner's control of time and rates."""

import asyncio
from decimal import Decimal

import pytest

from boros_mcp.protocol.abi import AMM
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import FIndex
from boros_mcp.protocol.units import DAY, POINT, WAD, YEAR, to_raw
from boros_mcp.sandbox.anvil import run_anvil
from boros_mcp.sandbox.default_world import USDT, WETH, Blueprint, deploy_world, history_start
from boros_mcp.sandbox.opening import forked_chain
from boros_mcp.venue.rpc import Rpc
from tests.support.harness import copied_chain


async def test_the_world_has_every_kind_of_market(sandbox):
    world = sandbox.world
    markets = list(world.markets.values())
    states = (await sandbox.chain.snapshot(world.markets, depth=50)).markets

    assert sandbox.network.chain_id != 42161
    assert {t.token_id: (t.symbol, t.decimals) for t in world.tokens.values()} == {
        1: ("WBTC", 8),
        2: ("WETH", 18),
        3: ("USDT0", 6),
    }
    assert {m.token_id for m in markets} == {1, 2, 3}
    assert {m.venue for m in markets} == {
        *("Binance", "Bybit", "Gate", "HL-GATE", "Hyperliquid", "KuCoin", "OKX")
    }
    assert {m.period for m in markets} == {3600, 28_800}
    assert len({m.maturity for m in markets if m.feed == "ETHUSDT"}) == 2
    assert [m.market_id for m in markets if m.is_isolated_only] == [6]
    pools = {m.amm.amm_id: m.amm.is_positive for m in markets if m.amm}
    assert pools == {30: True, 70: False, 90: True, 100: True}
    listed = (await sandbox.get("/v1/markets"))["results"]
    assert {row["config"]["maxOpenOrders"] for row in listed} == {80}
    assert [i for i, state in states.items() if state.mark < 0] == [7]
    for state in (states[market_id] for market_id in range(1, 10)):
        assert state.bids[0].rate < state.mark < state.asks[0].rate
        for side in (state.bids, state.asks):
            assert sum(lv.size for lv in side) / WAD * world.token_price(state.token_id) > 900_000


async def test_rows_have_the_shape_of_those_of_october_2026(sandbox):
    rows = {row["marketId"]: row for row in (await sandbox.get("/v1/markets"))["results"]}
    first, second, spread, pooled = (rows[market_id] for market_id in (3, 8, 9, 10))

    assert [i for i, row in rows.items() if row["metadata"]["isSpreadMarket"]] == [9]
    assert [row["metadata"]["name"] for row in (first, second, spread)] == [
        *("ETHUSDC", "ETHUSDT", "ETH Spread")
    ]
    assert spread["imData"]["symbol"].startswith("HYPERLIQUID-ETH-GATE-ETHUSDT-")
    assert spread["platform"] == {"name": "HL-GATE", "platformId": "hyperliquid-gate"}
    assert spread["metadata"]["fundingRateSymbol"] == "spread-eth-hl-gate"
    assert len({(r["tokenId"], r["imData"]["maturity"]) for r in (first, second, spread)}) == 1
    for part, fee in (("config", "takerFee"), ("config", "otcFee"), ("extConfig", "settleFeeRate")):
        assert int(spread[part][fee]) == 2 * int(first[part][fee]) == 2 * int(second[part][fee])
    assert (spread["config"]["kIM"], spread["config"]["kMM"]) == (
        *("645161290322580645", "444444444444444444"),
    )
    data = pooled["data"]
    assert (data["bestBid"], "bestAsk" in data, data["dailyVolatility"]) == (0, False, None)
    assert data["midApr"] == data["ammImpliedApr"] == pytest.approx(0.06)


@pytest.mark.parametrize("fixed", [{}, {3: "0.2"}, {8: "0.3"}, {9: "-0.04"}])
async def test_a_spread_pays_the_difference_of_its_outrights(sandbox, fixed):
    async def paid():
        reads = (sandbox.contracts.market(i, "getLatestFIndex") for i in (3, 8, 9))
        return [FIndex.unpack(index).floating for index in await sandbox.chain.read(*reads)]

    await sandbox.settle(9)
    for market_id, apr in fixed.items():
        await sandbox.set_funding(market_id, apr)
    before = await paid()

    await sandbox.settle(9, periods=3)

    first, second, spread = (new - old for new, old in zip(await paid(), before, strict=True))
    assert spread == pytest.approx(first - second, rel=1e-9)
    for market_id, apr in fixed.items():
        assert {3: first, 8: second, 9: spread}[market_id] * 365 / WAD == pytest.approx(float(apr))


async def test_the_book_beside_one_pool_stays_empty(sandbox):
    sandbox.running.automatic = True

    await sandbox.move_rate(10, "0.07")
    await sandbox.advance(hours=9)

    market = await sandbox.market(10)
    pool = await sandbox.read(AMM.call(sandbox.world.markets[10].amm.address, "impliedRate"))
    assert (market.bids, market.asks) == ((), ())
    assert [market.mark, pool] == pytest.approx([to_raw("0.07")] * 2, abs=POINT // 50)


async def test_history_is_on_the_chain(sandbox):
    head = await sandbox.chain.head()
    events = await sandbox.chain.events([sandbox.world.markets[3].address], [], 0, head.number)

    times = [FIndex.unpack(e.args["newIndex"]).time for e in events if e.name == "FIndexUpdated"]
    assert times[-72:] == list(range(times[-1] - 71 * 3600, times[-1] + 1, 3600))
    assert sum(event.name == "MarketOrdersFilled" for event in events) >= 18
    assert not head.is_stale


async def test_ready_means_an_agent_gas_and_collateral(sandbox):
    for token_id in sandbox.world.tokens:
        assert float(await sandbox.cash(token_id)) * sandbox.world.token_price(token_id) >= 20_000
    assert await sandbox.gas_balance() == 20
    assert await sandbox.agent_expiry() > await sandbox.now() + 29 * DAY


@pytest.mark.newcomer
async def test_a_newcomer_has_only_a_wallet(sandbox):
    assert await sandbox.owner.wallet_balance(WETH) == 400
    assert (await sandbox.cash(), await sandbox.gas_balance()) == (0, 0)
    assert await sandbox.agent_expiry() == 0
    assert not sandbox.home.exists()


@pytest.mark.parametrize(("market_id", "period"), [(1, 28_800), (3, 3600)])
async def test_a_long_receives_the_funding_that_was_set(sandbox, market_id, period):
    await sandbox.settle(market_id)
    await sandbox.owner.order(market_id, "long", "4")
    await sandbox.set_funding(market_id, "0.2")
    before = (await sandbox.account()).cash

    await sandbox.settle(market_id, periods=2)

    net_of_fee = 4 * to_raw("0.199") * 2 * period // YEAR
    assert (await sandbox.account()).cash - before == pytest.approx(net_of_fee, abs=20)


async def test_a_long_advance_pays_every_period_and_reaches_maturity(sandbox):
    await sandbox.settle(4)
    await sandbox.owner.order(4, "long", "1")
    await sandbox.set_funding(4, "0.101")
    before, left = (await sandbox.account()).cash, (await sandbox.market(4)).time_to_maturity

    await sandbox.advance(days=29)

    assert (await sandbox.market(4)).time_to_maturity == 0
    assert (await sandbox.account()).cash - before == pytest.approx(
        WAD // 10 * left // YEAR, abs=99
    )
    with pytest.raises(BorosError, match="matured"):
        await sandbox.move_rate(4, "0.1")


@pytest.mark.parametrize(("market_id", "apr"), [(1, "0.05"), (3, "0.2"), (7, "0.02")])
async def test_moving_a_rate_moves_the_mark_and_the_book(sandbox, market_id, apr):
    await sandbox.move_rate(market_id, apr)

    market = await sandbox.market(market_id)
    assert market.mark == pytest.approx(to_raw(apr), abs=POINT // 50)
    assert market.bids[0].rate < market.mark < market.asks[0].rate


async def test_moving_a_rate_fills_orders_on_the_way_and_takes_the_pool_along(sandbox):
    await sandbox.owner.order(3, "short", "2", "0.13")
    await sandbox.owner.order(3, "short", "1", "0.16")

    await sandbox.move_rate(3, "0.15")

    assert await sandbox.position(3) == -2
    assert len(await sandbox.open_orders(3)) == 1
    pool = await sandbox.read(AMM.call(sandbox.world.markets[3].amm.address, "impliedRate"))
    assert pool == pytest.approx(to_raw("0.15"), abs=POINT // 50)


async def test_a_book_that_was_eaten_is_refilled(sandbox):
    await sandbox.owner.order(1, "long", "105")
    assert len((await sandbox.market(1)).asks) == 6

    await sandbox.running.market_makers.refill()

    assert len((await sandbox.market(1)).asks) == 12


async def test_a_withdrawal_is_paid_after_its_cooldown_and_not_before(sandbox):
    before = await sandbox.owner.wallet_balance(USDT)
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", USDT, 1_500_000))

    await sandbox.advance(600)
    assert await sandbox.owner.wallet_balance(USDT) == before
    await sandbox.advance(300)
    assert await sandbox.owner.wallet_balance(USDT) == before + Decimal("1.5")


async def test_left_alone_it_mines_and_settles_after_a_jump_of_the_clock(sandbox):
    sandbox.running.automatic = True
    settled = (await sandbox.market(1)).settled_at
    await sandbox.ctx.rpc.call("evm_increaseTime", 2 * DAY)

    async with asyncio.timeout(30):
        while (await sandbox.market(1)).settled_at < settled + 2 * DAY:  # noqa: ASYNC110
            await asyncio.sleep(0.1)


async def test_a_market_added_later_is_discovered(sandbox):
    (market_id,) = await sandbox.add_markets([Blueprint("Gate", "XRPUSDT", USDT, 9, "0.09")])

    market = sandbox.world.markets[market_id]
    assert (market.venue, market.asset, market.feed) == ("Gate", "XRP", "gate-xrp")
    assert len((await sandbox.market(market_id)).bids) == 12


async def test_a_reorg_undoes_a_trade_under_a_longer_chain(sandbox):
    snapshot = await sandbox.snapshot()
    await sandbox.owner.order(1, "long", "1")
    head = await sandbox.chain.head()

    await sandbox.reorg(snapshot)

    assert await sandbox.position(1) == 0
    assert (await sandbox.chain.head()).number > head.number


async def test_left_alone_it_replaces_a_market_that_has_matured(sandbox):
    sandbox.running.automatic = True

    await sandbox.advance(days=28)
    await sandbox.advance(60)

    old, new = sandbox.world.markets[4], sandbox.world.markets[11]
    assert (len(sandbox.world.markets), new.feed) == (11, old.feed)
    assert new.maturity == old.maturity + 28 * DAY
    assert (await sandbox.market(11)).bids


@pytest.mark.parametrize("steps", [(55, 2, 28), (90,)])
async def test_markets_and_pools_are_replaced_as_they_end(sandbox, steps):
    sandbox.running.automatic = True

    for days in steps:
        now = await sandbox.advance(days=days)

    live = {
        m.symbol.rpartition("-")[0]: m for m in sandbox.world.markets.values() if m.maturity > now
    }
    assert sum(m.maturity > now for m in sandbox.world.markets.values()) == 10
    family = [live[s] for s in ("HYPERLIQUID-ETH", "GATE-ETHUSDT", "HYPERLIQUID-ETH-GATE-ETHUSDT")]
    assert len({market.maturity for market in family}) == 1
    pooled = {name: m for name, m in live.items() if m.amm and m.amm.amm_id == m.market_id * 10}
    assert len(pooled) == 4
    assert not pooled["BYBIT-SOLUSDT"].amm.is_positive
    assert not (await sandbox.market(pooled["KUCOIN-BNBUSDT"].market_id)).bids
    assert (await sandbox.market(family[2].market_id)).bids


async def test_a_chain_with_an_ended_pool_can_be_forked(sandbox):
    await sandbox.advance(days=55)

    async with forked_chain(sandbox.env["ARBITRUM_RPC"], sandbox.network) as fork:
        assert fork.ctx.world.markets == sandbox.world.markets


async def test_another_deployment_is_copied_and_left_as_it_was(http):
    async with run_anvil(timestamp=history_start()) as url:
        source = Rpc(http, url)
        network = await deploy_world(source)
        height = await source.call("eth_blockNumber")

        async with copied_chain(url, network) as copy:
            snapshot = await copy.ctx.chain.snapshot(copy.ctx.world.markets)
            hourly = copy.ctx.world.markets[3].address
            events = await copy.ctx.chain.events([hourly], [], 0, snapshot.head.number)

        assert await source.call("eth_blockNumber") == height
    assert [len(market.asks) for market in snapshot.markets.values()] == [1] * 9 + [0]
    assert not snapshot.head.is_stale
    assert sum(event.name == "FIndexUpdated" for event in events) >= 72
