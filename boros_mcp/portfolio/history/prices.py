"""Past dollar prices of collaterals."""

from collections.abc import Iterable
from typing import NamedTuple

from boros_mcp.protocol.text import plain_symbol
from boros_mcp.protocol.units import DAY
from boros_mcp.venue.api.client import Api
from boros_mcp.venue.api.directory import Listing
from boros_mcp.venue.api.indexer import Page, Record, parsed

_DAYS_AT_ONCE = 500


class _Point(Record):
    ts: int
    ap: float | None = None


class DailyPrices(NamedTuple):
    source: str
    by_day: dict[int, float]


async def daily_prices(
    api: Api, symbol: str, listings: Iterable[Listing], first: int, last: int
) -> DailyPrices | None:
    """Boros prices only markets' underlyings, so a collateral must be one to have a price."""
    on_it = [m for m in listings if plain_symbol(m.underlying or "") == plain_symbol(symbol)]
    if not on_it:
        return None
    market_id = min(market.market_id for market in on_it)
    by_day: dict[int, float] = {}
    for start in range(first - first % DAY, last + 1, _DAYS_AT_ONCE * DAY):
        end = min(last, start + (_DAYS_AT_ONCE - 1) * DAY)
        query = {"marketId": market_id, "timeFrame": "1d", "select": "ap"}
        answer = await api.get("indicators", query | {"startTimestamp": start, "endTimestamp": end})
        points = parsed(Page[_Point], answer).results
        by_day |= {point.ts // DAY: point.ap for point in points if point.ap}
    return DailyPrices(f"Boros indicator ap, daily, market {market_id}", by_day)
