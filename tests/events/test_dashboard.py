"""The dashboard's list of events, in Chromium."""

import re

from playwright.async_api import expect

from tests.events.scenes import protected_long, rest_best_bid
from tests.support.harness import exact
from tests.support.trading import close, limit, market


async def test_it_shows_what_happened_and_not_what_was_asked(client, sandbox, browser):
    best = (await sandbox.market(5)).asks[0]
    apr = f"{exact(best.rate) + exact(10**12):.8f}"
    ioc = await client.call(
        "place_order", limit("90000", apr, market_id=5, timeInForce="IOC", includeAmm=False)
    )
    filled = int(await sandbox.position(5))
    assert 0 < filled < 90_000, ioc
    await protected_long(client, sandbox)
    await sandbox.move_rate(1, "0.0699")
    await rest_best_bid(client, sandbox, "4", market_id=3)
    await sandbox.taker.order(3, "short", "1")
    await client.call("close_position", close(market_id=5))
    await client.fail("place_order", market("5000"))

    tab = await browser.open((await client.call("open_dashboard"))["url"])

    rate_and_fee = r" in \S+ at \d+\.\d\d%\. "
    for row in (
        rf"Opened a long of {filled:,}\S* USDT0{rate_and_fee}The order was for 90,000 USDT0\. Fee ",
        rf"A stop-loss fired\. Closed the long of 10 WETH{rate_and_fee}Fee .* realised PnL -0\.",
        rf"A resting order filled\. Opened a long of 1 WETH{rate_and_fee}Fee 0 WETH",
        rf"Closed the long of {filled:,}\S* USDT0{rate_and_fee}Fee .* realised PnL -",
        "A call of place_order was refused",
    ):
        await expect(tab.page.locator(".activity li", has_text=re.compile(row))).to_have_count(1)
    await tab.inspect("dashboard-events")

    for step in range(8):
        await sandbox.owner.order(1, "short", f"0.1{step}")
    await tab.page.reload()
    await tab.shows("Added 0.17 WETH to the short")
    await tab.click("Older")
    await tab.shows("Page 2", "The order was for 90,000 USDT0")
    await tab.inspect("dashboard-events-older")
    await tab.click("Newer")
    await tab.shows("Added 0.17 WETH to the short")
