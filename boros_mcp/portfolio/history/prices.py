"""Past dollar prices of collaterals."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.text import plain_symbol
from boros_mcp.protocol.units import DAY
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.directory import NAMES_SECONDS, Labels, Listing
from boros_mcp.venue.api.series import Window, indicators
from boros_mcp.venue.venue import Venue


class DailyPrices(NamedTuple):
    source: str
    by_day: dict[int, float]


async def _daily_prices(
    api: Api, symbol: str, listings: Iterable[Listing], first: int, last: int
) -> DailyPrices | None:
    """Boros prices only markets' underlyings, so a collateral must be one to have a price."""
    on_it = [m for m in listings if plain_symbol(m.underlying or "") == plain_symbol(symbol)]
    if not on_it:
        return None
    market_id = min(market.market_id for market in on_it)
    window = Window(market_id, "1d", first - first % DAY, last, whole=True)
    points = (await indicators(api, window, ["ap"])).points
    by_day = {point.time // DAY: point.ap for point in points if point.ap}
    return DailyPrices(f"Boros indicator ap, daily, market {market_id}", by_day)


async def collateral_prices(
    venue: Venue, labels: Labels, first: int, last: int
) -> dict[int, DailyPrices]:
    try:
        listings = [*labels.markets.values(), *await venue.directory.markets(max_age=NAMES_SECONDS)]
        symbols = (asset.symbol for asset in labels.assets.values())
        found = await asyncio.gather(
            *(_daily_prices(venue.api, symbol, listings, first, last) for symbol in symbols)
        )
    except BorosError:
        warn("Boros's API gave no past prices, so usd_price is empty. Export again to fill it.")
        return {}
    return {id_: prices for id_, prices in zip(labels.assets, found, strict=True) if prices}
