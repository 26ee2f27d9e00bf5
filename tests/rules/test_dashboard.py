from playwright.async_api import expect

from boros_mcp.protocol.units import WAD, to_raw
from tests.rules.kinds import Buyer
from tests.support.browser import _chromium, _wallet_host, browser  # noqa: F401


async def test_the_dashboard_shows_each_rules_progress(client, runner, sandbox, browser):  # noqa: F811
    await client.call("set_alert", {"marketId": 1, "markAbove": 0.12, "note": "<img src=x> Sell"})
    await runner.add(Buyer(size=4 * WAD, bid=to_raw("0.0799")))
    await runner.add(Buyer(size=100 * WAD, market_id=4))
    await runner.run()
    await sandbox.taker.order(1, "short", "1")
    await runner.run()

    tab = await browser.open((await client.call("open_dashboard"))["url"])

    await tab.shows("is 12% or more", "<img src=x> Sell", "1 WETH of at most 4 WETH", "Ends 2")
    await expect(tab.page.locator("#rules li").first).to_contain_text("Paused")
    await expect(tab.page.locator("#rules .hint")).to_contain_text("boros-mcp service install")
    await expect(tab.page.locator("#rules img")).to_have_count(0)
    await tab.inspect("dashboard-rules")
