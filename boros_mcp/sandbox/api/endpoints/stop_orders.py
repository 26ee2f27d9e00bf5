"""Preparing, placing, listing and cancelling stop orders. Every route needs an API key."""

import secrets
from decimal import Decimal
from typing import Annotated

from aiohttp import web
from eth_abi.abi import decode, encode
from eth_abi.exceptions import DecodingError
from pydantic import Field

from boros_mcp.protocol.ids import MAIN_ACCOUNT, Side, TimeInForce, from_hex, pack_account, to_hex
from boros_mcp.protocol.order_codes import OrderStatus, OrderType
from boros_mcp.protocol.signing import TypedData, recover_signer
from boros_mcp.protocol.stops import (
    MOST_CANCELS,
    WHOLE_POSITION,
    cancel_message,
    extreme_tick,
    place_message,
)
from boros_mcp.protocol.ticks import limit_tick
from boros_mcp.protocol.units import WAD, Rate
from boros_mcp.sandbox.api.context import Context
from boros_mcp.sandbox.api.endpoints.api_keys import caller
from boros_mcp.sandbox.api.errors import ApiError
from boros_mcp.sandbox.api.index import indexed
from boros_mcp.sandbox.api.params import Address, Hash, Hex, Paged, Params, page
from boros_mcp.sandbox.api.routes import Json, Routes
from boros_mcp.sandbox.api.stop_book import StopBook, Terms, Waiting, release_stops

routes = Routes()
routes.duty(release_stops)

# Boros does not publish how it encodes a trigger, so this layout is made up.
_CONDITION = ["uint8", "int256"]
_EXPIRY = 2**32 - 1
_MOST_LIVE = 100

Kind = Annotated[int, Field(ge=2, le=3)]


class Listing(Paged):
    limit: int = Field(10, ge=1, le=200)
    market_id: int | None = None
    token_id: int | None = None
    is_active: bool | None = None


class ById(Params):
    order_id: Hash


class Preparation(Params):
    market_id: int
    is_cross: bool
    side: int = Field(ge=0, le=1)
    type: Kind
    close_position: bool
    size: int = Field(ge=0, lt=2**256)
    stop_apr: Decimal = Field(gt=-(10**9), lt=10**9)


class PlaceMessage(Params):
    action_hash: Hash


class Placement(Params):
    agent: Address
    place_msg: PlaceMessage
    place_signature: Hex
    request: Terms
    offchain_condition: Hex
    type: Kind
    close_position: bool


class Cancellation(Params):
    agent: Address
    order_ids: list[Hash] = Field(min_length=1, max_length=MOST_CANCELS)
    cancel_signature: Hex


def _owned(ctx: Context, root: str) -> dict[str, Waiting]:
    return {id_: stop for id_, stop in ctx.state(StopBook).orders.items() if stop.root == root}


def _row(ctx: Context, order_id: str, stop: Waiting) -> Json:
    terms = stop.terms
    return {
        "orderId": order_id,
        "root": stop.root,
        "marketId": terms.market_id,
        "accountId": MAIN_ACCOUNT,
        "marketAcc": to_hex(stop.acc(ctx)),
        "isCross": terms.cross,
        "side": terms.side,
        "status": stop.status,
        "orderType": stop.kind,
        "stopApr": stop.trigger / WAD,
        "placedSize": str(terms.size),
        "unfilledSize": str(terms.size if stop.status.is_active else 0),
        "marginRequired": "0",
        "tick": limit_tick(Rate(stop.trigger), terms.side, ctx.market(terms.market_id).tick_step),
        "isClosePosition": stop.closes_position,
        "blockTimestamp": stop.changed_at,
    }


async def _check_agent(ctx: Context, root: str, agent: str, message: TypedData, signed: str) -> int:
    """Returns the chain's time."""
    if recover_signer(message.digest, from_hex(signed)) != agent:
        raise ApiError("INVALID_SIGNATURE", "Invalid signature")
    state = await ctx.chain.snapshot(extra=[ctx.contracts.agent_expiry(root, agent)])
    if state.extra[0] <= state.head.time:
        raise ApiError("INVALID_AGENT", "Invalid agent")
    return state.head.time


@routes.get("/v1/stop-orders")
async def listed(ctx: Context, params: Listing, request: web.Request) -> Json:
    rows = [
        _row(ctx, order_id, stop)
        for order_id, stop in _owned(ctx, caller(ctx, request)).items()
        if params.market_id in (None, stop.terms.market_id)
        and (params.market_id or params.token_id in (None, stop.acc(ctx).token_id))
        and params.is_active in (None, stop.status.is_active)
    ]
    return page(rows, params) | {"syncStatus": (await indexed(ctx)).sync_status}


@routes.get("/v1/stop-orders/detail")
async def detail(ctx: Context, params: ById, request: web.Request) -> Json:
    if (stop := _owned(ctx, caller(ctx, request)).get(params.order_id)) is None:
        raise ApiError.plain(404, "No stop order with that id belongs to this root")
    row = _row(ctx, params.order_id, stop)
    return {"result": row, "syncStatus": (await indexed(ctx)).sync_status}


@routes.get("/v1/stop-orders/prepare")
async def prepare(ctx: Context, params: Preparation, request: web.Request) -> Json:
    root, side = caller(ctx, request), Side(params.side)
    size = params.size or (WHOLE_POSITION if params.close_position else 0)
    if not size or (ctx.market(params.market_id).is_isolated_only and params.is_cross):
        raise ApiError("INVALID_INPUT", "Zero size, or an isolated-only market as cross")
    condition = to_hex(encode(_CONDITION, [params.type, int(params.stop_apr * WAD)]))
    proposed = {
        "account": to_hex(pack_account(root)),
        "cross": params.is_cross,
        "marketId": params.market_id,
        "side": side,
        "tif": TimeInForce.FOK,
        "size": str(size),
        "tick": extreme_tick(side),
        "reduceOnly": True,
        "salt": str(secrets.randbits(128)),
        "expiry": str(_EXPIRY),
        "offchainCondition": condition,
    }
    return {"req": proposed, "offchainCondition": condition}


@routes.post("/v1/stop-orders/place", cost=5, status=201)
async def place(ctx: Context, params: Placement, request: web.Request) -> Json:
    root, terms = caller(ctx, request), params.request
    order = terms.order(root, params.offchain_condition)
    order_id = to_hex(order.hash)
    if order_id != params.place_msg.action_hash:
        raise ApiError("INVALID_INPUT", "Invalid order hash")
    message = place_message(ctx.network, order.hash)
    now = await _check_agent(ctx, root, params.agent, message, params.place_signature)
    if ctx.market(terms.market_id).maturity <= now:
        raise ApiError("MARKET_EXPIRED", "Market expired")
    try:
        _, trigger = decode(_CONDITION, from_hex(params.offchain_condition))
    except DecodingError:
        raise ApiError("INVALID_INPUT", "Invalid offchain condition") from None
    owned = _owned(ctx, root)
    if order_id in owned:
        raise ApiError("INVALID_INPUT", "The order exists")
    if sum(stop.status.is_active for stop in owned.values()) >= _MOST_LIVE:
        raise ApiError("INVALID_INPUT", "Stop order limit exceeded")
    ctx.state(StopBook).orders[order_id] = Waiting(
        root=root,
        terms=terms,
        condition=params.offchain_condition,
        kind=OrderType(params.type),
        trigger=trigger,
        closes_position=params.close_position,
        agent=params.agent,
        signature=params.place_signature,
        changed_at=now,
    )
    return {"orderHash": order_id}


@routes.post("/v1/stop-orders/cancel", cost=5, status=201)
async def cancel(ctx: Context, params: Cancellation, request: web.Request) -> Json:
    root = caller(ctx, request)
    message = cancel_message(ctx.network, [from_hex(id_) for id_ in params.order_ids])
    now = await _check_agent(ctx, root, params.agent, message, params.cancel_signature)
    async with ctx.locks["stops"]:
        owned = _owned(ctx, root)
        if not all(id_ in owned and owned[id_].status.is_active for id_ in params.order_ids):
            raise ApiError("INVALID_INPUT", "An order id is unknown or already finalised")
        for id_ in params.order_ids:
            owned[id_].status, owned[id_].changed_at = OrderStatus.CANCELLED, now
    return {"message": "Stop orders cancelled"}
