"""The figures of a simulated action, and the words in which its owner would approve it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import ConfigDict, Field, InstanceOf

from boros_mcp.execution.assessment import Assessment
from boros_mcp.execution.figures import AccountAfter, Expected, Payoff, Scenario
from boros_mcp.execution.legs import Leg, fills
from boros_mcp.execution.simulator import Simulation
from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.execution.steps.step import After
from boros_mcp.portfolio.positions import total_or_none
from boros_mcp.portfolio.worst_case import Book, Filled, if_filled
from boros_mcp.protocol.ids import MarketAcc, TimeInForce
from boros_mcp.protocol.margin import liquidation_rate
from boros_mcp.protocol.payoff import accrued, break_even
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import POINT, WAD, Cash, Rate, Size, amount_text, percent_text
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.refusals import MIN_ORDER_USD
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.venue import Venue

_SCENARIO_STEP = 5 * POINT
_TOO_SMALL = "An order is worth under $10, which is Boros's minimum, so expect it to be refused."

_IN_FORCE = {
    TimeInForce.GTC: "resting until it fills or is cancelled",
    TimeInForce.IOC: "as much as fills at once",
    TimeInForce.FOK: "all at once or not at all",
    TimeInForce.ALO: "only as a resting order",
    TimeInForce.SOFT_ALO: "only as a resting order",
}


class Reduction(NamedTuple):
    """The part of a position that a leg closes."""

    acc: MarketAcc
    market: MarketState
    held: Size  # Both are signed as the position is.
    closed: Size
    rate: Rate
    fee: Cash  # Of the whole fill, as Boros's history counts it.


class ExpectedNow(Expected):
    """With what only a preview shows, and the journal does not store."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    if_filled: InstanceOf[tuple[Filled, ...]] = Field((), exclude=True)
    reductions: InstanceOf[tuple[Reduction, ...]] = Field((), exclude=True)


def expected_of(simulation: Simulation, assessment: Assessment) -> Expected:
    snapshot, legs = simulation.snapshot, assessment.legs
    too_small = any(leg.is_below(MIN_ORDER_USD) for leg in legs)
    after = assessment.exposure.after
    resting = {(leg.acc(snapshot.owner), leg.market_id) for leg in legs if leg.resting}
    return ExpectedNow(
        if_filled=tuple(if_filled(after, resting)) if after and resting else (),
        reductions=tuple(_reductions(snapshot, legs)),
        legs=fills(legs, proved=False),
        details=assessment.details,
        payoff=_payoff(snapshot, legs[0]) if len(legs) == 1 and not legs[0].closing else None,
        would_cancel=len(assessment.cancels),
        left_out=simulation.left_out,
        after=account_after(snapshot, legs, simulation.trial.after),
        warnings=assessment.warnings + [_TOO_SMALL] * too_small,
    )


def _reductions(snapshot: ChainSnapshot, legs: Sequence[Leg]) -> Iterator[Reduction]:
    """By what fills at once, and by what rests of a close."""
    taken = Counter[Book]()
    for leg in legs:
        book = acc, market_id = leg.acc(snapshot.owner), leg.market_id
        held = snapshot.account(acc).position(market_id).size
        resting = sum(leg.resting.values()) if leg.closing else 0
        at_once = (abs(leg.filled.size), leg.filled.rate, leg.fee)
        for size, rate, fee in (at_once, (resting, leg.furthest_rate, Cash(0))):
            if (size := min(size, -held * leg.side.sign - taken[book])) > 0 and rate is not None:
                taken[book] += size
                closed = Size(-size * leg.side.sign)
                yield Reduction(acc, snapshot.market(market_id), held, closed, rate, fee)


async def realised_pnl(venue: Venue, reductions: Sequence[Reduction]) -> Cash | None:
    """Against entry and after fees. Only Boros's index knows an entry rate, so it may be None."""
    asked = indexer.entry_rates(venue.api, reductions[0].acc.root)
    entries = await if_available(asked, "the PnL that this realises is unknown") or {}
    return total_or_none(
        None
        if (entry := entries.get((acc, market.market_id, held))) is None
        else Cash(market.value(closed, Rate(rate - entry)) - fee)
        for acc, market, held, closed, rate, fee in reductions
    )


def account_after(snapshot: ChainSnapshot, legs: Sequence[Leg], after: After) -> AccountAfter:
    health = min((a.health for a in after.values() if a.health is not None), default=None)
    if len(after) != 1:
        return AccountAfter(health_after=health)
    (account,) = after.values()
    market_ids = {leg.market_id for leg in legs}
    market = snapshot.market(market_ids.pop()) if len(market_ids) == 1 else None
    return AccountAfter(
        health_after=health,
        free_margin_after=account.free_margin,
        position_after=account.position(market.market_id).size if market else None,
        liquidation_apr=liquidation_rate(account, market) if market else None,
    )


def plain_lines(assessment: Assessment) -> list[str]:
    """What the owner reads, and signs, when approving one action."""
    return [
        f"{leg.side.word.capitalize()} {amount_text(leg.size)} YU ({leg.collateral}) in "
        f"{leg.symbol} (market {leg.market_id}), {_IN_FORCE[leg.tif]}, at no "
        f"{'more' if leg.side.sign > 0 else 'less'} than {percent_text(leg.furthest_rate)}"
        for leg in assessment.legs
    ] + assessment.lines


def _payoff(snapshot: ChainSnapshot, leg: Leg) -> Payoff:
    market, rested = snapshot.market(leg.market_id), sum(leg.resting.values())
    size = Size(abs(leg.filled.size) + rested)
    margin = market.initial_margin(size, market.mark)
    listing = snapshot.labels.markets.get(leg.market_id)
    if not listing or len(leg.orders) > 1 or not market.value(size, Rate(WAD)):
        return Payoff(margin_required=margin)
    cost = abs(leg.filled.size) * (leg.filled.rate or 0) + rested * leg.orders[0].rate
    rate = Rate(cost // size)
    fee_rate = Rate(leg.fee * WAD // market.value(size, Rate(WAD)))
    even = break_even(leg.side, rate, fee_rate, listing.settle_fee_rate)
    seconds, signed = market.time_to_maturity, Size(size * leg.side.sign)
    scenarios = [
        Scenario(funding, accrued(signed, Rate(funding - even), seconds))
        for funding in (Rate(rate - _SCENARIO_STEP), rate, Rate(rate + _SCENARIO_STEP))
    ]
    return Payoff(margin_required=margin, break_even_apr=even, scenarios=scenarios)
