"""Ranks markets by how far the fixed rate, after costs, lies from past funding."""

from collections.abc import Sequence
from typing import NamedTuple

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.payoff import accrued
from boros_mcp.strategies.coins import feed
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.quotes import Quote
from boros_mcp.strategies.references import MeanFunding
from boros_mcp.venue.api.directory import Listing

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

    def edge(self, quote: Quote, mean: int) -> int:
        return quote.side.sign * (mean - self.market.all_in(quote))

    def safer_edge(self, quote: Quote) -> int:
        """Against whichever of the two means is less favourable."""
        return min(self.edge(quote, mean) for mean in self.means.known)

    def profit_usd(self, quote: Quote) -> int:
        market = self.market
        earned = accrued(quote.size, self.safer_edge(quote), market.seconds)
        return market.usd(earned - market.entrance_fee)

    def _merit(self, quote: Quote) -> tuple[bool, int]:
        edge = self.safer_edge(quote)
        return quote.complete and edge > 0, edge


def screen(market: Market, means: MeanFunding, usd: int) -> Screened:
    size = market.size_worth(usd)
    return Screened(market, means, market.quote(Side.SHORT, size), market.quote(Side.LONG, size))


def shortlist(listings: Sequence[Listing]) -> list[Listing]:
    """The markets whose history the budget allows, those furthest from current funding first."""
    ranked = sorted(listings, key=lambda m: -abs((m.mark_apr or 0) - (m.floating_apr or 0)))
    feeds = set(list(dict.fromkeys(map(feed, ranked)))[:MOST_FEEDS])
    return [listing for listing in listings if feed(listing) in feeds]
