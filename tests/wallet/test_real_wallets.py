"""The pages in Chromium, behind MetaMask's own code and with a real 2-of-3 Safe as the owner."""

from decimal import Decimal

import pytest
from playwright.async_api import expect

from boros_mcp.protocol.ids import MarketAcc, pack_account
from boros_mcp.protocol.units import HOUR, WAD
from boros_mcp.sandbox.owner import visit
from tests.support.real_wallets import SEND, SIGN, SafeApp
from tests.wallet.helpers import (
    DEPOSIT,
    ORDER,
    USDT,
    WETH,
    give,
    let_time_pass,
    limit,
    opened,
    outcome,
    succeeded,
)

AGAIN = "Ask the wallet again"
LONG = ORDER | {"marketId": 1}
GAS = {"tokenId": USDT, "humanAmount": 5, "mode": "execute"}
RAISED = {"orderNotional": 200_000}


async def account_of(sandbox, root):
    acc = MarketAcc.of(root, WETH)
    return (await sandbox.chain.snapshot(accs=[acc])).accounts[acc]


@pytest.mark.newcomer
async def test_metamask_from_approval_to_the_exit_with_prompts_open_across_a_reload(
    plain, sandbox, browser, metamask
):
    async def with_a_reload(tool, arguments, button):
        """Gives both prompts, of which the page has lost the first."""
        started, tab = await opened(plain, browser, metamask, tool, arguments)
        await tab.click(button)
        first = await metamask.next()
        await tab.page.reload()
        await tab.shows("may still hold the earlier request")
        await tab.click(AGAIN)
        return started, tab, first, await metamask.next()

    metamask.holds = True
    started, tab, *prompts = await with_a_reload("setup_agent", {}, "Approve the agent")
    for prompt in prompts:
        await metamask.confirm(prompt)
    await succeeded(plain, started)
    assert len({event.args["agent"] for event in await sandbox.events("AgentApproved")}) == 1

    metamask.holds = False
    for tool, arguments, button in (
        ("deposit", DEPOSIT, "Deposit"),
        ("vault_pay_treasury", GAS, "Pay"),
    ):
        started, tab = await opened(plain, browser, metamask, tool, arguments)
        await tab.click(button)
        await succeeded(plain, started)
    await plain.call("place_order", LONG)

    metamask.holds = True
    started, tab, *prompts = await with_a_reload("change_limits", RAISED, "Sign the limits")
    for prompt in prompts:
        await metamask.confirm(prompt)
    await succeeded(plain, started)
    assert await limit(plain, "orderNotional") == "200000"

    asked = {"tokenId": WETH, "humanAmount": "0.1"}
    started, tab, *prompts = await with_a_reload("withdraw", asked, "Request withdrawal")
    for prompt in prompts:
        await metamask.confirm(prompt)
    await tab.shows("It was sent twice")
    assert (await outcome(plain, started))["data"]["movedAmount"] == "0.2"

    started, tab, lost, _ = await with_a_reload("emergency_exit", {}, "Exit everything")
    await metamask.confirm(lost)
    await tab.shows("You are out")
    assert await sandbox.position(1) == 0


@pytest.fixture
async def multisig(sandbox):
    app = await SafeApp.create(sandbox)
    await give(sandbox, WETH, app.address, 10)
    await give(sandbox, USDT, app.address, 10)
    return app


@pytest.fixture
def proposed(plain, browser, multisig):
    async def proposed(tool, arguments, button):
        started, tab = await opened(plain, browser, multisig, tool, arguments)
        await tab.click(button)
        return started, tab, await multisig.next()

    return proposed


@pytest.mark.newcomer
async def test_a_two_of_three_safe_from_approval_to_the_exit_with_signers_hours_late(
    plain, sandbox, multisig, proposed
):
    async def late(tool, arguments, button):
        started, tab, waiting = await proposed(tool, arguments, button)
        await let_time_pass(plain, 5 * HOUR)
        assert (await outcome(plain, started, 0))["data"]["status"] == "waiting_for_wallet"
        tx_hash = await multisig.carry_out(waiting)
        result = await succeeded(plain, started)
        assert result.get("txHash") == tx_hash  # Not the safeTxHash.
        await tab.page.close()
        return result

    approved = await late("setup_agent", {}, "Approve the agent")
    assert approved["rootAddress"] == multisig.address
    await late("deposit", DEPOSIT, "Deposit")
    await late("vault_pay_treasury", GAS, "Pay")
    await late("change_limits", RAISED, "Sign the limits")
    assert await limit(plain, "orderNotional") == "200000"
    await plain.call("place_order", LONG)
    assert (await account_of(sandbox, multisig.address)).position(1).size == WAD

    await late("emergency_exit", {}, "Exit everything")

    assert (await account_of(sandbox, multisig.address)).position(1).size == 0
    expiry = ("agentExpiry", pack_account(multisig.address), approved["agentAddress"])
    assert await sandbox.read(sandbox.contracts.router(*expiry)) == 0
    assert multisig.prompted == [SEND, SEND, SEND, SIGN, SEND]


@pytest.mark.newcomer
async def test_a_safe_signs_limits_after_a_reload_or_on_the_chain_and_its_rejection_is_seen(
    connect, plain, sandbox, browser, metamask, multisig, proposed, monkeypatch
):
    monkeypatch.setattr("boros_mcp.wallet.pending_tx._LOGS_LAG_SECONDS", 0)
    started, tab, proposal = await proposed("setup_agent", {}, "Approve the agent")
    await tab.shows("Waiting for your wallet's signers", "closes in 24 hours")
    await tab.inspect("safe-waiting")
    await multisig.carry_out(proposal)
    await succeeded(plain, started)

    started, tab, message = await proposed("change_limits", RAISED, "Sign the limits")
    await tab.page.reload()
    await multisig.carry_out(message)
    await tab.click(AGAIN)
    await succeeded(plain, started)

    multisig.signs_on_chain = True
    started, tab, proposal = await proposed(
        "change_limits", {"orderNotional": 300_000}, "Sign the limits"
    )
    await tab.shows("The Safe signs on the chain")
    assert await limit(plain, "orderNotional") == "200000"
    await multisig.carry_out(proposal)
    await tab.shows("Limits changed")
    assert await limit(await connect(), "orderNotional") == "300000"

    started, tab, proposal = await proposed("deposit", DEPOSIT, "Deposit")
    await tab.shows("Waiting for your wallet's signers")
    await multisig.reject(proposal)
    assert (await outcome(plain, started))["error"]["code"] == "USER_CANCELLED"

    # One of its three owners is told what to do instead, and cannot sign for it.
    started, tab = await opened(
        plain, browser, metamask, "change_limits", {"orderNotional": 400_000}
    )
    await tab.shows("This Safe needs 2 signatures")
    await expect(tab.button("Sign the limits")).to_be_disabled()
    async with visit(started["url"]) as page:
        page.account = multisig.address
        request = await page.next()
        request["params"][0] = metamask.actor
        alone = (await metamask.request(request))["result"]
        with pytest.raises(Exception, match="INVALID_SIGNATURE"):
            await page.answer(alone)


@pytest.mark.newcomer
async def test_a_safe_that_cannot_batch_deposits_in_two_proposals(
    plain, sandbox, multisig, proposed
):
    multisig.batches = False
    started, _, allowance = await proposed("deposit", DEPOSIT, "Deposit")
    await let_time_pass(plain, HOUR // 2)

    await multisig.carry_out(allowance)
    await multisig.carry_out()

    await succeeded(plain, started)
    assert (await account_of(sandbox, multisig.address)).cash == Decimal("1.5") * WAD
