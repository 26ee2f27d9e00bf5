"""The result of roll_position."""

from collections.abc import Iterator

from boros_mcp.portfolio.positions import Portfolio
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import amount_text, percent_text, rounded_text, time_text
from boros_mcp.strategies.roll import PlannedRoll, Roll
from boros_mcp.tools.framework.results import Dollars, Estimate, Part, Ratio, RoughApr, Time
from boros_mcp.tools.results.answers import days
from boros_mcp.tools.results.offers import BorosLeg, Offer, Proposal, boros_leg, thin_book
from boros_mcp.tools.results.rules import NewRule
from boros_mcp.tools.results.standing import Standing, standing


class RollingNow(Part):
    forward_apr: RoughApr
    all_in_forward_apr: RoughApr
    extra_days: float
    fees: Estimate
    price_impact: Estimate
    entrance_fee: Estimate
    cost: Estimate
    cost_usd: Dollars
    extra_margin: Estimate


class Waiting(Part):
    days: float
    estimated_cost: Estimate
    saving: Estimate
    break_even_move_points: Ratio


class LaterMarket(Part):
    market_id: int
    is_spread_market: bool | None
    maturity: Time


class RollPlan(Standing, Proposal):
    """Where there is no market to roll to, it holds only the position's `maturity`."""

    market_id: int  # Of the position.
    maturity: Time | None = None
    boros_legs: tuple[BorosLeg, ...] = ()
    near_ends: Time | None = None
    far_ends: Time | None = None
    collateral: str | None = None
    roll_now: RollingNow | None = None
    uncovered_days: float | None = None
    wait: Waiting | None = None
    other_maturities: tuple[LaterMarket, ...] = ()
    rule: NewRule | None = None  # With `until`, what `preview_id` starts.


def roll_plan(
    plan: PlannedRoll, offer: Offer, now: Portfolio | None, *, was_named: bool
) -> RollPlan:
    near, far, roll = plan.near, plan.far, plan.roll
    ends, as_of = near.state.maturity, near.read_at
    shared = standing(now, [near.id]) if now else {}
    shared |= {"market_id": near.id, "as_of": as_of}
    name = f"{near.listing.symbol} (market {near.id})"
    lapsed = "".join(
        f" {each.message} To reopen it, give marketId {each.market_id}."
        for each in shared.get("attention", ())
        if each.kind == "matured" and not was_named
    )
    if roll is None:
        reason = f"market {far.id} is {far.closed}" if far else "no later market is listed yet"
        verb = "ends" if near.seconds else "ended"
        decision = f"The position in {name} cannot be rolled: {reason}. It {verb} at "
        return RollPlan.of(
            decision=f"{decision}{time_text(ends)}.{lapsed}", maturity=ends, **shared
        )
    legs = {"boros_legs": [boros_leg(*leg) for leg in roll.legs], "near_ends": ends, **shared}
    if thin := [thin_book(*leg) for leg in roll.legs if not leg[1].complete]:
        decision = (
            f"The books are too thin to roll this size of {name}. Roll less, or let it mature."
        )
        return RollPlan.offering(offer, decision + lapsed, **legs, gaps=thin)
    far = roll.far
    return RollPlan.offering(
        offer,
        _decision(roll, name) + lapsed,
        **legs,
        far_ends=far.state.maturity,
        collateral=far.collateral.symbol,
        roll_now=RollingNow.of(
            roll, far, extra_days=days(roll.extra_seconds), cost_usd=far.usd(roll.cost)
        ),
        uncovered_days=None if near.seconds else days(as_of - ends),
        wait=_waiting(roll) if near.seconds else None,
        other_maturities=[
            LaterMarket.of(m, is_spread_market=m.kind.is_spread) for m in plan.others
        ],
        assumptions=_assumptions(roll),
    )


def standing_plan(plan: PlannedRoll, preview_id: str | None, rule: NewRule) -> RollPlan:
    near, roll = plan.near, plan.roll
    today = "No later market is open yet, so it waits for one."
    if roll:
        rate = percent_text(roll.all_in_forward_apr)
        today = f"Today a roll into market {roll.far.id} would be at {rate} all in."
        if not all(quote.complete for _, quote in roll.legs):
            today = f"Today the books are too thin to roll it into market {roll.far.id} at once."
    return RollPlan.of(
        decision=f"confirm_action starts a rule. {rule.summary} {today}",
        market_id=near.id,
        maturity=near.state.maturity,
        as_of=near.read_at,
        preview_id=preview_id,
        rule=rule,
    )


def _waiting(roll: Roll) -> Waiting:
    points = roll.side.sign * roll.rate_move_worth(roll.saving) * 100
    left, cost = roll.near.days_left, roll.cost_of_waiting
    return Waiting.of(roll, days=left, estimated_cost=cost, break_even_move_points=points)


def _decision(roll: Roll, name: str) -> str:
    far, token = roll.far, roll.far.collateral.symbol
    verb = "pays" if roll.side is Side.LONG else "receives"
    terms = (
        f"{roll.side.word} {amount_text(roll.size)} YU in {far.listing.symbol} (market {far.id}) "
        f"{verb} {percent_text(roll.all_in_forward_apr)} all in for "
        f"{days(roll.extra_seconds):g} more days, and costs {rounded_text(roll.cost)} "
        f"{token} in fees and impact"
    )
    if not roll.near.seconds:
        return f"The position in {name} has matured, so nothing is covered. Reopening {terms}."
    return (
        f"Rolling {name} now to {terms}. "
        f"Waiting saves about {rounded_text(roll.saving)} {token}, but leaves that rate open."
    )


def _assumptions(roll: Roll) -> Iterator[str]:
    yield "Cost is fees and fills against the mark. It leaves out the fixed rate itself and gas."
    if roll.near.seconds:
        yield (
            "Waiting takes the far book to be as deep at maturity as now. It loses if the forward "
            "rate moves by more than breakEvenMovePoints."
        )
        yield "The far leg pays at once: opening it without closing doubles the exposure till then."
        yield "Stop orders do not move with the position. Check them with get_orders."
    if not roll.near.is_cross:
        yield "Isolated cash moves on through cross margin. Use cash_transfer for any that is left."
    if roll.near.position.orders and roll.size == abs(roll.near.position.size):
        yield "Resting orders in the near market are cancelled, so that none reopens a position."
