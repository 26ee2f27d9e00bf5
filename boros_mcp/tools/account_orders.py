"""get_orders. Open orders come from the chain, and finished ones from Boros's indexer."""

import asyncio
from typing import Annotated, Literal

from pydantic import Field

from boros_mcp.notices import warn
from boros_mcp.portfolio import orders
from boros_mcp.portfolio.positions import HeldIn
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MAIN_ACCOUNT
from boros_mcp.protocol.order_codes import OrderType
from boros_mcp.tools.account import OfAccount
from boros_mcp.tools.framework.definition import tool
from boros_mcp.tools.framework.listing import Columns, Include
from boros_mcp.tools.framework.paging import Limit, Page, ResumeToken, first_row, leading, page_size
from boros_mcp.tools.framework.params import MarketId
from boros_mcp.tools.results.account_orders import Order
from boros_mcp.venue.api.records import bulk_limit
from boros_mcp.wiring import App

ORDERS = Columns(
    shown="orderId marketId marketSymbol isSpreadMarket side size unfilled collateral limitApr "
    "stopApr orderType status",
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
async def get_orders(app: App, args: GetOrders) -> Page[Order]:
    """Open orders as the chain has them now, with stop orders; or past ones. Newest first.

    size is as placed and unfilled is what still rests. Pass orderId on as a string.
    """
    owner = app.owner(args.user_address)
    placed, token = args.sort == "placed", args.resume_token
    query = orders.OrderQuery(
        owner, args.account_id, args.market_id, args.kinds, args.asked_state, placed
    )
    if query.is_active:
        (stops, _), resting = await asyncio.gather(
            _stops(app, owner, args), orders.resting(app.venue, query)
        )
        listed: list[Order | orders.RestingOrder] = [*stops, *resting]
        first = first_row(token)
        chosen = listed[first : first + page_size(args.limit, len(listed))]
        built = (each if isinstance(each, Order) else Order.resting(each) for each in chosen)
        items = leading(ORDERS.narrow(built, args.include), args.limit)
        return Page[Order].at(items, first, len(listed))
    # Boros pages stop orders apart, so they follow the last of the others.
    limit, rows = page_size(args.limit, bulk_limit(token)), []
    if not (token or "").startswith(_STOPS):
        found = await orders.past(app.venue, query, limit, token)
        rows = [Order.past(*each) for each in found.rows]
        token = found.resume_token or (_STOPS if _lists_stops(app, owner, args) else None)
    if token and token.startswith(_STOPS) and len(rows) < limit:
        rest = token.removeprefix(_STOPS) or None
        stops, token = await _stops(app, owner, args, min(limit - len(rows), _MOST_STOPS), rest)
        rows, token = rows + stops, _STOPS + token if token else None
    return Page[Order].of(items=ORDERS.narrow(rows, args.include), resume_token=token)


def _lists_stops(app: App, owner: str, args: GetOrders) -> bool:
    if not any(kind.is_stop for kind in args.kinds):
        return False
    if not app.public and args.account_id == MAIN_ACCOUNT and app.api_keys.key_id(owner):
        return True
    if args.order_type:
        warn("Stop orders are not listed: Boros shows them only to the account's own API key.")
    return False


async def _stops(
    app: App, owner: str, args: GetOrders, limit: int | None = None, token: str | None = None
) -> tuple[list[Order], str | None]:
    """All that are active, or with a `limit` one page and the token of the next."""
    if not _lists_stops(app, owner, args):
        return [], None
    try:
        if limit is None:
            stops = await app.stop_reader.active(owner, args.market_id)
        else:
            page = await app.stop_reader.page(owner, limit, token, args.market_id, args.asked_state)
            stops, token = page.results, page.resume_token
        chosen = [stop for stop in stops if stop.order_type in args.kinds]
        labels, void = await asyncio.gather(
            app.venue.directory.labels({stop.market_id for stop in chosen}),
            app.stop_reader.voided(owner, chosen),
        )
    except BorosError as error:
        if all(kind.is_stop for kind in args.kinds):
            raise
        warn(f"Stop orders are not listed, although there may be some. {error.message}")
        return [], None
    if void:
        warn("A void stop order's agent was revoked, so it protects nothing. Place it again.")
    return [
        Order.stop(HeldIn.listed(labels, s.market_acc, s.market_id), s, is_void=s.order_id in void)
        for s in chosen
    ], token
