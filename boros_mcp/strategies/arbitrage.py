"""Short the perp where funding is dear, long where it is cheap, and fix the gap on Boros.

That takes a leg in each venue's outright, or one leg in the spread market between the two.
"""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.margin import initial_margin
from boros_mcp.protocol.payoff import accrued
from boros_mcp.protocol.units import WAD, YEAR, Cash, Rate, Size, Usd, usd_text
from boros_mcp.risk.markets import Markets, allows
from boros_mcp.strategies import choice
from boros_mcp.strategies.coins import Contract, feed, legs
from boros_mcp.strategies.markets import Market, read_markets, tidy_size
from boros_mcp.strategies.quotes import Quote
from boros_mcp.strategies.references import order_gas_usd
from boros_mcp.strategies.steps import RATE_ROOM, Steps, opening
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.kinds import Outright, Spread
from boros_mcp.venue.venue import Venue

_PERP_TRADES = 4  # Two entries and two exits.
_SIZE_STEPS = 100_000


class OutsideCosts(NamedTuple):
    """What Boros's contracts do not know. None is unknown."""

    perp_fee: int | None
    perp_slippage: int | None
    leverage: int | None
    order_gas_usd: Usd | None = None


class Costs(NamedTuple):
    """None is unknown."""

    boros_fees_usd: Usd
    entrance_fees_usd: Usd
    gas_usd: Usd | None
    perp_fees_usd: Usd | None
    perp_slippage_usd: Usd | None
    elapsed_funding_usd: Usd | None  # Only a spread has it.


class PerpOrder(NamedTuple):
    venue: str
    perp: str
    side: Side
    coins: int | None
    size_usd: Usd


@dataclass(frozen=True)
class Arbitrage:
    markets: Sequence[Market]  # Two outrights, the dear one first, or one spread.
    side: Side  # In the first.
    size: Size
    outside: OutsideCosts
    elapsed_funding: Cash = Cash(0)  # Of a spread, on one YU.
    is_whole: bool = True  # The books hold all that was asked for.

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
    def depth(self) -> Size:
        return min(market.depth(side) for market, side in self.sides)

    @property
    def notional_usd(self) -> Usd:
        return self.lead.usd(self.size)

    @property
    def seconds(self) -> int:
        return max(market.seconds for market in self.markets)

    @property
    def traded_spread(self) -> Rate:
        return Rate(-sum(quote.side.sign * quote.rate for _, quote in self.legs))

    @property
    def mark_spread(self) -> Rate:
        return Rate(-sum(side.sign * market.state.mark for market, side in self.sides))

    @property
    def impact_usd(self) -> Usd:
        """What the fills lose against the marks. `gross_usd` is after it."""
        return Usd(sum(market.usd(market.impact(quote)) for market, quote in self.legs))

    @property
    def gross_usd(self) -> Usd:
        """Each market counts its time from its own last settlement."""
        usd = self.notional_usd
        return Usd(-sum(accrued(Size(q.side.sign * usd), q.rate, m.seconds) for m, q in self.legs))

    @property
    def boros_fees_usd(self) -> Usd:
        rates = ((Rate(q.fee_rate + m.listing.settle_fee_rate), m.seconds) for m, q in self.legs)
        return Usd(sum(accrued(Size(self.notional_usd), rate, seconds) for rate, seconds in rates))

    @property
    def costs(self) -> Costs:
        def on_perps(share: int | None) -> Usd | None:
            return None if share is None else Usd(_PERP_TRADES * self.notional_usd * share // WAD)

        gas = self.outside.order_gas_usd
        elapsed = -self.side.sign * self.notional_usd * self.elapsed_funding // WAD
        return Costs(
            self.boros_fees_usd,
            Usd(sum(market.usd(market.entrance_fee) for market, _ in self.legs)),
            None if gas is None else Usd(len(self.markets) * gas),
            on_perps(self.outside.perp_fee),
            on_perps(self.outside.perp_slippage),
            Usd(elapsed) if self.lead.is_spread else None,
        )

    @property
    def is_exact(self) -> bool:
        outside = self.outside
        return None not in (outside.perp_fee, outside.perp_slippage, outside.order_gas_usd)

    @property
    def net_usd(self) -> Usd:
        """After the costs that are known, so an upper bound while any is not."""
        return Usd(self.gross_usd - sum(filter(None, self.costs)))

    @property
    def boros_margin_usd(self) -> Usd:
        return Usd(sum(m.usd(initial_margin(m.state, quote.signed_size)) for m, quote in self.legs))

    @property
    def perp_margin_usd(self) -> Usd | None:
        leverage = self.outside.leverage
        return None if leverage is None else Usd(2 * self.notional_usd * WAD // leverage)

    @property
    def capital_usd(self) -> Usd | None:
        on_perps = self.perp_margin_usd
        return None if on_perps is None else Usd(on_perps + self.boros_margin_usd)

    @property
    def break_even_seconds(self) -> int | None:
        """With less time to maturity than this, the one-off costs eat the spread."""
        if (earned := self.gross_usd - self.boros_fees_usd) <= 0:
            return None
        return (earned - self.net_usd) * self.seconds // earned

    @property
    def break_even_perp_cost_fraction(self) -> int:
        """The fee and slippage of each perp trade at which nothing is left."""
        spent = (self.costs.perp_fees_usd or 0) + (self.costs.perp_slippage_usd or 0)
        return (self.net_usd + spent) * WAD // (_PERP_TRADES * self.notional_usd)

    @property
    def on_notional_apr(self) -> Rate:
        return self.yearly(self.notional_usd)

    @property
    def on_capital_apr(self) -> Rate | None:
        return self.yearly(self.capital_usd) if self.capital_usd else None

    @property
    def perp_orders(self) -> Iterator[PerpOrder]:
        """Each takes the side that the Boros leg has in its funding."""
        for market, quote in self.legs:
            usd, price = market.usd(quote.size), market.coin_price
            coins = price and tidy_size(usd * WAD // price)
            for venue, contract, sign, _ in legs(market.listing):
                yield PerpOrder(venue, contract.name, Side.of(sign * quote.side.sign), coins, usd)

    @property
    def patient_spread(self) -> Rate | None:
        """The least to hold out for, where impact takes a fifth or more of the profit at the marks.

        It is no worse than taking at once, and leaves half of that profit.
        """
        at_marks = self.net_usd + self.impact_usd
        if at_marks <= 0 or (self.is_whole and 5 * self.impact_usd < at_marks):
            return None
        half = at_marks * WAD * YEAR // (2 * self.notional_usd * self.seconds)
        return Rate(max(self.traded_spread, self.mark_spread - half))

    @property
    def room(self) -> Rate:
        """For each leg's rate. A fill at both limits must still leave half of the profit."""
        return min(RATE_ROOM, Rate(self.on_notional_apr // 4))

    def yearly(self, base: Usd) -> Rate:
        return Rate(self.net_usd * WAD * YEAR // (base * self.seconds))

    def paying_sizes(self) -> tuple[Size, Size] | None:
        """The size that earns most, and the largest that earns anything."""
        most = self.depth

        def net(step: int) -> int:
            return replace(self, size=Size(most * step // _SIZE_STEPS)).net_usd

        # Each further unit fills at a worse rate, so profit rises to one peak and then falls.
        peak = 1 + bisect_left(range(1, _SIZE_STEPS), True, key=lambda n: net(n + 1) < net(n))
        if net(peak) <= 0:
            return None
        paying = bisect_left(range(peak, _SIZE_STEPS + 1), True, key=lambda n: net(n) <= 0)
        return Size(most * peak // _SIZE_STEPS), Size(most * (peak + paying - 1) // _SIZE_STEPS)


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
    markets: Sequence[Market], usd: Usd, outside: OutsideCosts, listed: Iterable[Listing] = ()
) -> Arbitrage | None:
    """The better direction, at `usd` a perp or as much of it as the books hold."""
    lead, wanted = markets[0], markets[0].size_worth(usd)
    short = Arbitrage(markets, Side.SHORT, wanted, outside, lead.elapsed_funding(listed))
    if lead.is_spread:
        reverse = replace(short, side=Side.LONG)
    else:
        reverse = replace(short, markets=markets[::-1])
    both_ways = [
        trade if trade.depth >= wanted else replace(trade, size=trade.depth, is_whole=False)
        for trade in (short, reverse)
    ]
    tradable = (trade for trade in both_ways if trade.notional_usd)
    return max(tradable, key=lambda trade: trade.traded_spread, default=None)


@dataclass(frozen=True)
class HeldSpread:
    """From now on. The fixed legs are paid already, and the perps cost as much to leave later."""

    unwinding: Arbitrage

    @classmethod
    def of(cls, markets: Sequence[Market], size: Size, outside: OutsideCosts) -> Self | None:
        lead, *other = markets = sorted(markets, key=lambda market: market.held)
        if other and lead.held * other[0].held > 0:
            return None
        return cls(Arbitrage(markets, Side.of(-lead.held), size, outside))

    @property
    def holding_earns_usd(self) -> Usd:
        """Against leaving at the marks for nothing."""
        earned = 0
        for market, side in self.unwinding.sides:
            rate = Rate(side.sign * market.state.mark - market.listing.settle_fee_rate)
            earned += market.usd(market.state.value(self.unwinding.size, rate))
        return Usd(earned)

    @property
    def holding_on_capital_apr(self) -> Rate | None:
        trade = self.unwinding
        base = (trade.capital_usd or 0) * trade.seconds
        return Rate(self.holding_earns_usd * WAD * YEAR // base) if base else None

    @property
    def unwinding_costs_usd(self) -> Usd | None:
        """At once, in impact and fees. None if the books do not hold it."""
        trade = self.unwinding
        fees = sum(m.usd(m.state.fee(quote.size, quote.fee_rate)) for m, quote in trade.legs)
        return Usd(trade.impact_usd + fees) if trade.depth >= trade.size else None


class PlannedArbitrage(NamedTuple):
    ranked: Sequence[Arbitrage]  # The best first. The steps are for that one.
    closed: Sequence[Market]
    of_unknown_kind: Sequence[int]
    steps: Steps
    as_of: int
    asked_usd: Usd
    held: Sequence[HeldSpread]


async def plan_arbitrage(
    venue: Venue,
    trader: str | None,
    usd: Usd,
    outside: OutsideCosts,
    coin: str | None,
    perp_venues: Sequence[str],
    market_ids: Sequence[int],
    within: Markets = None,
    capital: Usd | None = None,
) -> PlannedArbitrage:
    everything, assets = await choice.live_markets(venue)
    allowed = [m for m in everything if allows(tuple(market_ids) or within, m.market_id)]
    for listing in allowed if market_ids else ():
        choice.require_known_kind(listing, "marketIds")
    if not (found := list(routes(choice.matching(allowed, coin, perp_venues)))):
        raise choice.no_market(
            "No two such markets share coin, maturity and collateral across venues, and no "
            "spread market fits.",
            everything,
        )
    listings = list({listing.market_id: listing for each in found for listing in each}.values())
    read, gas = await asyncio.gather(
        read_markets(venue.chain, listings, assets, trader, depth=50), order_gas_usd(venue.api)
    )
    markets = {market.id: market for market in read if not market.closed}
    outside = outside._replace(order_gas_usd=gas)
    priced = []
    for route in found:
        if all(m.market_id in markets for m in route):
            ends, asked = [markets[m.market_id] for m in route], usd
            trade = price(ends, asked, outside, everything)
            if capital and trade and trade.capital_usd:
                asked = min(usd, _affordable(trade.notional_usd, trade.capital_usd, capital))
                trade = price(ends, asked, outside, everything)
            priced += [(trade, asked)] if trade else []
    priced.sort(key=lambda each: _merit(*each), reverse=True)
    ranked, usd = [trade for trade, _ in priced], priced[0][1] if priced else usd
    closed, steps = [m for m in read if m.closed], _steps(ranked[0]) if ranked else ()
    unknown, held = choice.of_unknown_kind(allowed), [*_held(found, read, outside)]
    return PlannedArbitrage(ranked, closed, unknown, steps, read[0].read_at, usd, held)


def _affordable(notional: Usd, takes: Usd, capital: Usd) -> Usd:
    """Margin grows in step with size. A thousandth is kept back, as sizes are rounded."""
    return Usd(notional * capital * 999 // (1000 * takes))


def _held(
    found: Iterable[Sequence[Listing]], read: Iterable[Market], outside: OutsideCosts
) -> Iterator[HeldSpread]:
    """A short against longs on two venues is two spreads, and no size is counted in both."""
    markets = {market.id: market for market in read if market.seconds}
    free = {market.id: abs(market.held) for market in markets.values()}
    for route in found:
        ids = [listing.market_id for listing in route]
        size = Size(min(free.get(i, 0) for i in ids))
        if size and (spread := HeldSpread.of([markets[i] for i in ids], size, outside)):
            free |= {i: free[i] - size for i in ids}
            yield spread


def _merit(trade: Arbitrage, usd: Usd) -> tuple[bool, Rate]:
    """The return on the capital that `usd` would take, so that margin counts where it is known."""
    pays, capital = trade.net_usd > 0, trade.capital_usd
    base = usd * capital // trade.notional_usd if pays and capital else usd
    return pays and trade.is_whole, trade.yearly(Usd(base))


def _steps(trade: Arbitrage) -> Steps:
    if trade.net_usd > 0 and trade.is_whole:
        return [step for leg in trade.legs for step in opening(*leg, room=trade.room)]
    hint = "No size pays at today's rates and costs."
    if sizes := trade.paying_sizes():
        best, largest = (usd_text(trade.lead.usd(size)) for size in sizes)
        hint = f"Ask again with another notionalUsd: {best} earns most, and {largest} still pays."
    if trade.net_usd <= 0:
        return Problem("UNPROFITABLE", "It loses money at that size.", hint)
    return Problem("THIN_BOOK", "The books do not hold that size.", hint)
