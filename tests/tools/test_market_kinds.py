"""Outrights, spreads and unknown kinds, and the shapes of the rows that describe them."""

import pytest

from boros_mcp.sandbox.api.endpoints.archive import packed, quote_row, settlement_row
from boros_mcp.sandbox.default_world import MARKETS
from tests.support.trading import market
from tests.tools.jobs.conftest import confirm
from tests.tools.test_backtest import HOUR, MATURITY, history, write

HL, GATE, SPREAD, POOL_ONLY = 3, 8, 9, 10
ARBITRAGE = {"notionalUsd": 50_000}
# Each is a way for the spread's row to stop saying what it pays.
UNKNOWN_KINDS = [
    {"platform.platformId": "gate-hyperliquid"},
    {"platform.platformId": "hyperliquid-gate-okx"},
    {"metadata.isSpreadMarket": False},
    {"metadata.isSpreadMarket": "calendar"},
    {"imData.symbol": "HYPERLIQUID-ETH-27NOV2026"},
    {"imData.symbol": "HYPERLIQUID-ETH-GATE-BTCUSDT-27NOV2026"},
    {"imData.symbol": "HYPERLIQUID-ETH-BASIS-27NOV2026", "metadata.isSpreadMarket": False},
]


def market_rows(value):
    if isinstance(value, dict):
        if "marketId" in value and value.keys() & {"symbol", "marketSymbol"}:
            yield value
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from market_rows(part)


@pytest.mark.parametrize("market_id", [HL, SPREAD])
async def test_every_row_that_names_a_market_says_whether_it_is_a_spread(client, market_id):
    one = {"marketId": market_id}
    preview = await client.call("place_order", market("2", mode="simulate") | one)
    answers = {"preview": preview, "outcome": await confirm(client, preview)}
    resting = {"side": "long", "size": 1, "limitApr": 0.01, "orderType": "limit"}
    await client.call("place_order", one | resting | {"mode": "execute"})
    for tool, arguments in {
        "get_markets": {},
        "get_orderbook": one,
        "get_market_trades": one,
        "get_market_ohlcv": one,
        "get_market_indicators": one | {"select": ["u"]},
        "get_maker_incentives": one,
        "get_vault_info": one,
        "get_positions": {},
        "get_orders": {},
        "get_portfolio_summary": {},
        "get_transaction_history": one,
        "explain_pnl": {},
        "assess_risk": {},
        "screen_markets": {"limit": 20},
        "quote_ladder": one | {"margin": "0.1 ETH"},
        "backtest": {"marketIds": [market_id], "side": "long", "size": 1},
        "place_stop_order": one | {"type": "stop_loss", "stopApr": 0.012, "mode": "simulate"},
        "add_liquidity": one | {"humanCash": 0.2, "mode": "simulate"},
        "cancel_orders": one | {"cancelAll": True, "mode": "simulate"},
    }.items():
        answers[tool] = await client.call(tool, arguments)

    for name, answer in answers.items():
        labels = {row["marketId"]: row.get("isSpreadMarket") for row in market_rows(answer)}
        assert labels == {id_: id_ == SPREAD for id_ in {*labels, market_id}}, name


@pytest.mark.parametrize(
    ("words", "market_id"),
    [
        ("Hyperliquid ETH", HL),
        ("Hyperliquid ETHUSDC", HL),
        ("Gate ETH", GATE),
        ("ETH spread", SPREAD),
        ("HL-GATE", SPREAD),
        ("Hyperliquid minus Gate", SPREAD),
        ("OKX BTC USDT0", 5),
        ("OKX BTC USDT", 5),
        ("OKX BTC USD₮0", 5),
    ],
)
async def test_words_select_a_spread_only_when_they_ask_for_it(client, sandbox, words, market_id):
    sandbox.api.lie_about("/v1/assets", {"tokenId": 3}, {"symbol": "USD₮0"})
    assert (await client.call("get_orderbook", {"market": words}))["marketId"] == market_id


@pytest.mark.parametrize("words", ["Hyperliquid ETH", "Gate minus Hyperliquid spread"])
async def test_words_never_fall_back_on_a_spread_or_reverse_it(client, sandbox, words):
    def without_outright(reply):
        return reply | {"results": [row for row in reply["results"] if row["marketId"] != HL]}

    sandbox.api.rewrite("/v1/markets", without_outright)
    order = {"market": words, "side": "long", "size": 1, "orderType": "market"}
    (candidate,) = (await client.fail("place_order", order))["details"]["candidates"]
    assert (candidate["marketId"], candidate["isSpreadMarket"]) == (SPREAD, True)


@pytest.mark.parametrize("changes", UNKNOWN_KINDS)
async def test_an_unknown_kind_trades_by_id_and_no_planner_guesses(client, sandbox, changes):
    sandbox.api.lie_about("/v1/markets", {"marketId": SPREAD}, changes)
    position = {"marketId": SPREAD, "side": "long", "size": 1}
    for tool, arguments in {
        "plan_hedge": position,
        "roll_position": position,
        "find_arbitrage": ARBITRAGE | {"marketIds": [1, SPREAD]},
    }.items():
        assert "does not know" in (await client.fail(tool, arguments))["message"]
    for tool, arguments in {"screen_markets": {"limit": 20}, "find_arbitrage": ARBITRAGE}.items():
        answer = await client.call(tool, arguments)
        assert SPREAD not in {row["marketId"] for row in market_rows(answer)}
        assert "Markets [9] are left out: their kind is unknown." in answer["gaps"]
    await client.fail("get_orderbook", {"market": "ETH spread"})

    await client.call("place_order", market("1") | {"marketId": SPREAD})
    assert await sandbox.position(SPREAD) == 1


async def test_a_spread_is_known_without_the_flag(client, sandbox):
    sandbox.api.lie_about("/v1/markets", {}, {"metadata.isSpreadMarket": None})
    rows = (await client.call("get_markets"))["items"]
    assert [row["marketId"] for row in rows if row["isSpreadMarket"]] == [SPREAD]


async def test_zero_is_an_empty_side_for_an_outright_and_a_level_for_a_spread(client, sandbox):
    sandbox.api.lie_about("/v1/markets", {}, {"data.bestBid": 0, "data.midApr": 0})
    asked = {"marketIds": [HL, SPREAD], "include": ["bestBid"]}
    outright, spread = (await client.call("get_markets", asked))["items"]
    ladder = await client.call("quote_ladder", {"marketId": HL, "margin": "0.1 ETH"})
    assert (outright.get("bestBid"), spread["bestBid"]) == (None, 0)
    assert ladder["midApr"] == pytest.approx(0.11, abs=0.001)


async def test_a_candle_at_zero_counts_once_the_market_has_traded(client, sandbox):
    candles = [
        {"ts": 3600 * hour, "v": volume} | dict.fromkeys("ohlc", 0)
        for hour, volume in enumerate([0, 5, 0])
    ]
    sandbox.api.rewrite("/v1/markets/ohlcv", lambda _: {"results": candles})
    assert (await client.call("get_market_ohlcv", {"marketId": SPREAD}))["summary"]["count"] == 2


@pytest.mark.parametrize("daily_range", [None, 0, 8e-7])
async def test_a_pool_with_no_book_and_no_volatility_is_planned_for(client, sandbox, daily_range):
    sandbox.api.lie_about("/v1/markets", {}, {"data.dailyVolatility": daily_range})
    sandbox.api.lie_about("/v1/assets", {"tokenId": 3}, {"symbol": "USD₮0"})
    perp = {"venue": "KuCoin", "coin": "BNB", "side": "short", "size": "80000 USD₮0"}
    plan = await client.call("plan_hedge", perp)
    outcome = await confirm(client, plan)
    (account,) = (await client.call("assess_risk"))["items"]
    assert await sandbox.position(POOL_ONLY) == -80_000
    assert outcome["averageApr"] == pytest.approx(plan["items"][0]["averageApr"], abs=1e-6)
    assert account["positions"][0]["distanceInDailyRanges"] is None


FOLDERS = {
    10: "HYPERLIQUID-BTC",
    11: "HYPERLIQUID-BTC-GATE-BTCUSDT",
    12: "GATE-BTCUSDT",
    13: "HYPERLIQUID-BTC-BASIS",
}


@pytest.mark.parametrize(
    ("asked", "market_ids"),
    [
        ({"markets": "Hyperliquid BTC"}, [10]),
        ({"markets": "Gate"}, [12]),
        ({}, [10, 12]),
        ({"markets": "BTC spread"}, [11]),
        ({"markets": "HL-GATE"}, [11]),
        ({"marketIds": [11, 13]}, [11, 13]),
    ],
)
async def test_a_backtest_tells_kinds_by_folder_name(client, tmp_path, asked, market_ids):
    for market_id, name in FOLDERS.items():
        folder = write(tmp_path, history(2, folder=f"{market_id}-{name}-31OCT2025"))
    position = {"folder": folder, "side": "long", "size": "$1k"}
    rows = (await client.call("backtest", position | asked))["items"]
    assert [row["marketId"] for row in rows] == market_ids


@pytest.mark.parametrize(("market_id", "entry"), [(10, 0.05), (11, 0)])
async def test_a_backtest_enters_at_zero_only_in_a_spread(client, tmp_path, market_id, entry):
    name, start = f"{market_id}-{FOLDERS[market_id]}-31OCT2025", MATURITY - 3 * HOUR
    bids = [quote_row(start + n * HOUR, 0.05) | {"bestBid": bid} for n, bid in enumerate([0, 0.05])]
    paid = [settlement_row(start + n * HOUR + 5, 0.1 * n) for n in range(4)]
    folder = write(tmp_path, packed("settlement", name, paid) | packed("market-data", name, bids))
    asked = {"folder": folder, "marketIds": [market_id], "side": "short", "size": "$1k"}
    (row,) = (await client.call("backtest", asked))["items"]
    assert row["entryApr"] == entry


async def test_a_position_in_a_pool_with_no_book_is_rolled_and_closed(client, sandbox):
    (later,) = await sandbox.add_markets([MARKETS[POOL_ONLY]._replace(days=90)])
    await client.call("place_order", market("5000") | {"marketId": POOL_ONLY})

    await confirm(client, await client.call("roll_position"))
    rolled = await sandbox.position(POOL_ONLY), await sandbox.position(later)
    await confirm(client, await client.call("close_position", {"marketId": later, "side": "long"}))

    assert (rolled, await sandbox.position(later)) == ((0, 5000), 0)
