"""The depth of one market, and its latest trades."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from boros_mcp.protocol import parsing
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import Level
from boros_mcp.protocol.units import (
    WAD,
    Rate,
    Size,
    rate_number,
    rounded_text,
    time_text,
    to_raw,
    to_wad,
)
from boros_mcp.tools import charts
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.listing import Row
from boros_mcp.tools.framework.paging import Limit, ResumeToken, up_to, upstream_page
from boros_mcp.tools.framework.params import MarketId, Params
from boros_mcp.tools.market_rows import apr, from_api, heading, units, with_market
from boros_mcp.venue.api.directory import LIVE_SECONDS
from boros_mcp.wiring import App

_LEVELS_SENT = 50

TickSize = Annotated[
    Literal[0.0001, 0.001, 0.01, 0.1],  # type: ignore[valid-type]
    BeforeValidator(lambda value: parsing.any_rate(value) / WAD),
]


class GetOrderbook(Params):
    market_id: MarketId
    tick_size: TickSize = 0.001
    include_amm: bool = True
    top_n: Annotated[int, up_to(100)] = 20
    min_size: float = Field(0, ge=0, description="YU")
    chart: bool = False


def _levels(side: Mapping[str, Any], tick_size: float) -> list[Level]:
    width = to_raw(Decimal(str(tick_size)))
    pairs = zip(side["ia"], side["sz"], strict=True)
    return [Level(Rate(round(bucket) * width), Size(int(size))) for bucket, size in pairs]


def _level_rows(levels: list[Level], smallest: int) -> list[Row]:
    rows, total = [], 0
    for rate, size in levels:
        total += size
        if size >= smallest:
            rows.append(
                {"apr": rate_number(rate), "size": rounded_text(size), "total": rounded_text(total)}
            )
    return rows


@tool("market", core=True, public=True, example={"marketId": 1, "topN": 5})
@from_api
async def get_orderbook(app: App, args: GetOrderbook) -> Data:
    """Depth of a market, best first, in buckets of tickSize. `long` holds the bids, which a
    short trades against; `short` holds the asks. Sizes and running totals are in YU.

    For the exact rate of a size, preview the order.
    """
    query = {"marketId": args.market_id, "tickSize": args.tick_size, "includeAmm": args.include_amm}
    market, labels, book = await with_market(
        app, args.market_id, app.venue.api.get("markets/order-book", query, cost=2)
    )
    data = heading(market, labels) | {"tickSize": args.tick_size}
    data["asOf"] = time_text(book["syncStatus"]["timestamp"])
    sides, left_out = [_levels(book[side.word], args.tick_size) for side in Side], []
    if args.chart:
        bids, asks = ([(rate / WAD, size / WAD) for rate, size in side] for side in sides)
        mark = (await app.venue.directory.market(args.market_id, LIVE_SECONDS)).mark_apr
        depth = charts.book_depth(market.symbol, bids, asks, mark or 0, data["collateral"])
        await charts.attach("depth", depth)
    for side, levels in zip(Side, sides, strict=True):
        rows = _level_rows(levels, to_wad(args.min_size))
        data[side.word] = rows[: args.top_n]
        if len(rows) > args.top_n:
            left_out.append(f"{len(rows) - args.top_n} more {side.word} levels: raise topN.")
        elif len(levels) >= _LEVELS_SENT:
            left_out.append(f"Boros sends {_LEVELS_SENT} {side.word} levels: widen tickSize.")
    return data | ({"leftOut": " ".join(left_out)} if left_out else {})


class GetMarketTrades(Params):
    market_id: MarketId
    limit: Limit = 20
    resume_token: ResumeToken = None


@tool("market", public=True, example={"marketId": 1, "limit": 5})
@from_api
async def get_market_trades(app: App, args: GetMarketTrades) -> Data:
    """Everyone's latest trades in a market, newest first. direction is the taker's; size is YU."""
    query = {"marketId": args.market_id, "limit": args.limit, "resumeToken": args.resume_token}
    market, labels, answer = await with_market(
        app, args.market_id, app.venue.api.get("markets/trades", query)
    )
    rows = [
        {
            "time": time_text(trade["blockTimestamp"]),
            "direction": Side.of(trade["size"]).word,
            "size": units(abs(trade["size"])),
            "rate": apr(trade["rate"]),
            "txHash": trade["txHash"],
        }
        for trade in answer["results"]
    ]
    return heading(market, labels) | upstream_page(rows, answer.get("resumeToken"))
