"""Real replies, from an earlier generation of Boros's API, at the endpoints that succeeded them."""

import json
from pathlib import Path

import pytest

RECORDED = Path(__file__).parents[3] / "shared/boros/recorded"
pytestmark = pytest.mark.skipif(not RECORDED.exists(), reason="the recordings are absent")


def recorded(name):
    return json.loads((RECORDED / name).read_text())


@pytest.mark.parametrize("name", ["api-2025-05/market-1.json", "api-2025-08/market-2.json"])
async def test_a_market(sandbox, client, name):
    market = recorded(name)
    sandbox.api.rewrite("/v1/markets", lambda _: {"results": [market]})
    listing = await (await client.backend.app()).venue.directory.market(market["marketId"])
    assert (listing.symbol, listing.mark_apr, listing.period, listing.amm_id) == (
        market["imData"]["symbol"],
        market["data"]["markApr"],
        8 * 3600,
        market["extConfig"].get("ammId"),
    )


@pytest.mark.parametrize("name", ["2025-05/market-trades-1", "2025-08/market-trades-2"])
async def test_trades(sandbox, client, name):
    trades = recorded(f"api-{name}.json")
    sandbox.api.rewrite("/v1/markets/trades", lambda _: trades)
    rows = (await client.call("get_market_trades", {"marketId": 1}))["items"]
    assert [row["direction"] for row in rows] == [
        "long" if trade["size"] > 0 else "short" for trade in trades["results"]
    ]


async def test_an_order_book(sandbox, client):
    book = recorded("api-2025-05/order-book-1.json")
    sandbox.api.rewrite("/v1/markets/order-book", lambda truth: truth | book)
    shown = await client.call("get_orderbook", {"marketId": 1, "tickSize": 0.0001})
    # It was recorded at a tenth of this tick size.
    assert [level["apr"] for level in shown["short"]] == [0.905, 0.909, 0.913]
    assert shown["long"][0] == {"apr": 0.896, "size": "0.05872423", "total": "0.05872423"}


async def test_candles(sandbox, client):
    lines = (RECORDED / "archive/ohlcv-1d-100.ndjson").read_text().splitlines()
    names = {
        "periodStartTimestamp": "ts",
        "open": "o",
        "high": "h",
        "low": "l",
        "close": "c",
        "volume": "v",
    }
    candles = [{new: json.loads(line)[old] for old, new in names.items()} for line in lines]
    sandbox.api.rewrite("/v1/markets/ohlcv", lambda _: {"results": candles})
    shown = await client.call("get_market_ohlcv", {"marketId": 1, "timeFrame": "1d"})
    assert shown["summary"]["count"] == len(candles)
    assert shown["summary"]["low"] == round(min(candle["l"] for candle in candles), 6)
