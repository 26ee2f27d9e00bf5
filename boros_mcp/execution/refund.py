"""Sends a hot key's ETH to its Safe, before the key is destroyed."""

from contextlib import suppress

from boros_mcp.agent.keystore import Keystore
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import from_hex, to_hex
from boros_mcp.venue.chain import Chain


async def return_ether(chain: Chain, keystore: Keystore) -> None:
    """It can pay nobody but the key's own Safe, so no limit applies. A failure loses the ETH."""
    with suppress(BorosError, OSError):
        if not keystore.module() or not (key := await keystore.key_if_open()):
            return
        agent, safe = key.identity.agent, key.identity.owner
        _, (nonce, balance, price, gas) = await chain.ask(
            ("eth_getTransactionCount", [agent, "pending"]),
            ("eth_getBalance", [agent, "latest"]),
            ("eth_gasPrice", []),
            ("eth_estimateGas", [{"from": agent, "to": safe}]),
        )
        gas, price = gas * 3 // 2, price * 2
        if (value := balance - gas * price) > 0:
            fields = {"chainId": chain.network.chain_id, "nonce": nonce, "to": from_hex(safe)}
            fields |= {"value": value, "gas": gas, "maxFeePerGas": price, "maxPriorityFeePerGas": 0}
            raw = key.sign_transaction_unchecked(fields)
            await chain.rpc.call("eth_sendRawTransaction", to_hex(raw))
