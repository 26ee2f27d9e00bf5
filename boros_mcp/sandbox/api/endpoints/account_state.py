"""An account's open positions."""

from boros_mcp.protocol.ids import MAIN_ACCOUNT, Side, pack_account, to_hex
from boros_mcp.protocol.units import WAD, YEAR
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.api.params import AccountId, Address, Params
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()


class AccountQuery(Params):
    root: Address
    account_id: AccountId = MAIN_ACCOUNT


@routes.get("/v1/accounts/active-positions")
async def active_positions(ctx: Context, params: AccountQuery) -> Json:
    index = await indexed(ctx)
    account = index.account(pack_account(params.root, params.account_id))
    account.payments()
    held = [position for position in account.positions.values() if position.held.size]
    reads = [ctx.contracts.market(each.market.market_id, "getMarkRateView") for each in held]
    marks = await ctx.chain.read(*reads) if reads else []
    results = []
    for position, mark in zip(held, marks, strict=True):
        (size, cost), left = position.held, position.market.time_to_maturity
        results.append(
            {
                "marketId": position.market.market_id,
                "marketAcc": to_hex(position.acc),
                "isCross": position.acc.is_cross,
                "fixedApr": cost / size,
                "signedSize": str(size),
                "side": Side.of(size),
                "cumulativePnl": str(position.realised),
                "isMatured": left == 0,
                "unrealisedPnl": str((size * mark // WAD - cost) * left // YEAR),
                "settlementPnl": str(position.settled),
            }
        )
    return {"results": results, "syncStatus": index.sync_status}
