"""get_orders. Open orders come from the chain, and finished ones from Boros's indexer."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from boros_mcp.notices import warn
from boros_mcp.portfolio import orders
from boros_mcp.portfolio.picture import StopState
from boros_mcp.portfolio.positions import HeldIn, priced
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.tools.account import OfAccount
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.listing import Columns, Include
from boros_mcp.tools.framework.paging import Limit, ResumeToken, first_row, leading, page_size
from boros_mcp.tools.framework.params import MarketId
from boros_mcp.tools.results.account_orders import Order, Orders
from boros_mcp.tools.results.standing import standing
from boros_mcp.venue.api.records import bulk_limit
from boros_mcp.venue.api.stops import Stop
from boros_mcp.wiring import App

ORDERS = Columns(
    shown="orderId marketId marketSymbol isSpreadMarket side size unfilled collateral limitApr "
    "stopApr orderType status state",
    optional="isCross placedAt updatedAt placedTxHash marginRequired tick",
    unlisted="marketName marketAcc marketAccDecoded root placedTimestamp blockTimestamp eventIndex "
    "placedEventIndex metadata",
    aliases={
        "sideLabel": "side",
        "statusLabel": "status",
        "orderTypeLabel": "orderType",
        "impliedApr": "limitApr",
        "impliedAprPercent": "limitApr",
        "placedSize": "size",
        "unfilledSize": "unfilled",
        "marginRequiredFormatted": "marginRequired",
    },
)
_STOPS = "stops:"
_MOST_STOPS = 200  # In one of Boros's pages.


class GetOrders(OfAccount):
    market_id: MarketId | None = None
    is_active: bool | None = Field(True, description="false: finished; null: both")
    order_type: list[Annotated[int, Field(ge=0, le=3)]] | None = Field(
        None, description="0 limit, 1 market, 2 take-profit, 3 stop-loss"
    )
    sort: Literal["updated", "placed"] = "updated"
    limit: Limit = 20
    resume_token: ResumeToken = None
    include: Annotated[Include, *ORDERS.include]

    @property
    def kinds(self) -> set[OrderType]:
        return set(map(OrderType, self.order_type or OrderType))

    @property
    def asked_state(self) -> bool | None:
        """The original lists every order under sort=placed, unless isActive is given."""
        given = self.sort == "updated" or "is_active" in self.model_fields_set
        return self.is_active if given else None


@tool("account", core=True, public=True, example={"marketId": 1})
async def get_orders(app: App, args: GetOrders) -> Orders:
    """Open orders as the chain has them now, with stop orders; or past ones. Newest first.

    size is as placed and unfilled is what still rests. Pass orderId on as a string.
    """
    owner = app.owner(args.user_address)
    placed, token = args.sort == "placed", args.resume_token
    query = orders.OrderQuery(
        owner, args.account_id, args.market_id, args.kinds, args.asked_state, placed
    )
    if query.is_active:
        return await _open(app, args, query)
    # Boros pages stop orders apart, so they follow the last of the others.
    limit, rows = page_size(args.limit, bulk_limit(token)), []
    if not (token or "").startswith(_STOPS):
        found = await orders.past(app.venue, query, limit, token)
        rows = [Order.past(*each) for each in found.rows]
        token = found.resume_token or (_STOPS if _lists_stops(app, owner, args) else None)
    if token and token.startswith(_STOPS) and len(rows) < limit:
        rest, most = token.removeprefix(_STOPS) or None, min(limit - len(rows), _MOST_STOPS)
        page, token = None, None
        if _lists_stops(app, owner, args):
            asked = app.stop_reader.page(owner, most, rest, args.market_id, args.asked_state)
            page = await _unless_unread(asked, args)
        if page:
            active = [stop for stop in page.results if stop.status.is_active]
            states = await app.pictures.states(owner, active)
            rows += await _stop_rows(app, args, page.results, states)
            token = _STOPS + page.resume_token if page.resume_token else None
    return Orders.of(items=ORDERS.narrow(rows, args.include), resume_token=token)


async def _open(app: App, args: GetOrders, query: orders.OrderQuery) -> Orders:
    owner, stops, listing = query.owner, list[Stop](), None
    if _lists_stops(app, owner, args):  # This is the call that waits for a new API key.
        listing = asyncio.ensure_future(_unless_unread(app.stop_reader.active(owner), args))
    picture = app.pictures.read(owner, args.account_id, exact_gas=False, listing=listing)
    now, resting = await orders.resting(app.venue, query, priced(app.venue, picture))
    if listing:
        stops = await listing or []
    states = {stop.order_id: stop.state for stop in now.picture.stops or ()}
    listed: list[Order | orders.RestingOrder]
    listed = [*await _stop_rows(app, args, stops, states), *resting]
    first = first_row(args.resume_token)
    chosen = listed[first : first + page_size(args.limit, len(listed))]
    built = (each if isinstance(each, Order) else Order.resting(each) for each in chosen)
    items = leading(ORDERS.narrow(built, args.include), args.limit)
    more = {} if first else standing(now, None if args.market_id is None else [args.market_id])
    if now.picture.stops is not None:  # They are among the items.
        more.pop("stops", None)
    return Orders.at(items, first, len(listed), **more)


def _lists_stops(app: App, owner: str, args: GetOrders) -> bool:
    if not any(kind.is_stop for kind in args.kinds):
        return False
    if not app.public and args.account_id == MAIN_ACCOUNT and app.stop_reader.can_list(owner):
        return True
    if args.order_type:
        warn("Stop orders are not listed: Boros shows them only to the account's own API key.")
    return False


async def _unless_unread[T](listing: Awaitable[T], args: GetOrders) -> T | None:
    try:
        return await listing
    except BorosError as error:
        if all(kind.is_stop for kind in args.kinds):
            raise
        warn(f"Stop orders are not listed, although there may be some. {error.message}")
        return None


async def _stop_rows(
    app: App, args: GetOrders, stops: Sequence[Stop], states: Mapping[str, StopState]
) -> list[Order]:
    chosen = [
        s for s in stops if s.order_type in args.kinds and args.market_id in (None, s.market_id)
    ]
    if not chosen:
        return []
    labels = await app.venue.directory.labels({stop.market_id for stop in chosen})
    if any(states.get(stop.order_id) == "void" for stop in chosen):
        warn("A void stop order's agent was revoked, so it protects nothing. Place it again.")
    return [
        Order.stop(HeldIn.listed(labels, s.market_acc, s.market_id), s, states.get(s.order_id))
        for s in chosen
    ]
