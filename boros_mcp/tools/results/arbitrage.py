"""The result of find_arbitrage."""

from typing import Annotated, Any

from pydantic import Field

from boros_mcp.notices import wants_whole
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import amount_text, percent_text, usd_text
from boros_mcp.strategies.arbitrage import Arbitrage, HeldSpread, PlannedArbitrage
from boros_mcp.strategies.steps import RATE_ROOM
from boros_mcp.tools.framework.results import (
    SHOWN_IF_GIVEN,
    Dollars,
    Estimate,
    IfGiven,
    OrUnknown,
    Part,
    RoughApr,
    SideWord,
    Time,
)
from boros_mcp.tools.results.answers import days, left_out, named
from boros_mcp.tools.results.offers import BorosLeg, Offer, Proposal, boros_leg

_ALTERNATIVES = 5


class ArbitrageCosts(Part):
    boros_fees_usd: Dollars
    entrance_fees_usd: Dollars
    gas_usd: OrUnknown[Dollars]
    perp_fees_usd: OrUnknown[Dollars]
    perp_slippage_usd: OrUnknown[Dollars]
    elapsed_funding_usd: Dollars | None = None


class Returns(Part):
    net_usd: Dollars
    on_notional_apr: RoughApr
    on_capital_apr: RoughApr | None


class Capital(Part):
    boros_margin_usd: Dollars
    perp_margin_usd: OrUnknown[Dollars]
    total_usd: OrUnknown[Dollars] = Field(validation_alias="capital_usd")


class PerpOrder(Part):
    venue: str
    perp: str
    side: SideWord
    coins: OrUnknown[Estimate]
    size_usd: Dollars


class BreakEven(Part):
    break_even_days: float | None
    most_profitable_size_usd: Dollars | None
    largest_paying_size_usd: Dollars | None


class ArbitrageRoute(Part):
    route: str
    is_spread_market: bool
    notional_usd: Dollars
    impact_usd: Dollars
    boros_fees_usd: Dollars
    boros_margin_usd: Dollars
    net_usd: OrUnknown[Dollars]
    on_notional_apr: RoughApr | None
    on_capital_apr: RoughApr | None
    at_most: Returns | None = None


class OtherArbitrage(Part):
    short_market_id: int | None
    long_market_id: int | None
    pair: str
    is_spread_market: bool
    notional_usd: Dollars
    traded_spread: RoughApr
    on_notional_apr: RoughApr | None = None
    at_most_apr: RoughApr | None = None


class WorkArguments(Part):
    """For work_order."""

    market_id: int
    other_market_id: int | None
    side: SideWord | None = None
    close: bool | None = None
    size: str
    limit_apr: RoughApr


class Held(Part):
    """Holding to maturity and unwinding at once, each against leaving at the marks for nothing."""

    decision: str
    notional_usd: Dollars
    holding_earns_usd: Dollars
    holding_on_capital_apr: RoughApr | None
    unwinding_costs_usd: OrUnknown[Dollars]
    boros_margin_usd: Dollars
    work_order: WorkArguments


class ArbitragePlan(Proposal):
    """While a cost is unknown, so are the returns: see `at_most` and `before_unknown_costs`."""

    notional_usd: Dollars | None = None
    maturity: Time | None = None
    mark_spread: RoughApr | None = None
    traded_spread: RoughApr | None = None
    gross_usd: Dollars | None = None
    costs: ArbitrageCosts | None = None
    net_usd: Annotated[OrUnknown[Dollars], SHOWN_IF_GIVEN] = None
    on_notional_apr: IfGiven[RoughApr] = None
    on_capital_apr: IfGiven[RoughApr] = None
    at_most: Returns | None = None
    capital: Capital | None = None
    break_even_perp_cost_fraction: RoughApr | None = None
    boros_legs: tuple[BorosLeg, ...] = ()
    perp_orders: tuple[PerpOrder, ...] = ()
    break_even_days: IfGiven[float] = None
    most_profitable_size_usd: IfGiven[Dollars] = None
    largest_paying_size_usd: IfGiven[Dollars] = None
    before_unknown_costs: BreakEven | None = None
    routes: tuple[ArbitrageRoute, ...] = ()
    alternatives: tuple[OtherArbitrage, ...] = ()
    work_order: WorkArguments | None = None
    held: tuple[Held, ...] = ()


def arbitrage_plan(plan: PlannedArbitrage, offer: Offer) -> ArbitragePlan:
    closed = [f"Market {market.id} is {market.closed}." for market in plan.closed]
    held = [*map(_held, plan.held)]
    first = "".join(f"{each.decision} " for each in held) + "As for a new trade: " * bool(held)
    if not plan.ranked:
        nothing = "No pair can be traded now: a market is closed, or a book is empty."
        return ArbitragePlan.of(plan, decision=first + nothing, gaps=closed, held=held)
    best, *others = plan.ranked
    lead, bounds = best.lead, _break_even(best)
    rival = next((other for other in others if other.terms == best.terms), None)
    given = zip(("perpFee", "perpSlippage", "leverage"), best.outside, strict=False)
    missing = ", ".join(name for name, value in given if value is None)
    decision, patient = _decision(best) + (_against(best, rival) if rival else ""), None
    if (spread := best.patient_spread) is not None:
        size = amount_text(lead.size_worth(plan.asked_usd))
        patient = _worked(best, spread, side=best.side, size=size)
        decision += (
            f" Taking at once gives up {usd_text(best.impact_usd)} in impact: work_order, with "
            "the arguments in workOrder, enters over time instead."
        )
    elif best.net_usd > 0:
        least = best.traded_spread - len(best.markets) * best.room
        patient = _worked(best, least, side=best.side, size=amount_text(best.size))
    return ArbitragePlan.offering(
        offer,
        first + decision,
        plan,
        best,
        lead.state,
        **_unknown_returns(best),
        **(dict(bounds) if best.is_exact else {"before_unknown_costs": bounds}),
        capital=best,
        work_order=patient,
        held=held,
        boros_legs=[boros_leg(*leg) for leg in best.legs],
        routes=[_route(best), _route(rival)] if rival else (),
        alternatives=map(_summary, others if wants_whole() else others[:_ALTERNATIVES]),
        assumptions=[
            "All legs are held to maturity, and the perps are entered and left at one price.",
            "Only the Boros legs are placed here. Until perpOrders are open too, they are a bet "
            "on the gap between the two funding rates.",
            "Capital is initial margin with no buffer. The Boros margins add up, and each perp "
            "can be liquidated alone.",
            f"The {lead.collateral.symbol} posted on Boros is itself a long in that coin."
            if lead.margined_in_its_coin
            else "The YU do not grow with the coin's price, so resize the perps as it moves.",
            lead.is_spread
            and "The spread's next settlement includes hours that a perp opened now has missed. "
            "elapsedFundingUsd estimates them, where that venue has a market of its own.",
        ],
        gaps=[
            missing and f"Unknown, and not taken as zero: {missing}. Ask the user.",
            best.outside.order_gas_usd is None and "Boros's API gave no gas price.",
            *closed,
            left_out(plan.of_unknown_kind),
        ],
    )


def _worked(trade: Arbitrage, spread: int, **terms: object) -> WorkArguments:
    other = next((market.id for market in trade.markets[1:]), None)
    limit = -trade.side.sign * spread
    return WorkArguments.of(
        market_id=trade.lead.id, other_market_id=other, limit_apr=limit, **terms
    )


def _held(spread: HeldSpread) -> Held:
    trade, earns, costs = spread.unwinding, spread.holding_earns_usd, spread.unwinding_costs_usd
    legs = " and ".join(f"{side.opposite.word} {named(m.listing)}" for m, side in trade.sides)
    if costs is None:
        verdict = "The books do not hold enough to unwind it at once."
    else:
        better, worse = ("Holding", "unwinding at once")[:: 1 if earns + costs > 0 else -1]
        verdict = f"{better.capitalize()} beats {worse.lower()} by {usd_text(abs(earns + costs))}."
    decision = (
        f"The account is {legs}. With its perps, holding to maturity "
        f"{'earns' if earns >= 0 else 'loses'} {usd_text(abs(earns))} from today's marks. "
        f"{verdict} work_order unwinds it over time, with the workOrder under held."
    )
    least = trade.traded_spread - RATE_ROOM
    worked = _worked(trade, least, close=True, size=amount_text(trade.size))
    return Held.of(spread, trade, decision=decision, work_order=worked)


def _in_words(trade: Arbitrage) -> str:
    return " and ".join(f"{side.word} {named(market.listing)}" for market, side in trade.sides)


def _decision(trade: Arbitrage) -> str:
    words = _in_words(trade)
    boros = words[0].upper() + words[1:]
    size = usd_text(trade.notional_usd)
    size += "" if trade.is_whole else ", which is all that the books hold,"
    if trade.net_usd <= 0:
        loss = f"{'' if trade.is_exact else 'at least '}{usd_text(-trade.net_usd)}"
        return f"Do not trade. {boros} is the best trade, and on {size} it loses {loss}."
    yields = f"{percent_text(trade.on_notional_apr)} a year on notional"
    if capital := trade.capital_usd:
        yields += f" and {percent_text(trade.yearly(capital))} on {usd_text(capital)} of capital"
    locks = "locks" if trade.is_exact else "locks, before the unknown costs,"
    return f"{boros}, with the perps, on {size} {locks} {usd_text(trade.net_usd)}: {yields}."


def _against(best: Arbitrage, rival: Arbitrage) -> str:
    way = "the spread market" if rival.lead.is_spread else "the two outright markets"
    size = "" if rival.size == best.size else f" on {usd_text(rival.notional_usd)}"
    outcome = f"{'net' if rival.net_usd > 0 else 'lose'} {usd_text(abs(rival.net_usd))}{size}"
    return (
        f" On the same terms, {way} would {outcome}, with {usd_text(rival.boros_margin_usd)} of "
        f"Boros margin against {usd_text(best.boros_margin_usd)}."
    )


def _unknown_returns(trade: Arbitrage) -> dict[str, Any]:
    return {} if trade.is_exact else dict.fromkeys(Returns.model_fields) | {"at_most": trade}


def _break_even(trade: Arbitrage) -> BreakEven:
    sizes, seconds = trade.paying_sizes(), trade.break_even_seconds
    best, largest = map(trade.lead.usd, sizes) if sizes else (None, None)
    return BreakEven.of(
        break_even_days=seconds and days(seconds),
        most_profitable_size_usd=best,
        largest_paying_size_usd=largest,
    )


def _route(trade: Arbitrage) -> ArbitrageRoute:
    is_spread, unknown = trade.lead.is_spread, _unknown_returns(trade)
    return ArbitrageRoute.of(trade, route=_in_words(trade), is_spread_market=is_spread, **unknown)


def _summary(trade: Arbitrage) -> OtherArbitrage:
    ids = {side: market.id for market, side in trade.sides}
    lead, *other = (market.listing for market in trade.markets)
    bound = {"on_notional_apr": None, "at_most_apr": trade.on_notional_apr}
    return OtherArbitrage.of(
        trade,
        short_market_id=ids.get(Side.SHORT),
        long_market_id=ids.get(Side.LONG),
        pair=" / ".join([lead.symbol, *(listing.venue for listing in other)]),
        is_spread_market=trade.lead.is_spread,
        **({} if trade.is_exact else bound),
    )
