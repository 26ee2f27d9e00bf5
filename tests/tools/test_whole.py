"""A program gets all of a series or a list, in as many requests as Boros's limits take."""

import asyncio
import time
from itertools import pairwise
from types import SimpleNamespace

import pytest
from aiohttp import web

from boros_mcp.notices import Asked, collecting
from boros_mcp.protocol.units import DAY, HOUR
from boros_mcp.tools.framework.arguments import parse_arguments
from boros_mcp.tools.framework.definition import load
from boros_mcp.venue import retry
from boros_mcp.venue.api import activity
from boros_mcp.venue.api.budget import RateLimited


@pytest.fixture
async def whole(client):
    app = await client.backend.app()

    async def call(name, **arguments):
        tool = load(name)
        with collecting(Asked(name, arguments), whole=True) as notices:
            result = await tool.handler(app, await parse_arguments(app, tool.params, arguments))
        assert notices.warnings == []
        return result

    return call


def asked(sandbox, path):
    return sum(each.path.endswith(path) for each in sandbox.api.exchanges)


@pytest.mark.parametrize(
    ("tool", "more", "path", "requests"),
    [
        ("get_market_ohlcv", {}, "/ohlcv", 6),
        ("get_market_indicators", {"select": ["u", "udma"]}, "/indicators", 3),
    ],
)
async def test_a_long_series_has_every_bucket_once(sandbox, whole, tool, more, path, requests):
    def traded(reply):
        reply["results"] = [row | {"v": 1} for row in reply["results"]]

    sandbox.api.rewrite("/v1/markets/ohlcv", traded)
    end = int(time.time()) // 300 * 300 - HOUR
    window = {"startTimestamp": end - 1100 * 300, "endTimestamp": end}

    found = await whole(tool, marketId=1, timeFrame="5m", **window, **more)

    times = [row.time.timestamp() for row in found.items]
    assert times == list(range(window["startTimestamp"], end + 1, 300))
    assert (found.summary.count, found.left_out) == (1101, "")
    assert asked(sandbox, path) == requests


async def test_a_series_waits_for_the_next_minute_s_budget(sandbox, client, whole, monkeypatch):
    budget, waited = (await client.backend.app()).venue.api.budget, []

    async def take(units, *, urgent=False):
        if asked(sandbox, "/indicators") and not waited:
            raise RateLimited(42)

    monkeypatch.setattr(budget, "take", take)
    monkeypatch.setattr(
        retry, "asyncio", SimpleNamespace(sleep=lambda s: asyncio.sleep(0, waited.append(s)))
    )
    start = int(time.time()) - 600 * 300
    found = await whole(
        "get_market_indicators", marketId=1, select=["u"], timeFrame="5m", startTimestamp=start
    )
    assert waited == [42]
    assert found.items[0].time.timestamp() <= start


async def test_settlements_come_whole_past_the_cap_of_one_request(sandbox, whole, monkeypatch):
    await sandbox.advance(days=3)
    now = int(time.time())
    window = {"marketIds": [1], "fromTimestamp": now - 4 * DAY, "toTimestamp": now + 9 * DAY}
    at_once = await whole("get_settlement_summary", **window)
    monkeypatch.setattr(activity, "MOST_SETTLEMENTS", 3)

    assert await whole("get_settlement_summary", **window) == at_once
    assert len(at_once.items) >= 9
    assert asked(sandbox, "/settlement-summary") > 4


async def test_liquidations_of_one_second_are_kept_across_pages(sandbox, whole):
    party = {"marketAcc": "0x" + "11" * 26, "prevPositionSize": 2, "postPositionSize": 1}
    event = {"marketId": 1, "size": 1, "rate": 0.1, "tradeRate": 0.1, "violator": party}
    events = [
        event | {"liquidator": party, "timestamp": 1_790_000_000 - n // 7, "txHash": hex(n)}
        for n in range(4100)
    ]

    async def answer(request, _):
        end, limit = int(request.query.get("toTimestamp", 2**32)), int(request.query["limit"])
        page = [each for each in events if each["timestamp"] <= end][:limit]
        return web.json_response({"liquidationEvents": page})

    sandbox.api.intercept("/v1/events/liquidation-events", answer)
    found = await whole("get_liquidation_events")
    assert [row.tx_hash for row in found.items] == [each["txHash"] for each in events]


async def test_the_book_has_every_level_that_boros_sends(sandbox, whole):
    side = {"ia": list(range(45, 0, -1)), "sz": [str(10**18)] * 45}
    sandbox.api.rewrite("/v1/markets/order-book", lambda book: book | {"long": side})
    book = await whole("get_orderbook", marketId=1)
    assert [level.total for level in book.long] == list(range(1, 46))
    assert all(better.apr > worse.apr for better, worse in pairwise(book.long))


@pytest.mark.parametrize(
    ("tool", "arguments", "path", "largest"),
    [
        ("get_market_trades", {"marketId": 1}, "/v1/markets/trades", "2000"),
        ("get_leaderboard", {"tokenId": 2}, "/v1/leaderboard", "1000"),
    ],
)
async def test_a_list_is_read_in_boros_s_largest_pages(
    sandbox, whole, tool, arguments, path, largest
):
    limits = []

    async def noting(request, proceed):
        limits.append(request.query["limit"])
        return await proceed()

    sandbox.api.intercept(path, noting)
    assert (await whole(tool, **arguments)).resume_token is None
    assert limits == [largest]
