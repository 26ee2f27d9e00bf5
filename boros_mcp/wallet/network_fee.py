"""What the next transaction of a page would cost the owner's wallet."""

from contextlib import suppress

from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.safe import Transaction
from boros_mcp.venue.chain import Chain
from boros_mcp.wallet.screen import NetworkFee
from boros_mcp.wallet.signatory import sent_by


async def network_fee(
    chain: Chain, account: str | None, call: Call | Transaction | None
) -> NetworkFee:
    """Without figures if it cannot be estimated, which never stands in the way of the page."""
    if account and call:
        with suppress(BorosError):
            _, (gas, price, balance, code) = await chain.ask(
                ("eth_estimateGas", [sent_by(account, call)]),
                ("eth_gasPrice", []),
                ("eth_getBalance", [account, "latest"]),
                ("eth_getCode", [account, "latest"]),
            )
            # Another account pays for a contract wallet's transaction.
            return NetworkFee(gas * price, balance if code == "0x" else None)
    return NetworkFee()
