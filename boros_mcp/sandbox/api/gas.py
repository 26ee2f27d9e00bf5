"""Each wallet's gas balance: credited by its payments to the treasury, and charged by the relay."""

from pydantic import BaseModel

from boros_mcp.protocol.ids import MarketAcc
from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.routes import Json

# Boros charges Arbitrum's real cost. Gas is free on this chain, so a usual figure stands in.
USD_PER_CALL = 0.01


class GasLedger(BaseModel, title="gas"):
    next_block: int = 0
    balances: dict[str, float] = {}
    entries: dict[str, list[Json]] = {}
    """By wallet, oldest first, as gas-consumption-history shows them."""


async def gas_ledger(ctx: Context) -> GasLedger:
    """The ledger, with every payment mined so far."""
    async with ctx.locks["gas"]:
        ledger = ctx.state(GasLedger)
        newest = int(await ctx.rpc.call("eth_blockNumber"), 16)
        payments = await ctx.hub_events("PayTreasury", ledger.next_block, newest)
        for payment in payments:
            payer = MarketAcc(payment.args["user"])
            usd = payment.args["amount"] / WAD * ctx.world.token_price(payer.token_id)
            await record_gas(ctx, payer.root, "payTreasury", usd, payment.tx_hash, payment.block)
        ledger.next_block = newest + 1
        return ledger


async def record_gas(
    ctx: Context, root: str, action: str, usd: float, tx_hash: str, block: int
) -> None:
    """A positive amount is a top-up, and a negative one a fee."""
    header = await ctx.rpc.call("eth_getBlockByNumber", hex(block), False)
    entry = {
        "actionType": action,
        "root": root,
        "gasFee": max(0.0, -usd),
        "txHash": tx_hash,
        "blockTimestamp": int(header["timestamp"], 16),
        "chainId": ctx.network.chain_id,
    }
    ledger = ctx.state(GasLedger)
    ledger.entries.setdefault(root, []).append(entry | {"topUpAmount": usd} if usd > 0 else entry)
    ledger.balances[root] = round(ledger.balances.get(root, 0.0) + usd, 8)
