"""The most that a guard's stolen key can lose, and limits that keep that to a budget.

Every unit of size that is opened inside the corridor ends closed, settled or valued somewhere in
the closing corridor, so it loses at most the distance between the two, and fees.
docs/guarded-account.md has the whole argument.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from boros_mcp.protocol.guard import GuardLimit
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.margin import maintenance_margin
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import DAY, POINT, WAD, YEAR, Cash, Rate, Size, ceil_div

# A proposed corridor reaches this share of the mark to each side, and the closing one twice as far.
_REACH_PERCENT = 20
_HIGHEST_SETTLEMENT_FEE = Rate(POINT // 5)


class Corridor(NamedTuple):
    close_low: Rate
    low: Rate
    high: Rate
    close_high: Rate

    @classmethod
    def of(cls, limit: GuardLimit, tick_step: int) -> Corridor:
        ticks = (limit.close_low, limit.low, limit.high, limit.close_high)
        return cls(*(tick_to_rate(tick, tick_step) for tick in ticks))

    def ticks(self, tick_step: int) -> tuple[int, int, int, int]:
        """Rounded inwards."""
        lows = (limit_tick(rate, Side.SHORT, tick_step) for rate in self[:2])
        highs = (limit_tick(rate, Side.LONG, tick_step) for rate in self[2:])
        close_low, low, high, close_high = *lows, *highs
        return close_low, low, high, close_high

    def is_drifting(self, mark: Rate) -> bool:
        """Whether the mark is outside the corridor, or within a sixth of its width of an edge."""
        return 6 * min(mark - self.low, self.high - mark) < self.high - self.low


@dataclass(frozen=True)
class GuardedMarket:
    """A market under its limit.

    `beyond` is how far its mark leaves the closing corridor, and counts as at least today's.
    """

    market: MarketState
    limit: GuardLimit
    settlement_fee: Rate = _HIGHEST_SETTLEMENT_FEE
    entrance_fee: Cash = Cash(0)

    @property
    def corridor(self) -> Corridor:
        return Corridor.of(self.limit, self.market.tick_step)

    def most_lost(self, seconds: int, beyond: Rate = Rate(0)) -> Cash:
        """Within `seconds` of the theft, short of a liquidation."""
        limit, market, rates = self.limit, self.market, self.corridor
        if not market.time_to_maturity:
            return Cash(0)
        seconds = max(0, min(seconds, market.time_to_maturity))
        # The thief finds a full allowance, and a position and orders up to the cap on each side.
        opened = limit.daily_size + ceil_div(limit.daily_size * seconds, DAY) + 2 * limit.cap
        distance = max(rates.high - rates.close_low, rates.close_high - rates.low)
        # That position may start at the far edge of the closing corridor. A mark beyond it costs
        # twice: the position's gain is given away, and the opposite one is opened at a loss.
        further = rates.close_high - rates.close_low - distance + 2 * self._at_least_today(beyond)
        traded = opened * (distance + 2 * market.config.taker_fee) + limit.cap * further
        held = limit.cap * self.settlement_fee * seconds
        lost = ceil_div(traded * market.time_to_maturity + held, WAD * YEAR)
        return Cash(lost + self.entrance_fee)

    def most_margin(self, beyond: Rate = Rate(0)) -> Cash:
        """The maintenance margin of a position at the cap."""
        rates = self.corridor
        furthest = Rate(max(-rates.close_low, rates.close_high) + self._at_least_today(beyond))
        # A short, because a position on the mark's side gets a rebate near maturity.
        return maintenance_margin(replace(self.market, mark=furthest), Size(-self.limit.cap))

    def _at_least_today(self, beyond: Rate) -> int:
        rates, mark = self.corridor, self.market.mark
        return max(beyond, rates.close_low - mark, mark - rates.close_high)


def safe_collateral(markets: Sequence[GuardedMarket], seconds: int, beyond: Rate = Rate(0)) -> Cash:
    """With this much in the markets' one margin account, the thief cannot get it liquidated.

    A liquidation is not bound by the guard, so with less all of it can be lost.
    """
    return Cash(sum(m.most_lost(seconds, beyond) + m.most_margin(beyond) for m in markets))


def propose(market: MarketState, budget: Cash) -> GuardLimit:
    """Corridors around today's mark, and sizes with which a day's loss stays within `budget`.

    The market must not have matured.
    """
    reach = max(abs(market.mark), market.rate_floor) * _REACH_PERCENT // 100
    corridor = Corridor(*(Rate(market.mark + steps * reach) for steps in (-2, -1, 1, 2)))
    ticks, probe = corridor.ticks(market.tick_step), Size(WAD * WAD)
    limit = GuardLimit(market.market_id, not market.isolated_only, *ticks, probe, probe)
    size = max(0, budget) * probe // GuardedMarket(market, limit).most_lost(DAY)
    size -= size % 10 ** max(0, len(str(size)) - 2)
    return replace(limit, daily_size=Size(size), cap=Size(size))
