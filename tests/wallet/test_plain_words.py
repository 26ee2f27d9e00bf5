"""A stranger to Boros can tell from a page what is signed, and what it costs."""

import re
from decimal import Decimal

import pytest
from playwright.async_api import expect

from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.actors import OWNER
from tests.wallet.helpers import DEPOSIT, ORDER, USDT, WETH, opened

# The lines that the text of an element takes up.
LINES = """element => {
  const range = document.createRange();
  range.selectNodeContents(element);
  return new Set([...range.getClientRects()].map((box) => box.top)).size;
}"""


async def explains(tab, *terms):
    for term in terms:
        await expect(tab.page.locator("dt", has_text=term).last).to_have_text(f"{term}.")


async def test_a_transfer_shows_its_fee_and_explains_its_margin(plain, sandbox, browser, wallet):
    await sandbox.owner.send(sandbox.contracts.router("requestVaultWithdrawal", USDT, 10**9))
    for tool, arguments in {
        "deposit": DEPOSIT,
        "withdraw": {"tokenId": WETH, "humanAmount": 1},
        "cancel_withdraw": {"tokenId": USDT},
        "revoke_agent": {},
    }.items():
        _, tab = await opened(plain, browser, wallet, tool, arguments)
        fee = re.compile(r"Network fee.*About 0\.\d*[1-9]\d* ETH.*holds [\d,.]+ ETH", re.S)
        await expect(tab.page.locator("main")).to_contain_text(fee)
        await explains(tab, "Cross margin" if arguments else "Agent")
        await tab.page.close()


async def test_the_gas_page_shows_the_balance(plain, browser, wallet):
    payment = {"tokenId": USDT, "humanAmount": 5}
    _, tab = await opened(plain, browser, wallet, "vault_pay_treasury", payment)

    await tab.shows("Gas balance", "$20.00", "$25.00")


async def test_a_batch_is_in_words_and_dollars(plain, browser, wallet):
    await plain.call("change_limits", {"dailyNotional": 0})
    long = {"kind": "single", "marketId": 1, "side": "long"}
    orders = [
        long | {"size": 1, "timeInForce": "FOK", "rate": 0.085},
        long | {"size": 5, "timeInForce": "GTC", "rate": 0.07},
    ]
    preview = await plain.call("place_orders", {"entries": orders, "mode": "simulate"})
    confirm = {"previewId": preview["previewId"]}
    _, tab = await opened(plain, browser, wallet, "confirm_action", confirm)
    await tab.shows("Long 5 YU")

    await expect(tab.page.locator("main")).not_to_contain_text(re.compile("FOK|GTC|IOC"))
    await tab.shows("all at once or not at all", "$2,500", "$12,500", "in all\n$15,000")
    await explains(tab, "YU", "Notional", "Position")
    await tab.inspect("one-off-batch")


async def test_a_stop_names_its_position(plain, browser, wallet):
    await plain.call("place_order", ORDER)
    stop = {"marketId": 1, "type": "stop_loss", "stopApr": 0.06, "mode": "execute"}
    await plain.call("place_stop_order", stop)

    _, tab = await opened(plain, browser, wallet, "revoke_agent")

    await tab.shows("The stop-loss at 6% on your long in BINANCE-ETH")
    await tab.inspect("revoke-with-stop")


async def test_the_exit_costs_what_its_page_says(plain, sandbox, browser, wallet):
    async def equity():
        acc = MarketAcc.of(OWNER, WETH)
        return Decimal((await sandbox.chain.snapshot(accs=[acc])).accounts[acc].equity) / WAD

    await plain.call("place_order", ORDER | {"size": "30"})
    await plain.call("place_order", ORDER | {"marketId": 3, "side": "short", "size": "20"})
    _, tab = await opened(plain, browser, wallet, "emergency_exit")
    row = await tab.page.locator(".row", has_text="Closing positions").inner_text()
    stated, before = Decimal(re.findall(r"About ([\d.]+) WETH", row)[0]), await equity()

    await tab.click("Exit everything")

    await tab.shows("You are out")
    assert stated == pytest.approx(before - await equity(), rel=Decimal("0.02"))


async def test_a_large_limit_shows_its_magnitude(plain, browser, wallet):
    _, tab = await opened(plain, browser, wallet, "change_limits")
    field = tab.page.locator(".field", has_text="Total exposure").locator(".input")
    await expect(field).to_have_attribute("data-short", "1M")

    await tab.fill("Total exposure", "250000")

    await expect(field).to_have_attribute("data-short", "250K")


async def test_a_long_amount_stays_on_one_line(plain, browser, wallet):
    amount = {"humanAmount": "12.123456789012345678"}
    _, tab = await opened(plain, browser, wallet, "deposit", DEPOSIT | amount)
    await tab.page.set_viewport_size({"width": 360, "height": 740})

    assert await tab.page.locator(".figure strong").evaluate(LINES) == 1
    await tab.inspect("deposit-long-amount")


@pytest.mark.newcomer
async def test_a_form_names_its_own_fields(plain, browser, wallet):
    _, tab = await opened(plain, browser, wallet, "setup_agent")
    await tab.click("Approve the agent")
    await tab.page.get_by_label("Token").select_option(str(USDT))
    await tab.fill("Amount", "1.1234567")

    await tab.click("Continue")

    await tab.shows("“Amount” needs at most 6 decimals for USDT0")
