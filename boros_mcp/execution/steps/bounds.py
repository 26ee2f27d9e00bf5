"""The rates that an order signs."""

from typing import Any, NamedTuple

from boros_mcp.execution.snapshot import ChainSnapshot
from boros_mcp.protocol.errors import InvalidParams
from boros_mcp.protocol.ids import MarketAcc, Side
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.units import WAD, Rate, Size, amount_text, percent_text
from boros_mcp.risk.close_cost import allowed_distance

# The mark drifts between the preview and the block, so a bound tied to it leaves a tenth spare.
_SPARE = 10
_RATE_GRID = 10**9
_GUARD_ROUNDING = 100 * _RATE_GRID
_LARGEST_GUARD = 1000 * WAD  # That the builder takes.


class InstantFill(NamedTuple):
    market: MarketState
    side: Side
    size: Size  # All that may fill.
    rate: Rate | None  # The average in the simulation, if anything filled.

    @property
    def least_bound(self) -> Rate:
        """The tightest that a close is held to: its allowance, or its own fill if that is worse."""
        sign, mark = self.side.sign, self.market.mark
        filled = 0 if self.rate is None else (self.rate - mark) * sign + _GUARD_ROUNDING
        return Rate(mark + sign * max(allowed_distance(mark), filled))


def as_json_number(rate: int, direction: int) -> Rate:
    """The nearest rate, upwards or downwards, that Boros's builder can be asked for exactly.

    It takes rates as JSON numbers. The result has at most nine decimals, and is the same
    whether the builder scales it as text or as a double.
    """
    rate = max(-_LARGEST_GUARD, min(rate, _LARGEST_GUARD))
    near = rate + direction * (-direction * rate % _RATE_GRID)
    while int(near / WAD * 1e18) != near:
        near += direction * _RATE_GRID
    return Rate(near)


def signed_guard(side: Side, worst_rate: int, furthest_limit: int) -> Rate:
    """A guard is only ever tightened, unless the orders' own ticks bind at least as much.

    Then it is loosened, or a fill at exactly the limit would revert.
    """
    ticks_bind = (worst_rate - furthest_limit) * side.sign >= 0
    return as_json_number(worst_rate, side.sign if ticks_bind else -side.sign)


def tighter(side: Side, *rates: int | None) -> Rate:
    """The rate that is best for the trader: the lowest for a long, the highest for a short."""
    return Rate(side.sign * min(rate * side.sign for rate in rates if rate is not None))


def inside(market: MarketState, edge: int) -> Rate:
    return Rate(edge - (edge - market.mark) // _SPARE)


def close_limit(snapshot: ChainSnapshot, market: MarketState, side: Side) -> Rate:
    return inside(market, market.mark + side.sign * snapshot.limits.close_band(market.mark))


def refuse_percentage(
    snapshot: ChainSnapshot, market: MarketState, field: str, rate: int | None
) -> None:
    """8 for 8% is the commonest slip, and on either side it is a costly one."""
    if (
        rate is None
        or abs(rate) <= WAD
        or abs(rate - market.mark) <= snapshot.limits.band(market.mark)
    ):
        return
    raise InvalidParams(
        field,
        f"{amount_text(rate)} means {percent_text(rate)}, and the mark rate is "
        f"{percent_text(market.mark)}.",
        hint=f"Rates are fractions: write {amount_text(rate // 100)} for {amount_text(rate)}%.",
    )


def leg_facts(snapshot: ChainSnapshot, acc: MarketAcc, market: MarketState) -> dict[str, Any]:
    """The fields of a leg that do not depend on its orders."""
    return {
        "market_id": market.market_id,
        "token_id": market.token_id,
        "cross": acc.is_cross,
        "mark": market.mark,
        "time_to_maturity": market.time_to_maturity,
        "symbol": snapshot.labels.market(market.market_id),
        "collateral": snapshot.labels.token(market.token_id),
        "usd_price": snapshot.labels.usd(market.token_id, WAD),
    }
