"""The result of screen_markets."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from boros_mcp.notices import wants_whole
from boros_mcp.protocol.units import WAD, Usd, percent_text, rate_of, usd_text
from boros_mcp.strategies.coins import Contract, feed
from boros_mcp.strategies.screen import Screened, Screening
from boros_mcp.tools import charts
from boros_mcp.tools.framework.results import Dollars, IfGiven, RoughApr, SideWord
from boros_mcp.tools.results.answers import Answer, InMarket, in_market, left_out, named


class ScreenedMarket(InMarket):
    """A market that cannot be ranked has no side, and nothing that follows from one."""

    days_left: float
    status: Literal["open", "matured", "paused", "close-only"]
    bid_apr: RoughApr | None
    ask_apr: RoughApr | None
    floating_apr: RoughApr | None
    mean7d_apr: RoughApr | None
    mean30d_apr: RoughApr | None
    side: SideWord | None = None
    edge7d_apr: IfGiven[RoughApr] = None
    edge30d_apr: IfGiven[RoughApr] = None
    profit_usd: Dollars | None = None
    depth_usd: Dollars | None = None
    fills_usd: Dollars | None = None


class MarketScreen(Answer):
    items: tuple[ScreenedMarket, ...]
    total: int


async def market_screen(found: Screening, limit: int, *, chart: bool) -> MarketScreen:
    rows, usd, unpriced = found.rows, found.usd, list(found.unpriced)
    if chart:
        await charts.attach("term-structure", _term_structure(rows))
    unknown = [row.market.id for row in rows if len(row.means.known) < 2]
    shown = rows if wants_whole() else rows[:limit]
    return MarketScreen.of(
        found,
        decision=_decision(rows, usd),
        items=map(_row, shown),
        total=len(rows),
        assumptions=[
            "Past funding is no forecast.",
            f"bidApr and askApr are average fills for {usd_text(usd)}, or for fillsUsd if less.",
            "Edges are after trading and settlement fees, held to maturity. Rank and profitUsd "
            "use the less favourable of the two; gas is left out.",
            any(row.market.is_spread for row in shown)
            and "A spread's rates and means are its first venue's funding minus its second's.",
        ],
        gaps=[
            unknown and f"Mean funding is missing, in whole or part, for markets {unknown}.",
            unpriced and f"Markets {unpriced} are left out: their collateral has no price.",
            left_out(found.of_unknown_kind),
            len(rows) > len(shown) and f"{len(rows) - len(shown)} lower rows need a larger limit.",
        ],
    )


def _decision(rows: Sequence[Screened], usd: Usd) -> str:
    if not rows or (best := rows[0].best) is None:
        return "No market can be ranked: each lacks funding history, depth or an open status."
    top = rows[0]
    if (edge := top.safer_edge(best)) <= 0:
        return f"At {usd_text(usd)}, no market beats both means of past funding after fees."
    size = usd_text(top.market.usd(best.size))
    return (
        f"The widest edge is {best.side.word} {named(top.market.listing)} "
        f"(market {top.market.id}): {percent_text(edge)} a year after fees on {size}"
        f"{'' if best.complete else ', which is all that its book holds'}."
    )


def _row(row: Screened) -> ScreenedMarket:
    market = row.market
    edge: dict[str, object] = {}
    if best := row.best:
        week, month = (None if mean is None else row.edge(best, mean) for mean in row.means)
        edge = {"side": best.side, "edge7d_apr": week, "edge30d_apr": month}
        edge["profit_usd"] = row.profit_usd(best)
        edge["depth_usd"] = market.usd(market.depth(best.side))
        edge["fills_usd"] = None if best.complete else market.usd(best.size)
    return ScreenedMarket.of(
        in_market(market),
        market,
        status=market.closed or "open",
        bid_apr=row.bid.average_apr,
        ask_apr=row.ask.average_apr,
        floating_apr=rate_of(market.listing.floating_apr),
        mean7d_apr=row.means.week,
        mean30d_apr=row.means.month,
        **edge,
    )


def _term_structure(rows: Sequence[Screened]) -> charts.Chart:
    by_feed = defaultdict(list)
    for row in rows:
        by_feed[feed(row.market.listing)].append(row)
    series = []
    for alike, colour in zip(by_feed.values(), charts.COLOURS, strict=False):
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
