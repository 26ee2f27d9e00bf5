"""The emergency exit names all that it leaves, and leads the owner out of vaults."""

import re
import shutil
from decimal import Decimal

import pytest
from playwright.async_api import expect

from boros_mcp.protocol.ids import MarketStatus
from tests.support.guard import NOWHERE
from tests.wallet.helpers import ORDER, USDT, WETH, opened, outcome

STOP = {"marketId": 1, "type": "stop_loss", "stopApr": 0.06, "mode": "execute"}


@pytest.fixture
async def invested(plain, sandbox):
    """About $1,000 in each of two vaults, a position with a stop, and a pending withdrawal."""
    for market_id, cash in ((3, "0.4"), (7, "1000")):
        added = {"marketId": market_id, "humanCash": cash, "mode": "execute"}
        await plain.call("add_liquidity", added)
    await plain.call("place_order", ORDER)
    await plain.call("place_stop_order", STOP)
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", USDT, 7 * 10**8))


async def test_the_exit_leads_out_of_vaults(plain, sandbox, browser, wallet, invested):
    started, tab = await opened(plain, browser, wallet, "emergency_exit")
    await tab.shows("Long 1 WETH")
    await tab.inspect("exit-with-vaults")
    await tab.click("Exit everything")
    ended = await outcome(plain, started)

    assert ended.get("error", {}).get("code") == "PARTIAL"
    data = ended["data"]
    vaults = {row["marketId"]: float(row["value"]) for row in data["remainingVaults"]}
    assert vaults == pytest.approx({3: 0.4, 7: 1000}, rel=0.02)
    assert [row["amount"] for row in data["pendingWithdrawals"]] == ["700"]
    assert [(row["stopApr"], row["status"]) for row in data["stopsEnded"]] == [(0.06, "ended")]
    await tab.shows("Money remains in vaults", "The stop-loss at 6%", "700 USDT0")
    await tab.inspect("exit-vaults-remain")

    before = [await sandbox.cash(token) for token in (WETH, USDT)]
    await tab.click("Continue")
    await tab.shows("Back to your cross margin", "After a fee of", "Network fee")
    await tab.inspect("vault-exit")
    await tab.click("Take it out")
    await tab.shows("Out of the vaults", "Next: finish the exit")
    await tab.inspect("vault-exit-done")
    assert await sandbox.cash(WETH) - before[0] > Decimal("0.39")
    assert await sandbox.cash(USDT) - before[1] > 980
    assert (await plain.fail("place_order", ORDER))["code"] == "AGENT_NOT_SETUP"
    one_time = (await sandbox.events("AgentApproved"))[-1].args["agent"]
    assert (await plain.backend.app()).profile.keystore.known_agents() == {one_time}

    await tab.click("Continue")
    await tab.click("Exit everything")
    await tab.shows("You are out", "Still yours on Boros")
    await expect(tab.page.locator("main")).not_to_contain_text(re.compile("vault|stop-loss"))
    await tab.inspect("exit-finished")
    assert one_time != sandbox.agent and await sandbox.agent_expiry(one_time) == 0


async def test_a_position_that_stays_is_said_to_have_lost_its_stop(plain, sandbox, browser, wallet):
    await plain.call("place_order", ORDER)
    await plain.call("place_stop_order", STOP)
    await sandbox.set_status(1, MarketStatus.PAUSED)
    sandbox.api.fail(status=503)
    started, tab = await opened(plain, browser, wallet, "emergency_exit")
    await tab.shows("Not all can be closed just now")

    await tab.click("Exit everything")

    await tab.shows("Some of it remains", "Nothing protects your long", "Its stop order has ended")
    await tab.shows("Boros has paused this market")
    await tab.inspect("exit-stop-dead")
    assert "Its stop order has ended" in (await outcome(plain, started))["warnings"][0]


async def test_vaults_are_named_with_no_key_journal_or_api(
    connect, plain, sandbox, browser, wallet, invested
):
    await connect.close(plain)
    shutil.rmtree(sandbox.home)
    client = await connect(BOROS_SANDBOX_WALLET=None, BOROS_API_URL=NOWHERE)
    started, tab = await opened(client, browser, wallet, "emergency_exit")

    await tab.click("Exit everything")

    await tab.shows("Money remains in vaults", "HYPERLIQUID-ETH", "700 USDT0")
    data = (await outcome(client, started))["data"]
    assert len(data["remainingVaults"]) == 2 and data["stopsEnded"] is None
    await tab.click("Continue")
    await tab.shows("Take your money out of vaults")
    await expect(tab.page.locator(".notice.bad")).to_contain_text("The money stays yours")
    await expect(tab.button("Take it out")).to_be_disabled()
    await tab.inspect("vault-exit-api-down")
