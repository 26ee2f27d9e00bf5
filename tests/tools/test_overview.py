from decimal import Decimal

import pytest

from boros_mcp.protocol.units import WAD
from tests.support.harness import exact

READS = {
    "get_markets": {"marketIds": [1]},
    "get_assets": {},
    "get_orderbook": {"marketId": 3},
    "get_market_ohlcv": {"marketId": 3},
    "get_market_indicators": {"marketId": 3, "select": ["u"]},
    "get_market_trades": {"marketId": 3},
    "get_strategies": {},
    "get_tvl": {},
    "get_amm_info": {"marketId": 3},
    "get_vault_info": {"marketId": 3},
    "get_amm_user_rewards": {},
    "get_funding_rate_symbols": {},
    "get_settlement_summary": {"fromTimestamp": 1_760_000_000, "toTimestamp": 1_760_000_001},
    "get_liquidation_events": {},
    "get_on_chain_events": {},
    "get_leaderboard": {"tokenId": 2},
    "get_maker_incentives": {"marketId": 3},
}


async def test_the_strategy_is_long_the_cheaper_venue(client, sandbox):
    pair, *others = (await client.call("get_strategies"))["items"]

    low, high = [await sandbox.market(market_id) for market_id in (1, 3)]
    spread = (high.bids[0].rate + high.asks[0].rate - low.bids[0].rate - low.asks[0].rate) / 2
    assert (pair["longMarket"]["marketId"], pair["shortMarket"]["marketId"]) == (1, 3)
    assert [(p["longMarket"]["marketId"], p["shortMarket"]["marketId"]) for p in others] == [
        (8, 3),
        (1, 8),
    ]
    assert pair["impliedAprSpread"] == pytest.approx(spread / WAD, abs=1e-6)


async def test_a_traders_standing_is_the_change_in_their_balance(client, sandbox):
    await sandbox.owner.send(sandbox.owner.enter_call(1))
    before = (await sandbox.account()).equity
    await sandbox.owner.order(1, "long", "3")
    await sandbox.settle(1)

    own = await client.call("get_leaderboard", {"tokenId": 2, "userAddress": sandbox.owner.address})
    ranked = await client.call(
        "get_leaderboard", {"tokenId": 2, "limit": 1, "offset": own["rank"] - 1}
    )
    nobody = await client.call("get_leaderboard", {"tokenId": 2, "userAddress": "0x" + "11" * 20})

    after = (await sandbox.account()).equity
    assert Decimal(own["netBalance"]) == round(exact(after), 8)
    assert float(own["pnl"]) == pytest.approx((after - before) / WAD, abs=1e-8)
    assert (own["tradingVolume"], own["amountSymbol"]) == ("3", "WETH")
    assert [row["root"] for row in ranked["items"]] == [sandbox.owner.address]
    assert (nobody["userInLeaderboard"], "rank" in nobody) == (False, False)
    assert (await client.fail("get_leaderboard", {"tokenId": 9}))["details"]["field"] == "tokenId"


async def test_a_makers_share_is_shown_only_for_a_maker(client, connect, sandbox, tmp_path):
    await sandbox.owner.order(1, "long", "5", "0.0795")
    asked = {"marketId": 1, "maker": sandbox.owner.address}
    bids = (await client.call("get_maker_incentives", asked))["addLiquidityIncentive"]["long"]

    book = await sandbox.market(1)
    lowest = (book.bids[0].rate + book.asks[0].rate) / 2 / WAD - bids["incentiveRange"]
    in_range = exact(sum(level.size for level in book.bids if level.rate / WAD >= lowest))
    assert Decimal(bids["currentInRangeLiquidity"]) == in_range
    assert bids["currentEligibleShare"] == pytest.approx(5 / float(in_range), abs=1e-6)
    own = await client.call("get_maker_incentives", {"marketId": 1})
    assert own["addLiquidityIncentive"]["long"] == bids
    stranger = await connect(BOROS_HOME=tmp_path / "empty")
    anonymous = await stranger.call("get_maker_incentives", {"marketId": 1})
    assert anonymous["makerFeeRebate"] == {"feeShareRate": 0.2}


def with_extra_fields(value):
    if isinstance(value, list):
        return [with_extra_fields(each) for each in value]
    if isinstance(value, dict) and value:
        inner = {k: v if k in ("data", "udma") else with_extra_fields(v) for k, v in value.items()}
        return inner | {"newField": {"x": [1]}}
    return value


@pytest.mark.parametrize("tool", READS)
async def test_an_extra_field_in_a_reply_changes_nothing(client, connect, sandbox, tool):
    honest = await client.call(tool, READS[tool])
    sandbox.api.rewrite("", with_extra_fields)
    extended = await (await connect()).call(tool, READS[tool])
    assert extended.keys() == honest.keys()
    assert "newField" not in str(extended)


@pytest.mark.parametrize("tool", READS)
async def test_a_reply_of_another_shape_is_never_shown_as_empty(client, sandbox, tool):
    sandbox.api.fail("", 200, {"message": "maintenance"})
    assert (await client.fail(tool, READS[tool]))["code"] == "API_UNAVAILABLE"
