"""get_orders. Open orders come from the chain, and finished ones from Boros's indexer."""

import asyncio
from typing import Annotated, Literal

from pydantic import Field

from boros_mcp.execution.stops.presentation import stop_row
from boros_mcp.notices import warn
from boros_mcp.portfolio import positions
from boros_mcp.portfolio.positions import Portfolio, acc_fields
from boros_mcp.protocol.errors import BorosError
from boros_mcp.protocol.ids import MAIN_ACCOUNT, MarketAcc, order_tick
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.state import OpenOrder
from boros_mcp.protocol.units import amount_text, rate_number, rounded_text, time_text
from boros_mcp.tools.account import OfAccount
from boros_mcp.tools.account_history import held_in_fields
from boros_mcp.tools.framework.definition import Data, tool
from boros_mcp.tools.framework.listing import Columns, Include, Row
from boros_mcp.tools.framework.paging import Limit, ResumeToken, page, upstream_page
from boros_mcp.tools.framework.params import MarketId
from boros_mcp.venue.api import indexer
from boros_mcp.venue.api.indexer import PastOrder
from boros_mcp.venue.api.stops import Stop
from boros_mcp.venue.best_effort import if_available
from boros_mcp.wiring import App

ORDERS = Columns(
    shown="orderId marketId marketSymbol isSpreadMarket "
    "side size unfilled collateral limitApr stopApr orderType "
    "status",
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
_UNLISTED = "an order's size is shown as what is left of it"


class GetOrders(OfAccount):
    market_id: MarketId | None = None
    is_active: bool | None = Field(True, description="false: finished; null: both")
    order_type: list[Annotated[int, Field(ge=0, le=3)]] | None = Field(
        None, description="0 limit, 1 market, 2 take-profit, 3 stop-loss"
    )
    sort: Literal["updated", "placed"] = "updated"
    limit: Limit = 20
    resume_token: ResumeToken = None
    include: Annotated[Include, ORDERS.include]

    @property
    def kinds(self) -> set[OrderType]:
        return set(map(OrderType, self.order_type or OrderType))

    @property
    def asked_state(self) -> bool | None:
        """The original lists every order under sort=placed, unless isActive is given."""
        given = self.sort == "updated" or "is_active" in self.model_fields_set
        return self.is_active if given else None


@tool("account", core=True, public=True, example={"marketId": 1})
async def get_orders(app: App, args: GetOrders) -> Data:
    """Open orders as the chain has them now, with stop orders; or past ones. Newest first.

    size is as placed and unfilled is what still rests. Pass orderId on as a string.
    """
    owner = app.owner(args.user_address)
    if not args.asked_state:
        return await _past(app, owner, args)
    stops, resting = await asyncio.gather(_live_stops(app, owner, args), _open(app, owner, args))
    return page(ORDERS.select(stops + resting, args.include), args.limit, args.resume_token)


async def _open(app: App, owner: str, args: GetOrders) -> list[Row]:
    if OrderType.LIMIT not in args.kinds:
        return []
    feed = indexer.orders(owner, args.account_id)
    query: Row = {"marketId": args.market_id, "isActive": True}
    held, assets, listed = await asyncio.gather(
        app.venue.holdings.read(owner, args.account_id),
        positions.collaterals(app),
        if_available(feed.read(app.venue.api, indexer.ROWS_PER_UNIT, **query), _UNLISTED),
    )
    resting = [
        (account.acc, position.market_id, order)
        for account, position in held.entered()
        if args.market_id in (None, position.market_id)
        and held.markets[position.market_id].time_to_maturity
        for order in position.orders
    ]
    indexed = listed.results if listed else []
    if listed and listed.resume_token and len(resting) > len(indexed):
        rest = min(len(resting) - len(indexed), indexer.LARGEST_PAGE)
        more = await if_available(
            feed.read(app.venue.api, rest, listed.resume_token, **query), _UNLISTED
        )
        indexed = indexed + (more.results if more else [])
    known = {(each.market_id, each.order_id): each for each in indexed}
    names = Portfolio(held, assets)
    rows = [
        _open_row(names, acc, market_id, order, known.get((market_id, str(order.id))))
        for acc, market_id, order in resting
    ]
    # What the indexer has yet to see is the newest.
    field = "eventIndex" if args.sort == "updated" else "placedEventIndex"
    return sorted(rows, key=lambda row: (-row.get(field, 2**64), row["marketId"], row["orderId"]))


def _open_row(
    names: Portfolio, acc: MarketAcc, market_id: int, order: OpenOrder, past: PastOrder | None
) -> Row:
    margin = names.held.markets[market_id].initial_margin(order.size, order.rate)
    return {
        **(_past_row(past) if past else {"size": amount_text(order.size)}),
        **names.market_fields(market_id),
        **acc_fields(acc),
        "orderId": str(order.id),
        "root": acc.root,
        "side": order.side.word,
        "unfilled": amount_text(order.size),
        "limitApr": rate_number(order.rate),
        "tick": order_tick(order.id),
        "orderType": OrderType.LIMIT.word,
        "status": OrderStatus.OPEN.word,
        "marginRequired": rounded_text(margin),
    }


async def _past(app: App, owner: str, args: GetOrders) -> Data:
    """Boros pages stop orders apart, so they follow the last of the others."""
    token, rows = args.resume_token, list[Row]()
    if not (token or "").startswith(_STOPS):
        rows, token = await _past_orders(app, owner, args)
        token = token or (_STOPS if _lists_stops(app, owner, args) else None)
    if token and token.startswith(_STOPS) and len(rows) < args.limit:
        rest = token.removeprefix(_STOPS) or None
        stops, token = await _past_stops(app, owner, args, args.limit - len(rows), rest)
        rows, token = rows + stops, token and _STOPS + token
    return upstream_page(ORDERS.select(rows, args.include), token)


async def _past_orders(app: App, owner: str, args: GetOrders) -> tuple[list[Row], str | None]:
    if not (kinds := sorted(kind.value for kind in args.kinds if not kind.is_stop)):
        return [], None
    by_placement = args.sort == "placed"
    is_active = args.asked_state
    query = {"marketId": args.market_id, "isActive": is_active, "orderType": kinds}
    feed = indexer.orders(owner, args.account_id, by_placement=by_placement)
    found = await feed.read(
        app.venue.api, args.limit, args.resume_token, **{} if by_placement else query
    )
    # The list by placement takes no filters.
    orders = [
        each
        for each in found.results
        if args.market_id in (None, each.market_id)
        and is_active in (None, each.status.is_active)
        and each.order_type in kinds
    ]
    labels = await app.venue.directory.labels({each.market_id for each in orders})
    rows = [held_in_fields(labels, o.market_acc, o.market_id) | _past_row(o) for o in orders]
    return rows, found.resume_token


def _past_row(order: PastOrder) -> Row:
    return {
        "orderId": order.order_id,
        "root": order.market_acc.root,
        "side": order.side.word,
        "size": amount_text(order.placed_size),
        "unfilled": amount_text(order.unfilled_size),
        "limitApr": round(order.implied_apr, 8),
        "tick": order.tick,
        "orderType": order.order_type.word,
        "status": order.status.word,
        "marginRequired": rounded_text(order.margin_required),
        "placedAt": time_text(order.placed_timestamp),
        "updatedAt": time_text(order.block_timestamp),
        "placedTxHash": order.placed_tx_hash,
        "placedTimestamp": order.placed_timestamp,
        "blockTimestamp": order.block_timestamp,
        "eventIndex": order.event_index,
        "placedEventIndex": order.placed_event_index,
        "metadata": order.metadata,
    }


def _lists_stops(app: App, owner: str, args: GetOrders) -> bool:
    if not any(kind.is_stop for kind in args.kinds):
        return False
    if not app.public and args.account_id == MAIN_ACCOUNT and app.api_keys.key_id(owner):
        return True
    if args.order_type:
        warn("Stop orders are not listed: Boros shows them only to the account's own API key.")
    return False


async def _live_stops(app: App, owner: str, args: GetOrders) -> list[Row]:
    if not _lists_stops(app, owner, args):
        return []
    try:
        return await _stop_rows(
            app, owner, args, await app.stop_reader.active(owner, args.market_id)
        )
    except BorosError as error:
        _leave_out_stops(args, error)
        return []


async def _past_stops(
    app: App, owner: str, args: GetOrders, limit: int, token: str | None
) -> tuple[list[Row], str | None]:
    if not _lists_stops(app, owner, args):
        return [], None
    try:
        found = await app.stop_reader.page(owner, limit, token, args.market_id, args.asked_state)
        return await _stop_rows(app, owner, args, found.results), found.resume_token
    except BorosError as error:
        _leave_out_stops(args, error)
        return [], None


def _leave_out_stops(args: GetOrders, error: BorosError) -> None:
    if all(kind.is_stop for kind in args.kinds):
        raise error
    warn(f"Stop orders are not listed, although there may be some. {error.message}")


async def _stop_rows(app: App, owner: str, args: GetOrders, stops: list[Stop]) -> list[Row]:
    chosen = [stop for stop in stops if stop.order_type in args.kinds]
    labels, void = await asyncio.gather(
        app.venue.directory.labels({stop.market_id for stop in chosen}),
        app.stop_reader.voided(owner, chosen),
    )
    if void:
        warn("A void stop order's agent was revoked, so it protects nothing. Place it again.")
    return [
        held_in_fields(labels, stop.market_acc, stop.market_id)
        | stop_row(stop)
        | {"tick": stop.tick, "updatedAt": time_text(stop.block_timestamp)}
        | ({"status": "void"} if stop.order_id in void else {})
        for stop in chosen
    ]
