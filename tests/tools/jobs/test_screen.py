import base64
import sys
from decimal import Decimal

import pytest

from boros_mcp.protocol.ids import MarketStatus
from boros_mcp.sandbox.default_world import USDT, Blueprint
from tests.tools.jobs.conftest import picture


def fix_means(sandbox, week, month):
    def lie(reply):
        for row in reply["results"]:
            row["udma"] = {"7": week, "30": month}

    sandbox.api.rewrite("/v1/indicators", lie)


async def test_the_edge_is_net_of_the_fill_and_both_fees(client, sandbox):
    fix_means(sandbox, 0.12, 0.10)
    first, second, *_ = (await sandbox.market(4)).asks  # 5 and 10 ETH.
    ask = (first.rate + 2 * second.rate) / 3e18

    data = await client.call("screen_markets", {"notionalUsd": "$37,500", "coin": "eth"})

    top, last = data["items"][1], data["items"][-1]  # The spread, at 2.5%, leads.
    assert (top["marketId"], top["side"], last["marketId"], last["side"]) == (4, "long", 3, "long")
    assert top["askApr"] == pytest.approx(ask, abs=1e-6)
    assert top["edge7dApr"] == pytest.approx(0.12 - ask - 0.0015, abs=1e-6)
    assert top["edge30dApr"] == pytest.approx(0.10 - ask - 0.0015, abs=1e-6)
    years = (await sandbox.market(4)).time_to_maturity / 31_536_000
    assert float(top["profitUsd"]) == pytest.approx(
        top["edge30dApr"] * 37_500 * years - 0.1, abs=0.02
    )
    assert "long the spread HYPERLIQUID-ETH-GATE-ETHUSDT" in data["decision"]


async def test_a_thin_book_is_priced_for_what_it_holds(client, sandbox):
    fix_means(sandbox, 0.2, 0.2)
    await sandbox.maker.cancel_all(4)
    await sandbox.maker.order(4, "short", 2, "0.0705")
    await sandbox.maker.order(4, "short", 500, "0.09")  # Too far from the mark to fill.

    data = await client.call("screen_markets", {"venue": "binance", "collateral": "ETH"})

    assert [row["marketId"] for row in data["items"]] == [1, 4]
    thin = data["items"][1]
    assert (thin["fillsUsd"], thin["depthUsd"], thin["bidApr"]) == ("5000", "5000", None)


async def test_missing_history_is_named_and_never_taken_as_zero(client, sandbox):
    sandbox.api.fail("/v1/indicators", 404)
    data = await client.call("screen_markets", {"coin": "SOL"})
    (row,) = data["items"]
    assert row["mean7dApr"] is None
    assert "side" not in row
    assert "markets [7]" in data["gaps"][0]


async def test_a_closed_market_is_shown_last_and_not_recommended(client, sandbox):
    fix_means(sandbox, 0.2, 0.2)
    await sandbox.set_status(4, MarketStatus.CLOSE_ONLY)
    last = (await client.call("screen_markets", {"coin": "ETH"}))["items"][-1]
    assert (last["marketId"], last["status"], last.get("side")) == (4, "close-only", None)


async def test_an_unknown_coin_is_answered_with_those_listed(client):
    error = await client.fail("screen_markets", {"coin": "DOGE"})
    assert error["details"]["listed"]["ETH"] == ["Binance", "Gate", "Hyperliquid"]


async def test_forty_markets_take_at_most_three_round_trips(sandbox, connect, proxy):
    await sandbox.add_markets(
        [Blueprint("Gate", f"C{n}XUSDT", USDT, 30, "0.09") for n in range(33)]
    )
    proxy.delay = 0.3  # So that requests sent together overlap even on a busy machine.
    client = await connect(**proxy.env)
    await client.backend.app()
    proxy.reset()

    data = await client.call("screen_markets", {"notionalUsd": 50_000, "limit": 40})

    assert len(data["items"]) == 40
    assert all(Decimal(row["depthUsd"]) > 50_000 for row in data["items"])
    assert proxy.round_trips <= 3
    assert proxy.compute_units <= 80


async def test_the_term_structure_comes_as_an_image(client):
    image = await picture(client, "screen_markets", {})
    assert base64.b64decode(image.data).startswith(b"\x89PNG")


async def test_without_matplotlib_the_figures_still_come(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    envelope = await client.envelope("screen_markets", {"chart": True})
    assert len(envelope["data"]["items"]) == 8
    assert "boros-mcp[analysis]" in envelope["warnings"][0]
