"""Figures from the API that inform a plan. One that is missing is None, and never stops it."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.units import DAY
from boros_mcp.strategies.coins import feed
from boros_mcp.strategies.markets import scaled
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.indexer import gas_price

_MEANS_SECONDS = 600


class MeanFunding(NamedTuple):
    week: int | None = None
    month: int | None = None

    @property
    def known(self) -> list[int]:
        return [mean for mean in self if mean is not None]


async def optional(api: Api, path: str, query: dict[str, Any], max_age: float) -> dict[str, Any]:
    try:
        answer = await api.get(path, query, max_age=max_age)
    except BorosError:
        return {}
    return answer if isinstance(answer, dict) else {}


async def mean_funding(api: Api, listings: Iterable[Listing]) -> dict[str, MeanFunding]:
    """By feed, for one compute unit each. Markets on one feed share their funding."""
    oldest: dict[str, int] = {}
    for listing in sorted(listings, key=lambda listing: listing.market_id):
        oldest.setdefault(feed(listing), listing.market_id)
    yesterday = (int(time.time()) // DAY - 1) * DAY

    async def read(market_id: int) -> MeanFunding:
        query = {"marketId": market_id, "timeFrame": "1h", "select": "udma:7;30"}
        page = await optional(
            api, "indicators", query | {"startTimestamp": yesterday}, _MEANS_SECONDS
        )
        try:
            latest = [row["udma"] for row in page["results"] if row.get("udma")][-1]
            return MeanFunding(scaled(latest.get("7")), scaled(latest.get("30")))
        except (AttributeError, LookupError, TypeError):
            return MeanFunding()

    return dict(zip(oldest, await asyncio.gather(*map(read, oldest.values())), strict=True))


async def order_gas_usd(api: Api) -> int | None:
    try:
        return scaled((await gas_price(api)).estimated_order_gas_cost_usd)
    except BorosError:
        return None
