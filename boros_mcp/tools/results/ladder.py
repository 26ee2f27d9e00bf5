"""The result of quote_ladder."""

from dataclasses import replace
from decimal import Decimal
from typing import Annotated

from boros_mcp.notices import wants_whole
from boros_mcp.portfolio.picture import Picture
from boros_mcp.protocol.units import about, amount_text, rounded_text
from boros_mcp.strategies.ladder import MOST_CAMPAIGNS, Ladder, PlannedLadder
from boros_mcp.tools.framework.results import (
    Amount,
    Dollars,
    Estimate,
    Health,
    OrUnknown,
    Part,
    RoughApr,
    SideWord,
    as_text,
)
from boros_mcp.tools.results.answers import InMarket, in_market, named
from boros_mcp.tools.results.offers import Offer, Proposal
from boros_mcp.tools.results.rules import NewRule

_ALTERNATIVES = 5

Pendle = OrUnknown[Annotated[Decimal, *as_text(4)]]


class LadderLevel(Part):
    side: SideWord
    limit_apr: RoughApr
    size: Amount
    in_range: bool | None


class IfFilled(Part):
    side: SideWord
    position: Amount
    health: Health | None
    rebate: OrUnknown[Estimate]
    pendle_for_fills: Pendle


class OtherLadder(InMarket):
    pendle_per_day: Pendle


class LadderPlan(InMarket, Proposal):
    mid_apr: RoughApr
    margin: Estimate
    pendle_per_day: Pendle
    reward_usd_per_day: OrUnknown[Dollars]
    gas_usd_per_day: OrUnknown[Dollars]
    net_usd_per_day: OrUnknown[Dollars]
    on_margin_apr: RoughApr | None
    levels: tuple[LadderLevel, ...]
    if_filled: tuple[IfFilled, ...]
    alternatives: tuple[OtherLadder, ...] = ()
    rule: NewRule | None = None


def ladder_plan(
    plan: PlannedLadder, offer: Offer, now: Picture | None, rule: NewRule | None = None
) -> LadderPlan:
    best, *others = plan.ranked
    others = others if wants_whole() else others[:_ALTERNATIVES]
    unknown = sorted(ladder.market.id for ladder in plan.ranked if ladder.campaign is None)
    return LadderPlan.offering(
        offer,
        _decision(best) + (f" {rule.summary}" if rule else ""),
        in_market(best.market),
        plan,
        best,
        as_of=best.market.read_at,
        levels=[
            LadderLevel.of(rung, limit_apr=rung.rate, in_range=best.in_range(rung.side, rung.rate))
            for rung in best.rungs
        ],
        if_filled=[best.if_filled(side, now) for side in best.quoted_sides],
        rule=rule,
        alternatives=[OtherLadder.of(in_market(other.market), other) for other in others],
        assumptions=[
            "Rewards are an estimate: Boros counts in-range orders once an hour, and others' "
            "liquidity and the mid rate move.",
            f"Gas is a ceiling: all {plan.requotes_per_day} requotes a day, with each order priced "
            "alone, though a requote is one call. With days, the rule buys its own gas, unless the "
            "account is guarded.",
            "margin covers the position in this market and the worse side's orders. ifFilled "
            "is the account's worst case at today's marks, with its other orders and its stops, "
            "and takes it to hold at least the margin given.",
        ],
        gaps=[
            unknown and f"Boros's API gave no incentive terms for markets {unknown}.",
            plan.pendle_price is None and "Boros lists no price for PENDLE.",
            plan.order_gas_usd is None and "Boros's API gave no gas price.",
            len(best.rungs) < best.levels * len(best.quoted_sides)
            and "The range holds too few ticks for that many levels.",
            plan.is_partial and f"Only the {MOST_CAMPAIGNS} newest markets were compared.",
        ],
    )


def _decision(ladder: Ladder) -> str:
    market, earns = ladder.market, "an unknown reward"
    if (reward := ladder.pendle_per_day) is not None:
        earns = f"about {rounded_text(reward, 4)} PENDLE a day"
    replacing = f", in place of {len(ladder.replaced)} resting orders" if ladder.replaced else ""
    sizes = " or ".join(dict.fromkeys(amount_text(rung.size) for rung in ladder.rungs))
    spare = ""
    if ladder.cap and 10 * ladder.margin < 9 * replace(ladder, cap=None).margin:
        spare = (
            f" maxPosition bounds their size, so they use {about(ladder.margin)} of the "
            f"{about(ladder.budget, market.collateral.symbol)} given, and onMarginApr is on that "
            "part alone."
        )
    full = [side.word for side in ladder.sides if side not in ladder.quoted_sides]
    return (
        f"Rest {len(ladder.rungs)} orders of {sizes} YU in "
        f"{named(market.listing)} (market {market.id}){replacing}, for {earns}.{spare}"
        + "".join(f" The position leaves no margin for {word} orders." for word in full)
    )
