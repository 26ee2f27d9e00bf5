"""A paper account that lasts for months, and from one release to the next."""

import asyncio
import gzip
import json
import operator
import os
import signal
import zipfile

import pytest

from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import AMM_ACCOUNT, MAIN_ACCOUNT, to_hex
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.sandbox.actors import OWNER
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.gas import GasLedger
from boros_mcp.sandbox.default_world import MARKETS, WETH
from boros_mcp.sandbox.opening import dump_chain, new_chain
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.sandbox.persistent import Folder
from boros_mcp.sandbox.runtime import run_sandbox
from tests.sandbox.test_persistent import cash, deposit_and_pay_gas, user
from tests.support.client import over_stdio
from tests.support.processes import all_end, processes_with
from tests.support.trader import Trader

LONG = {"side": "long", "size": "0.5", "orderType": "market", "mode": "execute"}
AMPLE = {"BOROS_CU_PER_MINUTE": "100000"}


def paper(tmp_path):
    return over_stdio(AMPLE, "--sandbox", log=tmp_path / "log")


async def advance(home, http, days):
    url = Folder.of(home).address.read_text() + "/control"
    async with http.session.post(url, json={"seconds": days * DAY}) as reply:
        assert reply.status == 200, await reply.text()


def saved(home):
    with zipfile.ZipFile(Folder.of(home).saved) as file:
        chain = json.loads(gzip.decompress(file.read("chain.json.gz")))
        return json.loads(file.read("records.json")), chain


def weight(home):
    """What anvil holds, and so copies for each block and writes for each save."""
    _, chain = saved(home)
    slots = sum(len(account["storage"]) for account in chain["accounts"].values())
    return Folder.of(home).saved.stat().st_size, len(chain["blocks"]), slots


async def everything(client, tool, **arguments):
    rows, token = [], None
    while token or not rows:
        found = await client.call(tool, arguments | {"limit": 50, "resumeToken": token})
        rows, token = rows + found["items"], found.get("resumeToken")
        assert rows
    return rows


async def test_after_months_it_is_as_small_as_at_first_and_has_its_history(home, tmp_path, http):
    async with paper(tmp_path) as client:
        await client.call("get_assets")
        size, blocks, slots = weight(home)
        await complete_link((await client.call("setup_agent", {"expiryDays": 365}))["url"])
        deposit = {"tokenId": WETH, "humanAmount": 3, "mode": "execute"}
        await complete_link((await client.call("deposit", deposit))["url"])
        await client.call("pay_gas", {"amount": 1, "marketId": 1})
        await client.call("place_order", LONG | {"marketId": 4})
        await client.call("add_liquidity", {"marketId": 3, "humanCash": 1, "mode": "execute"})
        for days in (55, 2, 28):
            await advance(home, http, days)
        settlements = await everything(client, "get_pnl_history")
        account = (await client.call("get_portfolio_summary"))["accounts"]
        markets = await everything(client, "get_markets", includeMatured=True)
    await all_end(home)

    assert all(map(operator.lt, weight(home), (size, blocks, 2 * slots), strict=True)), weight(home)
    emptied = set(saved(home)[0]["world"]["emptied"])
    assert emptied >= {1, 2, 5, 6, 7} and not emptied & {3, 4}
    async with paper(tmp_path) as client:
        assert await everything(client, "get_pnl_history") == settlements
        assert (await client.call("get_portfolio_summary"))["accounts"] == account
        again = await everything(client, "get_markets", includeMatured=True)
        assert [(m["symbol"], m["markApr"]) for m in again] == [
            (m["symbol"], m["markApr"]) for m in markets
        ]
        await client.call("remove_liquidity", {"marketId": 3, "all": True, "mode": "execute"})
        newest = await client.call("place_order", LONG | {"market": "Hyperliquid ETH Gate"})
        assert newest["filledSize"] == "0.5"

        async with user() as app:
            # A narrow search ends its runs on blocks that the chain has dropped.
            app.venue.chain.log_span, head = 250, await app.venue.chain.head()
            approval = [to_hex(ROUTER["AgentApproved"].topic)]
            found = await app.venue.chain.events([], approval, 0, head.number)
            assert [event.args["account"][-1] for event in found] == [MAIN_ACCOUNT, AMM_ACCOUNT]


async def test_a_server_goes_on_when_the_host_is_killed(home, tmp_path):
    async with user() as app, paper(tmp_path) as client:
        await deposit_and_pay_gas(app)
        whose = {"userAddress": OWNER}
        before = (await client.call("get_portfolio_summary", whose))["accounts"]
        doomed = {
            pid: line
            for pid, line in processes_with(home).items()
            if "sandbox.host" in line or "anvil" in line
        }
        os.kill(next(pid for pid, line in doomed.items() if "sandbox.host" in line), signal.SIGKILL)
        while doomed.keys() & processes_with(home).keys():  # noqa: ASYNC110
            await asyncio.sleep(0.05)

        assert (await client.call("get_portfolio_summary", whose))["accounts"] == before != []
        await deposit_and_pay_gas(app)
        assert await cash(app) == 6 * WAD


async def test_one_of_the_first_release_gains_the_new_markets(home, tmp_path, monkeypatch):
    """It had seven, and gave id 8 to the successor of market 4."""
    with monkeypatch.context() as patch:
        for market_id in (10, 9, 8):  # They are put back in reverse.
            patch.delitem(MARKETS, market_id)
        async with new_chain() as opened, run_sandbox(opened, 1000) as old:
            await old.owner.deposit(WETH, 1)
            await Trader(old.ctx, old.owner.address).order(3, "long", 2)
            await old.owner.pay_gas(WETH, "0.01")
            await old.advance(28 * DAY)
            world = old.ctx.world.model_dump(mode="json", exclude={"bookless", "emptied"})
            dump = await dump_chain(opened.http, opened.url)
    world["markets"]["3"]["pair"] = "ETH"
    gas = {"next_block": 10**6, "balances": {OWNER: 7.0}}
    states = {"Successors": {"newest": {4: 8}}, "GasLedger": gas}
    write(home, {"version": 1, "world": world, "states": states, "seconds_ahead": 28 * DAY}, dump)

    async with paper(tmp_path) as client:
        (position,) = (await client.call("get_positions", {"userAddress": OWNER}))["items"]
        rows = await everything(client, "get_markets", include=["name", "ammId", "maturity"])
    await all_end(home)

    assert (position["marketId"], position["size"]) == (3, "2")
    new = {row["marketId"]: row for row in rows if row["marketId"] >= 8}
    assert {i: (row["symbol"].rpartition("-")[0], row.get("ammId")) for i, row in new.items()} == {
        8: ("BINANCE-ETHUSDT", None),
        9: ("GATE-ETHUSDT", None),
        10: ("HYPERLIQUID-ETH-GATE-ETHUSDT", 100),
        11: ("KUCOIN-BNBUSDT", 110),
    }
    records, _ = saved(home)
    markets = records["world"]["markets"]
    assert markets["3"]["maturity"] == markets["9"]["maturity"] == markets["10"]["maturity"]
    assert (records["version"], markets["3"]["pair"]) == (2, "ETHUSDC")
    assert records["states"]["gas"]["balances"] == {OWNER: 7}


def write(home, records, dump=b""):
    Folder.of(home).path.mkdir(parents=True)
    with zipfile.ZipFile(Folder.of(home).saved, "w") as file:
        file.writestr("records.json", json.dumps(records))
        file.writestr("chain.json.gz", dump)


async def test_one_of_a_newer_release_is_refused_and_left_as_it_is(home):
    write(home, {"version": 3})
    before = Folder.of(home).saved.read_bytes()

    with pytest.raises(BorosError) as raised:
        async with user():
            pass

    assert "newer release" in raised.value.details["cause"]
    assert "Upgrade" in raised.value.hint and "reset" not in raised.value.hint
    assert Folder.of(home).saved.read_bytes() == before


async def test_records_are_saved_under_names_that_outlast_their_classes(sandbox):
    class Renamed(GasLedger, title="gas"):
        pass

    await sandbox.set_gas_balance(3)
    reopened = Context(sandbox.ctx.rpc, sandbox.world, sandbox.ctx.saved_states())

    assert reopened.state(Renamed).balances == {OWNER: 3}
