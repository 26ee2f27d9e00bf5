"""An account's orders. Open ones come from the chain, and finished ones from Boros's indexer."""

import asyncio
from collections.abc import Awaitable, Collection
from typing import NamedTuple

from boros_mcp.portfolio.history.lists import Listed, named
from boros_mcp.portfolio.positions import HeldIn, Portfolio
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.protocol.state import OpenOrder
from boros_mcp.protocol.units import Cash
from boros_mcp.venue.api import indexer, records
from boros_mcp.venue.api.indexer import PastOrder
from boros_mcp.venue.best_effort import if_available
from boros_mcp.venue.venue import Venue

_UNLISTED = "an order's size is shown as what is left of it"


class OrderQuery(NamedTuple):
    owner: str
    account_id: int
    market_id: int | None
    kinds: Collection[OrderType]
    is_active: bool | None
    by_placement: bool


class RestingOrder(NamedTuple):
    held_in: HeldIn
    state: OpenOrder
    margin_required: Cash
    indexed: PastOrder | None


async def resting(
    venue: Venue, query: OrderQuery, reading: Awaitable[Portfolio]
) -> tuple[Portfolio, list[RestingOrder]]:
    """Newest first."""
    if OrderType.LIMIT not in query.kinds:
        return await reading, []
    feed = indexer.orders(query.owner, query.account_id)
    feed = feed.where(marketId=query.market_id, isActive=True)
    now, listed = await asyncio.gather(
        reading,
        if_available(feed.read(venue.api, records.ROWS_PER_UNIT), _UNLISTED),
    )
    found = [
        (held, order)
        for held in now.entered
        if query.market_id in (None, held.market.market_id) and not held.is_matured
        for order in held.state.orders
    ]
    indexed = listed.results if listed else []
    if listed and listed.resume_token and len(found) > len(indexed):
        rest = min(len(found) - len(indexed), records.LARGEST_PAGE)
        more = await if_available(feed.read(venue.api, rest, listed.resume_token), _UNLISTED)
        indexed = indexed + (more.results if more else [])
    known = {(each.market_id, each.order_id): each for each in indexed}
    orders = []
    for held, order in found:
        margin = held.market.initial_margin(order.size, order.rate)
        seen = known.get((held.market.market_id, str(order.id)))
        orders.append(RestingOrder(held.held_in, order, margin, seen))

    def age(order: RestingOrder) -> tuple[int, int, str]:
        index = 2**64  # What the indexer has yet to see is the newest.
        if past := order.indexed:
            index = past.placed_event_index if query.by_placement else past.event_index
        return -index, order.held_in.market_id, str(order.state.id)

    return now, sorted(orders, key=age)


async def past(venue: Venue, query: OrderQuery, limit: int, token: str | None) -> Listed[PastOrder]:
    """Without stop orders, which Boros lists apart."""
    if not (kinds := sorted(kind.value for kind in query.kinds if not kind.is_stop)):
        return Listed((), None, None)
    feed = indexer.orders(query.owner, query.account_id, by_placement=query.by_placement)
    # The list by placement takes no filters.
    if not query.by_placement:
        feed = feed.where(marketId=query.market_id, isActive=query.is_active, orderType=kinds)
    found = await feed.read(venue.api, limit, token)
    orders = [
        each
        for each in found.results
        if query.market_id in (None, each.market_id)
        and query.is_active in (None, each.status.is_active)
        and each.order_type in kinds
    ]
    return await named(venue, found.model_copy(update={"results": orders}))
