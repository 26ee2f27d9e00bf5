"""screen_markets: where the fixed rate lies furthest from what the perp has been paying."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import Annotated

from pydantic import Field

from boros_mcp.protocol.units import WAD, percent_text, usd_text
from boros_mcp.strategies import screen
from boros_mcp.strategies.coins import Contract, feed
from boros_mcp.strategies.markets import read_markets, reported
from boros_mcp.strategies.references import MeanFunding, mean_funding
from boros_mcp.strategies.screen import Screened
from boros_mcp.tools import charts
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.paging import up_to
from boros_mcp.tools.framework.params import Params
from boros_mcp.tools.jobs import answers, choice
from boros_mcp.tools.jobs.answers import apr, dollars
from boros_mcp.tools.jobs.bounded import Notional
from boros_mcp.wiring import App

_BOOK_LEVELS = 50


class ScreenMarkets(Params):
    notional_usd: Notional | None = Field(None, description="Size to price; default 10000")
    coin: str | None = Field(None, description="Such as ETH")
    venue: str | None = None
    collateral: str | None = None
    limit: Annotated[int, up_to(40)] = 8
    chart: bool = Field(False, description="Picture of the term structure")


@tool("analysis", core=True, public=True, example={"notionalUsd": 50000})
async def screen_markets(app: App, args: ScreenMarkets) -> Data:
    """Rank live markets by edge: past funding against the fixed rate you can get, after fees.

    Walks each book and AMM for the size, and gives the side, the edge against 7-day and 30-day
    mean funding, and the depth. Act on a row with place_order.
    """
    everything, assets = await choice.live_markets(app)
    listings = [
        listing
        for listing in choice.matching(everything, args.coin, filter(None, [args.venue]))
        if not args.collateral or choice.is_token(args.collateral, assets.get(listing.token_id))
    ]
    priced = [m for m in listings if m.token_id in assets and assets[m.token_id].price]
    if not priced:
        raise choice.no_market("No live market fits that coin, venue and collateral.", everything)
    markets, means = await asyncio.gather(
        read_markets(app.venue.chain, priced, assets, depth=_BOOK_LEVELS),
        mean_funding(app.venue.api, screen.shortlist(priced)),
    )
    usd = args.notional_usd or 10_000 * WAD
    rows = [
        screen.screen(market, means.get(feed(market.listing), MeanFunding()), usd)
        for market in markets
        if market.seconds
    ]
    rows.sort(key=lambda row: row.rank, reverse=True)
    if args.chart:
        await charts.attach("term-structure", _term_structure(rows))
    unpriced = [m.market_id for m in listings if m not in priced]
    unknown = [row.market.id for row in rows if len(row.means.known) < 2]
    shown = rows[: args.limit]
    return answers.answer(
        _decision(rows, usd),
        {"items": [_row(row) for row in shown], "total": len(rows)},
        [
            "Past funding is no forecast.",
            f"bidApr and askApr are average fills for {usd_text(usd)}, or for fillsUsd if less.",
            "Edges are after trading and settlement fees, held to maturity. Rank and profitUsd "
            "use the less favourable of the two; gas is left out.",
            any(row.market.is_spread for row in shown)
            and "A spread's rates and means are its first venue's funding minus its second's.",
        ],
        [
            unknown and f"Mean funding is missing, in whole or part, for markets {unknown}.",
            unpriced and f"Markets {unpriced} are left out: their collateral has no price.",
            choice.of_unknown_kind(everything),
            len(rows) > len(shown) and f"{len(rows) - len(shown)} lower rows need a larger limit.",
        ],
        markets[0].read_at,
    )


def _decision(rows: Sequence[Screened], usd: int) -> str:
    if not rows or (best := rows[0].best) is None:
        return "No market can be ranked: each lacks funding history, depth or an open status."
    top = rows[0]
    if (edge := top.safer_edge(best)) <= 0:
        return f"At {usd_text(usd)}, no market beats both means of past funding after fees."
    size = usd_text(top.market.usd(best.size))
    return (
        f"The widest edge is {best.side.word} {answers.named(top.market.listing)} "
        f"(market {top.market.id}): {percent_text(edge)} a year after fees on {size}"
        f"{'' if best.complete else ', which is all that its book holds'}."
    )


def _row(row: Screened) -> Data:
    market, best = row.market, row.best
    shown = answers.market_row(market) | {
        "daysLeft": market.days_left,
        "status": market.closed or "open",
        "bidApr": apr(row.bid.rate) if row.bid.size else None,
        "askApr": apr(row.ask.rate) if row.ask.size else None,
        "floatingApr": apr(reported(market.listing, "floatingApr")),
        "mean7dApr": apr(row.means.week),
        "mean30dApr": apr(row.means.month),
    }
    if best is None:
        return shown
    week, month = (None if mean is None else row.edge(best, mean) for mean in row.means)
    return shown | {
        "side": best.side.word,
        "edge7dApr": apr(week),
        "edge30dApr": apr(month),
        "profitUsd": dollars(row.profit_usd(best)),
        "depthUsd": dollars(market.usd(market.depth(best.side))),
        **({} if best.complete else {"fillsUsd": dollars(market.usd(best.size))}),
    }


def _term_structure(rows: Sequence[Screened]) -> charts.Chart:
    by_feed = defaultdict(list)
    for row in rows:
        by_feed[feed(row.market.listing)].append(row)
    series = []
    for alike, colour in zip(list(by_feed.values())[: len(charts.COLOURS)], cycle(charts.COLOURS)):
        listing, week = alike[0].market.listing, alike[0].means.week
        marks = sorted((row.market.days_left, row.market.state.mark / WAD) for row in alike)
        name = f"{listing.venue} {Contract.of(listing).coin}{' spread' * alike[0].market.is_spread}"
        series.append(charts.Series(name, marks, "dots", colour))
        if week is not None:
            series.append(charts.Series("", [(0, week / WAD), marks[0]], "dashed", colour))
            series.append(charts.Series("", [(0, week / WAD)], "rings", colour))
    note = "Dots: each maturity's mark. Rings: mean funding of the last 7 days"
    if len(by_feed) > len(charts.COLOURS):
        note += f". The best {len(charts.COLOURS)} of {len(by_feed)} feeds"
    return charts.Chart(
        "Term structure of funding", series, "Days to maturity", "APR", "number", "percent", note
    )
