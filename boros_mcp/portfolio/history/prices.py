"""Past dollar prices of collaterals."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from boros_mcp.notices import warn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.text import plain_symbol
from boros_mcp.protocol.units import DAY, WAD
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.directory import NAMES_SECONDS, Asset, Labels, Listing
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


def _at_par(asset: Asset, first: int, last: int) -> DailyPrices | None:
    """Boros has no past price of a stablecoin. One that holds its peg today counts as a dollar."""
    if "USD" not in asset.symbol.upper() or abs(asset.price - WAD) > WAD // 100:
        return None
    return DailyPrices("at par", dict.fromkeys(range(first // DAY, last // DAY + 1), 1.0))


async def collateral_prices(
    venue: Venue, labels: Labels, first: int, last: int
) -> dict[int, DailyPrices]:
    pegged = {id_: _at_par(asset, first, last) for id_, asset in labels.assets.items()}
    at_par = {id_: prices for id_, prices in pegged.items() if prices}
    try:
        listings = [*labels.markets.values(), *await venue.directory.markets(max_age=NAMES_SECONDS)]
        symbols = (asset.symbol for asset in labels.assets.values())
        found = await asyncio.gather(
            *(_daily_prices(venue.api, symbol, listings, first, last) for symbol in symbols)
        )
    except BorosError:
        warn("Boros's API gave no past prices, so usd_price is empty. Ask again to fill it.")
        return at_par
    return at_par | {
        id_: prices for id_, prices in zip(labels.assets, found, strict=True) if prices
    }
