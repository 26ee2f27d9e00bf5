"""What a guarded account's owner is told of the limits that bind, and of money outside it."""

import re
from decimal import Decimal

import pytest
from playwright.async_api import expect

from tests.wallet.helpers import ORDER, USDT, WETH, done, opened

pytestmark = pytest.mark.newcomer
GUARDED = {"guarded": True, "marketIds": [1]}
DEPOSIT = {"tokenId": WETH, "humanAmount": 5, "mode": "execute"}
STRAY = {"tokenId": USDT, "humanAmount": 5000, "mode": "execute"}


async def elsewhere(client) -> list[tuple[str, str]]:
    status, summary = await client.call("agent_status"), await client.call("get_portfolio_summary")
    assert status.get("fundsElsewhere") == summary.get("fundsElsewhere")
    return [(row["where"], row["amount"]) for row in status.get("fundsElsewhere", ())]


async def test_all_of_a_deposit_made_with_no_agent_can_be_withdrawn(client):
    everything = {"tokenId": USDT, "all": True}
    with pytest.raises(Exception, match="No USDT0 is free"):
        await done(client, "withdraw", everything)
    await done(client, "deposit", STRAY)

    requested = await done(client, "withdraw", everything)

    assert (requested["humanAmount"], requested["pendingWithdrawal"]) == ("5000", "5000")


async def test_funds_in_the_wallets_own_account_are_shown_and_reached(client):
    wallet = (await done(client, "deposit", STRAY))["userAddress"]
    await done(client, "setup_agent", GUARDED)
    assert await elsewhere(client) == [("wallets_own_account", "5000")]
    assert f"userAddress {wallet}" in (await client.call("agent_status"))["message"]
    named = {"tokenId": USDT, "userAddress": wallet}

    await done(client, "withdraw", named | {"all": True})
    assert await elsewhere(client) == []

    assert (await done(client, "cancel_withdraw", named))["cancelledAmount"] == "5000"


async def test_money_paid_to_the_safe_is_shown_and_dust_is_no_collateral(client, sandbox):
    await done(client, "setup_agent", GUARDED)
    await done(client, "deposit", DEPOSIT)
    await done(client, "revoke_agent")
    requested = await done(client, "withdraw", {"tokenId": WETH, "humanAmount": "4.999998"})
    await sandbox.advance(requested["cooldownSeconds"] + 1)

    status = await client.call("agent_status")

    assert await elsewhere(client) == [("safe", "4.999998")] and "fromSafe" in status["message"]
    _, collateral, gas, _ = status["checklist"]
    assert collateral["ok"] is False and "no hot key" in gas["detail"]

    await done(client, "withdraw", {"all": True, "fromSafe": True})

    told = " ".join(row["text"] for row in (await client.call("get_events"))["items"])
    assert "to your wallet: 4.999998 WETH" in told and "has reached the Safe." in told


async def test_get_limits_leads_with_what_the_chain_allows(client):
    made = await done(client, "setup_agent", GUARDED)

    limits = await client.call("get_limits")

    assert list(limits)[:2] == ["message", "onChain"] and limits["markets"] == [1]
    assert limits["worstDailyCost"] == limits["onChain"]["stolenKeyDayUsd"]
    for name in ("stolenKeyDayUsd", "stolenKeyTotalUsd"):
        assert abs(Decimal(limits["onChain"][name]) - Decimal(made[name])) <= 2


async def test_a_looser_limit_leads_on_to_a_larger_cap(client):
    made = await done(client, "setup_agent", GUARDED)
    await done(client, "deposit", DEPOSIT)
    large = ORDER | {"size": "$50k"}
    assert "capUsd" in (await client.fail("place_order", large))["hint"]
    said = (await client.envelope("change_limits", {"orderNotional": 150_000}))["warnings"]
    assert any("a position of $5,000" in each and "capUsd" in each for each in said)

    raised = await done(client, "setup_agent", {"capUsd": 50_000})

    assert raised["expiryDate"] == made["expiryDate"]
    assert (await client.call("place_order", large))["status"] == "succeeded"
    assert (await client.fail("setup_agent", {"capUsd": 0}))["code"] == "INVALID_PARAMS"


async def test_the_page_says_that_the_assistant_chose_the_size(client, plain, browser, metamask):
    await done(client, "setup_agent", GUARDED)

    _, tab = await opened(plain, browser, metamask, "change_limits", {"orderNotional": 150_000})
    await tab.shows("The guard on the chain still allows only", "Whatever you sign here")
    await tab.inspect("guard-still-binds")
    _, tab = await opened(plain, browser, metamask, "setup_agent", {"capUsd": 50_000})
    await tab.shows("Your assistant proposed these sizes")
    changes = tab.page.locator("section", has_text="What is proposed").locator(".row")
    await expect(changes).to_have_text([re.compile("2 WETH.*20 WETH", re.S)] * 2)
    await tab.inspect("guard-proposed-cap")
