"""The owner's side of a guarded account: its set-up, its changes, its funds and its end."""

import asyncio
import json
import re
from decimal import Decimal
from pathlib import Path

import pytest
from playwright.async_api import expect

from boros_mcp.protocol import safe
from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.guard import Guard, GuardRecipe, GuardStatus
from boros_mcp.protocol.guard_risk import Corridor, GuardedMarket
from boros_mcp.protocol.ids import ZERO_ADDRESS, MarketAcc, from_hex
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.sandbox.actors import OTHER, OWNER
from boros_mcp.sandbox.npm import npm_package
from boros_mcp.sandbox.owner import visit
from boros_mcp.sandbox.safe import LocalSafe, install
from tests.guard.bounds import most_lost
from tests.support.guard import NOWHERE
from tests.support.real_wallets import SEND, SIGN, SafeApp
from tests.wallet.helpers import ORDER, RESTING, WETH, done, give, limit, opened, succeeded

pytestmark = pytest.mark.newcomer
GUARDED = {"guarded": True, "marketIds": [1]}
DEPOSIT = {"tokenId": WETH, "humanAmount": 5, "mode": "execute"}
EVERYTHING = {"tokenId": WETH, "all": True}
FEE = re.compile(r"Network fee.*About 0\.\d*[1-9]\d* ETH", re.S)
LONG = ORDER | {"size": "0.5"}


async def status_of(sandbox, module) -> GuardStatus:
    return GuardStatus.from_read(await sandbox.read(Guard(module).status()))


async def weth_of(sandbox, holder) -> Decimal:
    raw = await sandbox.read(TOKEN.call(sandbox.world.tokens[WETH].address, "balanceOf", holder))
    return Decimal(raw) / WAD


async def ether_of(sandbox, holder) -> int:
    return int(await sandbox.ctx.rpc.call("eth_getBalance", holder, "latest"), 16)


async def account_of(sandbox, root):
    acc = MarketAcc.of(root, WETH)
    return (await sandbox.chain.snapshot(accs=[acc])).accounts[acc]


async def stated_dollars(tab) -> list[int]:
    text = await tab.page.locator("#consequence").inner_text()
    return [int(each.replace(",", "")) for each in re.findall(r"\$([\d,]*\d)", text)]


async def test_the_main_job_with_a_new_safe(plain, sandbox, browser, metamask):
    before = await weth_of(sandbox, OWNER)
    started, tab = await opened(plain, browser, metamask, "setup_agent", GUARDED)
    await tab.shows("New Safe", "Its code is what Safe published", "has not been audited")
    await tab.inspect("guard-setup")
    proposed = await stated_dollars(tab)
    await tab.fill("Orders in a day", "40")
    await expect(tab.page.locator("#consequence")).not_to_contain_text(f"${proposed[0]:,} in")
    in_a_day, until_expiry, _ = await stated_dollars(tab)
    await tab.click("Set it up")
    await tab.shows("The guard is set", "Next: deposit")
    await tab.inspect("guard-set")
    made = await succeeded(plain, started)
    root, module = made["rootAddress"], made["moduleAddress"]
    assert metamask.prompted == [SEND, SEND]
    assert await sandbox.read(safe.SAFE.call(root, "getOwners")) == (OWNER,)
    assert await ether_of(sandbox, made["agentAddress"]) == WAD // 500
    (standing,) = (await status_of(sandbox, module)).markets.values()
    assert standing.limit.daily_size == 40 * WAD
    # Whatever is deposited, the guard's own formula stays within what the page stated.
    market, price = [GuardedMarket(await sandbox.market(1), standing.limit)], 2500
    for stated, seconds in ((in_a_day, DAY), (until_expiry, 30 * DAY)):
        worst = max(most_lost(market, n * WAD // 20, seconds) for n in range(1, 400))
        assert 0.7 * stated < worst * price / WAD <= stated

    await expect(tab.page.locator("option")).to_have_text([re.compile("WETH")])
    await tab.fill("Amount", "5")
    await tab.click("Continue")
    await tab.shows("Let your Safe take exactly 5 WETH")
    await tab.inspect("guard-deposit")
    await tab.click("Deposit")
    await tab.shows("Deposited", "Next: your first trade")
    assert await weth_of(sandbox, OWNER) == before - 5
    await plain.call("place_order", LONG)
    assert (await account_of(sandbox, root)).position(1).size == WAD // 2

    metamask.prompted.clear()
    started, tab = await opened(
        plain, browser, metamask, "change_limits", {"orderNotional": 200_000}
    )
    await tab.click("Sign the limits")
    await succeeded(plain, started)
    assert await limit(plain, "orderNotional") == "200000"
    await plain.call("close_position", {"marketId": 1, "side": "long", "mode": "execute"})

    started, tab = await opened(plain, browser, metamask, "withdraw", EVERYTHING)
    await tab.click("Request withdrawal")
    await tab.shows("Next: from your Safe to your wallet")
    await tab.inspect("guard-withdrawal")
    requested = await succeeded(plain, started)
    await tab.click("Continue")
    await tab.shows("arrives after")
    await sandbox.node.mine(await sandbox.now() + requested["cooldownSeconds"] + 1)
    await tab.click("Continue")
    await tab.shows("Send it to your wallet")
    await tab.inspect("guard-pay-out")
    await tab.click("Send")
    await tab.shows("is in your wallet")
    assert await weth_of(sandbox, OWNER) == before - 5 + Decimal(requested["humanAmount"])
    assert Decimal(requested["humanAmount"]) > Decimal("4.99")
    assert metamask.prompted == [SIGN, SEND, SEND]


async def test_the_main_job_with_an_existing_two_of_three_safe(plain, sandbox, browser):
    app = await SafeApp.create(sandbox)
    await give(sandbox, WETH, app.address, 10)

    async def carried_out(tool, arguments, button):
        started, tab = await opened(plain, browser, app, tool, arguments)
        await tab.click(button)
        await app.carry_out()
        return await succeeded(plain, started)

    _, tab = await opened(plain, browser, app, "setup_agent", GUARDED)
    await tab.shows("2 of 3")
    await tab.inspect("guard-multisig")
    await tab.click("Set it up")
    await tab.shows("Send it a little ETH")
    await sandbox.ctx.rpc.call("anvil_setBalance", app.address, hex(WAD // 100))
    made = await carried_out("setup_agent", GUARDED, "Set it up")
    assert made["rootAddress"] == app.address
    await carried_out("deposit", DEPOSIT, "Deposit")
    await plain.call("place_order", LONG)
    assert (await account_of(sandbox, app.address)).position(1).size == WAD // 2

    left = await carried_out("emergency_exit", {}, "Exit everything")

    assert left["revoked"] == [made["agentAddress"]] and left["localKeyCleared"]
    assert (await status_of(sandbox, made["moduleAddress"])).key == ZERO_ADDRESS
    assert (await account_of(sandbox, app.address)).position(1).size == 0
    requested = await carried_out("withdraw", EVERYTHING, "Request withdrawal")
    await sandbox.advance(requested["cooldownSeconds"] + 1)
    assert await weth_of(sandbox, app.address) == 5 + Decimal(requested["humanAmount"])
    assert app.prompted == [SEND] * 4
    refused = await plain.fail("withdraw", EVERYTHING | {"fromSafe": True})
    assert "stays in the Safe" in refused["message"]


async def test_a_safe_that_cannot_batch_is_set_up_call_by_call_and_past_a_restart(
    connect, plain, sandbox, browser
):
    app = await SafeApp.create(sandbox)
    app.batches = False
    await sandbox.ctx.rpc.call("anvil_setBalance", app.address, hex(WAD // 100))
    started, tab = await opened(plain, browser, app, "setup_agent", GUARDED)
    await tab.click("Set it up")

    proposal = await app.next()
    assert "moduleAddress" not in await plain.call("agent_status")  # Its guard is not there yet.
    for _ in range(4):
        await app.carry_out(proposal)
        proposal = await app.next()
    await tab.page.close()
    await connect.close(plain)

    await app.carry_out(proposal)

    restarted = await connect()
    await succeeded(restarted, started)
    made = await restarted.call("agent_status")
    guard = await status_of(sandbox, made["moduleAddress"])
    assert (guard.key, guard.enabled, list(guard.markets)) == (made["agentAddress"], True, [1])


async def test_each_change_is_one_transaction_and_leaves_the_rest_alone(client, sandbox):
    async def changed(tool, arguments, form=None):
        sent = int(await sandbox.ctx.rpc.call("eth_getTransactionCount", OWNER, "latest"), 16)
        result = await done(client, tool, arguments, form)
        assert await sandbox.ctx.rpc.call("eth_getTransactionCount", OWNER, "latest") == hex(
            sent + 1
        )
        return result, await status_of(sandbox, made["moduleAddress"])

    made = await done(client, "setup_agent", GUARDED | {"expiryDays": 10}, {"cap1": "7"})
    first = await status_of(sandbox, made["moduleAddress"])
    assert (await client.call("setup_agent"))["status"] == "succeeded"

    _, added = await changed("setup_agent", {"marketIds": [2]})
    assert (added[:2], added.markets[1], list(added.markets)) == (
        first[:2],
        first.markets[1],
        [1, 2],
    )

    await sandbox.move_rate(1, "0.105")
    _, moved = await changed("setup_agent", {"marketIds": [1]})
    market = await sandbox.market(1)
    assert Corridor.of(first.markets[1].limit, market.tick_step).is_drifting(market.mark)
    assert not Corridor.of(moved.markets[1].limit, market.tick_step).is_drifting(market.mark)
    assert (moved.markets[1].limit.cap, moved.markets[2]) == (7 * WAD, added.markets[2])

    _, renewed = await changed("setup_agent", {"guarded": True})
    assert (renewed.key, renewed.markets) == (first.key, moved.markets)
    assert renewed.expiry > first.expiry + 19 * DAY

    result, replaced = await changed("setup_agent", {"force": True})
    assert replaced.key == result["agentAddress"] != first.key

    result, revoked = await changed("revoke_agent", {})
    assert (revoked.key, result["revoked"], result["localKeyCleared"]) == (
        ZERO_ADDRESS,
        [replaced.key],
        True,
    )

    async with asyncio.timeout(30):  # Both keys gave their ETH back.
        while await ether_of(sandbox, made["rootAddress"]) < 0.0035 * WAD:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    again, revived = await changed("setup_agent", {})
    assert again["rootAddress"] == made["rootAddress"]
    assert revived.key not in (first.key, replaced.key, ZERO_ADDRESS)


async def test_isolated_margin_comes_back_with_a_withdrawal(client, sandbox):
    made = await done(client, "setup_agent", GUARDED)
    before = await weth_of(sandbox, OWNER)
    await give(sandbox, WETH, made["rootAddress"], 2)
    await done(client, "deposit", DEPOSIT | {"marketId": 1})
    assert (await weth_of(sandbox, OWNER), await weth_of(sandbox, made["rootAddress"])) == (
        before - 5,
        0,
    )

    requested = await done(client, "withdraw", EVERYTHING)
    assert "fromSafe" in requested["message"]
    await sandbox.advance(requested["cooldownSeconds"] + 1)
    await done(client, "withdraw", EVERYTHING | {"fromSafe": True})

    assert await weth_of(sandbox, OWNER) == before


async def test_the_exit_needs_no_key_file_api_or_rpc(
    client, connect, sandbox, browser, metamask, tmp_path
):
    made = await done(client, "setup_agent", GUARDED)
    await done(client, "deposit", DEPOSIT)
    await client.call("place_order", LONG)
    home = tmp_path / "another-computer"
    cut_off = await connect(BOROS_HOME=home, BOROS_API_URL=NOWHERE, ARBITRUM_RPC=NOWHERE)
    asked = {"userAddress": made["rootAddress"]}

    started, tab = await opened(cut_off, browser, metamask, "emergency_exit", asked)
    await tab.shows("Your Safe", "Revoked", "Closed")
    await expect(tab.page.locator("#problem")).to_be_empty()
    await tab.inspect("guard-exit")
    await tab.click("Exit everything")

    await tab.shows("You are out")
    assert (await succeeded(cut_off, started))["revoked"] == [made["agentAddress"]]
    assert metamask.prompted == [SEND]
    assert (await account_of(sandbox, made["rootAddress"])).position(1).size == 0
    elsewhere = await connect(BOROS_HOME=home)
    assert (await status_of(sandbox, made["moduleAddress"])).key == ZERO_ADDRESS
    assert (await done(elsewhere, "setup_agent", GUARDED))["rootAddress"] == made["rootAddress"]


async def test_each_page_of_a_signer_states_its_fee(client, browser, metamask):
    async def states_it(name, tool, arguments):
        started, tab = await opened(client, browser, metamask, tool, arguments)
        await expect(tab.page.locator("main")).to_contain_text(FEE)
        await tab.inspect(f"guard-fee-{name}")
        return started, tab

    started, tab = await states_it("setup", "setup_agent", GUARDED)
    await tab.shows("ETH for the key\n0.002 ETH")
    await tab.click("Set it up")
    await succeeded(client, started)
    await done(client, "deposit", DEPOSIT)
    await client.call("place_order", LONG)

    _, tab = await states_it("change", "setup_agent", {"marketIds": [2]})
    changes = tab.page.locator("section", has_text="What is proposed").locator(".row")
    await expect(changes).to_have_text([re.compile("BINANCE-BTCUSDT.*Not allowed", re.S)])
    await states_it("withdraw", "withdraw", {"tokenId": WETH, "humanAmount": 1})
    await states_it("revoke", "revoke_agent", {})
    await states_it("exit", "emergency_exit", {})


async def test_an_added_market_reaches_the_dashboard(client, browser, metamask):
    books = [await client.call("get_orderbook", {"marketId": each}) for each in (1, 3)]
    default, added = [book["marketSymbol"] for book in books]
    started, tab = await opened(client, browser, metamask, "setup_agent", GUARDED)
    await tab.page.get_by_text("Add another market").click()
    await tab.page.locator("summary", has_text=added).click()
    await tab.page.locator("details details[open]").get_by_label("Trade this market").check()
    await tab.inspect("guard-add-market")
    await tab.click("Set it up")
    await succeeded(client, started)
    await done(client, "deposit", DEPOSIT)
    await client.call("place_order", LONG | {"stopLossApr": 0.07})

    tab = await browser.open((await client.call("open_dashboard"))["url"])

    rows = tab.page.locator("#guard tbody tr")
    await expect(rows).to_contain_text([default, added])
    await expect(rows.first).to_contain_text(
        re.compile(r"6\.40% to 9\.58%.*1\.5\d* of 2 WETH", re.S)
    )
    await tab.shows("The key's ETH", "0.5 WETH of the long")
    await expect(tab.page.locator(".tiles")).not_to_contain_text("Gas balance")
    await tab.inspect("dashboard-guarded")


async def test_a_named_safe_is_shown_and_checked_before_the_wallet_is_asked(client, sandbox):
    rpc = sandbox.ctx.rpc
    mine, theirs = [await LocalSafe.create(rpc, [owner], 1) for owner in (OWNER, OTHER)]
    shared = await LocalSafe.create(rpc, [OWNER, OTHER], 2)
    fake = await LocalSafe.create(rpc, [OWNER], 1, 1)
    await rpc.call(
        "anvil_setCode", fake.address, await rpc.call("eth_getCode", fake.address, "latest") + "00"
    )
    await mine.execute(sandbox.contracts.router("approveAgent", (mine.address, 0, OTHER, 2**40)))
    started = await client.call("setup_agent", GUARDED)

    async with visit(started["url"]) as page:
        for form, reason in (
            ({"safe": "0x5afe"}, "an address of 0x"),
            ({"safe": OTHER}, "is not a Safe"),
            ({"safe": fake.address}, "is not a Safe"),
            ({"safe": theirs.address}, "not the owner's wallet"),
            ({"safe": shared.address}, "needs 2 signatures"),
            ({"safe": mine.address, "low1": "50"}, "lowest rate below its highest"),
        ):
            with pytest.raises(Exception, match="now shows that Safe"):
                await page.next(form)
            with pytest.raises(Exception, match=reason):
                await page.next(form)
        with pytest.raises(Exception, match="at least one"):
            await page.next({"market1": "off"})
        state = await page.state()
        while "no guard binds it" not in state["parts"]["summary"]:
            state = await page.state(state["version"])
        await page.complete({"closeLow1": "-1.5"})

    guard = await status_of(sandbox, GuardRecipe(sandbox.network, mine.address).guard.address)
    assert guard.key == (await succeeded(client, started))["agentAddress"]
    assert guard.markets[1].limit.close_low < 0
    assert (await client.fail("setup_agent", {"guarded": False}))["code"] == "INVALID_PARAMS"


async def test_the_manuals_calls_recover_everything_without_this_program(client, sandbox):
    def numbers(value):
        if isinstance(value, list):
            return list(map(numbers, value))
        return int(value) if isinstance(value, str) else value

    made = await done(client, "setup_agent", GUARDED)
    await done(client, "deposit", DEPOSIT)
    await done(client, "deposit", DEPOSIT | {"marketId": 1, "humanAmount": 2})
    await client.call("place_order", LONG)
    await client.call("place_order", RESTING | {"size": "0.5"})
    manual = (Path(__file__).parents[2] / "docs/guarded-setup.md").read_text("utf-8")
    calls = [
        sandbox.contracts.router(name, *numbers(json.loads(f"[{arguments}]")))
        for name, arguments in re.findall(r"\| `(\w+)` \| `(.+)` \|", manual)
    ]
    own = LocalSafe(sandbox.node, made["rootAddress"], (OWNER,), 1)
    removal = safe.SAFE.call(
        own.address, "disableModule", "0x" + "1".zfill(40), made["moduleAddress"]
    )

    await own.execute(removal, *calls)
    await sandbox.node.mine(await sandbox.now() + DAY)
    await own.execute(sandbox.contracts.hub("finalizeVaultWithdrawal", own.address, WETH))

    account = await account_of(sandbox, own.address)
    assert (len(calls), account.positions, await weth_of(sandbox, own.address)) == (4, {}, 4)
    assert account.cash > 2.99 * WAD
    assert (await client.fail("place_order", LONG))["code"] == "AGENT_EXPIRED"


@pytest.mark.parametrize(
    ("package", "name"),
    [
        ("@gnosis.pm/safe-contracts@1.3.0", "GnosisSafe"),
        ("@safe-global/safe-smart-account@1.5.0", "Safe"),
    ],
)
async def test_an_older_or_newer_safe_can_be_guarded(client, sandbox, package, name):
    async def deployed(contract):
        (artifact,) = artifacts.rglob(f"{contract}.json")
        code = from_hex(json.loads(artifact.read_bytes())["bytecode"])
        return (await sandbox.node.transact(OTHER, None, code))["contractAddress"]

    artifacts = await asyncio.to_thread(npm_package, package) / "build/artifacts/contracts"
    singleton, factory = await deployed(f"{name}L2"), await deployed(f"{name}ProxyFactory")
    setup = safe.SAFE["setup"].encode(
        [OWNER], 1, ZERO_ADDRESS, b"", *[ZERO_ADDRESS] * 2, 0, ZERO_ADDRESS
    )
    creation = safe.SAFE.call(factory, "createProxyWithNonce", singleton, setup, 0)
    (address,) = await sandbox.node.read(OWNER, creation)
    await sandbox.node.send(OWNER, creation)
    async with visit((await client.call("setup_agent", GUARDED))["url"]) as page:
        await page.post(f"{page.act}/consequence", {"form": {"safe": address}})
        await page.complete()

    await done(client, "deposit", DEPOSIT)
    await client.call("place_order", LONG)

    assert (await account_of(sandbox, address)).position(1).size == WAD // 2


async def test_a_preview_states_the_loss_and_bad_requests_are_refused(client, sandbox):
    shown = await client.call("setup_agent", {"guarded": True, "mode": "simulate"})
    tokens = [sandbox.world.markets[market_id].token_id for market_id in shown["markets"]]
    assert sorted(tokens) == sorted(sandbox.world.tokens)
    day, total = (Decimal(shown[f"stolenKey{span}Usd"]) for span in ("Day", "Total"))
    assert 200 * len(tokens) < day < 400 * len(tokens) < total
    assert (await client.call("confirm_action", {"previewId": shown["previewId"]}))["url"]

    for tool, arguments, code in (
        ("setup_agent", {"guarded": True, "marketIds": [999]}, "MARKET_NOT_FOUND"),
        ("setup_agent", {"marketIds": [1]}, "INVALID_PARAMS"),
        ("withdraw", {"tokenId": WETH, "humanAmount": 1, "fromSafe": True}, "INVALID_PARAMS"),
    ):
        assert (await client.fail(tool, arguments))["code"] == code
    await done(client, "setup_agent")
    assert "plain agent" in (await client.fail("setup_agent", GUARDED))["message"]


async def test_other_code_at_a_pinned_address_stops_the_set_up(client, sandbox):
    await install(sandbox.ctx.rpc)
    await sandbox.ctx.rpc.call("anvil_setCode", safe.MULTI_SEND_CALL_ONLY.address, "0x00")

    refused = await client.fail("setup_agent", GUARDED)

    assert refused["code"] == "WRONG_CHAIN" and "MultiSendCallOnly" in refused["message"]


async def test_the_page_shows_what_is_enabled_and_where_its_figure_ends(
    plain, sandbox, browser, metamask
):
    started, tab = await opened(plain, browser, metamask, "setup_agent", GUARDED)
    await tab.shows("New Safe", "and its funding rate stay between")
    shown = (await tab.page.locator("body").inner_text()).lower()
    await tab.inspect("guard-before")
    # Fractions typed as percentages put the whole corridor far below today's rate of 8%.
    for label, text in (("Lowest rate to close", "0.048"), ("Lowest rate (%)", "0.064")):
        await tab.fill(label, text)
    for label, text in (("Highest rate (%)", "0.096"), ("Highest rate to close", "0.112")):
        await tab.fill(label, text)
    await tab.fill("Largest position", "100")
    await tab.shows("is outside its corridor")
    await tab.click("Set it up")
    await tab.shows("The guard is set", "Beyond them it can be all")
    await tab.inspect("guard-after")

    made, market = await succeeded(plain, started), await sandbox.market(1)
    assert made["moduleAddress"] in re.sub(r"\s", "", shown)
    short_at_the_edge = market.value(100 * WAD, market.mark - WAD // 1000) / WAD * 2500
    assert float(made["stolenKeyDayUsd"]) > short_at_the_edge
    _, tab = await opened(plain, browser, metamask, "setup_agent", {"guarded": True})
    await tab.shows("It stays the same key", "The key works until")
    await tab.inspect("guard-renewal")
