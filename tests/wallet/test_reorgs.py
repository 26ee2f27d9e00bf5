"""A deposit that was proved, and whose block is then replaced."""

import pytest

from boros_mcp.sandbox.owner import visit
from tests.wallet.helpers import DEPOSIT, WETH, allow, outcome, succeeded

pytestmark = pytest.mark.fault("F10")
ALWAYS_REVERTS = "0x60006000fd"


async def deposited(client, sandbox):
    """The tool's reply, and the transaction in a form that gives the same hash when resent."""
    started, rpc = await client.call("deposit", DEPOSIT), sandbox.ctx.rpc
    async with visit(started["url"]) as page:
        await page.answer(await rpc.call("eth_sendTransaction", *(await page.next())["params"]))
    tx_hash = (await succeeded(client, started))["txHash"]
    return started, tx_hash, await rpc.call("eth_getRawTransactionByHash", tx_hash)


async def is_undone(client, started):
    reply = await outcome(client, started, wait=0)
    claims = {"txHash", "collateralBalance"} & reply["data"].keys()
    return (reply["data"]["status"], claims) == ("unknown", set())


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("sped_up", [False, True])
async def test_it_is_unknown_until_it_lands_again(connect, sandbox, restarted, sped_up):
    await allow(sandbox)
    client, before, rpc = await connect(), await sandbox.snapshot(), sandbox.ctx.rpc
    started, tx_hash, raw = await deposited(client, sandbox)
    sent = await rpc.call("eth_getTransactionByHash", tx_hash)
    if restarted:
        await connect.close(client)
        client = await connect()

    await sandbox.reorg(before)

    assert await is_undone(client, started)
    if sped_up:
        again = {name: sent[name] for name in ("from", "to", "input")} | {"gas": hex(10**6)}
        tx_hash = await rpc.call("eth_sendTransaction", again)
    else:
        await rpc.call("eth_sendRawTransaction", raw)
    assert (await succeeded(client, started))["txHash"] == tx_hash


async def test_it_stands_in_an_earlier_block(client, sandbox):
    await allow(sandbox)
    before = await sandbox.snapshot()
    await sandbox.ctx.rpc.call("anvil_mine", 3, 0)
    started, tx_hash, raw = await deposited(client, sandbox)

    await sandbox.revert(before)
    await sandbox.ctx.rpc.call("eth_sendRawTransaction", raw)
    await sandbox.ctx.rpc.call("anvil_mine", 8, 0)

    assert (await succeeded(client, started))["txHash"] == tx_hash
    sandbox.rpc.rewrite("eth_getTransactionReceipt", lambda _: None)
    assert (await outcome(client, started, wait=0))["data"]["status"] == "succeeded"


async def test_it_is_undone_if_it_now_reverts(client, sandbox):
    await allow(sandbox)
    before = await sandbox.snapshot()
    started, _, raw = await deposited(client, sandbox)

    await sandbox.revert(before)
    await sandbox.ctx.rpc.call("anvil_setCode", sandbox.world.tokens[WETH].address, ALWAYS_REVERTS)
    await sandbox.ctx.rpc.call("eth_sendRawTransaction", raw)
    await sandbox.node.mine()

    assert await is_undone(client, started)


async def test_a_log_index_that_trails_does_not_bring_it_back(client, sandbox):
    await allow(sandbox)
    before = await sandbox.snapshot()
    started, tx_hash, _ = await deposited(client, sandbox)
    logs = (await sandbox.ctx.rpc.call("eth_getTransactionReceipt", tx_hash))["logs"]

    await sandbox.reorg(before)
    sandbox.rpc.rewrite("eth_getLogs", lambda _: logs)

    assert [await is_undone(client, started) for _ in range(2)] == [True, True]


async def test_a_node_without_the_receipt_undoes_nothing(client, sandbox):
    await allow(sandbox)
    started, tx_hash, _ = await deposited(client, sandbox)

    sandbox.rpc.rewrite("eth_getTransactionReceipt", lambda _: None)

    assert (await outcome(client, started, wait=0))["data"]["txHash"] == tx_hash
