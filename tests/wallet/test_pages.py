"""Every page in real Chromium, to a state that is checked on the chain."""

from decimal import Decimal

import pytest
from playwright.async_api import expect

from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.ids import MarketStatus
from boros_mcp.protocol.units import DAY
from tests.support.guard import NOWHERE
from tests.wallet.helpers import (
    DEPOSIT,
    ORDER,
    RESTING,
    USDT,
    WETH,
    limit,
    opened,
    outcome,
    succeeded,
)

PASSWORD = "correct horse battery"


@pytest.mark.newcomer
async def test_the_main_job_from_nothing_on_one_guided_tab(connect, sandbox, browser, wallet):
    client = await connect(BOROS_SANDBOX_WALLET=None, BOROS_KEY_PASSWORD=None)
    started = await client.call("setup_agent")
    tab = await browser.open(started["url"], wallet)
    await tab.shows("It cannot withdraw", "Sandbox (chain")
    await tab.inspect("setup-unconnected")
    await tab.connect()
    await tab.fill("The approval lasts", "7")
    await tab.fill("Notional per order", "20000")
    await tab.click("Approve the agent")
    await tab.shows("“Password” needs at least 8 characters")
    await tab.inspect("setup-password-missing")
    await tab.fill("Password", PASSWORD)
    await tab.fill("Password again", PASSWORD)
    await tab.click("Approve the agent")
    await tab.shows("Agent approved", "Next: deposit")
    await tab.inspect("setup-done")

    agent = (await succeeded(client, started))["agentAddress"]
    assert len(wallet.asked("eth_signTypedData_v4")) == 1 and not wallet.asked()
    assert await sandbox.agent_expiry(agent) == pytest.approx(
        await sandbox.now() + 7 * DAY, abs=300
    )
    assert await limit(client, "orderNotional") == "20000"

    await tab.page.get_by_label("Token").select_option(str(WETH))
    await tab.fill("Amount", "2")
    await tab.click("Continue")
    await tab.shows("Deposit to Boros", "2 WETH", "about $5,000")
    await tab.inspect("deposit-guided")
    await tab.click("Deposit")
    await tab.shows("Deposited", "Next: add gas")
    await tab.inspect("deposit-guided-done")
    await tab.click("Continue")
    await tab.shows("about $5", "cannot be withdrawn")
    await tab.inspect("gas")
    await tab.click("Pay")
    await tab.shows("Next: your first trade")
    await tab.inspect("gas-done")
    assert await sandbox.cash(WETH) == 2
    assert await sandbox.gas_balance() == pytest.approx(5, abs=0.01)

    await client.call("place_order", ORDER)
    assert await sandbox.position(1) == 1
    await client.call("close_position", {"marketId": 1, "side": "long", "mode": "execute"})
    assert await sandbox.position(1) == 0

    before = await sandbox.owner.wallet_balance(WETH)
    started, tab = await opened(
        client, browser, wallet, "withdraw", {"tokenId": WETH, "humanAmount": 1.9}
    )
    await tab.shows("The waiting time is")
    await tab.inspect("withdraw")
    await tab.click("Request withdrawal")
    await tab.shows("Withdrawal requested")
    await tab.inspect("withdraw-done")
    await sandbox.advance((await succeeded(client, started))["cooldownSeconds"] + 60)
    assert await sandbox.owner.wallet_balance(WETH) == before + Decimal("1.9")

    started, tab = await opened(client, browser, wallet, "revoke_agent")
    await tab.inspect("revoke")
    await tab.click("Revoke")
    await tab.shows("The agent can no longer act for you")
    await tab.inspect("revoke-done")
    assert await sandbox.agent_expiry(agent) == 0


@pytest.mark.fault("F27", "F29")
async def test_a_deposit_by_keyboard_allows_the_exact_amount(plain, sandbox, browser, wallet):
    tab = await browser.open((await plain.call("deposit", DEPOSIT))["url"], wallet)
    await tab.shows("20 WETH", "21.5 WETH")
    await tab.page.reload()
    await tab.shows("21.5 WETH")
    for name in ("Test wallet", "Deposit"):
        await expect(tab.button(name)).to_be_enabled()
        for _ in range(8):
            await tab.page.keyboard.press("Tab")
            if await tab.button(name).evaluate("button => button === document.activeElement"):
                break
        await tab.inspect(f"deposit-before-{name[:4]}")
        await tab.page.keyboard.press("Enter")
    await tab.shows("1.5 WETH is in your cross margin")
    await tab.page.reload()
    await tab.shows("Deposited")
    await tab.inspect("deposit-done")

    (allowing,), (depositing,) = wallet.asked()
    spender, amount = TOKEN["approve"].decode_input(bytes.fromhex(allowing["data"][2:]))
    assert (spender, amount) == (sandbox.network.router, 15 * 10**17)
    assert int(depositing["chainId"], 16) == sandbox.network.chain_id
    assert await sandbox.cash(WETH) == Decimal("21.5")


async def test_the_built_in_wallet_cancels_a_withdrawal(client, sandbox, browser):
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", USDT, 10**9))
    tab = await browser.open((await client.call("cancel_withdraw", {"tokenId": USDT}))["url"])
    await tab.shows("Sandbox wallet", "1,000 USDT0")
    await expect(tab.page.locator("header")).to_contain_text("Play money")
    await tab.inspect("cancel-withdraw")

    await tab.click("Cancel the withdrawal")

    await tab.shows("Withdrawal cancelled")
    assert await sandbox.cash(USDT) == 50_000


async def test_renewal_revokes_the_old_agent_in_the_same_transaction(
    plain, sandbox, browser, wallet
):
    started, tab = await opened(plain, browser, wallet, "setup_agent", {"force": True})
    await tab.shows("Renew the agent", "Revoke the old agent")
    await tab.inspect("renew")

    await tab.click("Approve the agent")

    await tab.shows("Agent approved")
    agent = (await succeeded(plain, started))["agentAddress"]
    assert agent != sandbox.agent and len(wallet.asked()) == 1
    assert await sandbox.agent_expiry() == 0 < await sandbox.agent_expiry(agent)
    await plain.call("place_order", ORDER)
    assert await sandbox.agent_nonce(agent) > 0


@pytest.mark.fault("F17")
async def test_a_locked_key_is_unlocked_on_a_page(connect, sandbox, browser):
    client = await connect(BOROS_KEY_PASSWORD=None)
    locked = await client.fail("place_order", ORDER)
    assert locked["code"] == "AGENT_LOCKED"
    tab = await browser.open(locked["details"]["url"])

    await tab.fill("Password", "not the password")
    await tab.page.keyboard.press("Enter")
    await tab.shows("The password is wrong, or the key file is damaged")
    await tab.inspect("unlock-wrong")
    await tab.fill("Password", sandbox.env["BOROS_KEY_PASSWORD"])
    await tab.click("Unlock")
    await tab.shows("Unlocked")

    await client.call("place_order", ORDER)
    assert await sandbox.position(1) == 1


async def test_the_owner_loosens_a_limit(plain, sandbox, browser, wallet):
    await plain.call("change_limits", {"orderNotional": 1000})
    assert (await plain.fail("place_order", ORDER))["code"] == "LIMIT_EXCEEDED"
    _, tab = await opened(plain, browser, wallet, "change_limits", {"orderNotional": 250_000})
    await tab.shows("What changes", "$1,000", "$250,000")
    await tab.inspect("limits-loosen")

    await tab.click("Sign the limits")

    await tab.shows("Limits changed")
    await tab.inspect("limits-done")
    await plain.call("place_order", ORDER)
    assert await sandbox.position(1) == 1


async def test_with_budgets_at_zero_the_owner_approves_each_trade(plain, sandbox, browser, wallet):
    _, tab = await opened(plain, browser, wallet, "change_limits")
    await tab.fill("Notional in 24 hours", "0")
    await tab.page.get_by_text("More limits").click()
    await tab.inspect("limits-edit")
    await tab.click("Sign the limits")
    await tab.shows("Limits changed")
    preview = await plain.call("place_order", ORDER | {"mode": "simulate"})

    confirm = {"previewId": preview["previewId"]}
    started, tab = await opened(plain, browser, wallet, "confirm_action", confirm)
    await tab.shows("Long 1 YU (WETH)", "Health afterwards", "Notional in 24 hours")
    await tab.inspect("one-off")
    assert await sandbox.position(1) == 0
    await tab.click("Approve and send")

    await tab.shows("Approved and done")
    await tab.inspect("one-off-done")
    assert (await succeeded(plain, started))["filledSize"] == "1"
    assert (await plain.call("confirm_action", confirm))["duplicate"]
    assert await sandbox.position(1) == 1


async def test_an_approved_flip_tells_both_the_owner_and_the_assistant_of_the_stop_left(
    plain, browser, wallet, sandbox
):
    await plain.call("place_order", ORDER)
    stop = {"marketId": 1, "type": "stop_loss", "stopApr": 0.06, "mode": "execute"}
    order_id = (await plain.call("place_stop_order", stop))["orderId"]
    sandbox.api.fail("/v1/stop-orders/cancel", status=500)
    await plain.call("change_limits", {"dailyNotional": 0})
    flip = await plain.call("place_order", ORDER | {"side": "short", "size": 3, "mode": "simulate"})
    confirm = {"previewId": flip["previewId"]}
    started, tab = await opened(plain, browser, wallet, "confirm_action", confirm)

    await tab.click("Approve and send")

    await tab.shows("Approved and done", "Stop orders are left with no position")
    await tab.inspect("one-off-stop-left")
    ended = await plain.envelope("get_action", {"actionId": started["actionId"]})
    assert [left["orderId"] for left in ended["data"]["stopsLeft"]] == [order_id]
    assert any("Stop orders are left" in warning for warning in ended["warnings"])


@pytest.mark.fault("F36")
async def test_the_emergency_exit_reads_through_the_wallet(connect, sandbox, browser, wallet):
    await sandbox.owner.order(1, "long", "2")
    await sandbox.owner.order(1, "long", "1", "0.05")
    client = await connect(BOROS_SANDBOX_WALLET=None, BOROS_API_URL=NOWHERE, ARBITRUM_RPC=NOWHERE)
    started, tab = await opened(client, browser, wallet, "emergency_exit")
    await tab.shows("reads the chain through your wallet", "Long 2 WETH", "1 order")
    await tab.inspect("exit-through-wallet")

    await tab.click("Exit everything")

    await tab.shows("You are out")
    await tab.inspect("exit-done")
    assert (await succeeded(client, started))["revoked"] == [sandbox.agent]
    assert await sandbox.position(1) == 0 and not await sandbox.open_orders(1)
    assert await sandbox.agent_expiry() == 0


@pytest.mark.fault("F36")
async def test_the_dashboard_follows_the_account_and_leads_to_the_exit(
    plain, sandbox, browser, wallet
):
    await plain.call("place_order", ORDER | {"size": "30"})
    await plain.call("place_order", ORDER | {"marketId": 5, "side": "short", "size": "40000"})
    for rate in ("0.12", "0.15", "0.04", "0.13", "0.16"):
        await sandbox.set_funding(1, rate)
        await sandbox.advance(days=1, every_period=True)
    await plain.call("place_order", ORDER | {"marketId": 3, "side": "short", "size": "20"})
    await plain.call("place_order", RESTING)
    stop = {"marketId": 1, "type": "stop_loss", "stopApr": 0.06, "mode": "execute"}
    await plain.call("place_stop_order", stop)
    tab = await browser.open((await plain.call("open_dashboard"))["url"], wallet)
    await tab.shows(
        "Long 30 WETH", "Short 40,000 USDT0", "Stop-loss", "of $500,000", "25 days left"
    )
    await expect(tab.page.locator("svg polyline")).to_be_attached()
    await tab.inspect("dashboard")

    await tab.page.clock.install()
    await tab.page.reload()
    await tab.shows("Long 30 WETH")
    await sandbox.owner.order(1, "long", "1")
    await tab.page.clock.fast_forward(16_000)
    await tab.shows("Long 31 WETH")

    await sandbox.set_status(5, MarketStatus.PAUSED)
    await tab.click("Emergency exit…")
    await tab.connect()
    await tab.shows("Stays", "paused")
    await tab.inspect("exit")
    await tab.click("Exit everything")
    await tab.shows("Some of it remains", "Short 40,000 USDT0")
    await tab.inspect("exit-partial")

    recent = (await plain.call("get_action"))["items"]
    ended = await outcome(plain, next(row for row in recent if row["tool"] == "emergency_exit"))
    assert ended["error"]["code"] == "PARTIAL"
    assert [row["marketId"] for row in ended["data"]["remaining"]] == [5]
    assert await sandbox.agent_expiry() == await sandbox.position(1) == 0


async def test_a_read_only_dashboard_has_no_exit(connect, browser):
    client = await connect(BOROS_READ_ONLY="1")
    tab = await browser.open((await client.call("open_dashboard"))["url"])

    await tab.shows("$150,000.00", "No order is open", "Deposited 20 WETH")

    await expect(tab.page.get_by_role("button")).to_have_count(0)
    await tab.inspect("dashboard-quiet")
