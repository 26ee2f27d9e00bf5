"""The depth of one market, and its latest trades."""

from itertools import accumulate
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from boros_mcp.notices import wants_whole
from boros_mcp.protocol import parsing
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import Level
from boros_mcp.protocol.units import WAD, to_wad
from boros_mcp.tools import charts
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.paging import Limit, ResumeToken, page_size, up_to
from boros_mcp.tools.framework.params import MarketId, Params
from boros_mcp.tools.results.market_data import BookLevel, MarketTrade, MarketTrades, OrderBook
from boros_mcp.tools.results.markets import heading
from boros_mcp.venue.api.directory import LIVE_SECONDS
from boros_mcp.venue.api.records import LARGEST_PAGE
from boros_mcp.venue.api.trading import MOST_LEVELS, order_book, trades
from boros_mcp.wiring import App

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


def _with_totals(levels: list[Level], smallest: int) -> list[BookLevel]:
    totals = accumulate(level.size for level in levels)
    return [
        BookLevel.of(apr=rate, size=size, total=total)
        for (rate, size), total in zip(levels, totals, strict=True)
        if size >= smallest
    ]


@tool("market", core=True, public=True, example={"marketId": 1, "topN": 5})
async def get_orderbook(app: App, args: GetOrderbook) -> OrderBook:
    """Depth of a market, best first, in buckets of tickSize. `long` holds the bids, which a
    short trades against; `short` holds the asks. Sizes and running totals are in YU.

    For the exact rate of a size, preview the order.
    """
    read = order_book(app.venue.api, args.market_id, args.tick_size, with_amm=args.include_amm)
    labels, book = await app.venue.directory.labelling(args.market_id, read)
    sides = {"long": book.long.levels(args.tick_size), "short": book.short.levels(args.tick_size)}
    if args.chart:
        bids, asks = ([(rate / WAD, size / WAD) for rate, size in side] for side in sides.values())
        market = await app.venue.directory.market(args.market_id, LIVE_SECONDS)
        mark, token = market.mark_apr or 0, labels.token(market.token_id)
        await charts.attach("depth", charts.book_depth(market.symbol, bids, asks, mark, token))
    shown, left_out = {}, []
    for side, levels in sides.items():
        rows = _with_totals(levels, to_wad(args.min_size))
        shown[side] = rows if wants_whole() else rows[: args.top_n]
        if more := len(rows) - len(shown[side]):
            left_out.append(f"{more} more {side} levels: raise topN.")
        elif len(levels) >= MOST_LEVELS:
            left_out.append(f"Boros sends {MOST_LEVELS} {side} levels: widen tickSize.")
    return OrderBook.of(
        **heading(labels, args.market_id),
        **shown,
        tick_size=args.tick_size,
        as_of=book.sync_status.timestamp,
        left_out=" ".join(left_out),
    )


class GetMarketTrades(Params):
    market_id: MarketId
    limit: Limit = 20
    resume_token: ResumeToken = None


@tool("market", public=True, example={"marketId": 1, "limit": 5})
async def get_market_trades(app: App, args: GetMarketTrades) -> MarketTrades:
    """Everyone's latest trades in a market, newest first. direction is the taker's; size is YU."""
    limit = page_size(args.limit, LARGEST_PAGE)
    read = trades(app.venue.api, args.market_id, limit, args.resume_token)
    labels, page = await app.venue.directory.labelling(args.market_id, read)
    rows = [
        MarketTrade.of(trade, direction=Side.of(to_wad(trade.size)), size=abs(trade.size))
        for trade in page.results
    ]
    token = page.resume_token or None
    return MarketTrades.of(**heading(labels, args.market_id), items=rows, resume_token=token)
