"""Where a ladder's orders go, and how large they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from boros_mcp.execution.steps.bulk import Group
from boros_mcp.protocol import margin
from boros_mcp.protocol.ids import Side, TimeInForce
from boros_mcp.protocol.state import MarketState
from boros_mcp.protocol.ticks import limit_tick, tick_to_rate
from boros_mcp.protocol.units import WAD, Cash, Rate, Size, ceil_div
from boros_mcp.strategies.markets import tidy_size

FILLED_HEALTH = 16 * WAD // 10  # A little above the default of `minHealth`.
_PROBE = Size(10**12 * WAD)


class Rung(NamedTuple):
    side: Side
    rate: Rate
    size: Size


def mid_rate(state: MarketState, pool: Rate | None) -> Rate:
    """By Boros's rule: the AMM's rate if that lies inside the spread."""
    if not (state.bids and state.asks):
        return state.mark if pool is None else pool
    bid, ask = state.bids[0].rate, state.asks[0].rate
    return pool if pool is not None and bid <= pool <= ask else Rate((bid + ask) // 2)


def carried(state: MarketState, equity: int, health: int) -> Cash:
    """The most initial margin that `equity` can stand behind at that health."""
    config = state.config
    share = config.initial_factor * WAD * WAD // (config.maintenance_factor * health)
    return Cash(equity * min(share, WAD) // WAD)


def groups(state: MarketState, rungs: Sequence[Rung]) -> list[Group]:
    return [
        Group(
            state.market_id,
            side,
            TimeInForce.ALO,
            tuple(rung.size for rung in own),
            tuple(limit_tick(rung.rate, side, state.tick_step) for rung in own),
        )
        for side in Side
        if (own := [rung for rung in rungs if rung.side is side])
    ]


@dataclass(frozen=True)
class Layout:
    state: MarketState
    mid: Rate
    widths: Mapping[Side, Rate]  # From the mid rate, for each side that is quoted.
    levels: int
    budget: Cash  # For the initial margin of the position and the orders.
    held: Size
    least: Size  # Of one order.
    cap: Size | None = None  # On the position, long or short, once a side has filled.
    lean: int = 0  # The share of its width that each side gives up when the position is at the cap.
    others: Sequence[margin.Order] = ()  # Orders of the account that stay.

    @cached_property
    def rungs(self) -> list[Rung]:
        """Only the worse side needs margin, so both sides share the budget.

        The side that adds to the position has what the position leaves of it, if that makes orders.
        """
        rates = {side: self._rates(side) for side in self.widths}
        margins = {side: self._margin(each) for side, each in rates.items()}
        rungs = list[Rung]()
        for side, each in rates.items():
            staying = [order for order in self.others if order.side is side]
            towards = self.held * side.sign
            taken = margin.initial_margin(self.state, Size(max(0, towards) * side.sign), staying)
            most = min(
                self.budget * _PROBE // max(margins.values()),
                (self.budget - taken) * _PROBE // margins[side],
            )
            if self.cap is not None:
                room = self.cap - towards - sum(order.size for order in staying)
                most = min(most, min(room, self.cap) // len(each))
            if (size := tidy_size(max(0, most))) >= self.least:
                rungs += [Rung(side, rate, size) for rate in each]
        return rungs

    def _margin(self, rates: Sequence[Rate]) -> int:
        """An order's margin goes by its own rate, and by the mark once it has filled."""
        state = self.state
        return sum(state.initial_margin(_PROBE, max(r, state.mark, key=abs)) for r in rates)

    def _rates(self, side: Side) -> list[Rate]:
        """Distinct ticks, nearest first. There are fewer levels where the range has fewer ticks."""
        state, step = self.state, self.state.tick_step
        near, far = (Rate(self.mid - side.sign * away) for away in self._distances(side))
        facing = state.asks if side is Side.LONG else state.bids
        caps = [near, state.rate_bound(side), *(level.rate for level in facing[:1])]
        # No order lies on the inner tick, so none crosses the book or meets the other side.
        inner = limit_tick(min(caps) if side is Side.LONG else max(caps), side, step)
        span = max(1, side.sign * (inner - limit_tick(far, side.opposite, step)))
        count = min(self.levels, span)
        offsets = (ceil_div(span * level, count) for level in range(1, count + 1))
        return [tick_to_rate(inner - side.sign * offset, step) for offset in offsets]

    def _distances(self, side: Side) -> tuple[int, int]:
        """The side that adds draws back, and the other closes in. Both stay in the reward range."""
        width = self.widths[side]
        if not self.cap:
            return 0, width
        shift = width * self.lean * min(abs(self.held), self.cap) // (self.cap * WAD)
        return (shift, width) if self.held * side.sign > 0 else (0, width - shift)
