import json
import random
from pathlib import Path

import pytest

from boros_mcp.protocol.amm import Amm
from boros_mcp.protocol.ids import Side, TimeInForce, Trade, pack_account
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import WAD
from boros_mcp.strategies import arbitrage
from boros_mcp.strategies.arbitrage import Arbitrage, OutsideCosts
from boros_mcp.strategies.markets import read_markets
from tests.support import reference
from tests.support.reference import wad

GROUPS = json.loads((Path(__file__).parents[1] / "protocol/vectors.json").read_text())["groups"]


def recorded_pool(given):
    state = {name: int(value) for name, value in given["state"].items()}
    rate = 1 if given["isPositive"] else -1
    return Amm.from_reads([state, rate, int(given.get("feeRate", 0)), 10**40, -(10**40)])


@pytest.mark.parametrize(
    "row", [r for g in ("ammSwap", "ammQuote") for r in GROUPS[g]["rows"] if "cost" in r["out"]]
)
def test_a_pools_cost_matches_the_contracts(row):
    cost = recorded_pool(row["in"]).cost(int(row["in"]["size"]))
    assert cost == pytest.approx(int(row["out"]["cost"]), rel=1e-12, abs=10**6)


def test_a_pools_depth_matches_the_contracts():
    checked = 0
    for row in GROUPS["ammSizeToRate"]["rows"]:
        given, size = row["in"], int(row["out"]["size"])
        pool, rate, limits = recorded_pool(given), int(given["targetRate"]), given["state"]
        if size and int(limits["minAbsRate"]) < rate * pool.sign < int(limits["maxAbsRate"]):
            assert pool.size_until(Side.of(size), rate) == pytest.approx(abs(size), rel=1e-11)
            assert pool.size_until(Side.of(-size), rate) == 0
            checked += 1
    assert checked >= 3


@pytest.mark.parametrize("market_id", [1, 3, 7])
async def test_a_quote_is_what_the_router_fills(client, sandbox, market_id):
    app, draw = await client.backend.app(), random.Random(market_id)
    listing, assets = (
        await app.venue.directory.market(market_id),
        await app.venue.directory.collaterals(),
    )
    await sandbox.owner.deposit(listing.token_id, 100 if listing.token_id == 2 else 100_000)
    (market,) = await read_markets(app.venue.chain, [listing], assets)
    for side in [*Side] * 6:
        quote = market.quote(side, int(market.depth(side) * draw.random() ** 3))
        tick = limit_tick(quote.worst, side.opposite, listing.tick_step)
        order = (True, market_id, listing.amm_id or 0, side, TimeInForce.FOK, quote.size, tick)
        request = (order, True, 0, False, 0, False, side.sign * WAD)
        account = pack_account(sandbox.owner.address)

        matched, fee, _ = await sandbox.read(
            sandbox.contracts.router("placeSingleOrder", request, account=account)
        )

        assert quote.complete
        assert Trade.unpack(matched).rate == pytest.approx(quote.rate, rel=1e-9)
        assert fee == pytest.approx(market.state.fee(quote.size, quote.fee_rate), rel=1e-9)


def test_depth_beyond_the_maximum_deviation_is_not_used():
    market = reference.quoted(asks=[(0.071, 10), (0.082, 10), (0.0821, 1000)], bids=[])
    quote = market.quote(Side.LONG, wad(100))
    assert (quote.size, quote.rate, quote.worst) == (wad(20), wad(0.0765), wad(0.082))
    assert not quote.complete
    assert market.depth(Side.LONG) == wad(20)
    assert market.quote(Side.SHORT, WAD).size == 0


def test_the_largest_paying_size_is_where_profit_ends():
    dear = reference.quoted(0.09, bids=[(0.09, 100), (0.079, 10_000)])
    cheap = reference.quoted(0.07, market_id=2)
    outside = OutsideCosts(wad(0.0004), 0, None, wad(0.01))

    best, largest = arbitrage.price([dear, cheap], wad(1000), outside).paying_sizes()

    assert best == pytest.approx(wad(100), rel=2e-3)
    assert Arbitrage([dear, cheap], Side.SHORT, largest, outside).net_usd > 0
    assert Arbitrage([dear, cheap], Side.SHORT, largest * 1001 // 1000, outside).net_usd < 0
