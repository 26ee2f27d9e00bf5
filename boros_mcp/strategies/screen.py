"""Ranks markets by how far the fixed rate, after costs, lies from past funding."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.units import Rate, Usd
from boros_mcp.risk.markets import Markets
from boros_mcp.strategies import choice
from boros_mcp.strategies.coins import feed
from boros_mcp.strategies.markets import Market, read_markets
from boros_mcp.strategies.quotes import Quote
from boros_mcp.strategies.references import MeanFunding, mean_funding
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.venue import Venue

_BOOK_LEVELS = 50
MOST_FEEDS = 70  # A compute unit each. The rest of the minute's budget is left for trading.


class Screened(NamedTuple):
    market: Market
    means: MeanFunding
    bid: Quote
    ask: Quote

    @property
    def best(self) -> Quote | None:
        """The side with the larger edge. A side that fills the whole size comes first."""
        if self.market.closed or not self.means.known:
            return None
        sides = [quote for quote in (self.bid, self.ask) if quote.size]
        return max(sides, key=self._merit, default=None)

    @property
    def rank(self) -> tuple[bool, bool, int]:
        return (True, *self._merit(best)) if (best := self.best) else (False, False, 0)

    def edge(self, quote: Quote, mean: Rate) -> Rate:
        return Rate(quote.side.sign * (mean - self.market.all_in(quote)))

    def safer_edge(self, quote: Quote) -> Rate:
        """Against whichever of the two means is less favourable."""
        return min(self.edge(quote, mean) for mean in self.means.known)

    def profit_usd(self, quote: Quote) -> Usd:
        market = self.market
        earned = accrued(quote.size, self.safer_edge(quote), market.seconds)
        return market.usd(earned - market.entrance_fee)

    def _merit(self, quote: Quote) -> tuple[bool, int]:
        edge = self.safer_edge(quote)
        return quote.complete and edge > 0, edge


class Screening(NamedTuple):
    rows: Sequence[Screened]  # The best first.
    usd: Usd
    unpriced: Sequence[int]  # Markets whose collateral has no price.
    of_unknown_kind: Sequence[int]
    as_of: int


async def screen(
    venue: Venue,
    usd: Usd,
    coin: str | None,
    perp_venue: str | None,
    collateral: str | None,
    within: Markets = None,
) -> Screening:
    everything, assets = await choice.live_markets(venue, within)
    listings = choice.matching(everything, coin, filter(None, [perp_venue]))
    if collateral:
        listings = choice.margined_in(collateral, listings, assets)
    priced = [m for m in listings if m.token_id in assets and assets[m.token_id].price]
    if not priced:
        raise choice.no_market("No live market fits that coin, venue and collateral.", everything)
    markets, means = await asyncio.gather(
        read_markets(venue.chain, priced, assets, depth=_BOOK_LEVELS),
        mean_funding(venue.api, shortlist(priced)),
    )
    rows = []
    for market in (each for each in markets if each.seconds):
        bid, ask = (market.quote(side, market.size_worth(usd)) for side in (Side.SHORT, Side.LONG))
        rows.append(Screened(market, means.get(feed(market.listing), MeanFunding()), bid, ask))
    rows.sort(key=lambda row: row.rank, reverse=True)
    unpriced = [m.market_id for m in listings if m not in priced]
    return Screening(rows, usd, unpriced, choice.of_unknown_kind(everything), markets[0].read_at)


def shortlist(listings: Sequence[Listing]) -> list[Listing]:
    """The markets whose history the budget allows, those furthest from current funding first."""
    ranked = sorted(listings, key=lambda m: -abs((m.mark_apr or 0) - (m.floating_apr or 0)))
    feeds = set(list(dict.fromkeys(map(feed, ranked)))[:MOST_FEEDS])
    return [listing for listing in listings if feed(listing) in feeds]
