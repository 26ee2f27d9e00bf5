"""An account's margin and entered markets."""

import math

from pydantic import Field

from boros_mcp.protocol import ids
from boros_mcp.protocol.ids import from_hex, order_tick, pack_account, to_hex
from boros_mcp.protocol.state import AccountState, MarketState, Position
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.api.params import Address, MarketAcc, Params
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()


class RootQuery(Params):
    root: Address


class AccQuery(Params):
    market_acc: MarketAcc


class AccsQuery(Params):
    market_accs: list[MarketAcc] = Field(min_length=1, max_length=100)


@routes.get("/v1/accounts/entered-markets")
async def entered_markets(ctx: Context, params: AccQuery) -> Json:
    """As on Boros, an isolated account's market is not shown."""
    acc = ids.MarketAcc(from_hex(params.market_acc))
    (entered,) = await ctx.chain.read(ctx.contracts.hub("getEnteredMarkets", acc))
    markets = (await ctx.chain.snapshot(entered if acc.is_cross else ())).markets
    return {
        "results": [
            {"marketId": i, "isMatured": not m.time_to_maturity} for i, m in markets.items()
        ]
    }


@routes.post("/v1/accounts/market-acc-infos", cost=lambda q: math.ceil(len(q.market_accs) / 10))
async def infos(ctx: Context, params: AccsQuery) -> Json:
    return await _infos(ctx, [ids.MarketAcc(from_hex(each)) for each in params.market_accs])


@routes.get("/v1/accounts/market-acc-infos-by-root", cost=5)
async def infos_by_root(ctx: Context, params: RootQuery) -> Json:
    found = await _infos(ctx, sorted((await indexed(ctx)).account(pack_account(params.root)).accs))
    funded = [row for row in found["results"] if row["totalCash"] != "0" or row["positions"]]
    return found | {"results": funded}


async def _infos(ctx: Context, accs: list[ids.MarketAcc]) -> Json:
    accounts = (await ctx.chain.snapshot(accs=accs)).accounts.values()
    markets = (await ctx.chain.snapshot(i for each in accounts for i in each.positions)).markets
    results = [
        {
            "marketAcc": to_hex(account.acc),
            "totalCash": str(account.cash),
            "netBalance": str(account.equity),
            "positions": [
                _position(account, position, markets[market_id])
                for market_id, position in account.positions.items()
                if position.size or position.orders
            ],
            **_margin(account.initial_margin),
            "availableInitialMargin": str(account.free_margin),
            "availableMaintMargin": str(account.equity - account.maintenance_margin),
        }
        for account in accounts
    ]
    return {"results": results, "syncStatus": (await indexed(ctx)).sync_status}


def _margin(initial: int) -> Json:
    return dict.fromkeys(("initialMargin", "initialMarginWithLeverage"), str(initial))


def _position(account: AccountState, position: Position, market: MarketState) -> Json:
    orders = [
        {
            "id": str(order.id),
            "maker": to_hex(account.acc),
            "size": str(order.size),
            "side": order.side,
            "tick": order_tick(order.id),
            "rate": str(order.rate),
            **_margin(market.initial_margin(order.size, order.rate)),
        }
        for order in position.orders
    ]
    return {
        "marketId": position.market_id,
        "signedSize": str(position.size),
        "positionValue": str(position.value),
        "liquidationApr": str(position.liquidation_rate),
        **_margin(position.initial_margin),
        "maintMargin": str(position.maintenance_margin),
        "orders": orders,
    }
