"""The list of markets, their trades, and the spreads between them."""

from itertools import combinations
from typing import Annotated

from pydantic import Field

from boros_mcp.protocol.units import DAY, WAD, YEAR
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.api.params import Ids, Paged, Params, cost_of_page, page
from boros_mcp.sandbox.api.quotes import market_rows, sync_status
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()
_SHORTEST_STRATEGY = 10 * DAY
MAX_PERP_LEVERAGE = 10


class MarketsQuery(Paged):
    is_matured: bool | None = None
    is_ui_whitelisted: bool | None = None
    limit: int = Field(50, ge=1, le=200)


class ByIds(Params):
    market_ids: Annotated[Ids, Field(min_length=1, max_length=100)]


class TradesQuery(Paged):
    market_id: int


def cost_of_ids(params: ByIds) -> int:
    return min(2, len(params.market_ids))


@routes.get("/v1/markets", cost=2)
async def markets(ctx: Context, params: MarketsQuery) -> Json:
    head = await ctx.chain.head()
    wanted = [
        market
        for _, market in sorted(ctx.world.markets.items())
        if params.is_matured in (None, market.maturity <= head.time)
        and params.is_ui_whitelisted is not False
    ]
    found = page(wanted, params, newest_first=False)
    rows = await market_rows(ctx, found["results"])
    return found | {"results": rows, "syncStatus": sync_status(head)}


@routes.get("/v1/markets/by-ids", cost=cost_of_ids)
async def by_ids(ctx: Context, params: ByIds) -> Json:
    rows = await market_rows(ctx, ctx.known_markets(params.market_ids))
    return {"results": rows, "resumeToken": None, "syncStatus": (await indexed(ctx)).sync_status}


@routes.get("/v1/markets/trades", cost=cost_of_page)
async def trades(ctx: Context, params: TradesQuery) -> Json:
    log = (await indexed(ctx)).markets.get(params.market_id)
    found = page(log.trades if log else [], params)
    found["results"] = [
        {
            "size": trade.size / WAD,
            "rate": trade.rate / WAD,
            "txHash": trade.at.event.tx_hash,
            "blockTimestamp": trade.at.time,
        }
        for trade in found["results"]
    ]
    return found


@routes.get("/v1/strategies", cost=3)
async def strategies(ctx: Context) -> Json:
    now = (await ctx.chain.head()).time
    outrights = (market for market in ctx.world.markets.values() if not market.legs)
    long_enough = [m for m in outrights if m.maturity - now > _SHORTEST_STRATEGY]
    rows = sorted(await market_rows(ctx, long_enough), key=lambda row: row["data"]["midApr"])
    pairs = [
        _strategy(low, high, now)
        for low, high in combinations(rows, 2)
        if _terms(low) == _terms(high) and low["platform"] != high["platform"]
    ]
    paying = [pair for pair in pairs if pair["aprTimesMaxLeverage"] > 0]
    paying.sort(key=lambda pair: -pair["aprTimesMaxLeverage"])
    return {"strategies": paying, "totalCount": len(paying)}


def _terms(row: Json) -> tuple[str, int, int]:
    return row["metadata"]["underlyingSymbol"], row["tokenId"], row["imData"]["maturity"]


def _strategy(low: Json, high: Json, now: int) -> Json:
    left = low["imData"]["maturity"] - now
    spread = high["data"]["midApr"] - low["data"]["midApr"]
    net, capital = spread, 2 / MAX_PERP_LEVERAGE
    for row in (low, high):
        net -= (int(row["config"]["takerFee"]) + int(row["extConfig"]["settleFeeRate"])) / WAD
        rate = max(abs(row["data"]["markApr"]), row["imData"]["marginFloor"])
        capital += int(row["config"]["kIM"]) / WAD * rate * left / YEAR
    return {
        "id": f"{low['marketId']}-{high['marketId']}",
        "longMarket": _leg(low),
        "shortMarket": _leg(high),
        "daysToMaturity": left // DAY,
        "impliedAprSpread": spread,
        "maxPerpLeverage": MAX_PERP_LEVERAGE,
        "aprTimesMaxLeverage": net / capital,
    }


def _leg(row: Json) -> Json:
    return {
        **{key: row[key] for key in ("marketId", "address", "tokenId")},
        **{key: row["metadata"][key] for key in ("name", "maxLeverage")},
        "maxPerpLeverage": MAX_PERP_LEVERAGE,
        **{key: value for key, value in row["extConfig"].items() if key == "ammId"},
        "assetSymbol": row["metadata"]["underlyingSymbol"],
        "maturity": row["imData"]["maturity"],
        "state": ("Paused", "Capped", "Normal")[row["config"]["status"]],
        "impliedApr": row["data"]["midApr"],
        "platformName": row["platform"]["name"],
    }
