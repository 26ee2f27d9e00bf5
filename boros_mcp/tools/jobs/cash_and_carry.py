"""The part of plan_hedge that compares ways to hold spot against a short."""

from pydantic import Field

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.margin import initial_margin
from boros_mcp.protocol.units import WAD, percent_text
from boros_mcp.strategies import carry
from boros_mcp.strategies.carry import Yield
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.quotes import Quote
from boros_mcp.tools.framework.definition import Data
from boros_mcp.tools.framework.params import Params, Rate
from boros_mcp.tools.jobs.answers import UNKNOWN, apr
from boros_mcp.tools.jobs.bounded import Multiple, Price, Share


class CashAndCarry(Params):
    cost: Share | None = Field(None, description="Spot and perp, in and out: 0.003 is 0.3%")
    leverage: Multiple | None = Field(None, description="Of the short")
    spot_yield: Rate | None = None
    future_price: Price | None = Field(None, description="Of a dated future, to compare")
    future_cost: Share | None = Field(None, description="As cost, with the future")


def compare(
    terms: CashAndCarry, market: Market, size: int, mean_funding: int | None
) -> tuple[Data, str, list[str]]:
    """The figures, a sentence for the decision, and the gaps."""
    sold, seconds = market.quote(Side.SHORT, size), market.seconds
    fixed, margin = market.all_in(sold), initial_margin(market.state, WAD)
    future = None
    if terms.future_price and market.coin_price:
        future = carry.basis(terms.future_price, market.coin_price, seconds)
    ways = [
        ("fixed on Boros", fixed, terms.cost, margin),
        ("floating at its 30-day mean", mean_funding, terms.cost, 0),
        ("the dated future", future, terms.future_cost, 0),
    ]
    rows, gross, nets = [], {}, {}
    for way, rate, cost, boros_margin in ways:
        if rate is None:
            continue
        earned = rate + (terms.spot_yield or 0)
        found = carry.carry_yield(earned, cost or 0, seconds, terms.leverage, boros_margin)
        rows.append({"way": way, "beforeCostApr": apr(earned)} | _row(found, cost))
        gross[way] = earned
        if cost is not None:
            nets[way] = found.on_notional
    figures: Data = {"ways": rows, "floatingWinsAboveApr": apr(fixed)}
    if future is not None:
        figures["basisTrade"] = _basis_trade(terms, market, sold, future, margin)
    wanted = {"cost": terms.cost, "leverage": terms.leverage}
    wanted |= {"futureCost": terms.future_cost} if terms.future_price else {}
    missing = [name for name, value in wanted.items() if value is None]
    gaps = [f"Unknown, and not taken as zero: {', '.join(missing)} in cashAndCarry."] * bool(
        missing
    )
    if terms.future_price and future is None:
        gaps.append("Boros gave no spot price, so the future's basis is unknown.")
    return figures, _verdict(gross, nets), gaps


def _row(found: Yield, cost: int | None) -> Data:
    if cost is None:
        return {"cost": UNKNOWN, "onNotionalApr": None, "onCapitalApr": None}
    return {"onNotionalApr": apr(found.on_notional), "onCapitalApr": apr(found.on_capital)}


def _basis_trade(
    terms: CashAndCarry, market: Market, sold: Quote, future: int, margin: int
) -> Data:
    bought = market.quote(Side.LONG, sold.wanted)
    rates = market.all_in(bought), market.all_in(sold)
    side, found = carry.basis_trade(future, *rates, terms.leverage, margin)
    legs = f"{side.opposite.word} future, {side.word} perp, {side.word} YU, no spot"
    if side is Side.LONG and not bought.complete:
        return {"legs": legs, "note": "The book does not hold this size."}
    return {
        "legs": legs,
        "beforeCostApr": apr(found.on_notional),
        "onCapitalBeforeCostApr": apr(found.on_capital),
    }


def _verdict(gross: dict[str, int], nets: dict[str, int]) -> str:
    """Ranks every way on one footing, so one unknown cost leaves all the costs out."""
    rates, footing = (nets, "net") if len(nets) == len(gross) else (gross, "before costs")
    ranked = sorted(rates.items(), key=lambda way: -way[1])
    shown = ", ".join(f"{way} {percent_text(rate)}" for way, rate in ranked)
    return f" With the spot, on notional, {footing} and best first: {shown}."
