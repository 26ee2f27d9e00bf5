"""Covers an opposite pair of perps with the spread between their venues, where that is better."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import WAD, Size, Usd
from boros_mcp.strategies.coins import feed, legs
from boros_mcp.strategies.hedge.position import Hedge, Perp, choose, converted, misfit, same_feed
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.quotes import Quote
from boros_mcp.venue.api.refusals import MIN_ORDER_USD


@dataclass(frozen=True)
class Need:
    """The perps that pay one funding."""

    perps: Sequence[Perp]
    outright: Hedge | None  # All of them, in that funding's own market.
    obstacle: str | None = None  # Why that market cannot take them.
    share: Fraction = Fraction()  # What spreads cover of them.

    @property
    def hedge(self) -> Hedge | None:
        if self.outright is None or self.obstacle:
            return None
        return replace(self.outright, by_spread=Size(round(self.outright.target * self.share)))

    def size_in(self, market: Market) -> Size:
        """Zero where a price is missing."""
        sizes = [perp.size_in(market) for perp in self.perps]
        return Size(0 if None in sizes else sum(filter(None, sizes)))

    def gap_in(self, market: Market) -> Size:
        """What is still to cover, in that market's YU. It is never negative."""
        size, own = self.size_in(market), self.outright
        held = converted(own.held, own.market, market) if own else 0
        return Size(max(0, Side.of(size).sign * (round(size * (1 - self.share)) - held)))


@dataclass(frozen=True)
class Cover:
    """One way to hedge the perps at a spread's two venues."""

    spread: Hedge
    needs: Sequence[Need]  # At the first venue and at the second.

    @property
    def legs(self) -> list[tuple[Market, Quote]]:
        hedges = (self.spread, *(need.hedge for need in self.needs))
        return [(hedge.market, hedge.quote) for hedge in hedges if hedge and hedge.quote]

    @property
    def uncovered_usd(self) -> Usd:
        """A leg that its book cannot fill is not placed at all."""
        market = self.spread.market
        gaps: list[int] = [market.usd(n.gap_in(market)) for n in self.needs if n.hedge is None]
        gaps += [m.usd(q.wanted) * len(legs(m.listing)) for m, q in self.legs if not q.complete]
        return Usd(sum(gap for gap in gaps if gap >= MIN_ORDER_USD))

    @property
    def net_fixed_cost_usd(self) -> Usd:
        """Of the fixed rates, with every fee. Negative is income."""
        outrights = [need.outright.market.listing for need in self.needs if need.outright]
        total = 0
        for market, quote in self.legs:
            fixed = market.state.value(quote.signed_size, market.all_in(quote))
            elapsed = quote.signed_size * market.elapsed_funding(outrights) // WAD
            total += market.usd(fixed - elapsed + market.entrance_fee)
        return Usd(total)

    def topped_up(self) -> Cover | None:
        """With as much more of the spread as both perps lack. None if they are not opposite."""
        market = self.spread.market
        side, other = (Side.of(need.size_in(market)) for need in self.needs)
        size = side.sign * min(need.gap_in(market) for need in self.needs)
        if side is other or market.closed or market.usd(abs(size)) < MIN_ORDER_USD:
            return None
        spread = replace(self.spread, target=Size(self.spread.target + size), needed=side)
        return Cover(spread, _with_cover(self.needs, market, Size(size)))

    def demerits(self, until: int | None) -> tuple[int, int, int]:
        """As for one perp, the maturity comes before the price."""
        paired = [self.spread] * 2 if self.spread.quote else [need.hedge for need in self.needs]
        distance = sum(misfit(hedge.market, until) for hedge in paired if hedge)
        return self.uncovered_usd, distance, self.net_fixed_cost_usd


class Comparison(NamedTuple):
    chosen: Cover
    rejected: Cover
    reason: str


class Coverage(NamedTuple):
    spreads: list[Hedge]
    needs: dict[Hashable, Need]
    comparisons: list[Comparison]


def with_spreads(
    needs: Mapping[Hashable, Need],
    markets: Sequence[Market],
    until: int | None,
    *,
    counts_held: bool,
    named: int | None = None,
) -> Coverage:
    """`needs` are by `Leg.perp`. The `named` spread is used whether or not it is better."""
    found = Coverage([], dict(needs), [])
    for market in _one_a_feed(markets, until, named):
        perps = [leg.perp for leg in legs(market.listing)]
        if all(perp in needs and needs[perp].size_in(market) for perp in perps):
            hedge = Hedge(market, Size(0), same_feed(market, markets), counts_held)
            found.spreads.append(replace(hedge, target=hedge.held))
            pair = [found.needs[perp] for perp in perps]
            found.needs.update(zip(perps, _with_cover(pair, market, hedge.held), strict=True))
    # What is held in every spread has been counted before any is added to.
    for number, held in enumerate(found.spreads):
        perps = [leg.perp for leg in legs(held.market.listing)]
        without = Cover(held, [found.needs[perp] for perp in perps])
        if (using := without.topped_up()) is None:
            continue
        compared = _compare(using, without, until, is_named=held.market.id == named)
        found.comparisons.append(compared)
        found.spreads[number] = compared.chosen.spread
        found.needs.update(zip(perps, compared.chosen.needs, strict=True))
    return found._replace(spreads=[hedge for hedge in found.spreads if hedge.quote or hedge.held])


def _compare(using: Cover, without: Cover, until: int | None, *, is_named: bool) -> Comparison:
    if is_named:
        return Comparison(using, without, "it was asked for")
    chosen, rejected = sorted((using, without), key=lambda cover: cover.demerits(until))
    reasons = ("more is covered", "the maturity fits better", "it costs less")
    grounds = zip(reasons, chosen.demerits(until), rejected.demerits(until), strict=True)
    reason = next((reason for reason, ours, theirs in grounds if ours != theirs), "it is one leg")
    return Comparison(chosen, rejected, reason)


def _one_a_feed(markets: Iterable[Market], until: int | None, named: int | None) -> list[Market]:
    by_feed: dict[str, list[Market]] = {}
    for market in sorted(markets, key=lambda market: market.id != named):
        if market.is_spread:
            by_feed.setdefault(feed(market.listing), []).append(market)
    return [each[0] if each[0].id == named else choose(each, until) for each in by_feed.values()]


def _with_cover(needs: Sequence[Need], spread: Market, size: Size) -> list[Need]:
    return [
        replace(need, share=need.share + Fraction(leg.sign * size, need.size_in(spread)))
        for need, leg in zip(needs, legs(spread.listing), strict=True)
    ]
