"""Cash-and-carry: long spot against a short perp, with funding fixed, floating or in a future."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.margin import initial_margin
from boros_mcp.protocol.units import WAD, YEAR, Rate, Size, Usd
from boros_mcp.strategies.markets import Market

Way = Literal["fixed on Boros", "floating at its 30-day mean", "the dated future"]


class Yield(NamedTuple):
    """Yearly returns. None where the capital is unknown."""

    on_notional: Rate
    on_capital: Rate | None


def yearly(share: int, seconds: int) -> Rate:
    """A one-off share of notional as a yearly rate."""
    return Rate(share * YEAR // seconds)


def carry_yield(
    rate: Rate, cost: int, seconds: int, leverage: int | None, boros_margin: int = 0
) -> Yield:
    """The capital is the spot, the short's margin and Boros's, each as a share of notional."""
    capital = leverage and WAD + WAD * WAD // leverage + boros_margin
    return _on(capital, Rate(rate - yearly(cost, seconds)))


def basis_trade(
    future_basis: Rate, long_rate: Rate, short_rate: Rate, leverage: int | None, boros_margin: int
) -> tuple[Side, Yield]:
    """The side in YU and perp, against the opposite one in the future, and what that locks.

    The future and the perp are margined apart, so the capital counts both.
    """
    spreads = {Side.LONG: future_basis - long_rate, Side.SHORT: short_rate - future_basis}
    side = max(spreads, key=spreads.__getitem__)
    return side, _on(leverage and 2 * WAD * WAD // leverage + boros_margin, Rate(spreads[side]))


def _on(capital: int | None, rate: Rate) -> Yield:
    return Yield(rate, None if capital is None else Rate(rate * WAD // capital))


class CarryTerms(NamedTuple):
    """What Boros does not know. A cost is a share of notional, in and out. None is unknown."""

    cost: int | None
    leverage: int | None
    spot_yield: Rate | None
    future_price: Usd | None
    future_cost: int | None


class WayYield(NamedTuple):
    way: Way
    before_cost_apr: Rate
    on_notional_apr: Rate | None = None  # Only where the cost is known.
    on_capital_apr: Rate | None = None


class Carry(NamedTuple):
    terms: CarryTerms
    ways: Sequence[WayYield]
    floating_wins_above_apr: Rate
    basis_side: Side | None = None  # Of the trade without spot, where the basis is known.
    basis_yield: Yield | None = None  # Only where the book holds the size.


def compare(terms: CarryTerms, market: Market, size: Size, mean_funding: Rate | None) -> Carry:
    seconds, margin = market.seconds, initial_margin(market.state, Size(WAD))
    fixed, future = market.all_in(market.quote(Side.SHORT, size)), None
    if terms.future_price and market.coin_price:
        future = yearly(terms.future_price * WAD // market.coin_price - WAD, seconds)

    def earning(way: Way, rate: Rate, cost: int | None, boros_margin: int = 0) -> WayYield:
        earned = Rate(rate + (terms.spot_yield or 0))
        if cost is None:
            return WayYield(way, earned)
        net = carry_yield(earned, cost, seconds, terms.leverage, boros_margin)
        return WayYield(way, earned, *net)

    ways = [earning("fixed on Boros", fixed, terms.cost, margin)]
    if mean_funding is not None:
        ways.append(earning("floating at its 30-day mean", mean_funding, terms.cost))
    if future is None:
        return Carry(terms, ways, fixed)
    ways.append(earning("the dated future", future, terms.future_cost))
    bought = market.quote(Side.LONG, size)
    side, found = basis_trade(future, market.all_in(bought), fixed, terms.leverage, margin)
    return Carry(terms, ways, fixed, side, found if side is Side.SHORT or bought.complete else None)
