"""Turns a plan's legs into the steps of one atomic action."""

from collections.abc import Sequence

from boros_mcp.execution.steps.cash import Transfer
from boros_mcp.execution.steps.order import Order
from boros_mcp.execution.steps.step import Step
from boros_mcp.protocol.errors import Problem
from boros_mcp.protocol.ids import TimeInForce
from boros_mcp.protocol.margin import maintenance_margin
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import POINT, Cash, Rate
from boros_mcp.strategies.markets import Market
from boros_mcp.strategies.quotes import Quote
from boros_mcp.strategies.stress import USUAL_MOVE, collateral_to_survive, depositable

Steps = Sequence[Step] | Problem
"""What would carry a plan out, or why nothing would."""

RATE_ROOM = Rate(POINT // 20)  # How much worse than quoted a leg may fill, as books move.
THIN_BOOK = Problem(
    "THIN_BOOK", "The book does not hold that size.", "Ask again with what it can fill."
)
_ISOLATED_HEALTH = 2


def collateral(market: Market, quote: Quote, move: Rate) -> Cash:
    """For this leg alone, with the fees of entering it."""
    kept = collateral_to_survive(market.state, quote.signed_size, quote.rate, move)
    return depositable(kept + market.state.fee(quote.size, quote.fee_rate) + market.entrance_fee)


def opening(
    market: Market, quote: Quote, *, room: Rate = RATE_ROOM, move: Rate = USUAL_MOVE
) -> list[Step]:
    maintenance = maintenance_margin(market.state, quote.signed_size)
    needed = max(collateral(market, quote, move), collateral(market, quote, Rate(0)) + maintenance)
    return [*funding(market, Cash(needed)), fill_or_kill(market, quote, room)]


def fill_or_kill(
    market: Market, quote: Quote, room: Rate = RATE_ROOM, *, closing: bool = False
) -> Order:
    """Any other order counts a partial fill as success."""
    side, worst = quote.side, Rate(quote.worst + quote.side.sign * room)
    return Order(
        market.id,
        side,
        quote.size,
        TimeInForce.FOK,
        cross=market.is_cross,
        limit_tick=limit_tick(worst, side.opposite, market.state.tick_step),
        desired_rate=Rate(quote.rate + side.sign * room),
        closing=closing,
    )


def funding(market: Market, needed: Cash, *, with_position: bool = False) -> list[Step]:
    """An isolated account draws on nothing but its own cash.

    `with_position` says that `needed` covers what is held there already.
    """
    if market.is_cross or (account := market.account) is None:
        return []
    spare = account.equity - (0 if with_position else _ISOLATED_HEALTH * account.maintenance_margin)
    missing = max(needed, market.min_isolated_cash) - max(spare, 0)
    return [Transfer(market.id, depositable(missing))] if missing > 0 else []
