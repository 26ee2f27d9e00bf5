"""What a taker would get for a size, routed between book and AMM as the Router does it."""

from typing import NamedTuple

from boros_mcp.protocol.amm import Amm
from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import Level, MarketState
from boros_mcp.protocol.units import WAD, Rate, Size


class Quote(NamedTuple):
    """A thin book is never extended: the rates are those of `size`, which may be under `wanted`."""

    side: Side
    wanted: Size
    size: Size
    rate: Rate  # The average, with the AMM's own fee.
    worst: Rate  # The limit that an order needs in order to fill.
    fee_rate: Rate  # Taker and OTC fees, weighted by size.

    @property
    def complete(self) -> bool:
        return self.size == self.wanted

    @property
    def average_apr(self) -> Rate | None:
        return self.rate if self.size else None

    @property
    def signed_size(self) -> Size:
        return Size(self.side.sign * self.size)


def depth(market: MarketState, amm: Amm | None, side: Side) -> Size:
    """All that `side` can take within the market's maximum deviation from the mark."""
    on_book = sum(level.size for level in _usable_levels(market, side))
    return Size(on_book + _amm_depth(market, amm, side, _edge(market, side)))


def quote(market: MarketState, amm: Amm | None, side: Side, wanted: Size) -> Quote:
    """With no depth at all, the size is zero and the rates are the mark."""
    levels = _usable_levels(market, side)
    taken, amm_stops_at = 0, _edge(market, side)
    for level in levels:
        if taken + level.size + _amm_depth(market, amm, side, level.rate) > wanted:
            amm_stops_at = level.rate
            break
        taken += level.size
    from_amm = min(wanted - taken, _amm_depth(market, amm, side, amm_stops_at))

    size, cost, fees, reached = 0, 0, 0, []
    if amm and from_amm:
        size, cost = from_amm, side.sign * amm.cost(Size(side.sign * from_amm)) * WAD
        fees = from_amm * market.config.otc_fee
        reached.append(amm.rate_after(Size(side.sign * size)) - side.sign * _fee_gap(market, amm))
    for level in levels:
        if not (part := min(level.size, wanted - size)):
            break
        size, cost = size + part, cost + part * level.rate
        fees += part * market.config.taker_fee
        reached.append(level.rate)
    if not size:
        return Quote(side, wanted, Size(0), market.mark, market.mark, market.config.taker_fee)
    worst = max(reached) if side is Side.LONG else min(reached)
    return Quote(side, wanted, Size(size), Rate(cost // size), Rate(worst), Rate(fees // size))


def _edge(market: MarketState, side: Side) -> Rate:
    return Rate(market.mark + side.sign * market.max_deviation)


def _usable_levels(market: MarketState, side: Side) -> list[Level]:
    edge = _edge(market, side)
    levels = market.asks if side is Side.LONG else market.bids
    return [level for level in levels if side.sign * (level.rate - edge) <= 0]


def _fee_gap(market: MarketState, amm: Amm) -> Rate:
    return Rate(market.config.taker_fee - market.config.otc_fee - amm.fee_rate)


def _amm_depth(market: MarketState, amm: Amm | None, side: Side, rate: Rate) -> Size:
    """What the AMM offers before it is dearer, after fees, than the book at `rate`."""
    return Size(amm.size_until(side, Rate(rate + side.sign * _fee_gap(market, amm))) if amm else 0)
