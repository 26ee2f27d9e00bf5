"""Cash-and-carry: long spot against a short perp, with funding fixed, floating or in a future."""

from typing import NamedTuple

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import WAD, YEAR


class Yield(NamedTuple):
    """Yearly returns. None where the capital is unknown."""

    on_notional: int
    on_capital: int | None


def yearly(share: int, seconds: int) -> int:
    """A one-off share of notional as a yearly rate."""
    return share * YEAR // seconds


def basis(future_price: int, spot_price: int, seconds: int) -> int:
    return yearly(future_price * WAD // spot_price - WAD, seconds)


def carry_yield(
    rate: int, cost: int, seconds: int, leverage: int | None, boros_margin: int = 0
) -> Yield:
    """The capital is the spot, the short's margin and Boros's, each as a share of notional."""
    net = rate - yearly(cost, seconds)
    if leverage is None:
        return Yield(net, None)
    return Yield(net, net * WAD // (WAD + WAD * WAD // leverage + boros_margin))


def basis_trade(
    future_basis: int, long_rate: int, short_rate: int, leverage: int | None, boros_margin: int
) -> tuple[Side, Yield]:
    """The side in YU and perp, against the opposite one in the future, and what that locks.

    The future and the perp are margined apart, so the capital counts both.
    """
    spreads = {Side.LONG: future_basis - long_rate, Side.SHORT: short_rate - future_basis}
    side = max(spreads, key=spreads.__getitem__)
    capital = None if leverage is None else 2 * WAD * WAD // leverage + boros_margin
    return side, Yield(spreads[side], None if capital is None else spreads[side] * WAD // capital)
