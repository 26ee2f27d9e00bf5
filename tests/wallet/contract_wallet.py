"""A contract wallet with one signer, which stands for a Safe."""

import asyncio
from functools import cache

from boros_mcp.protocol.abi import Call, Entry
from boros_mcp.protocol.ids import from_hex
from boros_mcp.sandbox.actors import OTHER, OWNER
from tests.support.compile import run_solc
from tests.wallet.helpers import give

ADDRESS = "0x" + "5afe" * 10
_SOURCE = """
// SPDX-License-Identifier: MIT
pragma solidity 0.8.28;

contract Safe {
    function execute(address target, bytes calldata data) external {
        (bool worked,) = target.call(data);
        require(worked);
    }

    function isValidSignature(bytes32 digest, bytes calldata s) external pure returns (bytes4) {
        address signer = ecrecover(digest, uint8(s[64]), bytes32(s[:32]), bytes32(s[32:64]));
        return signer == address(uint160(SIGNER)) ? this.isValidSignature.selector : bytes4(0);
    }
}
""".replace("SIGNER", str(int(OWNER, 16)))
_EXECUTE = Entry(
    {"type": "function", "name": "execute", "inputs": [{"type": "address"}, {"type": "bytes"}]}
)


@cache
def _code() -> str:
    wanted = {"*": {"*": ["evm.deployedBytecode.object"]}}
    output = run_solc({"Safe.sol": {"content": _SOURCE}}, {"outputSelection": wanted})
    return "0x" + output["Safe.sol"]["Safe"]["evm"]["deployedBytecode"]["object"]


async def deploy(sandbox, token_id: int) -> None:
    """It holds ten of the token, and no ETH."""
    await sandbox.ctx.rpc.call("anvil_setCode", ADDRESS, await asyncio.to_thread(_code))
    await give(sandbox, token_id, ADDRESS, 10)


async def execute(sandbox, transaction: dict) -> str:
    """Someone other than the owner sends it, to the wallet rather than to Boros."""
    data = _EXECUTE.encode(transaction["to"], from_hex(transaction["data"]))
    return (await sandbox.node.send(OTHER, Call(ADDRESS, _EXECUTE, data)))["transactionHash"]
