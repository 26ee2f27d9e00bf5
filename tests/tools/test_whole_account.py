"""A program gets an account's lists whole, where a model gets a page."""

import pytest

from boros_mcp.notices import Asked, collecting
from boros_mcp.sandbox.default_world import WETH, Blueprint
from boros_mcp.tools.framework.definition import load


@pytest.fixture
async def whole(client):
    app = await client.backend.app()

    async def whole(name, **arguments):
        tool = load(name)
        with collecting(Asked(name, arguments), whole=True):
            return await tool.handler(app, tool.params.model_validate(arguments))

    return whole


async def test_no_market_of_a_large_account_is_left_out(client, sandbox, whole):
    known = set(sandbox.world.markets)
    await sandbox.add_markets(
        [Blueprint("OKX", "ETH", WETH, 30 + n, "0.05", isolated_only=True) for n in range(21)]
    )
    traded = set(sandbox.world.markets) - known
    for market_id in traded:
        await sandbox.owner.deposit(WETH, "0.1", market_id)
        await sandbox.owner.order(market_id, "long", "1")

    for_a_model = await client.envelope("get_transaction_history", {"limit": 50})
    summary, pnl = await whole("get_portfolio_summary"), await whole("explain_pnl")
    fills = await whole("get_transaction_history")
    orders = await whole("get_orders", userAddress=sandbox.maker.address)

    assert "Earlier markets are left out" in " ".join(for_a_model["warnings"])
    for rows in (summary.positions, pnl.by_market, fills.items):
        assert sorted(row.market_id for row in rows) == sorted(traded)
    assert (summary.omitted, pnl.omitted, fills.resume_token) == (None, None, None)
    assert len(orders.items) == orders.total > 500


async def test_fills_are_read_past_the_first_page(sandbox, whole, monkeypatch):
    monkeypatch.setattr("boros_mcp.venue.api.records.ROWS_PER_UNIT", 2)
    for size in "12345":
        await sandbox.owner.order(1, "long", size)

    fills = await whole("get_transaction_history")

    assert [fill.trade_size for fill in fills.items] == [5, 4, 3, 2, 1]
