"""The persistent sandbox of `--sandbox`."""

import asyncio
import os
import signal
import sys
import time
from contextlib import asynccontextmanager

import pytest
from filelock import FileLock

from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import CROSS, MarketAcc, to_hex
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.sandbox.actors import OWNER
from boros_mcp.sandbox.owner import complete_link
from boros_mcp.sandbox.persistent import Folder, attach
from boros_mcp.settings import Settings
from boros_mcp.wiring import App
from tests.support.client import over_stdio, run_cli
from tests.support.processes import all_end, processes_with

ACC = MarketAcc.of(OWNER, 2)


@asynccontextmanager
async def user():
    async with attach(Settings.load()) as settings, App(settings) as app:
        yield app


async def deposit_and_pay_gas(app):
    router = app.venue.chain.contracts.router
    (token,) = await app.venue.chain.read(app.venue.chain.contracts.hub("tokenIdToAddress", 2))
    for call in (
        TOKEN.call(token, "approve", app.venue.network.router, 4 * WAD),
        router("vaultDeposit", 0, 2, CROSS, 3 * WAD),
        router("vaultPayTreasury", 2, WAD // 100),
    ):
        sent = {"to": call.target, "data": to_hex(call.data)}
        body = {"id": 1, "method": "eth_sendTransaction", "params": [sent]}
        reply = await app.venue.http.request("POST", app.settings.sandbox_wallet, json=body)
    return reply.json()["result"]


async def cash(app):
    return (await app.venue.chain.snapshot(accs=[ACC])).accounts[ACC].cash


async def test_users_share_it_and_it_outlasts_a_restart_and_a_kill(home):
    both = user(), user()
    first, second = await asyncio.gather(*(each.__aenter__() for each in both))
    assert sum("sandbox.host" in line for line in processes_with(home).values()) == 1
    assert first.settings.home != home
    await deposit_and_pay_gas(first)
    await both[0].__aexit__(None, None, None)
    assert await cash(second) == 3 * WAD
    await both[1].__aexit__(None, None, None)
    await all_end(home)

    async with user() as app:
        assert await cash(app) == 3 * WAD
        tx_hash = await deposit_and_pay_gas(app)
        receipt = await app.venue.chain.rpc.call("eth_getTransactionReceipt", tx_hash)
        (host,) = [pid for pid, line in processes_with(home).items() if "sandbox.host" in line]
        os.kill(host, signal.SIGKILL)
        await all_end(home)

    async with user() as app:
        assert await cash(app) == 6 * WAD
        again = await app.venue.chain.rpc.call("eth_getTransactionReceipt", tx_hash)
        assert (again["blockHash"], again["logs"]) == (receipt["blockHash"], receipt["logs"])
        assert await app.venue.api.get("accounts/gas-balance", {"root": OWNER}) == {
            "balanceInUSD": 50
        }
        assert not (await app.venue.chain.head()).is_stale


async def test_a_paper_trader_finds_the_account_again_after_a_restart(home, tmp_path):
    long = {"marketId": 1, "side": "long", "mode": "execute"}
    async with over_stdio({}, "--sandbox", log=tmp_path / "log") as client:
        await complete_link((await client.call("setup_agent"))["url"])
        deposit = {"tokenId": 2, "humanAmount": 1, "mode": "execute"}
        await complete_link((await client.call("deposit", deposit))["url"])
        await client.call("pay_gas", {"amount": 1, "marketId": 1})
        await client.call("place_order", long | {"size": "0.5", "orderType": "market"})
    await all_end(home)

    async with over_stdio({}, "--sandbox", log=tmp_path / "log") as client:
        (position,) = (await client.call("get_positions"))["items"]
        closed = await client.call("close_position", long)

    assert (position["size"], closed["filledSize"]) == ("0.5", "0.5")
    assert position["fixedApr"] == pytest.approx(0.08, abs=0.001)
    assert [path.name for path in home.iterdir()] == ["sandbox"]


async def test_it_ends_when_its_last_user_is_killed(home):
    server = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "boros_mcp", "--sandbox", stdin=asyncio.subprocess.PIPE
    )
    async with asyncio.timeout(120):
        while not Folder.of(home).address.exists():  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    await asyncio.sleep(0.5)

    server.kill()

    await all_end(home)
    assert Folder.of(home).saved.exists()


async def test_the_handshake_does_not_wait_for_it(home, tmp_path):
    folder = Folder.of(home)
    folder.path.mkdir(parents=True)
    gate = FileLock(folder.path / "attach.lock")
    gate.acquire()
    async with over_stdio({}, "--sandbox", log=tmp_path / "log") as client:
        assert "get_markets" in {tool.name for tool in (await client.mcp.list_tools()).tools}
        gate.release()
        assert len((await client.call("get_markets"))["items"]) == 10


async def test_the_owner_moves_time_and_rates_and_starts_afresh(home):
    moved = await run_cli(
        {}, "sandbox", "move-rate", "--market-id=1", "--fixed=10%", "--floating=.3"
    )
    advanced = await run_cli({}, "sandbox", "advance", "1", "Day", "8h", "--json")
    assert (moved.code, advanced.json["ok"]) == (0, True), (moved, advanced)

    async with user() as app:
        (info,) = await app.venue.chain.read(app.venue.chain.contracts.explorer("getMarketInfo", 1))
        assert info["markApr"] / WAD == pytest.approx(0.1, abs=0.0002)
        assert info["underlyingApr"] / WAD == pytest.approx(0.3)
        assert (await app.venue.chain.head()).time > time.time() + DAY
        unknown = await run_cli({}, "sandbox", "move-rate", "--market-id=99", "--fixed=0.1")
        percent = await run_cli({}, "sandbox", "move-rate", "--market-id=1", "--fixed=8")
        busy = await run_cli({}, "sandbox", "reset", "--yes")
    for run, cause in ((unknown, "no market 99"), (percent, "0.08 is 8%"), (busy, "in use")):
        assert run.code != 0
        assert cause in run.stdout + run.stderr

    assert (await run_cli({}, "sandbox", "reset", "--yes")).code == 0
    assert not Folder.of(home).path.exists()


async def test_a_damaged_file_is_named_and_kept(home):
    folder = Folder.of(home)
    folder.path.mkdir(parents=True)
    folder.saved.write_text("not a zip")

    with pytest.raises(BorosError) as raised:
        async with user():
            pass

    assert "chain.zip is damaged" in raised.value.details["cause"]
    assert folder.saved.read_text() == "not a zip"
