"""Fixes a perp's funding. The hedge takes the perp's own side: a long pays funding there."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.payoff import accrued, break_even_exit
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, Usd, trunc_div
from boros_mcp.strategies.coins import Contract, Leg, feed, is_venue, legs
from boros_mcp.strategies.markets import Market, tidy_size
from boros_mcp.strategies.quotes import Quote
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.kinds import Outright
from boros_mcp.venue.api.refusals import MIN_ORDER_USD

# Prices move between an entry and now, but a wrong unit is out by ten times or more.
FAR_APART = 3


def apart(one: Fraction, other: Fraction) -> Fraction:
    """How many times the larger of two positive figures is the smaller."""
    return max(one, other) / min(one, other)


class Perp(NamedTuple):
    """Its signed size is `coins`, and `usd` more."""

    venue: str
    contract: Contract
    coins: int = 0
    usd: Usd = Usd(0)
    dex: str = ""  # Others list perps on Hyperliquid too, each with its own funding: xyz:GOLD.
    obstacle: str | None = None  # Why no market can hedge an instrument of its kind.
    place: str | None = None  # In its file.
    read_from: str | None = None
    stated_value: Usd = Usd(0)  # By its file, for `coins`, which the coin's price must bear out.

    @property
    def name(self) -> str:
        return f"{self.dex}:{self.contract.name}".removeprefix(":")

    def holding(self, size: int, *, in_dollars: bool) -> Perp:
        return self._replace(usd=Usd(size)) if in_dollars else self._replace(coins=size)

    def is_leg(self, leg: Leg) -> bool:
        is_there = is_venue(self.venue, leg.venue) and leg.symbol.lower().startswith(self.dex)
        return is_there and not self.obstacle and self.contract.fits(leg.contract)

    def is_paid_by(self, listing: Listing) -> bool:
        """By its own funding alone, which a spread never is."""
        return isinstance(listing.kind, Outright) and self.is_leg(legs(listing)[0])

    def size_in(self, market: Market) -> Size | None:
        """In signed YU. None where the coin's price is needed and unknown."""
        if market.margined_in_its_coin:
            return Size(self.coins + _worth(market, self.usd))
        if self.coins and market.coin_price is None:
            return None
        return _worth(market, Usd(self.usd + trunc_div(self.coins * (market.coin_price or 0), WAD)))


def _worth(market: Market, usd: Usd) -> Size:
    return Size(Side.of(usd).sign * market.size_worth(Usd(abs(usd))))


def converted(size: Size, source: Market, target: Market) -> Size:
    """From one market's YU to another's."""
    return Size(trunc_div(size * source.collateral.price, target.collateral.price))


@dataclass(frozen=True)
class Hedge:
    market: Market
    target: Size  # The perp's signed size in YU.
    others: Sequence[Market]  # On the same feed.
    counts_held: bool = True
    by_spread: Size = Size(0)  # The part of `target` that spreads cover.
    needed: Side | None = None  # Where `target` does not tell, as it may undo what is held.

    @property
    def side(self) -> Side:
        return Side.of(self.target) if self.needed is None else self.needed

    @property
    def gap(self) -> Size:
        """Negative where too much is held."""
        return Size(self.side.sign * (self.target - self.held - self.by_spread))

    @property
    def held(self) -> Size:
        """In this market's YU. A position in another maturity receives the same funding."""
        if not self.counts_held:
            return Size(0)
        live = (other for other in self.others if other.seconds)
        elsewhere = sum(converted(other.held, other, self.market) for other in live)
        return Size(self.market.held + elsewhere)

    @cached_property
    def quote(self) -> Quote | None:
        """For what is not covered yet. None if that is too little to trade."""
        if (not self.target and self.needed is None) or self.market.usd(self.gap) < MIN_ORDER_USD:
            return None
        is_rough = self.by_spread or (self.held and any(other.held for other in self.others))
        return self.market.quote(self.side, tidy_size(self.gap) if is_rough else self.gap)

    @property
    def covering(self) -> list[Market]:
        """The live markets in which something is held and counted, the first to mature first."""
        held = (m for m in (self.market, *self.others) if self.counts_held and m.held and m.seconds)
        return sorted(held, key=lambda market: market.state.maturity)

    @property
    def cover_ends(self) -> int:
        """When the first part of it does."""
        markets = [*self.covering, *([self.market] if self.quote else ())] or [self.market]
        return min(market.state.maturity for market in markets)

    @cached_property
    def trims(self) -> list[tuple[Market, Quote]]:
        """The closes that take off what is held beyond the perps, from the first to mature."""
        excess, trims = self.held + self.by_spread - self.target, []
        side = Side.of(excess)
        for market in () if self.quote else self.covering:
            left = converted(Size(side.sign * excess), self.market, market)
            size = Size(
                min(
                    left if market is self.market else tidy_size(max(0, left)),
                    side.sign * market.position.size,
                )
            )
            if market.usd(size) >= MIN_ORDER_USD:
                trims.append((market, market.quote(side.opposite, size)))
                excess -= side.sign * converted(size, market, self.market)
        return trims

    def funding_paid(self, quote: Quote, rate: Rate) -> Cash:
        """By the hedged size until maturity. Negative is received."""
        return accrued(quote.signed_size, rate, self.market.seconds)

    def break_even_exit(self, quote: Quote, mean_funding: Rate, seconds_early: int) -> Rate:
        seconds, fees = self.market.seconds, (quote.fee_rate, self.market.listing.settle_fee_rate)
        held = max(seconds - seconds_early, 0)
        return break_even_exit(quote.side, quote.rate, mean_funding, *fees, seconds, held)


def misfit(market: Market, until: int | None) -> int:
    """Lowest for the maturity nearest to `until`, or without it for the latest."""
    return -market.state.maturity if until is None else abs(market.state.maturity - until)


def choose(candidates: Sequence[Market], until: int | None) -> Market:
    """The maturity nearest to `until`, else the latest; then collateral that cannot drift."""

    def demerits(market: Market) -> tuple[bool, int, int, bool]:
        distance, maturity = misfit(market, until), market.state.maturity
        return bool(market.closed), distance, -maturity, not market.margined_in_its_coin

    return min(candidates, key=demerits)


def same_feed(market: Market, markets: Sequence[Market]) -> list[Market]:
    return [m for m in markets if m is not market and feed(m.listing) == feed(market.listing)]
