"""Finding every agent on a tall chain, through an RPC that caps a log search."""

import asyncio
import shutil

import pytest
from playwright.async_api import expect

from boros_mcp.protocol.network import ARBITRUM_ONE
from boros_mcp.sandbox.actors import AGENT
from boros_mcp.sandbox.owner import visit
from boros_mcp.venue.chain import ARB_SYS
from tests.support.guard import NOWHERE
from tests.wallet.helpers import done, opened, outcome, succeeded

HEIGHT, CAP = 512_000_000, 10_000_000
OLD_BLOCK = 362_100_000  # In Boros's first days.
DOUBT = "older agent may be missing"


class TallChain:
    """Shows the sandbox's blocks at Arbitrum's height, and those up to now as a year old."""

    def __init__(self, split):
        self.split = split
        self.cap = CAP
        self.searched = []
        self.broken_block = None
        self.answering = asyncio.Event()
        self.answering.set()

    def shown(self, block):
        return block + (OLD_BLOCK if block <= self.split else HEIGHT)

    async def __call__(self, call, ask):
        if call["method"] == "eth_getLogs":
            return await self._logs(call, ask)
        params = [self._lowered(each) for each in call.get("params", [])]
        reply = await ask(call | {"params": params})
        self._raise(reply.get("result"))
        return reply

    def _lowered(self, param):
        is_block = isinstance(param, str) and param.startswith("0x") and len(param) <= 10
        return hex(max(0, int(param, 16) - HEIGHT)) if is_block else param

    def _raise(self, found):
        if isinstance(found, dict):
            for name in found.keys() & {"number", "blockNumber"}:
                found[name] = found[name] and hex(self.shown(int(found[name], 16)))
            for log in found.get("logs", ()):
                self._raise(log)

    async def _logs(self, call, ask):
        (query,) = call["params"]
        first, last = int(query["fromBlock"], 16), int(query["toBlock"], 16)
        if first <= HEIGHT + self.split:
            self.searched.append((first, last))
            await self.answering.wait()
        if last - first >= self.cap or first <= (self.broken_block or -1) <= last:
            error = {"code": -32000, "message": "the block range is too wide"}
            return {"jsonrpc": "2.0", "id": call["id"], "error": error}
        reply = await ask(call | {"params": [query | {"fromBlock": "0x0", "toBlock": "latest"}]})
        for log in reply["result"]:
            self._raise(log)
        logs = [log for log in reply["result"] if first <= int(log["blockNumber"], 16) <= last]
        return reply | {"result": logs}


@pytest.fixture
async def tall(sandbox):
    """With an old agent that this profile has never heard of."""
    await sandbox.owner.approve_agent(AGENT, await sandbox.now() + 3600)
    chain = TallChain((await sandbox.chain.head()).number)
    await sandbox.node.mine()
    sandbox.rpc.distort(chain)
    code = await sandbox.ctx.rpc.call("eth_getCode", ARB_SYS, "latest")
    # It returns NUMBER + HEIGHT.
    await sandbox.ctx.rpc.call("anvil_setCode", ARB_SYS, f"0x4363{HEIGHT:08x}0160005260206000f3")
    yield chain
    chain.answering.set()
    await sandbox.ctx.rpc.call("anvil_setCode", ARB_SYS, code)


@pytest.fixture
def as_arbitrum(sandbox, monkeypatch):
    """The search takes the sandbox's Router for the real one, whose age it knows."""
    arbitrum = ARBITRUM_ONE.model_copy(update={"router": sandbox.network.router})
    monkeypatch.setattr("boros_mcp.wallet.actions.agent_search.ARBITRUM_ONE", arbitrum)


@pytest.fixture
async def offline(connect):
    return await connect(BOROS_API_URL=NOWHERE, BOROS_SANDBOX_WALLET=None)


async def test_the_exit_shows_before_the_search_ends_and_then_adds_the_agent(
    offline, sandbox, tall, browser, wallet
):
    await sandbox.owner.order(1, "long", "2")
    tall.answering.clear()
    started, tab = await opened(offline, browser, wallet, "emergency_exit")
    await tab.shows("Long 2 WETH", "Still searching")
    await tab.inspect("exit-searching")

    tall.answering.set()
    await expect(tab.page.get_by_text("Approved")).to_have_count(2)
    await expect(tab.page.get_by_text("Still searching")).to_have_count(0)
    await tab.inspect("exit-searched")
    await tab.click("Exit everything")

    ended = await succeeded(offline, started)
    assert sorted(ended["revoked"]) == sorted([AGENT, sandbox.agent])
    assert ended["allAgentsFound"] and DOUBT not in ended["message"]
    assert await sandbox.agent_expiry(AGENT) == await sandbox.position(1) == 0


@pytest.mark.parametrize("tool", ["emergency_exit", "revoke_agent"])
async def test_a_click_at_once_revokes_every_agent_in_few_round_trips(
    connect, proxy, sandbox, tall, tool
):
    shutil.rmtree(sandbox.home)
    proxy.delay = 0.15

    ended = await done(await connect(**proxy.env), tool)

    assert sorted(ended["revoked"]) == sorted([AGENT, sandbox.agent]) and ended["allAgentsFound"]
    assert len(tall.searched) == 52
    proxy.trips = [trip for trip in proxy.trips if b"eth_getLogs" in trip.body][:52]
    assert proxy.round_trips <= 8


async def test_on_arbitrum_one_the_search_starts_with_boros(connect, tall, as_arbitrum):

    preview = await (await connect()).call("emergency_exit", {"mode": "simulate"})

    assert preview["allAgentsFound"] and AGENT in preview["agents"]
    assert len(tall.searched) == 16


@pytest.mark.parametrize("tool", ["emergency_exit", "revoke_agent"])
async def test_a_gap_in_the_search_is_never_passed_off_as_complete(connect, sandbox, tall, tool):
    await sandbox.owner.approve_agent(sandbox.agent, await sandbox.now() + 3600)
    shutil.rmtree(sandbox.home)
    tall.broken_block = OLD_BLOCK + tall.split
    client = await connect()
    started = await client.call(tool)
    async with visit(started["url"]) as page:
        await page.complete()
        shown = str((await page.state())["parts"])

    ended = await succeeded(client, started)

    assert (ended["revoked"], ended["allAgentsFound"]) == ([sandbox.agent], False)
    assert DOUBT in ended["message"] and DOUBT in shown and "No agent" not in shown


@pytest.mark.parametrize("tool", ["emergency_exit", "revoke_agent"])
async def test_an_agent_approved_while_the_wallet_asks_is_reported(connect, sandbox, tool):
    shutil.rmtree(sandbox.home)
    client = await connect()
    started = await client.call(tool)
    async with visit(started["url"]) as page:
        request = await page.next()
        await sandbox.owner.approve_agent(AGENT, await sandbox.now() + 3600)
        await page.answer(await page.ask_wallet(request))

    ended = await outcome(client, started)

    assert (ended["error"]["code"], ended["data"]["remainingAgents"]) == ("PARTIAL", [AGENT])


async def test_the_page_that_revokes_a_lost_key_fills_in_as_it_searches(
    offline, sandbox, tall, browser, wallet
):
    shutil.rmtree(sandbox.home)
    tall.answering.clear()
    started, tab = await opened(offline, browser, wallet, "revoke_agent")
    await tab.shows("Still searching")
    await tab.inspect("revoke-searching")

    tall.answering.set()
    await expect(tab.page.get_by_text("Approved until")).to_have_count(2)
    await tab.inspect("revoke-searched")
    await tab.click("Revoke")

    assert len((await succeeded(offline, started))["revoked"]) == 2


async def test_a_search_that_hangs_does_not_hold_up_the_exit(client, sandbox, tall, monkeypatch):
    monkeypatch.setattr("boros_mcp.wallet.actions.agent_search._PATIENCE_SECONDS", 0.1)
    await sandbox.owner.order(1, "long", "2")
    tall.answering.clear()

    ended = await done(client, "emergency_exit")

    assert (ended["revoked"], ended["allAgentsFound"]) == ([sandbox.agent], False)
    assert await sandbox.position(1) == 0


async def test_a_lower_cap_is_met_with_narrower_spans(client, tall, as_arbitrum, monkeypatch):
    monkeypatch.setattr("boros_mcp.wallet.actions.agent_search._PATIENCE_SECONDS", 60)
    tall.cap = 2_000_000

    preview = await client.call("emergency_exit", {"mode": "simulate"})

    assert preview["allAgentsFound"] and AGENT in preview["agents"]


async def test_a_throttled_rpc_still_gives_every_agent(connect, proxy, sandbox, tall, as_arbitrum):
    await sandbox.owner.order(1, "long", "2")
    proxy.throttle(rpc=25)

    ended = await done(await connect(**proxy.env), "emergency_exit")

    assert sorted(ended["revoked"]) == sorted([AGENT, sandbox.agent]) and ended["allAgentsFound"]
    assert proxy.faults("throttled") and await sandbox.position(1) == 0
