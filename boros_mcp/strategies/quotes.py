"""What a taker would get for a size, routed between book and AMM as the Router does it."""

from typing import NamedTuple

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import Level, MarketState
from boros_mcp.protocol.units import WAD
from boros_mcp.strategies.amm import Pool


class Quote(NamedTuple):
    """A thin book is never extended: the rates are those of `size`, which may be under `wanted`."""

    side: Side
    wanted: int
    size: int
    rate: int  # The average, with the AMM's own fee.
    worst: int  # The limit that an order needs in order to fill.
    fee_rate: int  # Taker and OTC fees, weighted by size.

    @property
    def complete(self) -> bool:
        return self.size == self.wanted

    @property
    def signed_size(self) -> int:
        return self.side.sign * self.size


def depth(market: MarketState, pool: Pool | None, side: Side) -> int:
    """All that `side` can take within the market's maximum deviation from the mark."""
    on_book = sum(level.size for level in _usable_levels(market, side))
    return on_book + _pool_depth(market, pool, side, _edge(market, side))


def quote(market: MarketState, pool: Pool | None, side: Side, wanted: int) -> Quote:
    """With no depth at all, the size is zero and the rates are the mark."""
    levels = _usable_levels(market, side)
    taken, pool_stops_at = 0, _edge(market, side)
    for level in levels:
        if taken + level.size + _pool_depth(market, pool, side, level.rate) > wanted:
            pool_stops_at = level.rate
            break
        taken += level.size
    from_pool = min(wanted - taken, _pool_depth(market, pool, side, pool_stops_at))

    size, cost, fees, reached = 0, 0, 0, []
    if pool and from_pool:
        size, cost = from_pool, side.sign * pool.cost(side.sign * from_pool) * WAD
        fees = from_pool * market.config.otc_fee
        reached.append(pool.rate_after(side.sign * size) - side.sign * _fee_gap(market, pool))
    for level in levels:
        if not (part := min(level.size, wanted - size)):
            break
        size, cost = size + part, cost + part * level.rate
        fees += part * market.config.taker_fee
        reached.append(level.rate)
    if not size:
        return Quote(side, wanted, 0, market.mark, market.mark, market.config.taker_fee)
    worst = max(reached) if side is Side.LONG else min(reached)
    return Quote(side, wanted, size, cost // size, worst, fees // size)


def _edge(market: MarketState, side: Side) -> int:
    return market.mark + side.sign * market.max_deviation


def _usable_levels(market: MarketState, side: Side) -> list[Level]:
    edge = _edge(market, side)
    levels = market.asks if side is Side.LONG else market.bids
    return [level for level in levels if side.sign * (level.rate - edge) <= 0]


def _fee_gap(market: MarketState, pool: Pool) -> int:
    return int(market.config.taker_fee - market.config.otc_fee - pool.fee_rate)


def _pool_depth(market: MarketState, pool: Pool | None, side: Side, rate: int) -> int:
    """What the pool offers before it is dearer, after fees, than the book at `rate`."""
    return pool.size_until(side, rate + side.sign * _fee_gap(market, pool)) if pool else 0
