"""Turns a size in dollars or in a named token into YU."""

from boros_mcp.protocol import parsing
from boros_mcp.protocol.units import Size
from boros_mcp.wiring import App


async def size_in_yu(app: App, market_id: int, size: parsing.Size) -> Size:
    return await app.amounts.size(market_id, size)
