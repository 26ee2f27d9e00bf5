"""The result of plan_hedge."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from boros_mcp.notices import wants_whole
from boros_mcp.portfolio.attention import NOTICE_SECONDS, needs_attention
from boros_mcp.portfolio.positions import Portfolio
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import (
    DAY,
    amount_text,
    percent_text,
    rounded_text,
    span_text,
    time_text,
    usd_text,
)
from boros_mcp.strategies.hedge.covers import Comparison, Cover
from boros_mcp.strategies.hedge.planner import MOST_SHOWN, DescribedPerp, PlannedHedges, Unhedged
from boros_mcp.strategies.hedge.position import Hedge, Perp
from boros_mcp.strategies.steps import collateral
from boros_mcp.tools.framework.results import (
    SHOWN_IF_GIVEN,
    Amount,
    Dollars,
    Estimate,
    IfGiven,
    OrUnknown,
    Part,
    RoughApr,
    SideWord,
    Time,
)
from boros_mcp.tools.results.answers import InMarket, days, in_market, named
from boros_mcp.tools.results.cash_and_carry import (
    CarryComparison,
    carry_comparison,
    carry_gaps,
    verdict,
)
from boros_mcp.tools.results.offers import Offer, Proposal, boros_leg, thin_book
from boros_mcp.tools.results.standing import Standing, standing


class Trim(Part):
    """The arguments of close_position."""

    market_id: int
    side: SideWord
    size: Amount
    margin_mode: Literal["cross", "isolated"]


class HedgeLeg(InMarket):
    """A long has costs, and a short has income. With nothing to add, it has neither."""

    side: SideWord | None = None
    size: Amount
    size_usd: Dollars | None = None
    average_apr: IfGiven[RoughApr] = None
    last_fill_apr: IfGiven[RoughApr] = None
    perp_in_yu: Amount
    already_held: Estimate
    spread_cover_yu: Estimate | None = None
    all_in_apr: RoughApr | None = None
    fixed_cost: Estimate | None = None
    fixed_cost_usd: Dollars | None = None
    fixed_income: Estimate | None = None
    fixed_income_usd: Dollars | None = None
    entrance_fee: Estimate | None = None
    mean7d_apr: IfGiven[RoughApr] = None
    mean30d_apr: IfGiven[RoughApr] = None
    floating_cost_at30d_mean: Annotated[OrUnknown[Estimate], SHOWN_IF_GIVEN] = None
    floating_income_at30d_mean: Annotated[OrUnknown[Estimate], SHOWN_IF_GIVEN] = None
    collateral_to_survive_move: Estimate | None = None
    trim: tuple[Trim, ...] = ()
    cover_ends: Time  # The first part of it.
    uncovered_days: float | None = None
    close_early_by_days: float | None = None
    break_even_exit_apr: RoughApr | None = None
    other_markets: str = ""


class PairCover(Part):
    cover: str
    is_spread_market: bool
    net_fixed_cost_usd: Dollars
    collateral_usd: Dollars
    uncovered_usd: Dollars
    cover_ends: Time | None
    is_chosen: bool


class PerpRead(Part):
    """The side and size of a row that is no ordinary perp are not read."""

    place: str | None = None
    venue: str
    perp: str
    side: SideWord | None = None
    size: Amount | None = None
    unit: str | None = None
    read_from: str | None = None


class UnhedgedPerp(Part):
    venue: str
    perp: str
    reason: str


class HedgePlan(Standing, Proposal):
    items: tuple[HedgeLeg, ...]
    perps: tuple[PerpRead, ...] = ()
    covers: tuple[PairCover, ...] = ()
    unhedged: tuple[UnhedgedPerp, ...] = ()
    cash_and_carry: CarryComparison | None = None


def hedge_plan(plan: PlannedHedges, offer: Offer, now: Portfolio | None) -> HedgePlan:
    said = (
        _in_words(hedge) + _ending(hedge, plan.as_of, now) + _falling_short(hedge, plan, now)
        for hedge in plan.hedges
    )
    decision = " ".join(said) or "None of these perps can be hedged."
    markets = {market.id for hedge in plan.hedges for market in (hedge.market, *hedge.others)}
    decision += "".join(map(_why, plan.comparisons)) + (verdict(plan.carry) if plan.carry else "")
    is_one_perp = isinstance(plan.request.perps, DescribedPerp)
    shown = None if wants_whole() else MOST_SHOWN
    return HedgePlan.offering(
        offer,
        decision,
        plan,
        items=[_row(hedge, plan) for hedge in plan.hedges],
        perps=() if is_one_perp else map(_perp_row, plan.perps[:shown]),
        covers=[
            _cover_row(cover, plan, is_chosen=cover is each.chosen)
            for each in plan.comparisons
            for cover in (each.chosen, each.rejected)
        ],
        unhedged=map(_unhedged_row, plan.unhedged[:shown]),
        cash_and_carry=plan.carry and carry_comparison(plan.carry),
        assumptions=_assumptions(plan),
        gaps=_gaps(plan, now),
        **(standing(now, markets) if now else {}),
    )


def _uncovered_seconds(hedge: Hedge, until: int | None) -> int:
    """Negative where the cover outlasts `until`."""
    ends = hedge.market.state.maturity if hedge.quote else hedge.cover_ends
    return 0 if until is None else until - ends


def _falling_short(hedge: Hedge, plan: PlannedHedges, now: Portfolio | None) -> str:
    left = _uncovered_seconds(hedge, plan.until)
    ending = [hedge.market] if hedge.quote and hedge.quote.size else hedge.covering
    is_rolled = now and not hedge.quote and all(now.picture.will_roll(m.id) for m in ending)
    if plan.until is None or left < DAY or is_rolled or not ending:
        return ""
    until, first = time_text(plan.until)[:10], min(ending, key=lambda m: m.state.maturity)
    return (
        f" The cover ends {span_text(left)} before {until}. To keep it up, start a standing roll "
        f"once it is held: roll_position with marketId {first.id}, until {until} and a limitApr."
    )


def _row(hedge: Hedge, plan: PlannedHedges) -> HedgeLeg:
    market, quote, means = hedge.market, hedge.quote, plan.means_of(hedge)
    more: dict[str, Any] = {} if quote else {"size": 0}
    left = _uncovered_seconds(hedge, plan.until)
    if abs(left) >= DAY:
        more["uncovered_days" if left > 0 else "close_early_by_days"] = days(abs(left))
    if quote and quote.size:
        kind, all_in = "cost" if quote.side is Side.LONG else "income", market.all_in(quote)
        fixed = quote.side.sign * hedge.funding_paid(quote, all_in)
        floating = means.month and quote.side.sign * hedge.funding_paid(quote, means.month)
        more |= {
            "all_in_apr": all_in,
            f"fixed_{kind}": fixed,
            f"fixed_{kind}_usd": market.usd(fixed),
            "entrance_fee": market.entrance_fee,
            "mean7d_apr": means.week,
            "mean30d_apr": means.month,
            f"floating_{kind}_at30d_mean": floating,
            "collateral_to_survive_move": collateral(market, quote, plan.request.move),
        }
        if left <= -DAY and means.month is not None:
            more["break_even_exit_apr"] = hedge.break_even_exit(quote, means.month, -left)
    return HedgeLeg.of(
        boros_leg(market, quote) if quote else in_market(market),
        perp_in_yu=hedge.target,
        already_held=hedge.held,
        spread_cover_yu=hedge.by_spread or None,
        trim=[
            Trim.of(
                market_id=m.id,
                side=q.side.opposite,
                size=q.wanted,
                margin_mode="cross" if m.is_cross else "isolated",
            )
            for m, q in hedge.trims
        ],
        cover_ends=hedge.cover_ends,
        other_markets=", ".join(
            f"{m.id} ({m.collateral.symbol}, {time_text(m.state.maturity)[:10]})"
            for m in hedge.others
            if not m.closed
        ),
        **more,
    )


def _cover_row(cover: Cover, plan: PlannedHedges, *, is_chosen: bool) -> PairCover:
    trades = (f"{q.side.word} {amount_text(q.wanted)} YU of market {m.id}" for m, q in cover.legs)
    return PairCover.of(
        cover,
        cover=", ".join(trades) or "nothing",
        is_spread_market=cover.spread.quote is not None,
        collateral_usd=sum(m.usd(collateral(m, q, plan.request.move)) for m, q in cover.legs),
        cover_ends=min((market.state.maturity for market, _ in cover.legs), default=None),
        is_chosen=is_chosen,
    )


def _perp_row(perp: Perp) -> PerpRead:
    size, unit = (perp.usd, "USD") if perp.usd else (perp.coins, perp.contract.coin)
    held = {"side": Side.of(size), "size": abs(size), "unit": unit} if size else {}
    return PerpRead.of(perp, perp=perp.name, **held)


def _unhedged_row(unhedged: Unhedged) -> UnhedgedPerp:
    perp, obstacle, left = unhedged
    rest = "" if left is None else f"The spread leaves {usd_text(left)} of it. "
    return UnhedgedPerp(venue=perp.venue, perp=perp.name, reason=f"{rest}{obstacle}")


def _why(compared: Comparison) -> str:
    spread = f"the spread market {compared.chosen.spread.market.id}"
    if compared.chosen.spread.quote:
        return f" The pair is covered by {spread}, because {compared.reason}."
    return f" The pair is covered without {spread}, because {compared.reason}: see covers."


def _in_words(hedge: Hedge) -> str:
    market, quote = hedge.market, hedge.quote
    name = f"{named(market.listing)} (market {market.id})"
    if quote is None:
        excess = -hedge.gap
        advice = f", and {rounded_text(excess)} YU too many are held" if excess > 0 else ""
        closes = (f"{amount_text(q.wanted)} YU of market {m.id}" for m, q in hedge.trims)
        trim = f" Unless they cover something else, close {' and '.join(closes)}."
        ends = time_text(market.state.maturity)[:10]
        return (
            f"Nothing to add in {name}: until {ends}, under $10 is uncovered{advice}."
            f"{trim * bool(hedge.trims)}"
        )
    if not quote.size:
        return f"There is no hedge in {name} now: its book is empty."
    paid = quote.side.sign * market.all_in(quote)
    held = f", beside {rounded_text(hedge.held)} already held and counted as cover"
    part = f" of the {rounded_text(quote.wanted)} needed (the book has no more)"
    held, part = held if hedge.held else "", "" if quote.complete else part
    return (
        f"{quote.side.word.capitalize()} {amount_text(quote.size)} YU{part} of {name}{held}: "
        f"that {'pays' if paid > 0 else 'receives'} a fixed {percent_text(abs(paid))} all in, "
        f"until {time_text(market.state.maturity)[:10]}."
    )


def _ending(hedge: Hedge, as_of: int, now: Portfolio | None) -> str:
    """Cover that is about to end, or lately has."""
    words = "".join(
        f" The cover held in market {market.id} ends in {span_text(max(0, left))}: "
        f"use roll_position with marketId {market.id}."
        for market in hedge.covering
        if (left := market.state.maturity - as_of) <= NOTICE_SECONDS
        and not (now and now.picture.will_roll(market.id))
    )
    if now and hedge.counts_held:
        # A market that has matured is listed no more, and its symbol differs only by the date.
        feed = hedge.market.listing.symbol.rpartition("-")[0]
        for each in needs_attention(now.picture):
            if each.kind == "matured" and (market_id := each.market_id):
                is_same = now.held.names[market_id].symbol.rpartition("-")[0] == feed
                words += f" The cover held in market {market_id} has lapsed." * is_same
    return words


def _gaps(plan: PlannedHedges, now: Portfolio | None) -> Iterator[str]:
    for hedge in plan.hedges:
        market, quote = hedge.market, hedge.quote
        if quote and not quote.complete:
            yield f"{thin_book(market, quote)} It is not in the preview."
        if quote and hedge.counts_held:
            for each in (market, *hedge.others):
                if resting := sum(o.size for o in each.position.orders if o.side is quote.side):
                    yield (
                        f"{amount_text(resting)} YU rest as {quote.side.word} orders in market "
                        f"{each.id}, and are not counted. If they fill too, too much is held."
                    )
        if len(plan.means_of(hedge).known) < 2:
            yield f"Mean funding is missing, in whole or part, for market {market.id}."
        for other in hedge.others if hedge.held else ():
            ends_first = other.seconds and other.state.maturity < market.state.maturity
            if other.held and ends_first and not (now and now.picture.will_roll(other.id)):
                ends = time_text(other.state.maturity)
                yield f"What is held in market {other.id} ends at {ends}. Use roll_position on it."
    for spread in plan.uncounted:
        yield (
            f"{rounded_text(spread.held)} YU of the spread market {spread.id} are held, and not "
            "counted. If they cover this perp, give it with its opposite one, as perps."
        )
    yield from (f"The spread {m.id} is {m.closed}." for m in plan.closed_spreads)
    if plan.follows_other_funding:
        yield "This market follows other funding than the perp's. The difference stays open."
    if plan.unhedged:
        yield f"{len(plan.unhedged)} of the perps stay unhedged."
    if len(plan.perps) > MOST_SHOWN and not wants_whole():
        yield f"perps shows the first {MOST_SHOWN} of {len(plan.perps)}. The plan counts them all."
    yield from carry_gaps(plan.carry) if plan.carry else ()


def _assumptions(plan: PlannedHedges) -> Iterator[str]:
    request, hedges, until, move = plan.request, plan.hedges, plan.until, plan.request.move
    yield "The hedge takes the perp's own side, and is held to maturity with the perp unchanged."
    if any(hedge.market.is_spread for hedge in hedges):
        yield "A spread takes the side of its first venue's perp, and covers only both together."
    if not request.market_id:
        rule = "the latest" if until is None else f"the nearest to {time_text(until)[:10]}"
        yield f"The maturity is {rule}. Pass marketId for one of otherMarkets."
    yield (
        "The offsetting funding arrives on the perp's venue, so the hedge can still be liquidated "
        f"on Boros. collateralToSurviveMove covers {amount_text(move * 100)} points against it."
    )
    if any(hedge.held for hedge in hedges):
        yield "Positions on the same funding count as cover. If they are not, pass countHeld false."
    if any(hedge.market.state.maturity - (until or math.inf) >= DAY for hedge in hedges):
        yield "A close at until breaks even at breakEvenExitApr, if funding keeps its 30-day mean."
    if any(not hedge.market.margined_in_its_coin for hedge in hedges):
        yield "YU in another collateral drift: a 20% rise in the coin uncovers a sixth of the perp."
    if not isinstance(request.perps, DescribedPerp):
        yield "Perps on one feed are netted. Check perps against the positions before confirming."
    if request.carry:
        yield "Capital is spot plus margins. Coin posted on Boros is spot too: hedge it."
        yield "Fixing gives up funding spikes, and those spikes drain the Boros margin."
        if request.carry.future_price:
            yield "The future is taken to expire with the Boros market, against Boros's spot price."
