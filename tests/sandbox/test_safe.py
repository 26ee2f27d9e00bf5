import pytest

from boros_mcp.protocol import safe
from boros_mcp.protocol.abi import TOKEN
from boros_mcp.protocol.ids import from_hex, pack_account
from boros_mcp.protocol.reverts import Revert
from boros_mcp.sandbox.actors import KEEPER, OTHER, OWNER
from boros_mcp.sandbox.default_world import WETH
from boros_mcp.sandbox.safe import LocalSafe


@pytest.mark.newcomer
async def test_a_two_of_three_safe_acts_on_boros_with_two_signatures_and_not_with_one(sandbox):
    rpc, router = sandbox.ctx.rpc, sandbox.network.router
    assert await rpc.call("eth_getCode", safe.SINGLETON.address, "latest") == "0x"
    ours = await LocalSafe.create(rpc, [OWNER, OTHER, KEEPER], 2)
    for pinned in safe.PINNED.values():
        assert pinned.is_code(from_hex(await rpc.call("eth_getCode", pinned.address, "latest")))

    token, expiry = sandbox.world.tokens[WETH].address, await sandbox.now() + 1000
    allow = TOKEN.call(token, "approve", router, 5)
    approve = sandbox.contracts.router("approveAgent", (ours.address, 0, sandbox.agent, expiry))
    alone = safe.Transaction.of(allow)
    signature = ours.sign(await ours.hash_of(alone), [OWNER])
    with pytest.raises(Revert):
        await sandbox.node.send(OWNER, safe.execution(ours.address, alone, signature))
    assert await ours.read("nonce") == 0
    await ours.execute(allow, approve)

    assert await sandbox.read(TOKEN.call(token, "allowance", ours.address, router)) == 5
    approved = sandbox.contracts.router("agentExpiry", pack_account(ours.address), sandbox.agent)
    assert await sandbox.read(approved) == expiry
