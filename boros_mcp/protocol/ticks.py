"""Order book ticks and the rates that they stand for."""

import math
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from boros_mcp.protocol.ids import Side
from boros_mcp.protocol.units import WAD, Rate

MIN_TICK = -32768
MAX_TICK = 32767

# 80 digits reproduce the contract's rate at every tick and step.
_EXACT = Context(prec=80, rounding=ROUND_HALF_UP)
_BASE = Decimal("1.00005")


@lru_cache(maxsize=8192)
def tick_to_rate(tick: int, tick_step: int) -> Rate:
    growth = _EXACT.power(_BASE, abs(tick) * tick_step)
    rate = int(_EXACT.to_integral_value(_EXACT.multiply(growth, WAD))) - WAD
    return Rate(-rate if tick < 0 else rate)


def limit_tick(rate: Rate, side: Side, tick_step: int) -> int:
    """The nearest tick that is no worse than `rate`: down for a long, up for a short."""
    # Ticks mirror around zero, so a short's limit is a long's limit on the negated rate.
    target = rate * side.sign
    steps = math.log1p(abs(target) / WAD) / math.log(_BASE) / tick_step
    tick = max(-MAX_TICK, min(MAX_TICK, int(math.copysign(steps, target))))
    while tick > -MAX_TICK and tick_to_rate(tick, tick_step) > target:
        tick -= 1
    while tick < MAX_TICK and tick_to_rate(tick + 1, tick_step) <= target:
        tick += 1
    return tick * side.sign
