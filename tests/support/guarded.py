"""A guarded account in the sandbox, and the ways in which its transactions go astray."""

from copy import copy
from dataclasses import replace

from eth_account import Account

from boros_mcp.protocol.guard import Guard, GuardStatus
from boros_mcp.protocol.ids import to_hex
from boros_mcp.sandbox import ready
from boros_mcp.sandbox.safe import LocalSafe
from tests.support.faults.sequencer import SequencerFaults


class Guarded:
    """Mixed into a copy of the harness, so that its truths are of the Safe's account."""

    async def guard_limits(self) -> dict:
        listed = GuardStatus.from_read(await self.read(self.guard.status())).markets
        return {market_id: standing.limit for market_id, standing in listed.items()}

    async def change_guard(self, market_id: int, **changes) -> None:
        limits = await self.guard_limits()
        limits[market_id] = replace(limits[market_id], **changes)
        await self.safe.execute(self.guard.set_limits(list(limits.values())))

    async def ether(self) -> int:
        return int(await self.ctx.rpc.call("eth_getBalance", self.agent, "latest"), 16)

    async def set_ether(self, wei: int) -> None:
        await self.ctx.rpc.call("anvil_setBalance", self.agent, hex(wei))

    async def set_base_fee(self, wei: int) -> None:
        """It falls by up to an eighth with each block."""
        await self.ctx.rpc.call("anvil_setNextBlockBaseFeePerGas", hex(wei))
        await self.node.mine()

    async def sent(self) -> int:
        return int(await self.ctx.rpc.call("eth_getTransactionCount", self.agent, "latest"), 16)

    async def use_key_elsewhere(self) -> None:
        """Another program sends a transaction with the hot key's next nonce."""
        fields = {"chainId": self.network.chain_id, "nonce": await self.sent(), "gas": 21_000}
        fields |= {"to": bytes(20), "maxFeePerGas": 10**9, "maxPriorityFeePerGas": 0}
        signed = Account.sign_transaction(fields, self.key.reveal())
        await self.ctx.rpc.call("eth_sendRawTransactionSync", to_hex(signed.raw_transaction))


async def guarded(sandbox, limits=None):
    """For a newcomer's sandbox. Its home then holds the hot key."""
    view = copy(sandbox)
    view.__class__ = type("GuardedHarness", (Guarded, type(sandbox)), {})
    view.safe = await LocalSafe.create(sandbox.ctx.rpc, [sandbox.owner.address])
    view.key = await ready.fund_and_guard(sandbox.running, view.safe, limits)
    view.root, view.agent = view.safe.address, view.key.identity.agent
    view.guard, view.sequencer = Guard(view.key.identity.module), SequencerFaults(view)
    await ready.enrol(sandbox.env, view.key)
    return view
