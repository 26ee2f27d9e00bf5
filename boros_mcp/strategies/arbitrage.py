"""Short the perp where funding is dear, long where it is cheap, and fix the gap on Boros.

That takes a leg in each venue's outright, or one leg in the spread market between the two.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.margin import initial_margin
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.units import WAD, YEAR
from boros_mcp.strategies.coins import Contract, feed, legs
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.quotes import Quote
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.kinds import Outright, Spread

_PERP_TRADES = 4  # Two entries and two exits.
_SIZE_STEPS = 100_000


class OutsideCosts(NamedTuple):
    """What Boros's contracts do not know. None is unknown."""

    perp_fee: int | None
    perp_slippage: int | None
    leverage: int | None
    order_gas_usd: int | None


@dataclass(frozen=True)
class Arbitrage:
    """Amounts are in dollars."""

    markets: Sequence[Market]  # Two outrights, the dear one first, or one spread.
    side: Side  # In the first.
    size: int
    outside: OutsideCosts
    elapsed_funding: int = 0  # Of a spread, on one YU.

    @property
    def lead(self) -> Market:
        """All the markets share its coin, maturity and collateral."""
        return self.markets[0]

    @property
    def sides(self) -> list[tuple[Market, Side]]:
        return list(zip(self.markets, (self.side, self.side.opposite), strict=False))

    @cached_property
    def legs(self) -> list[tuple[Market, Quote]]:
        return [(market, market.quote(side, self.size)) for market, side in self.sides]

    @property
    def terms(self) -> Hashable:
        """Equal for two ways to fix the funding of the same two perps."""
        perps = frozenset(leg.perp for market in self.markets for leg in legs(market.listing))
        return perps, self.lead.state.maturity, self.lead.listing.token_id

    @property
    def depth(self) -> int:
        return min(market.depth(side) for market, side in self.sides)

    @property
    def notional(self) -> int:
        return self.lead.usd(self.size)

    @property
    def seconds(self) -> int:
        return max(market.seconds for market in self.markets)

    @property
    def spread(self) -> int:
        return -sum(quote.side.sign * quote.rate for _, quote in self.legs)

    @property
    def mark_spread(self) -> int:
        return -sum(side.sign * market.state.mark for market, side in self.sides)

    @property
    def impact(self) -> int:
        """What the fills lose against the marks. `gross` is after it."""
        return sum(m.usd(m.state.value(q.signed_size, q.rate - m.state.mark)) for m, q in self.legs)

    @property
    def gross(self) -> int:
        """Each market counts its time from its own last settlement."""
        return -sum(accrued(q.side.sign * self.notional, q.rate, m.seconds) for m, q in self.legs)

    @property
    def boros_fees(self) -> int:
        return sum(
            accrued(self.notional, quote.fee_rate + market.listing.settle_fee_rate, market.seconds)
            for market, quote in self.legs
        )

    @property
    def costs(self) -> dict[str, int | None]:
        def on_perps(share: int | None) -> int | None:
            return None if share is None else _PERP_TRADES * self.notional * share // WAD

        gas = self.outside.order_gas_usd
        elapsed = -self.side.sign * self.notional * self.elapsed_funding // WAD
        return {
            "borosFees": self.boros_fees,
            "entranceFees": sum(market.usd(market.entrance_fee) for market, _ in self.legs),
            "gas": None if gas is None else len(self.markets) * gas,
            "perpFees": on_perps(self.outside.perp_fee),
            "perpSlippage": on_perps(self.outside.perp_slippage),
        } | ({"elapsedFunding": elapsed} if self.lead.is_spread else {})

    @property
    def net(self) -> int:
        """After the costs that are known, so an upper bound while any is not."""
        return self.gross - sum(cost for cost in self.costs.values() if cost is not None)

    @property
    def boros_margin(self) -> int:
        return sum(m.usd(initial_margin(m.state, quote.signed_size)) for m, quote in self.legs)

    @property
    def perp_margin(self) -> int | None:
        leverage = self.outside.leverage
        return None if leverage is None else 2 * self.notional * WAD // leverage

    @property
    def capital(self) -> int | None:
        return None if self.perp_margin is None else self.perp_margin + self.boros_margin

    @property
    def break_even_seconds(self) -> int | None:
        """With less time to maturity than this, the one-off costs eat the spread."""
        if (earned := self.gross - self.boros_fees) <= 0:
            return None
        return (earned - self.net) * self.seconds // earned

    @property
    def break_even_perp_cost(self) -> int:
        """The fee and slippage of each perp trade at which nothing is left."""
        spent = (self.costs["perpFees"] or 0) + (self.costs["perpSlippage"] or 0)
        return (self.net + spent) * WAD // (_PERP_TRADES * self.notional)

    def yearly(self, base: int) -> int:
        return self.net * WAD * YEAR // (base * self.seconds)

    def paying_sizes(self) -> tuple[int, int] | None:
        """The size that earns most, and the largest that earns anything."""
        most = self.depth

        def net(step: int) -> int:
            return replace(self, size=most * step // _SIZE_STEPS).net

        # Each further unit fills at a worse rate, so profit rises to one peak and then falls.
        peak = 1 + bisect_left(range(1, _SIZE_STEPS), True, key=lambda n: net(n + 1) < net(n))
        if net(peak) <= 0:
            return None
        paying = bisect_left(range(peak, _SIZE_STEPS + 1), True, key=lambda n: net(n) <= 0)
        return most * peak // _SIZE_STEPS, most * (peak + paying - 1) // _SIZE_STEPS


def routes(listings: Iterable[Listing]) -> Iterator[tuple[Listing, ...]]:
    """Each spread, and each two outrights of one coin, maturity and collateral on two feeds."""
    alike = defaultdict(list)
    for listing in listings:
        if isinstance(listing.kind, Spread):
            yield (listing,)
        elif isinstance(listing.kind, Outright):
            alike[Contract.of(listing).coin, listing.maturity, listing.token_id].append(listing)
    for group in alike.values():
        yield from ((a, b) for a, b in combinations(group, 2) if feed(a) != feed(b))


def price(
    markets: Sequence[Market], usd: int, outside: OutsideCosts, listed: Iterable[Listing] = ()
) -> Arbitrage | None:
    """The better direction, at `usd` a perp or as much of it as the books hold."""
    lead, wanted = markets[0], markets[0].size_worth(usd)
    short = Arbitrage(markets, Side.SHORT, wanted, outside, lead.elapsed_funding(listed))
    reverse = (
        replace(short, side=Side.LONG) if lead.is_spread else replace(short, markets=markets[::-1])
    )
    both_ways = [replace(trade, size=min(wanted, trade.depth)) for trade in (short, reverse)]
    return max((t for t in both_ways if t.notional), key=lambda t: t.spread, default=None)
