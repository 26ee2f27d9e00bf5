"""From perps to the Boros positions that fix their funding, and the steps that open those."""

import asyncio
from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from boros_mcp.protocol import parsing
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.text import clean, plain_symbol
from boros_mcp.protocol.units import Rate, Size, Usd, usd_text
from boros_mcp.risk.markets import Markets
from boros_mcp.strategies import choice
from boros_mcp.strategies.coins import Contract, Leg, feed, legs
from boros_mcp.strategies.hedge import instruments
from boros_mcp.strategies.hedge.carry import Carry, CarryTerms, compare
from boros_mcp.strategies.hedge.covers import Comparison, Need, with_spreads
from boros_mcp.strategies.hedge.horizon import Until
from boros_mcp.strategies.hedge.position import FAR_APART, Hedge, Perp, apart, choose, same_feed
from boros_mcp.strategies.markets import Market, read_markets
from boros_mcp.strategies.references import MeanFunding, mean_funding
from boros_mcp.strategies.steps import THIN_BOOK, Steps, fill_or_kill, opening
from boros_mcp.strategies.stress import USUAL_MOVE
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.kinds import Spread
from boros_mcp.venue.api.refusals import MIN_ORDER_USD
from boros_mcp.venue.venue import Venue

MOST_SHOWN = 20  # Of the perps.
_MOST_MARKETS = 10
_PAIR_HINT = "A spread covers opposite perps on its two venues. Give both, as perps."
_NO_MARKET = "Boros has no market for this perp's funding."


class DescribedPerp(NamedTuple):
    """In a person's words. The market that they name may tell what is missing."""

    venue: str | None
    coin: str | None
    side: Side | None
    size: parsing.Size


class HedgeRequest(NamedTuple):
    perps: DescribedPerp | list[Perp]
    until: Until | None = None
    market_id: int | None = None
    move: Rate = USUAL_MOVE  # That the collateral must survive.
    count_held: bool = True
    carry: CarryTerms | None = None


class Unhedged(NamedTuple):
    perp: Perp
    obstacle: str | None
    left_by_spread: Usd | None


class PlannedHedges(NamedTuple):
    request: HedgeRequest
    perps: Sequence[Perp]
    until: int | None
    hedges: Sequence[Hedge]
    unhedged: Sequence[Unhedged]
    comparisons: Sequence[Comparison]
    means: Mapping[str, MeanFunding]  # By feed.
    uncounted: Sequence[Market]  # Spreads that are held, and have only one of the perps as a leg.
    closed_spreads: Sequence[Market]
    follows_other_funding: bool
    carry: Carry | None
    steps: Steps
    as_of: int

    def means_of(self, hedge: Hedge) -> MeanFunding:
        return self.means[feed(hedge.market.listing)]


async def plan_hedges(
    venue: Venue, trader: str | None, request: HedgeRequest, within: Markets = None
) -> PlannedHedges:
    given, until, market_id = request.perps, request.until, request.market_id
    (everything, assets), named = await asyncio.gather(
        choice.live_markets(venue, within), venue.directory.by_ids(filter(None, [market_id]))
    )
    if market_id and not named:
        raise choice.no_market(f"marketId: there is no market {market_id}.", everything)
    listed, chosen = given if isinstance(given, list) else [], next(iter(named.values()), None)
    if chosen:
        _check_named(chosen, listed)
    perps = given if isinstance(given, list) else [_perp(given, request, chosen, everything)]
    listings, half_fitting = _relevant(perps, chosen, everything)
    markets, means = await asyncio.gather(
        read_markets(venue.chain, listings + half_fitting, assets, trader, depth=50),
        mean_funding(venue.api, listings),
    )
    now, usable, watched = markets[0].read_at, markets[: len(listings)], markets[len(listings) :]
    _check_values(perps, usable)
    if not isinstance(until, int | None):
        until = until.end(now, (listing.maturity for listing in listings))
    if until is not None and until <= now:
        raise InvalidParams("until", "it is in the past.", hint="Give a date with its year.")
    hedges, unhedged, comparisons = _hedges(perps, usable, request, until)
    carry = None
    if request.carry and hedges and (market := hedges[0].market).depth(Side.SHORT):
        size, mean = Size(abs(hedges[0].target)), means[feed(market.listing)].month
        carry = compare(request.carry, market, size, mean)
    wanted = [(hedge.market, hedge.quote) for hedge in hedges if hedge.quote]
    steps = [s for leg in wanted if leg[1].complete for s in opening(*leg, move=request.move)]
    if not wanted:  # What is held may cover other perps, so no close rides along with an opening.
        wanted = [trim for hedge in hedges if hedge.target for trim in hedge.trims]
        steps = [fill_or_kill(*trim, closing=True) for trim in wanted if trim[1].complete]
    return PlannedHedges(
        request,
        perps,
        until,
        hedges,
        unhedged,
        comparisons,
        means,
        uncounted=[market for market in watched if market.held and request.count_held],
        closed_spreads=[market for market in usable if market.is_spread and market.closed],
        follows_other_funding=bool(chosen and not listed and not perps[0].is_paid_by(chosen)),
        carry=carry,
        steps=THIN_BOOK if wanted and not steps else steps,
        as_of=now,
    )


def _perp(
    given: DescribedPerp, request: HedgeRequest, chosen: Listing | None, everything: list[Listing]
) -> Perp:
    side = Side.SHORT if request.carry and given.side is None else given.side
    if side is None or (request.carry and side is Side.LONG):
        problem = "it is required." if side is None else "a cash-and-carry's perp is short."
        raise InvalidParams("side", problem, hint="Give the side of the perp itself.")
    unit = given.size.unit
    name = given.coin or (None if unit in ("usd", "yu") else unit)
    venue = given.venue or (chosen.venue if chosen else None)
    if not (perp_name := name or (chosen and Contract.of(chosen).name)) or venue is None:
        venues = {leg.venue for m in choice.matching(everything, name) for leg in legs(m)}
        raise InvalidParams(
            "venue" if perp_name else "coin",
            "it is required, as each venue's perp pays its own funding.",
            hint="Give venue and coin, or a marketId. Ask the user where the perp is.",
            venues=sorted(venues),
        )
    if any(choice.names_spread(venue, listing) for listing in everything):
        raise InvalidParams("venue", "it names a spread, where no perp trades.", hint=_PAIR_HINT)
    if chosen and name and Contract.named(name).coin != Contract.of(chosen).coin:
        raise InvalidParams("marketId", "that market is of another coin.", hint="Leave it out.")
    return perp_of(venue, perp_name, side, given.size)


def perp_of(venue: str, name: str, side: Side, size: parsing.Size, field: str = "size") -> Perp:
    perp, unit = instruments.named(clean(venue), clean(name)), plain_symbol(size.unit)
    in_dollars = unit in ("USD", "USDT", "USDC")
    if not in_dollars and unit not in ("YU", perp.contract.coin):
        raise InvalidParams(field, "its unit is not the perp's coin.", hint="Give coins or '$'.")
    return perp.holding(side.sign * size.amount, in_dollars=in_dollars)


def _check_values(perps: Sequence[Perp], markets: Sequence[Market]) -> None:
    """A row with no price of its own is checked against Boros's."""
    for perp in perps:
        own = (m for m in markets if any(map(perp.is_leg, legs(m.listing))))
        worths = (m.usd(abs(size)) for m in own if (size := perp.size_in(m)))
        if not perp.stated_value or not (worth := next(worths, 0)):
            continue
        if apart(Fraction(worth), Fraction(perp.stated_value)) >= FAR_APART:
            raise InvalidParams(
                "csv",
                f"the size on {perp.place} does not match the row's value, so its unit is in "
                f"doubt. In coins it is worth {usd_text(worth)}, "
                f"not {usd_text(perp.stated_value)}.",
                hint="Correct one of the two, or keep only the value. Contracts are not coins.",
                value=perp.read_from,
            )


def _check_named(market: Listing, listed: Sequence[Perp]) -> None:
    """A marketId is an outright for one perp, or a spread for a pair."""
    choice.require_known_kind(market, "marketId")
    if not isinstance(market.kind, Spread):
        if listed:
            hint = "Leave out marketId."
            raise InvalidParams(
                "marketId", "with several perps, it can only name a spread.", hint=hint
            )
    elif not any(
        all(side.sign * leg.sign in _signs(listed, leg) for leg in legs(market)) for side in Side
    ):
        problem = f"it is a spread, on {market.kind.meaning}, and hedges no perp alone."
        raise InvalidParams("marketId", problem, hint=_PAIR_HINT)


def _signs(perps: Sequence[Perp], leg: Leg) -> set[int]:
    return {Side.of(perp.coins or perp.usd).sign for perp in perps if perp.is_leg(leg)}


def _relevant(
    perps: Sequence[Perp], chosen: Listing | None, everything: list[Listing]
) -> tuple[list[Listing], list[Listing]]:
    """The markets to hedge in, and the spreads that have only one of the perps as a leg."""
    known = {m.market_id: m for m in (*everything, *filter(None, [chosen]))}.values()
    if chosen and not isinstance(chosen.kind, Spread):
        return [m for m in known if feed(m) == feed(chosen)], []
    touching = [m for m in known if any(_signs(perps, leg) for leg in legs(m))]
    whole = [m for m in touching if all(_signs(perps, leg) for leg in legs(m))]
    if not whole:
        error = choice.no_market(
            "Boros has no market for that perp's own funding. Another venue's market, named by "
            "marketId, would leave the difference between the two rates open."
            + (f" {_PAIR_HINT}" if touching else ""),
            everything,
        )
        error.details["unhedged"] = [
            {"venue": perp.venue, "perp": perp.name, "reason": perp.obstacle or _NO_MARKET}
            for perp in perps[:MOST_SHOWN]
        ]
        raise error
    return whole, [listing for listing in touching if listing not in whole]


def _needs(
    perps: Sequence[Perp], markets: Sequence[Market], request: HedgeRequest, until: int | None
) -> dict[Hashable, Need]:
    """Perps that pay the same funding are netted."""
    named = [m for m in markets if m.id == request.market_id and not m.is_spread]
    listed = [leg for market in markets for leg in legs(market.listing)]
    groups: dict[Hashable, list[Perp]] = {}
    for perp in perps:
        fitting = {leg.perp for leg in listed if perp.is_leg(leg)}
        groups.setdefault(fitting.pop() if len(fitting) == 1 else perp, []).append(perp)

    def need(group: list[Perp], *, is_one_perp: bool) -> Need:
        candidates = named or [m for m in markets if group[0].is_paid_by(m.listing)]
        if not candidates:
            return Need(group, None, group[0].obstacle or _NO_MARKET)
        if len({feed(m.listing) for m in candidates}) > 1 or not (is_one_perp or named):
            reason = "The venue has several perps of this coin. Name it in full, as in ETHUSDT."
            return Need(group, None, reason)
        market = choose(candidates, until)
        sizes = [perp.size_in(market) for perp in group]
        if None in sizes:
            return Need(group, None, "Boros gave no price for the coin. Give the size in dollars.")
        others = same_feed(market, markets)
        hedge = Hedge(market, Size(sum(filter(None, sizes))), others, request.count_held)
        return Need(group, hedge, market.closed and f"Market {market.id} is {market.closed}.")

    return {key: need(each, is_one_perp=key != each[0]) for key, each in groups.items()}


def _hedges(
    perps: Sequence[Perp], markets: Sequence[Market], request: HedgeRequest, until: int | None
) -> tuple[list[Hedge], list[Unhedged], list[Comparison]]:
    asked = _needs(perps, markets, request, until)
    hedges, needs, comparisons = with_spreads(
        asked, markets, until, counts_held=request.count_held, named=request.market_id
    )
    unhedged = []
    for key, need in needs.items():
        spreads = (h.market for h in hedges if key in [leg.perp for leg in legs(h.market.listing)])
        spread = next(spreads, None) if need.share else None
        if hedge := need.hedge:
            if not spread or hedge.held or hedge.market.usd(abs(hedge.gap)) >= MIN_ORDER_USD:
                hedges.append(hedge)
        elif not spread:
            unhedged += [Unhedged(perp, need.obstacle, None) for perp in need.perps]
        elif (left := spread.usd(need.gap_in(spread))) >= MIN_ORDER_USD:
            unhedged.append(Unhedged(need.perps[0], need.obstacle, left))
    if len(hedges) > _MOST_MARKETS:
        field = "csv" if perps[0].place else "perps"
        raise InvalidParams(field, "it needs over 10 markets.", hint="Hedge it in several parts.")
    hedges.sort(key=lambda hedge: (not hedge.market.is_spread, hedge.market.id))
    return hedges, unhedged, comparisons
