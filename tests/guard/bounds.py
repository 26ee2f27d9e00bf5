"""What the stated figures of a guard imply for an account with a given collateral."""

from collections.abc import Sequence

from boros_mcp.protocol.guard_risk import GuardedMarket, safe_collateral
from boros_mcp.protocol.units import POINT, Cash, Rate

_PRECISION = POINT // 100
_FURTHEST = 10_000 * POINT


def most_lost(
    markets: Sequence[GuardedMarket], collateral: Cash, seconds: int, beyond: Rate = Rate(0)
) -> Cash:
    """Of one margin account's `collateral`, within `seconds` of the theft.

    It holds while no mark, nor the rate of any funding payment, is more than `beyond` outside its
    closing corridor. A liquidation is not bound by the guard, so one that can happen costs all.
    """
    if collateral < safe_collateral(markets, seconds, beyond):
        return collateral
    return Cash(sum(market.most_lost(seconds, beyond) for market in markets))


def liquidation_distance(
    markets: Sequence[GuardedMarket], collateral: Cash, seconds: int
) -> Rate | None:
    """How far outside the closing corridors the marks can go before all can be lost.

    None if that can happen inside them.
    """
    if collateral < safe_collateral(markets, seconds):
        return None
    held, lost = 0, _FURTHEST
    while lost - held > _PRECISION:
        middle = Rate((held + lost) // 2)
        if collateral < safe_collateral(markets, seconds, middle):
            lost = middle
        else:
            held = middle
    return Rate(held)
