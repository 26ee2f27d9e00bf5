"""Lives through the days before a sandbox opens, so that its history is really on the chain."""

import math
import time

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import HOUR
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.keeper import Keeper
from boros_mcp.sandbox.market_makers import MarketMakers

_TRADE_INTERVAL = 4 * HOUR
_LAST_TRADE_AGO = 600  # Long enough for each mark to have reached it.
_SWING_TICKS = 18


async def seed_history(ctx: Context) -> None:
    """Each rate wanders and ends where it began. Then the maker fills the books."""
    market_makers, keeper = MarketMakers(ctx), Keeper(ctx)
    await market_makers.join(ctx.world.markets)
    opening = await ctx.chain.snapshot(ctx.world.markets)
    home = {i: limit_tick(m.mark, Side.LONG, m.tick_step) for i, m in opening.markets.items()}
    last_trade = int(time.time()) - _LAST_TRADE_AGO
    ticks = home
    for steps_left in range((last_trade - opening.head.time) // _TRADE_INTERVAL, -1, -1):
        await keeper.travel(last_trade - steps_left * _TRADE_INTERVAL)
        previous, ticks = ticks, {i: tick + _swing(i, steps_left) for i, tick in home.items()}
        sides = {i: Side.LONG if ticks[i] > previous[i] else Side.SHORT for i in ticks}
        await market_makers.trade(
            {i: ticks[i] for i in ticks if i not in ctx.world.bookless}, sides
        )
    await keeper.travel(int(time.time()))
    await market_makers.quote(ctx.world.markets)


def _swing(market_id: int, steps_left: int) -> int:
    slow, fast = math.sin(steps_left / (2 + market_id % 4)), math.sin(steps_left * (1 + market_id))
    return round(_SWING_TICKS * ((-slow if market_id % 2 else slow) + fast / 2))
