"""Control of the local chain: its contracts, its clock and its unlocked accounts.

web3 codes the sandbox's calls, so that a mistake in the product's coder is not made here as well.
"""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from eth_abi.exceptions import EncodingError
from web3 import AsyncWeb3, Web3
from web3.providers import AsyncBaseProvider
from web3.utils import abi_to_signature, get_abi_input_types, get_abi_output_types

from boros_mcp.assets import ABI_DIR
from boros_mcp.protocol.abi import Call, Entry
from boros_mcp.protocol.ids import from_hex, to_hex
from boros_mcp.protocol.reverts import Revert
from boros_mcp.venue.rpc import Request, Rpc, RpcRefused

Receipt = dict[str, Any]
NO_RATE_LIMIT = 2**127 - 1

# Naming the gas spares anvil an estimate, and lets a transaction that reverts be mined.
_GAS = 10**9
_MINING_SECONDS = 120
# A contract object's `encode_abi` ends here too, after checks that take eight times as long.
CODEC = AsyncWeb3(AsyncBaseProvider(), middleware=[]).codec


@cache
def overloads(abi: str, name: str) -> list[tuple[Entry, bytes, list[str]]]:
    """Each with the hash of its signature and the types of its arguments."""
    entries = json.loads((ABI_DIR / f"{abi}.json").read_bytes())
    return [
        (Entry(entry), Web3.keccak(text=abi_to_signature(entry)), get_abi_input_types(entry))
        for entry in entries
        if entry["name"] == name
    ]


class Contract(NamedTuple):
    """Builds calls from a file in contracts_abi/: `Contract("token", address)("decimals")`."""

    abi: str
    address: str

    def __call__(self, name: str, *arguments: Any) -> Call:
        for function, hashed, types in overloads(self.abi, name):
            if len(types) == len(arguments):
                with suppress(EncodingError):
                    data = bytes(hashed[:4]) + CODEC.encode(types, arguments)
                    return Call(self.address, function, data)
        raise TypeError(f"The {self.abi} has no {name} that takes {arguments}.")


def router_calldata(name: str, *arguments: Any) -> bytes:
    """For a call that goes inside another."""
    return Contract("router", "")(name, *arguments).data


class Node:
    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc

    async def set_time(self, at: int) -> None:
        """Of the next block. From there the clock runs on."""
        # anvil refuses a time before the last block's, and the clock then stays as it is.
        with suppress(RpcRefused):
            await self._rpc.call("evm_setNextBlockTimestamp", at)

    async def mine(self, at: int | None = None) -> int:
        """Mines a block and returns its time."""
        if at is not None:
            await self.set_time(at)
        (block,) = await self._rpc.call("evm_mine_detailed")
        return int(block["timestamp"], 16)

    async def read(self, sender: str, call: Call) -> tuple[Any, ...]:
        """What the call would return, with structs as tuples. Nothing is sent."""
        asked = {"from": sender, "to": call.target, "data": to_hex(call.data), "gas": hex(_GAS)}
        answer = from_hex(await self._rpc.call("eth_call", asked, "latest"))
        described: Any = {"type": "function", "outputs": call.function.outputs}
        return CODEC.decode(get_abi_output_types(described), answer)

    async def submit(self, sender: str, call: Call) -> Receipt:
        """The receipt, whether or not the transaction reverted."""
        return await self.mined(await self._broadcast(sender, call.target, call.data))

    async def send(self, sender: str, call: Call) -> Receipt:
        """The receipt of a transaction that must succeed. Otherwise its Revert is raised."""
        return await self.transact(sender, call.target, call.data)

    async def transact(self, sender: str, target: str | None, data: bytes) -> Receipt:
        """As `send`, for calldata. Without a target, it creates a contract."""
        return await self._succeeded(await self._broadcast(sender, target, data))

    async def send_together(self, calls: Sequence[tuple[str, Call]]) -> list[Receipt]:
        """As `send` for each sender and call, in one block: anvil hashes all state for a block."""
        if not calls:
            return []
        rpc, senders = self._rpc, list({sender for sender, _ in calls})
        asked = [("eth_getTransactionCount", [sender, "pending"]) for sender in senders]
        _, *counts = await rpc.batch([("evm_setAutomine", [False]), *asked])
        # anvil runs a batch in any order, so the nonces have to keep a sender's calls in theirs.
        nonces = {each: count(int(n, 16)) for each, n in zip(senders, counts, strict=True)}
        try:
            hashes = await rpc.batch(
                [_sending(by, c.target, c.data, nonce=hex(next(nonces[by]))) for by, c in calls]
            )
            await rpc.call("evm_mine")
        finally:
            await rpc.call("evm_setAutomine", True)
        found = await rpc.batch([("eth_getTransactionReceipt", [each]) for each in hashes])
        return [
            receipt if receipt and succeeded(receipt) else await self._succeeded(tx_hash)
            for tx_hash, receipt in zip(hashes, found, strict=True)
        ]

    async def mined(self, tx_hash: str) -> Receipt:
        """Polls, because anvil's eth_sendTransactionSync can miss the block and never answer."""
        async with asyncio.timeout(_MINING_SECONDS):
            while True:
                receipt: Receipt | None = await self._rpc.call("eth_getTransactionReceipt", tx_hash)
                if receipt is not None:
                    return receipt
                await asyncio.sleep(0.002)

    async def revert_of(self, tx_hash: str) -> Revert:
        trace = await self._rpc.call("debug_traceTransaction", tx_hash, {"tracer": "callTracer"})
        return Revert.from_data(from_hex(trace.get("output", "0x")))

    async def _succeeded(self, tx_hash: str) -> Receipt:
        receipt = await self.mined(tx_hash)
        if not succeeded(receipt):
            raise await self.revert_of(tx_hash)
        return receipt

    async def _broadcast(self, sender: str, target: str | None, data: bytes) -> str:
        (tx_hash,) = await self._rpc.batch([_sending(sender, target, data)])
        return str(tx_hash)


def _sending(sender: str, target: str | None, data: bytes, **more: str) -> Request:
    """web3's checks of these few fields would take longer than the node does to send them."""
    fields = {"from": sender, "to": target, "data": to_hex(data), "gas": hex(_GAS)}
    return "eth_sendTransaction", [fields | more]


def succeeded(receipt: Receipt) -> bool:
    return bool(receipt["status"] == "0x1")
