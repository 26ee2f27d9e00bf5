"""The part of plan_hedge's result that compares ways to hold spot against a short."""

from collections.abc import Iterator
from typing import Literal

from boros_mcp.protocol.units import percent_text
from boros_mcp.strategies.hedge.carry import Carry, Way
from boros_mcp.tools.framework.results import IfGiven, Part, RoughApr


class CarryWay(Part):
    way: Way
    before_cost_apr: RoughApr
    cost: Literal["unknown"] | None = None
    on_notional_apr: RoughApr | None
    on_capital_apr: RoughApr | None


class BasisTrade(Part):
    legs: str
    note: str | None = None
    before_cost_apr: RoughApr | None = None
    on_capital_before_cost_apr: IfGiven[RoughApr] = None


class CarryComparison(Part):
    ways: tuple[CarryWay, ...]
    floating_wins_above_apr: RoughApr
    basis_trade: BasisTrade | None = None


def carry_comparison(carry: Carry) -> CarryComparison:
    ways = [
        CarryWay.of(w, cost="unknown" if w.on_notional_apr is None else None) for w in carry.ways
    ]
    return CarryComparison.of(carry, ways=ways, basis_trade=_basis_trade(carry))


def _basis_trade(carry: Carry) -> BasisTrade | None:
    if (side := carry.basis_side) is None:
        return None
    legs = f"{side.opposite.word} future, {side.word} perp, {side.word} YU, no spot"
    if carry.basis_yield is None:
        return BasisTrade(legs=legs, note="The book does not hold this size.")
    earned, on_capital = carry.basis_yield
    return BasisTrade.of(legs=legs, before_cost_apr=earned, on_capital_before_cost_apr=on_capital)


def verdict(carry: Carry) -> str:
    """Ranks every way on one footing, so one unknown cost leaves all the costs out."""
    gross = {each.way: each.before_cost_apr for each in carry.ways}
    nets = {w.way: w.on_notional_apr for w in carry.ways if w.on_notional_apr is not None}
    rates, footing = (nets, "net") if len(nets) == len(gross) else (gross, "before costs")
    ranked = sorted(rates.items(), key=lambda way: -way[1])
    shown = ", ".join(f"{way} {percent_text(rate)}" for way, rate in ranked)
    return f" With the spot, on notional, {footing} and best first: {shown}."


def carry_gaps(carry: Carry) -> Iterator[str]:
    terms = carry.terms
    wanted = {"cost": terms.cost, "leverage": terms.leverage}
    wanted |= {"futureCost": terms.future_cost} if terms.future_price else {}
    if missing := ", ".join(name for name, value in wanted.items() if value is None):
        yield f"Unknown, and not taken as zero: {missing} in cashAndCarry."
    if terms.future_price and carry.basis_side is None:
        yield "Boros gave no spot price, so the future's basis is unknown."
