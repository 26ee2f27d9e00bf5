"""Puts Safe's published contracts on the local chain, and makes Safes there."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from boros_mcp.protocol import safe
from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.ids import from_hex
from boros_mcp.protocol.safe import CREATE2_DEPLOYER, PINNED, Pinned, Transaction
from boros_mcp.sandbox.actors import TREASURY, signer
from boros_mcp.sandbox.node import Node, Receipt
from boros_mcp.sandbox.npm import ToolUnavailable, npm_package
from boros_mcp.venue.rpc import Rpc

SAFE_PACKAGE = "@safe-global/safe-contracts@1.4.1"
# Safe's own copy of the CREATE2 deployer, from which its contracts' addresses follow.
_SINGLETON_FACTORY = "0x914d7fec6aac8cd542e72bca78b30650d45643d7"


@cache
def _creation_code(name: str) -> bytes:
    (artifact,) = (npm_package(SAFE_PACKAGE) / "build/artifacts/contracts").rglob(f"{name}.json")
    return from_hex(json.loads(artifact.read_bytes())["bytecode"])


async def install(rpc: Rpc) -> None:
    """Deploys whichever are missing, as Safe did. The first use fetches them from npm."""

    async def is_there(pinned: Pinned) -> bool:
        return pinned.is_code(from_hex(await rpc.call("eth_getCode", pinned.address, "latest")))

    # anvil comes with the usual deployer.
    deployer = await rpc.call("eth_getCode", CREATE2_DEPLOYER.address, "latest")
    await rpc.call("anvil_setCode", _SINGLETON_FACTORY, deployer)
    for pinned in PINNED.values():
        if await rpc.call("eth_getCode", pinned.address, "latest") == "0x":
            code = await asyncio.to_thread(_creation_code, pinned.name)
            await Node(rpc).transact(TREASURY, _SINGLETON_FACTORY, bytes(32) + code)
            if not await is_there(pinned):
                raise ToolUnavailable(f"{pinned.name} did not get its code at {pinned.address}.")


@dataclass(frozen=True)
class LocalSafe:
    """A Safe whose owners are among the sandbox's actors."""

    node: Node
    address: str
    owners: tuple[str, ...]
    threshold: int

    @classmethod
    async def create(
        cls, rpc: Rpc, owners: Sequence[str], threshold: int = 1, salt_nonce: int = 0
    ) -> LocalSafe:
        await install(rpc)
        node, call = Node(rpc), safe.creation(owners, threshold, salt_nonce)
        (address,) = await node.read(owners[0], call)
        await node.send(owners[0], call)
        return cls(node, address.lower(), tuple(owners), threshold)

    async def read(self, name: str, *arguments: Any) -> Any:
        call = safe.SAFE.call(self.address, name, *arguments)
        return (await self.node.read(self.owners[0], call))[0]

    async def hash_of(self, transaction: Transaction, nonce: int | None = None) -> bytes:
        """The safeTxHash, at the Safe's next nonce unless another is given."""
        nonce = await self.read("nonce") if nonce is None else nonce
        call = safe.transaction_hash(self.address, transaction, nonce)
        return bytes((await self.node.read(self.owners[0], call))[0])

    def sign(self, digest: bytes, signers: Sequence[str] | None = None) -> bytes:
        """By just enough owners, unless `signers` names them."""
        signers = self.owners[: self.threshold] if signers is None else signers
        hashed: Any = digest
        return b"".join(signer(each).unsafe_sign_hash(hashed).signature for each in sorted(signers))

    async def sign_message(self, digest: bytes, signers: Sequence[str] | None = None) -> bytes:
        """A signature on `digest` that the Safe accepts through EIP-1271."""
        return self.sign(await self.read("getMessageHash", digest), signers)

    async def execute(self, *calls: Call | Transaction) -> Receipt:
        """Makes the calls in one transaction. If one fails, a Revert is raised."""
        whole = safe.batch([Transaction.of(c) if isinstance(c, Call) else c for c in calls])
        signatures = self.sign(await self.hash_of(whole))
        return await self.node.send(self.owners[0], safe.execution(self.address, whole, signatures))
