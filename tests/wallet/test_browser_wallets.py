"""What real wallets and their owners do to a page, in Chromium."""

import asyncio
from contextlib import asynccontextmanager
from decimal import Decimal

import pytest
from aiohttp import web
from playwright.async_api import expect

from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.ids import MarketAcc, pack_account, to_hex
from boros_mcp.sandbox.actors import OTHER, OWNER
from boros_mcp.sandbox.loopback import serve
from boros_mcp.wallet import link
from tests.support.browser import REJECTED
from tests.wallet import contract_wallet
from tests.wallet.helpers import DEPOSIT, WETH, let_time_pass, opened, outcome, succeeded

SEND = "eth_sendTransaction"
NEVER_MINED = {"result": "0x" + "ab" * 32}
DEPOSITED = Decimal("21.5")


@pytest.fixture
async def allowed(sandbox):
    """With an allowance in place, a deposit is one transaction."""
    token = sandbox.world.tokens[WETH].address
    await sandbox.owner.send(TOKEN.call(token, "approve", sandbox.network.router, 10**19))


@pytest.fixture
async def page(plain, browser, wallet):
    """A deposit's reply and its tab."""
    return await opened(plain, browser, wallet, "deposit", DEPOSIT)


@pytest.mark.fault("R15", "F29")
async def test_nothing_is_sent_while_the_wallet_is_on_another_chain(page, sandbox, wallet):
    _, tab = page
    await wallet.change_chain(1)
    for refusal in (REJECTED, {"result": None}):
        wallet.answer("wallet_switchEthereumChain", refusal)
        await tab.click("Deposit")
        await tab.shows("Your wallet is on chain 1")
    await tab.inspect("wrong-chain")
    assert not wallet.asked() and len(wallet.asked("wallet_switchEthereumChain")) == 2

    async def leave_afterwards(request, proceed):
        reply = await proceed()
        await wallet.change_chain(1, tell=False)
        wallet.answer("wallet_switchEthereumChain", REJECTED)
        return reply

    wallet.hooks = {SEND: leave_afterwards}
    await tab.click("Deposit")
    await expect(tab.page.locator(".steps .done")).to_be_visible()
    await tab.shows("Your wallet is on chain 1")
    assert len(wallet.asked()) == 1 and await sandbox.cash(WETH) == 20

    wallet.hooks = {}
    await tab.click("Deposit")
    await tab.shows("Deposited")
    assert await sandbox.cash(WETH) == DEPOSITED


@pytest.mark.fault("R16", "F29")
async def test_the_page_stops_for_another_account_and_goes_on_when_it_returns(
    plain, page, sandbox, wallet
):
    _, tab = page
    await wallet.change_account(OTHER, tell=False)
    await tab.click("Deposit")
    await tab.shows("0x90F79bf6EB2c4f870365E785982E1f101E93b906", OTHER)
    await wallet.change_account(OTHER)
    await expect(tab.button("Deposit")).to_be_disabled()
    await tab.inspect("wrong-account")
    assert not wallet.asked()

    await wallet.change_account(OWNER)

    await tab.shows("Deposited")
    assert await sandbox.cash(WETH) == DEPOSITED
    assert (await plain.call("agent_status"))["rootAddress"] == OWNER


@pytest.mark.fault("R17")
@pytest.mark.usefixtures("allowed")
async def test_several_wallets_a_legacy_one_and_none(plain, sandbox, browser):
    url = (await plain.call("deposit", DEPOSIT))["url"]
    tab = await browser.open(url)
    await tab.shows("No wallet was found")
    await expect(tab.button("Deposit")).to_be_disabled()
    await tab.inspect("no-wallet")

    grabby, chosen = await browser.wallet(OTHER, "Grabby"), await browser.wallet(name="Chosen")
    tab = await browser.open(url, grabby, chosen)
    await tab.shows("Grabby", "Chosen")
    await tab.inspect("two-wallets")
    await tab.connect("Chosen")
    await tab.click("Deposit")
    await tab.shows("Deposited")
    assert not grabby.requests

    legacy = await browser.wallet(announces=False)
    tab = await browser.open((await plain.call("deposit", DEPOSIT))["url"], legacy)
    await tab.connect("Browser wallet")
    await tab.shows("This is a second one")
    await tab.inspect("repeat")
    await tab.click("Deposit")
    await tab.shows("Deposited")
    assert await sandbox.cash(WETH) == 23


@pytest.mark.fault("R18", "F30")
@pytest.mark.usefixtures("allowed")
@pytest.mark.parametrize("replacement", ["same call", "cancellation"])
async def test_a_replaced_transaction_is_followed(plain, page, sandbox, wallet, replacement):
    started, tab = page
    wallet.answer(SEND, NEVER_MINED)
    await tab.click("Deposit")
    await tab.shows("Waiting for the chain")
    ((asked,),) = wallet.asked()

    if replacement == "same call":
        await tab.inspect("confirming")
        tx_hash = await sandbox.ctx.rpc.call(SEND, asked)
        await tab.shows("Deposited")
        assert (await succeeded(plain, started))["txHash"] == tx_hash
        assert await sandbox.cash(WETH) == DEPOSITED
    else:
        await sandbox.ctx.rpc.call(SEND, {"from": OWNER, "to": OWNER})
        await tab.shows("cancelled or replaced in the wallet")
        await tab.inspect("cancelled")
        assert (await outcome(plain, started))["error"]["code"] == "USER_CANCELLED"
        assert await sandbox.cash(WETH) == 20
    assert len(wallet.asked()) == 1


@pytest.mark.fault("F30", "R14")
@pytest.mark.usefixtures("allowed")
async def test_a_deposit_confirmed_long_after_its_tab_closed_is_reported(
    plain, page, sandbox, browser, wallet
):
    started, tab = page
    prompt = asyncio.get_running_loop().create_future()
    wallet.hooks[SEND] = lambda *_: prompt
    await tab.click("Deposit")
    await tab.shows("Confirm it in your wallet")
    await tab.inspect("asked")
    await tab.page.reload()
    await expect(tab.button("Ask the wallet again")).to_be_visible()
    await tab.page.close()

    await let_time_pass(plain, 90)
    again = await plain.call("deposit", DEPOSIT)
    assert (again["actionId"], again["url"]) == (started["actionId"], started["url"])
    await sandbox.ctx.rpc.call(SEND, *wallet.asked()[0])

    await succeeded(plain, started)
    assert await sandbox.cash(WETH) == DEPOSITED
    prompt.set_result(REJECTED)


@pytest.mark.fault("R19")
async def test_an_account_with_delegated_code_deposits_as_any_other(page, sandbox):
    await contract_wallet.deploy(sandbox, WETH)
    await sandbox.ctx.rpc.call("anvil_setCode", OWNER, "0xef0100" + contract_wallet.ADDRESS[2:])
    _, tab = page

    await tab.click("Deposit")

    await tab.shows("Deposited")
    assert await sandbox.cash(WETH) == DEPOSITED


@pytest.mark.fault("R19", "F31", "F30")
@pytest.mark.newcomer
async def test_a_multisig_approves_by_eip_1271_and_deposits_after_the_link_expires(
    plain, sandbox, browser, wallet
):
    safe = contract_wallet.ADDRESS
    await contract_wallet.deploy(sandbox, WETH)
    for method in ("eth_accounts", "eth_requestAccounts"):
        wallet.answer(method, {"result": [safe]})
    wallet.answer(SEND, NEVER_MINED)
    wallet.hooks["eth_signTypedData_v4"] = lambda asked, proceed: proceed(
        asked | {"params": [OWNER, asked["params"][1]]}
    )
    started, tab = await opened(plain, browser, wallet, "setup_agent")
    await tab.click("Approve the agent")
    agent = (await succeeded(plain, started))["agentAddress"]
    assert await sandbox.read(sandbox.contracts.router("agentExpiry", pack_account(safe), agent))

    started, tab = await opened(plain, browser, wallet, "deposit", DEPOSIT)
    await tab.click("Deposit")
    await tab.shows("Waiting for your wallet's signers")
    await contract_wallet.execute(sandbox, *wallet.asked()[0])
    await expect(tab.page.locator(".steps .active")).to_contain_text("Deposit 1.5 WETH")
    await tab.shows("Waiting for your wallet's signers")
    await tab.inspect("multisig")
    assert "signers" in (await outcome(plain, started, wait=0))["data"]["progress"]

    await let_time_pass(plain, link.LIFETIME_SECONDS)
    assert (await outcome(plain, started, wait=0))["data"]["status"] == "unknown"
    await tab.shows("Not confirmed yet")
    await tab.inspect("unknown")
    tx_hash = await contract_wallet.execute(sandbox, *wallet.asked()[1])

    assert (await succeeded(plain, started))["txHash"] == tx_hash
    await tab.shows("Deposited")
    (event,) = await sandbox.events("VaultDeposit")
    assert event.args["acc"] == MarketAcc.of(safe, WETH)


@pytest.mark.fault("F27")
async def test_a_rejection_ends_the_action_and_spends_the_link(
    plain, page, sandbox, browser, wallet
):
    started, tab = page
    wallet.answer(SEND, {"error": {"code": -32603, "message": "Ledger is locked"}})
    await tab.click("Deposit")
    await tab.shows("The wallet said: Ledger is locked")
    wallet.answer(SEND, REJECTED)
    await tab.click("Deposit")

    await tab.shows("Declined")
    await tab.inspect("declined")
    assert (await outcome(plain, started))["error"]["code"] == "USER_CANCELLED"
    await tab.page.goto(started["url"])
    await tab.shows("This link is not open")
    await tab.inspect("gone")
    browser.excuse("404")
    assert await sandbox.cash(WETH) == 20


async def test_too_little_gas_or_balance_is_said_before_the_wallet_is_asked(
    plain, page, sandbox, wallet
):
    started, tab = page
    await sandbox.owner.deposit(WETH, await sandbox.owner.wallet_balance(WETH) - 2)
    await sandbox.ctx.rpc.call("anvil_setBalance", OWNER, "0x0")
    await tab.click("Deposit")
    await tab.shows("The network fee is about", "Send it a little ETH")
    await tab.inspect("no-gas")

    await sandbox.ctx.rpc.call("anvil_setBalance", OWNER, hex(10**22))
    await sandbox.owner.deposit(WETH, 1)
    await tab.page.reload()
    await tab.shows("The wallet holds 1 WETH")
    await tab.inspect("no-balance")
    await expect(tab.button("Deposit")).to_be_disabled()
    await tab.click("Decline")

    assert (await outcome(plain, started))["error"]["code"] == "USER_CANCELLED"
    assert not wallet.asked()


@pytest.mark.fault("F29", "F28")
@pytest.mark.usefixtures("allowed")
async def test_the_page_says_what_happened_when_the_wallet_sends_another_amount(
    plain, page, sandbox, wallet
):
    started, tab = page
    edited = sandbox.contracts.router("vaultDeposit", 0, WETH, 0xFFFFFF, 3 * 10**18)
    wallet.hooks[SEND] = lambda asked, proceed: proceed(
        asked | {"params": [asked["params"][0] | {"data": to_hex(edited.data)}]}
    )

    await tab.click("Deposit")

    await tab.shows("Something else was sent", "3 WETH was deposited")
    await tab.inspect("mismatch")
    assert (await outcome(plain, started))["error"]["code"] == "WALLET_MISMATCH"
    assert await sandbox.cash(WETH) == 23


@pytest.mark.fault("F26")
async def test_outside_text_stays_text(plain, sandbox, browser):
    markup = "<img src=x onerror=alert(1)>\x1b[31m'\"</script>"
    sandbox.api.lie_about("/v1/assets", {"tokenId": WETH}, {"symbol": markup})
    wallet = await browser.wallet(name="<b>Bold</b>")
    wallet.answer("eth_signTypedData_v4", {"error": {"code": -1, "message": markup}})
    shown = "<img src=x onerror=alert(1)>[31m'\"</script>"

    for tool in ("open_dashboard", "change_limits"):
        tab = await browser.open((await plain.call(tool))["url"], wallet)
        await expect(tab.page.locator("main")).to_contain_text(shown)
        await expect(tab.page.locator("main img[src=x]")).to_have_count(0)
    await tab.connect("<b>Bold</b>")
    await tab.click("Sign the limits")

    await tab.shows("The wallet said: <img src=x")
    await expect(tab.page.locator("main img[src=x], #wallets b")).to_have_count(0)


@pytest.mark.fault("F32")
async def test_another_site_can_neither_frame_nor_drive_a_link(plain, sandbox, browser, wallet):
    started = await plain.call("deposit", DEPOSIT)
    url = started["url"]
    async with other_site(f'<iframe src="{url}"></iframe>') as elsewhere:
        tab = await browser.open(elsewhere)
        attempt = "url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => {})"
        await tab.page.evaluate(attempt, f"{url}/decline")
        assert await tab.page.evaluate("url => fetch(url).then(() => 1, () => 0)", url) == 0
        await expect(tab.page.frame_locator("iframe").locator("#form")).to_have_count(0)
        await tab.page.close()
    assert any("frame-ancestors" in complaint for complaint in browser.complaints)
    browser.complaints.clear()

    tab = await browser.open(url, wallet)
    await tab.connect()
    await tab.click("Deposit")
    await succeeded(plain, started)
    assert await sandbox.cash(WETH) == DEPOSITED


async def test_a_link_ends_with_its_server(connect, plain, page, browser):
    _, tab = page
    async with tab.page.expect_request(lambda r: "/state" in r.url and "since=-1" not in r.url):
        await tab.page.reload()
    await asyncio.sleep(1)  # Only a poll that is waiting at the server can be answered.

    await connect.close(plain)

    await tab.shows("This link has expired")
    await tab.inspect("expired")


@asynccontextmanager
async def other_site(html: str):
    async def index(_):
        return web.Response(text=html, content_type="text/html")

    async with serve([web.get("/", index)]) as url:
        yield url


@pytest.mark.newcomer
async def test_a_multisig_that_cannot_sign_at_once_sends_the_approval(
    plain, sandbox, browser, wallet
):
    await contract_wallet.deploy(sandbox, WETH)
    for method in ("eth_accounts", "eth_requestAccounts"):
        wallet.answer(method, {"result": [contract_wallet.ADDRESS]})
    wallet.answer("eth_signTypedData_v4", {"result": "0x"})
    wallet.answer(SEND, NEVER_MINED)
    started, tab = await opened(plain, browser, wallet, "setup_agent")
    await tab.click("Approve the agent")
    await tab.shows("all its confirmations")

    await tab.click("Approve the agent")
    await tab.shows("Waiting for your wallet's signers")
    await contract_wallet.execute(sandbox, *wallet.asked()[0])

    assert (await succeeded(plain, started))["rootAddress"] == contract_wallet.ADDRESS


@pytest.mark.parametrize(
    "error",
    [
        {"code": 4902, "message": "Unknown"},
        {"code": -32603, "message": "Unknown", "data": {"originalError": {"code": 4902}}},
        {"code": -32603, "message": 'Unrecognized chain ID "0x7a69". Try adding the chain.'},
    ],
)
async def test_a_wallet_that_lacks_the_chain_is_offered_it(client, browser, wallet, error):
    async def add(request, proceed):
        del wallet.hooks["wallet_switchEthereumChain"]
        return {"result": None}

    _, tab = await opened(client, browser, wallet, "deposit", DEPOSIT)
    await wallet.change_chain(1)
    wallet.answer("wallet_switchEthereumChain", {"error": error})
    wallet.hooks["wallet_addEthereumChain"] = add
    await tab.click("Deposit")
    await tab.shows("Deposited")
    ((chain,),) = wallet.asked("wallet_addEthereumChain")
    # MetaMask refuses any key that EIP-3085 does not name.
    assert chain.keys() == {"chainId", "chainName", "nativeCurrency", "rpcUrls"}
