"""What a page offers after its own action, and the command that keeps it alive."""

import asyncio
import json

import pytest
from playwright.async_api import expect

from tests.support.client import spawn
from tests.wallet.helpers import WETH, opened


async def approved(tab):
    await tab.connect()
    await tab.click("Approve the agent")
    await tab.shows("Next: deposit")


async def goes_on(tab, amount):
    await tab.page.get_by_label("Token").select_option(str(WETH))
    await tab.fill("Amount", amount)
    await tab.click("Continue")


async def first_line(process, start):
    while not (line := (await process.stderr.readline()).decode()).startswith(start):
        assert line
    return line.strip()


@pytest.mark.newcomer
async def test_a_declined_deposit_leads_back_to_its_form(plain, browser, wallet):
    _, tab = await opened(plain, browser, wallet, "setup_agent")
    await approved(tab)
    await goes_on(tab, "2")

    await tab.click("Decline")

    await tab.shows("Declined", "Next: deposit")
    await tab.inspect("deposit-declined")
    await goes_on(tab, "3")
    await tab.shows("Deposit to Boros", "3 WETH")


@pytest.mark.newcomer
async def test_a_stale_deposit_form_never_pays_for_gas(plain, sandbox, browser, wallet):
    _, tab = await opened(plain, browser, wallet, "setup_agent")
    await approved(tab)
    await tab.page.get_by_label("Token").select_option(str(WETH))
    await tab.fill("Amount", "80")
    await sandbox.owner.deposit(WETH, 2)
    # What the tab sends until its next refresh, however soon that comes.
    form = {"tokenId": str(WETH), "amount": "80"}
    await tab.page.route("**/continue", lambda r: r.continue_(post_data={"form": form}))

    await tab.click("Continue")

    await tab.shows("The deposit is already done", "Next: add gas")
    await expect(tab.page.get_by_label("Amount")).not_to_have_value("80")
    await tab.inspect("stale-form")


async def test_withdrawing_all_that_is_free_warns_of_liquidation(plain, sandbox, browser, wallet):
    await sandbox.owner.order(1, "long", "20")
    _, tab = await opened(plain, browser, wallet, "withdraw", {"tokenId": WETH, "humanAmount": 1})
    await tab.shows("The waiting time is")
    await expect(tab.page.locator("main")).not_to_contain_text("nearer to liquidation")

    _, tab = await opened(plain, browser, wallet, "withdraw", {"tokenId": WETH, "all": True})

    await tab.shows("nearer to liquidation", "Health falls to")
    await tab.inspect("withdraw-all")


@pytest.mark.newcomer
async def test_a_command_with_no_terminal_stays_for_the_next_steps(sandbox, browser, wallet):
    process = await spawn(sandbox.env, "setup-agent", "--json")
    try:
        tab = await browser.open(await first_line(process, "http"), wallet)
        await approved(tab)
        await first_line(process, "The page has more to do")
        assert json.loads(await process.stdout.readline())["data"]["status"] == "succeeded"

        await tab.page.reload()
        await goes_on(tab, "2")
        await tab.click("Deposit")
        await tab.shows("Deposited", "Next: add gas")
        await tab.page.close()

        assert await asyncio.wait_for(process.wait(), 60) == 0
    finally:
        if process.returncode is None:
            process.kill()


async def test_a_command_gives_no_unlock_link_that_would_die_with_it(sandbox):
    process = await spawn(sandbox.env | {"BOROS_KEY_PASSWORD": ""}, "setup-agent", "--json")
    try:
        assert not await process.stderr.readline()
        answer = json.loads((await process.communicate())[0])["data"]
    finally:
        if process.returncode is None:
            process.kill()

    assert "type it at the terminal's prompt, or set BOROS_KEY_PASSWORD" in answer["message"]


async def test_a_result_survives_a_reload_after_its_command_has_ended(sandbox, browser, wallet):
    process = await spawn(sandbox.env, "withdraw", "--token-id", "2", "--human-amount", "1.25")
    try:
        tab = await browser.open(await first_line(process, "http"), wallet)
        await tab.connect()
        await tab.click("Request withdrawal")
        await tab.shows("Withdrawal requested")
        assert await asyncio.wait_for(process.wait(), 60) == 0
    finally:
        if process.returncode is None:
            process.kill()

    for _ in range(2):
        await tab.page.reload()
        await tab.shows("Withdrawal requested", "Boros sends 1.25 WETH", "has ended")
    await tab.inspect("result-after-the-command")
