"""A signature covers what its page showed, and nothing else."""

import json

import pytest

from boros_mcp.protocol.errors import BorosError
from boros_mcp.risk.breaches import Breach
from boros_mcp.risk.waivers import covers
from boros_mcp.sandbox.owner import complete_link, visit
from tests.support.browser import _chromium, _wallet_host, browser  # noqa: F401
from tests.support.trading import market, preview_id
from tests.wallet.conftest import plain, wallet  # noqa: F401
from tests.wallet.helpers import WETH, done, limit, opened, succeeded

CHANGED = "changed since this page showed"


@pytest.fixture
def open_page(plain, browser, wallet):  # noqa: F811
    async def open_page(tool, arguments=None):
        return await opened(plain, browser, wallet, tool, arguments)

    open_page.client, open_page.wallet = plain, wallet
    return open_page


async def test_an_approval_waives_no_breach_that_its_page_did_not_show(open_page, sandbox):
    client = open_page.client
    await client.call("change_limits", {"orderNotional": 1000, "minHealth": 3})
    await client.call("cash_transfer", _isolate("0.2"))
    order = await preview_id(client, "place_order", market("10", marginMode="isolated"))
    started, tab = await open_page("confirm_action", order)
    await tab.shows("Notional per order", "5%")
    await tab.inspect("approve-one")
    await client.call("cash_transfer", _isolate("0.07", "isolated_to_cross"))

    await tab.click("Approve and send")

    await tab.shows(CHANGED, "Least health")
    assert await sandbox.position(1) == 0
    await tab.inspect("approve-one-changed")
    await tab.click("Approve and send")
    await tab.shows("Approved and done")
    assert await sandbox.position(1) == 10
    signed = [json.loads(each[1]) for each in open_page.wallet.asked("eth_signTypedData_v4")]
    assert [len(each["message"]["beyondLimits"]) for each in signed] == [1, 2]
    assert len((await succeeded(client, started))["breaches"]) == 2


def _isolate(amount, direction="cross_to_isolated"):
    return {"marketId": 1, "direction": direction, "humanAmount": amount, "mode": "execute"}


@pytest.mark.parametrize(("price", "runs"), [(2600, True), (2700, False)])
async def test_a_breach_may_drift_only_a_little(client, sandbox, price, runs):
    await client.call("change_limits", {"orderNotional": 1000})
    order = await preview_id(client, "place_order", market("1"))
    started = await client.call("confirm_action", order)
    sandbox.api.lie_about("/v1/assets", {"tokenId": WETH}, {"usdPrice": str(price)})
    (await client.backend.app()).venue.directory._assets._kept.clear()

    if runs:
        await complete_link(started["url"])
    else:
        with pytest.raises(BorosError, match=CHANGED):
            await complete_link(started["url"])

    assert await sandbox.position(1) == int(runs)


@pytest.mark.parametrize(
    ("shown", "now", "covered"),
    [
        ({"needed": "$1,000", "over": "$10"}, {"needed": "$1,050", "over": "$60"}, True),
        ({"needed": "$1,000", "over": "$10"}, {"needed": "$1,000", "over": "$1,000"}, False),
        ({"needed": "$1,000", "over": "$900"}, {"needed": "$2,000", "over": "$5"}, False),
        ({"needed": "3%", "over": "1%"}, {"needed": "2.5%", "over": "0.5%"}, True),
        ({"value": "2", "least": "3"}, {"value": "1.9", "least": "3"}, True),
        ({"value": "2", "least": "3"}, {"value": "1.8", "least": "3"}, False),
        ({"value": "2", "least": "3"}, {"value": "2", "least": "5"}, False),
        ({}, {"message": "Another token has no price."}, False),
        ({}, {}, True),
    ],
)
def test_what_a_shown_breach_covers(shown, now, covered):
    shown, now = (Breach(**{"limit": "a", "message": "", **each}) for each in (shown, now))

    assert covers([shown], [now]) is covered
    assert not covers([shown], [now.model_copy(update={"limit": "b"})])


async def test_a_link_for_one_limit_changes_no_other(open_page):
    client = open_page.client
    _, tab = await open_page("change_limits", {"orderNotional": 250_000})
    await tab.shows("$100,000", "$250,000")
    await client.call("change_limits", {"dailyNotional": 0, "dailyMargin": 0, "markets": [1]})

    await tab.click("Sign the limits")

    await tab.shows(CHANGED, "Notional in 24 hours: now $0")
    assert not open_page.wallet.asked("eth_signTypedData_v4")
    await tab.inspect("limits-changed-meanwhile")
    await tab.click("Sign the limits")
    await tab.shows("Limits changed")
    figures = [await limit(client, n) for n in ("orderNotional", "dailyNotional", "dailyMargin")]
    assert figures == ["250000", "0", "0"]
    assert (await client.call("get_limits"))["markets"] == [1]


async def test_the_form_keeps_what_was_typed_and_what_was_tightened_meanwhile(open_page):
    client = open_page.client
    _, tab = await open_page("change_limits")
    await tab.fill("Loss of value in 24 hours", "4000")
    await tab.fill("Markets", "1, 4")
    await tab.inspect("limits-form")
    await client.call("change_limits", {"dailyNotional": 0})

    await tab.click("Sign the limits")
    await tab.shows(CHANGED)
    await tab.click("Sign the limits")

    await tab.shows("Limits changed")
    assert [await limit(client, name) for name in ("dailyLoss", "dailyNotional")] == ["4000", "0"]
    assert (await client.call("get_limits"))["markets"] == [1, 4]


async def test_a_renewal_asks_again_after_a_tightening(open_page):
    client = open_page.client
    _, tab = await open_page("setup_agent", {"force": True})
    await tab.shows("Total exposure")
    await tab.inspect("renewal")
    await client.call("change_limits", {"dailyNotional": 0})

    await tab.click("Approve the agent")
    await tab.shows(CHANGED)
    await tab.click("Approve the agent")

    await tab.shows("Agent approved")
    assert await limit(client, "dailyNotional") == "0"


@pytest.mark.parametrize("raised", [False, True])
async def test_a_renewal_keeps_a_tightening_made_while_the_wallet_was_open(client, raised):
    if raised:
        await done(client, "change_limits", {"dailyCost": 900})
    started = await client.call("setup_agent", {"force": True})
    async with visit(started["url"]) as page:
        request = await page.next()
        await client.call("change_limits", {"dailyNotional": 0, "markets": [1]})
        await page.answer(await page.ask_wallet(request))
    await succeeded(client, started)

    assert await limit(client, "dailyNotional") == "0"
    assert await limit(client, "dailyCost") == ("900" if raised else "500")
    assert (await client.call("get_limits"))["markets"] == [1]


async def test_a_limit_that_stays_behind_a_raised_one_is_pointed_out(client):
    reply = await client.envelope("change_limits", {"dailyNotional": 2_000_000})

    async with visit(reply["data"]["url"]) as page:
        shown = (await page.state())["parts"]["summary"]

    note = "“Total exposure” is $1,000,000"
    assert note in shown and any(note in warning for warning in reply["warnings"])
