"""The minimum order, which is a rule of Boros's backend and not of its contracts."""

from boros_mcp.protocol.units import WAD
from boros_mcp.sandbox.api.context import Context

TOO_SMALL = "Order value must be greater than 10 USD"
_SMALLEST_USD = 10


def usd_value(ctx: Context, market_id: int, amount: int) -> float:
    return amount * ctx.world.token_price(ctx.market(market_id).token_id) / WAD


def is_too_small(ctx: Context, market_id: int, size: int) -> bool:
    return usd_value(ctx, market_id, size) < _SMALLEST_USD
