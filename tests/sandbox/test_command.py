"""`boros-mcp sandbox` in the foreground."""

import json
import signal
from contextlib import asynccontextmanager
from decimal import Decimal
from pathlib import Path

import pytest
from eth_account import Account

from boros_mcp.protocol.abi import ROUTER
from boros_mcp.protocol.ids import from_hex
from boros_mcp.sandbox.api.relay import simulation_errors
from boros_mcp.sandbox.opening import FORK_CHAIN_ID
from tests.support.client import in_memory, run_cli, spawn
from tests.support.guard import NOWHERE
from tests.support.processes import all_end, processes_with

BUY = ("place-order", "--market-id=1", "--side=long", "--size=0.5", "--order-type=market")


@asynccontextmanager
async def foreground(marker: Path, *options: str, ending=signal.SIGTERM, **env: str):
    process = await spawn({"BOROS_HOME": str(marker), **env}, "sandbox", "--json", *options)
    try:
        line = await process.stdout.readline()
        assert line, (await process.stderr.read()).decode()
        assert any("anvil" in command for command in processes_with(marker).values())
        yield json.loads(line)
    finally:
        if process.returncode is None:
            process.send_signal(ending)
    assert (await process.wait(), await process.stdout.read()) == (0, b"")
    await all_end(marker)


async def test_a_ready_sandbox_takes_an_order_and_leaves_nothing_behind(tmp_path):
    async with foreground(tmp_path, "--ready", ending=signal.SIGINT) as up:
        assert Account.from_key(up["ownerKey"]).address.lower() == up["owner"]
        assert json.loads(up["env"]["BOROS_DEPLOYMENT"])["router"] == up["router"]
        bought = await run_cli(up["env"], *BUY, "--mode=execute", "--json")
        advanced = await run_cli(up["env"], "sandbox", "advance", "8h")

    assert bought.json["data"]["filledSize"] == "0.5"
    assert advanced.code == 0
    assert not Path(up["env"]["BOROS_HOME"]).exists()


async def test_a_fork_trades_on_the_books_that_it_copied(sandbox, tmp_path):
    await sandbox.other.deposit(2, 5)
    await sandbox.other.order(1, "short", "0.5", "0.0801")
    best = (await sandbox.market(1)).asks[0]
    fork = "--ready", "--fork", sandbox.env["ARBITRUM_RPC"]
    deployment = sandbox.env["BOROS_DEPLOYMENT"]

    async with foreground(tmp_path, *fork, BOROS_DEPLOYMENT=deployment) as up:
        async with in_memory(up["env"]) as client:
            markets = await client.call("get_markets")
            order = {"marketId": 1, "side": "long", "size": "0.5", "orderType": "market"}
            bought = await client.call("place_order", order | {"mode": "execute"})
            app = await client.backend.app()
            sent = await app.venue.chain.rpc.call("eth_getTransactionByHash", bought["txHash"])
        moved = await run_cli(up["env"], "sandbox", "move-rate", "--market-id=3", "--fixed=0.12")

    assert {row["symbol"] for row in markets["items"]} == {
        market.symbol for market in sandbox.world.markets.values()
    }
    assert bought["averageApr"] == pytest.approx(best.rate / 10**18)
    assert (app.venue.network.chain_id, moved.code) == (FORK_CHAIN_ID, 0)
    assert (await sandbox.market(1)).asks[0] == best
    assert await sandbox.position(1) == Decimal(0)
    # The fork's signed call means nothing on the chain that was forked.
    _, calls = ROUTER["tryAggregate"].decode_input(from_hex(sent["input"]))
    assert await simulation_errors(sandbox.ctx, calls) == {0: "AuthInvalidMessage()"}


async def test_a_fork_of_a_chain_without_boros_is_refused(sandbox):
    run = await run_cli({}, "sandbox", "--fork", sandbox.env["ARBITRUM_RPC"])

    assert run.code != 0
    assert "no Boros Router" in run.stdout + run.stderr


@pytest.mark.parametrize("url", ["arbitrum", f"{NOWHERE}/v2/secret-key"], ids=["word", "down"])
async def test_a_fork_of_nothing_is_refused_without_repeating_the_address(url):
    run = await run_cli({}, "sandbox", "--json", "--fork", url)

    assert run.json["error"]["message"].startswith("--fork: ")
    assert "secret-key" not in run.stdout + run.stderr


async def test_without_anvil_or_node_it_says_what_to_install(tmp_path):
    bare = {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}

    run = await run_cli(bare, "sandbox", "--json")

    assert run.json["error"]["code"] == "SANDBOX_UNAVAILABLE"
    assert "Node" in run.json["error"]["hint"]


@pytest.mark.parametrize("duration", ["8", "8 months"])
async def test_a_duration_needs_a_known_unit(duration):
    run = await run_cli({}, "sandbox", "advance", duration)

    assert run.code != 0
    assert "8h" in run.stdout + run.stderr
