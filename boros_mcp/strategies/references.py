"""Figures from the API that inform a plan. One that is missing is None, and never stops it."""

import asyncio
import time
from collections.abc import Iterable
from typing import NamedTuple

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import DAY, Rate, Usd, rate_of, to_wad
from boros_mcp.strategies.coins import feed
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.indexer import gas_price
from boros_mcp.venue.api.series import Window, indicators

_MEANS_SECONDS = 600


class MeanFunding(NamedTuple):
    week: Rate | None = None
    month: Rate | None = None

    @property
    def known(self) -> list[Rate]:
        return [mean for mean in self if mean is not None]


async def mean_funding(api: Api, listings: Iterable[Listing]) -> dict[str, MeanFunding]:
    """By feed, for one compute unit each. Markets on one feed share their funding."""
    oldest: dict[str, int] = {}
    for listing in sorted(listings, key=lambda listing: listing.market_id):
        oldest.setdefault(feed(listing), listing.market_id)
    yesterday = (int(time.time()) // DAY - 1) * DAY

    async def read(market_id: int) -> MeanFunding:
        window = Window(market_id, "1h", yesterday)
        try:
            points = (await indicators(api, window, ["udma:7;30"], _MEANS_SECONDS)).points
        except BorosError:
            return MeanFunding()
        latest = next((point.udma for point in reversed(points) if point.udma), {})
        return MeanFunding(rate_of(latest.get(7)), rate_of(latest.get(30)))

    return dict(zip(oldest, await asyncio.gather(*map(read, oldest.values())), strict=True))


async def order_gas_usd(api: Api) -> Usd | None:
    try:
        cost = (await gas_price(api)).estimated_order_gas_cost_usd
    except BorosError:
        return None
    return None if cost is None else Usd(to_wad(cost))
