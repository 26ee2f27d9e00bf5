"""Margin requirements and liquidation rates, to the wei, as the contracts compute them."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple, Protocol

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.state import AccountState, MarketState, Position
from boros_mcp.protocol.ticks import MAX_TICK, tick_to_rate
from boros_mcp.protocol.units import WAD, YEAR, Cash, Rate, Size, ceil_div

# Ticks go beyond 2,000%, but a liquidation rate further than this from the mark tells nothing.
IN_REACH = 10 * WAD


class Order(Protocol):
    @property
    def side(self) -> Side: ...
    @property
    def size(self) -> Size: ...
    @property
    def rate(self) -> Rate: ...


class LiquidationRates(NamedTuple):
    """The last marks at which health is still 1. None where no tick goes that far."""

    below: Rate | None
    above: Rate | None

    def in_reach(self, mark: Rate) -> LiquidationRates:
        near = (None if root is None or abs(root - mark) > IN_REACH else root for root in self)
        return LiquidationRates(*near)

    def nearest(self, mark: Rate) -> Rate | None:
        roots = [root for root in self if root is not None]
        return min(roots, key=lambda root: abs(root - mark), default=None)


def order_weight(market: MarketState, size: Size, orders: Iterable[Order] = ()) -> int:
    """Of a signed position with its resting orders. Only the worse side counts."""
    held = market.weight(size, market.mark)
    resting = list(orders)

    def if_filled(side: Side) -> int:
        own = [order for order in resting if order.side is side]
        ordered = sum(market.weight(order.size, order.rate) for order in own)
        if size * side.sign >= 0:
            return ordered + held
        only_reduces = sum(order.size for order in own) <= abs(size)
        return 0 if only_reduces else max(ordered - held, 0)

    return max(map(if_filled, Side))


def initial_margin(market: MarketState, size: Size, orders: Iterable[Order] = ()) -> Cash:
    return _margin(market, order_weight(market, size, orders), market.config.initial_factor)


def maintenance_margin(market: MarketState, size: Size) -> Cash:
    return _maintenance_at(market.mark, market, size)


def _maintenance_at(mark: Rate, market: MarketState, size: Size) -> Cash:
    floor, left = market.rate_floor, market.time_to_maturity
    last_stretch = market.config.last_stretch
    if 0 < left < last_stretch and abs(mark) > floor and size * mark > 0:
        # Otherwise a move in the holder's favour would add more margin than value.
        accrued = abs(mark) * left + floor * (last_stretch - left)
        return Cash(ceil_div(abs(size) * accrued, WAD * YEAR))
    return _margin(market, market.weight(size, mark), market.config.maintenance_factor)


def _margin(market: MarketState, weight: int, factor: int) -> Cash:
    return market.margin(weight, factor) if market.time_to_maturity else Cash(0)


def with_factors(market: MarketState, initial: int, maintenance: int) -> MarketState:
    """The market as it treats an account, given that account's getMarginFactor()."""
    config = market.config._replace(initial_factor=initial, maintenance_factor=maintenance)
    return replace(market, config=config)


def as_charged(market: MarketState, position: Position) -> MarketState:
    """The market with the maintenance factor that explains the position's reported margin.

    Boros gives some accounts factors of their own. The Explorer's figures include them, so
    they can be recovered without another read, as long as both come from the same block.
    """
    reported = position.maintenance_margin
    if not reported or maintenance_margin(market, position.size) == reported:
        return market

    def priced(factor: int) -> MarketState:
        return with_factors(market, market.config.initial_factor, factor)

    def margin(factor: int) -> Cash:
        return maintenance_margin(priced(factor), position.size)

    # Several factors round to one margin. The largest never puts liquidation too far away.
    return priced(bisect_right(range(8 * WAD), reported, key=margin) - 1)


def liquidation_rates(account: AccountState, market: MarketState) -> LiquidationRates:
    """Moves this market's mark and holds the account's other markets still.

    Margin grows with the rate's distance from zero, so there can be a root on each side.
    If no mark would make the account healthy, both are the current mark.
    """
    position = account.position(market.market_id)
    if not position.size or not market.time_to_maturity:
        return LiquidationRates(None, None)
    market = as_charged(market, position)
    rest = (account.equity - position.value) - (
        account.maintenance_margin - position.maintenance_margin
    )

    def surplus(rate: int) -> int:
        required = _maintenance_at(Rate(rate), market, position.size)
        return rest + market.value(position.size, Rate(rate)) - required

    # Equity less margin is concave in the mark and bends only at the floor, so the safe
    # marks are one interval that, unless it is empty, holds one of these.
    reach, floor = tick_to_rate(MAX_TICK, market.tick_step), market.rate_floor
    marks = sorted({market.mark, floor, -floor, reach, -reach})
    safe = [index for index, mark in enumerate(marks) if surplus(mark) >= 0]
    if not safe:
        return LiquidationRates(market.mark, market.mark)
    low, high = safe[0], safe[-1]
    return LiquidationRates(
        _last_safe(surplus, marks[low], marks[low - 1]) if low else None,
        _last_safe(surplus, marks[high], marks[high + 1]) if high < len(marks) - 1 else None,
    )


def liquidation_rate(account: AccountState, market: MarketState) -> Rate | None:
    """The nearest mark beyond which the account can be liquidated, if one is in reach."""
    return liquidation_rates(account, market).in_reach(market.mark).nearest(market.mark)


def _last_safe(surplus: Callable[[int], int], inside: int, outside: int) -> Rate:
    """Between the two it is a straight line but for rounding, so only a few wei are searched."""
    above, below = surplus(inside), surplus(outside)
    guesses = [inside + (outside - inside) * (above + wei) // (above - below) for wei in (-8, 8)]
    while abs(outside - inside) > 1:
        tried = guesses.pop() if guesses else (inside + outside) // 2
        if min(inside, outside) < tried < max(inside, outside):
            inside, outside = (tried, outside) if surplus(tried) >= 0 else (inside, tried)
    return Rate(inside)
