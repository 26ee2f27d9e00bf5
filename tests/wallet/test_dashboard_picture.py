"""The dashboard in Chromium tells what the tools tell."""

import re

import pytest
from playwright.async_api import expect

from boros_mcp.protocol.units import HOUR
from boros_mcp.sandbox.default_world import USDT
from tests.support.stops import place_stop
from tests.support.trading import limit, market

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.07, "mode": "execute"}


async def dashboard(client, browser):
    tab = await browser.open((await client.call("open_dashboard"))["url"])
    await tab.shows("Net balance")
    return tab


async def text(tab, selector="#board", **having):
    return await tab.page.locator(selector, **having).inner_text()


@pytest.mark.fault("A1", "A4")
async def test_a1_a4_the_dashboard_counts_a_vault_and_shows_health_if_filled(client, browser):
    await client.call("add_liquidity", {"marketId": 7, "humanCash": "2000", "mode": "execute"})
    order = await client.call("place_order", limit("80000", "0.07", market_id=5, mode="simulate"))
    await client.call("confirm_action", {"previewId": order["previewId"]})

    tab = await dashboard(client, browser)

    balance = re.search(r"\$([\d,.]+)", await text(tab, ".tiles > div", has_text="Net balance"))
    assert float(balance[1].replace(",", "")) == pytest.approx(150_000, abs=20)
    assert "BYBIT-SOLUSDT" in await text(tab, "section", has_text="Your share")
    await tab.shows(f"If your orders fill: {int(order['healthIfFilled'])}.")
    await tab.shows(f"the liquidation rate is {order['liquidationAprIfFilled']:.2%}")


@pytest.mark.fault("A6")
async def test_a6_the_dashboard_shows_a_revoked_agents_stop_as_void(client, sandbox, browser):
    await client.call("place_order", market("10"))
    await place_stop(sandbox, client, STOP)
    await sandbox.owner.revoke_agent(sandbox.agent)

    tab = await dashboard(client, browser)

    assert "Void" in await text(tab, "tr", has_text="Stop-loss")
    await tab.shows("will never fire", "Place it again")


@pytest.mark.fault("A10")
async def test_a10_the_dashboard_says_unknown_while_the_api_is_down(client, sandbox, browser):
    await client.call("place_order", market("10"))
    await place_stop(sandbox, client, STOP)
    sandbox.api.fail()

    tab = await dashboard(client, browser)

    assert "No order is open" not in await text(tab)
    assert "Unknown" in await text(tab, "tr", has_text="Stop-loss")
    await tab.inspect("dashboard-api-down")


@pytest.mark.fault("A10")
async def test_a10_the_dashboard_tries_again_after_a_dropped_request(client, browser):
    tab = await dashboard(client, browser)
    await tab.page.clock.install()
    await tab.page.route("**/content", lambda route: route.abort(), times=1)
    await tab.page.reload()
    await tab.shows("This page is out of date")
    browser.excuse("ERR_FAILED")

    await tab.page.clock.fast_forward(16_000)

    await tab.shows("Net balance")
    await expect(tab.page.locator("#problem")).to_be_empty()


@pytest.mark.fault("A11")
async def test_a11_the_dashboard_says_what_needs_attention_and_what_to_do(client, sandbox, browser):
    await client.call("add_liquidity", {"marketId": 7, "humanCash": "2000", "mode": "execute"})
    await client.call("place_order", market("30"))
    await place_stop(sandbox, client, STOP)
    await client.call("place_order", limit("10", "0.075"))
    await sandbox.owner.deposit(USDT, 1000, 6)
    await sandbox.owner.order(6, "long", "55000")
    await sandbox.move_rate(6, "0.05")
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 2 * HOUR + 600)

    tab = await dashboard(client, browser)

    for words in ("Add collateral", "expires in 2 hours", "Renew the agent", "2 hours left"):
        assert words in await text(tab)
    await tab.inspect("dashboard-attention")
