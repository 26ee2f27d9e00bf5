"""The dashboard's realised PnL keeps up with the account."""

from decimal import Decimal

from playwright.async_api import expect

from tests.support.books import by_token
from tests.support.faults.index import freeze_index, thaw_index

NOTHING = "No trade or settlement"
BEHIND = "The account has changed since"


async def realised(client):
    row = by_token(await client.call("explain_pnl"))["WETH"]
    return f"${-2500 * (Decimal(row['totalPnl']) - Decimal(row['unrealisedPnl'])):,.2f}"


async def test_a_reload_shows_the_last_trade_or_says_what_it_lacks(
    client, sandbox, browser, monkeypatch
):
    monkeypatch.setattr("boros_mcp.portfolio.history.ledger.INDEXER_PAUSES", (), raising=False)
    monkeypatch.setattr("boros_mcp.venue.best_effort._PATIENCE_SECONDS", 60)
    tab = await browser.open((await client.call("open_dashboard"))["url"])
    total = tab.page.locator("p.total")
    await tab.shows(NOTHING)

    await sandbox.owner.order(1, "long", "10")
    await tab.page.reload()
    await tab.shows("Long 10")
    await expect(tab.page.get_by_text(NOTHING)).to_have_count(0)
    await expect(total).to_contain_text(first := await realised(client))

    await freeze_index(sandbox.ctx)
    await sandbox.owner.order(1, "short", "4")
    await tab.page.reload()
    await tab.shows("Long 6", BEHIND, first)
    await tab.inspect("dashboard-behind")

    thaw_index(sandbox.ctx)
    await tab.page.reload()
    await expect(total).to_contain_text(await realised(client))
    await expect(tab.page.get_by_text(BEHIND)).to_have_count(0)

    asked = len(sandbox.api.exchanges)
    await tab.page.reload()
    await tab.shows("Long 6")
    assert not [each for each in sandbox.api.exchanges[asked:] if "settlement-e" in each.path]
