"""The SDK's own OAuth client and real Chromium, from sign-in to a trade."""

import asyncio
import json
from decimal import Decimal

import pytest
from mcp.client.oauth import BrowserAuth
from playwright.async_api import expect

from boros_mcp.sandbox.actors import OTHER, OWNER, private_key
from tests.server.http.connector import Connector, query_of
from tests.server.http.served import ORDER, envelope, tool_names
from tests.support.browser import REJECTED

SIGN = "eth_signTypedData_v4"


@pytest.fixture
async def sign_in(browser):
    """An SDK client's auth, where `person(tab)` does what the owner would on the page."""
    visits = []

    def sign_in(wallet, person):
        async def visit(url):
            await person(await browser.open(url, wallet))

        async def open_url(url):
            visits.append(asyncio.create_task(visit(url)))
            # Otherwise a step that fails would leave the client waiting for its redirect.
            visits[-1].add_done_callback(lambda v: v.exception() and test.cancel())

        test = asyncio.current_task()
        return BrowserAuth("Pocket assistant", open_url=open_url)

    yield sign_in
    await asyncio.gather(*visits)
    # Chromium asks the SDK's redirect page for an icon, perhaps after its listener has closed.
    for failure in ("404", "ERR_CONNECTION_REFUSED", "ERR_CONNECTION_RESET", "ERR_EMPTY_RESPONSE"):
        browser.excuse(failure)


async def test_the_sdk_client_signs_in_trades_and_deposits(serve, sign_in, browser, sandbox):
    served, wallet = await serve(), await browser.wallet()

    async def owner(tab):
        await tab.shows("Pocket assistant", served.origin)
        await tab.connect()
        await tab.inspect("sign-in")
        await tab.click("Sign in")

    async with served.client(auth=sign_in(wallet, owner)) as client:
        outcome = await client.call("place_order", ORDER | {"mode": "execute"})
        assert outcome["status"] == "succeeded"
        assert await sandbox.position(1) == Decimal("0.5")
        ((_, signed),) = wallet.asked(SIGN)
        assert json.loads(signed)["message"]["client"] == "Pocket assistant"

        before = await sandbox.cash(3)
        link = await client.call("deposit", {"tokenId": 3, "humanAmount": 25, "mode": "execute"})
        assert link["url"].startswith(served.origin)
        tab = await browser.open(link["url"], wallet)
        await tab.connect()
        await tab.click("Deposit")
        await tab.shows("Deposited")
        await tab.page.close()

    assert await sandbox.cash(3) == before + 25


async def test_after_a_rejection_and_a_wrong_wallet_the_owner_allows_only_reading(
    serve,
    sign_in,
    browser,
    sandbox,
):
    served, wallet = await serve(), await browser.wallet(OTHER)

    async def owner(tab):
        await tab.connect()
        wallet.answer(SIGN, REJECTED)
        await tab.click("Sign in")
        await tab.shows("You declined in the wallet.")
        wallet.hooks.clear()
        await tab.click("Sign in")
        await tab.shows("This wallet is not the owner's.")
        browser.excuse("403")
        await wallet.change_account(sandbox.owner.address)
        await tab.page.get_by_label("Also let it trade").uncheck()
        await tab.click("Sign in")

    async with served.client(auth=sign_in(wallet, owner)) as client:
        names = await tool_names(client)

    assert "get_positions" in names
    assert "place_order" not in names


async def test_declining_returns_to_the_client_without_a_code(serve, browser):
    served = await serve()
    connector, back = Connector(served, None), f"{served.origin}/healthz"
    await connector.register(redirect_uris=[back])
    page = (await connector.authorize(redirect_uri=back)).headers["Location"]
    tab = await browser.open(page)

    await tab.click("Decline")

    await tab.page.wait_for_url("**/healthz?*")
    assert query_of(tab.page.url)["error"] == "access_denied"
    assert "code" not in query_of(tab.page.url)
    assert (await served.http.get(page)).status_code == 404
    browser.excuse("404")


async def test_the_sandboxs_wallet_signs_in_and_signs_nothing_else(serve, browser):
    served = await serve()
    connector, back = Connector(served, None), f"{served.origin}/healthz"
    await connector.register(redirect_uris=[back])
    page = (await connector.authorize(redirect_uri=back)).headers["Location"]
    tab = await browser.open(page)
    await tab.shows("Sandbox wallet")
    await tab.inspect("sign-in-sandbox")
    path, own = page.replace("?", "/wallet?"), {"Origin": served.origin}
    for method in (SIGN, "eth_sendTransaction"):
        call = {"method": method, "params": ["0x", "{}"]}
        assert (await served.http.post(path, json=call, headers=own)).status_code == 400

    await tab.click("Sign in")

    await tab.page.wait_for_url("**/healthz?*")
    assert query_of(tab.page.url)["code"]
    browser.excuse("404")


async def test_an_open_dashboard_ends_when_its_client_is_signed_out(serve, browser, cli):
    served = await serve()
    connector = Connector(served, private_key(OWNER))
    await connector.register()
    reply = await served.call("open_dashboard", {}, (await connector.sign_in())["access_token"])
    tab = await browser.open(envelope(reply)["data"]["url"])
    await tab.shows("$150,000.00")

    await cli("serve", "sign-out", "all")
    await tab.page.reload()

    await expect(tab.page.locator("h1")).to_have_text("This link is not open")
    await tab.inspect("link-closed")
    browser.excuse("404")
