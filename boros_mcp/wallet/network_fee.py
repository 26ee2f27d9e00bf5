"""What the next transaction of a page would cost the owner's wallet."""

from contextlib import suppress

from boros_mcp.protocol.abi import Call
from boros_mcp.protocol.errors import BorosError
from boros_mcp.wallet.screen import NetworkFee
from boros_mcp.wallet.signatory import Signatory, sent_by
from boros_mcp.wallet.task import Task, Transaction


async def network_fee(
    task: Task, account: str | None, asked: Call | Transaction | None, wallet: str | None = None
) -> NetworkFee:
    """Without figures if it cannot be estimated, which never stands in the way of the page.

    `wallet` sends it, and is by default the task's signer or else the account.
    """
    if account and asked:
        step = asked if isinstance(asked, Transaction) else Transaction("", asked)
        wallet = wallet or task.signer or account
        (call,) = Signatory(wallet, account, None).prompt(step, batches=False).calls
        with suppress(BorosError):
            _, (gas, price, balance, code) = await task.chain.ask(
                ("eth_estimateGas", [sent_by(wallet, call)]),
                ("eth_gasPrice", []),
                ("eth_getBalance", [wallet, "latest"]),
                ("eth_getCode", [wallet, "latest"]),
            )
            # Another account pays for a contract wallet's transaction.
            return NetworkFee(gas * price, balance if code == "0x" else None)
    return NetworkFee()
