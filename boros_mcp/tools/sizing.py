"""Turns a size in dollars or in a named token into YU."""

import asyncio

from boros_mcp.protocol.errors import BorosError, InvalidParams
from boros_mcp.protocol.parsing import Size
from boros_mcp.protocol.text import plain_symbol
from boros_mcp.protocol.units import WAD, usd_text
from boros_mcp.venue.api.directory import Asset
from boros_mcp.wiring import App

_SIGNIFICANT_DIGITS = 8
_IMPLAUSIBLE_FALL = 3


async def size_in_yu(app: App, market_id: int, size: Size) -> int:
    if size.unit == "yu":
        return size.amount
    token_id, assets = await asyncio.gather(
        app.simulator.token_id(market_id), app.venue.directory.collaterals()
    )
    asset = assets.get(token_id)
    if asset is None or not asset.price:
        raise BorosError(
            "API_UNAVAILABLE",
            "Boros lists no price for this market's collateral.",
            hint="Give the size in YU, as a plain number.",
        )
    if size.unit == "usd":
        _refuse_implausible(app, asset)
        exact = size.amount * WAD // asset.price
        unit: int = 10 ** max(0, len(str(exact)) - _SIGNIFICANT_DIGITS)
        return exact // unit * unit
    if plain_symbol(size.unit) != plain_symbol(asset.symbol):
        raise InvalidParams(
            "size",
            f"{size.unit!r} is not this market's collateral, and one YU is one unit of that.",
            hint="Give the size in YU, as a plain number, or in dollars, such as '$5000'.",
            collateral=asset.symbol,
        )
    return size.amount


def _refuse_implausible(app: App, asset: Asset) -> None:
    """A price that is falsely low would make the order that many times too large."""
    signed = None if app.public else app.profile.policy.signed_price(asset.token_id)
    if signed and asset.price * _IMPLAUSIBLE_FALL < signed:
        raise BorosError(
            "PRICE_MISMATCH",
            f"size: Boros prices this collateral at {usd_text(asset.price)}, and it was "
            f"{usd_text(signed)} when the owner's limits were set.",
            hint="Give the size in YU, or have the owner sign today's prices with change_limits.",
        )
