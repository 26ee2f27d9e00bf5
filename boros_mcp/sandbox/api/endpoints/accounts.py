"""An account's positions, orders, fills, settlements and transfers, from the index."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import Field

from boros_mcp.protocol.ids import MAIN_ACCOUNT, Side, from_hex, pack_account, to_hex
from boros_mcp.protocol.ticks import tick_to_rate
from boros_mcp.protocol.units import WAD, YEAR, Size
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.index import Index, indexed
from boros_mcp.sandbox.api.index.records import Fill, OrderLog, Payment, Place, Transfer
from boros_mcp.sandbox.api.params import (
    AccountId,
    Address,
    Ids,
    MarketAcc,
    Paged,
    Params,
    cost_of_page,
    page,
)
from boros_mcp.sandbox.api.routes import Json, Routes

routes = Routes()


class AccountQuery(Params):
    root: Address
    account_id: AccountId = MAIN_ACCOUNT

    @property
    def account(self) -> bytes:
        return pack_account(self.root, self.account_id)


class ByAccount(AccountQuery, Paged):
    pass


class ByMarket(ByAccount):
    market_id: int | None = Field(None, ge=1)


class OrdersQuery(ByMarket):
    is_active: bool | None = None
    order_type: Ids | None = None


class FillsQuery(Paged):
    market_acc: MarketAcc
    market_id: int = Field(ge=1)
    from_block_number: int = 0
    to_block_number: int = 2**63
    is_limit_order_trade: bool | None = None


class TransfersQuery(ByAccount):
    token_id: int | None = Field(None, ge=1)


@routes.duty
async def follow_the_chain(ctx: Context) -> None:
    await indexed(ctx)


def _page(index: Index, records: Sequence[Any], params: Paged, row: Callable[[Any], Json]) -> Json:
    """Only the records on the page are rendered."""
    found = page(records, params)
    return found | {"results": list(map(row, found["results"])), "syncStatus": index.sync_status}


@routes.get("/v1/accounts/orders", cost=cost_of_page)
async def orders(ctx: Context, params: OrdersQuery) -> Json:
    index = await indexed(ctx)
    chosen = [
        order
        for order in index.account(params.account).orders
        if params.market_id in (None, order.market_id)
        and params.is_active in (None, order.status.is_active)
        and (params.order_type is None or order.kind in params.order_type)
    ]
    chosen.sort(key=lambda order: order.updated.event_index)
    return await _orders_page(ctx, index, chosen, params)


@routes.get("/v1/accounts/orders-by-placed-time", cost=cost_of_page)
async def orders_by_placed_time(ctx: Context, params: ByAccount) -> Json:
    index = await indexed(ctx)
    return await _orders_page(ctx, index, index.account(params.account).orders, params)


async def _orders_page(ctx: Context, index: Index, chosen: list[OrderLog], params: Paged) -> Json:
    resting = {order.market_id for order in page(chosen, params)["results"] if order.unfilled}
    markets = (await ctx.chain.snapshot(resting)).markets if resting else {}

    def row(order: OrderLog) -> Json:
        rate = tick_to_rate(order.tick, index.markets[order.market_id].tick_step)
        market = markets.get(order.market_id)
        return {
            "side": order.side,
            "placedSize": str(order.size),
            "unfilledSize": str(order.unfilled),
            "impliedApr": rate / WAD,
            "tick": order.tick,
            "marginRequired": str(
                market.initial_margin(Size(order.unfilled), rate) if market else 0
            ),
            "orderId": str(order.order_id),
            "root": order.acc.root,
            "marketId": order.market_id,
            "accountId": order.acc.account_id,
            "isCross": order.acc.is_cross,
            "status": order.status,
            "orderType": order.kind,
            "blockTimestamp": order.updated.time,
            "eventIndex": order.updated.event_index,
            "placedEventIndex": order.placed.event_index,
            "placedTimestamp": order.placed.time,
            "placedTxHash": order.placed.event.tx_hash,
            "marketAcc": to_hex(order.acc),
        }

    return _page(index, chosen, params, row)


@routes.get("/v1/accounts/position-update-events", cost=cost_of_page)
async def position_update_events(ctx: Context, params: FillsQuery) -> Json:
    index, acc = await indexed(ctx), from_hex(params.market_acc)
    positions: dict[Any, Any] = index.account(acc[:21]).positions
    position = positions.get((acc, params.market_id))
    chosen = [
        fill
        for fill in (position.fills if position else ())
        if params.from_block_number <= fill.at.event.block <= params.to_block_number
        and params.is_limit_order_trade in (None, fill.order_id is not None)
    ]

    def row(fill: Fill) -> Json:
        return {
            "id": f"{fill.at.id}-{params.market_acc}-{fill.order_id or 0}",
            "timestamp": fill.at.time,
            "side": Side.of(fill.trade.size),
            "tradeSize": str(abs(fill.trade.size)),
            "tradeRate": fill.trade.cost / fill.trade.size,
            "tradeValue": str(abs(fill.trade.cost) * fill.time_to_maturity // YEAR),
            "fee": str(fill.fee),
            "pnl": str(fill.pnl),
            "txHash": fill.at.event.tx_hash,
            "isLimitOrderTrade": fill.order_id is not None,
            "blockNumber": fill.at.event.block,
            "orderId": str(fill.order_id or ""),
            "marketId": params.market_id,
            "marketAcc": params.market_acc,
            "prevPositionS": str(fill.before.size),
            "prevPositionF": str(fill.before.rate or 0),
            "postPositionS": str(fill.after.size),
            "postPositionF": str(fill.after.rate or 0),
        }

    return _page(index, chosen, params, row)


@routes.get("/v1/accounts/settlement-events", cost=cost_of_page)
async def settlement_events(ctx: Context, params: ByMarket) -> Json:
    index = await indexed(ctx)
    return _page(index, index.account(params.account).payments(params.market_id), params, _payment)


def _payment(payment: Payment) -> Json:
    funding, market, acc = payment.funding, payment.position.market, to_hex(payment.position.acc)
    fixed, floating = payment.fixed, payment.floating
    paid, received = (fixed, floating) if payment.size > 0 else (-floating, -fixed)
    return {
        "id": f"{funding.at.id}-{acc}",
        "timestamp": funding.at.time,
        "marketAcc": acc,
        "marketId": market.market_id,
        "side": Side.of(payment.size),
        "positionSize": str(payment.size),
        "positionValue": str(
            fixed * (market.maturity - funding.end) // (funding.end - funding.start)
        ),
        "yieldPaid": str(paid),
        "yieldReceived": str(received),
        "fee": str(payment.fee),
        "settlement": str(received - paid - payment.fee),
        "settlementRate": funding.rate / WAD,
        "cumulativeSettlementPnl": str(payment.cumulative),
        "sinceOpenSettlementPnl": str(payment.since_open),
    }


@routes.get("/v1/accounts/transfer-logs", cost=cost_of_page)
async def transfer_logs(ctx: Context, params: TransfersQuery) -> Json:
    index = await indexed(ctx)
    transfers = index.account(params.account).transfers
    chosen = [each for each in transfers if params.token_id in (None, each.token_id)]

    def row(transfer: Transfer) -> Json:
        return {
            "transferLogId": transfer.at.id,
            "blockTimestamp": transfer.at.time,
            "root": params.root,
            "accountId": params.account_id,
            "tokenId": transfer.token_id,
            "amount": str(transfer.amount),
            "fromFundLocation": _location(transfer.source),
            "toFundLocation": _location(transfer.target),
            "status": transfer.status,
        }

    return _page(index, chosen, params, row)


def _location(place: Place) -> Json:
    kind, market_id = place
    return {"fundType": kind} | ({} if market_id is None else {"marketId": market_id})


@routes.get("/v1/accounts/active-positions")
async def active_positions(ctx: Context, params: AccountQuery) -> Json:
    index = await indexed(ctx)
    account = index.account(params.account)
    account.payments()
    held = [position for position in account.positions.values() if position.held.size]
    reads = [ctx.contracts.market(each.market.market_id, "getMarkRateView") for each in held]
    marks = await ctx.chain.read(*reads) if reads else []
    results = []
    for position, mark in zip(held, marks, strict=True):
        (size, cost), left = position.held, position.market.time_to_maturity
        results.append(
            {
                "marketId": position.market.market_id,
                "marketAcc": to_hex(position.acc),
                "isCross": position.acc.is_cross,
                "fixedApr": cost / size,
                "signedSize": str(size),
                "side": Side.of(size),
                "cumulativePnl": str(position.realised),
                "isMatured": left == 0,
                "unrealisedPnl": str((size * mark // WAD - cost) * left // YEAR),
                "settlementPnl": str(position.settled),
            }
        )
    return {"results": results, "syncStatus": index.sync_status}
