"""Prompts that stay open in the wallet across reloads and tabs, in Chromium."""

import asyncio
from decimal import Decimal

import pytest
from playwright.async_api import expect

from boros_mcp.sandbox.actors import AGENT
from boros_mcp.sandbox.owner import visit
from tests.support.browser import REJECTED
from tests.wallet.helpers import DEPOSIT, ORDER, WETH, allow, done, opened, outcome, succeeded

SEND, AGAIN = "eth_sendTransaction", "Ask the wallet again"
WITHDRAW = {"tokenId": WETH, "humanAmount": 2}
REQUEST = "Request withdrawal"


class Prompts:
    """Holds each transaction until the test answers it. Like MetaMask, it picks its own nonce."""

    def __init__(self, wallet, sandbox):
        self._sandbox, self._held = sandbox, asyncio.Queue()
        self.replies = []
        wallet.hooks[SEND] = self._hold

    async def _hold(self, request, proceed):
        self.replies.append(reply := asyncio.get_running_loop().create_future())
        self._held.put_nowait((request["params"][0], reply))
        return await reply

    async def next(self):
        return await asyncio.wait_for(self._held.get(), 30)

    async def confirm(self, prompt):
        sent, reply = prompt
        own = {name: value for name, value in sent.items() if name != "nonce"}
        tx_hash = await self._sandbox.ctx.rpc.call(SEND, own)
        await self._sandbox.node.mined(tx_hash)
        reply.set_result({"result": tx_hash})
        return tx_hash


@pytest.fixture
async def prompts(wallet, sandbox):
    yield (held := Prompts(wallet, sandbox))
    for reply in held.replies:
        reply.cancel()


async def asked_twice(tab, prompts, button):
    await tab.click(button)
    first = await prompts.next()
    await tab.page.reload()
    await tab.connect()
    await tab.click(AGAIN)
    return first, await prompts.next()


async def test_the_page_warns_before_it_asks_again(plain, browser, wallet, prompts):
    _, tab = await opened(plain, browser, wallet, "withdraw", WITHDRAW)
    await tab.click(REQUEST)
    await prompts.next()
    await expect(tab.page.locator("main")).not_to_contain_text("earlier request")

    await tab.page.reload()

    await tab.shows("may still hold the earlier request", "the funds can move twice")
    await tab.inspect("ask-again")


@pytest.mark.parametrize("restarted", [False, True])
async def test_a_withdrawal_confirmed_twice_is_reported_twice(
    connect, plain, sandbox, browser, wallet, prompts, restarted
):
    started, tab = await opened(plain, browser, wallet, "withdraw", WITHDRAW)
    first, second = await asked_twice(tab, prompts, REQUEST)
    hashes = [await prompts.confirm(first)]
    once = await outcome(plain, started)
    if restarted:
        await tab.page.close()
        await connect.close(plain)
        plain = await connect()

    hashes.append(await prompts.confirm(second))

    twice = await outcome(plain, started)
    assert await sandbox.cash(WETH) == 16
    assert (twice["data"].get("movedAmount"), twice["data"].get("txHashes")) == ("4", hashes)
    assert twice["data"].get("pendingWithdrawal") == (None if restarted else "4")
    assert twice["error"]["code"] == "WALLET_MISMATCH" and not twice.get("warnings")
    assert once["ok"] and "may still hold a request" in once["warnings"][0]
    if not restarted:
        await tab.shows("It was sent twice", "4 WETH moved and not 2 WETH")
        await tab.inspect("sent-twice")


async def test_a_wallet_that_heeds_the_nonce_sends_once(plain, sandbox, browser, wallet, prompts):
    _, tab = await opened(plain, browser, wallet, "withdraw", WITHDRAW)
    first, (second, _) = await asked_twice(tab, prompts, REQUEST)

    sent = await sandbox.ctx.rpc.call("eth_getTransactionByHash", await prompts.confirm(first))

    assert second.get("nonce") == sent["nonce"]


async def test_asking_again_works_when_the_first_prompt_was_lost(
    plain, sandbox, browser, wallet, prompts
):
    started, tab = await opened(plain, browser, wallet, "withdraw", WITHDRAW)
    await tab.click(REQUEST)
    await prompts.next()
    await tab.page.reload()
    await tab.connect()
    wallet.hooks.clear()

    await tab.click(AGAIN)

    await succeeded(plain, started)
    assert await sandbox.cash(WETH) == 18


async def test_a_deposit_asked_again_does_not_take_its_allowances_nonce(client, sandbox):
    await allow(sandbox)
    started = await client.call("deposit", DEPOSIT)

    async with visit(started["url"]) as page:
        await page.next()
        await page.complete()

    await succeeded(client, started)
    assert await sandbox.cash(WETH) == Decimal("21.5")


async def test_a_later_withdrawal_is_not_taken_for_a_repeat(connect, sandbox):
    first, other = await connect(), await connect()
    started = await first.call("withdraw", WITHDRAW)
    async with visit(started["url"]) as page:
        await page.next()
        await page.complete()
    later = await other.call("withdraw", WITHDRAW)
    async with visit(later["url"]) as page:
        await page.ask_wallet(await page.next())

    assert "movedAmount" not in await succeeded(first, started)
    assert (await succeeded(other, later))["pendingWithdrawal"] == "4"


@pytest.mark.parametrize(
    ("tool", "button"), [("deposit", "Deposit"), ("vault_pay_treasury", "Pay")]
)
async def test_an_allowance_left_over_does_not_pay_twice(
    plain, sandbox, browser, wallet, prompts, tool, button
):
    await allow(sandbox)
    before = await sandbox.owner.wallet_balance(WETH)
    started, tab = await opened(plain, browser, wallet, tool, DEPOSIT)
    first, second = await asked_twice(tab, prompts, button)

    await prompts.confirm(second)
    await prompts.confirm(first)

    await succeeded(plain, started)
    assert before - await sandbox.owner.wallet_balance(WETH) == Decimal("1.5")


async def test_two_tabs_that_both_allowed_ask_for_one_deposit(
    plain, sandbox, browser, wallet, prompts
):
    started, one = await opened(plain, browser, wallet, "deposit", DEPOSIT)
    await one.click("Deposit")
    first = await prompts.next()
    two = await browser.open(started["url"], wallet)
    await two.connect()
    await two.click(AGAIN)
    await prompts.confirm(await prompts.next())
    deposit = await prompts.next()

    first[1].set_result(REJECTED)
    await expect(one.button(AGAIN)).to_be_enabled()
    await prompts.confirm(deposit)

    await succeeded(plain, started)
    assert len(wallet.asked()) == 3 and await sandbox.cash(WETH) == Decimal("21.5")


async def test_rejecting_the_spare_prompt_ends_the_warning(plain, browser, wallet, prompts):
    started, tab = await opened(plain, browser, wallet, "withdraw", WITHDRAW)
    first, (_, spare) = await asked_twice(tab, prompts, REQUEST)
    await tab.shows("asked 2 times")
    await tab.inspect("asked-twice")
    await prompts.confirm(first)
    await tab.shows("Withdrawal requested", "Reject it there")
    await tab.inspect("spare-prompt")

    spare.set_result(REJECTED)

    await tab.shows("You can close this tab")
    assert not (await outcome(plain, started)).get("warnings")


async def test_declining_and_then_rejecting_is_a_cancellation(plain, browser, wallet, prompts):
    started, tab = await opened(plain, browser, wallet, "withdraw", WITHDRAW)
    await tab.click(REQUEST)
    _, reply = await prompts.next()
    await tab.click("Decline")
    await tab.shows("Not confirmed yet")

    reply.set_result(REJECTED)

    assert (await outcome(plain, started, wait=10))["error"]["code"] == "USER_CANCELLED"
    await tab.shows("Declined")


async def test_the_tab_must_stay_open_until_the_last_step(plain, sandbox, browser, wallet, prompts):
    _, tab = await opened(plain, browser, wallet, "deposit", DEPOSIT)
    await tab.click("Deposit")
    for advice in ("Keep this tab open", "You may close this tab"):
        sent, reply = await prompts.next()
        reply.set_result({"result": "0x" + "ab" * 32})
        await tab.shows(advice)
        await tab.inspect(advice.replace(" ", "-").lower())
        await sandbox.ctx.rpc.call(SEND, sent)
    await tab.shows("Deposited")


@pytest.mark.parametrize("late", [False, True])
async def test_no_key_takes_over_after_a_renewal_confirmed_twice_is_revoked(
    plain, client, browser, wallet, prompts, late
):
    started, tab = await opened(plain, browser, wallet, "setup_agent", {"force": True})
    first, second = await asked_twice(tab, prompts, "Approve the agent")
    await prompts.confirm(first)
    await succeeded(plain, started)
    if not late:
        await prompts.confirm(second)

    revoked = await done(client, "revoke_agent")
    if late:
        await prompts.confirm(second)

    assert not (await plain.call("agent_status"))["configured"]
    assert (await plain.fail("place_order", ORDER))["code"] == "AGENT_NOT_SETUP"
    assert revoked["allAgentsFound"] and "remainingAgents" not in revoked


async def test_a_renewal_confirmed_after_the_revocation_cannot_trade(client):
    started = await client.call("setup_agent", {"force": True})
    async with visit(started["url"]) as page:
        request = await page.next()
        await done(client, "revoke_agent")
        await page.ask_wallet(request)

    assert (await outcome(client, started))["data"]["status"] == "failed"
    assert not (await client.call("agent_status"))["configured"]


async def test_revocation_ends_our_older_agent_and_lists_a_strangers(
    client, plain, sandbox, browser, wallet
):
    await sandbox.owner.approve_agent(AGENT, await sandbox.now() + 3600)
    renewed = await done(client, "setup_agent", {"force": True}, {"revokeOld": "off"})
    preview = await plain.call("revoke_agent", {"mode": "simulate"})
    started, tab = await opened(plain, browser, wallet, "revoke_agent")
    await expect(tab.page.get_by_text("Approved until")).to_have_count(3)
    await tab.shows("Other agents, which stay approved")
    await tab.inspect("revoke-several")

    await tab.click("Revoke")

    ended = await succeeded(plain, started)
    assert sorted(ended["revoked"]) == sorted([sandbox.agent, renewed["agentAddress"]])
    assert ended["remainingAgents"] == preview["remainingAgents"] == [AGENT]
    assert await sandbox.agent_expiry() == 0 < await sandbox.agent_expiry(AGENT)
    await tab.shows("can no longer act", "Other agents, which stay approved")
    await tab.inspect("revoked-others-stay")
